"""Eviction: deleting a unit's bulky files once the next stages have read them, unless a recipe keeps them.

Recipes share units, so the last plan of every recipe in the store is asked. The receipts stay, so a run with no
change still has nothing to build.
"""

from contextlib import suppress
from functools import cached_property

from corpus_ops.engine.chunks import DamagedPlanError, SavedChunks
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.nodes import CHUNKS
from corpus_ops.engine.plan import Plan, last_plan_id, recipes_in_store
from corpus_ops.engine.store.receipts import File


class _OtherPlan:
    """The last plan of another recipe. Its chunks are read only as far as they may be ours too."""

    def __init__(self, ours: Graph, plan: Plan) -> None:
        assert isinstance(plan.chunks, SavedChunks)
        self._ours = ours
        self._chunks = plan.chunks
        # This graph may use that recipe's snapshots, but takes none of its stages to be finished.
        self._needs = Needs(Graph(ours.store, plan, finished=()))

    def holds(self, unit: Unit) -> bool:
        """Whether it has a unit with the key of this one of ours, and keeps its bulky files or has yet to read them."""
        key = self._ours.key(unit)
        # A plan that is damaged holds nothing: its next run builds again whatever it lacks.
        with suppress(DamagedPlanError):
            for candidate in self._candidates(unit):
                if self._needs.graph.key(candidate) == key and _is_held(self._needs, candidate):
                    return True
        return False

    def _candidates(self, unit: Unit) -> list[Unit]:
        axis = self._ours.nodes[unit.stage].over
        theirs = self._needs.graph
        if unit.stage not in theirs.nodes or theirs.nodes[unit.stage].over.name != axis.name:
            return []
        if axis is CHUNKS:
            identity = self._ours.plan.chunks[unit.number].file.identity
            return [Unit(unit.stage, number) for number in self._chunks.numbers_of(identity)]
        if not self._shares_files:
            return []
        return theirs.units(unit.stage) or []

    @cached_property
    def _shares_files(self) -> bool:
        return any(self._chunks.numbers_of(chunk.file.identity) for chunk in self._ours.plan.chunks)


class Evictor:
    def __init__(self, needs: Needs) -> None:
        self._needs = needs
        self._graph = needs.graph
        self._gone: dict[str, str] = {}  # by key, an attempt whose bulky files were found to be gone

    def evict(self, unit: Unit) -> None:
        """Remove the unit's bulky files, if no recipe keeps them or has yet to read them."""
        if files := self.evictable(unit):
            self._graph.store.discard([file.location for file in files])

    def evict_all(self) -> None:
        graph = self._graph
        with graph.surveying():
            for stage, node in graph.nodes.items():
                if graph.pipeline.is_evicted(node):
                    for unit in graph.units(stage) or ():
                        self.evict(unit)

    def evictable(self, unit: Unit) -> list[File]:
        """The unit's bulky files that are still there, if they may go."""
        graph = self._graph
        if not graph.pipeline.is_evicted(graph.nodes[unit.stage]):
            return []
        receipt = graph.receipt(unit)
        if not receipt or self._gone.get(receipt.key) == receipt.attempt:
            return []
        files = [file for file in graph.bulky(unit) if graph.size(file.location) is not None]
        if not files:
            self._gone[receipt.key] = receipt.attempt
        if not files or _is_held(self._needs, unit):
            return []
        if any(other.holds(unit) for other in self._other_plans):
            return []
        return files

    @cached_property
    def _other_plans(self) -> list[_OtherPlan]:
        store = self._graph.store
        own = self._graph.plan
        found = []
        for name in recipes_in_store(store):
            last = last_plan_id(store, name)
            if last and last.plan != own.id and (plan := own.open(store, name, last.plan)):
                found.append(_OtherPlan(self._graph, plan))
        return found


def _is_held(needs: Needs, unit: Unit) -> bool:
    """Whether a plan keeps the unit's bulky files, or has yet to read them."""
    graph = needs.graph
    return not graph.pipeline.is_evicted(graph.nodes[unit.stage]) or needs.is_wanted(unit)
