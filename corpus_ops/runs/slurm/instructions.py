"""What a job is told, and what it answers. Each array of jobs has a folder in the store:

RECIPE/state/slurm/ARRAY/instructions.json   written before the array is submitted
RECIPE/state/slurm/ARRAY/N.json              the report of the array's job N
RECIPE/state/slurm/ARRAY/N.log               what that job printed
"""

import sys
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from corpus_ops.engine.store import LocalStore, Store, paths, records
from corpus_ops.engine.store.records import Notice
from corpus_ops.errors import (
    BlockedError,
    CorpusError,
    DataError,
    DiskError,
    DoesNotFitError,
    PassingError,
    RecipeError,
)
from corpus_ops.notation import parse_ranges
from corpus_ops.runs.request import Ticket

# The kinds of failure that a report tells apart. Any other is a plain CorpusError.
_FAILURES = {
    "recipe": RecipeError,
    "input": DataError,
    "blocked": BlockedError,
    "memory": DoesNotFitError,
    "disk": DiskError,
    "passing": PassingError,
}


class Assignment(BaseModel):
    """What one job is to do: build a batch, or publish. If the job ends early, another takes the assignment over."""

    title: str  # the name of the phase or the stage, for people
    position: int | None  # of the phase. None for the job that publishes.
    stage: str | None = None  # as in `build_batch`
    batch: str = ""  # the numbers of its units, such as "0-9"
    workers: int | None = None  # set once a whole job has run out of memory
    fruitless_jobs: int = 0  # how many jobs in a row have ended early with nothing built

    @property
    def numbers(self) -> list[int]:
        return parse_ranges(self.batch, sys.maxsize) if self.batch else []


PUBLISHING = Assignment(title="publish", position=None)


class Instructions(records.Record):
    """What the jobs of one array read when they start."""

    ticket: Ticket
    options: list[str] = []  # with which the array was submitted
    assignments: list[Assignment]  # by the job's place in the array


class Released(BaseModel):
    """What a job that has published says about it."""

    id: str
    promoted: bool
    warnings: list[Notice]


class JobReport(records.Record):
    """A job writes this when it starts, as it goes on, and when it ends. Only receipts say what is built."""

    state: Literal["running", "done", "failed", "stopped"] = "running"
    node: str = ""
    workers: int = 1  # of each unit's first try
    at_once: int = 1  # how many units share the job
    has_built: bool = False
    passed: list[int] = []  # the units that are through the phase
    warnings: list[str] = []
    error: str = ""
    error_kind: str = ""
    released: Released | None = None

    def fail(self, error: CorpusError) -> None:
        self.state = "failed"
        self.error = str(error)
        for name, kind in _FAILURES.items():
            if isinstance(error, kind):
                self.error_kind = name

    @property
    def failure(self) -> CorpusError | None:
        if self.state != "failed":
            return None
        return _FAILURES.get(self.error_kind, CorpusError)(self.error)


def array_folder(name: str) -> str:
    """The folder of the array that Slurm knows by this name, which is RECIPE:ARRAY."""
    recipe, _, array = name.rpartition(":")
    return f"{recipe}/{paths.JOBS}/{array}"


def instructions_path(folder: str) -> str:
    return f"{folder}/instructions.json"


def report_path(folder: str, index: int) -> str:
    return f"{folder}/{index}.json"


def log_folder(store: Store, folder: str) -> Path:
    """Slurm cannot write a log into a bucket, so those go to the home folder, which a cluster's nodes share."""
    if isinstance(store, LocalStore):
        return Path(store.root, folder)
    return Path.home() / ".cache" / "corpus-ops" / "logs" / folder
