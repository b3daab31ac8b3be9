"""Seeing the jobs of one phase through: submitting them as there is room, showing their news, and replacing them."""

import time
from collections.abc import Iterable

from corpus_ops.errors import CorpusError, RecipeError
from corpus_ops.resources import Submission
from corpus_ops.runs.batches import FAIL_EVERY_UNIT, MOST_ERRORS_SHOWN
from corpus_ops.runs.run import Run
from corpus_ops.runs.slurm import commands
from corpus_ops.runs.slurm.commands import Listed
from corpus_ops.runs.slurm.heartbeat import Heartbeat
from corpus_ops.runs.slurm.instructions import Assignment, JobReport
from corpus_ops.runs.slurm.jobs import Job, Jobs
from corpus_ops.runs.slurm.results import Results

_QUEUE_LINE_EVERY = 30.0


class PhaseWatch:
    """`alive` has the jobs that are in the queue already, and `units` the numbers whose progress is shown."""

    def __init__(
        self,
        run: Run,
        jobs: Jobs,
        submission: Submission,
        alive: list[Job],
        unsubmitted: list[Assignment],
        units: Iterable[int] = (),
    ) -> None:
        self.last_report: JobReport | None = None
        self._observer = run.observer
        self._jobs = jobs
        self._results = Results(run)
        self._submission = submission
        self._alive = alive
        self._unsubmitted = unsubmitted
        self._unpassed = set(units)
        self._shown: set[str] = set()  # warnings, which many jobs may have in common
        self._failures: dict[str, CorpusError] = {}  # by their messages, since Slurm refuses many jobs alike

    def wait(self, heartbeat: Heartbeat) -> None:
        """As on one machine, a batch that fails does not stop the others unless they are bound to fail too."""
        started = time.monotonic()
        next_line = started + _QUEUE_LINE_EVERY
        self._submit_while_room()
        while self._alive or self._unsubmitted:
            time.sleep(commands.pause_after(time.monotonic() - started))
            queue = self._jobs.queue()
            self._drop_stuck(queue)
            self._alive = [job for job in self._alive if self._look_at(job, queue.get(job.id))]
            statuses = [queue[job.id].status for job in self._alive]
            heartbeat.tell(statuses + ["not submitted yet"] * len(self._unsubmitted))
            if heartbeat.summary and time.monotonic() >= next_line:
                next_line = time.monotonic() + _QUEUE_LINE_EVERY
                self._observer.say(f"Slurm jobs: {heartbeat.summary}")
                # Not sooner, since a phase that ends first raises these very words.
                for message in self._failures:
                    self._warn_once(f"{message}\nThe other jobs go on. Ctrl-C cancels them.")
            self._submit_while_room()
        heartbeat.tell([])
        if self._failures:
            lines = list(self._failures)[:MOST_ERRORS_SHOWN]
            if len(self._failures) > MOST_ERRORS_SHOWN:
                lines.append(f"In all, {len(self._failures):,} jobs failed.")
            raise type(self._failures[lines[0]])("\n".join(lines))

    def _submit_while_room(self) -> None:
        while self._unsubmitted and len(self._alive) < self._submission.slurm.most_jobs:
            room = self._submission.slurm.most_jobs - len(self._alive)
            try:
                submitted = self._jobs.submit(self._unsubmitted[:room], self._submission)
            except RecipeError as refusal:
                self._unsubmitted = []
                self._fail(refusal)
                return
            if not submitted:
                return
            self._alive += submitted
            del self._unsubmitted[: len(submitted)]

    def _drop_stuck(self, queue: dict[str, Listed]) -> None:
        """Cancel the jobs that Slurm will never start. Those that it has started can finish."""
        stuck = [job.id for job in self._alive if job.id in queue and queue[job.id].never_starts]
        if stuck:
            self._jobs.cancel(stuck)
            self._alive = [job for job in self._alive if job.id not in stuck]
            self._unsubmitted = []
            self._fail(commands.endless_wait(queue[stuck[0]].reason, self._submission.key))

    def _look_at(self, job: Job, listed: Listed | None) -> bool:
        """Show the job's news, and say whether it is alive. If it ended early, its assignment is put in line."""
        if listed and not listed.has_ended:
            if listed.state != "PENDING":
                self._show(self._results.progress(job))
            return True
        state = listed.state if listed else None
        self.last_report = self._results.last_report(job, state)
        self._show(self.last_report)
        try:
            if assignment := self._results.follow_up(job, state, self.last_report, self._submission.key):
                self._unsubmitted.append(assignment)
        except FAIL_EVERY_UNIT:
            raise
        except CorpusError as error:
            self._fail(error)
        return False

    def _fail(self, error: CorpusError) -> None:
        self._failures[str(error)] = error

    def _warn_once(self, message: str) -> None:
        if message not in self._shown:
            self._shown.add(message)
            self._observer.warn(message)

    def _show(self, report: JobReport | None) -> None:
        if report is None:
            return
        for warning in report.warnings:
            self._warn_once(warning)
        for number in report.passed:
            if number in self._unpassed:
                self._unpassed.remove(number)
                self._observer.passed(number)
