"""Counting the held-out documents of the last release that the new one has in another split.

The held-out origins are sorted on disk, and taken in batches that fit in memory. For each batch, all origins of
the new release stream past. Most holdouts are one batch.
"""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpus_ops.documents.ledger import ORIGIN, read_raw_records
from corpus_ops.documents.origin_keys import ROW_BITS, origin_keys
from corpus_ops.documents.sorts.records import Records, join
from corpus_ops.documents.sorts.sorting import Sorter, distinct
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.execute.owner import new_name
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.releases import Manifest, Release
from corpus_ops.release.compare.manifests import source_digests
from corpus_ops.release.insight.provenance import Origin, ProvenanceReader

# The key is a file's number in the last release, above the row. The split is a place among the held-out ones.
_HELD_OUT = np.dtype([("key", "<u8"), ("split", "<u2")])
_NO_FILE = -1
_BLOCK = 1 << 18
_BYTES_PER_DOCUMENT = 32  # in a batch: its record, twice while it is joined, its key and a flag


@dataclass
class Moves:
    compared: int = 0  # the held-out documents in files that have not changed
    not_compared: int = 0  # those in files that have changed or are gone
    by_splits: Counter[tuple[str, str]] = field(default_factory=Counter)  # by old and new split
    sources: set[tuple[str, str]] = field(default_factory=set)  # the old and new source of moved documents
    example: str = ""


def count_moves(
    last: Release,
    held_out: Sequence[str],
    manifest: Manifest,
    chunks: Sequence[Chunk],
    origins: Mapping[str, File],
    memory: int,
) -> Moves:
    """`manifest`, `chunks` and `origins`, which has a file for each split, belong to the new release."""
    finder = _MoveFinder(last, held_out, manifest, chunks)
    share = memory // 8  # for the sort, and as much for a batch; the manifests and the plan need the rest
    last.store.scratch.mkdir(parents=True, exist_ok=True)
    # With this name, the next run clears the folder if this process is killed.
    with tempfile.TemporaryDirectory(prefix=new_name(), dir=last.store.scratch) as scratch:
        sorter = Sorter(_HELD_OUT, Path(scratch), share)
        for block in finder.held_out_documents():
            sorter.add(block)
        # A source's weight may have repeated a document, which still counts once.
        for batch in _batches(distinct(sorter.blocks()), share // _BYTES_PER_DOCUMENT):
            finder.look_for(batch, origins)
    return finder.moves


class _MoveFinder:
    """Looks for the last release's held-out documents in the new release, and adds what it finds to `moves`."""

    def __init__(
        self, last: Release, held_out: Sequence[str], manifest: Manifest, chunks: Sequence[Chunk]
    ) -> None:
        self._last = last
        self._held_out = held_out
        self._chunks = chunks
        self._provenance = ProvenanceReader(last)
        self._old_files = _old_files(self._provenance, manifest, chunks)
        self.moves = Moves()

    def held_out_documents(self) -> Iterator[Records]:
        """The last release's held-out documents, in files that have not changed."""
        is_unchanged = np.isin(np.arange(len(self._provenance.files)), self._old_files)
        for number, split in enumerate(self._held_out):
            count = self._last.manifest["splits"][split]["documents"]
            for start in range(0, count, _BLOCK):
                origins = self._provenance.origin_records(split, range(start, min(start + _BLOCK, count)))
                is_compared = is_unchanged[origins["file"]]
                self.moves.not_compared += int(np.count_nonzero(~is_compared))
                origins = origins[is_compared]
                records = np.empty(len(origins), _HELD_OUT)
                records["key"] = origin_keys(origins["file"], origins["row"])
                records["split"] = number
                yield records

    def look_for(self, batch: Records, origins: Mapping[str, File]) -> None:
        """Find a sorted batch of held-out documents in the new release, and count those that have moved."""
        self.moves.compared += len(batch)
        keys = np.ascontiguousarray(batch["key"])
        is_counted = np.zeros(len(batch), np.bool_)
        for split, file in origins.items():
            same_split = self._held_out.index(split) if split in self._held_out else len(self._held_out)
            for block in self._unchanged(file):
                wanted = origin_keys(self._old_files[block["file"]], block["row"])
                order = wanted.argsort()  # Searching in order spares most cache misses.
                wanted, files = wanted[order], block["file"][order]
                places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
                has_moved = (keys[places] == wanted) & (batch["split"][places] != same_split)
                has_moved &= ~is_counted[places]
                if has_moved.any():
                    moved = np.unique(places[has_moved])
                    is_counted[moved] = True
                    self._note(batch[moved], split, files[has_moved])

    def _unchanged(self, file: File) -> Iterator[Records]:
        """The origins of a split of the new release, but for those in files that are new or changed."""
        with self._last.store.open(file.location) as stream:
            for block in read_raw_records(stream, ORIGIN, _BLOCK):
                yield block[self._old_files[block["file"]] != _NO_FILE]

    def _note(self, moved: Records, new_split: str, new_files: NDArray[np.uint32]) -> None:
        for number, count in zip(*np.unique(moved["split"], return_counts=True), strict=True):
            self.moves.by_splits[self._held_out[number], new_split] += int(count)
        for file in np.unique(new_files).tolist():
            old_source = self._provenance.files[self._old_files[file]]["source"]
            self.moves.sources.add((old_source, self._chunks[file].source))
        if not self.moves.example:
            file, row = divmod(int(moved["key"][0]), 1 << ROW_BITS)
            self.moves.example = self._provenance.show(Origin(file, row))


def _old_files(
    provenance: ProvenanceReader, manifest: Manifest, chunks: Sequence[Chunk]
) -> NDArray[np.int64]:
    """For each chunk, the number of the file with the same bytes in the last release, or `_NO_FILE`.

    The file of the same name is preferred. Any other will do, since a file or its source may be renamed.
    """
    old_digests, new_digests = source_digests(provenance.release.manifest), source_digests(manifest)
    by_name = {provenance.name(number): number for number in range(len(provenance.files))}
    by_digest = {digest: by_name[name] for name, digest in old_digests.items()}
    numbers = np.full(len(chunks), _NO_FILE, np.int64)
    for number, chunk in enumerate(chunks):
        if chunk.name not in new_digests:
            continue  # The file is not read.
        digest = new_digests[chunk.name]
        if old_digests.get(chunk.name) == digest:
            numbers[number] = by_name[chunk.name]
        elif digest in by_digest:
            numbers[number] = by_digest[digest]
    return numbers


def _batches(blocks: Iterable[Records], size: int) -> Iterator[Records]:
    """The blocks, joined until they have at least `size` records."""
    waiting: list[Records] = []
    count = 0
    for block in blocks:
        waiting.append(block)
        count += len(block)
        if count >= size:
            batch = join(waiting)
            waiting = []
            count = 0
            yield batch
    if waiting:
        yield join(waiting)
