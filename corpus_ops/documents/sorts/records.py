"""Files of fixed-size numpy records, with a fixed number of records to a frame."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from corpus_ops.engine.execute.work import Work
from corpus_ops.engine.store.receipts import File
from corpus_ops.formats import frames

Records = NDArray[Any]

PER_FRAME = 4096


def join(blocks: list[Records]) -> Records:
    """As np.concatenate, but it copies plain bytes. Copying field by field is many times slower."""
    return np.concatenate([block.view(np.uint8) for block in blocks]).view(blocks[0].dtype)


class RecordWriter:
    """Writes the same bytes however the records are handed in."""

    def __init__(self, file: IO[bytes], dtype: np.dtype[Any]) -> None:
        self._file = file
        self._frame = PER_FRAME * dtype.itemsize
        self._waiting = bytearray()

    def add(self, records: Records) -> None:
        for start in range(0, len(records), PER_FRAME):
            self._waiting += records[start : start + PER_FRAME].tobytes()
            if len(self._waiting) >= self._frame:
                self.flush()

    def flush(self) -> None:
        if self._waiting:
            self._file.write(frames.pack(bytes(self._waiting[: self._frame])))
            del self._waiting[: self._frame]


def read_records(work: Work, files: Iterable[File], dtype: np.dtype[Any]) -> Iterator[Records]:
    """A block for each frame. Frames that are not full, as those of small files, are joined with the next ones."""
    waiting, size = [], 0
    for file in files:
        with work.open(file) as opened:
            for frame in frames.read_frames(opened, file.size):
                waiting.append(frames.unpack(frame))
                size += len(waiting[-1])
                if size >= PER_FRAME * dtype.itemsize:
                    yield np.frombuffer(b"".join(waiting), dtype)
                    waiting, size = [], 0
    if waiting:
        yield np.frombuffer(b"".join(waiting), dtype)
