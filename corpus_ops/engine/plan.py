"""A plan: a recipe with every source file, the tokenizer and the filters pinned, saved for all tasks to share."""

import functools
from typing import Literal

from pydantic import BaseModel

from corpus_ops.engine import records
from corpus_ops.engine.phases import phases
from corpus_ops.engine.store import Store
from corpus_ops.errors import CorpusError
from corpus_ops.recipe import Recipe
from corpus_ops.sources import SourceFile
from corpus_ops.stages.base import File
from corpus_ops.stages.filters import Filter
from corpus_ops.text.tokenizer import TokenizerFacts


class Chunk(BaseModel):
    source: str
    file: SourceFile
    split: str
    skipped: Literal["excluded", "unread"] | None = None
    exclusions: dict[int, str] = {}  # reason by row; row 0 is the whole file
    confirmed: dict[int, str] = {}  # by excluded row, the file's digest if the entry gives it
    drop_list: File | None = None
    p3: tuple[str, str] | None = None  # config and data set

    @property
    def name(self) -> str:
        return f"{self.source}/{self.file.path}"


class Plan(records.Record):
    name: str
    recipe: Recipe
    chunks: list[Chunk]
    ignored: dict[str, list[str]]
    revisions: dict[str, str]
    tokenizer: TokenizerFacts | None
    assets: dict[str, File]  # tokenizer, punkt
    filters: tuple[Filter, ...]

    @functools.cached_property
    def id(self) -> str:
        """Equal for two plans that build the same thing, so that range runs can wait for each other."""
        content = self.model_dump(
            mode="json",
            exclude={
                "recipe": {"resources", "schedule", "description", "keep", "max_shrink"},
                "chunks": {"__all__": {"file"}},
                "ignored": True,
                "revisions": True,
            },
        )
        pins = [(chunk.file.identity, chunk.file.path, chunk.file.pin) for chunk in self.chunks]
        return records.digest([content, pins, self.recipe.splits, [p.name for p in phases(self.recipe)]])[:16]


class LastPlan(records.Record):
    plan: str
    planned: float


def save_plan(store: Store, plan: Plan, planned: float) -> None:
    records.save(store, f"{plan.name}/plans/{plan.id}.json", plan)
    last = last_plan_id(store, plan.name)
    if not last or last.planned <= planned:
        records.save(store, f"{plan.name}/state/last-plan.json", LastPlan(plan=plan.id, planned=planned))


def last_plan_id(store: Store, name: str) -> LastPlan | None:
    return records.load(store, f"{name}/state/last-plan.json", LastPlan)


def find_plan(store: Store, name: str, plan_id: str) -> Plan | None:
    return records.load(store, f"{name}/plans/{plan_id}.json", Plan)


def load_plan(store: Store, name: str, plan_id: str) -> Plan:
    if plan := find_plan(store, name, plan_id):
        return plan
    raise CorpusError(
        f"the plan of this run is not in {store.root}/{name}/plans. Check that every machine has the same "
        "CORPUS_OPS_ROOT, then start a new run."
    )


def last_plan(store: Store, name: str) -> Plan | None:
    last = last_plan_id(store, name)
    return find_plan(store, name, last.plan) if last else None


def recipes_in_store(store: Store) -> list[str]:
    return [name for name in store.names("") if name != "_store" and store.names(f"{name}/plans")]
