"""The record that a run's jobs are being watched, and of how they stand.

Jobs may be pending for days, while no unit runs. The record shows them in `status`, keeps `gc` from removing what
they will need, and keeps a second command from taking over the jobs of one that is still alive.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from corpus_ops.engine.execute import owner
from corpus_ops.engine.execute.repeating import repeating
from corpus_ops.engine.store import Store, activity
from corpus_ops.engine.store.activity import Activity
from corpus_ops.errors import CorpusError

_EVERY = 30.0  # seconds


class Heartbeat:
    """The record of one watcher. It lapses unless it is written again."""

    def __init__(self, store: Store, recipe: str, plan: str, watcher: str) -> None:
        self.summary = ""  # such as "88 pending (Priority), 12 running"
        self._store = store
        self._recipe = recipe
        self._plan = plan
        self._name = f"slurm-{watcher}"
        self._lock = threading.Lock()
        self._written = float("-inf")

    def tell(self, statuses: Iterable[str]) -> None:
        """Note the status of each job. The record is written if that is news, or if it is due."""
        with self._lock:
            counts = Counter(sorted(statuses))
            summary = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
            if summary != self.summary or time.monotonic() - self._written >= _EVERY:
                self.summary = summary
                self._write()

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Keep the record current during the block. Raises if another process does so already."""
        other = activity.find(self._store, self._recipe, self._name)
        if other and not owner.is_dead(other.process):
            raise CorpusError(
                f"the same command is already running {self._recipe} on Slurm. To follow it, use `corpus-ops "
                f"status {self._recipe}`. If it has just died on another machine, try again in three minutes."
            )

        def beat() -> None:
            with self._lock:
                self._write()

        self._write()
        try:
            with repeating(beat, first=_EVERY, every=_EVERY):
                yield
        finally:
            activity.clear(self._store, self._recipe, self._name)

    def _write(self) -> None:
        now = time.time()
        record = Activity(
            state="watching",
            plan=self._plan,
            stage="",
            started=now,
            updated=now,
            message=self.summary,
            process=owner.new_name(),
        )
        activity.post(self._store, self._recipe, self._name, record)
        self._written = time.monotonic()
