"""What a run would build and why, what it would download, and the disk that it needs."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field

from corpus_ops import machine
from corpus_ops.engine.changes import EVICTED, INPUT, MAYBE_EVICTED, NOT_BUILT, Changes
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.nodes import CHUNKS, Node
from corpus_ops.engine.plan import last_plan_id
from corpus_ops.engine.space import disk
from corpus_ops.engine.store import LocalStore
from corpus_ops.notation import show_size

# Even the smallest file or folder takes a block of the disk. An evicted unit leaves only its receipt.
_BLOCK = 4096
_BLOCKS_OF_EVICTED_UNIT = 1
_BLOCKS_OF_KEPT_UNIT = 5

# The numbers of a stage's stale units, by reason. None means that they are not known until earlier stages have run.
Reasons = dict[str, list[int] | None]


@dataclass(frozen=True)
class Forecast:
    builds: dict[str, Reasons] = field(default_factory=dict)  # by stage
    download: int = 0  # bytes
    disk: int = 0  # the most bytes at any one time
    # The stages whose input is yet to be built, and may come out as it did before.
    unsure: set[str] = field(default_factory=set)

    @property
    def summary(self) -> str:
        if not self.builds:
            return "nothing to build"
        stages = []
        for stage, reasons in self.builds.items():
            count = len(_numbers(reasons))
            if not count:
                stages.append(stage)
            elif stage in self.unsure:
                stages.append(f"{stage} up to {count:,}")
            else:
                stages.append(f"{stage} {count:,}")
        text = f"to build: {', '.join(stages)}"
        if self.download:
            text += f"; {show_size(self.download)} to download"
        return text


def forecast(needs: Needs, *, explain: bool = True) -> Forecast:
    """To `explain`, the last release's plan and receipts are read. Without that, most reasons are empty."""
    changes = Changes(needs) if explain else None
    with ExitStack() as surveys:
        surveys.enter_context(needs.graph.surveying())
        if changes and changes.earlier:
            surveys.enter_context(changes.earlier.surveying())
        return _forecast(needs, changes)


def _forecast(needs: Needs, changes: Changes | None) -> Forecast:
    graph = needs.graph
    stages = graph.pipeline.stages
    first_phase = graph.pipeline.phases[0]
    # A run whose range leaves chunks unbuilt gets no further than the first gate.
    if needs.chosen is not None and set(needs.missing(first_phase)) - needs.chosen:
        stages = list(first_phase.stages)

    found = {}
    for stage in stages:
        if reasons := _reasons(needs, changes, stage):
            found[stage] = reasons
    _add_evicted(graph, found)

    builds = {}
    sizes = {}
    downloads = []
    for stage in stages:
        if stage not in found:
            continue
        node = graph.nodes[stage]
        numbers = _numbers(found[stage])
        sizes[stage] = _sizes(graph, node, numbers)
        if node.fetches:
            downloads += sizes[stage]
        if numbers or not node.optional:
            builds[stage] = found[stage]
    # A bucket has no limit, and only a download passes through this machine's disk.
    peak = peak_disk(graph, sizes) if isinstance(graph.store, LocalStore) else max(downloads, default=0)
    return Forecast(builds, int(sum(downloads)), int(peak), _unsure(graph, builds))


def _reasons(needs: Needs, changes: Changes | None, stage: str) -> Reasons:
    units = needs.graph.units(stage)
    if units is None:
        reason = INPUT if changes and changes.earlier else NOT_BUILT
        return {reason: None}
    if needs.chosen is not None and stage in needs.graph.pipeline.phases[0].stages:
        units = [unit for unit in units if unit.number in needs.chosen]
    reasons = defaultdict(list)
    for unit in units:
        if needs.is_stale(unit):
            reason = changes.reason(unit) if changes else ""
            reasons[reason].append(unit.number)
    return dict(reasons)


def _numbers(reasons: Reasons) -> list[int]:
    numbers = []
    for found in reasons.values():
        numbers += found or []
    return numbers


def _unsure(graph: Graph, builds: dict[str, Reasons]) -> set[str]:
    """The stages that may have less to build than is listed. In a recipe's first run, there are none."""
    if not builds or not last_plan_id(graph.store, graph.plan.name):
        return set()
    unsure = set()
    for stage in builds:
        if not all(graph.key(unit) for unit in graph.units(stage) or ()):
            unsure.add(stage)
    # Evicted files that are built again for an unsure stage are unsure too.
    for stage, node in reversed(graph.nodes.items()):
        reasons = builds.get(stage, {})
        if node.fetches or (EVICTED not in reasons and MAYBE_EVICTED not in reasons):
            continue
        if any(reader.stage in unsure for reader in graph.pipeline.followers(node)):
            unsure.add(stage)
    return unsure


def _add_evicted(graph: Graph, builds: dict[str, Reasons]) -> None:
    """Add the evicted units that the listed units will read, and in turn the evicted units that those read."""
    if not builds:
        return
    for stage, node in reversed(graph.nodes.items()):
        if not node.bulky:
            continue
        is_gathered = any(reader.stage in builds for reader in graph.gatherers(node))
        needed: set[int] = set()
        maybe_needed: set[int] = set()
        for reader in graph.pipeline.followers(node):
            for reason, numbers in builds.get(reader.stage, {}).items():
                needed.update(numbers or ())
                if reason in (INPUT, MAYBE_EVICTED):
                    maybe_needed.update(numbers or ())
        listed = set(_numbers(builds.get(stage, {})))
        for unit in graph.units(stage) or ():
            is_read = is_gathered or unit.number in needed
            if unit.number in listed or not is_read or not graph.is_evicted(unit):
                continue
            reason = MAYBE_EVICTED if unit.number in maybe_needed and not is_gathered else EVICTED
            reasons = builds.setdefault(stage, {})
            evicted = reasons.get(reason) or []
            evicted.append(unit.number)
            reasons[reason] = evicted


def _sizes(graph: Graph, node: Node, numbers: list[int]) -> list[float]:
    """The bytes that the stage will write, for each chunk."""
    if node.over is CHUNKS:
        return [node.size(graph, number) for number in numbers]
    units = graph.units(node.stage)
    share = len(numbers) / len(units) if units else 1
    return [node.size(graph, number) * share for number in disk.chunks_of(graph)]


def peak_disk(graph: Graph, sizes: dict[str, list[float]]) -> float:
    """The most bytes that lie on the disk at once, if each stage's files are evicted as soon as they can be.

    `sizes` gives, by stage, the bytes that will be written for each chunk.
    """
    pipeline = graph.pipeline
    unwritten = dict(sizes)  # A stage can be in two phases, and counts only in the first.
    first_phase: dict[str, int] = {}
    for position, phase in enumerate(pipeline.phases):
        for stage in phase.stages:
            first_phase.setdefault(stage, position)
    # The bytes that wait for a later phase, by the position of the last phase that reads them.
    for_followers: dict[int, float] = defaultdict(float)
    for_gatherers: dict[int, float] = defaultdict(float)
    kept = 0.0
    peak = 0.0
    for position, phase in enumerate(pipeline.phases):
        freed = for_followers.pop(position, 0)
        gathered = for_gatherers.pop(position, 0)
        held = sum(for_followers.values()) + sum(for_gatherers.values())
        passing = 0.0  # the bytes that are written and freed within this phase
        handed_on = 0.0  # the bytes that are written for later phases
        for stage in phase.stages:
            node = graph.nodes[stage]
            own = unwritten.pop(stage, [])
            gatherers = _expected_gatherers(graph, node, unwritten)
            readers = [*pipeline.followers(node), *gatherers]
            last_read = max((first_phase[reader.stage] for reader in readers), default=0)
            if node.over is CHUNKS:
                blocks = _BLOCKS_OF_EVICTED_UNIT if pipeline.is_evicted(node) else _BLOCKS_OF_KEPT_UNIT
                kept += len(own) * blocks * _BLOCK
            # Bulky files that no node reads are a by-product, and the node's `size` is that of the files that stay.
            is_read = pipeline.followers(node) or pipeline.gatherers(node)
            if not pipeline.is_evicted(node) or not is_read:
                kept += sum(own)
            elif last_read > position:
                handed_on += sum(own)
                waiting = for_gatherers if gatherers else for_followers
                waiting[last_read] += sum(own)
            else:
                passing += _in_flight(graph, node, own)
        # A unit's files are freed when its follower ends, so they make room for what is handed on. Gathered
        # files are read until the phase ends.
        peak = max(peak, kept + held + gathered + max(freed, handed_on) + passing)
    return peak


def _expected_gatherers(graph: Graph, node: Node, sizes: dict[str, list[float]]) -> list[Node]:
    """The node's gatherers. An optional one that is expected to run reads the files in place of the others."""
    gatherers = graph.gatherers(node)
    optional = [each for each in gatherers if each.optional and any(sizes.get(each.stage, ()))]
    return optional or gatherers


def _in_flight(graph: Graph, node: Node, sizes: list[float]) -> float:
    """The most bytes that the node's running units hold at once."""
    at_once = machine.concurrency()
    if node.over is CHUNKS:
        return sum(sorted(sizes)[-at_once:])
    units = disk.count_of_units(graph, node) or 1
    return sum(sizes) * min(1, at_once / units)
