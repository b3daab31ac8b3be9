"""Where a recipe stands, read from its last plan, the receipts and what running units post. Nothing is written."""

from dataclasses import dataclass
from typing import Literal

from corpus_ops.engine.activity import Activity, activities
from corpus_ops.engine.digests import is_present
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.phases import phases
from corpus_ops.engine.plan import Plan, find_plan, last_plan_id
from corpus_ops.engine.release import history, latest_id
from corpus_ops.engine.store import Store

# Stale: built for the latest release, but not for this plan. Missing: never built.
State = Literal["done", "running", "failed", "stale", "missing"]


@dataclass(frozen=True)
class StageStatus:
    stage: str
    unit: str  # chunk, pile, partition, split or all
    states: dict[int, State] | None  # by number; None until earlier stages have settled how many there are

    def having(self, state: State) -> list[int]:
        return [number for number, found in (self.states or {}).items() if found == state]


@dataclass(frozen=True)
class Status:
    graph: Graph
    planned: float
    stages: list[StageStatus]
    active: list[Activity]  # running, retrying or failed units of this plan
    missing: list[int]  # the chunks that the first gate lacks
    waiting_runs: int
    memory_retries: int
    latest: str | None
    is_published: bool  # whether the latest release is this plan's


def status_of(store: Store, name: str) -> Status | None:
    last = last_plan_id(store, name)
    plan = last and find_plan(store, name, last.plan)
    if not last or not plan:
        return None
    graph, latest = Graph(store, plan), latest_id(store, name)
    published = history(store, name).get(latest or "")
    released = _released(find_plan(store, name, published.plan) if published else None, plan)
    posted = activities(store, name)
    by_key = {record.key: record for record in posted if record.state != "waiting"}
    stages, active, retries = [], [], 0
    for stage in graph.wiring.stages[:-1]:
        units, kind = graph.units(stage), graph.wiring.unit_of(stage)
        states: dict[int, State] = {}
        for unit in units or ():
            job, receipt = graph.job(unit), graph.receipt(unit)
            record = by_key.get(job.key) if job else None
            if record and not (receipt and receipt.finished > record.updated):
                active.append(record.model_copy(update={"number": unit.number}))
                states[unit.number] = "failed" if record.state == "failed" else "running"
                retries += record.memory_retries
            elif receipt:
                states[unit.number] = "done"
                retries += receipt.memory_retries
            else:
                states[unit.number] = (
                    "stale" if (unit.number in released if kind == "chunk" else released) else "missing"
                )
        stages.append(StageStatus(stage, kind, None if units is None else states))
    return Status(
        graph=graph,
        planned=last.planned,
        stages=stages,
        active=active,
        missing=Needs(graph).missing(phases(plan.recipe)[0]),
        waiting_runs=sum(record.state == "waiting" and record.plan == plan.id for record in posted),
        memory_retries=retries,
        latest=latest,
        is_published=bool(published and published.plan == plan.id),
    )


def stored_bytes(graph: Graph) -> int:
    """What this plan's units hold in the store now. Other recipes may share some of it."""
    total = 0
    for unit in graph.known_units():
        if receipt := graph.receipt(unit):
            evicted = {file for file in graph.bulky(unit) if not is_present(graph.store, file)}
            total += sum(file.size for file in receipt.files.values() if file not in evicted)
    return total


def _released(earlier: Plan | None, plan: Plan) -> set[int]:
    names = {chunk.name for chunk in earlier.chunks} if earlier else set()
    return {number for number, chunk in enumerate(plan.chunks) if chunk.name in names}
