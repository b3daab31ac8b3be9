"""match_lines: sort a partition's entries by hash, and send what is repeated back to its chunk.

Here a line is known by its position among the listed lines of the whole corpus. Entries are read in the order
of those positions and the sort is stable, so the first entry with a hash is that of the earliest line. The
workers take some buckets at a time. What a bucket finds does not depend on the others, so the result is the
same for any workers and memory.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from corpus_ops.documents.ledger import read_raw_records
from corpus_ops.documents.sorts.records import Records, RecordWriter, join
from corpus_ops.documents.sorts.sorting import SortedStream, Sorter, group_starts
from corpus_ops.engine.execute.pool import ordered_map
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.features.dedup_lines import (
    BUCKETS,
    ENTRIES,
    ENTRY_INDEX,
    REPEAT_INDEX,
    REPEATS,
    LineMatchParams,
    files,
)
from corpus_ops.features.dedup_lines.files import REPEAT, records_of
from corpus_ops.features.dedup_lines.report import MOST_LINES, CommonLine, commonest

_PLACED = np.dtype([("key", "<u8"), ("position", "<u8")])
_PLACED_WHOLE = np.dtype([("key", "<u8"), ("position", "<u8"), ("is_first_in_document", "?")])
# A finding has a line's position, and in its lowest bit what was found there. In a corpus of copies there are as
# many findings as entries, so they are kept small.
_FINDING = np.dtype([("key", "<u8")])
_SEEN_NGRAM, _TOO_MANY_COPIES = 0, 1

# A sort of this many entries stays in the processor's cache. Each pass opens every chunk's files, though, so
# a corpus of many small chunks gets fewer and larger passes.
_ENTRIES_PER_PASS = 500_000
_ENTRIES_PER_OPENING = 4096
_INTERPRETER = 140_000_000
_WORKER = 100_000_000
_LARGEST_SORT = 1 << 28  # bytes


def match_lines(params: LineMatchParams, work: Work) -> Outcome:
    spare = work.memory - _INTERPRETER
    workers = max(1, min(work.workers, spare // _WORKER))
    # Each worker has two sorts and the parent has one. Freed blocks do not all go back to the system.
    memory = min(max(spare // (2 * (2 * workers + 1)), 1 << 20), _LARGEST_SORT)
    matcher = _Matcher(params, work, memory)
    findings = Sorter(_FINDING, work.scratch, memory)
    common: list[CommonLine] = []

    passes, size = _passes(params), sum(file.size for file in work.inputs[ENTRIES])
    results = ordered_map(matcher.search, passes, workers=workers, budget=len(passes), size=lambda _: 1)
    for buckets, (path, lines) in zip(passes, results, strict=True):
        with path.open("rb") as file:
            for block in read_raw_records(file, _FINDING):
                findings.add(block)
        path.unlink()
        common = commonest([*common, *lines])
        work.progress(size * (buckets.stop - passes[0].start) // (passes[-1].stop - passes[0].start), size)
    _write_by_chunk(findings.blocks(), matcher.firsts, work)
    return Outcome(facts={"common": common})


def _findings(positions: NDArray[np.uint64], kind: int) -> bytes:
    return (positions << 1 | kind).tobytes()


def _as_repeats(findings: Records) -> Records:
    positions, kinds = findings["key"] >> 1, findings["key"] & 1
    return records_of(REPEAT, [positions, kinds == _SEEN_NGRAM, kinds == _TOO_MANY_COPIES])


def _passes(params: LineMatchParams) -> list[range]:
    wanted = max(_ENTRIES_PER_PASS, _ENTRIES_PER_OPENING * len(params.lines))
    step = math.ceil(BUCKETS * wanted / max(params.entries, 1))
    first, end = params.buckets
    return [range(start, min(start + step, end)) for start in range(first, end, step)]


class _Matcher:
    def __init__(self, params: LineMatchParams, work: Work, memory: int) -> None:
        self._max_copies, self._work, self._memory = params.max_copies, work, memory
        self._scratch = work.scratch
        self.firsts = [0, *accumulate(params.lines)]  # by place, the position of the chunk's first line
        self._first_own = self.firsts[params.references]  # The lines before it are those of references.

    def search(self, buckets: range) -> tuple[Path, list[CommonLine]]:
        """A scratch file of the findings in these buckets, and their commonest lines."""
        ngrams = Sorter(_PLACED, self._scratch, self._memory)
        wholes = Sorter(_PLACED_WHOLE, self._scratch, self._memory)
        for first, entries in self._read(buckets):
            positions = entries["line"].astype(np.uint64) + np.uint64(first)
            kinds = entries["kind"]
            is_whole = kinds != files.NGRAM
            ngrams.add(records_of(_PLACED, [entries["key"], positions]).compress(~is_whole))
            is_first = kinds[is_whole] == files.WHOLE_LINE
            wholes.add(records_of(_PLACED_WHOLE, [entries["key"][is_whole], positions[is_whole], is_first]))

        path = self._scratch / f"findings-{buckets.start}"
        with path.open("wb") as file:
            for positions in _seen_before(ngrams.blocks()):
                file.write(_findings(positions[positions >= self._first_own], _SEEN_NGRAM))
            counter = _CopyCounter(self._max_copies, self._first_own, file)
            for block in wholes.blocks():
                counter.add(block)
        return path, [self._located(*line) for line in counter.commonest()]

    def _read(self, buckets: range) -> Iterator[tuple[int, Records]]:
        inputs = self._work.inputs
        for place, (file, index) in enumerate(zip(inputs[ENTRIES], inputs[ENTRY_INDEX], strict=True)):
            for first_line, entries in files.read_entries(self._work, file, index, buckets):
                yield self.firsts[place] + first_line, entries

    def _located(self, documents: int, position: int) -> CommonLine:
        place = int(np.searchsorted(self.firsts, position, "right")) - 1
        return CommonLine(documents, place, position - self.firsts[place])


def _seen_before(blocks: Iterable[Records]) -> Iterator[NDArray[np.uint64]]:
    """The position of each n-gram that an earlier line has too."""
    first_of_last = np.empty(0, _PLACED)  # The last hash of a block may go on in the next.
    for block in blocks:
        block = join([first_of_last, block])
        starts = group_starts(block["key"])
        positions = block["position"]
        firsts = np.flatnonzero(starts)
        first_of_last = block[firsts[-1] : firsts[-1] + 1]
        others = np.flatnonzero(~starts)
        earliest = positions[firsts[np.searchsorted(firsts, others) - 1]]
        yield positions[others][positions[others] > earliest]


class _CopyCounter:
    """Counts the documents that each whole line stands in, and writes a finding for each copy of too common a line."""

    def __init__(self, max_copies: int | None, first_own: int, file: IO[bytes]) -> None:
        self._max_copies, self._first_own, self._file = max_copies, first_own, file
        # The copies of a block's last line may go on in the next block, so some are carried over to it.
        self._carried = np.empty(0, _PLACED_WHOLE)
        self._documents_not_carried = 0  # those of that line that have been counted already
        self._commonest: list[tuple[int, int]] = []

    def add(self, block: Records) -> None:
        block = join([self._carried, block])
        starts = np.flatnonzero(group_starts(block["key"]))
        ends = np.append(starts[1:], len(block))
        documents = np.add.reduceat(block["is_first_in_document"].astype(np.int64), starts)
        documents[0] += self._documents_not_carried
        self._note(documents[:-1], block["position"][ends[:-1] - 1])

        if self._max_copies is not None:
            positions = block["position"][np.repeat(documents > self._max_copies, ends - starts)]
            self._file.write(_findings(positions[positions >= self._first_own], _TOO_MANY_COPIES))
        self._carry_over(block[starts[-1] :], int(documents[-1]))

    def _carry_over(self, copies: Records, documents: int) -> None:
        """All copies are needed while the line may still become too common. Otherwise the last one is enough."""
        if self._max_copies is not None and documents <= self._max_copies:
            self._carried = copies
        else:
            self._carried = copies[-1:]
        self._documents_not_carried = documents - int(self._carried["is_first_in_document"].sum())

    def commonest(self) -> list[tuple[int, int]]:
        """Call it after the last block. For each line, its documents and the position of its last copy."""
        if len(self._carried):
            documents = self._documents_not_carried + self._carried["is_first_in_document"].sum()
            self._note(np.array([documents]), self._carried["position"][-1:])
        return self._commonest

    def _note(self, documents: NDArray[np.int64], positions: NDArray[np.uint64]) -> None:
        is_repeated = (documents > 1) & (positions >= self._first_own)
        documents, positions = documents[is_repeated], positions[is_repeated]
        best = np.lexsort([positions, -documents])[:MOST_LINES]
        lines = [*self._commonest, *zip(documents[best].tolist(), positions[best].tolist(), strict=True)]
        self._commonest = sorted(lines, key=lambda line: (-line[0], line[1]))[:MOST_LINES]


def _summed(blocks: Iterable[Records]) -> Iterator[Records]:
    """One repeat for each line that these sorted findings name."""
    last = np.empty(0, REPEAT)
    for block in blocks:
        block = join([last, _as_repeats(block)])
        starts = np.flatnonzero(group_starts(block["key"]))
        seen = np.add.reduceat(block["seen"], starts)
        is_too_common = np.logical_or.reduceat(block["has_too_many_copies"], starts)
        sums = records_of(REPEAT, [block["key"][starts], seen, is_too_common])
        last = sums[-1:]
        yield sums[:-1]
    yield last


def _write_by_chunk(blocks: Iterable[Records], firsts: list[int], work: Work) -> None:
    repeats = SortedStream(_summed(blocks), REPEAT)
    extents = []
    with work.create(REPEATS) as file:
        for first, end in pairwise(firsts):
            offset, writer = file.tell(), RecordWriter(file, REPEAT)
            for block in repeats.blocks_below(end):
                block = block.copy()
                block["key"] -= np.uint64(first)
                writer.add(block)
            writer.flush()
            extents.append((offset, file.tell() - offset, file.tell()))
    with work.create(REPEAT_INDEX) as index:
        index.write(np.array(extents, files.EXTENT).tobytes())
