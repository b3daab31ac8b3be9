"""Downloading again the files whose server cannot say whether they have changed.

Their pins get a mark, which moves on once a plan has been published. So each run after a release fetches them
again, while a run that repeats or continues an unpublished plan keeps what that plan downloaded. Later stages
are keyed by the downloaded bytes, and are built again only if those differ.
"""

from collections.abc import Sequence
from dataclasses import replace

from corpus_ops.documents.planning import Planning
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.store import Store
from corpus_ops.engine.store.releases import history
from corpus_ops.recipe.plan import RecipePlan


def mark_unversioned(chunks: Sequence[Chunk], name: str, planning: Planning) -> None:
    """Add the recipe's present mark to the pin of each remote file that has no version."""
    unversioned = [
        chunk for chunk in chunks if chunk.file.remote and chunk.file.pin and not chunk.file.versioned
    ]
    if not unversioned:
        return
    mark = _mark(planning.destination, name)
    planning.pins["refresh"] = mark
    if mark:
        for chunk in unversioned:
            chunk.file = replace(chunk.file, pin=f"{chunk.file.pin} refresh:{mark}")


def _mark(store: Store, name: str) -> str:
    last = RecipePlan.last(store, name)
    if last is None:
        return name  # Another recipe's copy of the file may be of any age, so this recipe gets its own.
    if "refresh" not in last.pins:
        return ""  # No mark leaves the pins as the last plan had them.
    if any(published.plan == last.id for published in history(store, name).values()):
        return last.id
    return str(last.pins["refresh"])
