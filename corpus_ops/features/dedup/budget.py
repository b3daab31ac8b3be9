"""How match and resolve divide their memory. Nothing in it grows with the number of documents."""

_INTERPRETER_AND_BLOCKS = 140_000_000
_WORKER = 200_000_000  # its own pages, the frames on their way, and a sort worth the while
_SMALLEST_SORT, _LARGEST_SORT_IN_RESOLVE = 1 << 20, 1 << 27


def for_window(memory: int) -> int:
    """The bytes for one window of a table. Up to four windows or sets of bins are in use at once."""
    return max(memory - _INTERPRETER_AND_BLOCKS, 0) // 16


def for_match(memory: int, workers: int) -> tuple[int, int]:
    """How many of these workers fit, and the bytes for a sort that they share."""
    spare = memory - _INTERPRETER_AND_BLOCKS
    workers = max(1, min(workers, spare // _WORKER))
    # Two sorts run at once, and freed blocks do not all go back to the system.
    return workers, min(max(spare // 4, _SMALLEST_SORT), workers << 30)


def for_resolve(memory: int) -> int:
    """The bytes for its one sort."""
    return min(max((memory - _INTERPRETER_AND_BLOCKS) // 4, _SMALLEST_SORT), _LARGEST_SORT_IN_RESOLVE)
