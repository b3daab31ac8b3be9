"""Keeps Airflow's default pool as large as the Celery workers that are up.

Priorities order only the tasks that the scheduler has not yet queued. With a larger pool it would queue every
download at once, and fill the disk; with a smaller one, workers would idle. With no worker the pool is empty,
so tasks wait instead of timing out in the queue.
"""

import sys
import time
from collections import deque
from pathlib import Path

from airflow.models.pool import Pool
from airflow.providers.celery.executors.celery_executor import app
from airflow.utils.session import create_session
from sqlalchemy import update

_ANSWER_TIME = 3.0
_PAUSE = 7.0
# A busy worker may miss a call, so one counts until it has missed this many.
_MEMORY = 6


def offered() -> int:
    workers = app.control.inspect(timeout=_ANSWER_TIME).stats() or {}
    return sum(worker["pool"]["max-concurrency"] for worker in workers.values())


def resize(slots: int) -> None:
    with create_session() as session:
        # Only a change locks the row, which costs the scheduler a turn.
        outdated = (Pool.pool == Pool.DEFAULT_POOL_NAME) & (Pool.slots != slots)
        session.execute(update(Pool).where(outdated).values(slots=slots))


def main(sign_of_life: Path) -> None:
    """An error ends the process, and Docker starts it again. Meanwhile the pool keeps its size."""
    counts: deque[int] = deque(maxlen=_MEMORY)
    shown = None
    while True:
        counts.append(offered())
        resize(slots := max(counts))
        if slots != shown:
            print(f"The workers have {(shown := slots)} slots.", flush=True)
        sign_of_life.touch()
        time.sleep(_PAUSE)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
