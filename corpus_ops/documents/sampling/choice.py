"""Choosing the files and rows that a sample reads."""

import itertools
import math
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from typing import Any

from corpus_ops.engine.chunks import Chunk, mean_size

_FILES = 8
_MOST_FILES = 1000
_FEW = 5  # rows even of a small file, so that one blank or bad row is not all that is seen of it
# Files of unknown length may be short, and a source of tiny files needs many to give its rows.
_LEAST_ROW = 2000


def choose(chunks: Sequence[Chunk], rows: int) -> tuple[list[Chunk], dict[str, Any]]:
    """Some files of each source, each with its share of the rows, and the pin that says what they stand for."""
    chosen, pin = [], {}
    readable = [chunk for chunk in chunks if not chunk.skipped]
    for source, group in itertools.groupby(readable, lambda chunk: chunk.source):
        own = list(group)
        mean = mean_size(own) or 1
        candidates = [chunk for chunk in own if chunk.file.size] or own
        enough = min(rows * _LEAST_ROW // mean, _MOST_FILES)
        count = min(rows, max(_FILES, enough))
        least = min(_FEW, math.ceil(rows / count))

        shares = {}
        for place, share in _spread([chunk.file.size or 1 for chunk in candidates], count).items():
            chunk = candidates[place]
            chunk.rows = max(math.ceil(round(rows * share, 6)), least)
            shares[chunk.file.path] = share
            chosen.append(chunk)
        pin[source] = {
            "files": len(own),
            "size": sum(mean if chunk.file.size is None else chunk.file.size for chunk in own),
            "remote": own[0].file.remote,
            "shares": shares,
        }
    return chosen, pin


def _spread(sizes: Sequence[int], count: int) -> dict[int, float]:
    """Up to `count` files, at even steps through the bytes, with the share of the bytes that each stands for."""
    ends = list(itertools.accumulate(sizes))
    total = ends[-1]
    if len(sizes) <= count:
        return {place: size / total for place, size in enumerate(sizes)}
    # Each point lies off the middle of its step, since among files of one size two often meet in the middle.
    hits = Counter(bisect(ends, (3 * step + 2) * total // (3 * count)) for step in range(count))
    return {place: times / count for place, times in hits.items()}
