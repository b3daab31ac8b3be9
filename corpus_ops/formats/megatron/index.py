"""The layout of an .idx, and the rules that a sound one keeps. Little-endian, without padding:

header      magic, version, dtype code, N sequences, D boundaries (documents + 1)
lengths     N int32, in tokens
pointers    N int64, in bytes of the .bin
boundaries  D int64, as sequence numbers from 0 to N
modes       N int8, only in Megatron-LM's multimodal sets; nothing announces them
"""

import glob
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from corpus_ops.errors import DataError
from corpus_ops.notation import count_of, some

Prefix = str | os.PathLike[str]

STEP = 1 << 19  # This many entries are in memory at once.
HEADER = struct.Struct("<9sQBQQ")
_MAGIC = b"MMIDIDX\0\0"
# Codes 6 and 7 are floats, on whose widths the trainers disagree.
_DTYPES = {
    code: np.dtype(name) for code, name in {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}.items()
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


@dataclass(frozen=True)
class PairInfo:
    """What a pair of .bin and .idx holds."""

    dtype: np.dtype[Any]
    documents: int
    sequences: int
    tokens: int

    def __str__(self) -> str:
        counts = {"document": self.documents, "sequence": self.sequences, "token": self.tokens}
        return f"{', '.join(count_of(count, noun) for noun, count in counts.items())} ({self.dtype})"


@dataclass(frozen=True)
class Header:
    """The header of an .idx, and the offsets that follow from it."""

    dtype: np.dtype[Any]
    sequences: int
    boundaries: int

    @property
    def pointers_at(self) -> int:
        return HEADER.size + 4 * self.sequences

    @property
    def boundaries_at(self) -> int:
        return HEADER.size + 12 * self.sequences

    @property
    def size(self) -> int:
        return self.boundaries_at + 8 * self.boundaries

    @property
    def lost_boundaries(self) -> bool:
        """Whether GPT-NeoX's merge wrote this index.

        It keeps only the first boundary, and each sequence is a document.
        """
        return self.boundaries == 1 and self.sequences > 0

    def pack(self) -> bytes:
        return HEADER.pack(_MAGIC, 1, _CODES[self.dtype], self.sequences, self.boundaries)


def paths(prefix: Prefix) -> tuple[Path, Path]:
    """The .bin and the .idx, which both exist. The name of either will do for the prefix."""
    stem = os.fspath(prefix)
    if stem.endswith((".bin", ".idx")) and not Path(stem + ".idx").exists():
        stem = stem[:-4]
    pair = Path(stem + ".bin"), Path(stem + ".idx")
    for path in pair:
        if not path.is_file():
            near = sorted(each[:-4] for each in glob.glob(f"{glob.escape(stem)}_*.idx"))  # noqa: PTH207
            advice = (
                f"Give {some(near)}." if near else "A dataset is PREFIX.bin and PREFIX.idx, side by side."
            )
            raise DataError(f"{path} does not exist. {advice}")
    return pair


def read_exactly(file: IO[bytes], size: int) -> bytes:
    """Reads `size` bytes, even from a stream that gives short reads. There are fewer only at the end."""
    parts = []
    while size and (part := file.read(size)):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def skip(file: IO[bytes], size: int) -> None:
    """Passes over `size` bytes, even in a stream that cannot seek."""
    while size and (part := file.read(min(size, STEP))):
        size -= len(part)


def read_header(file: IO[bytes], name: str) -> Header:
    head = read_exactly(file, HEADER.size)
    if head.startswith(b"TNTIDX"):
        raise DataError(f"{name} has the old lazy or cached layout. Make it again with --dataset-impl mmap.")
    if not _MAGIC.startswith(head[: len(_MAGIC)]):
        raise DataError(f"{name} is not a Megatron index: its header starts with {head[:9]!r}, not MMIDIDX.")
    if len(head) < HEADER.size:
        raise DataError(f"{name} is cut short in its header, at {len(head)} bytes. Copy or make it again.")
    _, version, code, sequences, boundaries = HEADER.unpack(head)
    if version != 1:
        raise DataError(f"{name} has version {version} in its header; only version 1 exists.")
    if code not in _DTYPES:
        raise DataError(f"{name} has dtype code {code} in its header, which is not a type of token id.")
    if not boundaries:
        raise DataError(f"{name} has no document boundaries; even an empty index has one. Make it again.")
    return Header(_DTYPES[code], sequences, boundaries)


def check_index(path: Path) -> tuple[Header, int]:
    """Raises DataError at the first rule that the file breaks. Returns its header, and its number of tokens."""
    name = str(path)
    with path.open("rb") as file, path.open("rb") as second:
        header = read_header(file, name)
        check_index_size(header, path.stat().st_size, name)
        tokens = sum(int(part.sum(dtype=np.int64)) for part in checked_lengths(file, header, name))
        second.seek(HEADER.size)
        _check_pointers(file, read_array(second, "<i4", header.sequences, name), header, name)
        for _ in checked_ends(file, header, name):
            pass
    return header, tokens


def check_index_size(header: Header, size: int, name: str) -> None:
    if size not in (header.size, header.size + header.sequences):
        fault = "is cut short" if size < header.size else "is too long"
        raise DataError(
            f"{name} {fault}: it has {size:,} bytes, and its header's {header.sequences:,} sequences and "
            f"{header.boundaries:,} boundaries take {header.size:,}. Copy or make it again."
        )


def check_bin_size(expected: int, size: int, name: str) -> None:
    if size != expected:
        fault = "is cut short" if size < expected else "is too long"
        raise DataError(
            f"{name} {fault}: it has {size:,} bytes, and the lengths in its index add up to {expected:,}. "
            "Copy or make the pair again."
        )


def read_array(file: IO[bytes], dtype: Any, count: int, name: str) -> Iterator[NDArray[Any]]:
    """The next `count` numbers, STEP at a time."""
    for start in range(0, count, STEP):
        size = min(STEP, count - start) * np.dtype(dtype).itemsize
        data = read_exactly(file, size)
        if len(data) < size:
            raise DataError(f"{name} is cut short: its header promises more entries. Copy or make it again.")
        yield np.frombuffer(data, dtype)


def pointers_for(lengths: Iterable[NDArray[Any]], itemsize: int) -> Iterator[NDArray[np.int64]]:
    """The byte offsets at which sequences of these lengths start."""
    start = 0
    for part in lengths:
        sizes = part.astype("<i8") * itemsize
        ends = sizes.cumsum() + start
        yield ends - sizes
        start = int(ends[-1])


def checked_lengths(file: IO[bytes], header: Header, name: str) -> Iterator[NDArray[Any]]:
    for step, part in enumerate(read_array(file, "<i4", header.sequences, name)):
        if part.min() < 0:
            at = int(np.argmax(part < 0))
            raise DataError(f"{name} is damaged: sequence {step * STEP + at} has the length {part[at]}.")
        yield part


def _check_pointers(file: IO[bytes], lengths: Iterable[NDArray[Any]], header: Header, name: str) -> None:
    found = read_array(file, "<i8", header.sequences, name)
    for step, (right, part) in enumerate(
        zip(pointers_for(lengths, header.dtype.itemsize), found, strict=True)
    ):
        wrong = right != part
        if wrong.any():
            at = int(np.argmax(wrong))
            raise DataError(
                f"{name} is damaged: the pointer of sequence {step * STEP + at} is byte {part[at]:,}, "
                f"and the lengths before it add up to {right[at]:,}. Make the pair again."
            )


def checked_ends(file: IO[bytes], header: Header, name: str) -> Iterator[NDArray[Any]]:
    """The boundaries after the leading 0: for each document, the sequence that follows it."""
    last = int(next(read_array(file, "<i8", 1, name))[0])
    if last:
        raise DataError(f"{name} is damaged: its first document boundary is {last}, not 0.")
    for step, part in enumerate(read_array(file, "<i8", header.boundaries - 1, name)):
        before = np.concatenate(([last], part[:-1]))
        wrong = (part < before) | (part > header.sequences)
        if wrong.any():
            at = int(np.argmax(wrong))
            raise DataError(
                f"{name} is damaged: the boundaries of document {step * STEP + at} are sequences "
                f"{before[at]} and {part[at]}, of {header.sequences}."
            )
        last = int(part[-1])
        yield part
    if last != header.sequences and not header.lost_boundaries:
        raise DataError(f"{name} is damaged: its last document boundary is {last}, not {header.sequences}.")
