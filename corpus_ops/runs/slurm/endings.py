"""What follows when a job has ended with its work undone. Nothing here reads the store or asks Slurm."""

import sys
from typing import NamedTuple

from corpus_ops.engine.execute.retry import MEMORY_ADVICE
from corpus_ops.errors import CorpusError, DiskError, DoesNotFitError, PassingError
from corpus_ops.notation import count_of
from corpus_ops.runs.slurm.instructions import Assignment, JobReport

# How many jobs in a row may end with nothing built. A cluster may take a job away many times through no fault of
# the job. A job that crashes or times out will most likely do so again, unless its node was to blame.
_MOST_LOSSES = 20
_MOST_CRASHES = 3
# In these states, Slurm ended the job from outside.
_INTERRUPTED = ("BOOT_FAIL", "CANCELLED", "DEADLINE", "NODE_FAIL", "PREEMPTED", "TIMEOUT")


class _Cause(NamedTuple):
    """Why a job ended. `advice` is for when `most_jobs` in a row have ended with nothing built."""

    what: str
    advice: str
    most_jobs: int = _MOST_CRASHES
    is_memory: bool = False


def next_assignment(
    job: str, assignment: Assignment, state: str | None, report: JobReport | None, key: str
) -> tuple[Assignment, str]:
    """The assignment for the job that takes this one's place, and a warning. Raises if no other job would help.

    `state` is None if Slurm no longer lists the job, and `key` is the place of its settings in the recipe.
    """
    cause = _cause_of(state, report, key)
    following = assignment.model_copy()
    following.fruitless_jobs = 0 if report and report.has_built else assignment.fruitless_jobs + 1
    if cause.is_memory:
        following.workers = max(1, report.workers // 2) if report else 1
        if report and (report.workers > 1 or report.at_once > 1):
            following.fruitless_jobs = 0  # The next job needs less.
    if following.fruitless_jobs >= cause.most_jobs:
        count = following.fruitless_jobs
        raise CorpusError(f"{job} {cause.what}, and {count} jobs in a row have built nothing. {cause.advice}")
    workers = f", with {count_of(following.workers, 'worker')}" if following.workers else ""
    return following, f"{job} {cause.what}. Submitting it again{workers}; finished units are kept."


def _cause_of(state: str | None, report: JobReport | None, key: str) -> _Cause:
    if state == "TIMEOUT":
        return _Cause("reached its time limit", f"Raise {key}.time, so that one unit fits into it.")
    # This comes before the report, since Slurm signals all of a job's processes and it may blame a unit for dying.
    if state in _INTERRUPTED:
        advice = f"Choose another {key}.partition, or run again later."
        return _Cause(f"ended early ({state})", advice, _MOST_LOSSES)
    if report and report.failure:
        return _cause_of_failure(report.failure, report, key)
    if state == "OUT_OF_MEMORY" or (report and report.state == "running"):
        advice = f"Raise {key}.memory, unless the log shows another cause."
        return _Cause("died, most likely for lack of memory", advice, is_memory=True)
    if report:
        return _Cause("was stopped by a signal", f"Raise {key}.time, unless the log shows another cause.")
    # A job that is cancelled while it is pending leaves the queue at once.
    what = "could not start" if state else "left the queue without starting"
    return _Cause(
        what, f"Every node needs {sys.executable} and the store, at the same paths as this machine."
    )


def _cause_of_failure(failure: CorpusError, report: JobReport, key: str) -> _Cause:
    """The cause of a failure that another job may be spared. Any other is raised."""
    if isinstance(failure, DiskError | PassingError):
        advice = f"If only that node is at fault, add --exclude={report.node} to {key}.options.\n{failure}"
        return _Cause(f"failed on {report.node}, through a fault of its disk or network", advice)
    if not isinstance(failure, DoesNotFitError):
        raise failure
    advice = f"Raise {key}.memory, and also resources.memory or --memory if you have set it."
    if report.at_once > 1:
        return _Cause(f"ran out of memory with {report.at_once} units at once", advice, is_memory=True)
    raise DoesNotFitError(str(failure).replace(MEMORY_ADVICE, advice))
