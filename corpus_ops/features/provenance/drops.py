"""Writing what a release says of the dropped rows: `drops`, `bad_rows.jsonl` and `details.jsonl.zst`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby, pairwise
from operator import itemgetter
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zstandard
from numpy.typing import NDArray

from corpus_ops.documents.ledger import Mask
from corpus_ops.documents.side_files import read_side_file, read_side_files
from corpus_ops.documents.sorts.sorting import group_starts
from corpus_ops.documents.table.writing import TableWriter
from corpus_ops.engine.execute.work import Work
from corpus_ops.features.provenance import MANY_CHUNKS, WITHHELD, MaskOwner, ProvenanceParams
from corpus_ops.formats.notes import without_quotation

DROP = np.dtype([("file", "<u4"), ("row", "<u8"), ("reason", "u1"), ("stage", "u1")])

_Details = list[tuple[int, bool, bytes]]  # for each drop: its row, whether it is a bad row, and its detail


class DropsWriter:
    def __init__(self, params: ProvenanceParams, work: Work, table: TableWriter, files: ExitStack) -> None:
        self._params, self._work, self._files = params, work, files
        self._table = table
        self._drops = files.enter_context(work.create("drops"))
        self._bad_rows = files.enter_context(work.create("bad_rows.jsonl"))
        self._details: IO[bytes] | None = None
        chunks = [chunk for role, chunk in params.sides if role == WITHHELD]
        self._withheld = dict(zip(chunks, work.inputs.get(WITHHELD, ()), strict=True))
        self._compressor = zstandard.ZstdCompressor(write_checksum=True)
        self._reasons = pa.array(params.reasons, pa.string())
        self.stages = list(dict.fromkeys(owner.section for owner in params.masks))
        self.counts = np.zeros((len(params.files), len(params.reasons)), np.int64)  # by file and reason
        self.detail_frames: list[tuple[int, int]] = []  # the chunk and the offset of each frame of details

    def add_masks(self) -> None:
        """Take in all units' masks. The details of each become one zstd frame."""
        for number, parts in groupby(self._read_masks(), itemgetter(0)):
            self._write_details(self._params.masks[number], (details for _, details in parts))

    def _read_masks(self) -> Iterator[tuple[int, _Details]]:
        """Writes the drops on the way, and gives those that have a detail, in parts with their mask's number."""
        owners = self._params.masks
        chunks = np.array([owner.chunk for owner in owners], np.int64)
        stages = np.array([self.stages.index(owner.section) for owner in owners], np.uint8)
        for numbers, mask in read_side_files(self._work, enumerate(self._work.inputs["masks"])):
            self._write_drops(mask, chunks[numbers], stages[numbers])
            has_detail = mask["detail"].is_valid().to_numpy(zero_copy_only=False)
            has_detail &= chunks[numbers] != MANY_CHUNKS
            mask, numbers = mask.filter(has_detail), numbers[has_detail]
            is_bad_row = pc.equal(mask["reason"], "bad_row").to_numpy(zero_copy_only=False).tolist()
            details = list(
                zip(mask["row"].to_numpy().tolist(), is_bad_row, mask["detail"].to_pylist(), strict=True)
            )
            starts = np.flatnonzero(group_starts(numbers)).tolist()
            for start, end in pairwise([*starts, len(details)]):
                yield int(numbers[start]), details[start:end]

    def _write_details(self, owner: MaskOwner, parts: Iterable[_Details]) -> None:
        withheld = self._withheld_rows(owner)
        frame = None
        for details in parts:
            # A detail may be the value of one of the row's fields.
            hidden = np.isin(np.array([row for row, _, _ in details], np.uint64), withheld).tolist()
            lines = []
            for (row, is_bad_row, detail), is_hidden in zip(details, hidden, strict=True):
                if is_bad_row:
                    self._write_bad_row(owner.chunk, row, detail)
                elif not is_hidden:
                    lines.append(b'{"row":%d,%b\n' % (row, detail[1:]))
            if lines:
                frame = frame or self._begin_frame(owner.chunk)
                frame.write(b"".join(lines))
        if frame:
            frame.flush(zstandard.FLUSH_FRAME)

    def _write_drops(self, mask: Mask, chunks: NDArray[np.int64], stages: NDArray[np.uint8]) -> None:
        drops = np.zeros(len(mask), DROP)
        drops["file"] = np.where(chunks == MANY_CHUNKS, mask["file"].to_numpy(), chunks)
        drops["row"] = mask["row"].to_numpy()
        drops["reason"] = pc.index_in(mask["reason"], self._reasons).to_numpy()
        drops["stage"] = stages
        np.add.at(self.counts, (drops["file"], drops["reason"]), 1)
        self._table.add_drops(drops)
        # A release lists a duplicate in the file `duplicates` instead, beside the document that stayed.
        is_duplicate = pc.equal(mask["reason"], "duplicate").to_numpy(zero_copy_only=False)
        self._drops.write(drops[~is_duplicate].tobytes())

    def _write_bad_row(self, chunk: int, row: int, detail: bytes) -> None:
        entry = self._params.files[chunk]
        line = {"file": f"{entry.source}/{entry.path}", "row": row, **json.loads(detail)}
        if not self._params.quotes_bad_rows:
            line["detail"] = "the row is not shown, since no step has checked it"
        elif self._params.scales is None:  # Only a sample holds the text of a dropped row.
            line["detail"] = without_quotation(line["detail"])
        self._bad_rows.write(json.dumps(line).encode() + b"\n")

    def _withheld_rows(self, owner: MaskOwner) -> NDArray[np.uint64]:
        rows = [np.empty(0, np.uint64)]
        if owner.chunk in self._withheld and not owner.may_tell_of_withheld:
            for batch in read_side_file(self._work, self._withheld[owner.chunk]):
                rows.append(batch["row"].to_numpy())
        return np.concatenate(rows)

    def _begin_frame(self, chunk: int) -> zstandard.ZstdCompressionWriter:
        if self._details is None:
            self._details = self._files.enter_context(self._work.create("details.jsonl.zst"))
        self.detail_frames.append((chunk, self._details.tell()))
        return self._compressor.stream_writer(self._details, closefd=False)
