"""Doing something again and again, on a thread, for as long as a block runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(action: Callable[[], None], *, first: float, every: float) -> Iterator[None]:
    """Call `action` after `first` seconds, and then `every` so many. No call outlasts the block."""
    over = threading.Event()

    def repeat() -> None:
        pause = first
        while not over.wait(pause):
            action()
            pause = every

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
