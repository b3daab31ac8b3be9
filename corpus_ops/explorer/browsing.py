"""Lists of documents, and the largest groups of them, within the filters that the user has set."""

import math
from typing import Any

from pydantic import TypeAdapter, ValidationError

from corpus_ops.documents.queries import quoted
from corpus_ops.documents.table.groups import PLACE, TableSubset, largest_clusters, largest_values
from corpus_ops.errors import RecipeError
from corpus_ops.explorer.explored import Explored, rows_at
from corpus_ops.explorer.reading import cards

PAGE_SIZE = 20

_FILTERS = TypeAdapter(list[tuple[str, str, str]])
_COMPARISONS = ("=", "<", "<=", ">", ">=")


def condition_of(explored: Explored, filters: str) -> TableSubset:
    """`filters` is a JSON list, in which each filter is a column, a test and a value. All must hold."""
    try:
        parsed = _FILTERS.validate_json(filters)
    except ValidationError:
        raise RecipeError("the filters in this address are damaged. Clear them.") from None
    view, parts, values = "documents", [], []
    for column, test, text in parsed:
        explored.kind(column)
        name = quoted(column)
        if (column, test) == ("split", "="):
            view = "by_split"  # A document can be in several phases.
        if test in ("is null", "is not null"):
            parts.append(f"{name} {test}")
        elif test == "contains":
            parts.append(f"contains(lower({name}::text), lower(?))")
            values.append(text)
        elif test in (*_COMPARISONS, "!="):
            parts.append(f"{name} is distinct from ?" if test == "!=" else f"{name} {test} ?")
            values.append(_value(explored, column, text))
        else:
            raise RecipeError(f"{test} is not a test for a filter. Clear the filter.")
    return TableSubset(view, " and ".join(parts) or "true", tuple(values))


def _value(explored: Explored, column: str, text: str) -> Any:
    kind = explored.kind(column)
    if kind == "text":
        return text
    if kind == "boolean":
        if text.strip().lower() not in ("true", "false"):
            raise RecipeError(f"{column} is true or false, and {text!r} is neither.")
        return text.strip().lower() == "true"
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise RecipeError(f"{column} holds numbers, and {text!r} is none. Write one such as 1500 or 0.25.")
    # A float cannot tell large whole numbers apart.
    return int(text) if text.strip().isdecimal() and number < 2**63 else number


def documents(
    explored: Explored,
    matching: TableSubset,
    order: str | None,
    descending: bool,
    seed: int | None,
    page: int,
) -> dict[str, Any]:
    """One page, from 1: in the order of the source files, by a column, or with a seed in a random order."""
    ordering = ""
    if seed is not None:
        ordering = f"order by hash(xor(hash({PLACE}), hash({seed})))"
    elif order:
        explored.kind(order)
        ordering = f"order by {quoted(order)} {'desc' if descending else 'asc'} nulls last, {PLACE}"
    from_where = f"from {matching.view} where {matching.condition}"
    with explored.connected() as connection:
        ((count, tokens),) = connection.execute(
            f"select count(*), sum(tokens) {from_where}", matching.values
        ).fetchall()
        pages = max(math.ceil(count / PAGE_SIZE), 1)
        page = min(page, pages)
        query = f"select {PLACE} {from_where} {ordering} limit {PAGE_SIZE} offset {(page - 1) * PAGE_SIZE}"
        places = [place for (place,) in connection.execute(query, matching.values).fetchall()]
        rows = rows_at(connection, places)
    return {
        "count": count,
        "tokens": tokens,
        "page": page,
        "pages": pages,
        "documents": cards(explored, rows),
    }


def largest(explored: Explored, matching: TableSubset, column: str) -> dict[str, Any]:
    """The values of a column that have the most tokens. For `keeper`, the largest clusters of duplicates."""
    explored.kind(column)
    if matching == TableSubset() and column in explored.stored_groups:
        return dict(explored.stored_groups[column])
    if column == "keeper":
        # An earlier release has only the number of the duplicates.
        size, unit = (explored.size, explored.unit) if "bytes" in explored.kinds else ("1", None)
        with explored.connected() as connection:
            return largest_clusters(connection, matching, size, unit)
    if column == "split":
        matching = matching._replace(view="by_split")
    with explored.connected() as connection:
        return largest_values(connection, matching, column, explored.unit)
