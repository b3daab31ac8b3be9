"""A plan's chunks, and how they are saved.

A crawl has 100,000, and a task needs only its own. So a saved plan holds the first page of them, and each further
page is a file beside it, which is read when one of its chunks is first asked for.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, with_config

from corpus_ops.engine.store import Store, records
from corpus_ops.errors import CorpusError
from corpus_ops.settings import Stable
from corpus_ops.sources import SourceFile
from corpus_ops.sources.urls import has_secret

PAGE = 1000


@with_config(Stable.model_config)
@dataclass(slots=True)
class Chunk:
    """One source file. A plan may have 100,000, and a pydantic model would take a kilobyte more for each."""

    source: str
    file: SourceFile
    split: str
    skipped: str | None = None  # the reason why the file is not read
    rows: int | None = None  # if set, only this many rows are read, straight from the start of the file

    @property
    def name(self) -> str:
        return f"{self.source}/{self.file.path}"

    @property
    def is_fetched(self) -> bool:
        return self.file.remote and self.rows is None


class DamagedPlanError(CorpusError):
    """A page of a saved plan's chunks is damaged or gone."""


class SavedChunks(Sequence[Chunk]):
    """The chunks of the plan that is saved as `stem`.json. That file held the `first` of them."""

    def __init__(self, store: Store, stem: str, first: Sequence[Chunk], count: int) -> None:
        self._store = store
        self._stem = stem
        self._count = count
        self._page_size = len(first)
        self._pages = {0: first}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Chunk:  # type: ignore[override]
        page, place = divmod(range(self._count)[number], self._page_size)
        return self._page(page)[place]

    def __iter__(self) -> Iterator[Chunk]:
        for start in range(0, self._count, self._page_size):
            yield from self._page(start // self._page_size)

    def _page(self, page: int) -> Sequence[Chunk]:
        if page not in self._pages:
            path = _page_path(self._stem, page)
            content = records.read(self._store, path, 1)
            if content is None:
                raise DamagedPlanError(f"{self._store.root}/{path} is damaged or gone. Start a new run.")
            # If two threads read one page, both must get the same objects, since a chunk's URL may be put back.
            self._pages.setdefault(page, _adapter().validate_python(content["chunks"]))
        return self._pages[page]


def save_pages(store: Store, stem: str, chunks: Sequence[Chunk]) -> list[dict[str, Any]]:
    """Save every page but the first, and return that one for the plan's own file."""
    for page, start in enumerate(range(PAGE, len(chunks), PAGE), 1):
        content = {"format": 1, "chunks": _dumped(chunks[start : start + PAGE])}
        records.write(store, _page_path(stem, page), content)
    return _dumped(chunks[:PAGE])


def mean_size(chunks: Sequence[Chunk]) -> int:
    known = [chunk.file.size for chunk in chunks if chunk.file.size is not None]
    return sum(known) // max(len(known), 1)


def _dumped(chunks: Sequence[Chunk]) -> list[dict[str, Any]]:
    dumped: list[dict[str, Any]] = _adapter().dump_python(list(chunks), mode="json", exclude_defaults=True)
    for chunk in dumped:
        if has_secret(chunk["file"]["url"]):
            chunk["file"]["url"] = ""  # The module `secrets` hands the URL to the tasks that need it.
    return dumped


def _page_path(stem: str, page: int) -> str:
    return f"{stem}.{page}.json"


@functools.cache
def _adapter() -> TypeAdapter[list[Chunk]]:
    return TypeAdapter(list[Chunk])
