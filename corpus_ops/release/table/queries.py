"""`sql` answers a query on the table `documents`, and `show` gives the documents that meet a condition.

Both return what `--json` prints.
"""

import re
import secrets
from typing import Any

from corpus_ops.documents.table import WRITTEN
from corpus_ops.errors import RecipeError
from corpus_ops.notation import parse_duration, parse_size
from corpus_ops.release.table.file import TableFile
from corpus_ops.release.table.isolation import MOST_DOCUMENTS, Limits, Query, run_isolated

_SECONDS = 60
_MEMORY = 2_000_000_000
_LONGEST = 30 * 86400


def limits_of(timeout: float | str | None, memory: int | str | None) -> Limits:
    """The limits of a query, from what a user gave."""
    try:
        seconds = _SECONDS if timeout is None else parse_duration(timeout)
        size = _MEMORY if memory is None else parse_size(memory)
    except ValueError as error:
        raise RecipeError(f"{error}.") from None
    if not seconds:
        raise RecipeError("a timeout of 0 leaves a query no time. Write one such as 90s or 30m.")
    return Limits(min(seconds, _LONGEST), size)


def sql(table: TableFile, query: str, limits: Limits, most_rows: int | None = None) -> dict[str, Any]:
    _check_encoding(query)
    return run_isolated(Query(str(table.path), query, most_rows), limits)


def show(
    table: TableFile,
    where: str | None,
    random: int | None,
    seed: int | None,
    most: int | None,
    limits: Limits,
) -> dict[str, Any]:
    """The first `most` documents in the order of the source files, or `random` ones. Without `where`, written ones."""
    for name, count in (("random", random), ("limit", most)):
        if count is not None and not 1 <= count <= MOST_DOCUMENTS:
            raise RecipeError(f"--{name} is {count}. Give a number from 1 to {MOST_DOCUMENTS:,}.")
    if seed is not None and not random:
        raise RecipeError("--seed is for --random. Add --random N, or leave the seed out.")
    order = ""
    if random:
        most = min(random, most or random)
        order = f"order by hash(origin || ' {secrets.randbits(64) if seed is None else int(seed)}')"
    # The line break ends a comment that the condition may end in.
    condition = f"fate = '{WRITTEN}'" if where is None else f"{where}\n"
    view = "by_split" if names_split(condition) else "documents"
    query = f"select * from {view} where ({condition}) {order} limit {most or MOST_DOCUMENTS + 1}"
    _check_encoding(query)
    return run_isolated(Query(str(table.path), query, release=table.release.location), limits)


def names_split(query: str) -> bool:
    return bool(re.search(r"\bsplit\b", query, re.IGNORECASE))


def _check_encoding(query: str) -> None:
    if not query.isascii() and query != query.encode(errors="replace").decode():
        raise RecipeError("the query is not valid UTF-8. Check the encoding of the terminal.")
