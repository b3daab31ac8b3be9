"""What to say about a recipe's keys and values that are wrong, or doubtful."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from corpus_ops.features.annotate.kinds.base import Annotator
from corpus_ops.recipe.drafts import Draft, Key
from corpus_ops.recipe.schema import SECTIONS, Recipe
from corpus_ops.settings import SettingError

# By the ending of a key: what a bare number counts, a likelier unit, and the least that is plausible.
_UNITS = {"size": ("bytes", "MB", 10**5), "memory": ("bytes", "GB", 10**8), "timeout": ("seconds", "h", 100)}


def bare_numbers(draft: Draft) -> Iterator[str]:
    """A doubt for each size or time that has no unit, and is too small to be meant in bytes or seconds."""
    for section, keys in draft.values.items():
        if not isinstance(keys, dict):
            continue
        for key, value in keys.items():
            if not re.fullmatch(r"\s*\d+(\.\d+)?\s*", str(value)):
                continue
            for ending, (unit, example, least) in _UNITS.items():
                if key.endswith(ending) and float(value) < least:
                    yield f"{section}.{key} is {value} {unit}. If you mean more, add a unit, as in {value}{example}."


def keys_at(key: Key) -> list[str] | None:
    """The keys that the schema allows under `key`, or None where there are entries, or the user's own names."""
    shape = _shape_of(Recipe)
    for name in key:
        if get_origin(shape) in (list, dict):
            shape = _shape_of(get_args(shape)[-1])
        elif shape is not None and name in shape.model_fields:
            shape = _shape_of(shape.model_fields[name].annotation)
        else:
            return None
    # Each kind of annotator has keys of its own.
    if shape is None or shape is Annotator or get_origin(shape):
        return None
    names = [field.alias or name for name, field in shape.model_fields.items()]
    return names if key else [*names, "extends"]


def _shape_of(annotation: Any) -> Any:
    """The model, list or dict that a type holds, whatever is wrapped around it. None stands for a plain value."""
    if get_origin(annotation) in (list, dict):
        return annotation
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    for inner in get_args(annotation):
        if shape := _shape_of(inner):
            return shape
    return None


def unknown(key: Key, place: str) -> str:
    valid = keys_at(key[:-1]) or []
    nearest = difflib.get_close_matches(key[-1].lower(), valid, 1, 0.65)
    homes = []  # The key may be right, but belong in another section.
    for section in (*SECTIONS, "resources"):
        if key[-1] in (keys_at((section,)) or ()):
            homes.append(f"{section}.{key[-1]}")
    guess = f" Did you mean {' or '.join(homes or nearest)}?" if homes or nearest else ""
    return f"{place}: unknown key {'.'.join(key)}.{guess} The keys there: {', '.join(valid)}."


def place_of(key: Key, draft: Draft, path: Path) -> str:
    """A key that is not written has no line, so the nearest key around it gives the place."""
    while key and key not in draft.places:
        key = key[:-1]
    return draft.places[key] if key else str(path)


def explain(fault: ErrorDetails, draft: Draft, path: Path) -> str:
    key = tuple(str(part) for part in fault["loc"] if part != "[key]")
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, SettingError):
        key += cause.path
    place = place_of(key, draft, path)
    if fault["type"] == "extra_forbidden":
        return unknown(key, place)
    if fault["type"] == "missing":
        return f"{place}: {'.'.join(key)} is missing. Add it."
    if fault["type"] == "model_type":
        message = f"it should be a mapping, with keys from: {', '.join(keys_at(key) or [])}"
    elif fault["type"] == "list_type" and isinstance(fault["input"], dict):
        message = (
            "it should be a list, with `-` before each entry. "
            "Names and numbers change only a list that the recipe has written or inherited"
        )
    elif cause is not None:
        message = str(cause).rstrip(".")
    else:
        given = f", not {fault['input']!r}" if isinstance(fault["input"], str) else ""
        message = fault["msg"].replace("Input", "it", 1).partition(", unable")[0] + given
    if not key:
        return f"{place}: {message}."
    return f"{place}: {'.'.join(key)}: {message}."
