"""The largest groups of the table's rows. The explorer asks for them, and a large release stores the usual ones."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from corpus_ops.documents.queries import literal, quoted
from corpus_ops.documents.queries.connection import Connection
from corpus_ops.documents.table.phases import by_split_view

PLACE = "__place"  # a row's number in the table
USUAL_GROUPS = ("domain", "language", "keeper", "source")

_GROUPS = 25


class TableSubset(NamedTuple):
    """Some rows of the table."""

    view: str = "documents"
    condition: str = "true"
    values: Sequence[Any] = ()  # one for each ? in the condition


def create_views(connection: Connection, table: Path, columns: Collection[str]) -> None:
    """`documents` and `by_split`, both with PLACE."""
    connection.execute(
        f"create view documents as select *, file_row_number as {PLACE} "
        f"from read_parquet({literal(str(table))}, hive_partitioning = false)"
    )
    connection.execute(by_split_view(columns))


def unit_of(columns: Collection[str], has_tokens: bool) -> str | None:
    """What sizes count. An earlier release of text has no size for its documents."""
    if has_tokens:
        return "token"
    return "byte" if "bytes" in columns else None


def size_sql(connection: Connection, columns: Collection[str], has_tokens: bool) -> str:
    """SQL for the size of one copy of a document.

    A dropped document was never tokenized. Its tokens are estimated, at its source's tokens for a byte.
    """
    if "bytes" not in columns:
        return "(tokens / times)"
    if not has_tokens:
        return "bytes"
    query = "select source, sum(tokens / times), sum(bytes) from documents where times > 0 group by all"
    sources = [(name, tokens, size) for name, tokens, size in connection.execute(query).fetchall() if size]
    if not sources:
        return "(bytes / 4)"
    overall = sum(tokens for _, tokens, _ in sources) / sum(size for _, _, size in sources)
    if len(sources) == 1:
        return f"coalesce(tokens / times, bytes * {overall}::double)"
    rates = " ".join(f"when {literal(name)} then {tokens / size}::double" for name, tokens, size in sources)
    return f"coalesce(tokens / times, bytes * case source {rates} else {overall}::double end)"


def largest_values(
    connection: Connection, rows: TableSubset, column: str, unit: str | None
) -> dict[str, Any]:
    """The values of a column that have the most tokens in the release."""
    size = {"token": "tokens", "byte": "bytes * times", None: "times"}[unit]
    groups = f"""
        select {quoted(column)} as value, count(*) as read, coalesce(sum(times), 0)::bigint as documents,
            coalesce(sum({size}), 0)::bigint as size
        from {rows.view} where {rows.condition} group by all
    """
    return {**_largest(connection, groups, rows), "unit": unit}


def largest_clusters(
    connection: Connection, rows: TableSubset, size: str, unit: str | None
) -> dict[str, Any]:
    """By keeper, the duplicates that were dropped for it. `size` is SQL for the size of one."""
    # A sum of decimals, unlike one of floats, does not depend on the order of the rows.
    groups = f"""
        select keeper as value, count(*) as read, count(*) as documents,
            round(coalesce(sum(({size})::decimal(18, 3)), 0))::bigint as size
        from {rows.view} where keeper is not null and {rows.condition} group by all
    """
    return {**_largest(connection, groups, rows), "unit": unit}


def _largest(connection: Connection, groups: str, rows: TableSubset) -> dict[str, Any]:
    query = f"""
        with groups as ({groups})
        select *, (select sum(size)::bigint from groups) as total, (select count(*) from groups) as count
        from groups order by size desc, read desc, value limit {_GROUPS}
    """
    result = connection.execute(query, rows.values)
    names = [name for name, *_ in result.description]
    found = [dict(zip(names, row, strict=True)) for row in result.fetchall()]
    total = count = 0
    for group in found:
        total, count = group.pop("total"), group.pop("count")
    return {"groups": found, "total": total, "count": count}
