"""Records of what is running, waiting or has failed, for `status`, the Corpora page and `gc`.

They never decide whether a unit is done. Only a receipt does.
"""

import time
from contextlib import suppress
from typing import Literal

from corpus_ops.engine.store import Store, records
from corpus_ops.errors import CorpusError

FOLDER = "state/activity"
BEAT = 5.0  # the seconds between two records of a running unit
# After this many seconds without news, a record's process is taken to be dead. A waiting run writes each time
# that it looks at the store, which is at least once a minute. One that watches jobs writes as often.
_SILENCE = {"running": 6 * BEAT, "waiting": 180.0, "watching": 180.0}


class Activity(records.Record):
    """The state of one unit, or of a run that is `waiting` at its first gate or `watching` jobs in a queue."""

    state: Literal["running", "retrying", "failed", "waiting", "watching"]
    plan: str
    stage: str
    number: int = 0
    key: str = ""
    started: float
    updated: float
    done: int = 0
    total: int = 0
    workers: int = 0
    memory_retries: int = 0
    message: str = ""
    process: str = ""  # the one that is watching, named as in `execute.owner`

    @property
    def is_current(self) -> bool:
        """A killed process leaves its record behind. A failure stands until the unit is built."""
        return time.time() - self.updated < _SILENCE.get(self.state, float("inf"))


def post(store: Store, recipe: str, name: str, activity: Activity) -> None:
    """Write a record if that is possible. A full disk must not hide the failure that is being recorded."""
    with suppress(OSError, CorpusError):
        records.save(store, f"{recipe}/{FOLDER}/{name}.json", activity)


def clear(store: Store, recipe: str, name: str) -> None:
    """Remove a record if that is possible."""
    with suppress(OSError, CorpusError):
        store.remove(f"{recipe}/{FOLDER}/{name}.json")


def find(store: Store, recipe: str, name: str) -> Activity | None:
    """The record of this name, if it is still current."""
    activity = records.load(store, f"{recipe}/{FOLDER}/{name}.json", Activity)
    return activity if activity and activity.is_current else None


def activities(store: Store, recipe: str) -> list[Activity]:
    """The recipe's records that are still current."""
    found = []
    for name in store.names(f"{recipe}/{FOLDER}"):
        activity = records.load(store, f"{recipe}/{FOLDER}/{name}", Activity)
        if activity and activity.is_current:
            found.append(activity)
    return found
