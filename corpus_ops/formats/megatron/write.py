"""Writes a pair to streams that cannot seek. The header needs the totals, so the index waits on disk."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from corpus_ops.formats.megatron.index import Header, PairInfo, pointers_for, read_array


def _close(*files: IO[bytes]) -> None:
    for file in files:
        file.close()


class IndexSpool:
    """The lengths and boundaries so far, in nameless files that vanish even after a crash."""

    def __init__(self, scratch: Path) -> None:
        self._lengths = tempfile.SpooledTemporaryFile(1 << 16, dir=str(scratch))  # noqa: SIM115
        self._ends = tempfile.SpooledTemporaryFile(1 << 16, dir=str(scratch))  # noqa: SIM115
        self.close = weakref.finalize(self, _close, self._lengths, self._ends)
        self.documents = self.sequences = self.tokens = 0

    def add_lengths(self, lengths: NDArray[Any]) -> None:
        self._lengths.write(lengths.astype("<i4", copy=False).tobytes())
        self.sequences += len(lengths)
        self.tokens += int(lengths.sum(dtype=np.int64))

    def add_ends(self, ends: NDArray[Any]) -> None:
        self._ends.write(ends.astype("<i8", copy=False).tobytes())
        self.documents += len(ends)

    def _read_lengths(self) -> Iterator[NDArray[Any]]:
        self._lengths.seek(0)
        return read_array(self._lengths, "<i4", self.sequences, "the index in scratch")

    def finish(self, idx: IO[bytes], dtype: np.dtype[Any]) -> PairInfo:
        idx.write(Header(dtype, self.sequences, self.documents + 1).pack())
        for lengths in self._read_lengths():
            idx.write(lengths.tobytes())
        for pointers in pointers_for(self._read_lengths(), dtype.itemsize):
            idx.write(pointers.tobytes())
        idx.write(bytes(8))
        self._ends.seek(0)
        shutil.copyfileobj(self._ends, idx, 1 << 20)
        self.close()
        return PairInfo(dtype, self.documents, self.sequences, self.tokens)


class PairWriter:
    """Writes token ids to the .bin as they come, and the .idx at the end."""

    def __init__(self, bin: IO[bytes], dtype: DTypeLike, scratch: Path) -> None:
        self._bin = bin
        self._dtype = np.dtype(dtype)
        self._index = IndexSpool(scratch)

    def add(
        self, tokens: bytes | bytearray | memoryview | NDArray[Any], lengths: ArrayLike, sequences: ArrayLike
    ) -> None:
        """Adds whole documents, given as their ids, the tokens in each sequence, and the sequences in each
        document.
        """
        data = np.frombuffer(tokens, np.uint8)
        lengths, sequences = np.asarray(lengths, np.int64), np.asarray(sequences, np.int64)
        if lengths.min(initial=0) < 0 or lengths.max(initial=0) >= 1 << 31 or sequences.min(initial=0) < 0:
            raise ValueError("a length or a count of sequences is out of range")
        if lengths.sum() * self._dtype.itemsize != len(data) or sequences.sum() != len(lengths):
            raise ValueError("tokens, lengths and sequences do not add up")
        self._bin.write(data.data)
        self._index.add_ends(sequences.cumsum() + self._index.sequences)
        self._index.add_lengths(lengths)

    def finish(self, idx: IO[bytes]) -> PairInfo:
        return self._index.finish(idx, self._dtype)
