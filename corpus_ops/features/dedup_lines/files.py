"""The files that the stages of dedup_lines hand each other. All are frames of numpy records.

A chunk *lists* the lines that could be cut, and numbers them from 0.

    lines          for each batch of documents, one frame of DOCUMENT and then one of LINE
    entries        segments of ENTRY, each sorted by bucket, so that a partition reads only its share
    entries.index  an ENTRY_FRAME for each frame of `entries`
    repeats        REPEAT, chunk after chunk and sorted by line
    repeats.index  an EXTENT for each chunk, bare, so that a chunk can seek to its own
"""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from corpus_ops.documents.sorts.records import PER_FRAME, Records, join
from corpus_ops.engine.execute.work import Work
from corpus_ops.engine.store.receipts import File
from corpus_ops.errors import DamagedError
from corpus_ops.formats import frames

DOCUMENT = np.dtype([("row", "<u8"), ("bytes", "<i8"), ("words", "<i8"), ("ends_in_line_feed", "?")])
# `document` counts within the batch. The span includes the line's own line end.
LINE = np.dtype(
    [("document", "<u4"), ("start", "<i8"), ("end", "<i8"), ("words", "<i8"), ("line_end_before", "u1")]
)

# An entry is for an n-gram, for a whole line, or for a whole line that the same document has had before.
NGRAM, WHOLE_LINE, WHOLE_LINE_AGAIN = range(3)
# `key` is the hash, and `line` counts from the first line of the segment.
ENTRY = np.dtype([("key", "<u8"), ("line", "<u4"), ("kind", "u1")])
ENTRY_FRAME = np.dtype(
    [("offset", "<u8"), ("size", "<u4"), ("first_bucket", "u1"), ("last_bucket", "u1"), ("first_line", "<u8")]
)

# `key` is the line's number. `seen` counts its n-grams that stand in earlier lines.
REPEAT = np.dtype([("key", "<u8"), ("seen", "<u4"), ("has_too_many_copies", "?")])
# `end` follows from the other two. It shows damage, since no checksum covers an entry that is read alone.
EXTENT = np.dtype([("offset", "<u8"), ("size", "<u8"), ("end", "<u8")])

_ENTRIES_PER_SEGMENT = 1 << 20


def pack(records: Records) -> bytes:
    return frames.pack(records.tobytes())


def unpack(frame: bytes, dtype: np.dtype[Any]) -> Records:
    return np.frombuffer(frames.unpack(frame), dtype)


def buckets_of(entries: Records) -> NDArray[np.uint8]:
    """The highest byte of each key."""
    return entries.view(np.uint8)[7 :: ENTRY.itemsize]


def read_lines(work: Work, file: File) -> Iterator[tuple[Records, Records]]:
    """For each batch, its documents and their listed lines."""
    with work.stream(file) as stream:
        packed = frames.read_frames(stream, file.size)
        for documents in packed:
            yield unpack(documents, DOCUMENT), unpack(next(packed), LINE)


class EntryWriter:
    """Gathers the entries of some batches into a segment, and writes that in the order of the buckets."""

    def __init__(self, file: IO[bytes], index: IO[bytes]) -> None:
        self._file, self._index = file, index
        self._waiting: list[Records] = []
        self._segment_start = (0, 0)  # the counts below, as they were when the segment began
        self.lines = self.entries = 0

    def add(self, entries: Records, lines: int) -> None:
        """Take a batch's entries, in which `line` counts from the first of the batch's `lines`."""
        lines_before, entries_before = self._segment_start
        entries["line"] += self.lines - lines_before
        self._waiting.append(entries)
        self.lines += lines
        self.entries += len(entries)
        if self.entries - entries_before >= _ENTRIES_PER_SEGMENT:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        segment = join(self._waiting)
        order = np.argsort(buckets_of(segment), kind="stable")
        first_line, _ = self._segment_start
        index = []
        for start in range(0, len(segment), PER_FRAME):
            entries = segment.take(order[start : start + PER_FRAME])
            frame, buckets = pack(entries), buckets_of(entries)
            index.append((self._file.tell(), len(frame), buckets[0], buckets[-1], first_line))
            self._file.write(frame)
        self._index.write(pack(np.array(index, ENTRY_FRAME)))
        self._waiting, self._segment_start = [], (self.lines, self.entries)


def read_entries(work: Work, file: File, index: File, buckets: range) -> Iterator[tuple[int, Records]]:
    """A chunk's entries in these buckets, each block with the number of its segment's first line."""
    with work.open(index) as index_stream, work.open(file) as stream:
        for packed in frames.read_frames(index_stream, index.size):
            segment = unpack(packed, ENTRY_FRAME)
            wanted = segment[
                (segment["last_bucket"] >= buckets.start) & (segment["first_bucket"] < buckets.stop)
            ]
            if not len(wanted):
                continue
            stream.seek(int(wanted["offset"][0]))
            for frame in frames.read_frames(stream, int(wanted["size"].sum())):
                entries = unpack(frame, ENTRY)
                start, end = np.searchsorted(buckets_of(entries), [buckets.start, buckets.stop])
                yield int(wanted["first_line"][0]), entries[start:end]


def read_repeats(work: Work, file: File, index: File, place: int) -> Iterator[Records]:
    """What one partition found in the chunk at this place."""
    with work.open(index) as stream:
        stream.seek(place * EXTENT.itemsize)
        offset, size, end = (int.from_bytes(stream.read(8), "little") for _ in range(3))
        if offset + size != end or stream.tell() != (place + 1) * EXTENT.itemsize:
            raise DamagedError("an index of repeated lines is damaged")
    with work.open(file) as stream:
        stream.seek(offset)
        for frame in frames.read_frames(stream, size):
            yield unpack(frame, REPEAT)


def records_of(dtype: np.dtype[Any], columns: Sequence[Any]) -> Records:
    """Records from a value or an array for each field. The first is an array."""
    records = np.empty(len(columns[0]), dtype)
    for name, column in zip(dtype.names or (), columns, strict=True):
        records[name] = column
    return records
