"""Finds a row's fields by dotted path, and parses templates. Recipes import this module, so it stays light."""

import functools
import re
import string
from collections.abc import Iterable
from typing import Any

MISSING: Any = object()
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "\\": "\\"}


def lookup(fields: Any, path: str, default: Any = None) -> Any:
    """The value at a path such as `meta.url` or `turns.0.text`.

    A field of exactly that name wins, and any path below a null gives null.
    """
    for name, rest in _splits(path):
        value = _child(fields, name)
        if rest is not None and value is not MISSING and value is not None:
            value = lookup(value, rest, MISSING)
        if value is not MISSING:
            return value
    return default


def assign(fields: Any, path: str, value: Any) -> bool:
    """Replace the value that `lookup` finds, and return whether there is one."""
    for name, rest in _splits(path):
        child = _child(fields, name)
        if child is MISSING:
            continue
        if rest is None:
            fields[name if isinstance(fields, dict) else int(name)] = value
            return True
        if assign(child, rest, value):
            return True
    return False


def route(fields: Any, path: str) -> tuple[str, ...]:
    """The keys that lead to `path`. There are none if it is missing, or passes through anything but objects."""
    if not isinstance(fields, dict):
        return ()
    for name, rest in _splits(path):
        if name not in fields:
            continue
        if rest is None:
            return (name,)
        if inner := route(fields[name], rest):
            return (name, *inner)
    return ()


def url_in(fields: dict[str, Any]) -> str | None:
    """The field `url`, at the top or one level down, as in `meta.url`."""
    for place in (fields, *fields.values()):
        if isinstance(place, dict) and isinstance(place.get("url"), str):
            return str(place["url"])
    return None


def roots(names: Iterable[str], path: str) -> list[str]:
    """Those of a table's columns that `path` may lie in."""
    present = set(names)
    if path in present:
        return [path]
    return [name for name, _ in _splits(path) if name in present]


@functools.lru_cache
def parse_template(template: str) -> tuple[tuple[str, str | None], ...]:
    """Each stretch of fixed text, with the path that follows it. A wrong template raises ValueError."""
    advice = "Name fields as in {title} or {meta.url}, and write {{ and }} for braces"
    try:
        parts = list(string.Formatter().parse(template))
    except ValueError:
        raise ValueError(f"the template has a brace without its partner. {advice}") from None
    for _, path, style, conversion in parts:
        if path is not None and (style or conversion or not path.strip() or "[" in path):
            raise ValueError(f"between braces, a template takes a field's path and nothing else. {advice}")
    if all(path is None for _, path, _, _ in parts):
        raise ValueError(f"the template names no field, so all documents would be the same. {advice}")
    return tuple((text, path and path.strip()) for text, path, _, _ in parts)


def unescape(typed: str) -> str:
    """Turns \\n and the like into characters. A shell, and YAML outside double quotes, leave them as typed."""
    return re.sub(r"\\([nrtf\\])", lambda found: _ESCAPES[found[1]], typed)


@functools.lru_cache
def _splits(path: str) -> tuple[tuple[str, str | None], ...]:
    """Each way to split a path into a first name and the rest, starting with the whole path as one name."""
    dots = (at for at, letter in enumerate(path) if letter == ".")
    return ((path, None), *((path[:at], path[at + 1 :]) for at in dots))


def _child(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return value.get(name, MISSING)
    if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
        return value[int(name)]
    return MISSING
