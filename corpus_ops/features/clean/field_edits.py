"""Applying the steps' edits to every string in the documents' other fields, however deep it lies."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpus_ops.documents import shards
from corpus_ops.documents.shards import Documents
from corpus_ops.formats.columns import is_list, text_in
from corpus_ops.steps.document import FieldEdit
from corpus_ops.steps.json_strings import edited_json


def with_edited_fields(batch: Documents, edits: Sequence[Sequence[FieldEdit]]) -> Documents:
    """`edits` has a list for each document."""
    if not any(edits):
        return batch
    if shards.fields_as_table(batch) is None:
        extras = batch["fields"].to_pylist()
        for place, own in enumerate(edits):
            for edit in own:
                extras[place] = edited_json(extras[place].decode(), edit).encode()
        return shards.documents(batch["row"], batch["text"], extras)

    columns, places = batch["fields"], np.arange(len(batch))
    for edit in dict.fromkeys(itertools.chain.from_iterable(edits)):
        # The edit is made in all rows, and each row then takes its edited or its unedited value.
        applies = np.array([edit in own for own in edits])
        both = pa.concat_arrays([_edited_column(columns, "", edit), columns])
        columns = both.take(np.where(applies, places, places + len(batch)))
    return shards.replaced(batch, "fields", columns)


def edited_values(column: pa.Array, name: str, edits: Sequence[Sequence[FieldEdit]]) -> pa.Array:
    """A text column, edited as a field of its name would be."""
    values = column.to_pylist()
    for place, own in enumerate(edits):
        for edit in own:
            values[place] = values[place] and edit(name, values[place])
    return pa.array(values, column.type)


def _edited_bytes(value: bytes, name: str, edit: FieldEdit) -> bytes:
    text = text_in(value)
    return value if text is None else edit(name, text).encode()


def _edited_column(column: pa.Array, name: str, edit: FieldEdit) -> pa.Array:
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pa.array([value and edit(name, value) for value in column.to_pylist()], kind)
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return pa.array([value and _edited_bytes(value, name, edit) for value in column.to_pylist()], kind)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_edited_column(column.storage, name, edit))
    if pa.types.is_struct(kind) and kind.num_fields:
        parts = [_edited_column(column.field(place), each.name, edit) for place, each in enumerate(kind)]
        return pa.StructArray.from_arrays(parts, fields=list(kind), mask=column.is_null())
    if is_list(kind) or pa.types.is_map(kind):
        own_buffers = column.buffers()[: kind.num_buffers]
        values = _edited_column(column.values, name, edit)
        return pa.Array.from_buffers(kind, len(column), own_buffers, offset=column.offset, children=[values])
    return column
