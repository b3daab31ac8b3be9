"""P3 as a kind of source: folders of configs, whose rows have a prompt and a target."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
from pydantic import AfterValidator, Field

from corpus_ops.documents.planning import Warn
from corpus_ops.engine.chunks import Chunk
from corpus_ops.errors import DataError, RecipeError
from corpus_ops.features.read.kinds import p3_rules as rules
from corpus_ops.features.read.kinds.base import Kind
from corpus_ops.formats.turns import Turns
from corpus_ops.notation import some
from corpus_ops.settings import Settings, Strings
from corpus_ops.sources import Listing

if TYPE_CHECKING:
    from corpus_ops.formats.reader import Block, ReadOptions, Rows

P3_TURNS = Turns(prompt="prompt", completion="completion")  # the fields that `loss: responses` adds


class P3Keys(Settings):
    mixture: Annotated[str | list[str], AfterValidator(rules.check_mixture)] = "neox"
    configs: Strings = []
    cap: Annotated[int, Field(ge=1)] | None = None


class P3(Kind):
    keys = P3Keys
    settings: P3Keys
    reasons = {
        "wrong_answer": "it is a wrong answer to a P3 prompt",
        "no_label": "its P3 answer is hidden",
        "unread": "its file is in a part of P3 that no split takes",
    }

    @property
    def splits(self) -> list[str]:
        return ["train", "evaluation", "validation", "test"]

    @property
    def is_selection(self) -> bool:
        return bool(self.settings.configs)

    def is_read(self, path: str) -> bool:
        route = rules.route(path, self.settings.mixture)
        return bool(route and route.split and self._is_chosen(route.config))

    def meta_of(self, path: str) -> dict[str, str]:
        route = rules.route(path, self.settings.mixture)
        return {"config": route.config, "dataset": route.dataset} if route else {}

    def route(self, source: str, listing: Listing, warn: Warn) -> tuple[list[Chunk], list[str]]:
        routes = {file: rules.route(file.path, self.settings.mixture) for file in listing.files}
        chosen = {file: route for file, route in routes.items() if route and self._is_chosen(route.config)}
        globs, configs = self.settings.configs, {route.config for route in chosen.values()}
        if not chosen:
            wanted = f"a P3 config that matches configs {globs}" if globs else "a P3 config"
            raise RecipeError(
                f"sources.{source}: none of the {len(routes):,} files belongs to {wanted}. "
                "Its url must be the folder that holds the config folders."
            )
        if idle := [glob for glob in globs if not fnmatch.filter(configs, glob)]:
            raise RecipeError(
                f"sources.{source}.configs: {idle[0]} matches no config. Correct it, or remove it."
            )
        if unknown := sorted({route.config for route in chosen.values() if not route.known}):
            warn(
                "unknown_config",
                f"{source}: the train rows of unknown configs go to evaluation: {some(unknown)}",
            )
        chunks = [
            Chunk(
                source=source,
                file=file,
                split=route.split or route.part,
                skipped=None if route.split else "unread",
            )
            for file, route in chosen.items()
        ]
        return chunks, [file.path for file, route in routes.items() if not route]

    def review(self, source: str, chunks: Sequence[Chunk], warn: Warn) -> None:
        for warning in rules.check_copy(source, {chunk.file.path: not chunk.skipped for chunk in chunks}):
            warn("missing_files", warning)

    def _is_chosen(self, config: str) -> bool:
        return any(fnmatch.fnmatchcase(config, glob) for glob in self.settings.configs or ["*"])

    @staticmethod
    def blocks(path: Path, name: str, options: "ReadOptions") -> Iterator["Block"]:
        from corpus_ops.formats.tables import Table, table_blocks

        return table_blocks(Table(path, name), rules.COLUMNS, options)

    @staticmethod
    def parse(block: "Block", options: "ReadOptions", meta: Mapping[str, str]) -> "Rows":
        from corpus_ops.formats.columns import as_bytes
        from corpus_ops.formats.reader import Drop, Notes, Rows
        from corpus_ops.formats.tables import batch_of

        batch = batch_of(block)
        try:
            joined = rules.join_rows({name: as_bytes(batch[name]).to_pylist() for name in batch.schema.names})
        except DataError as error:
            raise DataError(f"{block.name}: {error}") from None
        rows = Rows([], [], None, Notes(row_noun="record", has_schema=True))
        extras = []
        for number, verdict in enumerate(joined, block.first):
            if verdict is rules.Dropped.BAD_ROW:
                rows.notes.add_bad_row(number, "invalid UTF-8 in the prompt or the target")
            elif isinstance(verdict, rules.Dropped):
                rows.notes.drops.append(Drop(number, verdict.value, ""))
            else:
                rows.numbers.append(number)
                prompt, target = verdict
                rows.texts.append(f"{prompt}\n{target}")
                turns = {P3_TURNS.prompt: prompt, P3_TURNS.completion: target} if options.turns else {}
                extras.append(orjson.dumps({**turns, "meta": meta}))
        rows.notes.kept = len(rows.texts)
        rows.extras = extras
        return rows
