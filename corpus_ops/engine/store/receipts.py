"""What a finished unit leaves in the store: its files, and the receipt that names them."""

import functools
import hashlib
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from corpus_ops.engine.store import Store, paths, records

_FORMAT = 1


@dataclass(slots=True, unsafe_hash=True)
class File:
    """A finished file in the store. It must not be changed: a frozen class would take four times as long to make."""

    name: str
    size: int
    sha256: str  # It stands for the file in keys. A shard's is that of its content: see `Work.create`.
    location: str
    xxh3: str | None = None  # This digest finds damage at less cost. Assets have none.

    def __reduce__(self) -> tuple[Any, ...]:
        return File, _values(self)  # The default way to pickle a dataclass is slow.


_values = attrgetter(*File.__slots__)


class Counts(BaseModel):
    """One unit's documents. The engine refuses a unit where they do not balance."""

    read: int = 0
    repeated: int = 0
    written: int = 0
    dropped: dict[str, int] = {}

    @property
    def balanced(self) -> bool:
        return self.read + self.repeated == self.written + sum(self.dropped.values())


class Receipt(NamedTuple):
    """The only thing that means "done".

    A driver holds several receipts for each of 100,000 files. So the nested values stay JSON text until they are
    asked for, which takes a third of the memory. What the properties return is cached, and must not be changed.
    """

    stage: str
    key: str
    attempt: str
    run: str
    finished: float
    seconds: float
    cpu_seconds: float
    peak_memory: int
    workers: int
    memory_retries: int
    input_size: int
    inputs_json: str
    counts_json: str
    facts_json: str
    files_json: str
    settings_json: str
    versions_json: str
    stamp: str = ""  # the stamp of its file in a listing, if one was made before the file was read

    @classmethod
    def of(cls, content: Mapping[str, Any], stamp: str = "") -> "Receipt":
        """A receipt from the content of its file."""
        files = []
        for file in content["files"].values():
            # The location is left out, since it follows from the stage, the key and the attempt.
            files.append([value for field, value in file.items() if field != "location"])
        settings = dict(content["hashed"])
        inputs = settings.pop("inputs")
        nested = (inputs, content["counts"], content["facts"], files, settings, content.get("versions", {}))
        plain = [content[name] for name in _PLAIN_FIELDS]
        return cls.of_row([*plain, *map(_pack, nested), stamp])

    @classmethod
    def of_row(cls, row: Sequence[Any]) -> "Receipt":
        """A receipt from its fields in order. Strings that many receipts have in common are held only once."""
        stage, key, attempt, run, *middle, counts, facts, files, settings, versions, stamp = row
        head = (sys.intern(stage), key, _shared(attempt), sys.intern(run))
        nested = (_shared(counts), facts, files, _shared(settings), sys.intern(versions))
        return cls._make((*head, *middle, *nested, stamp))

    @property
    def hashed(self) -> dict[str, Any]:
        """What the key was made of, with long values as their digests."""
        return {**_unpack(self.settings_json), "inputs": _unpack(self.inputs_json)}

    @property
    def counts(self) -> Counts:
        return _counts(self.counts_json)

    @property
    def facts(self) -> dict[str, Any]:
        return _unpack(self.facts_json)

    @property
    def warnings(self) -> list[list[str]]:
        """The kind and the message of each."""
        if '"warnings"' not in self.facts_json:
            return []  # Few units have any, and this tells so without parsing.
        found: list[list[str]] = self.facts.get("warnings", [])
        return found

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the libraries that shaped the unit's bytes. They are in no key."""
        return _unpack(self.versions_json)

    @property
    def files(self) -> dict[str, File]:
        return _files(self)

    @property
    def size(self) -> int:
        """The bytes of all its files."""
        return sum(row[1] for row in _rows(self.files_json))

    def file(self, name: str) -> File | None:
        """The file of this name, if the unit wrote one."""
        for row in _rows(self.files_json):
            if row[0] == name:
                return self._file(*row)
        return None

    def named(self, prefix: str) -> list[File]:
        """The files whose names start with `prefix`."""
        return [self._file(*row) for row in _rows(self.files_json) if row[0].startswith(prefix)]

    def _file(self, name: str, size: int, sha256: str, xxh3: str | None = None) -> File:
        folder = paths.attempt_folder(self.stage, self.key, self.attempt)
        return File(sys.intern(name), size, sha256, f"{folder}/{name}", xxh3)


_PLAIN_FIELDS = Receipt._fields[: Receipt._fields.index("inputs_json")]
_pack = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
# Returns an equal string that it saw lately. Unlike `sys.intern`, it keeps no table of strings that never repeat.
_shared = functools.lru_cache(1024)(str)
_parse = json.JSONDecoder().raw_decode


@functools.lru_cache(64)
def _unpack(text: str) -> dict[str, Any]:
    found: dict[str, Any] = _parse(text)[0]
    return found


@functools.lru_cache(64)
def _counts(text: str) -> Counts:
    return Counts.model_validate_json(text)


@functools.lru_cache(256)
def _rows(files_json: str) -> list[list[Any]]:
    rows: list[list[Any]] = orjson.loads(files_json)
    return rows


@functools.lru_cache(256)
def _files(receipt: Receipt) -> dict[str, File]:
    return {file.name: file for file in receipt.named("")}


def load_receipt(store: Store, stage: str, key: str, stamp: str = "") -> Receipt | None:
    content = records.read(store, paths.receipt_path(stage, key), _FORMAT)
    return Receipt.of(content, stamp) if content else None


def receipt_content(
    files: Mapping[str, File], counts: Counts, facts: dict[str, Any], **rest: Any
) -> dict[str, Any]:
    """A receipt as its file holds it."""
    named = {name: dict(zip(File.__slots__, _values(file), strict=True)) for name, file in files.items()}
    return {
        "format": _FORMAT,
        "files": named,
        "counts": vars(counts),
        "facts": to_jsonable_python(facts),
        **rest,
    }


def as_asset(name: str, content: bytes) -> File:
    """The `File` of a small input that is not a chunk, such as a tokenizer. It is kept under its digest."""
    sha256 = hashlib.sha256(content).hexdigest()
    return File(name=name, size=len(content), sha256=sha256, location=paths.asset_path(sha256))
