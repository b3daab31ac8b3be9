"""Where a recipe stands, read from its last plan, its inventory and what running units post. Nothing is written."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from corpus_ops.engine.chunks import DamagedPlanError
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.inventory import Inventory, current_inventory, saved_inventory
from corpus_ops.engine.nodes import CHUNKS
from corpus_ops.engine.plan import Plan, last_plan_id
from corpus_ops.engine.store import Store
from corpus_ops.engine.store.activity import Activity, activities
from corpus_ops.engine.store.records import Notice
from corpus_ops.engine.store.releases import has_manifest, history, latest_id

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

    plan: Plan
    planned: float
    stages: list[StageStatus]
    active: dict[Unit, Activity]  # the units that run, wait for another try or have failed
    missing: list[int]  # the chunks that are not built yet
    waiting_runs: int
    slurm_jobs: list[str]  # for each run that has jobs in Slurm's queue, how they stand
    memory_retries: int
    stored: int  # the bytes that this plan's units hold now, some of which other recipes may share
    warnings: list[Notice]
    latest: str | None
    is_published: bool  # whether the latest release is this plan's


def notices(graph: Graph) -> list[Notice]:
    """The warnings of the plan, and of the units that are built."""
    warnings = {}
    for unit in graph.known_units():
        if (receipt := graph.receipt(unit)) and receipt.warnings:
            warnings[unit] = receipt.warnings
    return _notices(graph.plan, warnings)


def _notices(plan: Plan, warnings: Mapping[Unit, Sequence[Sequence[str]]]) -> list[Notice]:
    found = list(plan.warnings)
    for unit, own in warnings.items():
        for kind, message in own:
            if plan.pipeline.nodes[unit.stage].over is CHUNKS:
                chunk = plan.chunks[unit.number]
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
    plan = kind.open(store, name, last.plan)
    if not plan:
        raise DamagedPlanError(f"the last plan of {name} is damaged or gone. Run {name} again.")
    posted = activities(store, name)
    inventory = current_inventory(store, plan, saved_inventory(store, plan))
    return assess(store, plan, inventory, last.planned, posted)


def assess(store: Store, plan: Plan, inventory: Inventory, planned: float, posted: list[Activity]) -> Status:
    """The status of a plan.

    `posted` must have been read before the inventory was taken. A unit's record is removed only after its receipt
    is written, so in that order a unit that has just ended never looks missing.
    """
    latest = latest_id(store, plan.name)
    if latest and not has_manifest(store, plan.name, latest):
        latest = None
    published = history(store, plan.name).get(latest or "")
    active = _active(inventory, posted)
    nodes = plan.pipeline.nodes

    def state_of_unbuilt(stage: str, number: int) -> State:
        if not published:
            return "missing"
        if published.plan == plan.id or nodes[stage].over is not CHUNKS:
            return "stale"
        released = _chunk_names(store, type(plan), plan.name, published.plan)
        return "stale" if plan.chunks[number].name in released else "missing"

    states: dict[str, dict[int, State]] = defaultdict(dict)
    warnings = {}
    memory_retries = 0
    stored = 0
    for stage, number, standing in inventory.units():
        states[stage][number] = "done" if standing.is_built else state_of_unbuilt(stage, number)
        if standing.warnings:
            warnings[Unit(stage, number)] = standing.warnings
        if standing.memory_retries and (stage, number) not in active:
            memory_retries += standing.memory_retries
        stored += standing.lasting_size + standing.evictable_size
    for unit, record in active.items():
        states[unit.stage][unit.number] = "failed" if record.state == "failed" else "running"
        memory_retries += record.memory_retries

    stages = []
    for stage in plan.pipeline.stages:
        if states[stage] or not nodes[stage].optional:
            is_known = inventory.stages[stage] is not None
            stages.append(StageStatus(stage, nodes[stage].over.name, states[stage] if is_known else None))
    return Status(
        plan=plan,
        planned=planned,
        stages=stages,
        active=active,
        missing=_missing_chunks(plan, inventory),
        waiting_runs=sum(record.state == "waiting" and record.plan == plan.id for record in posted),
        slurm_jobs=[record.message for record in posted if record.state == "watching" and record.message],
        memory_retries=memory_retries,
        stored=stored,
        warnings=published.warnings if published and published.plan == plan.id else _notices(plan, warnings),
        latest=latest,
        is_published=bool(published and published.plan == plan.id),
    )


@functools.lru_cache(maxsize=32)
def _chunk_names(store: Store, kind: type[Plan], recipe: str, plan_id: str) -> frozenset[str]:
    """The names of a plan's chunks. They are cached, since a plan can be large and the Corpora page asks often."""
    plan = kind.find(store, recipe, plan_id)
    return frozenset(chunk.name for chunk in plan.chunks) if plan else frozenset()


def _missing_chunks(plan: Plan, inventory: Inventory) -> list[int]:
    """The chunks that have not passed the first phase."""
    missing = set()
    for stage in plan.pipeline.phases[0].stages:
        if plan.pipeline.nodes[stage].fetches:
            continue
        for number, standing in (inventory.stages[stage] or {}).items():
            if not standing.is_built:
                missing.add(number)
    return sorted(missing)


def _active(inventory: Inventory, posted: list[Activity]) -> dict[Unit, Activity]:
    """The units that have a record which is newer than their receipt."""
    by_key = {record.key: record for record in posted if record.key}
    if not by_key:
        return {}
    found = {}
    for stage, number, standing in inventory.units():
        record = by_key.get(standing.key)
        if record and standing.finished <= record.updated:
            found[Unit(stage, number)] = record
    return found
