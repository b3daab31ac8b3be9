"""The store in a bucket, for workers that share no disk.

An object appears whole or not at all, which is all that receipts need. Files stream in and out; only a
download, and the copy that decompress reads, pass through the local scratch folder.
"""

import hashlib
import io
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from corpus_ops.engine.store.base import Entry
from corpus_ops.engine.store.s3_upload import Upload, assembled, body_of, copy
from corpus_ops.errors import RecipeError
from corpus_ops.formats.joining import Target
from corpus_ops.sources.remote.bucket import Bucket, Refused

_FIRST_READ = 1 << 18
_LARGEST_READ = 8 << 20


class S3Store:
    """See `Store` for what each method does."""

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")
        name, _, self._prefix = self.root.removeprefix("s3://").partition("/")
        if not name:
            raise RecipeError(f"{root} names no bucket. Write s3://BUCKET/PREFIX.")
        self._bucket = Bucket(name, rounds=3)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "corpus-ops"
        own = hashlib.sha256(self.root.encode()).hexdigest()[:12]
        self.scratch = Path(os.environ.get("CORPUS_OPS_SCRATCH") or cache).absolute() / own / "scratch"

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._bucket.read(self._key(path))
        return None

    def write(
        self, path: str, data: bytes, *, replace: bool = True, durable: bool = True, private: bool = False
    ) -> None:
        condition: dict[str, Any] = {}
        if not replace:
            # Google Cloud Storage accepts the condition and then ignores it, so look first.
            if self.size(path) is not None:
                return
            condition["IfNoneMatch"] = "*"
        try:
            self._bucket.call("put_object", Key=self._key(path), **body_of(data), **condition)
        except Refused as refusal:
            if replace or refusal.status != 412:
                raise

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with io.BufferedReader(_Download(self._bucket, self._key(path))) as file:
            yield file

    @contextmanager
    def create(self, path: str, *, durable: bool = True) -> Iterator[IO[bytes]]:
        upload = Upload(self._bucket, self._key(path))
        try:
            yield upload  # type: ignore[misc]
            upload.finish()
        except BaseException:
            upload.abort()
            raise

    def assemble(self, path: str, size: int) -> AbstractContextManager[Target]:
        return assembled(self._bucket, self._key(path), size)

    def sync(self, path: str) -> None:
        """An object that is there is durable."""

    @contextmanager
    def local(self, path: str, scratch: Path) -> Iterator[Path]:
        copy = scratch / uuid.uuid4().hex  # Several workers may want the same file at once.
        try:
            with self.open(path) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target, _LARGEST_READ)
            yield copy
        finally:
            copy.unlink(missing_ok=True)

    def adopt(self, source: Path, path: str) -> None:
        with source.open("rb") as file, self.create(path) as target:
            shutil.copyfileobj(file, target, _LARGEST_READ)
        source.unlink(missing_ok=True)

    def link(self, source: str, path: str) -> None:
        size = _size(self._bucket, self._key(source))
        copy(self._bucket, [(self._key(source), size)], self._key(path))

    def size(self, path: str) -> int | None:
        with suppress(FileNotFoundError):
            return _size(self._bucket, self._key(path))
        return None

    def names(self, folder: str) -> list[str]:
        found = set()
        for page in self._bucket.pages(self._below(folder), Delimiter="/"):
            found |= {entry["Key"] for entry in page.get("Contents", ()) if not entry["Key"].endswith("/")}
            found |= {entry["Prefix"].rstrip("/") for entry in page.get("CommonPrefixes", ())}
        return sorted(key.rpartition("/")[2] for key in found)

    def walk(self, folder: str) -> Iterator[Entry]:
        for page in self._bucket.pages(self._below(folder)):
            for entry in page.get("Contents", ()):
                if not entry["Key"].endswith("/"):
                    path = entry["Key"].removeprefix(self._below(""))
                    yield Entry(
                        path, entry["Size"], entry["LastModified"].timestamp(), path, entry.get("ETag", "")
                    )

    def remove(self, path: str) -> None:
        self.discard([*(entry.path for entry in self.walk(path)), path])

    def discard(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self._bucket.call("delete_object", Key=self._key(path))

    def _key(self, path: str) -> str:
        return f"{self._prefix}/{path}".rstrip("/") if self._prefix else path

    def _below(self, folder: str) -> str:
        """The prefix that the keys of all objects in a folder have."""
        key = self._key(folder)
        return f"{key}/" if key else ""


class _Download(io.RawIOBase):
    """A seekable stream over one object.

    Each request asks for twice as much as the one before, until a seek. So reading a whole file takes few
    requests, and reading short ranges wastes few bytes.
    """

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket = bucket
        self._key = key
        self._move_to(0)

    def _move_to(self, position: int) -> None:
        self._position = position
        self._ahead = _FIRST_READ
        self._held = memoryview(b"")  # the bytes that were fetched and not read yet
        self._ended = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += _size(self._bucket, self._key)
        elif whence == os.SEEK_CUR:
            offset += self._position
        if offset != self._position:
            self._move_to(offset)
        return offset

    def readinto(self, buffer: Any) -> int:
        if not self._held and not self._ended:
            wanted = min(max(self._ahead, len(buffer)), _LARGEST_READ)
            self._held = memoryview(self._bucket.read(self._key, self._position, self._position + wanted))
            self._ahead = wanted * 2
            self._ended = len(self._held) < wanted
        count = min(len(buffer), len(self._held))
        buffer[:count] = self._held[:count]
        self._held = self._held[count:]
        self._position += count
        return count


def _size(bucket: Bucket, key: str) -> int:
    answer = bucket.head(key)
    if not answer:
        raise FileNotFoundError(2, "No such object", f"s3://{bucket.name}/{key}")
    return int(answer["ContentLength"])
