"""What runs on a node: `python -m corpus_ops.runs.slurm.job STORE FOLDER`, where FOLDER holds its instructions."""

import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from corpus_ops import machine
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.execute.processes import STOPPED
from corpus_ops.engine.execute.retry import Tries
from corpus_ops.engine.pipeline import Phase
from corpus_ops.engine.store import Store, activity, open_store, records
from corpus_ops.engine.store.receipts import Receipt
from corpus_ops.errors import CorpusError, explain
from corpus_ops.notation import count_of, show_size
from corpus_ops.runs.batches import build_batch
from corpus_ops.runs.publishing import publish_run
from corpus_ops.runs.retrying import WaitingRetrier
from corpus_ops.runs.run import Run
from corpus_ops.runs.slurm.instructions import (
    Assignment,
    Instructions,
    JobReport,
    Released,
    instructions_path,
    report_path,
)

_MOST_WARNINGS = 100  # The log has all of them.


class _Reporter(Observer):
    """Writes lines to the job's log, and keeps the job's report up to date."""

    def __init__(self, store: Store, path: str) -> None:
        super().__init__(partial(print, flush=True))
        self.report = JobReport(node=os.environ.get("SLURMD_NODENAME", ""))
        self.built: Mapping[str, int] = {}  # the builder's counts, once there is one
        self._store = store
        self._path = path
        self._saving = threading.Lock()
        self._next_save = 0.0

    def save(self) -> None:
        with self._saving:
            if self.built:  # Tiny units are built in blocks, for which `ended` gets no receipt.
                self.report.has_built = True
            records.save(self._store, self._path, self.report)

    def warn(self, message: str) -> None:
        super().warn(message)
        if len(self.report.warnings) < _MOST_WARNINGS:
            self.report.warnings.append(message)
            self._try_to_save()

    def passed(self, number: int) -> None:
        super().passed(number)
        self.report.passed.append(number)
        if time.monotonic() >= self._next_save:
            self._next_save = time.monotonic() + activity.BEAT
            self._try_to_save()

    def ended(self, title: str, receipt: Receipt | None) -> None:
        super().ended(title, receipt)
        if receipt and not self.report.has_built:
            self.report.has_built = True
            self._try_to_save()

    def _try_to_save(self) -> None:
        """News that cannot be written is no reason to stop the work."""
        with suppress(OSError, CorpusError):
            self.save()


def main(root: str, folder: str, index: int) -> int:
    """Carry out one job of an array, and return its exit code."""
    # Slurm sends SIGTERM when it preempts or cancels a job, and at the job's time limit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    store = open_store(root)
    instructions = records.load(store, instructions_path(folder), Instructions)
    if instructions is None:
        print(f"error: this node cannot read {store.root}/{instructions_path(folder)}.")
        return 1
    assignment = instructions.assignments[index]
    reporter = _Reporter(store, report_path(folder, index))
    report = reporter.report
    try:
        with Run(store, instructions.ticket, reporter, position=assignment.position) as run:
            reporter.built = run.builder.built
            if assignment.position is None:
                _publish(run, assignment, reporter)
            else:
                _build(run, run.phases[assignment.position], assignment, reporter)
        report.state = "done"
    except KeyboardInterrupt:
        report.state = "stopped"
        # The signal reaches the units' processes too, and their retries will not take place.
        report.warnings = [warning for warning in report.warnings if STOPPED not in warning]
        reporter.say("Stopped by a signal, as when Slurm cancels or preempts a job, or at its time limit.")
    except (CorpusError, OSError) as error:
        report.fail(explain(error))
        reporter.say(f"error: {report.error}")
    reporter.save()
    return 0 if report.state == "done" else 1


def _build(run: Run, phase: Phase, assignment: Assignment, reporter: _Reporter) -> None:
    numbers = assignment.numbers
    if assignment.workers or phase.placement:
        at_once = 1
    else:
        at_once = min(len(numbers), machine.concurrency(*run.ticket.resources(run.plan), fewest=1))
    reporter.report.at_once = at_once
    retrier = _start(run, assignment, run.ticket.share(run.plan, at_once, phase), reporter)
    with ThreadPoolExecutor(at_once) as threads:
        try:
            run.builder.fork_now(at_once, retrier.tries.memory)
            build_batch(run, phase, numbers, retrier, stage=assignment.stage, threads=threads)
        finally:
            run.builder.stop()
            threads.shutdown(cancel_futures=True)


def _publish(run: Run, assignment: Assignment, reporter: _Reporter) -> None:
    retrier = _start(run, assignment, run.first_try(1), reporter)
    release, promoted, warnings = retrier.attempt(partial(publish_run, run))
    reporter.report.released = Released(id=release.manifest["id"], promoted=promoted, warnings=warnings)


def _start(run: Run, assignment: Assignment, first: Tries, reporter: _Reporter) -> WaitingRetrier:
    """Fit the first try to what the job was given, and report that the job has started."""
    first = Tries(workers=assignment.workers or first.workers, memory=first.memory)
    if first.memory > machine.memory():
        # A unit sizes its buffers by its budget, so Slurm would kill the job.
        reporter.warn(
            f"a unit is to have {show_size(first.memory)} of memory, but its job has {show_size(machine.memory())}. "
            f"It gets {show_size(machine.usable_memory())}. For more, raise memory under slurm in the recipe."
        )
        first.memory = machine.usable_memory()
    if first.workers > machine.cores():
        reporter.warn(
            f"a unit has {first.workers} workers, but its job has {count_of(machine.cores(), 'CPU')}. "
            "To gain from them, raise cpus under slurm in the recipe."
        )
    reporter.report.workers = first.workers
    reporter.save()
    return WaitingRetrier(run, first)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], int(os.environ["SLURM_ARRAY_TASK_ID"])))
