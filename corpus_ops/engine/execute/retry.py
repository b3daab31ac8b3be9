"""Whether to try a failed unit again, and how. Every driver asks here, and `runs.retrying` says how it acts."""

from dataclasses import dataclass

from pydantic import BaseModel

from corpus_ops.errors import CorpusError, DoesNotFitError, KilledError, OutOfMemoryError, PassingError

_PASSING_RETRIES = 5
# Signal 9 also comes from operators and reboots, so a unit with one worker is still tried again after it.
_KILLS_AT_ONE_WORKER = 2
_HALVINGS = 10  # from 1,024 workers, the most that a recipe takes
MOST_RETRIES = _PASSING_RETRIES + _KILLS_AT_ONE_WORKER + _HALVINGS
MEMORY_ADVICE = (
    "Raise resources.memory (--memory, or memory in the trigger form), or run fewer units at once with "
    "CORPUS_OPS_SLOTS."
)


class Tries(BaseModel):
    """The workers and the memory of a try, and how often each kind of failure has been retried before it."""

    workers: int
    memory: int
    memory_retries: int = 0
    passing_retries: int = 0
    kills_at_one_worker: int = 0


@dataclass(frozen=True)
class Retry:
    """The decision to try again after `delay` seconds. `reason` is for the user."""

    tries: Tries
    delay: float
    reason: str


def next_try(error: CorpusError, tries: Tries) -> Retry:
    """How to try again. If that is pointless, the error to show is raised."""

    def again(delay: float, reason: str, **changes: int) -> Retry:
        return Retry(tries.model_copy(update=changes), delay, f"{str(error).rstrip('.')}. {reason}.")

    if isinstance(error, OutOfMemoryError):
        count = tries.memory_retries + 1
        if tries.workers > 1:
            half = tries.workers // 2
            reason = f"Out of memory with {tries.workers} workers; trying again with {half}"
            return again(0, reason, workers=half, memory_retries=count)
        if isinstance(error, KilledError) and tries.kills_at_one_worker < _KILLS_AT_ONE_WORKER:
            kills = tries.kills_at_one_worker + 1
            return again(0, "Trying again with 1 worker", memory_retries=count, kills_at_one_worker=kills)
        raise DoesNotFitError(
            f"{error}. Out of memory with 1 worker, the fewest there can be. {MEMORY_ADVICE}"
        )
    if isinstance(error, PassingError) and tries.passing_retries < _PASSING_RETRIES:
        delay = 2 * 3**tries.passing_retries
        return again(delay, f"Trying again in {delay} s", passing_retries=tries.passing_retries + 1)
    raise error
