"""The types that describe a source's files, and the errors for files that are missing or have changed."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field

from corpus_ops.errors import DataError

# A file's or folder's whole path, split at its slashes. The path in a document's origin is the end of it.
Segments = tuple[str, ...]
Blocks = Generator[tuple[int, bytes], None, None]  # A remote file's bytes, each block with its position.
SourceWarning = tuple[str, str]  # A warning's kind and message.

BY_NAME = "name"  # The pin of a file that is trusted never to change.
_NO_NAMES = frozenset(["", ".", ".."])


@dataclass(frozen=True, slots=True)
class SourceFile:
    """One version of one file. `url` can hold a password or a signature; all else is safe to show."""

    path: str
    url: str = field(repr=False)
    identity: str  # It stays the same for a re-signed URL, and for every commit of a Hub repository.
    pin: str = ""  # It names the version, and is empty for a file that will not be read.
    size: int | None = None
    sha256: str | None = None
    remote: bool = False
    git_blob: str | None = None  # The Hub gives only this hash for a small file.
    etag: str | None = None
    modified: str | None = None

    def __post_init__(self) -> None:
        if not _NO_NAMES.isdisjoint(self.path.split("/")):
            raise ValueError(f"{self.path!r} is not a relative path without '..'")

    @property
    def has_checksum(self) -> bool:
        return bool(self.sha256 or self.git_blob)

    @property
    def versioned(self) -> bool:
        """Whether two answers for this pin are sure to be the same file."""
        return self.has_checksum or bool(self.etag or self.modified) or self.pin == BY_NAME


@dataclass(frozen=True)
class Listing:
    """A source's files in the order in which they are read, and what was left out."""

    files: list[SourceFile]
    ignored: list[str] = field(default_factory=list)  # A folder's path ends in "/".
    revision: str | None = None  # The commit, for a source on the Hub.
    warnings: list[SourceWarning] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # Outdated files, whose rows may now be in others.


@dataclass(frozen=True)
class ListingEntry:
    """A file that a url names, not yet pinned.

    Pinning costs a request and can fail, so it waits until the file is known to be wanted.
    """

    location: Segments
    url: str = field(repr=False)
    identity: str
    remote: bool
    pin: Callable[[SourceFile], SourceFile]

    def unpinned(self, base: Segments) -> SourceFile:
        path = path_below(base, self.location)
        return SourceFile(path=path, url=self.url, identity=self.identity, remote=self.remote)


@dataclass(frozen=True)
class Found:
    """What one url stands for. `base` is its last folder without a wildcard."""

    base: Segments
    entries: list[ListingEntry]
    ignored: list[Segments] = field(default_factory=list)  # A folder ends in an empty segment.
    revision: str | None = None
    warnings: list[SourceWarning] = field(default_factory=list)
    replaced: list[Segments] = field(default_factory=list)


def path_below(base: Segments, location: Segments) -> str:
    return "/".join(location[len(base) :])


def ignored_paths(found: Iterable[Found], base: Segments) -> set[str]:
    paths: set[str] = set()
    for each in found:
        paths.update(path_below(base, location) for location in each.ignored)
    return paths


class MissingError(DataError):
    """A file that is named outright is not there. `entry` stands in for it."""

    def __init__(self, message: str, entry: ListingEntry | None = None) -> None:
        super().__init__(message)
        self.entry = entry


def absent(message: str, location: Segments, identity: str, *, remote: bool) -> ListingEntry:
    """An entry for a file that is not there. It fails only when it is pinned, so the user can exclude the file."""

    def fail(file: SourceFile) -> SourceFile:
        raise DataError(message)

    return ListingEntry(location, identity, identity, remote, fail)


def missing(message: str, location: Segments, identity: str, *, remote: bool) -> MissingError:
    return MissingError(message, absent(message, location, identity, remote=remote))


class ChangedError(DataError):
    """A file is no longer the version that the plan pinned."""


def changed(file: SourceFile, how: str) -> ChangedError:
    return ChangedError(
        f"{file.identity} changed after this run was planned ({how}). Run again to use the new version."
    )
