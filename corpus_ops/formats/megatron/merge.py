"""Joins pairs in constant memory, reading each file once from start to end."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from corpus_ops.errors import DataError
from corpus_ops.formats.megatron import index
from corpus_ops.formats.megatron.write import IndexSpool

_COPY = 4 << 20


@dataclass(frozen=True)
class PairSource:
    name: str
    open_bin: Callable[[], AbstractContextManager[IO[bytes]]]
    open_idx: Callable[[], AbstractContextManager[IO[bytes]]]


def local_pair(prefix: index.Prefix) -> PairSource:
    bin, idx = index.paths(prefix)
    return PairSource(str(bin)[:-4], lambda: bin.open("rb"), lambda: idx.open("rb"))


def merge_pairs(
    pairs: Sequence[PairSource],
    bin: IO[bytes],
    idx: IO[bytes],
    scratch: Path,
    progress: Callable[[int], None] | None = None,
) -> index.PairInfo:
    """The pairs in order, as one. `progress` gets the bytes of .bin written so far.

    An index that lost its boundaries in GPT-NeoX's merge gets one document per sequence. One with
    multimodal modes is refused. The dtype of a pair without tokens does not count.
    """
    if not pairs:
        raise DataError("there are no .bin/.idx pairs to merge.")
    with closing(IndexSpool(scratch)) as spool:
        # Every index comes first, so that a bad one is refused before hours of copying.
        sizes: list[int] = []
        for pair in pairs:
            before = spool.tokens
            found = _add_index(pair, spool).dtype
            tokens = spool.tokens - before
            if not sizes or (tokens and not before):
                dtype, first = found, pair.name
            elif tokens and found != dtype:
                raise DataError(
                    f"{pair.name} holds {found} ids and {first} holds {dtype}, so they cannot be merged. "
                    "Make both with the same tokenizer."
                )
            sizes.append(tokens * found.itemsize)
        done = 0
        for pair, expected in zip(pairs, sizes, strict=True):
            start = done
            with pair.open_bin() as file:
                while data := file.read(_COPY):
                    bin.write(data)
                    done += len(data)
                    if progress:
                        progress(done)
            index.check_bin_size(expected, done - start, f"{pair.name}.bin")
        return spool.finish(idx, dtype)


def _add_index(pair: PairSource, spool: IndexSpool) -> index.Header:
    with pair.open_idx() as file:
        try:
            return _copy_index(file, f"{pair.name}.idx", spool)
        except DataError as error:
            # Leave the block in order: if the opener finds a wrong digest, that is the better diagnosis.
            fault = error
            _drain(file)
    raise fault


def _copy_index(file: IO[bytes], name: str, spool: IndexSpool) -> index.Header:
    first = spool.sequences
    header = index.read_header(file, name)
    for lengths in index.checked_lengths(file, header, name):
        spool.add_lengths(lengths)
    index.check_pointers(file, spool.lengths(first), header, name)
    for ends in index.checked_ends(file, header, name):
        spool.add_ends(ends + first)
    if header.lost_boundaries:
        for start in range(first, spool.sequences, index.STEP):
            spool.add_ends(np.arange(start, min(start + index.STEP, spool.sequences)) + 1)
    if rest := _drain(file):
        index.check_index_size(header, header.size + rest, name)
        raise DataError(
            f"{name} has multimodal modes, which this merge would lose. "
            "Use Megatron-LM's merge_datasets.py with --multimodal."
        )
    return header


def _drain(file: IO[bytes]) -> int:
    return sum(len(data) for data in iter(lambda: file.read(_COPY), b""))
