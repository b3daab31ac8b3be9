"""Dealing records into numbered bins on disk, which is all the sorting that some work needs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corpus_ops.documents.sorts.records import Records, join
from corpus_ops.documents.sorts.sorting import group_starts

_BLOCK = 1 << 15  # records handed on at a time
_MOST_MEMORY = 24 << 20  # bytes; more is slower, since the records leave the processor's cache
_DEALING = 32  # the extra bytes that each record takes while it is being dealt


class Bins:
    """A bin gives its records back in the order in which they came. It all takes about `memory` bytes."""

    def __init__(self, dtype: np.dtype[Any], scratch: Path, memory: int) -> None:
        self._dtype = dtype
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._most = min(memory, _MOST_MEMORY) // (3 * dtype.itemsize + _DEALING)
        self._waiting: list[tuple[Records, Records]] = []
        self._count = 0
        self._filled: set[int] = set()

    def add(self, records: Records, bins: ArrayLike = 0) -> None:
        """`bins` has a number for each record, or one for all."""
        if not len(records):
            return
        self._waiting.append((join([records]), np.full(len(records), bins, np.int64)))
        self._count += len(records)
        if self._count >= self._most:
            self.flush()

    def flush(self) -> None:
        """Call it before forking workers that are to read the bins."""
        if not self._waiting:
            return
        records = join([records for records, _ in self._waiting])
        bins = np.concatenate([bins for _, bins in self._waiting])
        self._waiting, self._count = [], 0
        if bins.min() != bins.max():
            # The stable sort is much faster for small types.
            order = bins.astype(np.min_scalar_type(bins.max())).argsort(kind="stable")
            records, bins = records.take(order), bins[order]
        starts = np.flatnonzero(group_starts(bins))
        for number, own in zip(bins[starts].tolist(), np.split(records, starts[1:]), strict=True):
            self._filled.add(number)
            with (self._folder / str(number)).open("ab") as file:
                file.write(own.view(np.uint8).data)

    def filled(self) -> list[int]:
        """The numbers of the bins that have records, in order."""
        self.flush()
        return sorted(self._filled)

    def read(self, number: int = 0) -> Iterator[Records]:
        self.flush()
        if number in self._filled:
            with (self._folder / str(number)).open("rb") as file:
                while len(block := np.fromfile(file, self._dtype, _BLOCK)):
                    yield block

    def take(self, number: int = 0) -> Iterator[Records]:
        """Read a bin, and then empty it."""
        yield from self.read(number)
        self._filled.discard(number)
        (self._folder / str(number)).unlink(missing_ok=True)
