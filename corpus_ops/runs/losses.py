"""Checks that stop a run whose sources were misread or have lost their data, though every count adds up."""

from collections import defaultdict
from typing import Any, NamedTuple

from corpus_ops.engine.graph import Graph
from corpus_ops.engine.store import paths
from corpus_ops.engine.store.receipts import Receipt
from corpus_ops.engine.store.releases import find_release, history, latest_id
from corpus_ops.errors import DataError, RecipeError
from corpus_ops.notation import count_of, some
from corpus_ops.recipe.plan import RecipePlan
from corpus_ops.recipe.schema import Recipe
from corpus_ops.release.notices import why_none


class _File(NamedTuple):
    rows: int
    sha256: str


def check_sources(graph: Graph, plan: RecipePlan, planned: float) -> None:
    """Raise if what is built so far must not be published. `planned` is the time of this run's planning."""
    reader = plan.pipeline.docs.as_read
    if not graph.is_complete(reader.stage):
        return
    read: dict[str, dict[str, Receipt]] = defaultdict(dict)
    for number, receipt in graph.receipts(reader).items():
        chunk = plan.chunks[number]
        read[chunk.source][chunk.file.path] = receipt
    for source, receipts in read.items():
        _check_separator(source, receipts)
        if source not in plan.pins.get("split_written", ()):
            _check_archives(source, receipts)
    if plan.is_sample:
        return
    last_sources = _last_sources(graph, plan, planned)
    for source, last in last_sources.items():
        # A release was checked when it was published, and its rows move between files from one to the next.
        if source in read and not plan.recipe.sources[source].release:
            _check_rows(plan, source, last["files"], read[source])
    if graph.is_complete(plan.pipeline.audit.stage):
        audit = graph.require(plan.pipeline.audit)
        for source, own in audit.facts["sources"].items():
            # A run that has no document at all stops with a message of its own.
            if source in read and audit.counts.written and not own["documents"]["written"]:
                _check_loss_is_meant(plan.recipe, source, own["documents"]["dropped"])
            if source in read and source in last_sources:
                _check_texts(plan, source, last_sources[source], own["documents"], read[source])


def _check_separator(source: str, receipts: dict[str, Receipt]) -> None:
    if all(receipt.facts.get("no_separator") and receipt.counts.read == 1 for receipt in receipts.values()):
        raise RecipeError(
            f"sources.{source}.separator occurs in none of the source's files, so each would be one document. "
            "Correct it, or if that is meant, remove it."
        )


def _check_archives(source: str, receipts: dict[str, Receipt]) -> None:
    """Planning checks the names of files. Those of an archive's members show only when it is read."""
    for path, receipt in receipts.items():
        if mixed := receipt.facts.get("mixed_splits"):
            raise RecipeError(
                f"{source}/{path} has members that are named for {mixed}, and all would be trained on. Unpack it, "
                "and give each pattern a source with its own `split`. To train on all, write `split: train` in "
                f"sources.{source}."
            )


def _last_sources(graph: Graph, plan: RecipePlan, planned: float) -> dict[str, dict[str, Any]]:
    """What the newest release that can be read says of each source. One of a later plan is no measure for this run."""
    published = history(graph.store, plan.name)
    for release in filter(None, [latest_id(graph.store, plan.name), *published]):
        if release in published and published[release].planned > planned:
            break
        if last := find_release(graph.store, paths.release_folder(plan.name, release)):
            return dict(last.manifest["sources"])
    return {}


def _check_rows(
    plan: RecipePlan, source: str, last_files: list[dict[str, Any]], receipts: dict[str, Receipt]
) -> None:
    """A file that is cut at a line's end looks whole. Only the last release can tell."""
    now = {path: _File(receipt.counts.read, receipt.facts["sha256"]) for path, receipt in receipts.items()}
    skipped = {chunk.file.path for chunk in plan.chunks if chunk.source == source and chunk.skipped}
    is_selection = plan.recipe.sources[source].rules.is_selection
    before, changed = {}, []
    for file in last_files:
        path = file["path"]
        if path in skipped or (is_selection and path not in now):
            continue
        if path in now and now[path].sha256 == file["sha256"]:
            before[path] = now[path].rows  # only a setting can have changed its count
        else:
            before[path] = file["rows"]
            changed.append(path)

    def check(what: str, rows: int, earlier: int) -> None:
        if earlier and (earlier - rows) / earlier > plan.recipe.max_shrink:
            raise DataError(
                f"{what} has {count_of(rows, 'row')} where the last release had {earlier:,}. {_too_large(plan)}"
            )

    # When a program writes all files anew, rows move between them, and only their sum means anything.
    if len(changed) < len(before) or len(now) == 1:
        for path in changed:
            if path in now:
                check(f"{source}/{path}", now[path].rows, before[path])
    smaller = [path for path in changed if path not in now or now[path].rows < before[path]]
    rows = sum(file.rows for file in now.values())
    check(f"the source {source} (see {some(smaller)})", rows, sum(before.values()))


def _check_texts(
    plan: RecipePlan, source: str, last: dict[str, Any], counts: dict[str, Any], receipts: dict[str, Receipt]
) -> None:
    """A broken export may keep its rows, and have null in place of their texts."""
    digests = {file["sha256"] for file in last["files"]}
    if all(receipt.facts.get("sha256") in digests for receipt in receipts.values()):
        return
    empty_before, empty_now = last["documents"]["dropped"].get("empty", 0), counts["dropped"].get("empty", 0)
    before, now = last["documents"]["read"] - empty_before, counts["read"] - empty_now
    if min(before - now, empty_now - empty_before) > plan.recipe.max_shrink * before:
        raise DataError(
            f"the source {source} has {count_of(now, 'row')} with text where the last release had {before:,}. "
            f"{_too_large(plan)}"
        )


def _too_large(plan: RecipePlan) -> str:
    return (
        f"That is a larger loss than max_shrink ({plan.recipe.max_shrink:g}) allows. Restore the data, or if the "
        "rows are meant to go, set max_shrink=1 for one run (with --set, or under Set in the web UI)."
    )


def _check_loss_is_meant(recipe: Recipe, name: str, dropped: dict[str, int]) -> None:
    """For a source that gives no document. That is right only if the recipe asks for it, or allows it."""
    source = recipe.sources[name]
    if "empty" in source.allow or source.weight == 0:
        return
    meant = dropped.get("excluded", 0)
    if recipe.mix:  # A mix stops by itself if a share cannot be met.
        meant += dropped.get("sampled_out", 0)
    if recipe.dedup:
        max_loss = recipe.dedup.max_loss if source.max_loss is None else source.max_loss
        if max_loss == 1:
            meant += dropped.get("duplicate", 0)
    # One excluded row does not excuse a setting that took all the others.
    if meant and 2 * meant >= sum(dropped.values()):
        return
    advice = "Correct its settings or remove it."
    for number, rule in enumerate(recipe.select):
        if rule.top and "source" not in rule.per and rule.reason in dropped:
            advice = f"To keep the best of each source, add `per: source` to select.{number}."
    raise DataError(
        f"the source {name} gives no document ({why_none(dropped)}). {advice} "
        f"To publish without it, add empty to sources.{name}.allow."
    )
