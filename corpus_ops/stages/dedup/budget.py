"""How match and resolve divide their memory."""

from corpus_ops.errors import RecipeError

# Resolve's tables: a keeper (4), a score (1), a row (8) and a cluster's size (4). Match needs less.
BYTES_PER_DOCUMENT = 17
_MOST_DOCUMENTS = 2**32 - 1
_INTERPRETER_AND_BLOCKS = 140_000_000


def check_memory(memory: int, documents: int) -> int:
    """The bytes to spare. Match asks too, so that a corpus too large for resolve fails early."""
    if documents > _MOST_DOCUMENTS:
        raise RecipeError(
            f"dedup takes at most {_MOST_DOCUMENTS:,} documents, and this recipe has {documents:,}. "
            "Divide its sources among several recipes."
        )
    needed = _INTERPRETER_AND_BLOCKS + BYTES_PER_DOCUMENT * documents
    if memory < needed:
        megabytes = -(-needed // 10**6)
        raise RecipeError(
            f"dedup needs {megabytes:,} MB of memory for {documents:,} documents ({BYTES_PER_DOCUMENT} bytes "
            f"each, and the program itself), but has {memory // 10**6:,} MB. "
            f"Set resources.memory or --memory to {megabytes}MB or more."
        )
    return memory - needed


def sort_memory(memory: int, documents: int) -> int:
    # Two sorts run at once, and freed blocks do not all go back to the system.
    return min(max(check_memory(memory, documents) // 4, 1 << 20), 1 << 30)
