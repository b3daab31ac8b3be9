"""The usual kind of source: every file is read, and each row has a document's text."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from corpus_ops.documents.planning import Warn
from corpus_ops.documents.source import Encoding
from corpus_ops.engine.chunks import Chunk
from corpus_ops.errors import RecipeError
from corpus_ops.features.read.kinds.base import Kind
from corpus_ops.formats.fields import parse_template, unescape
from corpus_ops.formats.split_names import mixed_splits
from corpus_ops.settings import Name, SettingError, Settings, Text, Written
from corpus_ops.sources import Listing

if TYPE_CHECKING:
    from corpus_ops.formats.reader import Block, ReadOptions, Rows


def _unescaped(template: object) -> object:
    return unescape(template) if isinstance(template, Written) and template.has_no_escapes else template


def _check_template(template: str) -> str:
    parse_template(template)
    return template


class DocumentKeys(Settings):
    text: Text = "text"
    encoding: Encoding = "utf-8"
    split: Name = "train"
    template: Annotated[Text, BeforeValidator(_unescaped), AfterValidator(_check_template)] | None = None
    records: Text | None = None
    separator: Text | None = None
    quoted: bool | None = None
    extract: Literal["resiliparse", "trafilatura"] = "resiliparse"

    @model_validator(mode="after")
    def _check_reading(self) -> Self:
        if self.template and self.text != "text":
            raise SettingError("template", "it takes the place of text. Remove one of them")
        if self.separator and (self.template or self.records or self.text != "text"):
            raise SettingError(
                "separator", "plain text has no fields. Remove it, or text, template and records"
            )
        return self

    @property
    def is_split_written(self) -> bool:
        """Known only while planning, since a saved plan leaves out a setting at its default."""
        return "split" in self.model_fields_set


class DocumentFiles(Kind):
    keys = DocumentKeys
    settings: DocumentKeys
    reasons = {"not_text": "it is a record of a crawl that is no web page"}

    @property
    def splits(self) -> list[str]:
        return [self.settings.split]

    def route(self, source: str, listing: Listing, warn: Warn) -> tuple[list[Chunk], list[str]]:
        return [Chunk(source=source, file=file, split=self.settings.split) for file in listing.files], []

    def review(self, source: str, chunks: Sequence[Chunk], warn: Warn) -> None:
        if self.settings.is_split_written:
            return
        if mixed := mixed_splits(chunk.file.path for chunk in chunks if not chunk.skipped):
            raise RecipeError(
                f"sources.{source} has files that are named for {mixed}, and all would be trained on. Give each "
                f"pattern a source with its own `split`. To train on all, write `split: train` in sources.{source}."
            )

    @staticmethod
    def blocks(path: Path, name: str, options: "ReadOptions") -> Iterator["Block"]:
        from corpus_ops.formats.reader import read_blocks

        return read_blocks(path, name, options)

    @staticmethod
    def parse(block: "Block", options: "ReadOptions", meta: Mapping[str, str]) -> "Rows":
        from corpus_ops.formats.reader import parse_block

        return parse_block(block, options)
