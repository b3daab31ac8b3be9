"""cut_lines: apply the rules to one chunk. It reads the table of lines, and no text."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus_ops.documents.ledger import Ledger, Verdict, mask_of, open_ledger
from corpus_ops.documents.side_files import EDITS_SCHEMA, SideWriter, read_side_file, write_side_file
from corpus_ops.documents.sides import COLUMNS, EDITS
from corpus_ops.documents.sorts.records import PER_FRAME, Records
from corpus_ops.documents.sorts.sorting import SortedStream, merge
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.features.dedup_lines import LINES, REPEAT_INDEX, REPEATS, SIZES, CutParams, files
from corpus_ops.features.dedup_lines.files import records_of

# What a document lost. `key` is its row, and `bytes` is 0 if the document is dropped.
_CHANGE = np.dtype([("key", "<u8"), ("lines", "<i8"), ("bytes", "<i8")])
_SPAN = np.dtype([("document", "<u4"), ("start", "<i8"), ("end", "<i8")])


def cut_lines(params: CutParams, work: Work) -> Outcome:
    with open_ledger(work) as ledger, write_side_file(work, EDITS) as edits:
        cutter = _LineCutter(params, ledger, edits)
        changes = cutter.cut_chunk(work)
        _write_columns(SortedStream(changes, _CHANGE), work)
        for _ in changes:  # The batches that are left have no change, but their documents must be counted.
            pass
    facts = {} if params.place is None else {"loss": dict(cutter.loss)}
    return Outcome(counts=ledger.counts, facts=facts)


def _write_columns(changes: SortedStream, work: Work) -> None:
    """The columns have every row that `bytes` had, since they take the place of that column."""
    with write_side_file(work, COLUMNS) as columns:
        for file in work.inputs[SIZES]:
            for batch in read_side_file(work, file):
                rows = batch["row"].to_numpy()
                own = changes.below(int(rows[-1]) + 1)
                places = np.searchsorted(rows, own["key"])
                sizes, lines = batch["bytes"].to_numpy().copy(), np.zeros(len(rows), np.int64)
                sizes[places] -= own["bytes"]
                lines[places] = own["lines"]
                columns.add(pa.record_batch({"row": rows, "bytes": sizes, "lines_cut": lines}))


class _LineCutter:
    def __init__(self, params: CutParams, ledger: Ledger, edits: SideWriter) -> None:
        self._params, self._ledger, self._edits = params, ledger, edits
        # `bytes_cut` includes the dropped documents, and `lines_cut` is of those that stay.
        self.loss = Counter(bytes=0, bytes_cut=0, lines_cut=0, documents_edited=0, documents_dropped=0)

    def cut_chunk(self, work: Work) -> Iterator[Records]:
        """Write the edits and the mask, and yield the changes of one batch after another."""
        if self._params.place is None:
            return
        partitions = []
        for file, index in zip(work.inputs[REPEATS], work.inputs[REPEAT_INDEX], strict=True):
            partitions.append(files.read_repeats(work, file, index, self._params.place))
        repeats = SortedStream(merge(partitions, PER_FRAME), files.REPEAT)
        first = 0
        for documents, lines in files.read_lines(work, *work.inputs[LINES]):
            is_cut = self._lines_to_cut(lines, repeats.below(first + len(lines)), first)
            yield self._cut_batch(documents, lines[is_cut])
            first += len(lines)

    def _lines_to_cut(self, lines: Records, repeats: Records, first: int) -> NDArray[np.bool_]:
        places = repeats["key"].astype(np.int64) - first
        seen = np.bincount(places, repeats["seen"], len(lines))
        ngrams = np.maximum(lines["words"] - self._params.ngram + 1, 1)  # A short line has seen none.
        is_cut: NDArray[np.bool_] = seen / ngrams > self._params.threshold
        is_cut[places[repeats["has_too_many_copies"]]] = True
        return is_cut

    def _cut_batch(self, documents: Records, cut: Records) -> Records:
        count, threshold = len(documents), self._params.threshold
        spans = _spans(documents, cut)
        lines = np.bincount(cut["document"], minlength=count)
        words = np.bincount(cut["document"], cut["words"], count)
        lost = np.bincount(spans["document"], spans["end"] - spans["start"], count).astype(np.int64)
        shares = lost / documents["bytes"]
        # A document of which only white space is left goes too.
        is_dropped = (lines > 0) & ((shares > threshold) | (words == documents["words"]))

        verdicts = []
        for row, share in zip(
            documents["row"][is_dropped].tolist(), shares[is_dropped].tolist(), strict=True
        ):
            verdicts.append(Verdict(row, "repeated_lines", {"value": round(share, 4), "limit": threshold}))
        self._ledger.read += count
        self._ledger.written += int(np.count_nonzero(~is_dropped))
        self._ledger.drop(mask_of(verdicts))
        spans = spans[~is_dropped[spans["document"]]]
        edits = [documents["row"][spans["document"]], spans["start"], spans["end"]]
        self._edits.add(pa.record_batch([column.astype(np.uint64) for column in edits], schema=EDITS_SCHEMA))

        lost[is_dropped] = 0
        self.loss.update(
            bytes=int(documents["bytes"].sum()),
            bytes_cut=int(lost.sum() + documents["bytes"][is_dropped].sum()),
            lines_cut=int(lines[~is_dropped].sum()),
            documents_edited=int(np.count_nonzero(lost)),
            documents_dropped=len(verdicts),
        )
        return records_of(_CHANGE, [documents["row"], lines, lost]).compress(lines > 0)


def _spans(documents: Records, cut: Records) -> Records:
    """One span for each run of cut lines."""
    follows = (cut["document"][1:] == cut["document"][:-1]) & (cut["start"][1:] == cut["end"][:-1])
    is_first, is_last = np.ones((2, len(cut)), np.bool_)
    is_first[1:] = ~follows
    is_last[:-1] = ~follows
    firsts = cut[is_first]
    spans = records_of(_SPAN, [firsts["document"], firsts["start"], cut["end"][is_last]])
    # A last line without a line end takes the one before it along, so that the text ends as it did.
    owners = documents[spans["document"]]
    is_open_end = (spans["end"] == owners["bytes"]) & ~owners["ends_in_line_feed"]
    spans["start"][is_open_end] -= firsts["line_end_before"][is_open_end]
    return spans
