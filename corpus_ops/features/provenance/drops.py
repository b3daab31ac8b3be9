"""Writing what a release says of the dropped rows: `drops`, `bad_rows.jsonl` and `details.jsonl.zst`.

Workers turn a run of masks each into pieces of these files, and the parent puts the pieces together in order.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zstandard
from numpy.typing import NDArray

from corpus_ops.documents.ledger import Mask, read_raw_records
from corpus_ops.documents.side_files import read_side_file, read_side_files
from corpus_ops.documents.sorts.records import Records
from corpus_ops.documents.sorts.sorting import group_starts
from corpus_ops.documents.table.writing import TableWriter
from corpus_ops.engine.execute.tasks import map_tasks, runs_of
from corpus_ops.engine.execute.work import Work
from corpus_ops.features.provenance import MANY_CHUNKS, WITHHELD, MaskOwner, ProvenanceParams
from corpus_ops.formats.notes import without_quotation

DROP = np.dtype([("file", "<u4"), ("row", "<u8"), ("reason", "u1"), ("stage", "u1")])

_BAD_ROWS, _DETAILS = "bad_rows.jsonl", "details.jsonl.zst"
_RECORDS = "records"  # a piece with a `DROP` for each row of the masks
_BYTES_IN_A_RUN = 1 << 20

_Details = list[tuple[int, bool, bytes]]  # for each drop: its row, whether it is a bad row, and its detail
_Frames = list[tuple[int, int]]  # the chunk and the offset of each frame of details


class Drops(NamedTuple):
    stages: list[str]  # the names of the codes in the field `stage`
    counts: NDArray[np.int64]  # by file and reason
    detail_frames: _Frames


def write_drops(params: ProvenanceParams, table: TableWriter, workers: int, work: Work) -> Drops:
    """Write the three files from all units' masks, and give the drops to the table."""
    writer = _PieceWriter(params, work)
    drops = Drops(writer.stages, np.zeros((len(params.files), len(params.reasons)), np.int64), [])
    # A release lists a duplicate in the file `duplicates` instead, beside the document that stayed.
    is_listed = np.array([reason != "duplicate" for reason in params.reasons])
    runs = runs_of({number: file.size for number, file in enumerate(work.inputs["masks"])}, _BYTES_IN_A_RUN)
    with ExitStack() as files:
        listed, bad_rows = (files.enter_context(work.create(name)) for name in ("drops", _BAD_ROWS))
        details = None
        for folder, frames in map_tasks(writer.write, runs, workers):
            with (folder / _RECORDS).open("rb") as piece:
                for records in read_raw_records(piece, DROP):
                    np.add.at(drops.counts, (records["file"], records["reason"]), 1)
                    table.add_drops(records)
                    listed.write(records.compress(is_listed[records["reason"]]).tobytes())
            _append(folder / _BAD_ROWS, bad_rows)
            if frames:
                details = details or files.enter_context(work.create(_DETAILS))
                for chunk, offset in frames:
                    drops.detail_frames.append((chunk, details.tell() + offset))
                _append(folder / _DETAILS, details)
            shutil.rmtree(folder)
    return drops


def _append(piece: Path, out: IO[bytes]) -> None:
    with piece.open("rb") as file:
        shutil.copyfileobj(file, out, 1 << 20)


class _Pieces(NamedTuple):
    records: IO[bytes]
    bad_rows: IO[bytes]
    details: IO[bytes]
    frames: _Frames


class _PieceWriter:
    def __init__(self, params: ProvenanceParams, work: Work) -> None:
        self._params, self._work, self._scratch = params, work, work.scratch
        chunks = [chunk for role, chunk in params.sides if role == WITHHELD]
        self._withheld = dict(zip(chunks, work.inputs.get(WITHHELD, ()), strict=True))
        self._compressor = zstandard.ZstdCompressor(write_checksum=True)
        self._reasons = pa.array(params.reasons, pa.string())
        self.stages = list(dict.fromkeys(owner.section for owner in params.masks))
        self._chunks = np.array([owner.chunk for owner in params.masks], np.int64)
        self._stages = np.array([self.stages.index(owner.section) for owner in params.masks], np.uint8)

    def write(self, masks: list[int]) -> tuple[Path, _Frames]:
        """Returns a folder with the pieces for the masks of these numbers. Each one's details become one frame."""
        folder = self._scratch / f"masks-{masks[0]}"
        folder.mkdir()
        with (
            (folder / _RECORDS).open("wb") as records,
            (folder / _BAD_ROWS).open("wb") as bad_rows,
            (folder / _DETAILS).open("wb") as details,
        ):
            pieces = _Pieces(records, bad_rows, details, [])
            for number, parts in groupby(self._read_masks(masks, pieces), itemgetter(0)):
                self._write_details(self._params.masks[number], (part for _, part in parts), pieces)
        return folder, pieces.frames

    def _read_masks(self, masks: list[int], pieces: _Pieces) -> Iterator[tuple[int, _Details]]:
        """Writes the records on the way, and gives the drops with a detail, in parts with their mask's number."""
        files = [(number, self._work.inputs["masks"][number]) for number in masks]
        for numbers, mask in read_side_files(self._work, files):
            pieces.records.write(self._records(mask, numbers).tobytes())
            has_detail = mask["detail"].is_valid().to_numpy(zero_copy_only=False)
            has_detail &= self._chunks[numbers] != MANY_CHUNKS
            mask, numbers = mask.filter(has_detail), numbers[has_detail]
            is_bad_row = pc.equal(mask["reason"], "bad_row").to_numpy(zero_copy_only=False).tolist()
            details = list(
                zip(mask["row"].to_numpy().tolist(), is_bad_row, mask["detail"].to_pylist(), strict=True)
            )
            starts = np.flatnonzero(group_starts(numbers)).tolist()
            for start, end in pairwise([*starts, len(details)]):
                yield int(numbers[start]), details[start:end]

    def _write_details(self, owner: MaskOwner, parts: Iterable[_Details], pieces: _Pieces) -> None:
        withheld = self._withheld_rows(owner)
        frame = None
        for details in parts:
            # A detail may be the value of one of the row's fields.
            hidden = np.isin(np.array([row for row, _, _ in details], np.uint64), withheld).tolist()
            lines = []
            for (row, is_bad_row, detail), is_hidden in zip(details, hidden, strict=True):
                if is_bad_row:
                    pieces.bad_rows.write(self._bad_row(owner.chunk, row, detail))
                elif not is_hidden:
                    lines.append(b'{"row":%d,%b\n' % (row, detail[1:]))
            if lines:
                frame = frame or self._begin_frame(owner.chunk, pieces)
                frame.write(b"".join(lines))
        if frame:
            frame.flush(zstandard.FLUSH_FRAME)

    def _records(self, mask: Mask, numbers: NDArray[np.int64]) -> Records:
        chunks = self._chunks[numbers]
        drops = np.zeros(len(mask), DROP)
        drops["file"] = np.where(chunks == MANY_CHUNKS, mask["file"].to_numpy(), chunks)
        drops["row"] = mask["row"].to_numpy()
        drops["reason"] = pc.index_in(mask["reason"], self._reasons).to_numpy()
        drops["stage"] = self._stages[numbers]
        return drops

    def _bad_row(self, chunk: int, row: int, detail: bytes) -> bytes:
        entry = self._params.files[chunk]
        line = {"file": f"{entry.source}/{entry.path}", "row": row, **json.loads(detail)}
        if not self._params.quotes_bad_rows:
            line["detail"] = "the row is not shown, since no step has checked it"
        elif self._params.scales is None:  # Only a sample holds the text of a dropped row.
            line["detail"] = without_quotation(line["detail"])
        return json.dumps(line).encode() + b"\n"

    def _withheld_rows(self, owner: MaskOwner) -> NDArray[np.uint64]:
        rows = [np.empty(0, np.uint64)]
        if owner.chunk in self._withheld and not owner.may_tell_of_withheld:
            for batch in read_side_file(self._work, self._withheld[owner.chunk]):
                rows.append(batch["row"].to_numpy())
        return np.concatenate(rows)

    def _begin_frame(self, chunk: int, pieces: _Pieces) -> zstandard.ZstdCompressionWriter:
        pieces.frames.append((chunk, pieces.details.tell()))
        return self._compressor.stream_writer(pieces.details, closefd=False)
