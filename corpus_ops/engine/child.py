"""The supervised process. It builds one unit after another for as long as its parent sends them.

It imports no Airflow and starts no thread of its own, so it can fork workers safely.
"""

import copy
import errno
import gc
import os
import sys
import traceback
from multiprocessing.connection import Connection

from corpus_ops.engine.attempt import Attempt
from corpus_ops.engine.graph import Job
from corpus_ops.engine.specs import STAGES
from corpus_ops.engine.store import Store, open_store
from corpus_ops.errors import CorpusError, DamagedError, OutOfMemoryError, explain
from corpus_ops.processes import die_with_parent


def serve(connection: Connection, root: str) -> None:
    store = open_store(root)
    gc.freeze()  # what the imports made, which every collection would visit again
    while True:
        _build(store, connection, *connection.recv())


def _build(store: Store, connection: Connection, job: Job, name: str, workers: int, memory: int) -> None:
    attempt, before = None, sum(os.times()[:4])
    try:
        attempt = Attempt(store, job, name, workers, memory, connection.send)
        outcome = STAGES[job.stage].run(job.params, attempt)
        connection.send(
            ("done", dict(sorted(attempt.outputs.items())), outcome, sum(os.times()[:4]) - before)
        )
        return
    except Exception as error:
        failure = copy.copy(_classify(error))
    if isinstance(failure, DamagedError) and attempt:
        # Workers run behind the reader, so the culprit is among the last files opened.
        failure.suspects = list(dict.fromkeys(reversed(attempt.opened)))
    gc.collect()  # closes the generators that the error cut short, and so ends their workers
    connection.send(("failed", failure))


def _classify(error: Exception) -> CorpusError:
    failed_allocation = getattr(error, "errno", None) == errno.ENOMEM or "Allocation error" in str(error)
    if isinstance(error, MemoryError) or (failed_allocation and not isinstance(error, CorpusError)):
        return OutOfMemoryError(f"MemoryError{f' ({error})' if str(error) else ''}")
    if isinstance(error, CorpusError | OSError):
        return explain(error)
    trace = "".join(traceback.format_exception(error))
    return CorpusError(f"this is a fault in corpus-ops; please report it with these lines.\n{trace}")


if __name__ == "__main__":
    die_with_parent(int(sys.argv[1]))
    try:
        serve(Connection(int(sys.argv[2])), sys.argv[3])
    except (EOFError, ConnectionError):
        sys.exit(0)
