"""The shuffle's passes: scatter, regroup and gather."""

import hashlib
import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_ops.documents import shards
from corpus_ops.documents.ledger import Mask, dropped, open_ledger
from corpus_ops.documents.reader import cut_spans_out, judge_documents, noting_largest
from corpus_ops.documents.shards import Documents
from corpus_ops.documents.side_files import SideLookup
from corpus_ops.documents.sizing import rebatch
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.engine.store.receipts import Counts, File
from corpus_ops.errors import DamagedError
from corpus_ops.features.shuffle import CUTS, ScatterParams
from corpus_ops.features.shuffle.piles import GatherParams, RegroupParams
from corpus_ops.features.shuffle.slices import span
from corpus_ops.features.shuffle.sorter import HashSorter
from corpus_ops.features.shuffle.values import by_value
from corpus_ops.formats import frames

# Two piles that meet in a frame both read it, so scatter's frames are small.
_SCATTER_FRAME = 1 << 17
_GATHER_FRAME = 1 << 20
_OFFSET = np.dtype("<u8")


class _Drawn(NamedTuple):
    batch: Documents
    sides: NDArray[np.intp]  # the number of each document's split
    copies: NDArray[np.int64]  # how often each document is written


class _CopiesTally:
    """For each number of copies, the documents that got it and the bytes of their text."""

    def __init__(self) -> None:
        self._documents: Counter[int] = Counter()
        self._sizes: Counter[int] = Counter()

    def add(self, copies: NDArray[np.int64], sizes: NDArray[np.int64]) -> None:
        for number in np.unique(copies).tolist():
            self._documents[number] += int((copies == number).sum())
            self._sizes[number] += int(sizes[copies == number].sum())

    def rows(self) -> list[list[int]]:
        return [[number, self._documents[number], self._sizes[number]] for number in sorted(self._documents)]


def scatter(params: ScatterParams, work: Work) -> Outcome:
    splits = [*(split for split, _ in params.holdout), params.split]
    sorters = {split: HashSorter(_sort_limit(work) // len(splits), work.scratch) for split in splits}
    origin = json.dumps([params.seed, params.source, params.path]).encode()

    def draw(batch: Documents) -> tuple[_Drawn, Mask]:
        # Which lines are cut depends on the other documents, so the holdout is drawn from the whole text.
        sides = _sides(batch, params)
        batch = _without_cuts(batch, cuts)
        copies = np.ones(len(batch), np.int64)
        if params.weight != 1 or params.repeats:
            rates = np.full(len(batch), params.weight)
            if params.repeats:
                rates *= shards.column(batch, params.repeats).fill_null(1).to_numpy()
                batch = shards.with_only_columns(batch, params.columns)
            chance = _hashes(origin, batch["row"].to_pylist(), "sample")[:, 0] / 2.0**64
            weighted = rates.astype(np.int64) + (chance < rates % 1)
            copies = np.where(sides == len(params.holdout), weighted, 1)
        # Sources with different fields meet in a pile, so from here on the fields are JSON.
        batch = shards.replaced(batch, "fields", shards.fields_as_json(batch))
        return _Drawn(batch, sides, copies), dropped(batch.filter(copies == 0), "sampled_out")

    sizes = dict.fromkeys(splits, 0)
    documents = dict.fromkeys(splits, 0)
    tally = _CopiesTally()
    columns = dict(params.columns)
    if params.repeats:
        columns[params.repeats] = "number"
    with open_ledger(work) as ledger, ExitStack() as files:
        cuts = [SideLookup(work, file, files) for file in work.inputs.get(CUTS, ())]
        for batch, sides, copies in judge_documents(draw, work, ledger, columns):
            if params.repeats:
                is_trained_on = sides == len(params.holdout)
                tally.add(copies[is_trained_on], shards.text_sizes(batch)[is_trained_on])
            ledger.repeated += int(np.maximum(copies - 1, 0).sum())
            for copy in range(copies.max(initial=0)):
                for side, split in enumerate(splits):
                    part = batch.filter((copies > copy) & (sides == side))
                    order = _hashes(origin, part["row"].to_pylist(), copy)
                    sorters[split].add(
                        part.append_column("high", order[:, 0]).append_column("low", order[:, 1])
                    )
                    sizes[split] += int(shards.row_sizes(part).sum())
        for split in splits:
            if sizes[split]:
                documents[split] = _write_lanes(sorters[split].sorted(), split, params, work)
        ledger.written = sum(documents.values())
    if params.repeats:
        work.facts["copies"] = tally.rows()
    return Outcome(counts=ledger.counts, facts={"bytes": sizes, "documents": documents})


def _without_cuts(batch: Documents, cuts: Sequence[SideLookup]) -> Documents:
    if not len(batch):
        return batch
    for lookup in cuts:
        spans = lookup.around(batch["row"][0].as_py(), batch["row"][-1].as_py())
        if spans is not None:
            batch = cut_spans_out(batch, spans)
    return batch


def _write_lanes(batches: Iterator[Documents], split: str, params: ScatterParams, work: Work) -> int:
    if not params.by:
        return _write(batches, f"-{split}", span(0, 1), work)
    count = 0
    for name, own in by_value(batches, split, params.by, params.source, work):
        count += _write(own, f"-{name}", span(0, 1), work)
    return count


def regroup(params: RegroupParams, work: Work) -> Outcome:
    own = span(params.place, params.places)
    sorter, read = _collect(own, params.chunks, (), work)
    return Outcome(counts=Counts(read=read, written=_write(sorter.sorted(), "", own, work)))


def gather(params: GatherParams, work: Work) -> Outcome:
    sorter, read = _collect(span(params.pile, params.piles), params.chunks, params.slices, work)
    counts = Counts(read=read)
    with work.create("docs") as out:
        for batch in rebatch(sorter.sorted(), _GATHER_FRAME):
            out.write(shards.encode(batch.drop_columns(["high", "low"])))
            counts.written += len(batch)
    return Outcome(counts=counts)


def _collect(
    wanted: range, chunks: Sequence[int], slices: Sequence[tuple[int, int]], work: Work
) -> tuple[HashSorter, int]:
    """The documents with these hashes, from chunks or else from slices, and their number."""
    sorter = HashSorter(_sort_limit(work), work.scratch, wanted)
    if slices:
        docs, indexes = work.inputs["slice docs"], work.inputs["slice index"]
    else:
        docs, indexes = work.inputs["docs"], work.inputs["index"]
    # A slice holds its own span of the hashes, and a chunk holds them all.
    spans = [span(*each) for each in slices] or [span(0, 1)] * len(chunks)
    total = 0  # the bytes to read, for the progress bar
    for file, own in zip(docs, spans, strict=True):
        shared = min(own.stop, wanted.stop) - max(own.start, wanted.start)
        total += file.size * shared // (own.stop - own.start)

    def payloads() -> Iterator[tuple[int, bytes | memoryview]]:
        done = 0
        for number, own in enumerate(spans):
            for payload, size in _read_span(wanted, own, docs[number], indexes[number], work):
                yield 0 if slices else chunks[number], payload
                done += size
                work.progress(min(done, total), total)

    read = 0
    note = noting_largest(work)
    for files, batch in shards.decode_together(payloads()):
        if not slices:
            batch = batch.append_column("file", files.astype(np.uint32))
        high = batch["high"].to_numpy()
        batch = batch.filter((high >= np.uint64(wanted.start)) & (high <= np.uint64(wanted.stop - 1)))
        sorter.add(note(batch))
        read += len(batch)
    return sorter, read


def _write(batches: Iterator[Documents], ending: str, own: range, work: Work) -> int:
    """Write sorted documents with an index, and return their number.

    The index divides the span of hashes into as many equal parts as there are frames. For each part it has the
    offset at which to start reading.
    """
    first_hashes, offsets = [], []  # of each frame
    count = 0
    with work.create(f"docs{ending}") as out:
        for batch in rebatch(batches, _SCATTER_FRAME):
            first_hashes.append(batch["high"][0].as_py())
            offsets.append(out.tell())
            out.write(shards.encode(batch))
            count += len(batch)
    entries = []
    for part in range(len(offsets)):
        lowest = own.start + part * (own.stop - own.start) // len(offsets)
        # The part begins in the last frame that starts below its lowest hash.
        entries.append(offsets[max(bisect_left(first_hashes, lowest) - 1, 0)])
    with work.create(f"index{ending}") as index:
        index.write(np.array(entries, _OFFSET).tobytes())
    return count


def _read_span(
    wanted: range, own: range, docs: File, index: File, work: Work
) -> Iterator[tuple[bytes | memoryview, int]]:
    """Of a file that has the hashes `own`, the unpacked frames that may hold wanted ones, each with its stored size."""
    if not docs.size:
        return
    entry = bytes(_OFFSET.itemsize)
    place = max(wanted.start - own.start, 0) * (index.size // _OFFSET.itemsize) // (own.stop - own.start)
    if place:
        with work.open(index) as file:
            file.seek(place * _OFFSET.itemsize)
            entry = file.read(_OFFSET.itemsize)
    # The entry has no checksum, but a wrong one shows: no frame starts there, or one starts too late.
    start = int.from_bytes(entry, "little")
    if len(entry) < _OFFSET.itemsize or start >= docs.size:
        raise DamagedError(f"{index.location} is damaged")
    with work.open(docs) as file:
        file.seek(start)
        end = start
        for frame in frames.read_frames(file, docs.size - start):
            payload = frames.unpack(frame)
            is_first_after_seek = start > 0 and end == start
            if is_first_after_seek and _hash_at(payload, 0) >= wanted.start:
                raise DamagedError(f"{index.location} is damaged")
            yield payload, len(frame)
            end += len(frame)
            if end < docs.size and _hash_at(payload, -1) >= wanted.stop:
                return


def _hash_at(payload: bytes | memoryview, place: int) -> int:
    return int(pa.ipc.open_stream(payload).read_next_batch()["high"][place].as_py())


def _sides(batch: Documents, params: ScatterParams) -> NDArray[np.intp]:
    """Each document's place among the holdout's splits; one past them is the chunk's own split.

    The draw reads the text alone, so equal texts fall on one side, and stay there through a refresh.
    Users' validation sets depend on this hash, so it must never change.
    """
    if not params.holdout:
        return np.zeros(len(batch), np.intp)
    salt = f"{params.holdout_seed}:".encode()
    texts = batch["text"].cast(pa.large_binary()).to_pylist()
    draws = np.frombuffer(
        b"".join(hashlib.blake2b(salt + text, digest_size=8).digest() for text in texts), "<u8"
    )
    bounds = np.cumsum([share for _, share in params.holdout])
    return np.asarray(np.searchsorted(bounds, draws / 2.0**64, "right"))


def _hashes(origin: bytes, rows: Sequence[int], copy: int | str) -> NDArray[np.uint64]:
    """For each row, the high and the low half of a hash of the seed, its origin and which copy of it this is."""
    end = f":{copy}".encode()
    digests = (hashlib.blake2b(b"%b:%d%b" % (origin, row, end), digest_size=16).digest() for row in rows)
    return np.frombuffer(b"".join(digests), ">u8").astype(np.uint64).reshape(-1, 2)


def _sort_limit(work: Work) -> int:
    """Joining the held batches copies them, and the interpreters take their part of the budget first."""
    return min(max((work.memory - 130_000_000 - 30_000_000 * work.workers) // 4, 4_000_000), 1_500_000_000)
