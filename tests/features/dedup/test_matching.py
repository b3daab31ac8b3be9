"""The parts of match: the sort on disk, the search for equal digests, and the comparisons in a bucket."""

import numpy as np
import pytest

from corpus_ops.documents.sorts.sorting import Sorter
from corpus_ops.features.dedup import buckets
from corpus_ops.features.dedup.match import _IDENTITY, _copies
from tests.features.dedup.driver import run


@pytest.mark.parametrize("memory", [30_000, 700_000, 10**8])
@pytest.mark.parametrize("keys", [1, 7, 5_000, 2**64])
def test_the_sort_is_stable_in_any_memory(tmp_path, memory, keys):
    records = np.empty(40_000, [("key", "<u8"), ("place", "<u4")])
    records["key"] = np.random.default_rng(1).integers(keys, size=len(records), dtype=np.uint64)
    records["place"] = np.arange(len(records))
    sorter = Sorter(records.dtype, tmp_path, memory)
    for part in np.array_split(records, 13):
        sorter.add(part)
    assert any(tmp_path.iterdir()) == (memory < 10**8)
    assert np.concatenate(list(sorter.blocks())).tolist() == sorted(records.tolist())
    assert not any(tmp_path.iterdir())


def test_texts_that_share_half_a_digest_are_told_apart():
    records = np.array([(5, 1, 0), (5, 2, 1), (5, 1, 2), (5, 2, 3), (5, 3, 4), (6, 2, 5)], _IDENTITY)
    found = [zip(copies["rank"], firsts, strict=True) for copies, firsts in _copies(np.split(records, 3))]
    assert [pair for pairs in found for pair in pairs] == [(2, 0), (3, 1)]


def members(sizes, share):
    rng = np.random.default_rng(2)
    made = np.zeros(sum(sizes), buckets.MEMBER)
    made["key"], made["rank"] = np.repeat(np.arange(len(sizes)), sizes), np.arange(len(made))
    made["values"] = rng.integers(2**16, size=(len(made), 128)) * (rng.random((len(made), 128)) > share)
    return made


def compare(blocks):
    found = list(buckets.compare(blocks, 103))
    keys = np.sort(np.concatenate([links["key"] << 32 | links["earlier"] for links, _ in found]))
    return keys[np.diff(keys, prepend=0) > 0], sum(count for _, count in found)


def test_a_small_bucket_is_compared_pair_by_pair():
    made = members([32, 2, 9], 0.9)
    expected = [
        int(later["rank"]) << 32 | int(earlier["rank"])
        for place, later in enumerate(made)
        for earlier in made[:place]
        if later["key"] == earlier["key"] and sum(later["values"] == earlier["values"]) >= 103
    ]
    links, comparisons = compare([made])
    assert links.tolist() == expected
    assert 0 < len(expected) < comparisons == 496 + 1 + 36


def test_where_blocks_are_cut_does_not_change_the_comparisons():
    made = members([3, 16_384, 33, 33_000, 2, 32, 16_385], 0.88)
    whole = compare([made])
    for cuts in (11, [1, 3, 16_387, 16_400, 16_420 + 16_384, 16_420 + 16_385]):
        links, comparisons = compare(np.array_split(made, cuts))
        assert np.array_equal(links, whole[0])
        assert comparisons == whole[1]


def test_a_bucket_of_100_000_does_not_go_quadratic():
    links, comparisons = compare(np.array_split(members([100_000], 0.99), 9))
    assert len(links) <= comparisons <= 13 * 100_000
    assert np.count_nonzero(links & 0xFFFFFFFF == 0) == 99_999


@pytest.mark.scale
def test_150_000_near_copies_leave_one(tmp_path):
    template = " ".join(f"w{n}" for n in range(50))
    texts = [f"{template} {n}" for n in range(150_000)]
    result = run(tmp_path, texts, options={"memory": 250_000_000})
    assert 14 * 100_000 < result.total("comparisons") <= 14 * 16 * len(texts)
    assert len(result.removed) == len(texts) - 1
