"""Finding the files and rows that the entries of `exclude` name, while planning."""

from collections.abc import Collection, Mapping, Sequence

from corpus_ops.documents.exclusions import PIN, Excluded
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.references import REFERENCE
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.plan import find_file
from corpus_ops.errors import RecipeError
from corpus_ops.features.takedown.entries import Exclusion


def pin_exclusions(
    entries: Sequence[Exclusion],
    chunks: Sequence[Chunk],
    ignored: Mapping[str, Sequence[str]],
    replaced: Collection[str],
    planning: Planning,
) -> None:
    """Skip the chunks that are excluded whole, and pin every entry that names a file.

    `ignored` has the listed paths that are no chunks, by source. `replaced` has those of them, as SOURCE/PATH,
    that a Delta table has replaced.
    """
    files = [(chunk.source, chunk.file.path) for chunk in chunks]
    numbers: dict[str, int] = {}
    pinned: dict[str, dict[int | None, Excluded]] = {}
    for entry in _without_ignored(entries, chunks, ignored, replaced):
        if not entry.file:  # A rule names no file.
            continue
        if entry.file not in numbers:
            numbers[entry.file] = find_file(entry.file, files, "exclude: ")
        chunk = chunks[numbers[entry.file]]
        if chunk.skipped == REFERENCE:
            raise RecipeError(
                f"exclude: {chunk.name} is in a reference, which this recipe does not write. Take it down in a "
                "recipe that does."
            )
        pinned.setdefault(chunk.name, {})[entry.row] = Excluded(entry.row, entry.reason, entry.sha256)
        if entry.row is None:
            chunk.skipped = "excluded"
    if pinned:
        planning.pins[PIN] = {name: [list(entry) for entry in own.values()] for name, own in pinned.items()}


def _without_ignored(
    entries: Sequence[Exclusion],
    chunks: Sequence[Chunk],
    ignored: Mapping[str, Sequence[str]],
    replaced: Collection[str],
) -> list[Exclusion]:
    """An entry for a whole file that is ignored anyway has nothing left to do."""
    if not entries:
        return []
    listed = {chunk.name for chunk in chunks} | {chunk.file.path for chunk in chunks}
    unread = {}
    for source, paths in ignored.items():
        for path in paths:
            unread[path] = unread[f"{source}/{path}"] = f"{source}/{path}"
    needed = []
    for entry in entries:
        if entry.file in listed or entry.file not in unread:
            needed.append(entry)
        elif unread[entry.file] in replaced:
            raise RecipeError(
                f"exclude: {entry.file} is no longer part of its Delta table, and its rows may have moved to "
                "another file. Exclude them by a rule or delete them from the table, then remove the entry."
            )
        elif entry.row is not None:
            needed.append(entry)
    return needed
