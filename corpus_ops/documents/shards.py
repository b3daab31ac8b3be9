"""Documents between stages: Arrow record batches, one to a frame.

A batch has these columns:

    row      uint64        the origin's row, from 1; ascending within a chunk
    text     large_string
    fields                 what else the row came with: one JSON object as large_binary, or a table's struct
    columns  struct        values that the pipeline computed; only those that the stage asked for
    file     uint32        the origin's chunk number; only after the shuffle, since the number is in no
                           key before it
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_ops.formats import frames
from corpus_ops.formats.columns import row_sizes as value_sizes
from corpus_ops.formats.columns import to_json

Documents: TypeAlias = pa.RecordBatch

# Shards and piles are cut by the size of what the rows came with, so a new column moves no cut.
_NOT_CONTENT = ("row", "file", "high", "low", "columns", "is_bare")
_DECODED_TOGETHER = 1 << 17  # bytes
_END_OF_STREAM = 8  # bytes


def documents(
    rows: Sequence[int], texts: Sequence[str], fields: Sequence[bytes] | pa.RecordBatch
) -> Documents:
    if not isinstance(fields, pa.RecordBatch):
        stored = pa.array(fields, pa.large_binary())
    elif fields.num_columns:
        stored = fields.to_struct_array()
    else:
        stored = pa.array([b"{}"] * len(rows), pa.large_binary())
    return pa.record_batch(
        {"row": pa.array(rows, pa.uint64()), "text": pa.array(texts, pa.large_string()), "fields": stored}
    )


def encode(batch: pa.RecordBatch) -> bytes:
    """One frame."""
    return frames.pack(payload_of(batch))


def payload_of(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())


def decode(frame: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(frames.unpack(frame)).read_next_batch()


def decode_together(
    payloads: Iterable[tuple[int, bytes | memoryview]],
) -> Iterator[tuple[NDArray[np.int64], pa.RecordBatch]]:
    """The rows of unpacked frames in order. Each frame comes with a number, which each of its rows gets.

    Small neighbours with the same schema become one batch, since every call to Arrow costs more than their rows do.
    """
    waiting: list[tuple[int, bytes | memoryview]] = []
    schema, size = b"", 0
    for number, payload in payloads:
        if waiting and (size + len(payload) > _DECODED_TOGETHER or payload[: len(schema)] != schema):
            yield _decode_as_one(waiting, schema)
            waiting = []
        if not waiting:
            # An Arrow stream opens with 4 bytes of marker, the length of the schema in 4 more, and the schema.
            schema, size = bytes(payload[: 8 + int.from_bytes(payload[4:8], "little")]), 0
        waiting.append((number, payload))
        size += len(payload)
        if size > _DECODED_TOGETHER:  # A huge frame must not wait in memory while the next one is read.
            yield _decode_as_one(waiting, schema)
            waiting = []
    if waiting:
        yield _decode_as_one(waiting, schema)


def _decode_as_one(
    payloads: Sequence[tuple[int, bytes | memoryview]], schema: bytes
) -> tuple[NDArray[np.int64], pa.RecordBatch]:
    stream = payloads[0][1]
    if len(payloads) > 1:
        stream = b"".join([schema, *(payload[len(schema) : -_END_OF_STREAM] for _, payload in payloads)])
    batches = list(pa.ipc.open_stream(stream))
    numbers = np.repeat([number for number, _ in payloads], [batch.num_rows for batch in batches])
    return numbers, pa.concat_batches(batches) if len(batches) > 1 else batches[0]


def replaced(batch: Documents, name: str, values: pa.Array) -> Documents:
    return batch.set_column(batch.schema.get_field_index(name), name, values)


def texts(batch: Documents) -> list[str]:
    found: list[str] = batch["text"].to_numpy(zero_copy_only=False).tolist()
    return found


def text_views(batch: Documents) -> list[memoryview]:
    """The texts' bytes where they lie. As a str, one huge row could take four times its size again."""
    column = batch["text"]
    if not len(column):
        return []
    _, offsets, data = column.buffers()
    view = memoryview(data or b"").cast("B")
    bounds = np.frombuffer(offsets, np.int64, len(column) + 1, column.offset * 8)
    return [view[start:end] for start, end in pairwise(bounds.tolist())]


def text_buffer(batch: Documents, name: str = "text") -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The texts' bytes as one read-only array, and the offset of each text and of the last one's end."""
    column = batch[name]
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(column) + 1, column.offset * 8)
    text = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    text.flags.writeable = False
    return text, bounds - bounds[0]


def joined_texts(parts: Sequence[bytes | memoryview], ends: Sequence[int]) -> pa.Array:
    """Texts that are copied only once. `parts` join into all their UTF-8, and `ends` has 0 and then each one's end."""
    offsets, data = pa.py_buffer(np.array(ends, np.int64)), pa.py_buffer(b"".join(parts))
    return pa.LargeStringArray.from_buffers(len(ends) - 1, offsets, data)


def text_sizes(batch: Documents) -> NDArray[np.int64]:
    return value_sizes(batch["text"])


def fields_as_table(batch: Documents) -> pa.RecordBatch | None:
    """The rows' other fields with their own types, or None if the rows did not come from a table."""
    if pa.types.is_struct(batch["fields"].type):
        return pa.RecordBatch.from_struct_array(batch["fields"])
    return None


def fields_as_json(batch: Documents) -> pa.Array:
    """Each row's other fields as the bytes of a JSON object."""
    table = fields_as_table(batch)
    if table is None:
        return batch["fields"]
    return pa.array(to_json(table), pa.large_binary())


def with_columns(batch: Documents, columns: Mapping[str, pa.Array]) -> Documents:
    if not columns:
        return batch
    return batch.append_column("columns", pa.StructArray.from_arrays(list(columns.values()), list(columns)))


def with_only_columns(batch: Documents, names: Collection[str]) -> Documents:
    """Without the other columns that it was read with."""
    return with_columns(batch.drop_columns(["columns"]), {name: column(batch, name) for name in names})


def column(batch: Documents, name: str) -> pa.Array:
    """One of the columns that the stage asked the reader for."""
    return batch["columns"].field(name)


def row_sizes(batch: Documents) -> NDArray[np.int64]:
    """The decoded bytes of each row's text and fields."""
    sizes = np.zeros(len(batch), np.int64)
    for name in batch.schema.names:
        if name not in _NOT_CONTENT:
            sizes += value_sizes(batch[name])
    return sizes
