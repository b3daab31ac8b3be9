"""The kind of a source that has `release` in place of `url`. The package `releases` has the rest of it."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, PrivateAttr

from corpus_ops.documents.planning import Warn
from corpus_ops.documents.references import REFERENCE
from corpus_ops.engine.chunks import Chunk
from corpus_ops.features.read.kinds.base import Kind
from corpus_ops.features.read.releases import PinnedRelease
from corpus_ops.settings import Settings, Text, located
from corpus_ops.sources import Listing

if TYPE_CHECKING:
    from corpus_ops.formats.reader import Block, ReadOptions, Rows


def _located_if_path(value: object) -> object:
    """A bare name is a recipe in the store, and not a folder beside this recipe."""
    return located(value) if "/" in str(value) else value


class ReleaseKeys(Settings):
    release: Annotated[Text, BeforeValidator(_located_if_path)] | None = None
    reference: bool = False

    _pinned: PinnedRelease | None = PrivateAttr(None)  # None until planning has found the release

    @property
    def pinned_release(self) -> PinnedRelease | None:
        return self._pinned


class ReleaseFiles(Kind):
    keys = ReleaseKeys
    settings: ReleaseKeys
    reasons = {REFERENCE: "it is in a release that the recipe is only compared with"}

    @property
    def splits(self) -> list[str]:
        if self.settings.reference:
            return []
        pinned = self.settings.pinned_release
        return list(pinned.splits) if pinned else ["train"]

    @property
    def is_selection(self) -> bool:
        return True  # A later release has other files.

    def meta_of(self, path: str) -> dict[str, str]:
        pinned = self.settings.pinned_release
        return {"added_fields": json.dumps(pinned.added_fields)} if pinned else {}

    def route(self, source: str, listing: Listing, warn: Warn) -> tuple[list[Chunk], list[str]]:
        skipped = REFERENCE if self.settings.reference else None
        chunks = []
        for file in listing.files:
            split = file.path.partition("/")[0]
            chunks.append(Chunk(source=source, file=file, split=split, skipped=skipped))
        return chunks, []

    @staticmethod
    def blocks(path: Path, name: str, options: "ReadOptions") -> Iterator["Block"]:
        from corpus_ops.features.read.releases import fields

        return fields.blocks(path, name, options)

    @staticmethod
    def parse(block: "Block", options: "ReadOptions", meta: Mapping[str, str]) -> "Rows":
        from corpus_ops.features.read.releases import fields

        return fields.parse(block, options, json.loads(meta["added_fields"]))
