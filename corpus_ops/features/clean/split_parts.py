"""Joining the text parts of a turn where an edit would miss what lies across two of them.

Edits see one string at a time, but the chat template gets a turn's parts joined. So such a turn's whole text moves
into its first part before the edits are made. All other turns stay as they were written.
"""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from corpus_ops.documents import shards
from corpus_ops.documents.shards import Documents
from corpus_ops.formats.columns import retyped
from corpus_ops.formats.fields import assign, lookup, roots
from corpus_ops.steps.document import Document, FieldEdit


def with_joined_parts(batch: Documents, path: str, edits: Sequence[Sequence[FieldEdit]]) -> Documents:
    """`path` leads to the list of turns, and `edits` has a list for each document."""
    if not any(edits):
        return batch
    table = shards.fields_as_table(batch)
    if table is None:
        extras = batch["fields"].to_pylist()
        for place, own in enumerate(edits):
            fields = Document("", extras[place]).fields
            if _join_in_row(fields, path, own):
                written = json.dumps(fields, ensure_ascii=False, separators=(",", ":"), default=str)
                extras[place] = written.encode(errors="backslashreplace")  # A lone surrogate stays an escape.
        return shards.documents(batch["row"], batch["text"], extras)

    for name in roots(table.schema.names, path):
        column = table[name]
        plain = retyped(column.type, _plain_type)
        rows = [{name: value} for value in column.cast(plain).to_pylist()]
        changed = [_join_in_row(fields, path, own) for fields, own in zip(rows, edits, strict=True)]
        if any(changed):
            joined = pa.array([fields[name] for fields in rows], plain).cast(column.type)
            table = table.set_column(table.schema.get_field_index(name), table.field(name), joined)
    return shards.documents(batch["row"], batch["text"], table)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """A type whose values can go to Python and back unchanged."""
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    if pa.types.is_temporal(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    return kind


def _join_in_row(fields: dict[str, Any], path: str, edits: Sequence[FieldEdit]) -> bool:
    """Returns whether it changed the fields."""
    turns = lookup(fields, path)
    joined = _joined(turns, edits)
    return joined != turns and assign(fields, path, joined)


def _joined(value: Any, edits: Sequence[FieldEdit]) -> Any:
    """`value` is a turn or a list of turns, and either may be JSON text."""
    if isinstance(value, list):
        return [_joined(turn, edits) for turn in value]
    if isinstance(value, dict):
        keys = [key for key in ("content", "value") if isinstance(value.get(key), list)]
        return value | {key: _joined_parts(value[key], edits) for key in keys}
    try:
        parsed = json.loads(value)
    except (TypeError, ValueError):
        return value
    joined = _joined(parsed, edits)
    if joined == parsed:
        return value
    return json.dumps(joined, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _joined_parts(parts: list[Any], edits: Sequence[FieldEdit]) -> list[Any]:
    texts = [lookup(part, "text") for part in parts]
    if len(parts) < 2 or not all(isinstance(text, str) for text in texts):
        return parts

    def edited(text: str) -> str:
        for edit in edits:
            text = edit("text", text)
        return text

    whole = "".join(texts)
    if edited(whole) == "".join(map(edited, texts)):
        return parts
    return [parts[0] | {"text": whole}, *(part | {"text": ""} for part in parts[1:])]
