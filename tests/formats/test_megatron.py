import io
import os
import pickle
import random
import struct
import threading
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest

from corpus_ops.errors import DataError
from corpus_ops.formats import joining
from corpus_ops.formats.megatron import (
    Dataset,
    PairSource,
    PairWriter,
    index,
    merge_indexes,
    merge_pairs,
    verify_pair,
)
from tests.support.real_files import read_pair

DOCUMENTS = [[[1, 2], [3, 0]], [], [[4, 5, 0]], [[6], [7], [0]]]
REAL = [
    "ag_news_prompt_text_document",
    "ag_news_prompt_inputs_document",
    "my-bert_text_sentence",
    "empty_text_sentence",
]


class WriteOnly:
    def __init__(self, file):
        self.write = file.write


class Trickle:
    """Forward only, and a few bytes at a time."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(min(size, 7))


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(index, "STEP", 3)


def write(prefix, documents, dtype="uint16", batch=2):
    with Path(f"{prefix}.bin").open("wb") as bin, Path(f"{prefix}.idx").open("wb") as idx:
        writer = PairWriter(WriteOnly(bin), dtype, prefix.parent)
        for start in range(0, len(documents), batch):
            part = documents[start : start + batch]
            sequences = [sequence for document in part for sequence in document]
            ids = np.array([token for sequence in sequences for token in sequence], dtype)
            writer.add(ids, [len(sequence) for sequence in sequences], [len(document) for document in part])
        writer.finish(WriteOnly(idx))
    return prefix


def merge(prefix, pairs):
    with Path(f"{prefix}.bin").open("wb") as bin, Path(f"{prefix}.idx").open("wb") as idx:
        return merge_pairs(pairs, bin, WriteOnly(idx), prefix.parent, threads=3)


def contents(prefix):
    return Path(f"{prefix}.bin").read_bytes(), Path(f"{prefix}.idx").read_bytes()


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def put(offset, layout, value):
    return lambda data: data[:offset] + struct.pack(layout, value) + data[offset + struct.calcsize(layout) :]


@pytest.mark.parametrize("name", REAL)
def test_real_pairs_are_read_verified_and_written_again(shared, tmp_path, name):
    prefix = shared / "megatron" / name
    documents, dataset = read_pair(prefix), Dataset(prefix)
    assert [[ids.tolist() for ids in dataset.sentences(i)] for i in range(len(dataset))] == documents
    assert verify_pair(prefix).documents == len(documents)
    assert contents(write(tmp_path / "again", documents, dataset.dtype)) == contents(prefix)
    merge(tmp_path / "twice", [prefix, prefix])
    assert read_pair(tmp_path / "twice") == documents * 2


@pytest.mark.parametrize("seed", range(25))
def test_merge_equals_a_single_pass(tmp_path, small_steps, seed):
    rng = random.Random(seed)
    dtype = rng.choice(["uint16", "int32"])

    def document():
        return [[rng.randrange(60000) for _ in range(rng.randrange(5))] for _ in range(rng.randrange(4))]

    parts = [[document() for _ in range(rng.randrange(8))] for _ in range(rng.randint(1, 6))]
    whole = [each for part in parts for each in part]
    info = merge(tmp_path / "merged", [write(tmp_path / str(i), p, dtype) for i, p in enumerate(parts)])
    assert contents(tmp_path / "merged") == contents(write(tmp_path / "single", whole, dtype, batch=99))
    assert read_pair(tmp_path / "merged") == whole
    assert verify_pair(tmp_path / "merged", 60000) == info
    dataset = Dataset(tmp_path / "merged")
    owners = [number for number, each in enumerate(whole) for sequence in each for _ in sequence]
    assert [dataset.document_at(token) for token in range(dataset.tokens)] == owners


@pytest.mark.parametrize("block", [1, 7, 64, 10_000])
def test_blocks_of_any_size_join_files_in_order(tmp_path, block):
    parts = [random.Random(size).randbytes(size) for size in (0, 64, 1, 0, 300, 63, 0)]
    sources = [joining.InputFile(lambda part=part: io.BytesIO(part), len(part)) for part in parts]
    seen = [b""] * len(parts)
    with (tmp_path / "all").open("wb") as file:
        for number, piece in joining.join(sources, joining.into(file)._replace(block=block), 4):
            seen[number] += piece
    assert (seen, (tmp_path / "all").read_bytes()) == (parts, b"".join(parts))


def test_blocks_are_copied_at_the_same_time():
    together = threading.Barrier(4, timeout=60)
    target = joining.Target(lambda offset, data: together.wait(), 2)
    assert len(list(joining.join([joining.InputFile(lambda: io.BytesIO(bytes(16)), 16)], target, 4))) == 8


def test_offsets_pass_4_gib(tmp_path, monkeypatch):
    lengths = [1 << 29, 1 << 29, 5]
    pointers = [4 * start for start in accumulate([0, *lengths[:-1]])]
    (tmp_path / "big.idx").write_bytes(
        struct.pack("<9sQBQQ3i3q4q", b"MMIDIDX", 1, 4, 3, 4, *lengths, *pointers, 0, 1, 2, 3)
    )
    with (tmp_path / "big.bin").open("wb") as file:
        file.truncate(4 * sum(lengths))
    tail = write(tmp_path / "tail", [[[70000, 0]]], "int32")

    pwrite = os.pwrite  # which here leaves the zeros as holes
    monkeypatch.setattr(
        os, "pwrite", lambda fd, data, at: pwrite(fd, data, at) if len(data) < 100 else len(data)
    )
    merge(tmp_path / "all", [tmp_path / "big", tail])
    assert struct.unpack_from("<q", (tmp_path / "all.idx").read_bytes(), 34 + 16 + 24) == ((1 << 32) + 20,)
    dataset = Dataset(tmp_path / "all")
    assert dataset[-1].tolist() == [70000, 0]
    assert dataset.document_at(dataset.tokens - 1) == 3
    assert verify_pair(tmp_path / "all", eod=0).tokens == (1 << 30) + 7


def test_merge_opens_one_stream_at_a_time_and_takes_short_reads(tmp_path):
    bin, idx = contents(write(tmp_path / "a", DOCUMENTS))
    opened = []

    @contextmanager
    def stream(data):
        assert not opened
        opened.append(data)
        yield Trickle(data)
        opened.pop()

    merge_indexes([PairSource("a", len(bin), lambda: stream(idx))] * 3, merged := io.BytesIO(), tmp_path)
    assert merged.getvalue() == contents(write(tmp_path / "thrice", DOCUMENTS * 3))[1]


def test_mixed_dtypes_are_refused_unless_a_pair_is_empty(tmp_path):
    narrow, wide = write(tmp_path / "narrow", DOCUMENTS), write(tmp_path / "wide", DOCUMENTS, "int32")
    with pytest.raises(DataError, match=r"wide holds int32 ids and .*narrow holds uint16"):
        merge(tmp_path / "out", [narrow, wide])
    assert (tmp_path / "out.bin").read_bytes() == b""
    empty = write(tmp_path / "empty", [])
    merge(tmp_path / "out", [empty, wide, empty])
    assert contents(tmp_path / "out") == contents(wide)


# DOCUMENTS has 6 sequences: lengths at 34, pointers at 58, boundaries at 106.
FAULTS = [
    (".idx", lambda data: b"", "cut short in its header"),
    (".idx", lambda data: b"<html>" + data, "not a Megatron index"),
    (".idx", lambda data: b"TNTIDX\0\0" + data, "--dataset-impl mmap"),
    (".idx", put(9, "<Q", 2), "version 2"),
    (".idx", put(17, "<B", 6), "dtype code 6"),
    (".idx", put(18, "<Q", 1 << 60), "cut short"),
    (".idx", lambda data: data[:-1], "cut short"),
    (".idx", lambda data: data + b"\0", "too long"),
    (".idx", put(34 + 16, "<i", -1), "sequence 4 has the length -1"),
    (".idx", put(58 + 32, "<q", 2), "pointer of sequence 4"),
    (".idx", put(106, "<q", 1), "first document boundary"),
    (".idx", put(106 + 24, "<q", 1), "boundaries of document 2"),
    (".idx", put(106 + 32, "<q", 7), "boundaries of document 3"),
    (".idx", put(106 + 32, "<q", 5), "last document boundary is 5"),
    (".bin", lambda data: data[:-2], "cut short"),
    (".bin", lambda data: data + b"\0\0", "too long"),
]


@pytest.mark.parametrize(("suffix", "change", "words"), FAULTS)
def test_a_malformed_pair_is_refused_by_name(tmp_path, small_steps, suffix, change, words):
    prefix = write(tmp_path / "bad", DOCUMENTS)
    edit(prefix.with_suffix(suffix), change)
    for use in (verify_pair, lambda pair: merge(tmp_path / "out", [pair])):
        with pytest.raises(DataError, match=f"bad{suffix}.*{words}"):
            use(prefix)


def test_ids_and_eod_are_checked(tmp_path, small_steps):
    prefix = write(tmp_path / "a", DOCUMENTS)
    assert verify_pair(prefix, vocab_size=8, eod=0) == index.PairInfo(np.dtype("uint16"), 4, 6, 10)
    with pytest.raises(DataError, match="token 8 has the id 7"):
        verify_pair(prefix, vocab_size=7)
    with pytest.raises(DataError, match="document 4 ends with the id 9"):
        verify_pair(write(tmp_path / "b", [*DOCUMENTS, [[0, 9]]]), eod=0)
    with pytest.raises(DataError, match="the id -1"):
        verify_pair(write(tmp_path / "c", [[[-1]]], "int32"), vocab_size=8)


def test_merge_restores_the_boundaries_that_neox_dropped(tmp_path, small_steps):
    documents = [[[n, 0]] for n in range(5)]
    prefix = write(tmp_path / "neox", documents)
    edit(tmp_path / "neox.idx", lambda data: put(26, "<Q", 1)(data)[:-40])
    with pytest.raises(DataError, match="GPT-NeoX's merge"):
        verify_pair(prefix)
    assert [[ids.tolist()] for ids in Dataset(prefix)] == documents
    merge(tmp_path / "out", [prefix, prefix])
    assert read_pair(tmp_path / "out") == documents * 2


def test_multimodal_modes_verify_but_do_not_merge(tmp_path):
    prefix = write(tmp_path / "a", DOCUMENTS)
    edit(tmp_path / "a.idx", lambda data: data + bytes(6))
    assert verify_pair(prefix).documents == len(Dataset(prefix)) == 4
    with pytest.raises(DataError, match="multimodal"):
        merge(tmp_path / "out", [prefix])


def test_dataset_is_a_sequence_of_documents(tmp_path):
    write(tmp_path / "a.v1", DOCUMENTS)
    dataset = pickle.loads(pickle.dumps(Dataset(tmp_path / "a.v1.bin")))
    assert [ids.tolist() for ids in dataset] == [[1, 2, 3, 0], [], [4, 5, 0], [6, 7, 0]]
    assert dataset[-4].tolist() == dataset[np.int64(0)].tolist()
    for outside in (lambda: dataset[4], lambda: dataset[-5], lambda: dataset.document_at(10)):
        with pytest.raises(IndexError):
            outside()
    assert list(Dataset(write(tmp_path / "empty", []))) == []
    with pytest.raises(DataError, match=r"missing\.bin does not exist"):
        Dataset(tmp_path / "missing")


def test_writer_refuses_numbers_that_do_not_add_up(tmp_path):
    writer = PairWriter(io.BytesIO(), "uint16", tmp_path)
    for lengths, sequences in (([3], [1]), ([2], [2]), ([3, -1], [2])):
        with pytest.raises(ValueError):
            writer.add(bytes(4), lengths, sequences)
