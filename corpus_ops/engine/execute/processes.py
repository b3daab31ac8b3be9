"""Child processes: ending with the parent, and what a child's error or death means."""

import errno
import os
import pickle
import signal
import sys
import threading
import time
import traceback

from corpus_ops.errors import CorpusError, KilledError, OutOfMemoryError, PassingError

EXIT_NO_MEMORY = errno.ENOMEM
STOPPED = "was stopped from outside"
_PR_SET_PDEATHSIG = 1


def die_with_parent(parent: int | None = None, by: int = signal.SIGKILL) -> None:
    """Have this process killed when its parent ends. Give the parent's id if it may be gone already."""
    parent = os.getppid() if parent is None else parent
    if sys.platform == "linux":
        import ctypes

        if ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(by), 0, 0, 0) == 0:
            if os.getppid() != parent:
                os.kill(os.getpid(), signal.SIGKILL)
            return
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGKILL)


def portable(error: BaseException) -> BaseException:
    """The error in a form that the parent can unpickle, with the worker's traceback as a note."""
    if isinstance(error, MemoryError):
        return MemoryError(str(error))
    trace = "".join(traceback.format_exception(error))
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        # Keep the nearest class that survives, since callers decide by the class.
        copy = _nearest_plain_class(error)(str(error))
    if not isinstance(error, CorpusError):
        copy.add_note(f"In a worker:\n{trace}")
    return copy


def _nearest_plain_class(error: BaseException) -> type[BaseException]:
    for kind in type(error).__mro__:
        if kind in (Exception, BaseException):
            break
        if kind.__module__ in ("builtins", CorpusError.__module__):
            return kind
    return RuntimeError


def death(code: int, who: str = "a worker") -> CorpusError:
    """The error for a process that ended with this exit code. A negative code is the signal that ended it."""
    if code == -signal.SIGKILL:
        return KilledError(f"{who} was killed by signal 9, most likely for lack of memory")
    if code == -signal.SIGABRT:
        return OutOfMemoryError(f"{who} aborted, which is how native code ends when an allocation fails")
    if code in (-signal.SIGTERM, -signal.SIGHUP):
        return PassingError(f"{who} {STOPPED}, by signal {-code}")
    if code == EXIT_NO_MEMORY:
        return OutOfMemoryError(f"{who} ran out of memory")
    how = f"by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with exit code {code}"
    return CorpusError(f"{who} ended unexpectedly, {how}")
