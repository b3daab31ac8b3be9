"""What a stage is: a pure function of its parameters and its input files.

The engine hashes exactly those two into the unit's key, so a stage must read nothing else, and must
write the same bytes whatever `workers` and `memory` are. It sees no scheme, no store path and no clock.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Any, Protocol

from pydantic import BaseModel, ConfigDict, PlainSerializer

from corpus_ops.engine.store.receipts import Counts, File
from corpus_ops.settings import Stable

# An input of at most these bytes is read in one call, however it is opened. A stream would cost more than the bytes.
SMALL_FILE = 1 << 16

# For a param that holds the user's own mappings. A key sorts a mapping, but hashes this one in the order written.
InOrder = Annotated[dict[str, Any], PlainSerializer(lambda value: json.dumps(value))]


class Params(Stable):
    """A stage's settings for one unit. A field is hashed, unless at its default or `Field(exclude=True)`."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Outcome(BaseModel):
    """What a stage reports for the receipt. `facts` is small JSON that planning or the manifest needs."""

    counts: Counts = Counts()
    facts: dict[str, Any] = {}
    libraries: tuple[
        str, ...
    ] = ()  # libraries that shaped this unit's bytes, beside those that its node names


class Work(Protocol):
    """One attempt at one unit. Only the process that got it may use it.

    That process's workers may `open` inputs too. But after damage, only the inputs that the process opened itself
    are examined.
    """

    inputs: Mapping[str, Sequence[File]]
    facts: dict[str, Any]  # for the receipt, beside the outcome's
    workers: int
    memory: int  # bytes, for this process and its workers together, interpreters included

    @property
    def scratch(self) -> Path:
        """An empty local folder, removed afterwards."""

    @property
    def resume(self) -> Path:
        """A local file name that outlives this attempt and is shared with the unit's other ones."""

    def open(self, file: File) -> AbstractContextManager[IO[bytes]]:
        """Open an input for seeking, unchecked. This is for `formats.frames` files, which check themselves."""

    def stream(self, file: File) -> AbstractContextManager[IO[bytes]]:
        """Open an input to read in order. A wrong digest raises DamagedError, at the latest on leaving the block."""

    def read(self, file: File) -> bytes:
        """Read all of a small input, and check it."""

    def local(self, file: File) -> AbstractContextManager[Path]:
        """A local path whose digest has been checked."""

    def create(
        self, name: str, identity: Callable[[], str] | None = None
    ) -> AbstractContextManager[IO[bytes]]:
        """A new output, written from start to end; it can `tell` but not `seek`.

        A file whose content can be stored in several ways has an `identity`. It is called once the file is written,
        and gives the digest that stands for the file's SHA-256 in keys. Such a file cannot go into a release.
        """

    def join(self, files: Sequence[File], name: str) -> None:
        """Write an output that is these inputs end to end, and check them. A single input is linked, not copied."""

    def adopt(self, path: Path, name: str, sha256: str) -> None:
        """Move a finished local file, whose digest is known, into the outputs."""

    def progress(self, done: int, total: int) -> None:
        """Report the bytes of input read so far. It is cheap enough to call for each batch."""

    def log(self, message: str) -> None:
        """Show a warning in this attempt's log, and keep it nowhere."""

    def warn(self, kind: str, message: str) -> None:
        """Keep a warning in the receipt, so that every run that uses the unit shows it. See `Notice`."""


@dataclass(frozen=True)
class WorkOrder:
    """All that a child process needs to build one unit."""

    stage: str
    key: str
    run: str  # module:function
    params: Params
    inputs: Mapping[str, Sequence[File]]
    hashed: dict[str, Any]

    @property
    def files(self) -> list[File]:
        return [file for files in self.inputs.values() for file in files]
