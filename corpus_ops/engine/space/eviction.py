"""Eviction: deleting a unit's bulky files once the next stages have read them, unless a recipe keeps them.

Recipes share units, so the last plan of every recipe in the store is asked. The receipts stay, so a run with no
change still has nothing to build.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.nodes import CHUNKS
from corpus_ops.engine.plan import last_plan_id, recipes_in_store
from corpus_ops.engine.store.receipts import File


class _OtherPlan(NamedTuple):
    """The last plan of a recipe that shares source files with ours."""

    needs: Needs
    numbers: dict[str, list[int]]  # its chunks, by the identity of a shared file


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
        for other in self._other_plans:
            if any(_is_held(other.needs, same) for same in self._same_units(unit, other)):
                return []
        return files

    def _same_units(self, unit: Unit, other: _OtherPlan) -> Iterator[Unit]:
        """The units of another plan that have this unit's key."""
        axis = self._graph.nodes[unit.stage].over
        theirs = other.needs.graph
        if unit.stage not in theirs.nodes or theirs.nodes[unit.stage].over.name != axis.name:
            return
        if axis is CHUNKS:
            identity = self._graph.plan.chunks[unit.number].file.identity
            candidates = [Unit(unit.stage, number) for number in other.numbers.get(identity, ())]
        else:
            candidates = theirs.units(unit.stage) or []
        key = self._graph.key(unit)
        for candidate in candidates:
            if theirs.key(candidate) == key:
                yield candidate

    @cached_property
    def _other_plans(self) -> list[_OtherPlan]:
        store = self._graph.store
        own = self._graph.plan
        found = []
        for name in recipes_in_store(store):
            last = last_plan_id(store, name)
            if not last or last.plan == own.id:
                continue
            plan = own.find(store, name, last.plan)
            if not plan:
                continue
            own_files = {chunk.file.identity for chunk in own.chunks}
            numbers: dict[str, list[int]] = {}
            for number, chunk in enumerate(plan.chunks):
                if chunk.file.identity in own_files and not chunk.skipped:
                    numbers.setdefault(chunk.file.identity, []).append(number)
            if numbers:
                # This graph may use that recipe's snapshots, but takes none of its stages to be finished.
                found.append(_OtherPlan(Needs(Graph(store, plan, finished=())), numbers))
        return found


def _is_held(needs: Needs, unit: Unit) -> bool:
    """Whether a plan keeps the unit's bulky files, or has yet to read them."""
    graph = needs.graph
    return not graph.pipeline.is_evicted(graph.nodes[unit.stage]) or needs.is_wanted(unit)
