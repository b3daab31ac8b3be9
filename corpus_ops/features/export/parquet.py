"""Exported text as Parquet."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpus_ops.documents import shards
from corpus_ops.documents.reader import text_frames
from corpus_ops.documents.shards import Documents
from corpus_ops.documents.sizing import rebatch
from corpus_ops.engine.execute.work import Work
from corpus_ops.features.export import ExportParams
from corpus_ops.features.export.fields import (
    JSON,
    Render,
    names_of,
    other_fields,
    own_fields,
    renamed,
    strings,
)
from corpus_ops.formats.tables import packed_fields

_ROW_GROUP = 8 << 20


def renderer(params: ExportParams, work: Work) -> Render:
    """Its rows have `text`, then `meta` as JSON or `fields` as a struct, and then `columns` if there are any."""
    fields_type = None if any(params.replacements) else _common_type(work)

    def render(batch: Documents, replacements: list[str | None]) -> Documents:
        rows = {"text": batch["text"]}
        if fields_type is None:
            packed = other_fields(batch, replacements)
            is_bare = [_has_only_meta(fields) for fields in packed]
            rows["meta"] = strings(map(_meta, packed, is_bare))
            rows["is_bare"] = pa.array(is_bare, pa.bool_())  # `write` moves it into the file's metadata.
        else:
            fields = pa.RecordBatch.from_struct_array(_widened(batch["fields"], fields_type))
            fields = fields.rename_columns(renamed(fields.schema.names, own_fields(params)))
            rows["fields"] = fields.to_struct_array()
        if params.columns:
            rows["columns"] = batch["columns"]
        return pa.record_batch(rows)

    return render


def extend(rows: Documents, name: str, values: pa.Array) -> Documents:
    return rows.append_column(name, values)


def _common_type(work: Work) -> pa.StructType | None:
    """The type that holds the fields of all rows, or None if there is none. An archive may have several tables."""
    kinds: dict[pa.StructType, None] = {}
    for frame in text_frames(work):
        kind = shards.decode(frame)["fields"].type
        if not pa.types.is_struct(kind):
            return None
        kinds[kind] = None
    if len(kinds) < 2:
        return next(iter(kinds), None)
    try:
        schema = pa.unify_schemas([pa.schema(kind) for kind in kinds])
        united = pa.struct([_optional(field) for field in schema])
        for kind in kinds:
            # This raises if one of the types cannot be converted.
            _widened(pa.array([], kind), united)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        work.warn(
            "mixed_columns", f"a file's tables disagree, so their columns are exported as JSON: {error}"
        )
        return None
    return united


def _optional(field: pa.Field) -> pa.Field:
    """The same field, in which every value at any depth may be null."""
    if pa.types.is_struct(field.type):
        return pa.field(field.name, pa.struct([_optional(inner) for inner in field.type]))
    return pa.field(field.name, field.type)


def _widened(fields: pa.StructArray, kind: pa.StructType) -> pa.StructArray:
    """The rows as `kind`, with null in the fields that they lack."""
    if fields.type == kind:
        return fields
    present = dict(zip(fields.type.names, fields.flatten(), strict=True))
    arrays = []
    for field in kind:
        values = present.get(field.name, pa.nulls(len(fields)))
        arrays.append(values.cast(field.type))
    return pa.StructArray.from_arrays(arrays, fields=list(kind))


def _has_only_meta(fields: bytes) -> bool:
    return fields.startswith(b'{"meta":') and len(names_of(fields)) == 1


def _meta(fields: bytes, is_bare: bool) -> bytes:
    """The other fields as one JSON value: `meta` itself, where that is all there is."""
    return fields[len(b'{"meta":') : -1] if is_bare else fields


def write(batches: Iterable[Documents], out: IO[bytes], work: Work) -> int:
    flags = []

    def columns_of(batch: Documents) -> Documents:
        if "is_bare" in batch.schema.names:
            flags.append(batch["is_bare"].to_numpy(zero_copy_only=False))
            batch = batch.drop_columns("is_bare")
        return _flatten(batch)

    groups = map(columns_of, rebatch(batches, _ROW_GROUP))
    first = next(groups)
    count = 0
    with pq.ParquetWriter(out, first.schema, compression="zstd", write_page_checksum=True) as writer:
        for group in itertools.chain([first], groups):
            writer.write_batch(group, row_group_size=len(group))
            count += len(group)
        if flags:
            writer.add_key_value_metadata(packed_fields.metadata_for(np.concatenate(flags)))
    return count


def _flatten(batch: Documents) -> Documents:
    """With the members of the structs `fields` and `columns` in their place."""
    schema, arrays = [], []
    for field in batch.schema:
        if field.name in ("fields", "columns"):
            members = pa.RecordBatch.from_struct_array(batch[field.name])
            schema += members.schema
            arrays += members.columns
        else:
            schema.append(field)
            arrays.append(batch[field.name])
    return pa.record_batch(arrays, schema=pa.schema(schema))


def read(file: IO[bytes], fault: Exception, largest: int) -> Iterator["_RowGroup"]:
    """The row groups, until one would pass `largest` bytes."""
    with _raising_for_damage(fault):
        table = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
    for group in range(table.num_row_groups):
        if table.metadata.row_group(group).total_byte_size > largest:
            return
        yield _RowGroup(table, group, fault)


class _RowGroup:
    """A row group, which is read only when its rows are asked for."""

    def __init__(self, table: pq.ParquetFile, group: int, fault: Exception) -> None:
        self._table = table
        self._group = group
        self._fault = fault

    def __len__(self) -> int:
        return int(self._table.metadata.row_group(self._group).num_rows)

    def row(self, number: int) -> dict[str, Any]:
        fields: dict[str, Any] = self._whole.slice(number, 1).to_pylist()[0]
        # Rows that did not come from a table have their fields in `meta`, as JSON.
        if isinstance(fields.get("meta"), str):
            with contextlib.suppress(ValueError):
                fields["meta"] = JSON.decode(fields["meta"])
        return fields

    def texts(self) -> list[str]:
        return list(self._read(["text"])["text"].to_pylist())

    def holding(self, phrase: str) -> list[int]:
        return [number for number, text in enumerate(self.texts()) if phrase in text]

    @functools.cached_property
    def _whole(self) -> Any:
        return self._read(None)

    def _read(self, columns: list[str] | None) -> Any:
        with _raising_for_damage(self._fault):
            return self._table.read_row_group(self._group, columns, use_threads=False)


@contextlib.contextmanager
def _raising_for_damage(fault: Exception) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        # An error of the disk has a number. One that pyarrow raises for bad content has none.
        if getattr(error, "errno", None):
            raise
        raise fault from None
