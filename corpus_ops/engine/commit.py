"""Turning a finished attempt into a receipt: `prepare` checks it and syncs its files, and `commit` writes it.

There are no locks, so two runs may build one unit at once. The attempt that finishes second is thrown away.
"""

import functools
import time
from importlib import metadata
from typing import Any, NamedTuple

from corpus_ops.engine.execute.retry import Tries
from corpus_ops.engine.execute.supervisor import Finished
from corpus_ops.engine.execute.work import WorkOrder
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.space import disk
from corpus_ops.engine.store import records
from corpus_ops.engine.store.paths import attempt_folder, receipt_path
from corpus_ops.engine.store.receipts import File, Receipt, receipt_content
from corpus_ops.errors import CorpusError

# For a unit below both of these limits, waiting for the disk costs more than building it again after a power cut.
_TINY_SECONDS = 1
_TINY_BYTES = 1 << 20
_version = functools.cache(metadata.version)


class PendingReceipt(NamedTuple):
    """A receipt that is not in the store yet. `content` is what its file will hold."""

    unit: Unit
    receipt: Receipt
    content: dict[str, Any]
    durable: bool


def prepare(
    graph: Graph,
    unit: Unit,
    order: WorkOrder,
    finished: Finished,
    tries: Tries,
    *,
    attempt: str,
    run: str,
    seconds: float,
) -> PendingReceipt:
    """Check that the attempt accounts for every document, and make its receipt."""
    node = graph.nodes[unit.stage]
    outcome = finished.outcome
    counts = outcome.counts
    # The audit adds up the drops of all stages, so it declares no reasons of its own.
    has_unknown_reason = node is not graph.pipeline.audit and bool(counts.dropped.keys() - node.reasons)
    if not counts.balanced or has_unknown_reason:
        raise CorpusError(
            f"the documents do not add up, or went for a reason that the stage does not declare "
            f"({counts}). This is a fault in corpus-ops: report it."
        )
    size = sum(file.size for file in finished.files.values())
    durable = seconds >= _TINY_SECONDS or size >= _TINY_BYTES
    if durable:
        for file in _lasting_files(graph, unit, finished):
            graph.store.sync(file.location)
    content = receipt_content(
        stage=order.stage,
        key=order.key,
        attempt=attempt,
        run=run,
        hashed=order.hashed,
        files=finished.files,
        counts=counts,
        facts=outcome.facts,
        finished=time.time(),
        seconds=seconds,
        cpu_seconds=finished.cpu_seconds,
        peak_memory=finished.peak_memory,
        workers=tries.workers,
        memory_retries=tries.memory_retries,
        versions={each: _version(each) for each in (*node.libraries, *outcome.libraries)},
        input_size=disk.input_size(graph, unit, order) or size,
    )
    return PendingReceipt(unit, Receipt.of(content), content, durable)


def _lasting_files(graph: Graph, unit: Unit, finished: Finished) -> list[File]:
    """The files that must outlast a power cut.

    The others are deleted so soon that they may never reach the disk. Their reader checks them, and has them built
    again if they are damaged.
    """
    files = list(finished.files.values())
    bulky = graph.nodes[unit.stage].bulky
    if bulky and disk.is_short_lived(graph, unit.stage):
        return [file for file in files if not file.name.startswith(bulky.prefix)]
    return files


def commit(graph: Graph, pending: PendingReceipt, previous: Receipt | None) -> None:
    """Write the receipt, and remove the files of `previous`, the unit's receipt when the attempt began."""
    store = graph.store
    unit, receipt, content, durable = pending
    stored = graph.reread(unit)
    if stored and (previous is None or stored.attempt != previous.attempt):
        # Another attempt finished meanwhile, and other units may already be reading its files.
        store.remove(attempt_folder(receipt.stage, receipt.key, receipt.attempt))
        return
    # The receipt is written last, so that a crash never leaves a false "done".
    records.write(store, receipt_path(receipt.stage, receipt.key), content, durable=durable)
    graph.remember(unit, receipt)
    if previous:
        store.remove(attempt_folder(receipt.stage, receipt.key, previous.attempt))
