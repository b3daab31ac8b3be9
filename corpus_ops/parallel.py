"""An ordered map over forked workers, with the work in flight bounded in bytes.

Each item in flight owns a slot: a file in memory that holds first the item and then its result.
Only slot numbers go through pipes, so the parent never blocks on a write, needs no thread, and
pays one copy for each payload. A worker's death closes its pipe, which the parent sees at once.
"""

import contextlib
import errno
import gc
import os
import pickle
import resource
import selectors
import signal
import struct
import sys
import tempfile
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NoReturn, TypeVar

from corpus_ops.errors import CorpusError, KilledError, OutOfMemoryError, PassingError

T = TypeVar("T")
R = TypeVar("R")

# One item to work on, one waiting, and one finished behind a slower neighbour.
_SLOTS_PER_WORKER = 3
# A slot keeps its pages for the next item, unless an unusually large one has stretched it.
_KEPT_BYTES = 16 << 20
_SLOT = struct.Struct("<I")
_PR_SET_PDEATHSIG = 1
_EXIT_NO_MEMORY = errno.ENOMEM


def ordered_map(
    function: Callable[[T], R],
    items: Iterable[T],
    *,
    workers: int,
    budget: int,
    size: Callable[[T], int],
) -> Generator[R, None, None]:
    """`map(function, items)` on up to `workers` processes. Items and results must be picklable.

    The sizes of the items in flight add up to at most `budget`; a larger item goes alone. An error,
    from `function` or from `items`, is raised after the results before it, as `map` would.
    """
    if workers <= 1:
        yield from map(function, items)
        return
    source = _Lookahead(iter(items))
    if source.has(2):
        with contextlib.closing(_Pool(function, workers)) as pool:
            while source.has(1) or pool.flying:
                if source.has(1) and pool.admits(weight := size(source.waiting[0]), budget):
                    pool.submit(source.waiting.popleft(), weight)
                else:
                    yield pool.take()
    elif source.waiting:
        yield function(source.waiting.popleft())
    if source.error:
        raise source.error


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


class _Lookahead:
    """Items that can be looked at before they are taken. An error ends them, and is kept for later."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._items: Iterator[Any] | None = items
        self.waiting: deque[Any] = deque()
        self.error: Exception | None = None

    def has(self, count: int) -> bool:
        while self._items is not None and len(self.waiting) < count:
            try:
                self.waiting.append(next(self._items))
            except StopIteration:
                self._items = None
            except Exception as error:
                self._items, self.error = None, error
        return len(self.waiting) >= count


class _Pool:
    def __init__(self, function: Callable[[Any], Any], workers: int) -> None:
        self._function = function
        self._workers = workers
        _allow_files(workers * (_SLOTS_PER_WORKER + 1))
        self._slots = [_memory_file() for _ in range(workers * _SLOTS_PER_WORKER)]
        self._free = list(self._slots)
        self._done: set[int] = set()
        self._queue_out, self._queue_in = os.pipe()
        self._children: dict[int, int] = {}  # process id by the pipe that it answers on
        self._answers = selectors.PollSelector()
        self._bytes = 0
        self.flying: deque[tuple[int, int]] = deque()  # slot and size, oldest first

    def admits(self, size: int, budget: int) -> bool:
        return not self.flying or (bool(self._free) and self._bytes + size <= budget)

    def submit(self, item: object, size: int) -> None:
        self._collect(timeout=0)
        if len(self._children) < self._workers:
            self._fork()
        slot = self._free.pop()
        _put(slot, item)
        os.write(self._queue_in, _SLOT.pack(slot))
        self.flying.append((slot, size))
        self._bytes += size

    def take(self) -> Any:
        slot, size = self.flying.popleft()
        self._collect(timeout=0)
        while slot not in self._done:
            self._collect(timeout=None)
        self._done.remove(slot)
        succeeded, value = _get(slot)
        self._free.append(slot)
        self._bytes -= size
        if not succeeded:
            raise value
        return value

    def close(self) -> None:
        for pid in self._children.values():
            os.kill(pid, signal.SIGKILL)
        for pid in self._children.values():
            os.waitpid(pid, 0)
        for descriptor in (*self._children, *self._slots, self._queue_in, self._queue_out):
            os.close(descriptor)

    def _collect(self, timeout: float | None) -> None:
        for key, _ in self._answers.select(timeout):
            answers = os.read(key.fd, _SLOT.size * 256)
            if not answers:
                pid = self._children.pop(key.fd)
                os.close(key.fd)
                raise death(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            self._done.update(slot for (slot,) in _SLOT.iter_unpack(answers))

    def _fork(self) -> None:
        parent = os.getpid()
        answers_out, answers_in = os.pipe()
        try:
            pid = os.fork()
            if pid == 0:
                _serve(self._function, parent, self._queue_out, answers_in)
        except OSError as error:
            os.close(answers_out)
            raise OutOfMemoryError(f"could not start another worker: {error.strerror}") from error
        finally:
            os.close(answers_in)
        self._children[answers_out] = pid
        self._answers.register(answers_out, selectors.EVENT_READ)


def _serve(function: Callable[[Any], Any], parent: int, queue: int, answers: int) -> NoReturn:
    code = 1
    try:
        # The parent's objects are not ours to finalise, and visiting them would copy their pages.
        gc.freeze()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        die_with_parent(parent)
        while message := os.read(queue, _SLOT.size):
            (slot,) = _SLOT.unpack(message)
            try:
                _put(slot, (True, function(_get(slot))))
            except BaseException as error:
                _put(slot, (False, _portable(error)))
            os.write(answers, message)
    except MemoryError:
        code = _EXIT_NO_MEMORY
    finally:
        os._exit(code)


def _portable(error: BaseException) -> BaseException:
    """The error in a form that the parent can unpickle, with the worker's traceback as a note."""
    if isinstance(error, MemoryError):
        return MemoryError(str(error))
    trace = "".join(traceback.format_exception(error))
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        # Keep the nearest class that survives, since callers decide by the class.
        plain = (k for k in type(error).__mro__ if k.__module__ in ("builtins", CorpusError.__module__))
        kind = next(plain)
        copy = (RuntimeError if kind in (Exception, BaseException) else kind)(str(error))
    if not isinstance(error, CorpusError):
        copy.add_note(f"In a worker:\n{trace}")
    return copy


def death(code: int, who: str = "a worker") -> CorpusError:
    if code == -signal.SIGKILL:
        return KilledError(f"{who} was killed by signal 9, most likely for lack of memory")
    if code == -signal.SIGABRT:
        return OutOfMemoryError(f"{who} aborted, which is how native code ends when an allocation fails")
    if code in (-signal.SIGTERM, -signal.SIGHUP):
        return PassingError(f"{who} was stopped from outside, by signal {-code}")
    if code == _EXIT_NO_MEMORY:
        return OutOfMemoryError(f"{who} ran out of memory")
    how = f"by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with exit code {code}"
    return CorpusError(f"{who} ended unexpectedly, {how}")


def _memory_file() -> int:
    # Unlike a file in /dev/shm, of which a container has 64 MB, this one is limited by memory alone.
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return os.memfd_create("corpus-ops")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _allow_files(count: int) -> None:
    """Hundreds of workers need more descriptors than the usual soft limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + 512
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def _put(slot: int, value: object) -> None:
    os.lseek(slot, 0, os.SEEK_SET)
    try:
        # Protocol 5 hands large buffers straight to the file, without a copy in between.
        with open(slot, "wb", closefd=False) as file:
            pickle.dump(value, file, protocol=5)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError("no memory left to pass work between processes") from error
        raise


def _get(slot: int) -> Any:
    os.lseek(slot, 0, os.SEEK_SET)
    with open(slot, "rb", closefd=False) as file:
        value = pickle.load(file)
    if os.fstat(slot).st_size > _KEPT_BYTES:
        os.ftruncate(slot, 0)
    return value
