"""The container of the store's own files: length-prefixed zstd frames, each with a checksum.

A reader can start at any frame and still notice damage, which the shuffle and the dedup rely on:
they read byte ranges, so a digest of the whole file would not protect them.

A frame that is not worth compressing is stored plain: a mark, the payload's digest, and then the payload.
"""

import struct
import threading
from collections.abc import Iterator
from typing import IO

import xxhash
import zstandard

from corpus_ops.errors import DamagedError

_LENGTH = struct.Struct("<Q")
_LARGEST = 1 << 36
# No zstd frame starts like this. With 8 bytes here and 16 of digest, the payload stays aligned for Arrow.
_PLAIN = b"plain\0\0\0"
_DIGEST_AT = _LENGTH.size + len(_PLAIN)
_PAYLOAD_AT = _DIGEST_AT + 16


class _Contexts(threading.local):
    """Each thread's zstd contexts.

    They are reused since new ones are slow to allocate, and threads cannot share them.
    """

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=-1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def digest_of(payload: bytes | memoryview) -> bytes:
    return xxhash.xxh3_128_digest(payload)


def pack(payload: bytes | memoryview, *, compress: bool = True) -> bytes:
    """One frame, ready to be appended to a file."""
    if not compress:
        length = _PAYLOAD_AT - _LENGTH.size + len(payload)
        return b"".join([_LENGTH.pack(length), _PLAIN, digest_of(payload), payload])
    body = _contexts.compressor.compress(payload)
    return _LENGTH.pack(len(body)) + body


def unpack(frame: bytes) -> bytes | memoryview:
    """The payload of one frame. Raises DamagedError if its checksum is wrong."""
    if frame.startswith(_PLAIN, _LENGTH.size):
        payload = memoryview(frame)[_PAYLOAD_AT:]
        if digest_of(payload) != frame[_DIGEST_AT:_PAYLOAD_AT]:
            raise DamagedError("a frame in the store is damaged: it does not have its digest")
        return payload
    try:
        return _contexts.decompressor.decompress(memoryview(frame)[_LENGTH.size :])
    except zstandard.ZstdError as error:
        if "allocation" in str(error).lower():
            raise MemoryError(str(error)) from error
        raise DamagedError(f"a frame in the store is damaged: {error}") from error


def starts_plain(file: IO[bytes]) -> bool:
    """Whether the file's first frame is not compressed."""
    return file.read(_DIGEST_AT).endswith(_PLAIN)


def locate_frames(file: IO[bytes], size: int) -> Iterator[tuple[int, int]]:
    """The start and the size of each frame in a file of `size` bytes. Only their lengths are read."""
    start = 0
    while start < size:
        file.seek(start)
        end = start + _LENGTH.size + _length_in(file.read(_LENGTH.size))
        if end > size:
            raise DamagedError("a frame in the store is cut short")
        yield start, end - start
        start = end


def read_frames(file: IO[bytes], size: int) -> Iterator[bytes]:
    """The frames in the next `size` bytes, still packed, so that a worker can unpack them."""
    while size > 0:
        head = file.read(_LENGTH.size)
        length = _length_in(head)
        size -= _LENGTH.size + length
        # The body gets no name of its own, so that a huge frame is not held twice while the caller has it.
        frame = head + file.read(length) if size >= 0 else b""
        if len(frame) < _LENGTH.size + length:
            raise DamagedError("a frame in the store is cut short")
        yield frame


def _length_in(head: bytes) -> int:
    """The length of a frame's body. A head that is cut short gives more than any file has."""
    return _LENGTH.unpack(head)[0] if len(head) == _LENGTH.size else _LARGEST
