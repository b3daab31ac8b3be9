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
    """A saved plan, or a page of its chunks, is damaged or gone."""


class SavedChunks(Sequence[Chunk]):
    """The chunks of the plan that is saved as `stem`.json.

    That file held the `first` page, the `count`, and for each later page its lowest and highest file identity.
    """

    def __init__(
        self, store: Store, stem: str, first: Sequence[Chunk], count: int, spans: Sequence[Sequence[str]]
    ) -> None:
        self._store = store
        self._stem = stem
        self._count = count
        self._page_size = len(first)
        self._pages = {0: first}
        self._spans = [_span(first), *spans]
        self._numbers: dict[int, dict[str, list[int]]] = {}  # by page, and then by a file's identity

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Chunk:  # type: ignore[override]
        page, place = divmod(range(self._count)[number], self._page_size)
        return self._page(page)[place]

    def __iter__(self) -> Iterator[Chunk]:
        for start in range(0, self._count, self._page_size):
            yield from self._page(start // self._page_size)

    def numbers_of(self, identity: str) -> list[int]:
        """The chunks that read this file. Only the pages that may hold it are read."""
        numbers: list[int] = []
        for page, (lowest, highest) in enumerate(self._spans):
            if lowest <= identity <= highest:
                numbers += self._numbers_in(page).get(identity, ())
        return numbers

    def _numbers_in(self, page: int) -> dict[str, list[int]]:
        if page not in self._numbers:
            numbers: dict[str, list[int]] = {}
            for number, chunk in enumerate(self._page(page), page * self._page_size):
                if not chunk.skipped:
                    numbers.setdefault(chunk.file.identity, []).append(number)
            self._numbers[page] = numbers
        return self._numbers[page]

    def _page(self, page: int) -> Sequence[Chunk]:
        if page not in self._pages:
            path = _page_path(self._stem, page)
            content = records.read(self._store, path, 1)
            if content is None:
                raise DamagedPlanError(f"{self._store.root}/{path} is damaged or gone. Start a new run.")
            # If two threads read one page, both must get the same objects, since a chunk's URL may be put back.
            self._pages.setdefault(page, _adapter().validate_python(content["chunks"]))
        return self._pages[page]


def save_pages(store: Store, stem: str, chunks: Sequence[Chunk]) -> dict[str, Any]:
    """Save every page but the first, and return what the plan's own file must hold."""
    spans = []
    for page, start in enumerate(range(PAGE, len(chunks), PAGE), 1):
        own = chunks[start : start + PAGE]
        records.write(store, _page_path(stem, page), {"format": 1, "chunks": _dumped(own)})
        spans.append(_span(own))
    return {"chunks": _dumped(chunks[:PAGE]), "chunk_count": len(chunks), "page_spans": spans}


def mean_size(chunks: Sequence[Chunk]) -> int:
    known = [chunk.file.size for chunk in chunks if chunk.file.size is not None]
    return sum(known) // max(len(known), 1)


def _span(chunks: Sequence[Chunk]) -> list[str]:
    identities = [chunk.file.identity for chunk in chunks]
    return [min(identities), max(identities)]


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
