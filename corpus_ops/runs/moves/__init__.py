"""The guard `shuffle.max_moved`: documents that the last release held out must not change their split.

A document is known by its origin, a row of a file. That names the same document in two releases only if the
file has the same bytes in both, so changed files are not compared. Their documents count as moved only if the
holdout is now drawn in another way. A document that is now dropped has not moved,
and one that leaves train does no harm to the next model.

`counting` finds the moves in the two releases' provenance, and `causes` explains them from their recipes.
"""

import math
from collections.abc import Mapping

from corpus_ops.documents.splits import held_out_of
from corpus_ops.engine.store import Store, paths
from corpus_ops.engine.store.digests import is_intact
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.releases import (
    Manifest,
    Release,
    find_release,
    history,
    latest_id,
    manifest_path,
)
from corpus_ops.errors import DataError
from corpus_ops.notation import show_share
from corpus_ops.recipe.plan import RecipePlan

_ACCEPT = "give one run --set shuffle.max_moved={} (in the web UI, under Set)"


def check(
    store: Store, plan: RecipePlan, manifest: Manifest, files: Mapping[str, File], limit: float, memory: int
) -> list[File]:
    """Raise if the release that is about to be published moves more than `limit` of the held-out documents.

    If files that it has to read are damaged, it returns them instead. Rebuild those, and ask again.
    """
    if plan.is_sample or limit >= 1:
        return []
    last = _last_release(store, plan.name, manifest)
    if not last or not held_out(last.manifest):
        return []
    origins = {split: files[_origins(split)] for split in manifest["splits"]}
    lost = [file for file in origins.values() if not is_intact(store, file)]
    if not lost:
        _check_provenance(last)
        _compare(last, plan, manifest, origins, limit, memory)
    return lost


def _last_release(store: Store, recipe: str, manifest: Manifest) -> Release | None:
    """The release to compare with, if there is one. The recipe's history stands in for a lost latest.json."""
    published = history(store, recipe)
    last_id = latest_id(store, recipe) or next(iter(published), None)
    if not last_id or last_id == manifest["id"]:
        return None
    folder = paths.release_folder(recipe, last_id)
    last = find_release(store, folder)
    is_known_to_hold_out = last_id in published and published[last_id].holds_out
    if not last and (is_known_to_hold_out or held_out(manifest)):
        raise _cannot_tell(f"{store.root}/{manifest_path(folder)}")
    return last


def _cannot_tell(place: str) -> DataError:
    return DataError(
        f"{place} is missing or damaged, so there is no telling whether held-out documents have changed their "
        f"split. Restore the file, or {_ACCEPT.format(1)}."
    )


def _check_provenance(last: Release) -> None:
    for name in ["provenance/index.json", *map(_origins, held_out(last.manifest))]:
        if not is_intact(last.store, last.file(name)):
            raise _cannot_tell(f"{last.location}/{name}")


def _compare(
    last: Release,
    plan: RecipePlan,
    manifest: Manifest,
    origins: Mapping[str, File],
    limit: float,
    memory: int,
) -> None:
    # These import numpy, which a run without held-out documents does not need in this process.
    from corpus_ops.runs.moves.causes import explain, explain_draw
    from corpus_ops.runs.moves.counting import count_moves

    moves = count_moves(last, held_out(last.manifest), manifest, plan.chunks, origins, memory)
    moved = moves.by_splits.total()
    if not moved or moved / moves.compared <= limit:
        total = moves.compared + moves.not_compared
        draw = explain_draw(last.manifest, manifest)
        if draw and (moved + moves.not_compared) / total > limit:
            lines = [
                f"{moves.not_compared:,} of {total:,} held-out documents of the last release are in files that "
                "have changed, and would be drawn anew. Nothing is published, and finished work is kept.",
                *draw,
                f"To accept the move, {_ACCEPT.format(1)}.",
            ]
            raise DataError("\n".join(lines))
        return

    ways = ", ".join(f"{count:,} from {old} to {new}" for (old, new), count in moves.by_splits.most_common())
    enough = math.ceil(100 * moved / moves.compared) / 100
    lines = [
        f"{moved:,} of {moves.compared:,} held-out documents of the last release "
        f"({show_share(moved, moves.compared)}) would change their split, and shuffle.max_moved is {limit:g}: "
        f"{ways}. One of them is {moves.example}. Nothing is published, and finished work is kept.",
        *explain(last.manifest, manifest, moves.sources),
        f"To accept the move, {_ACCEPT.format(f'{enough:g}')}.",
    ]
    raise DataError("\n".join(lines))


def held_out(manifest: Manifest) -> list[str]:
    """The held-out splits that have documents."""
    splits = manifest["splits"]
    return [split for split in held_out_of(manifest) if splits[split]["documents"]]


def _origins(split: str) -> str:
    return f"provenance/{split}.origins"
