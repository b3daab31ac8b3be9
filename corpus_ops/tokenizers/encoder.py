"""Turning texts into the token arrays of a Megatron dataset, with their BOS and EOD, and perhaps by sentence."""

import importlib.util
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from corpus_ops.errors import RecipeError
from corpus_ops.text.compile_cache import cache_folder
from corpus_ops.tokenizers.encoded import Encoded
from corpus_ops.tokenizers.engines import decoder_for, engine_for
from corpus_ops.tokenizers.engines.fast.layout import Texts
from corpus_ops.tokenizers.tokenizer import TokenizerSpec

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_ops.tokenizers.engines.fast.engine import Fast
    from corpus_ops.tokenizers.engines.fast.sentences import FastSplitter

# Bytes of compressed input, from which the fast engine gains more time than it takes to set up.
# Most of that time goes on importing numba.
_WORTH_IT = 30_000_000
# The fast engine is used only with this much memory for each worker, and this much in all for compiling it.
_ROOM = 120_000_000
_ROOM_TO_COMPILE = 800_000_000


class Encoder:
    """Encodes batches of texts. It uses no threads, so it can be made once and then forked.

    With `punkt` a sequence is a sentence, otherwise a whole text. BOS joins a document's first sequence
    and EOD its last. With `keep_empty`, a text without tokens is written as just those two, or as a
    document of no sequences. With `marks_once`, a BOS or EOD that is matched in the text at its place is
    not written a second time.
    """

    def __init__(
        self,
        spec: TokenizerSpec,
        *,
        punkt: bytes | None = None,
        append_eod: bool,
        prepend_bos: bool = False,
        keep_newlines: bool = False,
        keep_empty: bool = False,
        cjk_stops: bool = False,
        marks_once: bool = False,
    ) -> None:
        facts = spec.facts
        if (append_eod and facts.eod_id is None) or (prepend_bos and facts.bos_id is None):
            raise RecipeError("the tokenizer was loaded without the EOD or BOS token that is asked for.")
        self._bos = np.array([facts.bos_id] if prepend_bos else [], facts.dtype)
        self._eod = np.array([facts.eod_id] if append_eod else [], facts.dtype)
        self.marks: list[int] = [*self._bos.tolist(), *self._eod.tolist()]  # The ids added to each document.
        # With `marks_once`, these spellings of the BOS and EOD are taken off a text's start and end.
        self._bos_text = self._eod_text = ""
        if marks_once and facts.special_tokens == "match":
            if prepend_bos:
                self._bos_text = decoder_for(spec).token(self.marks[0])
            if append_eod:
                self._eod_text = facts.eod_token or ""
        self._keep_empty = keep_empty
        self._spec = spec
        self._engine = engine_for(spec)
        self._fast: Fast | None = None
        self._fast_splitter: FastSplitter | None = None
        self._expected = 0.0
        self._splitter = None
        if punkt is not None:
            from corpus_ops.text.sentences import Splitter

            self._splitter = Splitter(punkt, keep_newlines=keep_newlines, cjk_stops=cjk_stops)

    def expect(self, size: float, *, workers: int, memory: int, say: Callable[[str], None]) -> None:
        """Announce `size` bytes of input, so that the fast engine is set up once that pays. Call this before forking.

        It changes the speed, and never the ids.
        """
        if memory < max(workers * _ROOM, _ROOM_TO_COMPILE):
            return
        before = self._expected
        self._expected += size
        if before < _WORTH_IT <= self._expected:
            self._speed_up(say)

    def _speed_up(self, say: Callable[[str], None]) -> None:
        """Set up the fast engine, if it covers this tokenizer and can be compiled here."""
        slowly = "tokenizing more slowly, without compiled code"
        if not importlib.util.find_spec("numba"):
            say(f"{slowly}: numba is not installed.")
            return
        if not cache_folder(Path(__file__).parent / "engines" / "fast"):
            say(f"{slowly}, which cannot be kept. Set NUMBA_CACHE_DIR to a folder that can be written.")
            return
        from corpus_ops.text.jit import announcing
        from corpus_ops.tokenizers.engines.fast.engine import fast_engine
        from corpus_ops.tokenizers.engines.fast.sentences import FastSplitter

        with announcing(say):
            self._fast = fast_engine(self._spec, self._engine)
            if self._fast and self._splitter and not self._splitter.keeps_newlines:
                self._fast_splitter = FastSplitter(self._splitter)

    def encode(self, texts: "list[str] | pa.LargeStringArray") -> Encoded:
        if self._bos_text or self._eod_text:
            strings = texts if isinstance(texts, list) else texts.to_pylist()
            texts = [self._without_marks(text) for text in strings]
        tokens, lengths, counts, unsplit = self._sequences(texts)
        bounds = np.cumsum([0, *counts])
        # A sentence that gives no tokens is no sequence.
        sizes = _sums(lengths, bounds)
        sequences = _sums(lengths > 0, bounds)
        lengths = lengths[lengths > 0]
        skipped = [] if self._keep_empty else np.flatnonzero(sizes == 0).tolist()
        if skipped:
            sizes, sequences = sizes[sizes > 0], sequences[sizes > 0]
        if self.marks:
            tokens = self._marked(tokens, sizes)
            if not sequences.all():  # An empty document needs a sequence to hold its marks.
                lengths = np.insert(lengths, sequences.cumsum()[sequences == 0], 0)
                sequences = np.maximum(sequences, 1)
            ends = sequences.cumsum()
            lengths[ends - sequences] += len(self._bos)
            lengths[ends - 1] += len(self._eod)
            sizes += len(self.marks)
        return Encoded(tokens, lengths.astype(np.int32), sequences, sizes, skipped, unsplit)

    def _without_marks(self, text: str) -> str:
        """The text without a BOS at its start, and without any EODs at its end."""
        text = text.removeprefix(self._bos_text)
        end = len(text.rstrip())
        if not self._eod_text or not text.endswith(self._eod_text, 0, end):
            return text
        while text.endswith(self._eod_text, 0, end):
            end -= len(self._eod_text)
        return text[:end]

    def _sequences(
        self, texts: "list[str] | pa.LargeStringArray"
    ) -> tuple[NDArray[np.integer], NDArray[np.int64], list[int], int]:
        """The ids, each sequence's length, each text's number of sequences, and the count for `Encoded.unsplit`."""
        if self._fast and (self._fast_splitter or not self._splitter):
            packed = Texts.of(map(str.encode, texts)) if isinstance(texts, list) else Texts.of_arrow(texts)
            if not self._fast_splitter:
                ids, lengths = self._fast.encode(packed)
                return ids, lengths, [1] * len(texts), 0
            sentences, sentence_counts, missed = self._fast_splitter.split(packed)
            ids, lengths = self._fast.encode(sentences)
            return ids, lengths, sentence_counts.tolist(), missed

        counts = []
        unsplit = []

        def documents() -> Iterator[list[str]]:
            """Each text's sentences. It is a generator, so that only one text's sentences are held at a time."""
            strings = texts if isinstance(texts, list) else texts.to_numpy(zero_copy_only=False)
            for text in strings:
                sentences = self._splitter.split(text) if self._splitter else [text]
                counts.append(len(sentences))
                if self._splitter:
                    unsplit.append(self._splitter.missed_most(text, len(sentences)))
                yield sentences

        if self._fast:
            all_sentences = chain.from_iterable(documents())
            ids, lengths = self._fast.encode(Texts.of(map(str.encode, all_sentences)))
        else:
            ids, lengths = self._engine.encode(documents())
        return ids, lengths, counts, sum(unsplit)

    def _marked(self, tokens: NDArray[np.integer], sizes: NDArray[np.int64]) -> NDArray[np.integer]:
        """The tokens with the BOS before each document and the EOD after it."""
        parts = [tokens[:0]]
        start = 0
        for end in sizes.cumsum().tolist():
            parts += (self._bos, tokens[start:end], self._eod)
            start = end
        return np.concatenate(parts)


def _sums(values: NDArray[np.int64 | np.bool], bounds: NDArray[np.int64]) -> NDArray[np.int64]:
    """The sum of the values between each two bounds. Unlike `reduceat`, it gives 0 for an empty stretch."""
    totals = np.zeros(len(values) + 1, np.int64)
    values.cumsum(out=totals[1:])
    return totals[bounds[1:]] - totals[bounds[:-1]]
