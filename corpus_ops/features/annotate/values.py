"""Turning what a field, a table or a user's function holds into a value of a column's kind."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from corpus_ops.documents.sides import ColumnKind
from corpus_ops.formats.fields import roots
from corpus_ops.steps.document import Document
from corpus_ops.steps.values import as_boolean, as_decimal, is_value

if TYPE_CHECKING:
    from corpus_ops.documents.shards import Documents

# What R, pandas, databases and spreadsheets write for a missing number.
NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
NOUNS: dict[ColumnKind, str] = {
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "text": "text",
}


def converted(value: object, kind: ColumnKind) -> object:
    """The value as the column holds it, or None if it is missing. Raises ValueError if it is of another kind."""
    if not is_value(value):
        return None
    if kind != "text" and isinstance(value, str) and value.strip().lower() in NO_VALUE:
        return None
    return _CONVERTERS[kind](value)


def as_key(value: object) -> str | None:
    """A value as a join compares it, so that 7, 7.0 and "7" are one key."""
    if not is_value(value):
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return _text(value).strip()


def fields_of(batch: "Documents", path: str | None = None) -> Iterator[dict[str, Any]]:
    """Each document's fields, as a step sees them. With `path`, the fields that it cannot lie in may be left out."""
    from corpus_ops.documents import shards
    from corpus_ops.formats.columns import to_json

    table = shards.fields_as_table(batch)
    extras: Sequence[bytes]
    if table is None:
        extras = batch["fields"].to_pylist()
    else:
        if path is not None:
            table = table.select(roots(table.schema.names, path))
        extras = to_json(table)
    for extra in extras:
        yield Document("", extra).fields


def paths_in(fields: Mapping[str, Any]) -> list[str]:
    """The dotted path of every value, for messages."""
    paths = []
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            paths += [f"{_text(name)}.{inner}" for inner in paths_in(value)]
        else:
            paths.append(_text(name))
    return paths


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    # JSON can hold a lone surrogate, and a column cannot.
    return str(value).encode(errors="backslashreplace").decode()


def _number(value: object) -> float:
    if isinstance(value, float | bool):
        return float(value)
    return float(_decimal(value))


def _integer(value: object) -> int:
    number = _decimal(value)
    if not math.isfinite(number) or not -(2**63) <= number < 2**63 or number != int(number):
        raise ValueError
    return int(number)


def _boolean(value: object) -> bool:
    truth = as_boolean(value)
    if truth is None:
        raise ValueError
    return truth


def _decimal(value: object) -> Decimal:
    number = Decimal(value) if isinstance(value, bool) else as_decimal(value)
    if number is None:
        raise ValueError
    return number


_CONVERTERS: dict[ColumnKind, Callable[[object], object]] = {
    "text": _text,
    "number": _number,
    "integer": _integer,
    "boolean": _boolean,
}
