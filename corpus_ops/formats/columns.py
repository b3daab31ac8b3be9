"""Measures Arrow columns of any type, and converts them to plain types, Python values and JSON."""

import base64
import json
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

types = pa.types

_LARGE = (pa.large_string().id, pa.large_binary().id)


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def retyped(kind: pa.DataType, leaf: Any) -> pa.DataType:
    """`kind` without dictionaries, and with `leaf` applied to each type that has no parts."""

    def field(old: pa.Field) -> pa.Field:
        return old.with_type(retyped(old.type, leaf))

    if types.is_dictionary(kind):
        return retyped(kind.value_type, leaf)
    if types.is_struct(kind):
        return pa.struct([field(each) for each in kind])
    if types.is_map(kind):
        return pa.map_(field(kind.key_field), field(kind.item_field), kind.keys_sorted)
    if types.is_large_list(kind):
        return pa.large_list(field(kind.value_field))
    if is_list(kind):
        return pa.list_(field(kind.value_field), getattr(kind, "list_size", -1))
    return leaf(kind)


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """The schema without dictionaries and views, since a slice of those keeps all their values in memory."""

    def leaf(kind: pa.DataType) -> pa.DataType:
        if types.is_string_view(kind):
            return pa.large_string()
        return pa.large_binary() if types.is_binary_view(kind) else kind

    return pa.schema([pa.field(each.name, retyped(each.type, leaf), each.nullable) for each in schema])


def as_bytes(column: pa.Array) -> pa.Array:
    """The column with its strings as binary values, which may hold invalid UTF-8."""

    def leaf(kind: pa.DataType) -> pa.DataType:
        if kind == pa.string():
            return pa.binary()
        return pa.large_binary() if kind == pa.large_string() else kind

    return column.cast(retyped(column.type, leaf))


def widened(column: pa.Array) -> pa.Array:
    """The column with each float32 as the decimal that it shows. A plain cast makes 0.699999988 of 0.7."""

    def with_floats_as(wanted: pa.DataType) -> pa.DataType:
        return retyped(column.type, lambda kind: wanted if kind == pa.float32() else kind)

    if with_floats_as(pa.string()) == with_floats_as(pa.float64()):
        return column
    return column.cast(with_floats_as(pa.string())).cast(with_floats_as(pa.float64()))


def row_sizes(column: pa.Array) -> NDArray[np.int64]:
    """The bytes that each row takes once it is decoded."""
    kind, count = column.type, len(column)
    sizes: NDArray[np.int64] = np.zeros(count, np.int64)
    if not count:
        return sizes
    if isinstance(kind, pa.BaseExtensionType):
        return row_sizes(column.storage)
    if types.is_dictionary(kind):
        if len(column.dictionary):
            indices = column.indices.fill_null(0).to_numpy()
            sizes = row_sizes(column.dictionary)[indices] * column.is_valid().to_numpy(zero_copy_only=False)
    elif kind.id in _LARGE and not column.null_count:
        # This is the type of every document's text, and a compute call would cost ten times as much.
        ends = np.frombuffer(column.buffers()[1], np.int64, count + 1, 8 * column.offset)
        sizes += ends[1:] - ends[:-1]
    elif is_bytes(kind):
        sizes += pc.binary_length(column).fill_null(0).to_numpy()
    elif types.is_string_view(kind) or types.is_binary_view(kind):
        # A view takes four int32, of which the first is its length.
        lengths = np.frombuffer(column.buffers()[1], np.int32, 4 * count, 16 * column.offset)[::4]
        sizes += lengths * column.is_valid().to_numpy(zero_copy_only=False)
    elif types.is_struct(kind):
        for child in column.flatten():
            sizes += row_sizes(child)
    elif is_list(kind) or types.is_map(kind):
        if types.is_fixed_size_list(kind):
            offsets = (np.arange(count + 1) + column.offset) * kind.list_size
        else:
            offsets = column.offsets.to_numpy()
        # Each item counts one byte more, since even an empty item takes room.
        items = row_sizes(column.values[int(offsets[0]) : int(offsets[-1])]) + 1
        sizes += np.diff(np.concatenate(([0], np.cumsum(items)))[offsets - offsets[0]])
    elif types.is_primitive(kind) or types.is_decimal(kind) or types.is_fixed_size_binary(kind):
        sizes += 0 if types.is_null(kind) else (kind.bit_width + 7) // 8
    else:
        sizes += column.nbytes // count
    return sizes


def text_in(value: bytes) -> str | None:
    """Some writers of Parquet store text as binary. A value that is not UTF-8 is no text, and gives None."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def has_binary(kind: pa.DataType) -> bool:
    if types.is_binary(kind) or types.is_large_binary(kind):
        return True
    return any(has_binary(kind.field(place).type) for place in range(kind.num_fields))


def to_json(batch: pa.RecordBatch, *, binary_as_text: bool = False) -> list[bytes]:
    """Each row as a compact object: binary as base64, times as ISO 8601, decimals as strings, NaN as NaN."""
    if not batch.num_columns:
        return [b"{}"] * int(batch.num_rows)

    def spell(value: object) -> str | None:
        """The JSON string for a value of a type that JSON lacks."""
        if isinstance(value, bytes):
            return text_in(value) if binary_as_text else base64.b64encode(value).decode()
        return f"{value:f}" if isinstance(value, Decimal) else str(value)

    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=spell).encode
    names = batch.schema.names
    rows = zip(*map(to_python, batch.columns), strict=True)
    return [encode(dict(zip(names, row, strict=True))).encode() for row in rows]


def _has_times(kind: pa.DataType) -> bool:
    return types.is_temporal(kind) or any(_has_times(kind.field(i).type) for i in range(kind.num_fields))


def to_python(column: pa.Array) -> list[Any]:
    """Like to_pylist, but a float32 is the decimal that it shows, and Arrow spells the times.

    Python's own types hold neither nanoseconds nor every year.
    """
    column = widened(column)
    if types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if not _has_times(kind) or types.is_interval(kind):
        return list(column.to_pylist())
    if types.is_timestamp(kind):
        zone = "Z" if kind.tz else ""  # Arrow stores a zoned time in UTC.
        times = _times(column.view(pa.timestamp(kind.unit)))
        return [time.replace(" ", "T") + zone if isinstance(time, str) else time for time in times]
    if types.is_duration(kind):
        digits = {"s": 0, "ms": 3, "us": 6, "ns": 9}[kind.unit]
        counts = column.view(pa.int64()).to_pylist()
        return [None if count is None else _duration(count, digits) for count in counts]
    if types.is_temporal(kind):
        return _times(column)
    if types.is_struct(kind):
        names = [each.name for each in kind]
        rows = zip(*map(to_python, column.flatten()), strict=True)
        valid = column.is_valid().to_pylist()
        return [
            dict(zip(names, row, strict=True)) if ok else None for row, ok in zip(rows, valid, strict=True)
        ]
    values: list[Any] = []
    for row in column:
        if row.values is None:
            values.append(None)
        elif types.is_map(kind):
            keys, items = row.values.flatten()
            values.append(list(zip(to_python(keys), to_python(items), strict=True)))
        else:
            values.append(to_python(row.values))
    return values


def _times(column: pa.Array) -> list[str | int | None]:
    """Dates or times as text. One that is too far off for Arrow to spell stays the number that it is stored as."""
    numbers = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64()).to_pylist()
    texts = column.cast(pa.string()).to_pylist()
    return [n if text and text.startswith("<") else text for text, n in zip(texts, numbers, strict=True)]


def _duration(count: int, digits: int) -> str:
    """A duration in ISO 8601, from a count of units that have `digits` decimal places."""
    seconds, rest = divmod(abs(count), 10**digits)
    sign = "-" if count < 0 else ""
    fraction = f".{rest:0{digits}}" if rest else ""
    return f"{sign}PT{seconds}{fraction}S"
