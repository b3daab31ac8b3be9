"""A plan: a recipe with every file that it reads pinned, saved for all tasks to share."""

import difflib
import functools
from collections.abc import Sequence
from typing import Any, Self

from pydantic import ConfigDict, Field

from corpus_ops.engine.chunks import Chunk, DamagedPlanError, SavedChunks, mean_size, save_pages
from corpus_ops.engine.pipeline import Pipeline
from corpus_ops.engine.store import Store, records
from corpus_ops.engine.store.receipts import File
from corpus_ops.errors import RecipeError
from corpus_ops.notation import some
from corpus_ops.settings import Stable


class LastPlan(records.Record):
    """Which of a recipe's saved plans is the newest."""

    plan: str
    planned: float


class Plan(records.Record, Stable):
    """The part of a plan that the engine needs. The subclass in the package `recipe` adds the recipe itself."""

    model_config = ConfigDict(extra="allow")

    # Raise the format when the recipe's keys or the features' pins change their meaning.
    format: int = 2
    # An earlier version saved this plan. Only its downloads are still of use.
    is_outdated: bool = Field(default=False, exclude=True)
    name: str
    chunks: Sequence[Chunk]
    assets: dict[str, File]
    warnings: list[records.Notice] = []
    read_releases: list[str] = []  # the ids of the releases that are its sources, which `gc` must leave

    @functools.cached_property
    def id(self) -> str:
        """Equal for two plans that build the same thing, so that range runs can wait for each other."""
        raise NotImplementedError

    @property
    def pipeline(self) -> Pipeline:
        raise NotImplementedError

    def setting(self, key: str) -> Any:
        """The recipe's value at a dotted key, or Ellipsis if there is no such key."""
        raise NotImplementedError

    @property
    def pins(self) -> dict[str, Any]:
        """What features found out while planning, as JSON."""
        return self.model_extra or {}

    def size_of(self, chunk: int) -> int:
        """The size of a chunk's file. If that is not known, the mean size of the other files."""
        size = self.chunks[chunk].file.size
        return self._mean_size if size is None else size

    @functools.cached_property
    def _mean_size(self) -> int:
        return mean_size(self.chunks)

    @property
    def files(self) -> list[File]:
        return list(self.assets.values())

    def save(self, store: Store, planned: float) -> None:
        stem = f"{self.name}/plans/{self.id}"
        content = {
            **self.model_dump(mode="json", exclude={"chunks"}),
            "format": self.format,
            **save_pages(store, stem, self.chunks),
        }
        records.write(store, f"{stem}.json", content)
        last = last_plan_id(store, self.name)
        if not last or last.planned <= planned:
            records.save(store, f"{self.name}/state/last-plan.json", LastPlan(plan=self.id, planned=planned))

    @classmethod
    def open(cls, store: Store, name: str, plan_id: str) -> Self | None:
        """A saved plan, whose chunks are read when they are asked for. None if it is missing or damaged."""
        stem = f"{name}/plans/{plan_id}"
        current = cls.model_fields["format"].default
        content = records.read(store, f"{stem}.json", current)
        if content is None:
            return None
        if content["format"] < current:
            content = {**cls.upgraded(content), "is_outdated": True}
        count = content.pop("chunk_count", len(content["chunks"]))
        spans = content.pop("page_spans", [])
        plan = cls.model_validate(content)
        plan.chunks = SavedChunks(store, stem, plan.chunks, count, spans)
        vars(plan)["id"] = plan_id  # A later version might compute another id.
        return plan

    @classmethod
    def find(cls, store: Store, name: str, plan_id: str) -> Self | None:
        """A saved plan with all its chunks. None if any part of it is missing or damaged."""
        plan = cls.open(store, name, plan_id)
        if plan:
            try:
                plan.chunks = list(plan.chunks)
            except DamagedPlanError:
                return None
        return plan

    @classmethod
    def upgraded(cls, content: dict[str, Any]) -> dict[str, Any]:
        """The content of a plan that an earlier version saved, in today's form."""
        raise NotImplementedError

    @classmethod
    def last(cls, store: Store, name: str) -> Self | None:
        last = last_plan_id(store, name)
        return cls.find(store, name, last.plan) if last else None


def find_file(reference: str, files: Sequence[tuple[str, str]], setting: str = "") -> int:
    """The position of SOURCE/PATH among (source, path) pairs, or of PATH where that is unique."""
    names = [f"{source}/{path}" for source, path in files]
    if reference in names:
        return names.index(reference)
    matches = [number for number, (_, path) in enumerate(files) if path == reference]
    if len(matches) == 1:
        return matches[0]
    if matches:
        options = some([names[number] for number in matches])
        raise RecipeError(f"{setting}{reference} is in several sources. Write one of: {options}.")
    nearest = difflib.get_close_matches(reference, names, 1, 0)[0]
    raise RecipeError(
        f"{setting}{reference} is not one of the source files. Write SOURCE/PATH, such as {nearest}."
    )


def last_plan_id(store: Store, name: str) -> LastPlan | None:
    return records.load(store, f"{name}/state/last-plan.json", LastPlan)


def recipes_in_store(store: Store) -> list[str]:
    """The names of the recipes that have been planned in this store."""
    return [name for name in store.names("") if name != "_store" and store.names(f"{name}/plans")]
