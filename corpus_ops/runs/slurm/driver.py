"""The driver `slurm`. It takes the steps of the local driver, but has jobs build each phase and publish."""

from collections import Counter
from contextlib import suppress

from corpus_ops.errors import CorpusError
from corpus_ops.runs.batches import FAIL_EVERY_UNIT
from corpus_ops.runs.local import Ending, LocalDriver
from corpus_ops.runs.packing import pack
from corpus_ops.runs.publishing import Publication, confirm_latest
from corpus_ops.runs.run import Run
from corpus_ops.runs.slurm import commands
from corpus_ops.runs.slurm.heartbeat import Heartbeat
from corpus_ops.runs.slurm.instructions import PUBLISHING, Assignment
from corpus_ops.runs.slurm.jobs import Job, Jobs, scancel_line
from corpus_ops.runs.slurm.results import Results
from corpus_ops.runs.slurm.watch import PhaseWatch


class SlurmDriver(LocalDriver):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # The same command on the same inputs is the same owner, and so finds the jobs of a process that died.
        # Jobs know their phase by its position, which a stage's own resources can shift within one plan.
        stages = [phase.stages for phase in run.phases]
        self._jobs = Jobs(run, [run.plan.id, stages, run.ticket.chunks, run.ticket.force])
        self._heartbeat = Heartbeat(run.store, run.plan.name, run.plan.id, self._jobs.owner)
        self._results = Results(run)
        self._inherited: list[Job] = []

    def drive(self) -> Ending:
        """Only Ctrl-C, and an error that dooms every job, cancel the jobs. After any other error they go on."""
        run = self.run
        if latest := self.retrying(lambda: confirm_latest(run)):
            return Ending(latest.release, {}, [], latest.warnings)
        resources = run.plan.recipe.resources
        # This comes first, so that a typo does not cancel the jobs that an earlier command left.
        commands.rehearse([resources.submission(phase.placement) for phase in run.phases], run.observer.warn)
        with self._heartbeat.beating():
            try:
                self._inherit()
                run.invite()
                return super().drive()
            except (KeyboardInterrupt, *FAIL_EVERY_UNIT):
                with suppress(CorpusError, OSError):  # `_leave` tells of the jobs that are left.
                    self._jobs.cancel_all()
                raise
            finally:
                with suppress(CorpusError, OSError):
                    self._leave()

    def build(self, position: int) -> None:
        run = self.run
        phase = run.phases[position]
        submission = run.plan.recipe.resources.submission(phase.placement)
        if submission is None:
            super().build(position)
            return
        inherited = self._inherited_for(position)
        if not inherited and not self.retrying(lambda: run.needs.stale(phase)):
            return
        sizes = self.retrying(lambda: run.hand_on(position))
        run.observer.phase(phase.unit, sizes, phase.stages)
        unassigned = dict(sizes)
        for job in inherited:
            for number in job.assignment.numbers:
                unassigned.pop(number, None)
        batches = pack(unassigned, submission.slurm.most_jobs)
        assignments = [Assignment(title=phase.name, position=position, batch=batch) for batch in batches]
        PhaseWatch(run, self._jobs, submission, inherited, assignments, sizes).wait(self._heartbeat)
        run.rejoin()
        self._results.await_receipts(phase.stages, lambda: sizes.keys().isdisjoint(run.needs.missing(phase)))

    def publish(self) -> Publication:
        run = self.run
        submission = run.plan.recipe.resources.submission()
        if submission is None:
            return super().publish()
        inherited = self._inherited_for(PUBLISHING.position)
        watch = PhaseWatch(run, self._jobs, submission, inherited, [] if inherited else [PUBLISHING])
        watch.wait(self._heartbeat)
        run.rejoin()
        return self._results.publication(watch.last_report)

    def built(self) -> Counter[str]:
        with self.run.graph.surveying():
            return self.run.tally().built

    def _inherit(self) -> None:
        run = self.run
        self._inherited, token = self._jobs.inherit()
        if self._inherited:
            count = len(self._inherited)
            run.observer.say(f"Going on with the jobs that this command left in the queue: {count}")
        if token:
            # Their receipts carry the earlier token, and with --force no other receipts count.
            run.ticket = run.ticket.model_copy(update={"token": token})
            run.rejoin()

    def _inherited_for(self, position: int | None) -> list[Job]:
        return [job for job in self._inherited if job.assignment.position == position]

    def _leave(self) -> None:
        """End the run, unless it has jobs that still need what it shared."""
        if not self._jobs.last_seen_alive:
            self.run.end()
            return
        self.run.observer.warn(
            "This run's jobs were not cancelled, and the same command goes on with them. To cancel them: "
            + scancel_line(self._jobs.last_seen_alive)
        )
