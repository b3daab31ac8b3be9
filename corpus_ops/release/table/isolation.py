"""Runs a user's query in a process of its own.

DuckDB's memory limit does not count every allocation, and one long call of a function cannot be interrupted.
A process can always be ended. It reads its query from stdin, and writes the answer to stdout, both as JSON.
"""

import contextlib
import json
import math
import re
import signal
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil

from corpus_ops import errors, machine
from corpus_ops.errors import CorpusError, OutOfMemoryError, RecipeError
from corpus_ops.notation import show_duration, show_size

if TYPE_CHECKING:
    from corpus_ops.documents.queries.connection import Connection

MOST_DOCUMENTS = 100_000  # `show` holds all their texts in memory.
_SECONDS_BETWEEN_LOOKS = 0.02


class Limits(NamedTuple):
    seconds: float
    memory: int


class Query(NamedTuple):
    table: str  # the path of the Parquet file
    text: str
    most_rows: int | None = None
    release: str | None = None  # With its location, the answer is the `documents` of the rows.


def run_isolated(query: Query, limits: Limits) -> dict[str, Any]:
    """The query's `columns` and `rows`. The table is the views `documents` and `by_split`."""
    with tempfile.TemporaryDirectory(prefix="corpus-ops-") as scratch:
        question, answer = Path(scratch, "question"), Path(scratch, "answer")
        question.write_text(json.dumps([query, limits, scratch]))
        with question.open("rb") as stdin, answer.open("wb") as stdout:
            # With -P, no module in the user's current folder can take the place of a library.
            child = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=stdin, stdout=stdout)
        try:
            fits = _watch(child, limits.memory)
        finally:
            child.kill()
            child.wait()
        if child.returncode == -signal.SIGALRM:
            raise CorpusError(
                f"the query was stopped after {show_duration(limits.seconds)}. Ask for less, or raise --timeout."
            )
        if not fits or child.returncode == -signal.SIGKILL:
            raise _too_large(limits)
        if child.returncode:
            raise CorpusError(f"the query's process failed with code {child.returncode}. Simplify the query.")
        result: dict[str, Any] = json.loads(answer.read_bytes())
    if "error" in result:
        raise getattr(errors, result["class"], CorpusError)(result["error"])
    return result


def _watch(child: "subprocess.Popen[bytes]", memory: int) -> bool:
    """Wait for the child to end. False as soon as it takes more than `memory`."""
    process = psutil.Process(child.pid)
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_BETWEEN_LOOKS)
            return True
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.memory_info().rss > memory:
                return False


def _too_large(limits: Limits) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"the query was stopped at {show_size(limits.memory)} of memory. Ask for less, or raise --memory."
    )


def _answer(query: Query, limits: Limits, scratch: Path) -> dict[str, Any]:
    import duckdb

    from corpus_ops.documents.queries.connection import connect
    from corpus_ops.documents.table.phases import by_split_view

    table = Path(query.table)
    try:
        with connect(
            limits.memory, scratch, workers=machine.cores(), files=[table], in_order=True
        ) as connection:
            connection.read_parquet(str(table), hive_partitioning=False).create_view("documents")
            connection.execute(by_split_view(connection.table("documents").columns))
            # The clock starts here, so that a slow start is not counted. The signal ends the process.
            signal.setitimer(signal.ITIMER_REAL, limits.seconds)
            try:
                result = _run(connection, query)
            except duckdb.OutOfMemoryException:
                raise
            except duckdb.Error as error:
                raise RecipeError(_explained(error, connection, query.text)) from None
            columns = connection.table("documents").columns
    except RecipeError:
        raise
    except OutOfMemoryError:
        raise _too_large(limits) from None
    except (CorpusError, duckdb.Error) as error:
        raise CorpusError(f"{table} cannot be read: {error}") from None
    if query.release is None:
        return result

    from corpus_ops.release.table.shown import documents_of

    if result["columns"] != columns:
        raise RecipeError("--where takes one condition, such as: source = 'web' and bytes > 1000")
    if len(result["rows"]) > MOST_DOCUMENTS:
        raise RecipeError(f"over {MOST_DOCUMENTS:,} documents match. Give --random N or --limit N.")
    rows = [dict(zip(columns, row, strict=True)) for row in result["rows"]]
    return {"documents": documents_of(query.release, rows, limits.memory)}


def _run(connection: "Connection", query: Query) -> dict[str, Any]:
    import duckdb

    statements = connection.extract_statements(query.text)
    # DuckDB may also write to a file that it may read, so no other kind of statement must run.
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise RecipeError("give one SELECT statement, such as: select count(*) from documents")
    result = connection.execute(statements[0])
    names = [name for name, *_ in result.description]
    rows = result.fetchall() if query.most_rows is None else result.fetchmany(query.most_rows)
    return {"columns": names, "rows": plain(rows)}


def _explained(error: Exception, connection: "Connection", query: str) -> str:
    import duckdb

    from corpus_ops.documents.queries.connection import message_of

    assert isinstance(error, duckdb.Error)
    if isinstance(error, duckdb.PermissionException):
        return "a query can read only the table documents, and no other file."
    message = f"the query failed: {message_of(error)}."
    if unknown := re.search(r'Referenced column "(.+?)" (was )?not found', message):
        if unknown[1].lower() == "text":
            message += " The table has no text. To search the texts, use `corpus-ops find`."
        elif f'"{unknown[1]}"' in query:
            message += f" Double quotes name a column. For a value, write '{unknown[1]}'."
    if isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        message += f" The table documents has: {', '.join(connection.table('documents').columns)}."
    return message


def plain(value: Any) -> Any:
    """A value as JSON can hold it. A number that is not finite becomes null, and a date or the like text."""
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return str(value)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches this process too, and needs no traceback.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    query, limits, scratch = json.load(sys.stdin)
    try:
        answer = _answer(Query(*query), Limits(*limits), Path(scratch))
    except (CorpusError, OSError, MemoryError) as caught:
        error = _too_large(Limits(*limits)) if isinstance(caught, MemoryError) else errors.explain(caught)
        answer = {"error": str(error), "class": type(error).__name__}
    signal.setitimer(signal.ITIMER_REAL, 0)
    sys.stdout.write(json.dumps(answer))


if __name__ == "__main__":
    _main()
