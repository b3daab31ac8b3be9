"""How a run tells people what it is doing: in plain lines here, and with bars in `cli.bars`."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from corpus_ops.engine.execute.repeating import repeating
from corpus_ops.engine.store.receipts import Receipt
from corpus_ops.notation import count_of, printable, show_duration, show_size

_LINE_EVERY = 10.0  # seconds between two lines about one thing
_PATIENCE = 1.0  # seconds before the first line about a step or a phase
_UNIT_PATIENCE = 2.0  # seconds before the first line about a unit
_TELLING = 50  # The time left is shown once one in this many units is done.
_FEW = 64  # In a phase with more units, one that takes under a second gets no line of its own.
_MOST_QUICK_LINES = 100  # in any one phase
_PHASE = ""  # stands for the phase among the titles of units


class Observer:
    """Writes a run's progress as lines. Its methods are called from the threads that supervise units."""

    def __init__(self, write: Callable[[str], object], warn: Callable[[str], object] | None = None) -> None:
        self._write = write
        self._warn = warn or (lambda message: write(f"warning: {message}"))
        self._lock = threading.Lock()
        self._due: dict[str, float] = {}  # by title, the earliest time of the next line
        # The current phase: what its units are called, its stages, and when it started.
        self._name = ""
        self._stages = ""
        self._started = 0.0
        self._count = 0  # its units
        self._quick_units = 0  # those that have ended within a second
        self._sizes: dict[int, int] = {}  # the weights of the units that are not done, by number
        self._total = 0  # the weight of all its units
        self._left = 0

    def say(self, message: str) -> None:
        with self._lock:
            self._write(printable(message))

    def warn(self, message: str) -> None:
        with self._lock:
            self._warn(printable(message))

    @contextmanager
    def busy(self, doing: str) -> Iterator[None]:
        """Wrap a step that cannot report its progress. If the step takes long, `doing` is shown."""
        started = time.monotonic()

        def tell() -> None:
            self.say(f"{doing} ({show_duration(time.monotonic() - started)})")

        with repeating(tell, first=_PATIENCE, every=_LINE_EVERY):
            yield

    def phase(self, name: str, sizes: Mapping[int, int], stages: Sequence[str]) -> None:
        """A phase starts. `sizes` has each unit's weight, for the time left."""
        self._stages = ", ".join(stages)
        self._name = name
        self._started = time.monotonic()
        self._count = len(sizes)
        self._quick_units = 0
        self._sizes = dict(sizes)
        self._total = sum(sizes.values())
        self._left = self._total
        self._due = {_PHASE: self._started + _PATIENCE}

    def passed(self, number: int) -> None:
        """A unit is through the phase, or has failed."""
        with self._lock:
            self._left -= self._sizes.pop(number)
            left = self._left
        if 0 < left < self._total and self._is_due(_PHASE):
            seconds = (time.monotonic() - self._started) * left / (self._total - left)
            done = self._count - len(self._sizes)
            line = f"{self._stages}: {done:,} of {count_of(self._count, self._name)} done"
            if done * _TELLING >= self._count:
                line += f", {show_duration(seconds)} left"
            self.say(line)

    def progress(self, title: str, done: int, total: int, seconds: float) -> None:
        """A unit has read `done` of its `total` bytes in this many seconds."""
        if done and self._is_due(title):
            left = show_duration(seconds * (total - done) / done)
            self.say(
                f"{title}: {done / total:.0%} of {show_size(total)}, {show_size(done / seconds)}/s, {left} left"
            )

    def counted(self, title: str, done: int, total: int) -> None:
        """A step has dealt with `done` of its `total` things, such as files."""
        if self._is_due(title):
            self.say(f"{title}: {done:,} of {total:,}")

    def ended(self, title: str, receipt: Receipt | None) -> None:
        """An attempt is over. Without a receipt, it failed."""
        self._due.pop(title, None)
        if not receipt:
            return
        if receipt.seconds < 1:
            # A phase of one unit may have to restore the lost inputs of thousands.
            self._quick_units += 1
            if self._count > _FEW or self._quick_units > _MOST_QUICK_LINES:
                return
        self.say(f"{title}: {summary(receipt)}")

    def _is_due(self, title: str) -> bool:
        now = time.monotonic()
        if now < self._due.setdefault(title, now + _UNIT_PATIENCE):
            return False
        self._due[title] = now + _LINE_EVERY
        return True


def summary(receipt: Receipt) -> str:
    """One line about a finished unit: its documents, its speed and its memory."""
    counts = receipt.counts
    phrases = []
    if counts.read:
        phrases.append(count_of(counts.written, "document"))
    if len(counts.dropped) <= 3:
        phrases += [f"{count:,} dropped as {reason}" for reason, count in counts.dropped.items()]
    else:
        phrases.append(f"{sum(counts.dropped.values()):,} dropped")
    if "tokens" in receipt.facts:
        phrases.append(count_of(receipt.facts["tokens"], "token"))
    read = show_size(receipt.input_size)
    if receipt.seconds >= 1:
        speed = show_size(receipt.input_size / receipt.seconds)
        read += f" in {show_duration(receipt.seconds)} ({speed}/s)"
    phrases += [read, count_of(receipt.workers, "worker"), f"peak {show_size(receipt.peak_memory)}"]
    return ", ".join(phrases)
