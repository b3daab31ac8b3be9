"""Removing bulky files that no recipe's last plan needs or keeps. Receipts stay, so a rerun is a no-op."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.phases import is_evicted
from corpus_ops.engine.plan import last_plan, recipes_in_store
from corpus_ops.stages.base import File

IsDone = Callable[[Unit], object]


def is_unread(graph: Graph, unit: Unit, is_done: IsDone) -> bool:
    """Whether something that reads the unit's bulky files has yet to run."""
    return not all(graph.is_complete(r) if isinstance(r, str) else is_done(r) for r in graph.readers(unit))


class Evictor:
    def __init__(self, graph: Graph, is_done: IsDone) -> None:
        self._graph, self._is_done = graph, is_done

    def evict(self, units: Iterable[Unit]) -> None:
        for file in self.evictable(units):
            self._graph.store.remove(file.location)

    def evictable(self, units: Iterable[Unit]) -> Iterator[File]:
        graph = self._graph
        for unit in units:
            if not is_evicted(graph.plan.recipe, unit.stage) or is_unread(graph, unit, self._is_done):
                continue
            files = [file for file in graph.bulky(unit) if graph.store.size(file.location) is not None]
            if files and not any(self._wanted_elsewhere(unit)):
                yield from files

    def _wanted_elsewhere(self, unit: Unit) -> Iterator[bool]:
        job = self._graph.job(unit)
        for other, numbers in self._others:
            if unit.stage not in other.wiring.stages or other.wiring.unit_of(unit.stage) != self._unit_of(
                unit
            ):
                continue
            if self._unit_of(unit) == "chunk":
                identity = self._graph.plan.chunks[unit.number].file.identity
                twins = [Unit(unit.stage, number) for number in numbers.get(identity, ())]
            else:
                twins = other.units(unit.stage) or []
            for twin in twins:
                if job and (theirs := other.job(twin)) and theirs.key == job.key:
                    yield not is_evicted(other.plan.recipe, twin.stage) or is_unread(
                        other, twin, other.receipt
                    )

    def _unit_of(self, unit: Unit) -> str:
        return self._graph.wiring.unit_of(unit.stage)

    @cached_property
    def _others(self) -> list[tuple[Graph, dict[str, list[int]]]]:
        """The other recipes that share a source file with this one, with their chunks by that file."""
        store, own = self._graph.store, self._graph.plan
        shared = {chunk.file.identity for chunk in own.chunks}
        found = []
        for name in recipes_in_store(store):
            if (plan := last_plan(store, name)) and plan.id != own.id:
                numbers: dict[str, list[int]] = {}
                for number, chunk in enumerate(plan.chunks):
                    if chunk.file.identity in shared and not chunk.skipped:
                        numbers.setdefault(chunk.file.identity, []).append(number)
                if numbers:
                    found.append((Graph(store, plan), numbers))
        return found
