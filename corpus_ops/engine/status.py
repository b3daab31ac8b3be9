"""Where a recipe stands, read from its last plan, the receipts and what running units post. Nothing is written."""

from dataclasses import dataclass
from typing import Literal

from corpus_ops.engine.activity import Activity, activities
from corpus_ops.engine.digests import is_present
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.phases import phases
from corpus_ops.engine.plan import find_plan, last_plan_id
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
    earlier = find_plan(store, name, published.plan) if published else None
    released = {chunk.name for chunk in earlier.chunks} if earlier else set()
    posted = activities(store, name)
    active, stages = active_units(graph, posted), []
    for stage in graph.wiring.stages[:-1]:
        units = graph.units(stage)
        states = (
            None
            if units is None
            else {unit.number: state_of(graph, unit, active, released) for unit in units}
        )
        stages.append(StageStatus(stage, graph.wiring.unit_of(stage), states))
    tried = [active.get(unit) or graph.receipt(unit) for unit in graph.known_units()]
    return Status(
        graph=graph,
        planned=last.planned,
        stages=stages,
        active=[record.model_copy(update={"number": unit.number}) for unit, record in active.items()],
        missing=Needs(graph).missing(phases(plan.recipe)[0]),
        waiting_runs=sum(record.state == "waiting" and record.plan == plan.id for record in posted),
        memory_retries=sum(record.memory_retries for record in tried if record),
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


def active_units(graph: Graph, posted: list[Activity]) -> dict[Unit, Activity]:
    """The units that run, wait for another try or have failed."""
    by_key = {record.key: record for record in posted if record.state != "waiting"}
    found = {}
    for unit in graph.known_units() if by_key else ():
        job, receipt = graph.job(unit), graph.receipt(unit)
        if job and (record := by_key.get(job.key)) and not (receipt and receipt.finished > record.updated):
            found[unit] = record
    return found


def state_of(graph: Graph, unit: Unit, active: dict[Unit, Activity], released: set[str]) -> State:
    """`released` has the names of the latest release's chunks."""
    if record := active.get(unit):
        return "failed" if record.state == "failed" else "running"
    if graph.receipt(unit):
        return "done"
    is_chunk = graph.wiring.unit_of(unit.stage) == "chunk"
    return (
        "stale" if (graph.plan.chunks[unit.number].name in released if is_chunk else released) else "missing"
    )
