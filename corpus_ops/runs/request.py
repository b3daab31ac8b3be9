"""What the user asks of a run, and the ticket with which other processes join it."""

from pydantic import BaseModel

from corpus_ops import machine
from corpus_ops.engine.execute.retry import Tries
from corpus_ops.engine.pipeline import Phase
from corpus_ops.errors import RequestError
from corpus_ops.notation import parse_size
from corpus_ops.recipe.plan import RecipePlan


class Request(BaseModel):
    """What the user asked of this run, beyond the recipe."""

    chunks: str | None = None
    numbered_by: str | None = None  # the id of the plan whose numbers `chunks` uses, if not the run's own
    force: bool = False
    workers: int | None = None
    memory: int | None = None

    def resources(self, plan: RecipePlan) -> tuple[int | None, int | None]:
        """The workers and the memory of each unit, where the user has set them."""
        return self.workers or plan.recipe.resources.workers, self.memory or plan.recipe.resources.memory

    def share(self, plan: RecipePlan, among: int, phase: Phase | None = None) -> Tries:
        """What one unit gets: what the user has set, or else its share of the machine `among` this many units."""
        workers, memory = self.resources(plan)
        if phase and phase.placement:
            # A stage's own settings win over flags too, since they say what its model needs.
            workers = phase.placement.resources.workers or workers
            memory = phase.placement.resources.memory or memory
        return Tries(
            workers=workers or max(1, machine.cores() // among),
            memory=memory or machine.usable_memory() // among,
        )


class Ticket(Request):
    """All that a task needs to join a run. It goes through XCom, so it is small and holds no secret."""

    recipe: str
    plan: str
    planned: float
    token: str  # names this run, in receipts too
    # This is not read from the stored plan, since runs with other limits share that file and overwrite it.
    max_moved: float = 0
    is_unchanged: bool = False  # The latest release is of this very plan, so there is nothing to build.


def make_request(chunks: str | None, force: bool, workers: int | None, memory: int | str | None) -> Request:
    """A request from flags or the trigger form. Raises if a value cannot be used."""
    if workers is not None and not 1 <= workers <= 1024:
        raise RequestError(f"workers is {workers}. Give a number from 1 to 1,024.")
    try:
        budget = None if memory is None else parse_size(memory)
    except ValueError as error:
        raise RequestError(f"memory: {error}.") from None
    return Request(chunks=chunks, force=force, workers=workers, memory=budget)
