"""The driver for one machine. It builds a run's phases in order, with a thread for each unit that runs at once."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from corpus_ops.engine.status import notices
from corpus_ops.engine.store.records import Notice
from corpus_ops.engine.store.releases import Release
from corpus_ops.runs.batches import build_batch
from corpus_ops.runs.publishing import Publication, publish_run
from corpus_ops.runs.retrying import WaitingRetrier
from corpus_ops.runs.run import Run

T = TypeVar("T")


@dataclass(frozen=True)
class Ending:
    """How a run ended: with a release, or with the chunks that other runs still have to build."""

    release: Release | None
    built: dict[str, int]  # by stage, the number of units that this run built
    missing: list[int]
    warnings: list[Notice]


def drive(run: Run) -> Ending:
    """Take a run from its first phase to its release on this machine, and close it."""
    return LocalDriver(run).drive()


class LocalDriver:
    """Another driver replaces `build` and `publish`, and keeps the steps between them."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._threads = ThreadPoolExecutor(run.concurrency)
        self._retrier = WaitingRetrier(run, run.first_try(1))

    def drive(self) -> Ending:
        """Take the run from its first phase to its release, and close it."""
        with self.run, self._threads:
            try:
                return self._take_steps()
            finally:
                self.run.builder.stop()
                self._threads.shutdown(cancel_futures=True)

    def build(self, position: int) -> None:
        """Build the stale units of the phase at this position."""
        run = self.run
        phase = run.phases[position]
        numbers = self.retrying(partial(run.needs.stale, phase))
        if phase.placement:
            # Its units run one at a time, since each may need all of a GPU.
            build_batch(run, phase, numbers, WaitingRetrier(run, run.first_try(1, phase)))
        else:
            retrier = WaitingRetrier(run, run.first_try(len(numbers)))
            build_batch(run, phase, numbers, retrier, threads=self._threads)

    def publish(self) -> Publication:
        # One of the threads publishes, since its child process has already started.
        return self._threads.submit(self._retrier.attempt, partial(publish_run, self.run)).result()

    def built(self) -> Mapping[str, int]:
        """By stage, the number of units that this run has built."""
        return self.run.builder.built

    def retrying(self, step: Callable[[], T]) -> T:
        """A step between phases builds nothing, but a request to a bucket can fail all the same."""
        return self._retrier.attempt(lambda _: step())

    def _take_steps(self) -> Ending:
        run = self.run
        if not run.ticket.is_unchanged and (missing := self._build_phases()):
            self.retrying(run.save_findings)
            return self._ending(None, missing, self.retrying(partial(notices, run.graph)))
        publication = self.publish()
        return self._ending(publication.release, [], publication.warnings)

    def _build_phases(self) -> list[int]:
        """Build every phase, unless chunks are missing after the first. Returns those chunks."""
        run = self.run
        for position, phase in enumerate(run.phases):
            self.build(position)
            if position == 0 and (missing := self.retrying(partial(run.needs.missing, phase))):
                return missing
            if position + 1 < len(run.phases):  # Publishing does all that the last gate would.
                self.retrying(run.pass_gate)
        return []

    def _ending(self, release: Release | None, missing: list[int], warnings: list[Notice]) -> Ending:
        counts = self.built()
        built = {stage: counts[stage] for stage in self.run.plan.pipeline.stages if counts.get(stage)}
        return Ending(release, built, missing, warnings)
