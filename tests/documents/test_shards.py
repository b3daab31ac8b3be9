"""Decoding many frames in few batches."""

import random

import pyarrow as pa

from corpus_ops.documents import shards
from corpus_ops.formats import frames


def decoded(batches):
    payloads = [frames.unpack(shards.encode(batch)) for batch in batches]
    return list(shards.decode_together(enumerate(payloads)))


def test_frames_of_any_size_and_schema_keep_their_rows_and_numbers():
    draw = random.Random(0)
    batches = []
    for _ in range(300):
        words = ["w" * draw.choice([0, 1, 7, 30_000]) for _ in range(draw.randrange(6))]
        texts = pa.array([word or None for word in words], pa.string())
        others = [{"text": texts.dictionary_encode()}, {"other": texts}, {"text": texts, "more": texts}]
        batches.append(pa.record_batch(draw.choice([{"text": texts}] * 3 + others * 2)))
    found = []
    for numbers, batch in decoded(batches):
        found += zip(numbers.tolist(), batch.to_pylist(), strict=True)
    assert found == [(number, row) for number, batch in enumerate(batches) for row in batch.to_pylist()]


def test_small_frames_share_batches_of_bounded_size():
    batches = [batch for _, batch in decoded([pa.record_batch({"text": ["w" * 1000]})] * 1000)]
    assert len(batches) < 20
    assert max(batch.nbytes for batch in batches) < 200_000
