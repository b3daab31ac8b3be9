"""Dividing a unit's work among its workers, where each reads its own inputs and little passes between them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from corpus_ops.engine.execute.pool import ordered_map
from corpus_ops.engine.execute.work import Work

T = TypeVar("T")
R = TypeVar("R")


def map_tasks(function: Callable[[T], R], tasks: Sequence[T], workers: int) -> Iterator[R]:
    """As `map`. The workers get at most a few tasks each ahead of the caller."""
    return ordered_map(function, tasks, workers=workers, budget=len(tasks), size=lambda _: 1)


def workers_within(work: Work, process: int) -> int:
    """How many of the unit's workers fit its memory, if each of them and their parent take this many bytes."""
    return max(min(work.workers, work.memory // process - 1), 1)


def runs_of(sizes: Mapping[T, int], enough: int) -> list[list[T]]:
    """The keys in order, cut wherever their sizes have added up to `enough`."""
    runs: list[list[T]] = []
    total = enough
    for key, size in sizes.items():
        if total >= enough:
            runs.append([])
            total = 0
        runs[-1].append(key)
        total += size
    return runs
