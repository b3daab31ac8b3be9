"""A sample's `texts.parquet`: every document as it was read, and as each step that changed it left it.

A document that a takedown matches has no row.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from corpus_ops.documents import shards
from corpus_ops.documents.docs import AS_READ, VERSIONS
from corpus_ops.documents.origin_keys import origin_keys
from corpus_ops.documents.reader import cut_spans_out
from corpus_ops.documents.shards import Documents
from corpus_ops.documents.side_files import read_side_file
from corpus_ops.documents.sides import EDITS
from corpus_ops.documents.table import TEXTS_FILE
from corpus_ops.engine.execute.work import Work
from corpus_ops.features.provenance import WITHHELD, ProvenanceParams
from corpus_ops.features.provenance.columns import ChunkSides
from corpus_ops.formats.fields import url_in

_CHANGE = pa.struct({"step": pa.string(), "text": pa.large_string()})
_SCHEMA = pa.schema(
    {
        "chunk": pa.int64(),
        "row": pa.int64(),
        "url": pa.string(),
        "text": pa.large_string(),
        "changes": pa.list_(_CHANGE),
    }
)
_ROWS_IN_A_GROUP = 64  # Few, so that one document can be read without many others.


def write_texts(params: ProvenanceParams, sides: ChunkSides, work: Work) -> None:
    with (
        work.create(TEXTS_FILE) as out,
        pq.ParquetWriter(
            out, _SCHEMA, compression="zstd", use_dictionary=False, write_statistics=["chunk", "row"]
        ) as writer,
    ):
        waiting = []
        for document in _documents(params, sides, work):
            waiting.append(document)
            if len(waiting) == _ROWS_IN_A_GROUP:
                writer.write_table(pa.Table.from_pylist(waiting, _SCHEMA))
                waiting = []
        if waiting:
            writer.write_table(pa.Table.from_pylist(waiting, _SCHEMA))


def _documents(params: ProvenanceParams, sides: ChunkSides, work: Work) -> Iterator[dict[str, Any]]:
    for chunk, file in sides.files[AS_READ].items():
        for batch in read_side_file(work, file):
            batch = batch.filter(~sides.lists(WITHHELD, origin_keys(chunk, batch["row"].to_numpy())))
            if not len(batch):
                continue
            changes = _changes(params, sides, chunk, batch)
            fields = shards.fields_as_json(batch).to_pylist()
            for row, text, own in zip(batch["row"].to_pylist(), shards.texts(batch), fields, strict=True):
                yield {"chunk": chunk, "row": row, "url": _url(own), "text": text, "changes": changes[row]}


def _changes(
    params: ProvenanceParams, sides: ChunkSides, chunk: int, batch: Documents
) -> dict[int, list[dict[str, str]]]:
    """By row, each step that changed the text, with the text that it left."""
    changes = defaultdict(list)
    versions = sides.entries(chunk, VERSIONS, batch["row"])
    if versions is not None:
        for version in versions.to_pylist():
            changes[version.pop("row")].append(version)
    edits = sides.entries(chunk, EDITS, batch["row"])
    if edits is None:
        return changes
    rows = batch["row"].to_pylist()
    cleaned = []
    for row, text in zip(rows, shards.texts(batch), strict=True):
        cleaned.append(changes[row][-1]["text"] if changes[row] else text)
    cut = cut_spans_out(shards.replaced(batch, "text", pa.array(cleaned, pa.large_string())), edits)
    for row, before, after in zip(rows, cleaned, shards.texts(cut), strict=True):
        if after != before:
            changes[row].append({"step": params.edited_by, "text": after})
    return changes


def _url(fields: bytes) -> str | None:
    try:
        return url_in(orjson.loads(fields))
    except orjson.JSONDecodeError:  # The readers accept more than strict JSON, such as NaN.
        return None
