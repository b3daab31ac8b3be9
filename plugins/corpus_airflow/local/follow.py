"""Following a DAG run from a terminal."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from corpus_airflow.local.client import Client, run_path
from corpus_ops.errors import CorpusError, NetworkError
from corpus_ops.notation import show_duration

_LINE_EVERY = 5.0
_PATIENCE = 120.0  # for an API server that is restarting
_TROUBLE = {"up_for_retry": "to retry", "failed": "failed"}


def follow(client: Client, dag_id: str, run_id: str, say: Callable[[str], None]) -> str:
    """Report progress until the run ends. Returns its outcome, or raises its errors."""
    started = answered = time.monotonic()
    shown, shown_at, reasons = "", 0.0, set[str]()
    while True:
        try:
            state = client.call("GET", run_path(dag_id, run_id))["state"]
            if state in ("success", "failed"):
                return _outcome(client, dag_id, run_id, state)
            if time.monotonic() - shown_at >= _LINE_EVERY:
                tasks, shown_at = client.tasks(dag_id, run_id), time.monotonic()
                # Between two tasks nothing is busy, and the last line stands.
                if (line := _progress(client, tasks) or shown or "queued") != shown:
                    say(f"{show_duration(shown_at - started):>7}  {line}")
                    shown = line
                for task in tasks:
                    reason = task["state"] == "up_for_retry" and client.xcom(task, "retry")
                    if reason and reason not in reasons:
                        reasons.add(reason)
                        say(f"warning: {reason}")
            answered = time.monotonic()
        except NetworkError:
            if time.monotonic() - answered > _PATIENCE:
                raise
        time.sleep(1)


def _progress(client: Client, tasks: list[dict[str, Any]]) -> str:
    states: dict[str, Counter[str]] = {}
    for task in sorted(tasks, key=lambda task: task["priority_weight"] or 0):
        if task["state"] == "deferred":
            return f"waiting for other runs to build chunks {client.xcom(task, 'waiting')}"
        states.setdefault(task["task_id"], Counter())[task["state"] or "none"] += 1
    busy = {
        name.rpartition(".")[0] or name
        for name, seen in states.items()
        if seen.keys() & {"scheduled", "queued", "running", "up_for_retry"}
    }
    parts = []
    for name, seen in states.items():
        group, _, stage = name.rpartition(".")
        if (group or name) in busy:
            trouble = "".join(f", {seen[state]} {word}" for state, word in _TROUBLE.items() if seen[state])
            # Airflow multiplies a group's tasks one stage after another.
            total = max(
                (n.total() for other, n in states.items() if other.startswith(f"{group}.")), default=1
            )
            parts.append(f"{stage} {seen['success']}/{total}{trouble}" if group else f"{stage}{trouble}")
    return "  ".join(parts)


def _outcome(client: Client, dag_id: str, run_id: str, state: str) -> str:
    tasks = client.tasks(dag_id, run_id)
    if state == "failed":
        failed = [task for task in tasks if task["state"] == "failed"][:10]
        errors = [client.xcom(task, "error") or f"{task['task_id']} failed." for task in failed]
        raise CorpusError(
            "\n".join([f"the run failed. Its logs: {client.run_page(dag_id, run_id)}", *errors])
        )
    ended = [task for task in tasks if task["state"] == "success" and task["map_index"] < 0]
    outcomes = (
        client.xcom(task, "outcome")
        for task in sorted(ended, key=lambda t: t["end_date"] or "", reverse=True)
    )
    return str(next(filter(None, outcomes), "The run succeeded."))
