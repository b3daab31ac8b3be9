"""Files, folders and globs on this machine. They are read where they lie, and never changed."""

import functools
import hashlib
import os
import stat
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from corpus_ops.errors import DataError
from corpus_ops.sources.files import (
    Found,
    Listing,
    ListingEntry,
    Segments,
    SourceFile,
    changed,
    ignored_paths,
    missing,
)
from corpus_ops.sources.folders import find
from corpus_ops.sources.patterns import common_folder, expand_braces, natural, segments, split_glob
from corpus_ops.sources.walk import ChildKind


def list_local(patterns: Sequence[str]) -> Listing:
    """Lists the files of each pattern in natural order, pattern by pattern. A file given twice is listed twice."""
    if not patterns or not all(patterns):
        raise DataError("an input's name is empty. Give a file, a folder or a glob.")
    found = []
    for pattern in patterns:
        found += [expand(name) for name in alternatives(pattern)]
    base = common_folder(each.base for each in found)
    files: list[SourceFile] = []
    warnings = []
    for each in found:
        pinned = (entry.pin(entry.unpinned(base)) for entry in each.entries)
        files += sorted(pinned, key=lambda file: natural(file.path))
        warnings += each.warnings
    ignored = ignored_paths(found, base)
    for url, count in Counter(file.url for file in files).items():
        if count > 1:
            warnings.append(("repeated_file", f"{url} is given {count} times, and is read {count} times"))
    return Listing(files, sorted(ignored - {file.path for file in files}, key=natural), None, warnings)


def alternatives(pattern: str) -> list[str]:
    """Expands the pattern's braces, except in names that exist as they are written."""
    there, rest = _existing(pattern)
    return [str(there / name) for name in expand_braces("/".join(rest))]


def expand(pattern: str, *, any_file: bool = False) -> Found:
    """The files that a path, a folder or a glob stands for."""
    there, rest = _existing(pattern)
    base = segments(str(there))
    if not rest and not there.is_dir():
        return Found(base[:-1], [_entry(base)])
    missing_names, glob = split_glob(rest)
    if missing_names:
        whole = there.joinpath(*rest)
        message = f"{whole} does not exist: there is no {rest[0]!r} in {there}. Correct the path."
        if glob:
            raise DataError(message)
        raise missing(message, (*base, *rest), str(whole), remote=False)
    return find(_Disk(), str(there.joinpath(*rest)), base, rest, any_file=any_file)


def check_unchanged(file: SourceFile) -> None:
    """Raise DataError unless a local file is the pinned version. Call it before and after reading."""
    if file.remote:
        return
    status = _stat(file.url)
    if file.sha256 is None:
        if _stamp(status) != file.pin:
            raise changed(file, "its size or its time is different")
        return
    actual = _sha256(file.url, _stamp(status))
    if actual != file.sha256:
        raise DataError(
            f"{file.url} has the SHA-256 {actual}, but its checksum is {file.sha256}. "
            "Get the file again, or correct the checksums, and run again."
        )


def local_digest(file: SourceFile) -> str:
    """The SHA-256 of a file that is still the pinned version."""
    check_unchanged(file)
    return file.sha256 or _sha256(file.url, file.pin)


def _existing(pattern: str) -> tuple[Path, Segments]:
    """The longest start of the path that exists as it is written, and the segments after it."""
    path = Path(os.path.expanduser(pattern)).absolute()  # noqa: PTH111 - Path's version fails on a file "~x".
    there = Path(path.anchor)
    for i, name in enumerate(path.parts[1:], 1):
        try:
            (there / name).lstat()
        except (FileNotFoundError, NotADirectoryError):
            return there, path.parts[i:]
        except UnicodeEncodeError:
            raise _bad_name(str(path)) from None
        except (OSError, ValueError) as error:
            if "{" in name and isinstance(error, OSError):  # A long list in braces is too long for a name.
                return there, path.parts[i:]
            raise _unreadable(there / name, error) from None
        if name != "..":
            there /= name
        elif there.is_symlink():
            there = there.resolve().parent
        else:
            there = there.parent
    return there, ()


class _Disk:
    """The local file system as a `Tree`. It lists each folder once."""

    def __init__(self) -> None:
        self._seen: dict[Segments, dict[str, ChildKind]] = {}

    def scan(self, folder: Segments, start: str = "", deep: bool = False) -> dict[str, ChildKind]:
        if folder not in self._seen:
            path = Path("/", *folder)
            try:
                with os.scandir(path) as children:
                    self._seen[folder] = {child.name: _kind(child, path) for child in children}
            except OSError as error:
                raise _unreadable(path, error) from None
        return self._seen[folder]

    def entry(self, file: Segments) -> ListingEntry:
        return _entry(file)

    def size(self, file: Segments) -> int | None:
        with suppress(OSError):
            return Path("/", *file).stat().st_size
        return None


def _kind(child: os.DirEntry[str], folder: Path) -> ChildKind:
    """What a folder's child is, following links. A link that leads back up counts as "other", to avoid a loop."""
    if not child.is_symlink():
        if child.is_dir():
            return "folder"
        return "file" if child.is_file() else "other"
    try:
        mode = child.stat().st_mode
    except OSError:
        return "file"  # A broken link is lost data, which pinning reports.
    if not stat.S_ISDIR(mode):
        return "file" if stat.S_ISREG(mode) else "other"
    target = Path(child.path).resolve()
    loops = any(above.resolve().is_relative_to(target) for above in (folder, *folder.parents))
    return "other" if loops else "folder"


def _entry(location: Segments) -> ListingEntry:
    path = "/" + "/".join(location)
    try:
        path.encode()
    except UnicodeEncodeError:
        raise _bad_name(path) from None
    return ListingEntry(location, path, path, False, _pin)


def _pin(file: SourceFile) -> SourceFile:
    status = _stat(file.url)
    if not stat.S_ISREG(status.st_mode):
        raise DataError(f"{file.url} is a pipe or a device. Save its content to a file, and give that.")
    if not os.access(file.url, os.R_OK):
        raise _unreadable(file.url, "Permission denied")
    return SourceFile(file.path, file.url, file.identity, pin=_stamp(status), size=status.st_size)


def _stamp(status: os.stat_result) -> str:
    """The pin of a local file."""
    # `cp -p` and rsync put the modification time back, but nothing puts back the change time.
    return f"size:{status.st_size} mtime:{status.st_mtime_ns} ctime:{status.st_ctime_ns}"


def _stat(path: str) -> os.stat_result:
    try:
        return os.stat(path)  # noqa: PTH116 - This runs three times for each file, and pathlib is slower.
    except FileNotFoundError:
        raise DataError(
            f"{path} is gone, or is a broken link. Restore or remove it, and run again."
        ) from None
    except OSError as error:
        raise _unreadable(path, error) from None


@functools.lru_cache(maxsize=64)
def _sha256(path: str, stamp: str) -> str:
    """Hashes a file. `stamp` only keys the cache, so that a second check of an untouched file reads nothing."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path | str, cause: Exception | str) -> DataError:
    reason = getattr(cause, "strerror", None) or cause
    return DataError(f"cannot read {path}: {reason}. Check the path and its permissions.")


def _bad_name(path: str) -> DataError:
    encoding = sys.getfilesystemencoding()
    fix = "Rename the file." if encoding == "utf-8" else "Set PYTHONUTF8=1, or use a UTF-8 locale."
    return DataError(f"the name {path!a} is not valid {encoding}. {fix}")
