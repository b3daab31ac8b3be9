"""A recipe's `resources`: where its units run, and with how much. None of it changes the output."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from corpus_ops.notation import parse_duration
from corpus_ops.settings import Settings, Size, Text, listed

MOST_TASKS = 1024  # Airflow maps a task at most this many times.
_DEFAULT_MAX_JOBS = 100
_LEAST_JOB_MEMORY = 100_000_000
# With one of these options of sbatch, a run could not find its jobs or their logs, or no job would start.
_OWN_OPTIONS = (
    "array",
    "clusters",
    "error",
    "help",
    "hold",
    "job-name",
    "output",
    "test-only",
    "usage",
    "version",
    "wait",
    "wrap",
)


def _parse_time(value: object) -> float:
    # Slurm reads a bare number as minutes, and the other keys of a recipe read it as seconds.
    if isinstance(value, str) and value.strip().isdecimal():
        raise ValueError(f"{value} has no unit. Write a time such as 30m, 4h or 2d")
    # Of Slurm's own forms, only these two leave no doubt about their units.
    if found := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", str(value)):
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return parse_duration(value)


def _check_memory(size: int) -> int:
    if size < _LEAST_JOB_MEMORY:
        raise ValueError(f"no job can run in {size:,} bytes. Write a size with its unit, such as 32GB")
    return size


def _check_option(option: str) -> str:
    found = re.fullmatch(r"--([a-z][a-z-]*)(=[^\0]*)?", option)
    if not found:
        raise ValueError(f"{option!r} is not one long option of sbatch. Write each like --account=lab")
    for own in _OWN_OPTIONS:
        if own.startswith(found[1]):  # sbatch takes abbreviations.
            raise ValueError(f"corpus-ops could not follow its jobs with --{own}. Remove --{found[1]}")
    return option


Workers = Annotated[int, Field(ge=1, le=1024)]


class Slurm(Settings):
    """What each job asks for. A key that is not set is left to the cluster's defaults."""

    partition: Annotated[str, Field(pattern=r"^[^\x00\s]+$")] | None = None
    time: Annotated[float, BeforeValidator(_parse_time), Field(gt=0)] | None = None
    cpus: Workers | None = None
    memory: Annotated[Size, AfterValidator(_check_memory)] | None = None
    max_jobs: Annotated[int, Field(ge=1)] | None = None
    options: Annotated[list[Annotated[str, AfterValidator(_check_option)]], BeforeValidator(listed)] = []

    @property
    def most_jobs(self) -> int:
        return self.max_jobs or _DEFAULT_MAX_JOBS


class OwnResources(Settings):
    """What one stage has in place of the recipe's resources, such as a model that needs a GPU."""

    workers: Workers | None = None
    memory: Size | None = None
    queue: Text | None = None  # Airflow's
    slurm: Slurm | None = None


class Placement(NamedTuple):
    """A stage's own resources, and the recipe's key that sets them."""

    key: str
    resources: OwnResources


class Submission(NamedTuple):
    """How a stage's jobs are submitted, and the recipe's key to change if Slurm refuses them."""

    key: str
    slurm: Slurm


class Resources(Settings):
    workers: Workers | None = None
    memory: Size | None = None
    tasks: Annotated[int, Field(ge=1, le=MOST_TASKS)] = 64
    wait_timeout: Annotated[float, BeforeValidator(parse_duration)] = 7 * 86400
    slurm: Slurm | None = None

    def submission(self, placement: Placement | None = None) -> Submission | None:
        """None for work that does not go to Slurm. A stage's own keys replace the recipe's; its options are added."""
        if placement and placement.resources.slurm:
            common = self.slurm or Slurm()
            own = placement.resources.slurm
            changes = {**own.model_dump(), "options": [*common.options, *own.options]}
            return Submission(f"{placement.key}.slurm", common.model_copy(update=changes))
        return Submission("resources.slurm", self.slurm) if self.slurm else None
