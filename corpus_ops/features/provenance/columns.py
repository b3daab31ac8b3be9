"""Joining the pipeline's columns to the rows of the table `documents`, less what a release must not tell."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpus_ops.documents.origin_keys import LAST_ROW, ROW_BITS, OriginKeys, origin_keys
from corpus_ops.documents.side_files import ARROW_TYPES, SideLookup, read_side_files
from corpus_ops.documents.table.writing import Joined
from corpus_ops.engine.execute.work import Work
from corpus_ops.engine.store.receipts import File
from corpus_ops.features.provenance import WITHHELD, ProvenanceParams, TableColumn


class ChunkSides:
    """The side files of one chunk after another. For each role, only the file that was last asked for is open."""

    def __init__(self, params: ProvenanceParams, work: Work, files: ExitStack) -> None:
        self._work = work
        self.files: dict[str, dict[int, File]] = defaultdict(dict)  # by role and chunk
        waiting = {role: iter(own) for role, own in work.inputs.items()}
        for role, chunk in params.sides:
            self.files[role][chunk] = next(waiting[role])
        self._open = {role: files.enter_context(ExitStack()) for role in self.files}
        self._lookups: dict[str, tuple[int, SideLookup]] = {}

    def entries(self, chunk: int, role: str, rows: pa.Array) -> pa.RecordBatch | None:
        """What a side file has for these ascending rows, among entries for other rows. None if it has nothing."""
        file = self.files[role].get(chunk)
        if not file or not len(rows):
            return None
        if role not in self._lookups or self._lookups[role][0] != chunk:
            self._open[role].close()
            self._lookups[role] = chunk, SideLookup(self._work, file, self._open[role])
        return self._lookups[role][1].around(rows[0].as_py(), rows[-1].as_py())

    def entries_across(self, role: str, origins: OriginKeys) -> Iterator[tuple[OriginKeys, pa.RecordBatch]]:
        """As `entries`, for a run of the table's rows that may span many chunks. Each entry comes with its origin."""
        first, last = int(origins[0] >> ROW_BITS), int(origins[-1] >> ROW_BITS)
        files = self.files[role]
        # The chunks in between are wanted whole, and are small enough for that.
        whole = [(chunk, files[chunk]) for chunk in range(first + 1, last) if chunk in files]
        for chunks, batch in read_side_files(self._work, whole):
            yield origin_keys(chunks, batch["row"].to_numpy()), batch
        for chunk in sorted({first, last}):
            rows = origins[origins >> ROW_BITS == chunk] & LAST_ROW
            batch = self.entries(chunk, role, pa.array(rows))
            if batch is not None:
                yield origin_keys(chunk, batch["row"].to_numpy()), batch

    def lists(self, role: str, origins: OriginKeys) -> NDArray[np.bool_]:
        """Which of these rows have an entry."""
        found = [keys for keys, _ in self.entries_across(role, origins)]
        return np.isin(origins, np.concatenate([origins[:0], *found]))


def join_columns(
    params: ProvenanceParams, sides: ChunkSides, origins: OriginKeys, is_written: NDArray[np.bool_]
) -> Joined:
    is_withheld = sides.lists(WITHHELD, origins)
    columns = {}
    for role in dict.fromkeys(column.role for column in params.columns):
        entries = list(sides.entries_across(role, origins))
        places = pc.index_in(origins, pa.array(np.concatenate([origins[:0], *(keys for keys, _ in entries)])))
        for column in params.columns:
            if column.role != role:
                continue
            is_hidden = is_withheld | ~is_written if column.may_quote else is_withheld
            values = _values(column, [batch for _, batch in entries]).take(places)
            if column.uncounted is not None:
                values = values.fill_null(1)
                for mask in column.uncounted:
                    is_hidden = is_hidden | sides.lists(mask, origins)
            columns[column.name] = values.take(pa.array(np.arange(len(origins)), mask=is_hidden))
    return Joined(columns, is_withheld)


def _values(column: TableColumn, batches: list[pa.RecordBatch]) -> pa.Array:
    kind = ARROW_TYPES[column.kind]
    parts = [pa.nulls(0, kind)]
    for batch in batches:
        if column.name in batch.schema.names:
            parts.append(batch[column.name].cast(kind))
        else:
            parts.append(pa.nulls(len(batch), kind))
    values = pa.concat_arrays(parts)
    if column.kind == "number":
        return pc.if_else(pc.is_nan(values), None, values)  # `select` too reads NaN as null.
    return values
