"""Where a recipe stands, read from its last plan, the receipts and what running units post. Nothing is written."""

import functools
from dataclasses import dataclass
from typing import Literal, get_args

from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.nodes import CHUNKS
from corpus_ops.engine.plan import Plan, last_plan_id
from corpus_ops.engine.store import Store
from corpus_ops.engine.store.activity import Activity, activities
from corpus_ops.engine.store.records import Notice
from corpus_ops.engine.store.releases import history, latest_id

# A stale unit was built for the latest release, but not for this plan. A missing one was never built.
State = Literal["done", "running", "failed", "stale", "missing"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(frozen=True)
class StageStatus:
    stage: str
    unit: str  # the name of its axis
    states: dict[int, State] | None  # by number; None until earlier stages have settled how many there are

    def having(self, state: State) -> list[int]:
        return [number for number, found in (self.states or {}).items() if found == state]


@dataclass(frozen=True)
class Status:
    """What `corpus-ops status` and the Corpora page show of one recipe."""

    graph: Graph
    planned: float
    stages: list[StageStatus]
    active: dict[Unit, Activity]  # the units that run, wait for another try or have failed
    missing: list[int]  # the chunks that are not built yet
    waiting_runs: int
    memory_retries: int
    stored: int  # the bytes that this plan's units hold now, some of which other recipes may share
    warnings: list[Notice]
    latest: str | None
    is_published: bool  # whether the latest release is this plan's


def notices(graph: Graph) -> list[Notice]:
    """The warnings of the plan, and of the units that are built."""
    found = list(graph.plan.warnings)
    for unit in graph.known_units():
        receipt = graph.receipt(unit)
        if not receipt:
            continue
        for kind, message in receipt.facts.get("warnings", ()):
            if graph.nodes[unit.stage].over is CHUNKS:
                chunk = graph.plan.chunks[unit.number]
                found.append(Notice(kind=kind, source=chunk.source, file=chunk.file.path, message=message))
            else:
                found.append(Notice(kind=kind, message=message))
    # A warning whose text names no file may come from every chunk, and is shown once.
    return list({(notice.kind, notice.message): notice for notice in found}.values())


def status_of(store: Store, kind: type[Plan], name: str) -> Status | None:
    """The status of the recipe's last plan, or None if it has none. `kind` is the class of its plans."""
    last = last_plan_id(store, name)
    if not last:
        return None
    plan = kind.find(store, name, last.plan)
    if not plan:
        return None
    return assess(Graph(store, plan), last.planned, activities(store, name))


def assess(graph: Graph, planned: float, posted: list[Activity]) -> Status:
    """The status of a plan.

    `posted` must have been read before the receipts. A unit's record is removed only after its receipt is
    written, so in that order a unit that has just ended never looks missing.
    """
    with graph.surveying():
        return _assess(graph, planned, posted)


def _assess(graph: Graph, planned: float, posted: list[Activity]) -> Status:
    store = graph.store
    plan = graph.plan
    latest = latest_id(store, plan.name)
    published = history(store, plan.name).get(latest or "")
    active = _active(graph, posted)

    def state(unit: Unit) -> State:
        if record := active.get(unit):
            return "failed" if record.state == "failed" else "running"
        if graph.receipt(unit):
            return "done"
        if not published:
            return "missing"
        if published.plan == plan.id or graph.nodes[unit.stage].over is not CHUNKS:
            return "stale"
        released = _chunk_names(store, type(plan), plan.name, published.plan)
        return "stale" if plan.chunks[unit.number].name in released else "missing"

    stages = []
    for stage in graph.pipeline.stages:
        units = graph.units(stage)
        if not units and graph.nodes[stage].optional:
            continue
        states = None if units is None else {unit.number: state(unit) for unit in units}
        stages.append(StageStatus(stage, graph.nodes[stage].over.name, states))
    tried = [active.get(unit) or graph.receipt(unit) for unit in graph.known_units()]
    return Status(
        graph=graph,
        planned=planned,
        stages=stages,
        active=active,
        missing=Needs(graph).missing(graph.pipeline.phases[0]),
        waiting_runs=sum(record.state == "waiting" and record.plan == plan.id for record in posted),
        memory_retries=sum(record.memory_retries for record in tried if record),
        stored=_stored(graph),
        warnings=published.warnings if published and published.plan == plan.id else notices(graph),
        latest=latest,
        is_published=bool(published and published.plan == plan.id),
    )


@functools.lru_cache(maxsize=32)
def _chunk_names(store: Store, kind: type[Plan], recipe: str, plan_id: str) -> frozenset[str]:
    """The names of a plan's chunks. They are cached, since a plan can be large and the Corpora page asks often."""
    plan = kind.find(store, recipe, plan_id)
    return frozenset(chunk.name for chunk in plan.chunks) if plan else frozenset()


def _stored(graph: Graph) -> int:
    total = 0
    for unit in graph.known_units():
        if receipt := graph.receipt(unit):
            total += sum(file.size for file in receipt.files.values())
            total -= sum(file.size for file in graph.bulky(unit) if graph.size(file) != file.size)
    return total


def _active(graph: Graph, posted: list[Activity]) -> dict[Unit, Activity]:
    """The units that have a record which is newer than their receipt."""
    by_key = {record.key: record for record in posted if record.key}
    if not by_key:
        return {}
    found = {}
    for unit in graph.known_units():
        receipt = graph.receipt(unit)
        record = by_key.get(graph.key(unit) or "")
        if record and (not receipt or receipt.finished <= record.updated):
            found[unit] = record
    return found
