"""The tasks of a recipe with `resources.slurm`. Each submits one job and defers, so it holds no slot while it waits.

A task keeps its id and its batch, and the sensors read receipts as ever. When a job has ended, the task wakes, and
either ends too or submits the job again.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.sdk import Context
from airflow.sdk.exceptions import TaskDeferred
from airflow.triggers.base import BaseTrigger, TriggerEvent

from corpus_airflow.operators import BuildOperator, CorpusOperator, PublishOperator
from corpus_ops.engine.graph import Unit
from corpus_ops.engine.store import open_store
from corpus_ops.errors import CorpusError, PassingError, RecipeError
from corpus_ops.notation import show_ranges
from corpus_ops.resources import Submission
from corpus_ops.runs.slurm import commands

if TYPE_CHECKING:
    from corpus_ops.runs.publishing import Publication
    from corpus_ops.runs.run import Run
    from corpus_ops.runs.slurm.heartbeat import Heartbeat
    from corpus_ops.runs.slurm.instructions import Assignment, JobReport
    from corpus_ops.runs.slurm.jobs import Job, Jobs

log = logging.getLogger(__name__)

# The process of a task that has deferred may linger for five seconds. If the task is queued again before that,
# Airflow takes the old process's end for a failure of the new one.
_SHORTEST_DEFERRAL = 5.0
# Each try at a full queue starts a task, and hundreds of tasks may be waiting.
_PAUSE_FOR_ROOM = timedelta(minutes=3)


class JobOperator(CorpusOperator):
    """What the tasks that use Slurm share. `submission` is as the recipe's file has it now, and not as planned."""

    def __init__(self, *, submission: Submission, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._submission = submission
        self._jobs: Jobs | None = None

    def jobs(self, context: Context, run: "Run") -> "Jobs":
        from corpus_ops.runs.slurm.jobs import Jobs

        self._jobs = Jobs(run, [run.ticket.token, self.task_id, context["ti"].map_index])
        return self._jobs

    def submit(self, context: Context, run: "Run", assignment: "Assignment") -> NoReturn:
        """Submit the task's job and defer."""
        from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger

        jobs = self.jobs(context, run)
        # An earlier try may have died after it submitted, or been cleared while no triggerer ran.
        jobs.queue()
        jobs.cancel(list(jobs.last_seen_alive))
        submitted = jobs.submit([assignment], self._submission)
        if submitted:
            self._wait_for(run, submitted[0])
        raise TaskDeferred(
            trigger=TimeDeltaTrigger(_PAUSE_FOR_ROOM),
            method_name="submit_again",
            kwargs={"assignment": assignment.model_dump_json()},
        )

    def submit_again(self, context: Context, event: Any, assignment: str) -> None:
        """Airflow calls this a while after Slurm's queue had no room for the job."""
        from corpus_ops.runs.slurm.instructions import Assignment

        waiting = Assignment.model_validate_json(assignment)
        context["label"] = waiting.batch  # type: ignore[typeddict-unknown-key]
        with self.joined(context) as run:
            self.submit(context, run, waiting)

    def conclude(self, context: Context, run: "Run", job: "Job", event: Any) -> "JobReport | None":
        """The last report of a job that has done its work. For any other job, this defers again or raises."""
        from corpus_ops.runs.slurm.results import Results

        state = event["state"]
        if state not in commands.ENDED:
            state = self._look_for(context, run, job, trigger_saw_it=state is not None)
        results = Results(run)
        report = results.last_report(job, state)
        for warning in report.warnings if report else ():
            log.warning("%s", warning)
        if assignment := results.follow_up(job, state, report, self._submission.key):
            self.submit(context, run, assignment)
        log.info("Slurm %s is done. Its log: %s", job, results.log(job))
        return report

    def on_kill(self) -> None:
        """For a task that is cleared before it has deferred."""
        if self._jobs:
            self._jobs.cancel_all()

    def _look_for(self, context: Context, run: "Run", job: "Job", *, trigger_saw_it: bool) -> str | None:
        """The last state of a job whose end the trigger did not see. If it is alive, this defers again or raises."""
        jobs = self.jobs(context, run)
        listed = jobs.queue().get(job.id)
        if listed is None or listed.name != job.name:
            return None
        if listed.has_ended:
            return listed.state
        if trigger_saw_it and not listed.never_starts:
            self._wait_for(run, job)
        jobs.cancel([job.id])
        if listed.never_starts:
            raise commands.endless_wait(listed.reason, self._submission.key)
        raise CorpusError(
            f"Airflow's triggerer does not see {job} in Slurm's queue. It needs Slurm's commands, and must run as "
            "the same user as the workers. See to that, and clear this task."
        )

    def _wait_for(self, run: "Run", job: "Job") -> NoReturn:
        trigger = JobTrigger(job.id, job.name, run.plan.name, run.plan.id)
        raise TaskDeferred(trigger=trigger, method_name="wake", kwargs={"job": job.model_dump_json()})


class SlurmBuildOperator(JobOperator, BuildOperator):
    def build(self, context: Context, run: "Run", numbers: list[int], **_: int) -> None:
        from corpus_ops.runs.slurm.instructions import Assignment

        # A job with nothing to build would wait in the queue all the same.
        if not self._any_unit(run, numbers, run.needs.is_stale):
            log.info("Nothing to build: the receipts are there already.")
            return
        batch = show_ranges(numbers)
        self.submit(
            context, run, Assignment(title=self.stage, position=self.position, stage=self.stage, batch=batch)
        )

    def wake(self, context: Context, event: Any, job: str) -> list[str] | None:
        from corpus_ops.runs.slurm.jobs import Job
        from corpus_ops.runs.slurm.results import Results

        context["label"] = self.batch  # type: ignore[typeddict-unknown-key]
        ended = Job.model_validate_json(job)
        with self.joined(context) as run:
            if self.batch is not None:
                self.name_batch(context, run)
            self.conclude(context, run, ended, event)

            def are_all_seen() -> bool:
                return not self._any_unit(
                    run, ended.assignment.numbers, lambda unit: not run.graph.receipt(unit)
                )

            Results(run).await_receipts([self.stage], are_all_seen)
            return self.hand_on(run, self.position + 1) if self.batch is None else None

    def _any_unit(self, run: "Run", numbers: list[int], test: Callable[[Unit], bool]) -> bool:
        """Whether the test holds for any of these units of the task's stage, as the store has them now."""
        graph = run.graph
        with graph.building(run.phases[self.position]):
            for number in numbers:
                unit = Unit(self.stage, number)
                if graph.has(graph.nodes[self.stage], number):
                    graph.refresh(unit)
                    if test(unit):
                        return True
        return False


class SlurmPublishOperator(JobOperator, PublishOperator):
    def publish(self, context: Context, run: "Run") -> "Publication":
        from corpus_ops.runs.publishing import confirm_latest
        from corpus_ops.runs.slurm.instructions import PUBLISHING

        with self.trying(context, run.first_try(1)) as tries:
            latest = tries.attempt(lambda _: confirm_latest(run))
        if latest is None:
            self.submit(context, run, PUBLISHING)
        return latest

    def wake(self, context: Context, event: Any, job: str) -> dict[str, Any]:
        from corpus_ops.runs.slurm.jobs import Job
        from corpus_ops.runs.slurm.results import Results

        with self.joined(context) as run:
            report = self.conclude(context, run, Job.model_validate_json(job), event)
            publication = Results(run).publication(report)
        return self.describe(context, run, publication)


class _SharedQueue:
    """One look at Slurm's queue serves all triggers of this process, which may be hundreds. So does its failure."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._asked = float("-inf")
        self._answer: dict[str, commands.Listed] | CorpusError = {}

    async def since(self, moment: float) -> dict[str, commands.Listed]:
        """The queue as it was at some time after this moment."""
        async with self._lock:
            if self._asked < moment:
                asked = time.monotonic()
                try:
                    self._answer = await asyncio.to_thread(commands.queue)
                except CorpusError as error:
                    self._answer = error
                    asked = time.monotonic()  # It also serves the triggers that came while the command hung.
                self._asked = asked
            if isinstance(self._answer, CorpusError):
                raise self._answer.with_traceback(None)
            return self._answer


_QUEUE = _SharedQueue()
# By a plan's id: the heartbeat that all its triggers share, and the status of each of their jobs.
_heartbeats: dict[str, "Heartbeat"] = {}
_statuses: defaultdict[str, dict[str, str]] = defaultdict(dict)


class JobTrigger(BaseTrigger):
    """Wakes a task once its job has ended, cannot be seen, or is known never to start."""

    def __init__(self, job_id: str, job_name: str, recipe: str, plan: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.job_id = job_id
        self.job_name = job_name
        self.recipe = recipe
        self.plan = plan

    def serialize(self) -> tuple[str, dict[str, Any]]:
        fields = {"job_id": self.job_id, "job_name": self.job_name, "recipe": self.recipe, "plan": self.plan}
        return f"{__name__}.{type(self).__name__}", fields

    async def run(self) -> AsyncIterator[TriggerEvent]:
        started = time.monotonic()
        try:
            state = await self._last_state(started)
        finally:
            _statuses[self.plan].pop(self.job_name, None)
            await asyncio.to_thread(self._beat)
        await asyncio.sleep(started + _SHORTEST_DEFERRAL - time.monotonic())
        yield TriggerEvent({"state": state})

    async def on_kill(self) -> None:
        """Airflow calls this when someone clears or marks the task, and not when the triggerer restarts."""
        await asyncio.to_thread(commands.cancel_by_name, self.job_name)

    async def _last_state(self, started: float) -> str | None:
        """Watch the job until the task is to wake. None if the job cannot be seen."""
        statuses = _statuses[self.plan]
        while True:
            await asyncio.to_thread(self._beat)
            before_pause = time.monotonic()
            await asyncio.sleep(commands.pause_after(before_pause - started))
            try:
                listed = (await _QUEUE.since(before_pause)).get(self.job_id)
            except PassingError as error:
                # To fail the task would not end its job, and the job may well succeed.
                self.log.warning("Slurm's queue cannot be read just now: %s", error)
                continue
            except RecipeError:  # This machine lacks Slurm's commands.
                return None
            if listed is None or listed.name != self.job_name:
                return None
            if listed.has_ended or listed.never_starts:
                return listed.state
            if listed.status != statuses.get(self.job_name):
                self.log.info("Slurm job %s is %s", self.job_id, listed.status)
                statuses[self.job_name] = listed.status

    def _beat(self) -> None:
        from corpus_ops.runs.slurm.heartbeat import Heartbeat

        with suppress(CorpusError, OSError):
            if self.plan not in _heartbeats:
                _heartbeats.setdefault(self.plan, Heartbeat(open_store(), self.recipe, self.plan, self.plan))
            _heartbeats[self.plan].tell(_statuses[self.plan].values())
