"""What a stage is: a pure function of its parameters and its input files.

The engine hashes exactly those two into the unit's key, so a stage must read nothing else, and must
write the same bytes whatever `workers` and `memory` are. It sees no scheme, no store path and no clock.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict


class Params(BaseModel):
    """A stage's settings for one unit. Every field is hashed, unless it says `Field(exclude=True)`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class File(BaseModel):
    """A finished file in the store."""

    model_config = ConfigDict(frozen=True)

    name: str
    size: int
    sha256: str
    location: str


class Counts(BaseModel):
    """One unit's documents. The engine refuses a unit where they do not balance."""

    read: int = 0
    repeated: int = 0
    written: int = 0
    dropped: dict[str, int] = {}

    @property
    def balanced(self) -> bool:
        return self.read + self.repeated == self.written + sum(self.dropped.values())


class Outcome(BaseModel):
    """What a stage reports for the receipt. `facts` is small JSON that planning or the manifest needs."""

    counts: Counts = Counts()
    facts: dict[str, Any] = {}


class Work(Protocol):
    """One attempt at one unit. Only the process that got it may use it, not the workers under it."""

    inputs: Mapping[str, Sequence[File]]
    workers: int
    memory: int  # bytes, for this process and its workers together, interpreters included
    scratch: Path  # an empty local folder, removed afterwards
    resume: Path  # a local file name that outlives this attempt and is shared with the unit's other ones

    def open(self, file: File) -> AbstractContextManager[IO[bytes]]:
        """Seekable and unchecked: for `formats.frames` files, which check themselves."""

    def stream(self, file: File) -> AbstractContextManager[IO[bytes]]:
        """From start to end. Leaving the block raises DamagedError if the digest is not the receipt's."""

    def local(self, file: File) -> AbstractContextManager[Path]:
        """A local path whose digest has been checked."""

    def create(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """A new output, written from start to end; it can `tell` but not `seek`."""

    def adopt(self, path: Path, name: str, sha256: str) -> None:
        """Move a finished local file, whose digest is known, into the outputs."""

    def progress(self, done: int, total: int) -> None:
        """Bytes of input so far. Cheap enough to call for each batch."""

    def warn(self, message: str) -> None: ...


P = TypeVar("P", bound=Params)


@dataclass(frozen=True)
class Stage(Generic[P]):
    name: str
    version: int  # raise it whenever the same parameters and inputs would give other bytes
    run: Callable[[P, Work], Outcome]
