"""The tasks of a recipe's DAG. Each is a thin call into `corpus_ops.runs`, which it imports only when it runs.

The task `plan` leaves the run's ticket in XCom, and the other tasks join the run with it. The task before a
mapped group returns that group's batches.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException, DownstreamTasksSkipped

from corpus_airflow.names import REFUSED
from corpus_airflow.params import load_with_limits
from corpus_airflow.retries import TaskTries, TryAgain
from corpus_ops.engine.execute.retry import Tries
from corpus_ops.engine.graph import Unit
from corpus_ops.engine.pipeline import Phase
from corpus_ops.errors import CorpusError, RecipeError, RequestError, explain
from corpus_ops.notation import count_of, parse_ranges, printable, show_ranges
from corpus_ops.resources import MOST_TASKS, Resources, Submission
from corpus_ops.runs.packing import pack
from corpus_ops.runs.slurm.commands import rehearse

if TYPE_CHECKING:
    from corpus_ops.engine.execute.observer import Observer
    from corpus_ops.runs.publishing import Publication
    from corpus_ops.runs.run import Run

log = logging.getLogger(__name__)

_ANY_NUMBER = 1 << 62
_WARNINGS_IN_AN_EVENT = 100


def task_observer() -> "Observer":
    """An observer that writes to the task's log."""
    from corpus_ops.engine.execute.observer import Observer

    return Observer(partial(log.info, "%s"), partial(log.warning, "%s"))


def join_run(ticket: dict[str, Any], position: int | None = None) -> "Run":
    from corpus_ops.engine.store import open_store
    from corpus_ops.runs.request import Ticket
    from corpus_ops.runs.run import Run

    return Run(open_store(), Ticket.model_validate(ticket), task_observer(), position=position)


def submission_of(resources: Resources, phase: Phase) -> Submission | None:
    """How the phase's tasks submit to Slurm, if they do. A stage with only a queue runs on that queue's workers."""
    if phase.placement and phase.placement.resources.queue and not phase.placement.resources.slurm:
        return None
    return resources.submission(phase.placement)


class CorpusOperator(BaseOperator):
    """What all our tasks share. `shape` is the recipe's phases as they were when the DAG was parsed."""

    ui_color = "#dbeafe"
    position: int | None = None  # the position of the task's phase, if it belongs to one

    def __init__(self, *, shape: Sequence[Phase] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._shape = list(shape)

    @contextmanager
    def reporting(self, context: Context) -> Iterator[None]:
        """Report an expected failure as one message, in the log and in XCom, where `backfill` finds it."""
        try:
            yield
        except (CorpusError, OSError) as error:
            failure = explain(error)
            log.error("%s", printable(str(failure)))
            context["ti"].xcom_push("error", printable(str(failure)))
            if isinstance(failure, RequestError):
                context["ti"].xcom_push(REFUSED, printable(str(failure)))
            raise failure from None

    @contextmanager
    def joined(self, context: Context) -> Iterator["Run"]:
        """Join the run that the task `plan` started."""
        ticket = context["ti"].xcom_pull(task_ids="plan", key="ticket")
        if not ticket:
            raise AirflowSkipException("this run ended in plan")
        with self.reporting(context), join_run(ticket, self.position) as run:
            # Each task parses the recipe's file anew, while the plan holds the recipe as it was at the start.
            if run.phases != self._shape:
                raise RecipeError(
                    f"the stages of {run.plan.name} have changed during this run. Trigger it again."
                )
            yield run

    @contextmanager
    def trying(self, context: Context, first: Tries) -> Iterator[TaskTries]:
        """The task's tries, which are kept only if Airflow is to run the task again."""
        tries = TaskTries(context, first)
        try:
            yield tries
        except TryAgain as error:
            context["ti"].xcom_push("retry", printable(str(error)))  # for `backfill` to show
            raise
        except Exception:
            tries.forget()
            raise
        tries.forget()

    def hand_on(self, run: "Run", position: int) -> list[str]:
        """The batches of the phase at this position, if it is a mapped one."""
        if position >= len(run.phases) or not run.phases[position].fans_out:
            return []
        sizes = run.hand_on(position)
        resources = run.plan.recipe.resources
        submission = submission_of(resources, run.phases[position])
        # The tasks of a batch run one after another, so each batch has at most one job in Slurm's queue.
        most = min(submission.slurm.most_jobs, MOST_TASKS) if submission else resources.tasks
        batches = pack(sizes, most)
        if sizes:
            units = count_of(len(sizes), run.phases[position].unit)
            log.info(
                "To build: %s (%s), in %s a stage.", units, show_ranges(sizes), count_of(len(batches), "task")
            )
        return batches

    def end_run(self, context: Context, message: str, but: Collection[str] = ()) -> NoReturn:
        """Succeed, and skip all later tasks except those named in `but`."""
        log.info("%s", message)
        context["ti"].xcom_push("outcome", message)
        raise DownstreamTasksSkipped(tasks=sorted(self.get_flat_relative_ids(upstream=False) - set(but)))


class PlanOperator(CorpusOperator):
    """Lists and pins the sources, saves the plan, and finds the stale chunks."""

    def __init__(self, *, recipe: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.recipe = recipe

    def execute(self, context: Context) -> list[str]:
        from corpus_ops.engine.store import open_store
        from corpus_ops.engine.store.releases import latest_id
        from corpus_ops.runs.request import make_request
        from corpus_ops.runs.run import start

        with self.reporting(context):
            store = open_store()
            params = context["params"]
            if context["dag_run"].run_type == "scheduled" and not latest_id(store, self.recipe):
                self.end_run(
                    context,
                    f"{self.recipe} has no release in {store.root} yet, and a scheduled run only refreshes. "
                    "Trigger this DAG once by hand.",
                )
            loaded = load_with_limits(self.recipe, params["set"])
            request = make_request(
                params["chunks"] or None, params["force"], params["workers"], params["memory"] or None
            )
            request.numbered_by = params["numbered_by"] or None
            with self.trying(context, Tries(workers=1, memory=0)) as tries:
                run = tries.attempt(lambda _: start(store, loaded, request, task_observer()))
            if run.ticket.chunks != request.chunks:
                log.info(
                    "The files that were chunks %s are now chunks %s.", request.chunks, run.ticket.chunks
                )
            context["ti"].xcom_push("ticket", run.invite().model_dump())
            if run.ticket.is_unchanged or (not request.force and run.graph.is_whole()):
                self.end_run(context, "Everything is built.", but=("publish", "announce"))
            resources = run.plan.recipe.resources
            rehearse([submission_of(resources, phase) for phase in run.phases], run.observer.warn)
            return self.hand_on(run, 0)


class BuildOperator(CorpusOperator):
    """Builds one stage: for one batch of a mapped phase, or for all units of a phase that is not mapped."""

    template_fields = ("batch",)
    position: int

    def __init__(self, *, position: int, stage: str, batch: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.position = position
        self.stage = stage
        self.batch = batch

    def execute(self, context: Context) -> list[str] | None:
        context["label"] = self.batch  # type: ignore[typeddict-unknown-key]
        with self.joined(context) as run:
            if self.position:
                require_gate(run)
            if self.batch is None:
                return self._build_whole_phase(context, run)
            self._build_mapped_batch(context, run)
            return None

    def _build_whole_phase(self, context: Context, run: "Run") -> list[str]:
        run.pass_gate()  # No sensor comes before a phase that is not mapped.
        numbers = run.needs.stale(run.phases[self.position])
        # The task has the whole corpus before it, so it takes all cores and half of the memory.
        self.build(context, run, numbers, sharing_cores=1, sharing_memory=2)
        return self.hand_on(run, self.position + 1)

    def _build_mapped_batch(self, context: Context, run: "Run") -> None:
        self.name_batch(context, run)
        numbers = parse_ranges(self.batch, _ANY_NUMBER)
        tasks = context.get("expanded_ti_count") or _ANY_NUMBER
        self.build(context, run, numbers, sharing_cores=tasks, sharing_memory=_ANY_NUMBER)

    def name_batch(self, context: Context, run: "Run") -> None:
        """In Airflow's list of mapped tasks, a batch of one unit shows that unit's name."""
        numbers = parse_ranges(self.batch, _ANY_NUMBER)
        if len(numbers) == 1:
            unit = Unit(run.phases[self.position].stages[-1], numbers[0])
            label = f"{unit.number} {printable(run.graph.label(unit))}"
            context["label"] = label[:200]  # type: ignore[typeddict-unknown-key]

    def build(
        self, context: Context, run: "Run", numbers: list[int], *, sharing_cores: int, sharing_memory: int
    ) -> None:
        """The two counts say among how many tasks the machine's cores and memory are divided.

        They differ because tasks of other runs may be on this machine too. Sharing a core with those only slows
        the work, while sharing memory ends it.
        """
        from corpus_ops.runs.batches import build_batch

        phase = run.phases[self.position]
        workers = run.first_try(sharing_cores, phase).workers
        first = Tries(workers=workers, memory=run.first_try(sharing_memory, phase).memory)
        with self.trying(context, first) as tries:
            build_batch(run, phase, numbers, tries, stage=self.stage)
        if not run.builder.built:
            log.info("Nothing to build: the receipts are there already.")


class PublishOperator(CorpusOperator):
    """Publishes the release, and returns what `announce` says about it."""

    ui_color = "#dcfce7"

    def execute(self, context: Context) -> dict[str, Any]:
        with self.joined(context) as run:
            require_gate(run)
            publication = self.publish(context, run)
        return self.describe(context, run, publication)

    def publish(self, context: Context, run: "Run") -> "Publication":
        from corpus_ops.runs.publishing import publish_run

        with self.trying(context, run.first_try(1)) as tries:
            return tries.attempt(partial(publish_run, run))

    def describe(self, context: Context, run: "Run", publication: "Publication") -> dict[str, Any]:
        """Write the run's summary to the log, and give the asset's event."""
        from corpus_ops.release.ending import describe_release

        release, promoted, warnings = publication
        manifest = release.manifest
        text = printable(describe_release(release, warnings, run.tally()))
        for line in text.splitlines():
            log.info("%s", line)
        context["ti"].xcom_push("outcome", text)
        splits = {
            name: {"documents": split["documents"], "tokens": split["tokens"]}
            for name, split in manifest["splits"].items()
        }
        event = {
            "release": manifest["id"],
            "path": release.location,
            "documents": manifest["documents"],
            "splits": splits,
            "warnings": [notice.model_dump() for notice in warnings[:_WARNINGS_IN_AN_EVENT]],
            "warning_count": len(warnings),
        }
        return {**event, "new": promoted}


class AnnounceOperator(CorpusOperator):
    """Emits the recipe's asset event. A task emits its outlets whenever it succeeds, so this one mostly skips."""

    ui_color = "#dcfce7"

    def execute(self, context: Context) -> None:
        event = dict(context["ti"].xcom_pull(task_ids="publish") or {})
        state = context["task_state_store"]
        if not event.pop("new", False) or state.get("announced") == event["release"]:
            raise AirflowSkipException("latest.json did not change")
        context["outlet_events"][self.outlets[0]].extra = event
        state.set("announced", event["release"])


def require_gate(run: "Run") -> None:
    """Stop if chunks outside the run's range are missing.

    A task that is cleared by hand skips the sensor, and would otherwise build those chunks on demand.
    """
    if run.needs.chosen is None:
        return
    missing = set(run.needs.missing(run.phases[0])) - run.needs.chosen
    if missing:
        raise CorpusError(
            f"chunks {show_ranges(missing)} are missing, and not in this run's range. Trigger a run for them."
        )
