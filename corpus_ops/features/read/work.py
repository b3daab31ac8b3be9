"""Reading one source file, and cutting its documents into shards."""

import hashlib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_ops.documents import shards
from corpus_ops.documents.docs import AS_READ, TEXT
from corpus_ops.documents.ledger import Ledger, Verdict, mask_of, open_ledger
from corpus_ops.documents.release_files import checked_copy
from corpus_ops.documents.side_files import SideWriter, write_side_file
from corpus_ops.documents.sides import COLUMNS
from corpus_ops.documents.sizing import Cutter
from corpus_ops.engine.execute.pool import ordered_map
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.features.read import DecompressParams, crawl_columns, reading
from corpus_ops.formats import frames
from corpus_ops.formats.notes import without_quotation
from corpus_ops.formats.reader import Block, Drop, Notes, Tally
from corpus_ops.notation import count_of
from corpus_ops.sources import check_unchanged, local_digest

# A frame is copied on its way between processes, so one with a huge row is always compressed to save memory.
_LARGEST_PLAIN = 8 << 20


class _Piece(NamedTuple):
    """Some documents that go into one shard."""

    frame: bytes
    digest: bytes  # of the frame's payload, so it is the same whether or not the frame is compressed
    documents: int


class _Parsed(NamedTuple):
    """What a worker makes of one block of the file."""

    piece: _Piece
    sizes: NDArray[np.int64]  # of each document with its fields
    columns: pa.RecordBatch
    notes: Notes
    last_row: int  # the highest row that became a document or was dropped
    position: int  # in the file
    is_crawl: bool


def decompress(params: DecompressParams, work: Work) -> Outcome:
    with (
        _content(params, work) as path,
        open_ledger(work) as ledger,
        write_side_file(work, COLUMNS) as columns,
        work.create(AS_READ) if params.rows else nullcontext() as sample,
    ):
        reader = _FileReader(path, params, work, ledger, columns)
        for shard, pieces in itertools.groupby(reader.pieces(), itemgetter(0)):
            content = hashlib.sha256()
            with work.create(f"{TEXT}-{shard:06}", identity=content.hexdigest) as out:
                for _, piece in pieces:
                    out.write(piece.frame)
                    content.update(piece.digest)
                    if sample:  # The shards may be deleted before the sample's release takes its texts.
                        sample.write(piece.frame)
                    ledger.written += piece.documents
    libraries = ("resiliparse", "w3lib", params.extract) if reader.is_crawl else ()
    return Outcome(counts=ledger.counts, libraries=libraries)


@contextmanager
def _content(params: DecompressParams, work: Work) -> Iterator[Path]:
    """The source file on this machine. Its digest goes into the facts."""
    if params.rows:
        path, share = reading.start_of(params, params.rows, work.scratch)
        work.facts.update(sha256=None, share=share)
        yield path
    elif params.kind == "release" and not work.inputs.get("data"):
        work.facts["sha256"] = params.file.sha256
        yield checked_copy(params.file, work)
    elif params.file.remote:
        (file,) = work.inputs["data"]
        work.facts["sha256"] = file.sha256
        with work.local(file) as path:
            yield path
    else:
        work.facts["sha256"] = local_digest(params.file)
        try:
            yield Path(params.file.url)
        finally:
            # A file that was rewritten meanwhile also looks damaged, and this is the truer message.
            check_unchanged(params.file)


class _FileReader:
    """Parses the file in the workers, and accounts for every row of it."""

    def __init__(
        self, path: Path, params: DecompressParams, work: Work, ledger: Ledger, columns: SideWriter
    ) -> None:
        self._path, self._params, self._work = path, params, work
        self._ledger, self._columns = ledger, columns
        self._options = reading.options_of(params)
        self._tally = Tally(params.name, self._options)
        self.is_crawl = False

    def pieces(self) -> Iterator[tuple[int, _Piece]]:
        """The documents in order, each piece with the number of its shard."""
        work, size = self._work, self._path.stat().st_size
        work.facts.update(last_row=0, text_bytes=0)
        work.progress(0, size)
        cutter = Cutter(self._params.shard_size)
        blocks = reading.blocks_of(self._path, self._params)
        for parsed in ordered_map(
            self._parse, blocks, workers=work.workers, budget=work.memory // 16, size=lambda block: block.size
        ):
            self._account(parsed)
            work.progress(parsed.position, size)
            for shard, start, end in cutter.cut(parsed.sizes):
                piece = parsed.piece
                if end - start < piece.documents:
                    piece = self._piece_of(shards.decode(piece.frame).take(np.arange(start, end)))
                yield shard, piece
        self._finish()

    def _piece_of(self, batch: shards.Documents) -> _Piece:
        payload = shards.payload_of(batch)
        frame = frames.pack(payload, compress=self._params.compress or len(payload) > _LARGEST_PLAIN)
        return _Piece(frame, frames.digest_of(payload), len(batch))

    def _parse(self, block: Block) -> _Parsed:
        rows = reading.parse(block, self._params, self._options)
        last_row = rows.numbers[-1] if rows.numbers else 0
        if rows.notes.drops:
            last_row = max(last_row, rows.notes.drops[-1].row)
        batch = shards.documents(rows.numbers, rows.texts, [] if rows.extras is None else rows.extras)
        rows.texts.clear()  # A row may be a gigabyte.
        columns = {"row": batch["row"], "bytes": shards.text_sizes(batch)}
        if crawl_columns.is_crawl(self._params.path):
            columns |= crawl_columns.columns_of(batch["fields"], are_pages=block.kind == "warc")
        return _Parsed(
            piece=self._piece_of(batch),
            sizes=shards.row_sizes(batch),
            columns=pa.record_batch(columns),
            notes=rows.notes,
            last_row=last_row,
            position=block.position,
            is_crawl=block.kind == "warc",
        )

    def _account(self, parsed: _Parsed) -> None:
        self._tally.add(parsed.notes)
        if parsed.notes.drops:
            self._ledger.drop(mask_of([self._verdict(drop) for drop in parsed.notes.drops]))
        self._columns.add(parsed.columns)
        facts = self._work.facts
        facts["last_row"] = max(facts["last_row"], parsed.last_row)
        facts["text_bytes"] += int(parsed.sizes.sum())
        self.is_crawl = self.is_crawl or parsed.is_crawl

    def _verdict(self, drop: Drop) -> Verdict:
        if drop.reason != "bad_row":
            return Verdict(drop.row, drop.reason)
        # A lone surrogate cannot be stored as JSON.
        fault = drop.detail.encode(errors="backslashreplace").decode()
        if not self._params.may_quote:
            fault = without_quotation(fault)
        return Verdict(drop.row, drop.reason, {"detail": fault})

    def _finish(self) -> None:
        tally, work = self._tally, self._work
        tally.finish()
        self._ledger.read = tally.read
        work.facts.update(repaired=tally.repaired, bad_share=tally.bad_share)
        if tally.allowed:
            work.facts["allowed"] = tally.allowed
        if tally.mixed_splits:
            work.facts["mixed_splits"] = tally.mixed_splits
        if bad_rows := tally.dropped.get("bad_row"):
            work.warn(
                "bad_rows",
                f"{self._params.name}: {bad_rows:,} of its {count_of(tally.read, 'row')} could not be read. "
                "provenance/bad_rows.jsonl lists them.",
            )
        for kind, message in tally.warnings():
            if kind == "no_separator":
                work.facts["no_separator"] = True
            # A message about a bad row quotes the row, so it goes to the log at most, and not into a release.
            if kind != "bad_rows":
                work.warn(kind, message)
            elif self._params.may_quote:
                work.log(message)
