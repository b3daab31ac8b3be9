"""Rank: put the documents in the order of `dedup.prefer`, so that the best copy is the one that comes first."""

from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa

from corpus_ops.documents.queries import tables
from corpus_ops.documents.queries.connection import connect_for
from corpus_ops.documents.sorts.records import RecordWriter
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.errors import DataError
from corpus_ops.features.dedup.files import POSITION
from corpus_ops.features.dedup.params import ORDER, RankParams
from corpus_ops.notation import count_of

# A text value, with an HTTP date rewritten so that its characters sort as the dates do.
_SORTABLE_TEXT = (
    "coalesce(strftime(try_strptime(value, '%a, %d %b %Y %H:%M:%S GMT'), '%Y-%m-%dT%H:%M:%SZ'), value)"
)


def rank(params: RankParams, work: Work) -> Outcome:
    schema = pa.schema(
        {
            "tier": pa.uint8(),
            "value": tables.chunk_schema({params.column: params.kind}).field(params.column).type,
            "position": pa.int64(),
        }
    )
    with connect_for(work) as connection, work.create(ORDER) as file:
        tables.load(connection, "documents", schema, _rows(params, work, schema))
        ((documents, with_value),) = connection.sql("select count(*), count(value) from documents").fetchall()
        if documents and not with_value:
            raise DataError(
                f"dedup.prefer: the column {params.column} has no value for any of "
                f"{count_of(documents, 'document')}. If the value is in a field, add "
                f"`annotate: {{{params.column}: {{field: PATH}}}}`. Otherwise name another column."
            )
        writer = RecordWriter(file, POSITION)
        for start in range(0, params.references, 1 << 20):  # References come first, as they are.
            writer.add(np.arange(start, min(start + (1 << 20), params.references), dtype=POSITION))
        order = "value"
        if params.kind == "text":
            _warn_of_other_dates(connection, params, work)
            order = _SORTABLE_TEXT
        query = f"select position from documents order by tier, {order} desc nulls last, position"
        for batch in tables.query_batches(connection, query):
            writer.add(batch["position"].to_numpy())
        writer.flush()
    return Outcome()


def _warn_of_other_dates(connection: duckdb.DuckDBPyConnection, params: RankParams, work: Work) -> None:
    """A value looks like a date if it has a year and another number. It sorts well only if the year comes first."""
    ((count,),) = connection.sql(
        "select count(*) from documents where regexp_matches(value, '[0-9][^0-9]+(19|20)[0-9][0-9]') "
        f"and not regexp_matches({_SORTABLE_TEXT}, '^[0-9]{{4}}')"
    ).fetchall()
    if count:
        work.warn(
            "prefer_as_text",
            f"dedup.prefer: {params.column} is compared by its characters, and in {count_of(count, 'document')} it "
            "looks like a date that does not start with its year. Give dates in the form 2026-01-31, or an older "
            "copy may stay.",
        )


def _rows(params: RankParams, work: Work, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    names = {chunk.number: chunk.name for chunk in params.chunks}
    tiers = {chunk.number: chunk.tier for chunk in params.chunks}
    next_positions = {chunk.number: chunk.first for chunk in params.chunks}
    for batch in tables.corpus_batches(work, params.owners, names, {params.column: params.kind}):
        number = batch[tables.CHUNK][0].as_py()
        positions = np.arange(len(batch), dtype=POSITION) + next_positions[number]
        next_positions[number] += len(batch)
        columns = [np.full(len(batch), tiers[number], np.uint8), batch[params.column], positions]
        yield pa.record_batch(columns, schema=schema)
