"""Which members of a bucket are compared. A bucket is the documents that agree on one whole band.

In a small bucket, every pair is. In a large one, each member meets a few anchors, which catches a crowd of
near-copies, and its neighbours in the order of signatures, which catches pairs within a shared template.
Anchors lie at growing places, because the first members may all be dropped for some other document.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from corpus_ops.documents.sorts.records import Records, join
from corpus_ops.documents.sorts.sorting import group_starts
from corpus_ops.features.dedup.files import make_links
from corpus_ops.text import minhash

MEMBER = np.dtype([("key", "<u8"), ("rank", "<i8"), ("values", minhash.VALUE, minhash.PERMUTATIONS)])

_SMALL = 32
_ANCHORS = (0, 1, 2, 3, 4, 16, 64, 256, 1024, 4096)
_NEIGHBOURS = 3
# Neighbours are sought among this many members at a time, so that no bucket has to fit in memory.
_SEGMENT = 1 << 14
_PAIRS_AT_ONCE = 2048

Indexes = NDArray[np.int64]


def compare(blocks: Iterable[Records], needed: int) -> Iterator[tuple[Records, int]]:
    """Links between members that agree on `needed` values, and how many comparisons it took.

    The members come sorted by key, then rank. Where the blocks are cut does not matter.
    """
    for members, places, seen in _segments(blocks):
        values, ranks = members["values"], members["rank"]
        for earlier, later in _pairs(members, places):
            is_new = later >= seen
            earlier, later = earlier[is_new], later[is_new]
            scores = np.empty(len(later), np.uint8)
            for start in range(0, len(later), _PAIRS_AT_ONCE):
                part = slice(start, start + _PAIRS_AT_ONCE)
                agree = values[earlier[part]] == values[later[part]]
                # A pair's 128 flags become two numbers, whose bits are counted faster than the flags are summed.
                bits = np.packbits(agree).view(np.uint64).reshape(-1, 2)
                scores[part] = np.bitwise_count(bits).sum(axis=1)
            similar = scores >= needed
            yield (
                make_links(ranks[later[similar]], ranks[earlier[similar]], scores[similar]),
                len(later),
            )


def _segments(blocks: Iterable[Records]) -> Iterator[tuple[Records, Indexes, int]]:
    """Whole segments, their members' places in their buckets, and how many at the front came before.

    Those are the anchors of a bucket whose earlier segments are done.
    """
    members, places, seen = np.empty(0, MEMBER), np.empty(0, np.int64), 0
    for block in blocks:
        new_places = _places_among_equals(block["key"])
        if len(members):
            new_places[block["key"] == members["key"][-1]] += places[-1] + 1
        members, places = join([members, block]), np.concatenate([places, new_places])
        # The last segment may go on in the next block.
        cut = len(members) - 1 - int(places[-1]) % _SEGMENT
        if cut > seen:
            yield members[:cut], places[:cut], seen
            same_bucket = members["key"][:cut] == members["key"][-1]
            anchors = np.flatnonzero(same_bucket & np.isin(places[:cut], _ANCHORS))
            kept = np.concatenate([anchors, np.arange(cut, len(members))])
            members, places, seen = members.take(kept), places[kept], len(anchors)
    if len(members):
        yield members, places, seen


def _places_among_equals(keys: NDArray[np.uint64]) -> Indexes:
    """How many equal keys come before each."""
    indexes = np.arange(len(keys))
    return indexes - np.maximum.accumulate(np.where(group_starts(keys), indexes, 0))


def _pairs(members: Records, places: Indexes) -> Iterator[tuple[Indexes, Indexes]]:
    """Indexes of an earlier and a later member."""
    starts = group_starts(members["key"])
    bucket = np.cumsum(starts) - 1
    is_large = (np.maximum.reduceat(places, np.flatnonzero(starts)) >= _SMALL)[bucket]

    yield from _all_pairs(np.flatnonzero(~is_large), places)
    large = np.flatnonzero(is_large)
    if len(large):
        yield from _pairs_with_anchors(large, places, bucket)
        yield from _pairs_of_neighbours(large, places, members)


def _all_pairs(later: Indexes, places: Indexes) -> Iterator[tuple[Indexes, Indexes]]:
    for distance in range(1, _SMALL):
        later = later[places[later] >= distance]
        if len(later):
            yield later - distance, later


def _pairs_with_anchors(
    large: Indexes, places: Indexes, bucket: Indexes
) -> Iterator[tuple[Indexes, Indexes]]:
    for place in _ANCHORS:
        anchors = large[places[large] == place]
        later = large[places[large] > place]
        yield anchors[np.searchsorted(bucket[anchors], bucket[later])], later


def _pairs_of_neighbours(
    large: Indexes, places: Indexes, members: Records
) -> Iterator[tuple[Indexes, Indexes]]:
    """Members that are close when each segment is sorted by signature."""
    segment = np.cumsum(places[large] % _SEGMENT == 0)
    ordering = np.empty(len(large), [("segment", ">u4"), ("values", minhash.VALUE, minhash.PERMUTATIONS)])
    ordering["segment"], ordering["values"] = segment, members["values"][large]
    # The records are sorted as strings of bytes, which is why the segment is big-endian.
    ordered = large[np.argsort(ordering.view(f"S{ordering.itemsize}"), kind="stable")]
    for distance in range(1, _NEIGHBOURS + 1):
        together = segment[:-distance] == segment[distance:]
        one, other = ordered[:-distance][together], ordered[distance:][together]
        yield np.minimum(one, other), np.maximum(one, other)
