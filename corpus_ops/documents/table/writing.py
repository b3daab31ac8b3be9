"""Writing the table `documents`. Its bytes depend on its rows alone, and not on the workers or their memory.

The source files are divided into *parts* of about a million rows. Workers sort and encode a part each, and the
parent only joins them.
"""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from corpus_ops.documents.origin_keys import LAST_ROW, ROW_BITS, OriginKeys, origin_keys
from corpus_ops.documents.side_files import ARROW_TYPES
from corpus_ops.documents.sides import ColumnKind
from corpus_ops.documents.sorts.bins import Bins
from corpus_ops.documents.sorts.records import Records, join
from corpus_ops.documents.sorts.sorting import Sorter, group_starts
from corpus_ops.documents.table import OWN_COLUMNS, ROWS_BY_FILE, WRITTEN, storable
from corpus_ops.documents.table.phases import OF_A_SPLIT, phase_column
from corpus_ops.engine.execute.tasks import map_tasks
from corpus_ops.formats.parquet_pieces import Joiner, Piece, piece_of

# `key` is the origin. `fate` is 0 for a written row, and else 1 more than the number of its reason.
# `target` is a written row's document, or the key of a duplicate's keeper.
_FATE = np.dtype(
    [
        ("key", "<u8"),
        ("target", "<u8"),
        ("tokens", "<u8"),
        ("times", "<u4"),
        ("fate", "<u2"),
        ("split", "<u2"),
    ]
)
_NOWHERE = np.iinfo(np.int64).max  # the number of a document in a phase that lacks it
_ROWS_AT_ONCE = 1 << 14
_ROWS_IN_A_GROUP = 1 << 17
_BYTES_IN_A_GROUP = 32_000_000
_ROWS_IN_A_PART = 1 << 20


class Joined(NamedTuple):
    """What the pipeline knows of some rows."""

    columns: Mapping[str, pa.Array]
    is_withheld: NDArray[np.bool_]


# It gets the origins of some rows in order, and which of those were written.
Join = Callable[[OriginKeys, NDArray[np.bool_]], Joined]


class TableWriter:
    """Give it the written documents, then the duplicates, then the other drops, and call `write`.

    A row's first fate counts. So a repeated row is `written` if any copy is, and a duplicate keeps its keeper.
    """

    def __init__(
        self,
        files: Sequence[tuple[str, str, int]],
        splits: Sequence[str],
        reasons: Sequence[str],
        scratch: Path,
        memory: int,
        phases: Sequence[str] = (),
    ) -> None:
        """`files` has each source file's source, path and rows. `phases` are splits. `memory` is for each sort."""
        self._phases = {phase: splits.index(phase) for phase in phases}
        self._sources = pa.array([source for source, _, _ in files], pa.string())
        self._paths = pa.array([storable(path) for _, path, _ in files], pa.string())
        self._names = pc.binary_join_element_wise(self._sources, self._paths, "/")
        self._splits, self._fates = list(splits), [WRITTEN, *reasons]
        rows = np.array([rows for _, _, rows in files], np.int64)
        self._parts = (np.cumsum(rows) - rows) // _ROWS_IN_A_PART  # by file
        self._by_part = Bins(_FATE, scratch, memory)
        self._scratch, self._memory = scratch, memory
        self._documents = dict.fromkeys(splits, 0)
        self._has_tokens = False

    def add_written(self, split: str, origins: Records, tokens: ArrayLike | None) -> None:
        """The split's next documents."""
        fates = _fates_of(origins)
        fates["target"] = self._documents[split] + np.arange(len(fates))
        fates["split"], fates["times"] = self._splits.index(split), 1
        if tokens is not None:
            fates["tokens"], self._has_tokens = tokens, True
        self._documents[split] += len(fates)
        self._add(fates)

    def add_duplicates(self, duplicates: Records) -> None:
        fates = _fates_of(duplicates)
        fates["fate"] = self._fates.index("duplicate")
        fates["target"] = origin_keys(duplicates["keeper_file"], duplicates["keeper_row"])
        self._add(fates)

    def add_drops(self, drops: Records) -> None:
        """Their field `reason` is a place in the list of reasons."""
        fates = _fates_of(drops)
        fates["fate"] = drops["reason"].astype(np.uint16) + 1
        self._add(fates)

    def _add(self, fates: Records) -> None:
        self._by_part.add(fates, self._parts[fates["key"] >> ROW_BITS])

    def write(
        self, out: IO[bytes], kinds: Mapping[str, ColumnKind], join_columns: Join | None, workers: int = 1
    ) -> list[int]:
        """Write the file, with the columns `kinds` after its own. Returns the number of rows of each source file."""
        own = dict(OWN_COLUMNS)
        for phase in self._phases:
            for name in OF_A_SPLIT:
                own[phase_column(name, phase)] = "integer"
        schema = pa.schema({name: ARROW_TYPES[kind] for name, kind in {**own, **kinds}.items()})
        self._by_part.flush()
        parts = np.unique(self._parts).tolist()
        joiner, counts = Joiner(out), []
        for piece, own_counts in map_tasks(partial(self._write_part, schema, join_columns), parts, workers):
            joiner.add(piece)
            piece.path.unlink()
            counts += own_counts
        empty = io.BytesIO()
        with _parquet_writer(empty, schema) as writer:
            writer.add_key_value_metadata({ROWS_BY_FILE: json.dumps(counts)})
        joiner.finish(empty.getvalue())
        return counts

    def _write_part(self, schema: pa.Schema, join_columns: Join | None, part: int) -> tuple[Piece, list[int]]:
        """A Parquet file in scratch, and the number of rows of each of the part's source files."""
        sorter = Sorter(_FATE, self._scratch, self._memory)
        for fates in self._by_part.take(part):
            sorter.add(fates)
        blocks: Iterable[Records] = sorter.blocks()
        if self._phases:
            blocks = map(self._with_phases, _in_even_blocks(blocks))

        first, end = self._parts.searchsorted([part, part + 1]).tolist()
        path, counts = self._scratch / f"part-{part}.parquet", np.zeros(end - first, np.int64)
        with path.open("wb") as out, _parquet_writer(out, schema) as writer:
            waiting: list[pa.RecordBatch] = []
            for fates in _in_even_blocks(_one_for_each_row(blocks)):
                np.add.at(counts, (fates["key"] >> ROW_BITS) - first, 1)
                waiting.append(self._rows(fates, schema, join_columns))
                rows, size = sum(map(len, waiting)), sum(batch.nbytes for batch in waiting)
                if rows >= _ROWS_IN_A_GROUP or size >= _BYTES_IN_A_GROUP:
                    writer.write_table(pa.Table.from_batches(waiting))
                    waiting = []
            if waiting:
                writer.write_table(pa.Table.from_batches(waiting))
        return piece_of(path), counts.tolist()

    def _with_phases(self, fates: Records) -> Records:
        """The fates, with the document, the copies and the tokens that each gives to each phase."""
        by_phase = [(f"{name}_by_phase", "<i8", (len(self._phases),)) for name in OF_A_SPLIT]
        wide = np.zeros(len(fates), [*_FATE.descr, *by_phase])
        for name in _FATE.names or ():
            wide[name] = fates[name]
        for place, split in enumerate(self._phases.values()):
            is_in = (fates["fate"] == 0) & (fates["split"] == split)
            wide["document_by_phase"][:, place] = np.where(is_in, fates["target"].astype(np.int64), _NOWHERE)
            wide["times_by_phase"][:, place] = is_in
            wide["tokens_by_phase"][:, place] = np.where(is_in, fates["tokens"], 0)
        return wide

    def _rows(self, fates: Records, schema: pa.Schema, join_columns: Join | None) -> pa.RecordBatch:
        files, rows = fates["key"] >> ROW_BITS, fates["key"] & LAST_ROW
        is_dropped = fates["fate"] != 0
        has_keeper = is_dropped & (fates["target"] != 0)
        columns: dict[str, pa.Array] = {}
        if join_columns:
            joined = join_columns(np.ascontiguousarray(fates["key"]), ~is_dropped)
            has_keeper &= ~joined.is_withheld
            columns.update(joined.columns)

        def if_written(field: str) -> pa.Array:
            return pa.array(fates[field].astype(np.int64), mask=is_dropped)

        columns |= {
            "origin": self._origins(fates["key"]),
            "source": self._sources.take(files),
            "file": self._paths.take(files),
            "row": rows.astype(np.int64),
            "fate": pa.array(self._fates).take(np.ascontiguousarray(fates["fate"])),
            "split": pa.array(self._splits, pa.string()).take(if_written("split")),
            "document": if_written("target"),
            "times": if_written("times"),
            "tokens": if_written("tokens") if self._has_tokens else pa.nulls(len(fates), pa.int64()),
            "keeper": self._origins(fates["target"], ~has_keeper),
        }
        for place, phase in enumerate(self._phases):
            is_absent = fates["times_by_phase"][:, place] == 0
            for name in OF_A_SPLIT:
                columns[phase_column(name, phase)] = pa.array(
                    fates[f"{name}_by_phase"][:, place], mask=is_absent
                )
        return pa.record_batch([columns[name] for name in schema.names], schema=schema)

    def _origins(self, keys: NDArray[np.uint64], is_null: NDArray[np.bool_] | None = None) -> pa.Array:
        names = self._names.take(pa.array(keys >> ROW_BITS, mask=is_null))
        return pc.binary_join_element_wise(
            names, pa.array(keys & LAST_ROW, mask=is_null).cast(pa.string()), ":"
        )


def _parquet_writer(out: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    # Neighbouring rows differ little in these two columns, which then take almost no space.
    encodings = {"origin": "DELTA_BYTE_ARRAY", "row": "DELTA_BINARY_PACKED"}
    in_dictionary = [name for name in schema.names if name not in (*encodings, "document")]
    return pq.ParquetWriter(
        out, schema, compression="zstd", use_dictionary=in_dictionary, column_encoding=encodings
    )


def _fates_of(records: Records) -> Records:
    fates = np.zeros(len(records), _FATE)
    fates["key"] = origin_keys(records["file"], records["row"])
    return fates


def _one_for_each_row(blocks: Iterable[Records]) -> Iterator[Records]:
    """Each row's first fate, with the copies and the tokens of all its fates added up."""
    last: list[Records] = []
    for block in blocks:
        fates = join([*last, block])
        starts = np.flatnonzero(group_starts(fates["key"]))
        firsts = fates.take(starts)
        for field in ("times", "tokens"):
            firsts[field] = np.add.reduceat(fates[field], starts)
        if fates.dtype != _FATE:
            for field in ("times_by_phase", "tokens_by_phase"):
                firsts[field] = np.add.reduceat(fates[field], starts)
            firsts["document_by_phase"] = np.minimum.reduceat(fates["document_by_phase"], starts)
        yield firsts[:-1]
        last = [firsts[-1:]]  # The next block may go on with the same row.
    yield from last


def _in_even_blocks(blocks: Iterable[Records]) -> Iterator[Records]:
    waiting = np.empty(0, _FATE)
    for block in blocks:
        waiting = join([waiting, block]) if len(waiting) else block
        while len(waiting) >= _ROWS_AT_ONCE:
            yield waiting[:_ROWS_AT_ONCE]
            waiting = waiting[_ROWS_AT_ONCE:]
    if len(waiting):
        yield waiting
