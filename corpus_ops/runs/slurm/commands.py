"""Slurm's own commands. None of them needs an accounting database, and none is run through a shell."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from corpus_ops.errors import CorpusError, PassingError, RecipeError
from corpus_ops.resources import Slurm, Submission

_LONGEST_PAUSE = 20.0
_PATIENCE = 120  # seconds for one command
ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)
_UNREACHABLE = re.compile(
    r"unable to contact|timed out|temporarily|try again|standby mode|zero bytes|communication|authentication",
    re.I,
)
_MISTYPED = re.compile(r"invalid|unrecognized|ambiguous", re.I)
_QUEUE_IS_FULL = re.compile(r"submit\w*job", re.I)
# Slurm ends every refusal by a QOS or an account with these words, whichever limit it was.
_ANY_POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
# By a pattern in Slurm's complaint, the key to change. The first pattern that matches decides.
_KEYS_TO_CHANGE = {
    r"submit\w*job": "the account or the QOS in {0}.options",
    r"job array": "{0}.max_jobs",
    r"time ?limit|walldur": "{0}.time",
    r"memory|maxmem": "{0}.memory",
    r"account|invalid ?qos|qosnotallowed|dependency|option|gres|generic resource|feature": "{0}.options",
    r"cpu|processors": "{0}.cpus",
    r"partitionconfig": "{0}.cpus, {0}.memory, {0}.time or {0}.partition",
    r"node configuration": "{0}.cpus, {0}.memory or {0}.partition",
    r"partition": "{0}.partition",
}
# Slurm accepts a job with one of these reasons, and then never starts it. PartitionNodeLimit is not among them,
# since it is also the reason while a partition's nodes are down, and nor is InvalidAccount, which may pass too.
_NEVER_STARTS = re.compile(
    r"PartitionTimeLimit|PartitionConfig|MaxMemPerLimit|Max\w+Per(Job|Node)|QOSMin|InvalidQOS"
    r"|(Account|QOS)NotAllowed|DependencyNeverSatisfied"
)
_NOT_PASSED_ON = (
    # These would filter what a command sees.
    "SQUEUE_",
    "SCANCEL_",
    # These stand for options that a recipe may not give either.
    "SBATCH_CLUSTERS",
    "SBATCH_ERROR",
    "SBATCH_WAIT",
    # These describe this machine, and not the job's node.
    "SLURM_MEM_PER_",
    "SLURM_CPUS_",
    "CORPUS_OPS_SLOTS",
)


class NoAnswerError(PassingError):
    """Slurm's controller is down, too busy or out of reach. Jobs that have started go on without it."""


class QueueFullError(RecipeError):
    """The array would pass a limit on how many jobs the user or the account may have in the queue."""

    complaint = ""  # in Slurm's words


class Listed(NamedTuple):
    """One job of an array, as the queue shows it."""

    id: str  # such as 4711_3
    name: str
    state: str
    reason: str
    partitions: str

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def status(self) -> str:
        """Such as "running" or "pending (Priority)"."""
        return f"pending ({self.reason})" if self.state == "PENDING" else self.state.lower()

    @property
    def never_starts(self) -> bool:
        # With several partitions, the reason may be that of one while another will run the job.
        if self.state != "PENDING" or "," in self.partitions:
            return False
        return bool(_NEVER_STARTS.search(self.reason))


def array_of(job_id: str) -> str:
    return job_id.partition("_")[0]


def queue() -> dict[str, Listed]:
    """This user's jobs by their ids. Slurm lists a job for some minutes after it has ended, if it had started."""
    text = _ask("squeue", "--me", "--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%r|%P|%j")
    listed = {}
    for line in text.splitlines():
        fields = line.split("|", 4)
        if len(fields) == 5:  # The name of another program's job may hold a line end.
            job_id, state, reason, partitions, name = fields
            listed[job_id] = Listed(job_id, name, state, reason, partitions)
    return listed


def pause_after(seconds: float) -> float:
    """How long to wait before the next look at the queue. All users share Slurm's controller, so the pauses grow."""
    return min(_LONGEST_PAUSE, 0.5 + seconds / 20)


def largest_array() -> int:
    """The most jobs that this cluster takes in one array."""
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", _ask("scontrol", "show", "config"))
    largest = min(int(limit) for limit in limits)
    if not largest:
        raise CorpusError("this cluster has switched job arrays off. Ask its administrator, or use --local.")
    return largest


def options_for(slurm: Slurm) -> list[str]:
    """What sbatch is told of these settings. The user's own options come last, and so win."""
    options = ["--nodes=1", "--ntasks=1", "--export=ALL"]
    if slurm.partition:
        options.append(f"--partition={slurm.partition}")
    if slurm.time:
        options.append(f"--time={math.ceil(slurm.time / 60)}")
    if slurm.cpus:
        options.append(f"--cpus-per-task={slurm.cpus}")
    if slurm.memory:
        options.append(f"--mem={math.ceil(slurm.memory / 2**20)}M")
    return [*options, *slurm.options]


def rehearse(submissions: Iterable[Submission | None], warn: Callable[[str], None]) -> None:
    """Ask whether Slurm would take such jobs, so that a typo in a late phase's settings does not show hours in.

    Only a typo is an error. The trial may also fail for nodes that are down, for which a real job would wait.
    """
    for key, slurm in dict(filter(None, submissions)).items():
        try:
            done = _run(["sbatch", *options_for(slurm), "--test-only"], "#!/bin/sh\n")
        except CorpusError as error:
            warn(str(error))
            return
        if not done.returncode or _UNREACHABLE.search(done.stderr) or _QUEUE_IS_FULL.search(done.stderr):
            continue
        if _MISTYPED.search(done.stderr):
            raise refusal(_complaint(done), key)
        warn(f"Slurm could not run a job with {key} just now: {_complaint(done)}.")


def submit(name: str, size: int, command: Sequence[str], logs: Path, submission: Submission) -> None:
    """Submit an array of jobs that each run the command. The queue tells its id, which sbatch may not print."""
    key, slurm = submission
    if "\\" in str(logs):
        raise RecipeError(f"Slurm cannot write logs to {logs}, which has a backslash. Choose another --root.")
    log = str(logs).replace("%", "%%") + "/%a.log"
    # Slurm must not queue a job again by itself, since a job that keeps ending has to stop the run at some point.
    own = ["--no-requeue", f"--job-name={name}", f"--array=0-{size - 1}", f"--output={log}"]
    script = f"#!/bin/sh\nexec {shlex.join(command)}\n"
    done = _run(["sbatch", *options_for(slurm), *own], script)
    if done.returncode and _UNREACHABLE.search(done.stderr):
        raise _no_answer("sbatch", _complaint(done))
    if done.returncode:
        raise refusal(_complaint(done), key)


def cancel(job_ids: Collection[str]) -> None:
    """Cancel jobs or whole arrays. It does no harm if some have ended."""
    if job_ids:
        _ask("scancel", "--quiet", *job_ids)


def cancel_by_name(name: str) -> None:
    """For a job that was not seen just now, whose id Slurm may have given to another job since."""
    _ask("scancel", "--quiet", f"--name={name}")


def endless_wait(reason: str, key: str) -> RecipeError:
    """The error for a job that `never_starts`."""
    return refusal(f"it would wait for ever ({reason})", key)


def refusal(complaint: str, key: str) -> RecipeError:
    """The error for a job that Slurm will not run, with the key to change."""
    keys = key
    for pattern, template in _KEYS_TO_CHANGE.items():
        if re.search(pattern, complaint.replace(_ANY_POLICY, ""), re.I):
            keys = template.format(key)
            break
    message = f"Slurm refuses the job: {complaint}. Change {keys}."
    if not _QUEUE_IS_FULL.search(complaint):
        return RecipeError(message)
    error = QueueFullError(message)
    error.complaint = complaint
    return error


def _ask(*words: str) -> str:
    """The output of a command that no recipe can make fail, so that any failure may pass."""
    done = _run(words)
    if done.returncode:
        raise _no_answer(words[0], _complaint(done))
    return done.stdout


def _run(words: Sequence[str], script: str = "") -> subprocess.CompletedProcess[str]:
    """Raises only if the command is missing, or hangs."""
    try:
        return subprocess.run(
            words, input=script, capture_output=True, errors="replace", env=_environment(), timeout=_PATIENCE
        )
    except FileNotFoundError:
        raise RecipeError(
            f"the recipe asks for Slurm, but this machine has no {words[0]}. Run it where jobs are submitted, "
            "or build here with `corpus-ops run --local`."
        ) from None
    except subprocess.TimeoutExpired:
        raise _no_answer(words[0], f"it has not ended in {_PATIENCE} s") from None


def _no_answer(command: str, complaint: str) -> NoAnswerError:
    return NoAnswerError(f"Slurm does not answer {command}: {complaint}.")


def _environment() -> dict[str, str]:
    """A job inherits this, and so gets the credentials for sources and the store. Airflow's own stay behind."""
    passed_on = {}
    for name, value in os.environ.items():
        if "AIRFLOW" not in name and not name.startswith(_NOT_PASSED_ON):
            passed_on[name] = value
    return passed_on


def _complaint(done: subprocess.CompletedProcess[str]) -> str:
    lines = [re.sub(r"^\w+: (error: )?", "", line).rstrip(".") for line in done.stderr.splitlines()]
    return "; ".join(line for line in lines if line)
