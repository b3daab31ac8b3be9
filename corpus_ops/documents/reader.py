"""The one reader of documents. It gives a stage the text with the masks, the edits and the columns applied.

A node declares what it reads with `Docs.inputs`. Its work then calls `map_documents`, or `judge_documents` if it
drops or writes documents. A node that wants no text calls `read_columns`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_ops.documents import shards
from corpus_ops.documents.docs import COLUMN_OF, COUNT_OF, MASK_OF, ROWS, STORED_PER_BYTE, TEXT
from corpus_ops.documents.ledger import Ledger, Mask
from corpus_ops.documents.shards import Documents
from corpus_ops.documents.side_files import ARROW_TYPES, SideLookup, read_side_file
from corpus_ops.documents.sides import EDITS, ColumnKind
from corpus_ops.engine.execute.largest import Largest
from corpus_ops.engine.execute.pool import ordered_map
from corpus_ops.engine.execute.work import SMALL_FILE, Work
from corpus_ops.engine.store.receipts import File
from corpus_ops.formats import frames

T = TypeVar("T")
Kinds = Mapping[str, ColumnKind]
Inputs = Mapping[str, Sequence[File]]


@dataclass(frozen=True)
class _FrameAt:
    """A frame that a worker reads for itself, which saves copying it from process to process."""

    file: File
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def read(self, work: Work) -> bytes:
        with work.open(self.file) as stream:
            stream.seek(self.start)
            return stream.read(self.size)


def map_documents(
    function: Callable[[Documents], T], work: Work, columns: Kinds | None = None
) -> Iterator[T]:
    """Apply `function` to each batch of the unit's documents, in the workers. The results come in order."""
    note = noting_largest(work)
    with ExitStack() as files:
        sides = _Sides(work, work.inputs, columns or {}, files)

        def apply(frame: bytes | _FrameAt) -> T:
            if isinstance(frame, _FrameAt):
                frame = frame.read(work)
            return function(note(sides.apply(shards.decode(frame))))

        # Plain text is always on a disk, where it costs nothing to open a file once for each frame.
        text: Iterator[bytes | _FrameAt] = (
            _located_frames(work) if _has_plain_text(work) else text_frames(work)
        )
        yield from ordered_map(apply, text, workers=work.workers, budget=work.memory // 32, size=len)


def read_documents(work: Work, columns: Kinds | None = None) -> Iterator[Documents]:
    """The unit's documents in batches, read by this process alone."""
    with ExitStack() as files:
        sides = _Sides(work, work.inputs, columns or {}, files)
        for frame in text_frames(work):
            yield sides.apply(shards.decode(frame))


def judge_documents(
    function: Callable[[Documents], tuple[T, Mask]], work: Work, ledger: Ledger, columns: Kinds | None = None
) -> Iterator[T]:
    """As `map_documents`, for a function that also returns what it drops. The ledger counts both."""

    def judge(batch: Documents) -> tuple[T, Mask, int]:
        result, mask = function(batch)
        return result, mask, len(batch)

    for result, mask, count in map_documents(judge, work, columns):
        ledger.read += count
        ledger.drop(mask)
        yield result


def read_columns(work: Work, columns: Kinds, inputs: Inputs | None = None) -> Iterator[Documents]:
    """A chunk's documents in batches with only `row` and `columns`. No text is read.

    A node that runs once gives each chunk's `inputs` in turn, as `sides.files_by_chunk` has them.
    """
    if inputs is None:
        inputs = work.inputs
    with ExitStack() as files:
        sides = _Sides(work, inputs, columns, files)
        for file in inputs.get(ROWS, ()):
            for batch in read_side_file(work, file):
                yield sides.apply(batch.select(["row"]))


def text_frames(work: Work) -> Iterator[bytes]:
    """The unit's text as it is stored, with nothing applied."""
    done, total = 0, sum(file.size for file in work.inputs[TEXT])
    for file in work.inputs[TEXT]:
        with work.open(file) as stream:
            for frame in frames.read_frames(stream, file.size):
                done += len(frame)
                work.progress(done, total)
                yield frame


def _located_frames(work: Work) -> Iterator[_FrameAt]:
    done, total = 0, sum(file.size for file in work.inputs[TEXT])
    for file in work.inputs[TEXT]:
        with work.open(file) as stream:
            for start, size in frames.locate_frames(stream, file.size):
                done += size
                work.progress(done, total)
                yield _FrameAt(file, start, size)


def _has_plain_text(work: Work) -> bool:
    """Whether the unit's text is stored uncompressed. A tiny text is not worth the look."""
    files = work.inputs[TEXT]
    if not files or files[0].size <= SMALL_FILE:
        return False
    with work.open(files[0]) as stream:
        return frames.starts_plain(stream)


def compressed_size(work: Work) -> float:
    """About the bytes of the unit's text when compressed, in whichever form it is stored."""
    size = sum(file.size for file in work.inputs[TEXT])
    return size * STORED_PER_BYTE if _has_plain_text(work) else size


def noting_largest(work: Work) -> Callable[[Documents], Documents]:
    """A function to pass shuffled batches through. It leaves a note of the largest document so far.

    If the unit runs out of memory, the error can then name that document. A pile's own name would not help.
    """
    largest, scratch = 0, work.scratch

    def note(batch: Documents) -> Documents:
        nonlocal largest
        if "file" not in batch.schema.names or not len(batch):
            return batch
        sizes = shards.row_sizes(batch)
        if sizes.max() > largest:
            largest, place = int(sizes.max()), int(sizes.argmax())
            Largest(largest, batch["file"][place].as_py(), batch["row"][place].as_py()).leave_in(scratch)
        return batch

    return note


class _Sides:
    """A chunk's side files, ready to be applied to any batch of its rows."""

    def __init__(self, work: Work, inputs: Inputs, kinds: Kinds, files: ExitStack) -> None:
        self._kinds = kinds
        self._counts = {name for name in kinds if COUNT_OF + name in work.inputs}
        lookups: dict[File, SideLookup] = {}  # Several columns often share a file.
        self._by_role: dict[str, SideLookup] = {}
        for role, own in inputs.items():
            if own and (role == EDITS or role.startswith((MASK_OF, COLUMN_OF, COUNT_OF))):
                (file,) = own
                if file not in lookups:
                    lookups[file] = SideLookup(work, file, files)
                self._by_role[role] = lookups[file]

    def apply(self, batch: Documents) -> Documents:
        entries = self._entries_for(batch)
        for role, mask in entries.items():
            if role.startswith(MASK_OF):
                # The stage that dropped a row has counted it, so no later stage sees it at all.
                batch = batch.filter(pc.invert(pc.is_in(batch["row"], mask["row"])))
        if EDITS in entries:
            batch = cut_spans_out(batch, entries[EDITS])
        if "columns" in batch.schema.names:  # After the shuffle, the columns come with the text.
            return batch

        columns = {}
        for name, kind in self._kinds.items():
            values = entries.get(COUNT_OF + name if name in self._counts else COLUMN_OF + name)
            if values is None or name not in values.schema.names:
                columns[name] = pa.nulls(len(batch), ARROW_TYPES[kind])
            elif values["row"].equals(batch["row"]):
                columns[name] = values[name].cast(ARROW_TYPES[kind])
            else:
                places = pc.index_in(batch["row"], values["row"])
                columns[name] = values[name].take(places).cast(ARROW_TYPES[kind])
        for name in self._counts:
            columns[name] = columns[name].fill_null(1)
        return shards.with_columns(batch, columns)

    def _entries_for(self, batch: Documents) -> dict[str, pa.RecordBatch]:
        """By role, what each side file has for the batch's range of rows."""
        if not self._by_role or not len(batch):
            return {}
        first, last = batch["row"][0].as_py(), batch["row"][-1].as_py()
        found = {lookup: lookup.around(first, last) for lookup in set(self._by_role.values())}
        return {role: found[lookup] for role, lookup in self._by_role.items() if found[lookup] is not None}


def cut_spans_out(batch: Documents, edits: pa.RecordBatch) -> Documents:
    """The batch without the spans. A row's spans are in order, and do not overlap."""
    edits = edits.filter(pc.is_in(edits["row"], batch["row"]))
    if not len(edits):
        return batch
    spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for row, start, end in np.column_stack([edits["row"], edits["start"], edits["end"]]).tolist():
        spans[row].append((start, end))

    kept, ends = [], [0]
    for row, text in zip(batch["row"].to_pylist(), shards.text_views(batch), strict=True):
        position, size = 0, len(text)
        for start, end in spans.get(row, ()):
            kept.append(text[position:start])
            size -= end - start
            position = end
        kept.append(text[position:])
        ends.append(ends[-1] + size)
    texts = shards.joined_texts(kept, ends)
    texts.validate(full=True)  # This raises if a span has cut a character in two.
    return shards.replaced(batch, "text", texts)
