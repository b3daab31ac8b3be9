"""Brings records with equal keys together, on several processes.

Workers make the records of some items each, and deal them into files by key. Then each sorts one share of
the keys. Only what they find passes through the parent.
"""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from corpus_ops.documents.sorts.records import Records
from corpus_ops.documents.sorts.sorting import Sorter
from corpus_ops.engine.execute.tasks import map_tasks

T = TypeVar("T")
R = TypeVar("R")

_READ = 1 << 22


@dataclass(frozen=True)
class Grouper:
    scratch: Path
    workers: int
    memory: int  # for the sorts of all workers together
    ties_by: str | None = None  # the field that orders records with equal keys, if they are not made in order

    def run(
        self,
        items: Sequence[T],
        make: Callable[[T], Iterable[Records]],
        dtype: np.dtype[Any],
        use: Callable[[Iterable[Records]], Iterable[R]],
        made: Callable[[T], None],
    ) -> Iterator[R]:
        """What `use` finds in the records that `make` gives for the items. `made` is told of each finished item.

        Each call of `use` gets all records of some of the keys, sorted by key, and in the items' order within a key.
        """
        if self.workers == 1:

            def blocks() -> Iterator[Records]:
                for item in items:
                    yield from make(item)
                    made(item)

            yield from use(self._sorted(blocks(), dtype))
            return
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:

            def deal(number: int) -> int:
                self._deal(make(items[number]), [Path(folder, f"{number}-{n}") for n in range(self.workers)])
                return number

            def search(share: int) -> Path:
                paths = [Path(folder, f"{number}-{share}") for number in range(len(items))]
                path = Path(folder, f"found-{share}")
                with path.open("wb") as file:
                    for found in use(self._sorted(_taken(paths, dtype), dtype)):
                        pickle.dump(found, file, protocol=5)
                return path

            for number in map_tasks(deal, range(len(items)), self.workers):
                made(items[number])
            for path in map_tasks(search, range(self.workers), self.workers):
                with path.open("rb") as found:
                    while found.peek(1):
                        yield pickle.load(found)

    def _deal(self, blocks: Iterable[Records], paths: Sequence[Path]) -> None:
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb", 1 << 16)) for path in paths]
            for block in blocks:
                # The key's middle bits choose the worker. The lowest chose the partition, and the
                # highest may name a band.
                owners = ((block["key"] >> 24 & 0xFFFFFF) % len(files)).astype(np.uint16)
                ends = np.cumsum(np.bincount(owners, minlength=len(files)))
                shares = np.split(block.take(owners.argsort(kind="stable")), ends[:-1])
                for file, share in zip(files, shares, strict=True):
                    file.write(share.tobytes())

    def _sorted(self, blocks: Iterable[Records], dtype: np.dtype[Any]) -> Iterator[Records]:
        fields = [self.ties_by, "key"] if self.ties_by else ["key"]
        for field in fields:  # The sort is stable, so the second keeps the order of the first among its ties.
            sorter = Sorter(dtype, self.scratch, self.memory // self.workers // len(fields), field)
            for block in blocks:
                sorter.add(block)
            blocks = sorter.blocks()
        return iter(blocks)


def _taken(paths: Sequence[Path], dtype: np.dtype[Any]) -> Iterator[Records]:
    """The records of these files, each of which is deleted once it is read."""
    for path in paths:
        with path.open("rb") as file:
            while data := file.read(_READ - _READ % dtype.itemsize):
                yield np.frombuffer(data, dtype)
        path.unlink()
