"""The work of `corpus-ops preprocess`: from users' files straight to one pair for each key.

One process reads blocks of rows, workers parse and encode them, and the parent writes the results in order.
"""

import contextlib
import heapq
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corpus_ops import machine
from corpus_ops.dropin.aligning import Aligner
from corpus_ops.dropin.inputs import describe_fields, list_inputs, refuse_mixed_splits, shown_name
from corpus_ops.dropin.outputs import create_pairs, write_behind
from corpus_ops.dropin.tokenizer_types import as_flag
from corpus_ops.engine.execute.pool import ordered_map
from corpus_ops.errors import DataError, OutOfMemoryError
from corpus_ops.formats.megatron import PairInfo, PairWriter
from corpus_ops.formats.reader import Block, Notes, ReadOptions, Tally, parse_block, read_blocks
from corpus_ops.formats.split_names import mixed_splits
from corpus_ops.notation import show_duration, show_size
from corpus_ops.sources import SourceFile, check_unchanged
from corpus_ops.tokenizers.advice import unsplit
from corpus_ops.tokenizers.census import CensusTaker
from corpus_ops.tokenizers.encoded import Encoded
from corpus_ops.tokenizers.encoder import Encoder
from corpus_ops.tokenizers.fit import Census, TokenLimits

_PER_WORKER = 250_000_000  # The memory that a worker needs, in bytes.
# A long document takes up to this many times its size while it is parsed and encoded.
_GROWTH = 24
# Reading and parsing push the tokenizer's tables out of the processor's cache, so blocks are large.
_BLOCK_SIZE = 4 << 20
_BLOCKS_PER_WRITE = 4
_PROGRESS_SECONDS = 10


@dataclass(frozen=True)
class PreprocessRequest:
    """What the command's flags ask for."""

    inputs: Sequence[str]
    output_prefix: str
    keys: Sequence[str]
    level: str  # It is "document" or "sentence", and ends the pair's name.
    reading: ReadOptions
    encoder: Encoder
    census: CensusTaker
    limits: TokenLimits
    dtype: str
    normalize: str | None
    workers: int | None
    join_splits: bool = False


@dataclass
class WrittenPair:
    """One finished pair. `stem` is its path without .bin or .idx."""

    stem: str
    pair: PairInfo
    dropped: dict[str, int]  # By reason.


class _KeyedBlock(NamedTuple):
    """A worker's input: one block of a file, to be read for one key."""

    key: int  # The key's number.
    file: int  # The file's number.
    block: Block


class _Done(NamedTuple):
    """A worker's result for one piece."""

    key: int
    file: int
    position: int  # How many of the file's bytes have been read.
    notes: Notes
    encoded: Encoded
    census: Census
    first: int  # The block's first row.
    rows: list[int]  # The row of each text.


@dataclass
class _Output:
    """One key's pair, with the counts so far. `tally` holds the counts of the file that is being read."""

    options: ReadOptions
    writer: PairWriter
    files: Sequence[SourceFile]
    warn: Callable[[str], None]
    join_splits: bool
    dropped: Counter[str] = field(default_factory=Counter)
    census: Census = field(default_factory=Census)
    unsplit: int = 0
    finished: int = 0  # How many files are done.
    finished_bytes: int = 0
    tally: Tally | None = None

    def count(self, done: _Done) -> None:
        """Add up a worker's result. Any earlier file is then done."""
        self.finish_files(done.file)
        self.tally = self.tally or Tally(shown_name(self.files[done.file]), self.options)
        self.tally.add(done.notes)
        self.census += done.census
        self.dropped["empty"] += len(done.encoded.skipped)
        self.unsplit += done.encoded.unsplit

    def reasons_for_drops(self) -> dict[str, int]:
        return {reason: count for reason, count in self.dropped.items() if count}

    def write(self, encoded: Encoded) -> None:
        self.writer.add(encoded.tokens, encoded.lengths, encoded.sequences)

    def finish_files(self, count: int) -> None:
        """Check and add up each file before the one with this number."""
        for file in self.files[self.finished : count]:
            tally = self.tally or Tally(shown_name(file), self.options)
            check_unchanged(file)
            tally.finish()
            if not self.join_splits:
                refuse_mixed_splits(f"{shown_name(file)} has members", tally.mixed_splits)
            for _, warning in tally.warnings():
                self.warn(warning)
            self.dropped.update(tally.dropped)
            self.finished_bytes += file.size or 0
            self.tally = None
        self.finished = count


def preprocess(
    request: PreprocessRequest, say: Callable[[str], None], warn: Callable[[str], None]
) -> list[WrittenPair]:
    """Write a pair for each key. If anything fails, no pair is written."""
    stems = [f"{request.output_prefix}_{key}_{request.level}" for key in request.keys]
    files = list_inputs(request.inputs, warn)
    if not request.join_splits:
        refuse_mixed_splits("--input has files", mixed_splits(file.path for file in files))
    options = [replace(request.reading, field=key, block_size=_BLOCK_SIZE) for key in request.keys]
    workers = request.workers or max(1, min(machine.cores(), machine.memory() // (2 * _PER_WORKER)))
    request.encoder.expect(
        _total_size(files) * len(request.keys), workers=workers, memory=machine.memory(), say=say
    )
    results = ordered_map(
        _worker(request, options),
        _in_row_order([_pieces(key, files, each) for key, each in enumerate(options)]),
        workers=workers,
        budget=machine.memory() // (2 * _GROWTH),
        size=lambda piece: piece.block.size,
        read_apart=True,
    )
    progress = _Progress(sum(file.size or 0 for file in files), say)
    with create_pairs(stems) as pairs, contextlib.closing(results):
        outputs = [
            _Output(each, PairWriter(bin, request.dtype, Path(stem).parent), files, warn, request.join_splits)
            for each, (bin, _), stem in zip(options, pairs, stems, strict=True)
        ]
        aligner = Aligner(len(outputs))
        try:
            for count, done in enumerate(results, 1):
                outputs[done.key].count(done)
                _refuse(request.limits.early_complaints(outputs[done.key].census))
                _write(done, outputs, aligner, request.dtype)
                if count % _BLOCKS_PER_WRITE == 0:
                    for bin, _ in pairs:
                        write_behind(bin)
                progress.show(outputs[done.key].finished_bytes + done.position)
        except (MemoryError, OutOfMemoryError) as error:
            advice = (
                f"Give --workers {workers // 2}" if workers > 1 else "Lower --max-row-size to find the row"
            )
            raise OutOfMemoryError(
                f"ran out of memory near {shown_name(files[outputs[0].finished])} "
                f"({error or 'an allocation failed'}). {advice}, or use a larger machine."
            ) from error
        aligner.finish()
        for output, unpaired in zip(outputs, aligner.unpaired, strict=True):
            output.finish_files(len(files))
            output.dropped["unpaired"] += unpaired
            _check(output, request)
        written = [
            WrittenPair(stem, output.writer.finish(idx), output.reasons_for_drops())
            for output, (_, idx), stem in zip(outputs, pairs, stems, strict=True)
        ]
        if not written[0].pair.documents:
            raise DataError(
                f"no documents: no row has text in all of {', '.join(request.keys)}. The pairs of one command are "
                "kept in step, so run it once for each key."
            )
    if any(aligner.unpaired):
        warn(
            "a row without text in one key was left out of every pair, so that the pairs stay in step. "
            "To keep all the text, run the command once for each key."
        )
    return written


def _total_size(files: Sequence[SourceFile]) -> float:
    """The bytes of the files. A pipe has no size, and is taken to be endless."""
    if not all(Path(file.url).is_file() for file in files):
        return math.inf
    return sum(file.size or 0 for file in files)


def _write(done: _Done, outputs: Sequence[_Output], aligner: Aligner, dtype: str) -> None:
    """Write a worker's result. With several keys, only the rows that all keys have reached are written."""
    if len(outputs) == 1:
        outputs[0].write(done.encoded)
        return
    ready = aligner.add(done.key, (done.file, done.first), done.rows, done.encoded)
    for output, documents in zip(outputs, ready, strict=True):
        output.write(Encoded.of(documents, dtype))


def _check(output: _Output, request: PreprocessRequest) -> None:
    """Once all of a key's rows are read, stop if it gave no documents or does not fit the tokenizer."""
    if not output.census.documents:
        template = output.options.template
        raise DataError(
            f'no documents: "{template or output.options.field}" is empty, or gives no tokens, in every '
            f"row of {', '.join(request.inputs[:3])}.{describe_fields(output.files[0], output.options)} "
            f"Set {'--template' if template else '--json-keys'}."
        )
    _refuse(request.limits.complaints(output.census))
    if output.unsplit:
        output.warn(unsplit(output.unsplit, as_flag)[1])


def _refuse(complaints: list[str]) -> None:
    if complaints:
        raise DataError("\n".join(complaints))


def _worker(request: PreprocessRequest, options: Sequence[ReadOptions]) -> Callable[[_KeyedBlock], _Done]:
    """The function that the workers run on each piece."""
    normalize = None
    if request.normalize in ("nfc", "ftfy"):
        from corpus_ops.text.normalize import fix_text, nfc

        normalize = nfc if request.normalize == "nfc" else fix_text

    def work(piece: _KeyedBlock) -> _Done:
        rows = parse_block(piece.block, options[piece.key])
        texts = list(map(normalize, rows.texts)) if normalize else rows.texts
        encoded = request.encoder.encode(texts)
        one_group = np.zeros(len(texts), np.intp)
        census = request.census.take(texts, encoded, one_group).get(0, Census())
        block = piece.block
        return _Done(
            piece.key, piece.file, block.position, rows.notes, encoded, census, block.first, rows.numbers
        )

    return work


def _pieces(key: int, files: Sequence[SourceFile], options: ReadOptions) -> Iterator[_KeyedBlock]:
    for number, file in enumerate(files):
        for block in read_blocks(Path(file.url), shown_name(file), options):
            yield _KeyedBlock(key, number, block)


def _in_row_order(streams: Sequence[Iterator[_KeyedBlock]]) -> Iterator[_KeyedBlock]:
    """Merge the keys' pieces by row, so that few documents wait for their partners and a wrong key fails at once."""
    return heapq.merge(*streams, key=lambda piece: (piece.file, piece.block.first))


class _Progress:
    """Prints a line of progress now and then."""

    def __init__(self, total: int, say: Callable[[str], None]) -> None:
        self._total, self._say = total, say
        self._start = self._shown = time.monotonic()

    def show(self, done: int) -> None:
        now = time.monotonic()
        if now - self._shown >= _PROGRESS_SECONDS and 0 < done <= self._total:
            self._shown = now
            speed = done / (now - self._start)
            self._say(
                f"{done / self._total:4.0%} of {show_size(self._total)}, {show_size(speed)}/s, "
                f"{show_duration((self._total - done) / speed)} left"
            )
