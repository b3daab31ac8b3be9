"""The store's small JSON records. Each has a format number, and a checksum, so that damage reads as absence."""

import hashlib
import json
import time
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from corpus_ops.engine.store import Store
from corpus_ops.errors import CorpusError
from corpus_ops.stages.base import Counts, File

FORMAT = 1


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT


R = TypeVar("R", bound=Record)


class Receipt(Record):
    """The only thing that means "done"."""

    stage: str
    key: str
    attempt: str
    run: str
    hashed: dict[str, Any]  # what the key was made of, with long values as their digests
    files: dict[str, File]
    counts: Counts
    facts: dict[str, Any]
    finished: float
    seconds: float
    cpu_seconds: float
    peak_memory: int
    workers: int
    memory_retries: int
    input_size: int

    def named(self, prefix: str) -> list[File]:
        return [file for name, file in self.files.items() if name.startswith(prefix)]

    def optional(self, name: str) -> list[File]:
        return [self.files[name]] if name in self.files else []


def receipt_path(stage: str, key: str) -> str:
    return f"_store/receipts/{stage}/{key}.json"


def unit_folder(stage: str, key: str) -> str:
    return f"_store/units/{stage}/{key}"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def check_format(content: dict[str, Any], place: str) -> None:
    if content["format"] > FORMAT:
        raise CorpusError(
            f"{place} has format {content['format']}, from a newer corpus-ops. Upgrade this one."
        )


def save(store: Store, path: str, record: Record) -> None:
    content = record.model_dump(mode="json")
    store.write(path, json.dumps({**content, "check": digest(content)[:16]}).encode())


def load(store: Store, path: str, kind: type[R]) -> R | None:
    try:
        content = json.loads(store.read(path) or b"")
    except ValueError:
        return None
    if not isinstance(content, dict) or content.pop("check", None) != digest(content)[:16]:
        return None
    check_format(content, f"{store.root}/{path}")
    return kind.model_validate(content)


def as_asset(name: str, content: bytes) -> File:
    """Where a small input that is not a chunk, such as a tokenizer, is kept: under its digest."""
    sha256 = hashlib.sha256(content).hexdigest()
    return File(name=name, size=len(content), sha256=sha256, location=f"_store/assets/{sha256}")


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
