"""The one format of side files: Arrow batches in frames, with a fixed number of rows to a frame.

Every side file has the column `row`. The fixed number makes a file's bytes depend on its rows alone, and not on
how the workers happened to divide them.

    mask     file, row, reason, detail    the rows that a stage dropped; `detail` is JSON for `why`, or null
    columns  row, and one for each column
    edits    row, start, end              spans to cut, in bytes of the stored text
    origins  file, row, size              the documents that a stage wrote, with their sizes in tokens or bytes

`file` is 0 before the shuffle, because a chunk's number is in no key.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_ops.documents import shards
from corpus_ops.documents.sides import ColumnKind
from corpus_ops.engine.execute.work import Work
from corpus_ops.engine.store.receipts import File
from corpus_ops.formats import frames

ROWS_PER_FRAME = 4096

MASK_SCHEMA = pa.schema(
    {"file": pa.uint32(), "row": pa.uint64(), "reason": pa.string(), "detail": pa.binary()}
)
EDITS_SCHEMA = pa.schema({"row": pa.uint64(), "start": pa.uint64(), "end": pa.uint64()})
ARROW_TYPES: dict[ColumnKind, pa.DataType] = {
    "text": pa.string(),
    "number": pa.float64(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
}


class SideWriter:
    """Writes one side file. The file is made only once it has a row."""

    def __init__(self, work: Work, name: str, files: ExitStack) -> None:
        self._work, self._name, self._files = work, name, files
        self._file: IO[bytes] | None = None
        self._waiting: list[pa.RecordBatch] = []
        self._count = 0

    def add(self, batch: pa.RecordBatch) -> None:
        while len(batch):
            part = batch.slice(0, ROWS_PER_FRAME - self._count)
            batch = batch.slice(len(part))
            self._waiting.append(part)
            self._count += len(part)
            if self._count == ROWS_PER_FRAME:
                self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        if self._file is None:
            self._file = self._files.enter_context(self._work.create(self._name))
        # `take` makes fresh buffers, in which no padding and no null holds bytes left over from another batch.
        frame = pa.concat_batches(self._waiting).take(np.arange(self._count))
        self._file.write(shards.encode(frame))
        self._waiting, self._count = [], 0


@contextmanager
def write_side_file(work: Work, name: str) -> Iterator[SideWriter]:
    with ExitStack() as files:
        writer = SideWriter(work, name, files)
        yield writer
        writer.flush()


def read_side_file(work: Work, file: File) -> Iterator[pa.RecordBatch]:
    with work.stream(file) as stream:
        for frame in frames.read_frames(stream, file.size):
            yield shards.decode(frame)


def read_side_files(
    work: Work, files: Iterable[tuple[int, File]]
) -> Iterator[tuple[NDArray[np.int64], pa.RecordBatch]]:
    """The rows of many files in order, each with the number that its file came with. Small files share a batch."""

    def payloads() -> Iterator[tuple[int, bytes | memoryview]]:
        for number, file in files:
            with work.stream(file) as stream:
                for frame in frames.read_frames(stream, file.size):
                    yield number, frames.unpack(frame)

    return shards.decode_together(payloads())


class SideLookup:
    """Finds the entries for a range of rows in a side file, without holding the file in memory.

    Make it before the workers are forked. They can then all use it.
    """

    def __init__(self, work: Work, file: File, files: ExitStack) -> None:
        path = files.enter_context(work.local(file))
        self._file = files.enter_context(path.open("rb"))
        self._places: list[tuple[int, int]] = []  # each frame's length and offset
        lowest, highest, offset = [], [], 0
        for frame in frames.read_frames(self._file, file.size):
            rows = shards.decode(frame)["row"].to_numpy()
            lowest.append(rows.min())
            highest.append(rows.max())
            self._places.append((len(frame), offset))
            offset += len(frame)
        self._lowest, self._highest = np.array(lowest, np.uint64), np.array(highest, np.uint64)

    def around(self, first: int, last: int) -> pa.RecordBatch | None:
        """All entries for the rows from `first` to `last`, among some for other rows. None if there is none."""
        batches = []
        for number in np.flatnonzero((self._highest >= first) & (self._lowest <= last)):
            batches.append(shards.decode(os.pread(self._file.fileno(), *self._places[number])))
        return pa.concat_batches(batches) if batches else None
