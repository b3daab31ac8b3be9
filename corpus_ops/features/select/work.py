"""Applying the rules of `select` to the columns of the whole corpus, and writing each chunk's side files."""

import io
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpus_ops.documents.groups.marks import IS_LEFT_OUT
from corpus_ops.documents.queries import quoted, tables
from corpus_ops.documents.queries.connection import Connection, blaming, connect_for, pattern_for
from corpus_ops.documents.queries.tables import CHUNK
from corpus_ops.documents.side_files import MASK_SCHEMA, write_side_file
from corpus_ops.documents.sides import COLUMNS, MASK, files_by_chunk
from corpus_ops.documents.table import storable
from corpus_ops.engine.execute.tasks import map_tasks, runs_of, workers_within
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.engine.store.receipts import Counts
from corpus_ops.features.select import CUTOFF, ENTRY, SelectParams
from corpus_ops.features.select.rules import MISSING, RuleParams
from corpus_ops.features.select.verdicts import Judge
from corpus_ops.formats.parquet_pieces import Joiner, Piece, piece_of

Amounts = dict[str, dict[str, int]]  # by source: `documents` and `bytes`

_SOURCE = "__source"  # the source's number
_ROW_GROUP = 8_000_000  # bytes
_PROCESS = 200_000_000  # bytes for the parent or a worker
# A worker takes side files of about this many bytes at a time. Opening one costs as much as reading some thousands.
_READ_AT_ONCE, _OPENING = 8_000_000, 10_000


class _Drops(NamedTuple):
    """Some of one chunk's dropped rows, as its two side files have them."""

    chunk: int
    mask: pa.RecordBatch
    columns: pa.RecordBatch


def select(params: SelectParams, work: Work) -> Outcome:
    sources = list(dict.fromkeys(chunk.source for _, chunk in params.chunks))
    path = _write_columns(params, sources, work)
    with connect_for(work, files=[path]) as connection:
        selection = _Selection(connection, params, sources, path)
        facts = []
        for number in range(len(params.rules)):
            with blaming(f"select.{number}"):
                facts.append(selection.apply(number))
        dropped = _write_drops(selection.drops(), work)
    read, written = _documents_in(facts[0]["before"]), _documents_in(facts[-1]["after"])
    return Outcome(counts=Counts(read=read, written=written, dropped=dropped), facts={"rules": facts})


def _documents_in(amounts: Amounts) -> int:
    return sum(own["documents"] for own in amounts.values())


def _write_columns(params: SelectParams, sources: list[str], work: Work) -> Path:
    """All documents' columns as one file in scratch. Writing it takes a fraction of the time of filling a table."""
    path, inputs = work.scratch / "columns.parquet", files_by_chunk(work, params.owners)
    schema = tables.corpus_schema(params.columns).append(pa.field(_SOURCE, pa.uint32()))
    names = dict(params.chunks)
    sizes = {}
    for chunk, own in inputs.items():
        if chunk in names:
            sizes[chunk] = sum(file.size + _OPENING for files in own.values() for file in files)

    def write_piece(chunks: list[int]) -> Piece:
        piece = path.with_name(f"columns-{chunks[0]}.parquet")
        with _parquet_writer(piece, schema) as writer:
            waiting, size = [], 0
            for chunk in chunks:
                source = sources.index(names[chunk].source)
                for batch in tables.chunk_batches(work, names[chunk], params.columns, inputs[chunk]):
                    numbers = [np.full(len(batch), number, np.uint32) for number in (chunk, source)]
                    waiting.append(pa.record_batch([*batch.columns, *numbers], schema=schema))
                    size += batch.nbytes
                    if size >= _ROW_GROUP:
                        writer.write_table(pa.Table.from_batches(waiting))
                        waiting, size = [], 0
            if waiting:
                writer.write_table(pa.Table.from_batches(waiting))
        return piece_of(piece)

    runs, done, total = runs_of(sizes, _READ_AT_ONCE), 0, sum(sizes.values())
    workers = workers_within(work, _PROCESS)
    with path.open("wb") as out:
        joiner = Joiner(out)
        for run, piece in zip(runs, map_tasks(write_piece, runs, workers), strict=True):
            joiner.add(piece)
            piece.path.unlink()
            done += sum(sizes[chunk] for chunk in run)
            work.progress(done, total)
        empty = io.BytesIO()
        _parquet_writer(empty, schema).close()
        joiner.finish(empty.getvalue())
    return path


def _parquet_writer(out: Path | IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    repetitive = [field.name for field in schema if field.type == pa.string()] + [CHUNK, _SOURCE]
    return pq.ParquetWriter(
        out, schema, compression="none", use_dictionary=repetitive, write_statistics=False
    )


def _write_drops(drops: Iterator[_Drops], work: Work) -> dict[str, int]:
    """Returns how many documents each reason dropped."""
    dropped: Counter[str] = Counter()
    for chunk, pieces in itertools.groupby(drops, lambda piece: piece.chunk):
        with (
            write_side_file(work, f"{MASK}-{chunk}") as mask,
            write_side_file(work, f"{COLUMNS}-{chunk}") as columns,
        ):
            for piece in pieces:
                mask.add(piece.mask)
                columns.add(piece.columns)
                for entry in piece.mask["reason"].value_counts().to_pylist():
                    dropped[entry["values"]] += entry["counts"]
    return dict(sorted(dropped.items()))


class _Selection:
    """Rule N reads `documents_N`, and leaves the view `drops_N` and the table that the next rule reads."""

    def __init__(self, connection: Connection, params: SelectParams, sources: list[str], path: Path) -> None:
        self._connection, self._params, self._sources = connection, params, sources
        connection.read_parquet(pattern_for(path), hive_partitioning=False).create_view("documents_0")
        numbers = pa.array([number for number, _ in params.chunks], pa.uint32())
        names = pa.array(
            [storable(f"{chunk.source}/{chunk.file}") for _, chunk in params.chunks], pa.string()
        )
        chunks = pa.record_batch({"__number": numbers, "__name": names})
        tables.load(connection, "chunks", chunks.schema, [chunks])

    def apply(self, number: int) -> dict[str, Any]:
        """Apply one rule, and return what the report says of it."""
        connection, rule = self._connection, self._params.rules[number]
        judge = Judge(connection, self._params, number, self._applies(rule))
        rows, is_missing, fails, cutoff, detail = judge.verdicts()
        goes = f"({fails}) is true"
        if not rule.keeps_missing:
            goes = f"(({is_missing}) or ({fails})) is true"

        # The reasons are numbered as the rules are, and MISSING comes after them.
        connection.execute(f"""
            create view drops_{number} as
            select {CHUNK} as chunk, row, {number}::utinyint as entry,
                if({is_missing}, {len(self._params.rules)}, {number})::utinyint as reason,
                if({is_missing}, null, {cutoff})::double as cutoff,
                if({is_missing}, {judge.missing_detail()}, {detail})::varchar as detail
            from {rows} where {goes}
        """)
        facts = self._count(rows, goes, is_missing)
        facts.update(columns=rule.columns, keeps_missing=rule.keeps_missing)
        if rule.kind == "top":
            facts.update(judge.report())
        if number + 1 < len(self._params.rules):
            own = ", ".join(map(quoted, connection.view("documents_0").columns))
            connection.execute(
                f"create table documents_{number + 1} as select {own} from {rows} where not ({goes})"
            )
        return facts

    def drops(self) -> Iterator[_Drops]:
        """What all rules dropped, in the order of the chunks and their rows."""
        rules = self._params.rules
        reasons = pa.array([*(rule.reason for rule in rules), MISSING], pa.string())
        views = " union all ".join(f"from drops_{number}" for number in range(len(rules)))
        for batch in tables.query_batches(self._connection, f"from ({views}) order by chunk, row"):
            rows = batch["row"].cast(pa.uint64())
            files = np.zeros(len(batch), np.uint32)
            details = batch["detail"].cast(pa.binary())
            mask = pa.record_batch([files, rows, reasons.take(batch["reason"]), details], schema=MASK_SCHEMA)
            columns = pa.record_batch({"row": rows, ENTRY: batch["entry"], CUTOFF: batch["cutoff"]})
            chunks, starts, counts = np.unique(
                batch["chunk"].to_numpy(), return_index=True, return_counts=True
            )
            for chunk, start, count in zip(chunks.tolist(), starts.tolist(), counts.tolist(), strict=True):
                yield _Drops(chunk, mask.slice(start, count), columns.slice(start, count))

    def _count(self, rows: str, goes: str, is_missing: str) -> dict[str, Any]:
        """By source: what comes before the rule, what it leaves, and the documents without a value."""
        query = f"""
            select {_SOURCE}, {goes}, ({is_missing}) is true, count(*), sum(bytes)
            from {rows} group by all order by all
        """
        before: Amounts = {}
        after: Amounts = {}
        missing: Counter[str] = Counter()
        for number, is_dropped, lacks_value, documents, size in self._connection.execute(query).fetchall():
            source = self._sources[number]
            _add(before, source, documents, size)
            if is_dropped:
                _add(after, source, 0, 0)
            else:
                _add(after, source, documents, size)
            if lacks_value:
                missing[source] += documents
        return {"before": before, "after": after, "missing": dict(missing)}

    def _applies(self, rule: RuleParams) -> str:
        """SQL that is true for the documents that the rule judges."""
        if IS_LEFT_OUT in self._params.columns and rule.kind != "where":
            # A document that no release will have must not take the place of another.
            return f"({self._in_sources(rule)} and not {IS_LEFT_OUT})"
        return self._in_sources(rule)

    def _in_sources(self, rule: RuleParams) -> str:
        numbers = [str(number) for number, name in enumerate(self._sources) if name in rule.sources]
        if len(numbers) == len(self._sources):
            return "true"
        return f"{_SOURCE} in ({', '.join(numbers)})" if numbers else "false"


def _add(amounts: Amounts, source: str, documents: int, size: int) -> None:
    own = amounts.setdefault(source, {"documents": 0, "bytes": 0})
    own["documents"] += documents
    own["bytes"] += size
