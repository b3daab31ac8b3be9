"""Reading and writing the store's files with their digests taken on the way."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import xxhash

from corpus_ops.engine.store import Store
from corpus_ops.engine.store.receipts import File
from corpus_ops.errors import CorpusError, DamagedError, DataError

_BLOCK = 1 << 20


class Digests:
    """Computes the two digests that a receipt records of a new file. See `Work.create` for `identity`."""

    def __init__(self, identity: Callable[[], str] | None = None) -> None:
        self._identity = identity
        self._sha256 = hashlib.sha256()
        self._xxh3 = xxhash.xxh3_128()

    def update(self, data: Any) -> None:
        if not self._identity:
            self._sha256.update(data)
        self._xxh3.update(data)

    def recorded(self) -> dict[str, str]:
        identity = self._identity or self._sha256.hexdigest
        return {"sha256": identity(), "xxh3": self._xxh3.hexdigest()}


class DigestCheck:
    """Checks a stored file against the cheapest digest that it has. Give `update` its bytes, then `finish`."""

    def __init__(self, store: Store, file: File) -> None:
        self._store = store
        self._file = file
        self._hash = xxhash.xxh3_128() if file.xxh3 else hashlib.sha256()
        self.update = self._hash.update

    def finish(self) -> None:
        if self._hash.hexdigest() != (self._file.xxh3 or self._file.sha256):
            raise DamagedError(
                f"{self._store.root}/{self._file.location} does not have its recorded digest"
            ) from None


class Digesting(io.RawIOBase):
    """Wraps a stream, and passes all bytes that are read or written to a digest."""

    def __init__(self, file: IO[bytes], digest: Digests | DigestCheck) -> None:
        self._file = file
        self._digest = digest
        self.size = 0

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self._count(memoryview(buffer).cast("B")[:count])
        return count

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        self._file.write(view)
        self._count(view)
        return len(view)

    def _count(self, view: memoryview) -> None:
        self._digest.update(view)
        self.size += len(view)


def read_unchecked(store: Store, file: File) -> bytes:
    content = store.read(file.location)
    if content is None:
        raise _gone(store, file)
    return content


@contextmanager
def unchecked(store: Store, file: File) -> Iterator[IO[bytes]]:
    with vanishing(store, file), store.open(file.location) as stream:
        yield stream


@contextmanager
def checked(store: Store, file: File) -> Iterator[IO[bytes]]:
    """Open a file. Leaving the block reads the rest, and raises DamagedError unless it has its recorded digest."""
    with unchecked(store, file) as source:
        check = DigestCheck(store, file)
        raw = Digesting(source, check)
        stream = io.BufferedReader(raw, 1 << 16)
        try:
            yield stream
        except Exception as error:
            # A damaged file often fails to parse before its end is reached. The digest then tells damage from
            # bad data.
            if isinstance(error, DataError) or not isinstance(error, CorpusError | OSError | MemoryError):
                _finish(raw, check, file)
            raise
        _finish(raw, check, file)


@contextmanager
def vanishing(store: Store, file: File) -> Iterator[None]:
    """Turn the FileNotFoundError for this file into a DamagedError, after which the file is built again."""
    try:
        yield
    except FileNotFoundError:
        if store.size(file.location) is not None:
            raise
        raise _gone(store, file) from None


def is_present(store: Store, file: File) -> bool:
    """Whether the file is there with its recorded size. Its bytes are not read."""
    return store.size(file.location) == file.size


def is_intact(store: Store, file: File) -> bool:
    """Whether the file is there with its recorded digest."""
    try:
        with checked(store, file):
            return True
    except DamagedError:
        return False


def _gone(store: Store, file: File) -> DamagedError:
    return DamagedError(f"{store.root}/{file.location} is gone")


def _finish(raw: Digesting, check: DigestCheck, file: File) -> None:
    buffer = bytearray(min(_BLOCK, file.size + 1))
    while raw.readinto(buffer):
        pass
    check.finish()
