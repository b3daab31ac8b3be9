"""Refusing work that the disk has no room for, before the disk is filled.

The sizes that nodes give are estimates. A build that would have fitted must not be refused, while one that runs
out later loses only the unit in flight, so only three quarters of an estimate has to be free.
"""

import shutil
from contextlib import suppress

from corpus_ops.engine.execute.work import WorkOrder
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.nodes import CHUNKS, Node
from corpus_ops.engine.store import LocalStore, Store, paths
from corpus_ops.errors import DiskError
from corpus_ops.notation import show_size

_SPARE_BYTES = 16_000_000
_SMALL_INPUT = 1_000_000  # bytes; no estimate is worth making for a unit that reads less
_REQUIRED_SHARE = 0.75


def chunks_of(graph: Graph) -> list[int]:
    """The numbers of the chunks that are read."""
    return [number for number, chunk in enumerate(graph.plan.chunks) if not chunk.skipped]


def count_of_units(graph: Graph, node: Node) -> int:
    """The number of the node's units, or a guess while that is not known."""
    units = graph.units(node.stage)
    if units is not None:
        return len(units)
    return node.over.guess(graph) if node.over.guess else 1


def is_short_lived(graph: Graph, stage: str) -> bool:
    """Whether the stage's bulky files lie on a disk only until their own unit has passed through its phase."""
    return isinstance(graph.store, LocalStore) and stage in graph.pipeline.evicted_at_once


def _reads_source(node: Node) -> bool:
    return node.over is CHUNKS and all(link.node.fetches for link in node.reads)


def input_size(graph: Graph, unit: Unit, order: WorkOrder) -> int:
    """The bytes that the unit reads, apart from assets. It is 0 where that is not known, as in a sample."""
    node = graph.nodes[unit.stage]
    if _reads_source(node):
        chunk = graph.plan.chunks[unit.number]
        if chunk.rows:
            return 0
        return chunk.file.size or 0
    size = sum(file.size for file in order.files if paths.is_in_units(file.location))
    return int(size * graph.cells(node)[unit.number].share)


def free_space(store: Store) -> int:
    """The free bytes on the store's disk or, for a bucket, on this machine's scratch disk."""
    for folder in (store.scratch, *store.scratch.parents):
        with suppress(FileNotFoundError, NotADirectoryError):
            return shutil.disk_usage(folder).free
    return 0


def check_unit(graph: Graph, unit: Unit, order: WorkOrder) -> None:
    """Raise if the disk has no room for what the unit will write."""
    needed = int(_needed_by(graph, unit, order))
    is_exact = graph.nodes[unit.stage].fetches
    require(graph.store, needed, needed if is_exact else 0)


def _needed_by(graph: Graph, unit: Unit, order: WorkOrder) -> float:
    node = graph.nodes[unit.stage]
    size = input_size(graph, unit, order)
    if size < _SMALL_INPUT:
        return size
    if node.fetches:
        with suppress(FileNotFoundError):
            size -= (graph.store.scratch / paths.PARTIAL_DOWNLOADS / order.key).stat().st_size
        return size
    if not isinstance(graph.store, LocalStore):
        # Only a download that is being read is copied from the bucket to this machine.
        return size if _reads_source(node) and order.files else 0
    if receipt := graph.receipt(unit):
        return sum(file.size for file in receipt.files.values())
    if _reads_source(node):
        return node.size(graph, unit.number)
    if not node.reads:
        return 0
    # The input's size is known by now, so the estimates only have to say how the output compares with it.
    if node.over is CHUNKS:
        return size * _growth(graph, node, [unit.number])
    return size * graph.once((_growth, node), lambda: _growth(graph, node, chunks_of(graph)), files_of=None)


def _growth(graph: Graph, node: Node, chunks: list[int]) -> float:
    """The estimated size of the node's output for these chunks, divided by that of its first input."""
    written = sum(node.size(graph, number) for number in chunks)
    read = sum(node.reads[0].node.size(graph, number) for number in chunks)
    return written / read if read else 0


def require(store: Store, needed: int, known: int = 0) -> None:
    """Raise unless there is room for `needed` bytes. Of those, `known` bytes are certain, and not an estimate."""
    required = max(needed * _REQUIRED_SHARE, min(known, needed)) + _SPARE_BYTES
    free = free_space(store)
    if required > free:
        place = store.root if isinstance(store, LocalStore) else f"{store.scratch} (CORPUS_OPS_SCRATCH)"
        raise DiskError(
            f"not enough disk: this needs about {show_size(needed + _SPARE_BYTES)}, and {place} has "
            f"{show_size(free)} free. Free some space with `corpus-ops gc`, keep less (`keep: []`), or use a "
            "larger disk."
        )
