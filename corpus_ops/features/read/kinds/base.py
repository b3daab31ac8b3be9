"""What a kind of source must be able to do."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from corpus_ops.documents.planning import Warn
from corpus_ops.engine.chunks import Chunk
from corpus_ops.settings import Settings
from corpus_ops.sources import Listing

if TYPE_CHECKING:
    from corpus_ops.formats.reader import Block, ReadOptions, Rows


class Kind:
    keys: ClassVar[type[Settings]]  # the keys of a source that only this kind takes
    reasons: ClassVar[Mapping[str, str]] = {}  # its own reasons for dropping rows and skipping files

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @property
    def splits(self) -> list[str]:
        raise NotImplementedError

    @property
    def is_selection(self) -> bool:
        """Whether the recipe picks among the files. A file that is no longer picked has then not vanished."""
        return False

    def is_read(self, path: str) -> bool:
        return True

    def meta_of(self, path: str) -> dict[str, str]:
        """What a file's path says about all its rows. A collection of data sets gives `dataset`."""
        return {}

    def route(self, source: str, listing: Listing, warn: Warn) -> tuple[list[Chunk], list[str]]:
        """The source's chunks, and the listed files that are no part of it."""
        raise NotImplementedError

    def review(self, source: str, chunks: Sequence[Chunk], warn: Warn) -> None:
        """Check the chunks once more, now that the recipe's exclusions are known."""

    @staticmethod
    def blocks(path: Path, name: str, options: "ReadOptions") -> Iterator["Block"]:
        """Cut a file into blocks, which the workers then parse."""
        raise NotImplementedError

    @staticmethod
    def parse(block: "Block", options: "ReadOptions", meta: Mapping[str, str]) -> "Rows":
        """`meta` is what `meta_of` said of the file."""
        raise NotImplementedError
