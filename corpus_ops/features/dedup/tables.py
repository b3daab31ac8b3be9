"""Tables with a value for each document, kept on scratch disk.

Only one *window* of a table, a range of neighbouring documents, is in memory at a time. Records that point all
over a table are first dealt into a bin for each window. So the disk is read and written in long runs, and the
time grows in step with the documents, whatever the memory.
"""

import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpus_ops.documents.sorts.bins import Bins
from corpus_ops.documents.sorts.records import Records

_WIDEST = 1 << 23  # documents in a window
_CHANGE = np.dtype([("key", "<i8"), ("value", "<i8")])


@dataclass(frozen=True)
class Windows:
    """How a corpus is cut into windows. One window, or one set of bins, takes about `memory` bytes."""

    documents: int
    scratch: Path
    memory: int

    @property
    def width(self) -> int:
        # With the square root, even a budget of nothing gives no more windows than one has documents.
        return max(min(self.memory // 8, _WIDEST), math.isqrt(self.documents) + 1)

    def __len__(self) -> int:
        return math.ceil(self.documents / self.width)

    def bounds(self, number: int) -> tuple[int, int]:
        return number * self.width, min((number + 1) * self.width, self.documents)

    def bins(self, dtype: np.dtype[Any]) -> Bins:
        return Bins(dtype, self.scratch, self.memory)

    def deal(self, blocks: Iterable[Records], dtype: np.dtype[Any], by: str) -> Bins:
        """Each record in the bin of the window that its field `by` points into."""
        bins = self.bins(dtype)
        for block in blocks:
            bins.add(block, block[by] // self.width)
        return bins


class Table:
    """All its values start as 0, and take no disk until they are written. Forked workers share it."""

    def __init__(self, windows: Windows, dtype: DTypeLike = np.int64) -> None:
        self._windows, self._dtype = windows, np.dtype(dtype)
        with tempfile.NamedTemporaryFile(dir=windows.scratch, delete=False) as file:
            file.truncate(windows.documents * self._dtype.itemsize)
        self._path = Path(file.name)

    def read(self, start: int, end: int) -> Records:
        return np.fromfile(self._path, self._dtype, end - start, offset=start * self._dtype.itemsize)

    def write(self, start: int, values: Records) -> None:
        with self._path.open("r+b") as file:
            file.seek(start * self._dtype.itemsize)
            file.write(np.ascontiguousarray(values, self._dtype).data)

    def update(self, operation: np.ufunc, changes: Iterable[tuple[Records, Records | int]]) -> list[int]:
        """As `operation.at(table, places, values)` for each pair. Returns the windows that this touched."""
        bins = self._windows.deal((_as_records(*change) for change in changes), _CHANGE, "key")
        touched = bins.filled()
        for number in touched:
            start, end = self._windows.bounds(number)
            window = self.read(start, end)
            for block in bins.take(number):
                operation.at(window, block["key"] - start, block["value"].astype(self._dtype))
            self.write(start, window)
        return touched

    def look_up(
        self, blocks: Iterable[Records], dtype: np.dtype[Any], by: str, into: str
    ) -> Iterator[Records]:
        """The records in another order, with the field `into` set to the table's value at their field `by`."""
        bins = self._windows.deal(blocks, dtype, by)
        for number in bins.filled():
            start, end = self._windows.bounds(number)
            window = self.read(start, end)
            for block in bins.take(number):
                block[into] = window[block[by] - start]
                yield block


def _as_records(places: Records, values: Records | int) -> Records:
    records = np.empty(len(places), _CHANGE)
    records["key"], records["value"] = places, values
    return records
