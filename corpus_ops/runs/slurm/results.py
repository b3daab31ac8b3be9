"""Reading what jobs have left in the store. Other machines wrote it, so it may take a while to show here."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from corpus_ops.engine.store import paths, records
from corpus_ops.engine.store.releases import find_release
from corpus_ops.errors import CorpusError, PassingError, explain
from corpus_ops.runs.publishing import Publication
from corpus_ops.runs.retrying import WaitingRetrier
from corpus_ops.runs.run import Run
from corpus_ops.runs.slurm.endings import next_assignment
from corpus_ops.runs.slurm.instructions import (
    Assignment,
    JobReport,
    log_folder,
    report_path,
)
from corpus_ops.runs.slurm.jobs import Job

T = TypeVar("T")


class Results:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._store = run.store
        self._retrier = WaitingRetrier(run, run.first_try(1))

    def progress(self, job: Job) -> JobReport | None:
        """The report of a job that runs, if it can be read just now."""
        with suppress(CorpusError, OSError):
            return records.load(self._store, report_path(job.folder, job.index), JobReport)
        return None

    def last_report(self, job: Job, state: str | None) -> JobReport | None:
        """The report of a job that has ended in this state. None if it wrote none."""

        def read() -> JobReport | None:
            self._look_again([job.folder])
            report = records.load(self._store, report_path(job.folder, job.index), JobReport)
            if state == "COMPLETED" and not (report and report.state == "done"):
                raise self._unseen(f"the report of {job}")
            return report

        return self._reading(read)

    def await_receipts(self, stages: Sequence[str], are_all_seen: Callable[[], bool]) -> None:
        """Return once this machine sees the receipts that finished jobs have written for these stages."""

        def look() -> None:
            if not are_all_seen():
                self._look_again([paths.RECEIPTS, *map(paths.receipts_folder, stages)])
                if not are_all_seen():
                    raise self._unseen(f"all receipts of {', '.join(stages)}")

        self._reading(look)

    def log(self, job: Job) -> Path:
        return log_folder(self._store, job.folder) / f"{job.index}.log"

    def follow_up(self, job: Job, state: str | None, report: JobReport | None, key: str) -> Assignment | None:
        """For a job that has ended: None if its work is done, or else what to submit in its place. See `endings`."""
        if report and report.state == "done":
            return None
        try:
            assignment, warning = next_assignment(str(job), job.assignment, state, report, key)
        except CorpusError as error:
            ending = "" if report and report.failure else _last_line(self.log(job))
            raise type(error)(f"{error}\nThe log of {job}: {self.log(job)}{ending}") from None
        self._run.observer.warn(warning)
        return assignment

    def publication(self, report: JobReport | None) -> Publication:
        """What a job has published, from its last report."""
        assert report and report.released
        released = report.released
        recipe = self._run.plan.name
        folder = paths.release_folder(recipe, released.id)

        def read() -> Publication:
            self._look_again([recipe, f"{recipe}/releases", folder])
            release = find_release(self._store, folder)
            if release is None:
                raise self._unseen(f"the release {released.id}")
            return Publication(release, released.promoted, released.warnings)

        return self._reading(read)

    def _look_again(self, folders: Iterable[str]) -> None:
        """A network file system may remember that a file was absent until its folder is listed."""
        for folder in folders:
            self._store.names(folder)

    def _unseen(self, what: str) -> PassingError:
        return PassingError(
            f"the work is done, but this machine does not see {what} in {self._store.root}. Check that it shares "
            "that file system with the nodes."
        )

    def _reading(self, step: Callable[[], T]) -> T:
        """Read what other machines write, which may fail for a moment on a network file system."""

        def read(_: object) -> T:
            try:
                return step()
            except OSError as error:
                raise PassingError(str(explain(error))) from None

        return self._retrier.attempt(read)


def _last_line(log: Path) -> str:
    """The end of a log, as an addition to a message. A node that lacks the folder writes no log."""
    with suppress(OSError, IndexError):
        return f", which ends: {log.read_text(errors='replace').splitlines()[-1][:500]}"
    return ""
