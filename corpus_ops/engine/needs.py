"""Which units a run has to build, given its range, `force` and the receipts in the store."""

from corpus_ops.engine.digests import is_present
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.phases import Phase, phases
from corpus_ops.notation import parse_ranges


class Needs:
    def __init__(self, graph: Graph, chunks: str | None = None, force: bool = False, run: str = "") -> None:
        self.graph, self._force, self._run = graph, force, run
        self.chosen = None if chunks is None else set(parse_ranges(chunks, len(graph.plan.chunks)))
        self._settled: set[str] = set()
        self._first = phases(graph.plan.recipe)[0]

    def is_forced(self, unit: Unit) -> bool:
        """A download is not: decompress checks its digest, and has it fetched again only if that fails."""
        if not self._force or unit.stage == "download":
            return False
        return self.chosen is None or (
            self.graph.wiring.unit_of(unit.stage) == "chunk" and unit.number in self.chosen
        )

    def is_done(self, unit: Unit) -> bool:
        receipt = self.graph.receipt(unit)
        return receipt is not None and (receipt.run == self._run or not self.is_forced(unit))

    def is_stale(self, unit: Unit) -> bool:
        """Not done; or done and evicted, while something that is ready to run would read it."""
        graph = self.graph
        if unit.stage == "download" and not graph.plan.chunks[unit.number].file.remote:
            return False
        if not self.is_done(unit):
            return True
        files = graph.bulky(unit)
        return (
            bool(files)
            and self._is_awaited(unit)
            and not all(is_present(graph.store, file) for file in files)
        )

    def is_wanted(self, unit: Unit) -> bool:
        """Whether something that reads the unit's bulky files has yet to run, now or later."""
        stage = self.graph.wiring.read_whole_by(unit.stage)
        return (stage is not None and self.graph.units(stage) is None) or any(
            map(self.is_stale, self._readers(unit))
        )

    def stale(self, phase: Phase) -> list[int]:
        """The range holds only for the first phase. Past its gate, every chunk is this run's business."""
        numbers = self._numbers(phase)
        if phase == self._first and self.chosen is not None:
            numbers = [number for number in numbers if number in self.chosen]
        return [
            number for number in numbers if any(self.is_stale(Unit(stage, number)) for stage in phase.stages)
        ]

    def missing(self, phase: Phase) -> list[int]:
        """Those without a receipt, whichever run or machine was to make it."""
        stages = [stage for stage in phase.stages if stage != "download"]
        return [
            n for n in self._numbers(phase) if not all(self.graph.receipt(Unit(stage, n)) for stage in stages)
        ]

    def _numbers(self, phase: Phase) -> list[int]:
        return [unit.number for unit in self.graph.units(phase.stages[-1]) or ()]

    def _is_awaited(self, unit: Unit) -> bool:
        return any(self.graph.job(reader) and self.is_stale(reader) for reader in self._readers(unit))

    def _readers(self, unit: Unit) -> list[Unit]:
        """Those that read the unit's bulky files, as far as they are known and may yet run."""
        graph, stage = self.graph, self.graph.wiring.read_whole_by(unit.stage)
        if stage is None:
            return graph.followers(unit)
        if stage in self._settled or (readers := graph.units(stage)) is None:
            return []
        # Every chunk asks this about every pile, so the answer that cannot change is remembered.
        stale = next(filter(self.is_stale, readers), None)
        if stale is None:
            self._settled.add(stage)
        return [stale] if stale else []
