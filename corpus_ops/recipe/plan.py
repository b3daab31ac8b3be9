"""The plan of a recipe."""

import functools
import json
from typing import Any

from corpus_ops.documents import sampling
from corpus_ops.documents.assembly import Assembly
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store import records
from corpus_ops.recipe.migrate import migrate
from corpus_ops.recipe.schema import Recipe


class RecipePlan(Plan):
    recipe: Recipe
    ignored: dict[str, list[str]]
    revisions: dict[str, str]

    @functools.cached_property
    def id(self) -> str:
        content = self.model_dump(
            mode="json",
            exclude={
                "recipe": {
                    "resources": True,
                    "schedule": True,
                    "description": True,
                    "keep": True,
                    "max_shrink": True,
                    "shuffle": {"max_moved"},
                },
                "chunks": True,
                "ignored": True,
                "warnings": True,
                "revisions": True,
            },
        )
        pins = []
        for chunk in self.chunks:
            file = chunk.file
            pins.append(
                (chunk.source, chunk.split, chunk.skipped, chunk.rows, file.identity, file.path, file.pin)
            )
        phases = [p.name for p in self.pipeline.phases if not self.pipeline.nodes[p.stages[0]].optional]
        # A digest sorts the keys of a mapping, and their order can matter, as that of the holdouts does.
        content["recipe"] = json.dumps(content["recipe"])
        return records.digest([content, pins, self.pipeline.docs.splits, phases])[:16]

    @classmethod
    def upgraded(cls, content: dict[str, Any]) -> dict[str, Any]:
        return migrate(content)

    @property
    def pipeline(self) -> Assembly:
        return self._pipeline

    @functools.cached_property
    def _pipeline(self) -> Assembly:
        return Assembly(self.recipe.sources, self.recipe.features, self.recipe.kept, self.pins)

    @property
    def is_sample(self) -> bool:
        return sampling.is_sample(self)

    def setting(self, key: str) -> Any:
        section, _, name = key.partition(".")
        found = getattr(self.recipe, section, None)
        if section == "sources" and name:
            source, _, name = name.rpartition(".")
            found = self.recipe.sources.get(source)
        return getattr(found, name, ...) if name else found
