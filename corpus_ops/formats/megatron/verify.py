"""Checks any pair. It reads rather than maps, since mapped pages count as the process's memory."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from corpus_ops.errors import DataError
from corpus_ops.formats.megatron import index


def verify_pair(
    prefix: index.Prefix, vocab_size: int | None = None, eod: int | None = None
) -> index.PairInfo:
    """Checks a pair, and raises DataError at the first fault. A document without tokens needs no EOD."""
    bin, idx = index.paths(prefix)
    header, tokens = index.check_index(idx)
    index.check_bin_size(tokens * header.dtype.itemsize, bin.stat().st_size, str(bin))
    if header.lost_boundaries:
        raise DataError(
            f"{idx} has {header.sequences:,} sequences and no document boundaries, as GPT-NeoX's merge "
            "leaves it; Megatron-LM refuses that. Passing it through `corpus-ops merge` restores them."
        )
    if vocab_size is not None:
        _check_ids(bin, header, tokens, vocab_size)
    if eod is not None:
        _check_eod(bin, idx, header, tokens, eod)
    return index.PairInfo(header.dtype, header.boundaries - 1, header.sequences, tokens)


def _check_ids(bin: Path, header: index.Header, tokens: int, vocab_size: int) -> None:
    with bin.open("rb") as file:
        for step, ids in enumerate(index.read_array(file, header.dtype, tokens, str(bin))):
            if int(ids.min()) < 0 or int(ids.max()) >= vocab_size:
                at = int(np.argmax((ids < 0) | (ids.astype(np.int64) >= vocab_size)))
                raise DataError(
                    f"{bin}: token {step * index.STEP + at} has the id {ids[at]}, outside the vocabulary of "
                    f"{vocab_size:,}. The file is damaged, or was made with another tokenizer."
                )


def _check_eod(bin: Path, idx: Path, header: index.Header, tokens: int, eod: int) -> None:
    with bin.open("rb") as ids, idx.open("rb") as file, idx.open("rb") as pointers:
        file.seek(header.boundaries_at)
        start = 0
        for step, ends in enumerate(index.checked_ends(file, header, str(idx))):
            stops = np.full(len(ends), tokens)
            inner = ends < header.sequences
            stops[inner] = (
                _pick(pointers, header.pointers_at, np.dtype("<i8"), ends[inner]) // header.dtype.itemsize
            )
            filled = np.flatnonzero(np.diff(stops, prepend=start))
            last = _pick(ids, 0, header.dtype, stops[filled] - 1)
            wrong = last != eod
            if wrong.any():
                at = int(np.argmax(wrong))
                raise DataError(
                    f"{bin}: document {step * index.STEP + filled[at]} ends with the id {last[at]}, not with "
                    f"the EOD id {eod}. It was made without --append-eod, or with another tokenizer."
                )
            start = int(stops[-1])


def _pick(file: IO[bytes], base: int, dtype: np.dtype[Any], places: NDArray[Any]) -> NDArray[np.int64]:
    """The entries at ascending `places` of the array that starts at byte `base`."""
    picked = np.empty(len(places), np.int64)
    done = 0
    while done < len(places):
        first = int(places[done])
        stop = int(np.searchsorted(places, first + index.STEP))
        file.seek(base + first * dtype.itemsize)
        window = np.frombuffer(file.read((int(places[stop - 1]) - first + 1) * dtype.itemsize), dtype)
        picked[done:stop] = window[places[done:stop] - first]
        done = stop
    return picked
