"""Reads a Parquet column of strings whose pages are too large for memory.

Writers close a page only every thousand values or so, which makes a 1 GB page of 1 MB documents, and
pyarrow holds a page two to four times over. Here it is unpacked to a temporary file instead. Only what
that case needs is implemented: a flat column, in the plain and dictionary encodings.

Thrift structs are dicts by field number, as in the format's parquet.thrift.
"""

import io
import tempfile
import zlib
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from corpus_ops.formats.streams import CHUNK, chunks_of

LARGE_PAGE = 32 << 20

Struct = dict[int, Any]
_CODECS = {0: None, 1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_PLAIN, _RLE, _INDEXED = 0, 3, (2, 8)
_MALFORMED = (KeyError, IndexError, TypeError, ValueError, OverflowError, RecursionError)


def read_footer(path: Path) -> Struct:
    with path.open("rb") as file:
        file.seek(-8, 2)
        file.seek(-8 - int.from_bytes(file.read(4), "little"), 2)
        try:
            return _struct(file)
        except _MALFORMED as error:
            raise pa.ArrowInvalid("its footer is malformed") from error


def large_column(
    path: Path, footer: Struct, group: int, leaf: int, optional: bool
) -> Iterator[bytes | None] | None:
    """The values of one column in one row group; or None, if it is better left to pyarrow."""
    try:
        chunk = footer[4][group][1][leaf][3]
        with path.open("rb") as file:
            largest = 0
            for page in _pages(file, chunk):
                largest = max(largest, page[2])
                if page[1] == _DATA and (
                    page[5][2] not in (_PLAIN, *_INDEXED) or (optional and page[5][3] != _RLE)
                ):
                    return None
                if page[1] == _DATA_V2 and page[8][4] not in (_PLAIN, *_INDEXED):
                    return None
        return _values(path, chunk, optional) if largest > LARGE_PAGE and chunk[4] in _CODECS else None
    except _MALFORMED:
        return None


def _pages(file: IO[bytes], chunk: Struct) -> Iterator[Struct]:
    """Each page's header, with `file` at its body."""
    at = min(chunk[9], chunk.get(11) or chunk[9])
    end = at + chunk[7]
    while at < end:
        file.seek(at)
        page = _struct(file)
        at = file.tell() + page[3]
        if page[3] < 0 or at > end:
            raise ValueError("a page overruns its column")
        yield page


def _values(path: Path, chunk: Struct, optional: bool) -> Iterator[bytes | None]:
    with path.open("rb") as file, ExitStack() as stack:
        words: IO[bytes] = io.BytesIO()
        starts = array("q")
        try:
            for page in _pages(file, chunk):
                if page[1] == _DICTIONARY:
                    words = stack.enter_context(_unpack(file, page, _CODECS[chunk[4]]))
                    for _ in range(page[7][1]):
                        starts.append(words.tell())
                        words.seek(int.from_bytes(_exactly(words, 4), "little"), 1)
                elif page[1] in (_DATA, _DATA_V2):
                    with _unpack(file, page, _CODECS[chunk[4]]) as body:
                        yield from _page_values(body, page, optional, words, starts)
        except _MALFORMED as error:
            raise pa.ArrowInvalid(f"a page is malformed ({error})") from error


def _page_values(
    body: IO[bytes], page: Struct, optional: bool, words: IO[bytes], starts: "array[int]"
) -> Iterator[bytes | None]:
    if page[1] == _DATA:
        count, encoding, levels = page[5][1], page[5][2], _value(body) if optional else b""
    else:
        count, encoding, levels = page[8][1], page[8][4], _exactly(body, page[8][5])
    present = _runs(io.BytesIO(levels), 1) if optional else repeat(1)
    indices = _runs(body, None)
    for has_value in islice(present, count):
        if not has_value:
            yield None
        elif encoding == _PLAIN:
            yield _value(body)
        else:
            words.seek(starts[next(indices)])
            yield _value(words)


def _unpack(file: IO[bytes], page: Struct, codec: str | None) -> IO[bytes]:
    start = file.tell()
    if 4 in page:
        checksum = 0
        for at in range(0, page[3], CHUNK):
            checksum = zlib.crc32(_exactly(file, min(CHUNK, page[3] - at)), checksum)
        if checksum != page[4] & 0xFFFFFFFF:
            raise ValueError("its checksum is wrong")
        file.seek(start)
    # The second version of a data page leaves its levels, and perhaps all of it, uncompressed.
    levels = page[8][5] if page[1] == _DATA_V2 else 0
    if page[1] == _DATA_V2 and (not page[8].get(7, True) or page[3] == levels):
        codec = None
    with ExitStack() as stack, pa.OSFile(file.name) as whole:
        out: IO[bytes] = io.BytesIO()
        if page[2] > LARGE_PAGE:
            out = stack.enter_context(tempfile.TemporaryFile())
        out.write(_exactly(file, levels))
        packed = whole.get_stream(start + levels, page[3] - levels)
        if codec in ("snappy", "lz4_raw"):
            # These two cannot be unpacked in parts.
            out.write(pa.decompress(packed.read_buffer(page[3] - levels), page[2] - levels, codec))
            pa.default_memory_pool().release_unused()
        else:
            out.writelines(chunks_of(pa.CompressedInputStream(packed, codec) if codec else packed))
        if out.tell() != page[2]:
            raise ValueError("it has another size than its header says")
        out.seek(0)
        stack.pop_all()
    return out


def _runs(file: IO[bytes], width: int | None) -> Iterator[int]:
    """Parquet's mix of repeated and bit-packed numbers. Without `width`, the first byte gives it."""
    width = _exactly(file, 1)[0] if width is None else width
    while True:
        count, packed = divmod(_varint(file), 2)
        if not packed:
            yield from repeat(int.from_bytes(_exactly(file, (width + 7) // 8), "little"), count)
            continue
        for _ in range(count):
            eight = int.from_bytes(_exactly(file, width), "little")
            yield from (eight >> n * width & (1 << width) - 1 for n in range(8))


def _exactly(file: IO[bytes], size: int) -> bytes:
    if len(data := file.read(max(0, size))) != size:
        raise ValueError("it ends too soon")
    return data


def _value(file: IO[bytes]) -> bytes:
    return _exactly(file, int.from_bytes(_exactly(file, 4), "little", signed=True))


def _varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = _exactly(file, 1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number is too long")


def _struct(file: IO[bytes]) -> Struct:
    fields, number = {}, 0
    while head := _exactly(file, 1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _thrift(file, 4)
        fields[number] = kind == 1 if kind in (1, 2) else _thrift(file, kind)
    return fields


def _thrift(file: IO[bytes], kind: int) -> Any:
    """One value in Thrift's compact protocol. Strings and floats are passed over."""
    if kind in (1, 2, 3):
        return _exactly(file, 1)[0]
    if kind in (4, 5, 6):
        number = _varint(file)
        return number >> 1 ^ -(number & 1)
    if kind in (7, 8):
        return file.seek(8 if kind == 7 else _varint(file), 1)
    if kind in (9, 10):
        count, item = divmod(_exactly(file, 1)[0], 16)
        return [_thrift(file, item) for _ in range(_varint(file) if count == 15 else count)]
    if kind == 12:
        return _struct(file)
    raise ValueError(f"Thrift type {kind}")
