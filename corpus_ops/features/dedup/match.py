"""Match: link documents to earlier ones that they equal or resemble.

A partition takes its share of the digests and of the bands, and reads every chunk's files from start to end.
What a band finds does not depend on the others, so neither does the result on the number of partitions
or of workers.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from corpus_ops.documents.docs import DIGESTS, SIGNATURES
from corpus_ops.documents.signatures import BAND_SHIFT, DIGEST, SIGNATURE, band_keys
from corpus_ops.documents.sorts import records
from corpus_ops.documents.sorts.grouping import Grouper
from corpus_ops.documents.sorts.records import PER_FRAME, Records, RecordWriter, join
from corpus_ops.documents.sorts.sorting import Sorter, group_starts
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.features.dedup import buckets, budget
from corpus_ops.features.dedup.files import (
    LINK,
    SAME,
    SCOPE,
    distinct_links,
    make_links,
    read_order,
    read_ranks,
)
from corpus_ops.features.dedup.params import SCOPES, MatchParams
from corpus_ops.features.dedup.tables import Table, Windows
from corpus_ops.text import minhash

_DOCUMENTS_PER_PARTITION = 1_000_000
_DOCUMENTS_PER_EXACT_PARTITION = 50_000_000
_MOST_EXACT_PARTITIONS = 16
_FEWEST_RUNS = 32
_STORED = {DIGESTS: DIGEST, SIGNATURES: SIGNATURE}

_IDENTITY = np.dtype([("key", "<u8"), ("check", "<u8"), ("rank", "<i8")])
_ENTRY = np.dtype([("key", "<u8"), ("rank", "<i8")])

R = TypeVar("R")
Ranks = NDArray[np.int64]


def partitions(threshold: float, exact_only: bool, documents: int) -> int:
    """At most one to a band, since each partition reads all signatures."""
    if exact_only:
        size, most = _DOCUMENTS_PER_EXACT_PARTITION, _MOST_EXACT_PARTITIONS
    else:
        size, most = _DOCUMENTS_PER_PARTITION, minhash.bands(threshold)[0]
    return min(max(math.ceil(documents / size), 1), most)


def match(params: MatchParams, work: Work) -> Outcome:
    partition = _Partition(params, work)
    partition.link_equal_texts()
    if not all(params.exact):
        candidates = partition.link_equal_signatures()
        if partition.bands:
            partition.link_similar(partition.shared_bands(candidates))
    count = 0
    with work.create("links") as file:
        writer = RecordWriter(file, LINK)
        for block in distinct_links(partition.links.blocks()):
            writer.add(block)
            count += len(block)
        writer.flush()
    return Outcome(facts={"links": count, "comparisons": partition.comparisons})


class _Block(NamedTuple):
    """Some documents' digests or signatures."""

    start: int  # the position of the first
    ranks: Ranks
    scope: NDArray[np.uint64]  # It goes into a document's keys, so that documents of two scopes never meet.
    records: Records


class _Partition:
    """Finds the links for one share of the digests and the bands."""

    def __init__(self, params: MatchParams, work: Work) -> None:
        self.params, self.work = params, work
        self.documents = sum(params.documents)
        count, self.width = minhash.bands(params.threshold)
        self.bands = range(params.partition, count, params.partitions)
        self._bits = np.min_scalar_type(2 ** len(self.bands) - 1)
        self._windows = Windows(self.documents, work.scratch, budget.for_window(work.memory))
        self._positions = read_order(work, self._windows)
        self._ranks, ties_by = None, None
        if self._positions:
            self._ranks, ties_by = read_ranks(work, self._windows), "rank"
        most_workers = min(work.workers, 1 + self.documents // PER_FRAME)
        workers, memory = budget.for_match(work.memory, most_workers)
        self._grouper = Grouper(work.scratch, workers, memory, ties_by)
        self._firsts = np.cumsum([0, *params.documents])  # by chunk, the position of its first document
        self._chunk_scopes = minhash.mix(np.array(params.scopes or [0] * len(params.documents), np.uint64))
        self.links = Sorter(LINK, work.scratch, memory // workers)
        self.comparisons = 0
        self._read_so_far = 0
        self._to_read = 2 * sum(f.size for f in [*work.inputs[DIGESTS], *work.inputs[SIGNATURES]])

    def link_equal_texts(self) -> None:
        def identities(block: _Block) -> Iterator[Records]:
            _, ranks, scope, digests = block
            found = _identities(ranks, digests["text"] ^ scope[:, None])
            yield found.compress(self._is_mine(found))

        for copies, originals in self._grouped(DIGESTS, identities, _IDENTITY, _copies):
            self.links.add(make_links(copies["rank"], originals, SAME))

    def link_equal_signatures(self) -> Table:
        """Returns which positions are the first with their signature. The others would only crowd buckets."""
        is_first = Table(self._windows, np.bool_)

        def identities(block: _Block) -> Iterator[Records]:
            start, ranks, scope, digests = block
            signed = np.asarray(digests["signature"].any(axis=1))
            is_first.write(start, signed)
            yield _identities(ranks[signed], digests["signature"][signed] ^ scope[signed, None])

        def linked_copies() -> Iterator[Records]:
            for copies, originals in self._grouped(DIGESTS, identities, _IDENTITY, _copies):
                mine = self._is_mine(copies)
                self.links.add(make_links(copies["rank"][mine], originals[mine], SAME))
                yield copies

        copies = self._by_position(linked_copies(), _IDENTITY)
        is_first.update(np.logical_and, ((block["rank"], False) for block in copies))
        return is_first

    def shared_bands(self, candidates: Table) -> Table:
        """For each position, a bit for each of this partition's bands in which it is not alone.

        Sorting the keys first spares most signatures, which are seventeen times their size, the trip to disk.
        """

        def entries(block: _Block) -> Iterator[Records]:
            start, ranks, scope, signatures = block
            wanted = candidates.read(start, start + len(ranks))
            found = np.empty(np.count_nonzero(wanted), _ENTRY)
            found["rank"] = ranks[wanted]
            for band in self.bands:
                found["key"] = band_keys(signatures["values"], band, self.width, scope)[wanted]
                yield found

        def bits(block: Records) -> Records:
            found: Records = 1 << (block["key"] >> BAND_SHIFT) // self.params.partitions
            return found

        shared = Table(self._windows, self._bits)
        crowded = self._by_position(self._grouped(SIGNATURES, entries, _ENTRY, _crowded), _ENTRY)
        shared.update(np.bitwise_or, ((block["rank"], bits(block)) for block in crowded))
        return shared

    def link_similar(self, shared: Table) -> None:
        def members(block: _Block) -> Iterator[Records]:
            start, ranks, scope, signatures = block
            bits = shared.read(start, start + len(ranks))
            for bit, band in enumerate(self.bands):
                wanted = np.flatnonzero(bits >> bit & 1)
                if len(wanted):
                    values = signatures["values"][wanted]
                    found = np.empty(len(wanted), buckets.MEMBER)
                    found["key"] = band_keys(values, band, self.width, scope[wanted])
                    found["rank"] = ranks[wanted]
                    # The values are rotated, so that each band sorts the members of a large bucket differently.
                    found["values"] = np.roll(values, -band * self.width, axis=1)
                    yield found

        compare = partial(buckets.compare, needed=minhash.agreement_needed(self.params.threshold))
        for found, comparisons in self._grouped(SIGNATURES, members, buckets.MEMBER, compare):
            self.links.add(found)
            self.comparisons += comparisons

    def _by_position(self, blocks: Iterator[Records], dtype: np.dtype[Any]) -> Iterator[Records]:
        """The records in any order, with positions in their field `rank`."""
        if self._positions:
            return self._positions.look_up(blocks, dtype, by="rank", into="rank")
        return blocks

    def _is_mine(self, identities: Records) -> NDArray[np.bool_]:
        mine: NDArray[np.bool_] = identities["key"] % self.params.partitions == self.params.partition
        return mine

    def _read_chunks(self, role: str, chunks: list[int]) -> Iterator[_Block]:
        """Of neighbouring chunks whose files have a record for each document."""
        work, position = self.work, int(self._firsts[chunks[0]])
        own = slice(chunks[0], chunks[-1] + 1)
        # All of a chunk's files have the same documents in each frame, so their blocks agree too.
        own_scopes = records.read_records(work, work.inputs[SCOPES][own], SCOPE)
        for found in records.read_records(work, work.inputs[role][own], _STORED[role]):
            end = position + len(found)
            positions = np.arange(position, end)
            ranks = self._ranks.read(position, end) if self._ranks else positions
            scope = self._chunk_scopes[self._firsts.searchsorted(positions, "right") - 1]
            if work.inputs[SCOPES]:
                scope ^= next(own_scopes)
            yield _Block(position, ranks, scope, found)
            position = end

    def _grouped(
        self,
        role: str,
        make: Callable[[_Block], Iterator[Records]],
        dtype: np.dtype[Any],
        use: Callable[[Iterable[Records]], Iterable[R]],
    ) -> Iterator[R]:
        """One pass over a file of every chunk."""
        work, files, workers = self.work, self.work.inputs[role], self._grouper.workers
        firsts = self._firsts.tolist()

        def read(chunks: list[int]) -> Iterator[Records]:
            # A chunk that is compared by exact text alone has documents, but no signatures.
            for has_records, neighbours in groupby(chunks, lambda chunk: files[chunk].size > 0):
                if has_records:
                    for block in self._read_chunks(role, list(neighbours)):
                        yield from make(block)

        def made(chunks: list[int]) -> None:
            self._read_so_far += sum(files[chunk].size for chunk in chunks)
            work.progress(self._read_so_far, self._to_read)

        # The chunks go to the workers in runs of about equal size. Each run costs a file for every worker.
        size = self.documents // max(_FEWEST_RUNS, 2 * workers) + 1
        runs = [list(run) for _, run in groupby(range(len(files)), lambda chunk: firsts[chunk] // size)]
        yield from self._grouper.run(runs, read, dtype, use, made)


def _identities(ranks: Ranks, digests: NDArray[np.uint64]) -> Records:
    found = np.empty(len(ranks), _IDENTITY)
    found["key"], found["check"], found["rank"] = digests[:, 0], digests[:, 1], ranks
    return found


def _crowded(blocks: Iterable[Records]) -> Iterator[Records]:
    """The records whose key another record has too."""
    last = np.empty(0, _ENTRY)
    for block in blocks:
        block = join([last, block])
        last = block[-1:]
        repeats = np.flatnonzero(~group_starts(block["key"]))
        yield block.take(np.concatenate([repeats - 1, repeats]))


def _copies(blocks: Iterable[Records]) -> Iterator[tuple[Records, Ranks]]:
    """The documents whose digest an earlier document has, each with the first document that has it."""
    strays = []
    last = np.empty(0, _IDENTITY)
    for block in blocks:
        block = join([last, block])
        starts = group_starts(block["key"])
        firsts = block.take(np.flatnonzero(starts)[np.cumsum(starts) - 1])
        last = firsts[-1:]
        same = block["check"] == firsts["check"]
        yield block.compress(same & ~starts), firsts["rank"][same & ~starts]
        # Among a billion documents, two may well share half a digest by chance.
        if not same.all():
            strays.append(block.compress(~same))
    if strays:
        yield from _copies(strays)
