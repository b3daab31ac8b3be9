"""Merges pairs' indexes in constant memory. Their .bin files need only be joined end to end."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from corpus_ops.errors import DataError
from corpus_ops.formats import joining
from corpus_ops.formats.megatron import index
from corpus_ops.formats.megatron.write import IndexSpool


@dataclass(frozen=True)
class PairSource:
    """A pair to merge, which may be local or in a store."""

    name: str
    bin_size: int
    open_idx: Callable[[], AbstractContextManager[IO[bytes]]]


def merge_pairs(
    prefixes: Sequence[index.Prefix], bin: IO[bytes], idx: IO[bytes], scratch: Path, threads: int
) -> index.PairInfo:
    """Checks local pairs from any tool, and merges them into one, in the given order."""
    pairs = []
    sources = []
    for prefix in prefixes:
        bin_path, idx_path = index.paths(prefix)
        header, _ = index.check_index(idx_path)
        if idx_path.stat().st_size != header.size:
            raise DataError(
                f"{idx_path} has multimodal modes, which this merge would lose. "
                "Use Megatron-LM's merge_datasets.py with --multimodal."
            )
        size = bin_path.stat().st_size
        pairs.append(PairSource(str(bin_path).removesuffix(".bin"), size, partial(_open, idx_path)))
        sources.append(joining.InputFile(partial(_open, bin_path), size))
    info = merge_indexes(pairs, idx, scratch)
    copied = [0] * len(pairs)
    for number, piece in joining.join(sources, joining.into(bin), threads):
        copied[number] += len(piece)
    for pair, size in zip(pairs, copied, strict=True):
        index.check_bin_size(pair.bin_size, size, f"{pair.name}.bin")
    return info


def merge_indexes(pairs: Sequence[PairSource], idx: IO[bytes], scratch: Path) -> index.PairInfo:
    """Writes the merged index. Call it before joining the .bin files, so that a bad pair is refused before hours of
    copying.

    Each index must be known to be sound, by its digest or by `index.check_index`. One that lost its boundaries in
    GPT-NeoX's merge gets one document per sequence. The dtype of a pair without tokens does not count.
    """
    if not pairs:
        raise DataError("there are no .bin/.idx pairs to merge.")
    with closing(IndexSpool(scratch)) as spool:
        for place, pair in enumerate(pairs):
            before = spool.tokens
            with pair.open_idx() as file:
                found = _copy_index(file, f"{pair.name}.idx", spool).dtype
            tokens = spool.tokens - before
            # The first pair that has tokens decides the dtype.
            if place == 0 or (tokens and not before):
                dtype, first = found, pair.name
            elif tokens and found != dtype:
                raise DataError(
                    f"{pair.name} holds {found} ids and {first} holds {dtype}, so they cannot be merged. "
                    "Make both with the same tokenizer."
                )
            index.check_bin_size(tokens * found.itemsize, pair.bin_size, f"{pair.name}.bin")
        return spool.finish(idx, dtype)


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _copy_index(file: IO[bytes], name: str, spool: IndexSpool) -> index.Header:
    first = spool.sequences
    header = index.read_header(file, name)
    for lengths in index.read_array(file, "<i4", header.sequences, name):
        spool.add_lengths(lengths)
    # The pointers follow from the lengths, and the first boundary is always 0.
    index.skip(file, 8 * (header.sequences + 1))
    for ends in index.read_array(file, "<i8", header.boundaries - 1, name):
        spool.add_ends(ends + first)
    if header.lost_boundaries:
        for start in range(first, spool.sequences, index.STEP):
            spool.add_ends(np.arange(start, min(start + index.STEP, spool.sequences)) + 1)
    return header
