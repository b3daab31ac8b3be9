"""A stable sort on disk, of records by an integer field, which is `key` unless another is named."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpus_ops.documents.sorts.records import Records, join

_BLOCK = 1 << 14  # records handed on at a time
_ORDERING = 40  # the extra bytes that each record takes while it is being sorted
_SMALLEST_READ = 1 << 16


class Sorter:
    """Takes records with `add`, then gives them back once with `blocks`, within about `memory` bytes."""

    def __init__(self, dtype: np.dtype[Any], scratch: Path, memory: int, by: str = "key") -> None:
        self._dtype, self._scratch, self._memory, self._by = dtype, scratch, memory, by
        self._buffer = np.empty(max(memory // (dtype.itemsize + _ORDERING), 1), dtype)
        self._filled = 0
        self._runs: list[Path] = []

    def add(self, records: Records) -> None:
        while len(records):
            if self._filled == len(self._buffer):
                self._runs.append(self._write(_in_order(self._buffer, self._by)))
                self._filled = 0
            part, records = np.split(records, [len(self._buffer) - self._filled])
            self._buffer[self._filled : self._filled + len(part)].view(np.uint8)[:] = part.view(np.uint8)
            self._filled += len(part)

    def blocks(self) -> Iterator[Records]:
        rest = _in_order(self._buffer[: self._filled], self._by)
        self._buffer = np.empty(0, self._dtype)
        if not self._runs:
            return rest
        runs = [*self._runs, self._write(rest)]
        fan_in = max(self._memory // (4 * _SMALLEST_READ), 2)
        while len(runs) > fan_in:
            runs = [self._write(self._merge(runs[at : at + fan_in])) for at in range(0, len(runs), fan_in)]
        return self._merge(runs)

    def _write(self, blocks: Iterable[Records]) -> Path:
        with tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as file:
            for block in blocks:
                file.write(block.view(np.uint8).data)
        return Path(file.name)

    def _merge(self, runs: list[Path]) -> Iterator[Records]:
        count = max(self._memory // (len(runs) * (4 * self._dtype.itemsize + _ORDERING)), 1)
        return merge([self._read(run, count) for run in runs], count, self._by)

    def _read(self, run: Path, count: int) -> Iterator[Records]:
        # Opened for each read, since a merge may have more runs than a process may have open files.
        for offset in range(0, run.stat().st_size, count * self._dtype.itemsize):
            yield np.fromfile(run, self._dtype, count, offset=offset)
        run.unlink()


def merge(streams: list[Iterator[Records]], low: int, by: str = "key") -> Iterator[Records]:
    """Sorted streams as one; among equal keys, an earlier stream's come first.

    A stream is read when fewer than `low` of its records are at hand, so that each step moves many.
    """
    held = []  # each stream that has not ended, with its records at hand
    for stream in streams:
        first = next(stream, None)
        if first is not None:
            held.append((stream, first))
    while held:
        lasts = [block[by][-1] for _, block in held]
        bound = min(lasts)
        # The first stream that ends at the bound may go on with that key, so the later ones must wait.
        limiting = lasts.index(bound)
        parts, left = [], []
        for number, (stream, block) in enumerate(held):
            cut = block[by].searchsorted(bound, "right" if number <= limiting else "left")
            parts.append(block[:cut])
            block = block[cut:]
            if len(block) <= low // 2 and (more := next(stream, None)) is not None:
                block = join([block, more])
            if len(block):
                left.append((stream, block))
        held = left
        yield from _in_order(join(parts), by)


class SortedStream:
    """Hands out records that are sorted by `key`, up to one bound after another."""

    def __init__(self, blocks: Iterator[Records], dtype: np.dtype[Any]) -> None:
        self._blocks = blocks
        self._empty = np.empty(0, dtype)
        self._held = self._empty

    def blocks_below(self, bound: int) -> Iterator[Records]:
        while True:
            count = int(self._held["key"].searchsorted(self._empty["key"].dtype.type(bound)))
            taken, self._held = self._held[:count], self._held[count:]
            if len(taken):
                yield taken
            if len(self._held):
                return
            following = next(self._blocks, None)
            if following is None:
                return
            self._held = following

    def below(self, bound: int) -> Records:
        return join([self._empty, *self.blocks_below(bound)])


def group_starts(keys: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of these sorted keys differ from the one before."""
    starts = np.ones(len(keys), np.bool_)
    starts[1:] = keys[1:] != keys[:-1]
    return starts


def distinct(blocks: Iterable[Records]) -> Iterator[Records]:
    """The first record with each key."""
    last = None
    for block in blocks:
        starts = group_starts(block["key"])
        starts[0] = block["key"][0] != last
        last = block["key"][-1]
        if starts.any():
            yield block.compress(starts)


def _in_order(records: Records, by: str) -> Iterator[Records]:
    # numpy's stable sort is slow. It is several times quicker to sort by key, and then each key's ties by place.
    order = np.argsort(records[by])
    starts = group_starts(records[by][order])
    if not starts.all():
        order |= np.cumsum(starts) << 32
        order.sort()
        order &= 0xFFFFFFFF
    for start in range(0, len(order), _BLOCK):
        yield records.take(order[start : start + _BLOCK])
