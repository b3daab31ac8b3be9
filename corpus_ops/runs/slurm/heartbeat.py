"""The record that a run's jobs are being watched.

Jobs may be pending for days, while no unit runs. The record keeps `gc` from removing what they will need, and
keeps a second command from taking over the jobs of one that is still alive.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from corpus_ops.engine.execute import owner
from corpus_ops.engine.store import Store, activity
from corpus_ops.engine.store.activity import Activity
from corpus_ops.errors import CorpusError

EVERY = 30.0  # seconds


def beat(store: Store, recipe: str, plan: str, watcher: str) -> None:
    """Write the record of this watcher. It lapses unless it is written again."""
    now = time.time()
    record = Activity(
        state="watching", plan=plan, stage="slurm", started=now, updated=now, process=owner.new_name()
    )
    activity.post(store, recipe, _record_name(watcher), record)


@contextmanager
def beating(store: Store, recipe: str, plan: str, watcher: str) -> Iterator[None]:
    """Keep the record current during the block. Raises if another process does so already."""
    other = activity.find(store, recipe, _record_name(watcher))
    if other and not owner.is_dead(other.process):
        raise CorpusError(
            f"the same command is already running {recipe} on Slurm. To follow it, use `corpus-ops status "
            f"{recipe}`. If it has just died on another machine, try again in three minutes."
        )
    over = threading.Event()

    def keep_beating() -> None:
        while not over.wait(EVERY):
            beat(store, recipe, plan, watcher)

    beat(store, recipe, plan, watcher)
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        activity.clear(store, recipe, _record_name(watcher))


def _record_name(watcher: str) -> str:
    return f"slurm-{watcher}"
