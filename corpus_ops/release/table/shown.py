"""The documents of the table's rows, as `show` gives them. They are read in the query's process, within its limits."""

from collections import defaultdict
from typing import Any

from corpus_ops.documents.table import WRITTEN
from corpus_ops.engine.store.references import open_release
from corpus_ops.engine.store.releases import Release
from corpus_ops.errors import OutOfMemoryError
from corpus_ops.notation import show_size
from corpus_ops.release.insight import lookups
from corpus_ops.release.insight.provenance import ProvenanceReader
from corpus_ops.release.table.texts import TEXTS, Row, SampleTexts

_BYTES_IN_A_TOKEN = 4
_COPIES_OF_A_TEXT = 4  # in memory at once: as read, as a string, and twice as JSON


def documents_of(location: str, rows: list[dict[str, Any]], memory: int) -> list[lookups.Answer]:
    release = open_release(location)
    _check_size(release, rows, memory)
    return _documents(release, rows)


def _check_size(release: Release, rows: list[dict[str, Any]], memory: int) -> None:
    """The texts are counted first, so that a request for too many fails at once and says why."""
    size = 0
    for row in rows:
        if row["fate"] == WRITTEN or TEXTS in release.manifest["files"]:
            tokens = (row["tokens"] or 0) // (row["times"] or 1)
            size += row.get("bytes") or tokens * _BYTES_IN_A_TOKEN
    if size * _COPIES_OF_A_TEXT > memory:
        raise OutOfMemoryError(
            f"these documents have {show_size(size)} of text, too much to read in {show_size(memory)} of memory. "
            "Ask for fewer with --limit N or --random N, or raise --memory."
        )


def _documents(release: Release, rows: list[dict[str, Any]]) -> list[lookups.Answer]:
    numbers = defaultdict(list)
    for row in rows:
        if row["fate"] == WRITTEN:
            numbers[row["split"]].append(row["document"])
    traced = {split: iter(lookups.trace_many(release, split, own)) for split, own in numbers.items()}
    texts = SampleTexts(ProvenanceReader(release))
    documents = []
    for row in rows:
        answer = next(traced[row["split"]]) if row["fate"] == WRITTEN else _dropped(row, texts)
        documents.append({**answer, "columns": row})
    return documents


def _dropped(row: Row, texts: SampleTexts) -> lookups.Answer:
    """It has the keys of `trace`, most of them null."""
    answer = {name: row[name] for name in ("origin", "source", "file", "row", "split", "document")}
    answer.update(dict.fromkeys(lookups.OF_A_DOCUMENT))
    if found := texts.of(row):
        answer["url"], answer["text"] = found.url, found.text
    return answer
