"""Resolve: go through the documents by rank, and drop each one that is linked to one that stays.

What it knows of each document is in tables on scratch disk, so any number of them fits the budget.
"""

from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from corpus_ops.documents import shards
from corpus_ops.documents.ledger import mask_for
from corpus_ops.documents.reader import read_columns
from corpus_ops.documents.side_files import write_side_file
from corpus_ops.documents.sides import COLUMNS, MASK, files_by_chunk
from corpus_ops.documents.signatures import DUPLICATE
from corpus_ops.documents.sorts.records import PER_FRAME, Records, read_records
from corpus_ops.documents.sorts.sorting import SortedStream, Sorter, merge
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.engine.store.receipts import Counts
from corpus_ops.features.dedup import budget
from corpus_ops.features.dedup.files import LINK, SAME, read_order
from corpus_ops.features.dedup.follow import DROP, follow
from corpus_ops.features.dedup.params import ResolveParams
from corpus_ops.features.dedup.tables import Table, Windows
from corpus_ops.features.dedup.verdicts import Verdicts, check_losses, describe_clusters

_CLUSTERS = 10
_STEP = 1 << 16  # documents written at a time


def resolve(params: ResolveParams, work: Work) -> Outcome:
    documents = sum(chunk.documents for chunk in params.chunks)
    references = sum(chunk.documents for chunk in params.chunks if chunk.is_reference)
    windows = Windows(documents, work.scratch, budget.for_window(work.memory))
    drops = follow(_links(work, documents, references), windows)
    if positions := read_order(work, windows):
        for field in ("key", "keeper"):
            drops = positions.look_up(drops, DROP, by=field, into=field)
    verdicts = Verdicts(params.chunks, drops, windows, work)
    check_losses(verdicts, params.max_loss)

    with work.create("clusters.json") as file:
        file.write(orjson.dumps(describe_clusters(verdicts, _CLUSTERS)))
    others, has_copies = _other_copies(verdicts, params, work)
    _write_by_chunk(verdicts, others, has_copies, work)
    read, lost = documents - references, int(verdicts.losses.sum())
    return Outcome(counts=Counts(read=read, written=read - lost, dropped={"duplicate": lost} if lost else {}))


def _links(work: Work, documents: int, references: int) -> Iterator[Records]:
    """The links of all partitions by their later documents, less those that would drop a reference's document."""
    files = work.inputs["matches"]
    size = sum(file.size for file in files)
    for block in merge([read_records(work, [file], LINK) for file in files], PER_FRAME):
        yield block[block["key"].searchsorted(references) :]
        work.progress(size * int(block["key"][-1]) // documents, size)


def _other_copies(verdicts: Verdicts, params: ResolveParams, work: Work) -> tuple[Table, NDArray[np.bool_]]:
    """By a keeper's position, the rest of its cluster, and by chunk, whether any document is not alone.

    A release's document counts with the copies that it had.
    """
    others = Table(verdicts.windows)
    has_copies = verdicts.has_keeper | (verdicts.losses > 0)
    drops = verdicts.drops()
    if params.owners:
        indexes = {chunk.number: index for index, chunk in enumerate(verdicts.chunks)}
        for number, inputs in files_by_chunk(work, params.owners).items():
            position = int(verdicts.starts[indexes[number]])
            for batch in read_columns(work, {"copies": "integer"}, inputs):
                copies = shards.column(batch, "copies").fill_null(1).to_numpy()
                others.write(position, np.maximum(copies - 1, 0))
                has_copies[indexes[number]] |= (copies > 1).any()
                position += len(batch)
        drops = others.look_up(drops, DROP, by="key", into="copies")
    others.update(np.add, ((block["keeper"], block["copies"] + 1) for block in drops))
    return others, has_copies


def _write_by_chunk(verdicts: Verdicts, others: Table, has_copies: NDArray[np.bool_], work: Work) -> None:
    """Each chunk's mask and its column `copies`, and the release's list of duplicates, which goes by origin."""
    indexes = np.argsort(verdicts.numbers)
    sizes = np.diff(verdicts.starts)[indexes]
    firsts = np.empty_like(indexes)  # by chunk, the place of its first document in the order of origins
    firsts[indexes] = np.cumsum(sizes) - sizes

    sorter = Sorter(DROP, work.scratch, budget.for_resolve(work.memory))
    drops = others.look_up(verdicts.drops(), DROP, by="keeper", into="copies")
    for block in verdicts.rows.look_up(drops, DROP, by="keeper", into="keeper_row"):
        chunks = verdicts.chunk_of(block["key"])
        block["key"] += firsts[chunks] - verdicts.starts[chunks]
        sorter.add(block)
    by_origin = SortedStream(sorter.blocks(), DROP)
    with work.create("duplicates") as duplicates:
        for index in indexes.tolist():
            if has_copies[index] and not verdicts.chunks[index].is_reference:
                verdicts.read_rows(index)
                parts = _parts_of_chunk(verdicts, index, others, by_origin, int(firsts[index]))
                _write_chunk(verdicts, index, parts, duplicates, work)


def _parts_of_chunk(
    verdicts: Verdicts, index: int, others: Table, by_origin: SortedStream, first: int
) -> Iterator[tuple[Records, Records, Records]]:
    """For some documents at a time: their rows, their `copies`, and their drops, keyed by the place among them."""
    start, count = int(verdicts.starts[index]), verdicts.chunks[index].documents
    for low in range(0, count, _STEP):
        high = min(low + _STEP, count)
        drops = by_origin.below(first + high)
        drops["key"] -= first + low
        copies = others.read(start + low, start + high)
        copies[drops["key"]] = drops["copies"]
        yield verdicts.rows.read(start + low, start + high).view(np.uint64), copies + 1, drops


def _write_chunk(
    verdicts: Verdicts,
    index: int,
    parts: Iterable[tuple[Records, Records, Records]],
    duplicates: IO[bytes],
    work: Work,
) -> None:
    number = verdicts.chunks[index].number
    with (
        write_side_file(work, f"{MASK}-{number}") as mask,
        write_side_file(work, f"{COLUMNS}-{number}") as columns,
    ):
        for rows, copies, drops in parts:
            columns.add(pa.record_batch({"row": rows[copies > 1], "copies": copies[copies > 1]}))
            mask.add(mask_for("duplicate", rows[drops["key"]]))
            found = np.empty(len(drops), DUPLICATE)
            found["file"], found["row"] = number, rows[drops["key"]]
            found["keeper_file"] = verdicts.numbers[verdicts.chunk_of(drops["keeper"])]
            found["keeper_row"] = drops["keeper_row"]
            found["score"] = drops["score"] / SAME
            duplicates.write(found.tobytes())
