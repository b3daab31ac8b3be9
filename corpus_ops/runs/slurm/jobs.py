"""Submitting one owner's jobs, finding them in the queue, and cancelling them.

An array is named RECIPE:TITLE.OWNER.RANDOM. The part after the colon is also the name of its folder.
"""

import shutil
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

from pydantic import BaseModel

from corpus_ops.engine.store import records
from corpus_ops.errors import PassingError, RecipeError
from corpus_ops.notation import count_of
from corpus_ops.resources import Submission
from corpus_ops.runs.retrying import WaitingRetrier
from corpus_ops.runs.run import Run
from corpus_ops.runs.slurm import commands
from corpus_ops.runs.slurm.commands import Listed
from corpus_ops.runs.slurm.instructions import (
    Assignment,
    Instructions,
    array_folder,
    instructions_path,
    log_folder,
)

T = TypeVar("T")


class Job(BaseModel):
    """One job that has been submitted."""

    id: str
    name: str  # of its array
    assignment: Assignment

    @property
    def index(self) -> int:
        """The job's place in its array."""
        return _index_of(self.id)

    @property
    def folder(self) -> str:
        return array_folder(self.name)

    def __str__(self) -> str:
        return f"job {self.id} ({self.assignment.title} {self.assignment.batch}".rstrip() + ")"


class Jobs:
    """The jobs of one owner, which is a command or a task. Equal `identity` makes the same owner."""

    def __init__(self, run: Run, identity: object) -> None:
        self.owner = records.digest([run.store.root, run.plan.name, identity])[:12]
        # The ids of the owner's jobs, for when Slurm no longer answers.
        self.last_seen_alive: set[str] = set()
        self._run = run
        self._store = run.store
        self._retrier = WaitingRetrier(run, run.first_try(1))
        self._largest_array = 0  # until the cluster has been asked
        # The size of the next array. It halves when the queue is full, and doubles when an array is taken.
        self._room = sys.maxsize
        self._was_full = False

    def queue(self) -> dict[str, Listed]:
        """All of this user's jobs that Slurm still knows, by their ids."""
        return self._retrying(self._look)

    def inherit(self) -> tuple[list[Job], str | None]:
        """The live jobs that an earlier process of this owner left, and its run's token. Warns of other runs' jobs.

        Pending jobs that would start with other settings than today's are cancelled, for the caller to replace.
        """
        found: dict[str, Instructions | None] = {}  # by an array's name
        jobs = []
        token = None
        outdated = []
        foreign = []
        for listed in self.queue().values():
            if listed.has_ended or not listed.name.startswith(f"{self._run.plan.name}:"):
                continue
            if listed.name not in found:
                found[listed.name] = self._instructions(listed.name)
            instructions = found[listed.name]
            if not self._owns(listed):
                if instructions:  # Without them, it is a job for another store.
                    foreign.append(listed.id)
                continue
            if not instructions:  # `gc` has removed them while nobody was watching.
                outdated.append(listed.id)
                continue
            token = instructions.ticket.token
            assignment = instructions.assignments[_index_of(listed.id)]
            if listed.state == "PENDING" and not self._has_same_settings(instructions, assignment):
                outdated.append(listed.id)
            else:
                jobs.append(Job(id=listed.id, name=listed.name, assignment=assignment))
        if outdated:
            self.cancel(outdated)
            count = count_of(len(outdated), "job")
            self._run.observer.say(f"Replacing {count} that this command left with other settings")
        if foreign:
            self._run.observer.warn(
                f"Another run of {self._run.plan.name}, with other inputs or flags, has "
                f"{count_of(len(foreign), 'job')} in the queue. If it has been given up: {scancel_line(foreign)}"
            )
        return jobs, token

    def submit(self, assignments: Sequence[Assignment], submission: Submission) -> list[Job]:
        """Submit one array, for as many of the first assignments as Slurm takes. With a full queue, that is none."""
        if len(assignments) > 1 and not self._largest_array:
            self._largest_array = self._retrying(commands.largest_array)
        while True:
            size = min(len(assignments), self._largest_array or 1, self._room)
            try:
                jobs = self._submit_array(assignments[:size], submission)
            except commands.QueueFullError as refusal:
                self._room = max(1, size // 2)
                if size == 1:
                    self._note_full_queue(refusal)
                    return []
            else:
                self._room = max(self._room, 2 * size)
                return jobs

    def cancel(self, job_ids: Collection[str]) -> None:
        self._retrying(lambda: commands.cancel(job_ids))
        self.last_seen_alive.difference_update(job_ids)

    def cancel_all(self) -> None:
        """Cancel all jobs of the owner. This does not wait for a Slurm that does not answer."""
        self._look()
        alive = self.last_seen_alive
        commands.cancel({commands.array_of(job_id) for job_id in alive})
        self.last_seen_alive = set()
        if alive:
            self._run.observer.say(f"Cancelled {count_of(len(alive), 'Slurm job')}.")

    def _look(self) -> dict[str, Listed]:
        queue = commands.queue()
        self.last_seen_alive = {job.id for job in queue.values() if self._owns(job) and not job.has_ended}
        return queue

    def _owns(self, listed: Listed) -> bool:
        return f".{self.owner}." in listed.name

    def _has_same_settings(self, instructions: Instructions, assignment: Assignment) -> bool:
        run = self._run
        placement = None if assignment.position is None else run.phases[assignment.position].placement
        submission = run.plan.recipe.resources.submission(placement)
        if not submission or commands.options_for(submission.slurm) != instructions.options:
            return False
        return instructions.ticket.resources(run.plan) == run.ticket.resources(run.plan)

    def _submit_array(self, assignments: Sequence[Assignment], submission: Submission) -> list[Job]:
        title = assignments[0].title
        name = f"{self._run.plan.name}:{title}.{self.owner}.{uuid.uuid4().hex[:8]}"
        folder = array_folder(name)
        logs = log_folder(self._store, folder)
        command = [sys.executable, "-Pm", "corpus_ops.runs.slurm.job", self._store.root, folder]
        options = commands.options_for(submission.slurm)
        instructions = Instructions(ticket=self._run.ticket, options=options, assignments=list(assignments))
        has_tried = False

        def submit_once() -> None:
            nonlocal has_tried
            # Slurm may have taken the array, although its answer never came.
            if has_tried and self._array_named(name):
                return
            records.save(self._store, instructions_path(folder), instructions)
            logs.mkdir(parents=True, exist_ok=True)
            has_tried = True
            commands.submit(name, len(assignments), command, logs, submission)

        def find() -> str:
            # A job that cannot be seen would be taken for lost, and be submitted again and again.
            if array := self._array_named(name):
                return array
            raise PassingError(
                f"sbatch took the jobs {name}, but `squeue --me` does not show them. Check that both commands "
                "use the same cluster, and that nothing renames jobs."
            )

        try:
            self._retrying(submit_once)
        except RecipeError:
            self._store.remove(folder)
            shutil.rmtree(logs, ignore_errors=True)
            raise
        array = self._retrying(find)
        count = count_of(len(assignments), "job")
        self._run.observer.say(f"{title}: submitted {count} as Slurm array {array}; logs in {logs}")
        return [
            Job(id=f"{array}_{index}", name=name, assignment=own) for index, own in enumerate(assignments)
        ]

    def _array_named(self, name: str) -> str | None:
        for listed in self._look().values():
            if listed.name == name:
                return commands.array_of(listed.id)
        return None

    def _note_full_queue(self, refusal: commands.QueueFullError) -> None:
        if not self.queue():
            raise refusal  # No job of this user can end and make room.
        if not self._was_full:
            self._was_full = True
            self._run.observer.warn(
                f"Slurm takes no more jobs for now ({refusal.complaint}). The rest follow when there is room."
            )

    def _instructions(self, name: str) -> Instructions | None:
        path = instructions_path(array_folder(name))
        return self._retrying(lambda: records.load(self._store, path, Instructions))

    def _retrying(self, step: Callable[[], T]) -> T:
        return self._retrier.attempt(lambda _: step())


def scancel_line(job_ids: Iterable[str]) -> str:
    """The command that cancels the arrays of these jobs."""
    return " ".join(["scancel", *sorted({commands.array_of(job_id) for job_id in job_ids})])


def _index_of(job_id: str) -> int:
    return int(job_id.partition("_")[2])
