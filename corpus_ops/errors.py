"""The expected failures. Each message is complete: it names the file, the place and the fix.

The class decides what happens next (see `engine.execute.retry`): running out of memory is tried again with
fewer workers, a fault that may pass is tried again later, and everything else fails at once.
"""

import errno
from collections.abc import Sequence
from typing import Any


class CorpusError(Exception):
    """The work failed, for a reason that the message explains."""

    exit_code = 1


class RecipeError(CorpusError):
    """A recipe, a setting or a flag is wrong."""

    exit_code = 2


class RequestError(RecipeError):
    """What was asked of one run is wrong, such as its range. Nothing is wrong with the recipe or its corpus."""


class DataError(CorpusError):
    """A user's file cannot be used as it is."""


class NotFoundError(DataError):
    """There is no file at a path or URL."""


class CorruptError(DataError):
    """A file's bytes are damaged or cut short, so another download of it may be sound."""


class BlockedError(CorpusError):
    """A server has shut this client out. The run asks it for no more files."""


class PassingError(CorpusError):
    """A fault that may pass, such as a service being restarted under a running unit."""


class NetworkError(PassingError):
    """A connection dropped or stalled, or a server stayed busy."""


class OutOfMemoryError(CorpusError):
    """An allocation failed, or the memory budget was passed."""


class KilledError(OutOfMemoryError):
    """A process was killed by signal 9, which is how the kernel ends one that takes too much memory."""


class DoesNotFitError(CorpusError):
    """A unit ran out of memory with one worker, so only more memory can help."""


class DiskError(CorpusError):
    """A disk is full or faulty, as this machine sees it. Another machine may fare better."""


class DamagedError(CorpusError):
    """A file in the store is gone, or is not what its receipt says. The engine rebuilds it."""

    suspects: Sequence[Any] = ()  # The input files to check, the likeliest first.


_ADVICE = {
    errno.EACCES: "Check the path and its permissions",
    errno.EPERM: "Check the path and its permissions",
    errno.EROFS: "Check the path and its permissions",
    errno.EMFILE: "Raise the limit (ulimit -n), or use fewer workers",
    errno.ENFILE: "Raise the limit (ulimit -n), or use fewer workers",
    errno.EIO: "Check the disk or the network file system",
    errno.ESTALE: "Check the disk or the network file system",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f), or use a file system that takes larger files",
    errno.ENAMETOOLONG: "Use a shorter name",
    errno.ENOMEM: "Use fewer workers",
}


def explain(error: CorpusError | OSError) -> CorpusError:
    """Turns an error of the operating system into a CorpusError with advice. A CorpusError passes unchanged."""
    if isinstance(error, CorpusError):
        return error
    place = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskError(
            f"the disk is full{place}. Free some space, for example with `corpus-ops gc`, and run again: "
            "finished work is kept."
        )
    advice = _ADVICE.get(error.errno or 0, "Check the path")
    kind = DiskError if error.errno in (errno.EIO, errno.ESTALE, errno.EROFS) else CorpusError
    return kind(f"{error.strerror or error}{place}. {advice}, then run again.")


def needs_extra(extra: str, what: str) -> RecipeError:
    """The error for a feature whose optional libraries are not installed."""
    advice = f"Install corpus-ops again with it; in a checkout: pip install '.[{extra}]'"
    return RecipeError(f"{what} needs the {extra} extra. {advice}")
