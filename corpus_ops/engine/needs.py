"""Which units a run has to build, given its range, `force` and the receipts in the store."""

from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.nodes import CHUNKS
from corpus_ops.engine.pipeline import Phase
from corpus_ops.notation import parse_ranges


class Needs:
    """`chunks` is the range that the run was given, and `run` is its token, which its receipts carry."""

    def __init__(self, graph: Graph, chunks: str | None = None, force: bool = False, run: str = "") -> None:
        self.graph = graph
        self.chosen = None if chunks is None else set(parse_ranges(chunks, len(graph.plan.chunks)))
        self._force = force
        self._run = run
        self._settled: dict[str, int] = {}  # by stage, how many of its first units have nothing to do
        self._first_phase = graph.pipeline.phases[0]

    def is_forced(self, unit: Unit) -> bool:
        """Whether `force` applies to the unit.

        It never applies to a download. The reader checks its digest, and has it fetched again if that fails.
        """
        node = self.graph.nodes[unit.stage]
        if not self._force or node.fetches:
            return False
        return self.chosen is None or (node.over is CHUNKS and unit.number in self.chosen)

    def is_done(self, unit: Unit) -> bool:
        """Whether the unit has a receipt. A forced unit needs one that this run wrote."""
        receipt = self.graph.receipt(unit)
        return receipt is not None and (receipt.run == self._run or not self.is_forced(unit))

    def is_stale(self, unit: Unit) -> bool:
        """Whether to build the unit: it is not done, or it is evicted and a unit that is ready would read it."""
        graph = self.graph
        if not graph.has(graph.nodes[unit.stage], unit.number):
            return False
        if not self.is_done(unit):
            return True
        if not graph.nodes[unit.stage].bulky:
            return False
        # The cheaper question comes first. A survey has all receipts at hand, and a task would have to read them.
        if graph.is_surveying:
            return self._is_awaited(unit) and graph.is_evicted(unit)
        return graph.is_evicted(unit) and self._is_awaited(unit)

    def is_wanted(self, unit: Unit) -> bool:
        """Whether something that reads the unit's bulky files has yet to run, now or later."""
        graph = self.graph
        for node in graph.gatherers(graph.nodes[unit.stage]):
            if graph.units(node.stage) is None:
                return True
        return any(self.is_stale(reader) for reader in self._readers(unit))

    def stale(self, phase: Phase) -> list[int]:
        """The numbers for which some stage of the phase is stale.

        The run's range limits only the first phase. A run that has passed the first gate builds all that is left.
        """
        with self.graph.surveying():
            numbers = self._numbers(phase)
            if phase == self._first_phase and self.chosen is not None:
                numbers = [number for number in numbers if number in self.chosen]
            stale = []
            for number in numbers:
                if any(self.is_stale(Unit(stage, number)) for stage in phase.stages):
                    stale.append(number)
            return stale

    def missing(self, phase: Phase) -> list[int]:
        """The numbers for which some stage of the phase has no receipt, whichever run was to build them."""
        graph = self.graph
        with graph.surveying():
            incomplete = []
            for stage in phase.stages:
                if not graph.nodes[stage].fetches and not graph.is_complete(stage):
                    incomplete.append(stage)
            if not incomplete:
                return []
            missing = []
            for number in self._numbers(phase):
                if not all(graph.receipt(Unit(stage, number)) for stage in incomplete):
                    missing.append(number)
            return missing

    def _numbers(self, phase: Phase) -> list[int]:
        return [unit.number for unit in self.graph.units(phase.stages[-1]) or ()]

    def _is_awaited(self, unit: Unit) -> bool:
        """Whether a stale unit that reads this unit's bulky files is ready to run."""
        return any(self.graph.key(reader) and self.is_stale(reader) for reader in self._readers(unit))

    def _readers(self, unit: Unit) -> list[Unit]:
        """The unit's followers and, of each stage that reads all units' bulky files, the first stale unit."""
        graph = self.graph
        readers = graph.followers(unit)
        for node in graph.gatherers(graph.nodes[unit.stage]):
            units = graph.units(node.stage) or []
            # Every unit asks this about every reader, so the search goes on from where it last ended.
            place = self._settled.get(node.stage, 0)
            while place < len(units) and not self.is_stale(units[place]):
                place += 1
            self._settled[node.stage] = place
            if place < len(units):
                readers.append(units[place])
        return readers
