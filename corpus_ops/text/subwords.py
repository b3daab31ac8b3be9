"""Any tokenizer.json but WordPiece, with long texts encoded in pieces.

The library needs over ten times a text's size in memory, but a careless cut changes ids. So a cut is
made only at the end of a word, and only where the tokenizer shows that the text after it leaves the ids
before it alone. The next piece is then encoded with some of the text before it, whose ids are discarded,
so that it does not get the prefix that many tokenizers put at the start of a text.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import orjson
from numpy.typing import NDArray

from corpus_ops.text.tokenizer import TokenizerSpec, compiled

_LONG = 1 << 21
_PIECE = 1 << 18
_CONTEXT = 512
_TRIES = 16
_BEFORE_SPACE = re.compile(r"\S(?=\s)")
_BEFORE_SIGN = re.compile(r"[^\W_](?=[^\w'])")


class Subwords:
    def __init__(self, spec: TokenizerSpec) -> None:
        self._dtype = np.dtype(spec.facts.dtype)
        self._specials_are_text = spec.facts.special_tokens == "text"
        hide = self._specials_are_text and spec.facts.kind in ("unigram", "wordlevel")
        self._tokenizer = compiled(_without_specials(spec.json) if hide else spec.json)
        # This splitter counts from the start of the text, so that no cut is safe.
        self._cuttable = b'"type":"FixedLength"' not in spec.json

    def encode(self, documents: Iterable[list[str]]) -> tuple[NDArray[np.integer], NDArray[np.int64]]:
        """The ids of all the documents' sentences, back to back, and the length of each sentence."""
        parts = [
            np.concatenate(list(self._pieces(text)))
            if len(text) > _LONG and self._cuttable
            else self._ids(text)
            for sentences in documents
            for text in sentences
        ]
        lengths = np.fromiter(map(len, parts), np.int64, len(parts))
        return np.concatenate(parts or [np.zeros(0, self._dtype)]), lengths

    def _ids(self, text: str) -> NDArray[np.integer]:
        encoding = self._tokenizer.encode(
            text, add_special_tokens=False, encode_special_tokens=self._specials_are_text
        )
        return np.from_dlpack(encoding.ids_dlpack).astype(self._dtype)

    def _pieces(self, text: str) -> Iterator[NDArray[np.integer]]:
        start, discard, search = 0, 0, _PIECE
        while ends := _word_ends(text, search):
            search = ends[-1] + _PIECE
            for cut in ends:
                before = self._ids(text[cut - _CONTEXT : cut])
                across = self._ids(text[cut - _CONTEXT : cut + _CONTEXT])
                if len(before) and np.array_equal(before, across[: len(before)]):
                    yield self._ids(text[start:cut])[discard:]
                    start, discard = cut - _CONTEXT, len(before)
                    break
        yield self._ids(text[start:])[discard:]


def _word_ends(text: str, start: int) -> list[int]:
    """The next few places to try: before spaces, or in text that has none, before punctuation."""
    spaces = [match.end() for match in islice(_BEFORE_SPACE.finditer(text, start, start + _PIECE), _TRIES)]
    return spaces or [match.end() for match in islice(_BEFORE_SIGN.finditer(text, start), _TRIES)]


def _without_specials(json: bytes) -> bytes:
    """Special tokens renamed so that no text spells them: these models find them in their vocabulary."""
    found = orjson.loads(json)
    model = found["model"]
    names = {}
    for token in found.get("added_tokens") or ():
        if token["special"]:
            names[token["content"]] = hidden = f"\0 ▁{token['id']}\uffff"
            token["content"] = hidden
            token["normalized"] = False
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(word, word): number for word, number in model["vocab"].items()}
        model["unk_token"] = names.get(model.get("unk_token"), model.get("unk_token"))
    else:
        for entry in model["vocab"]:
            entry[0] = names.get(entry[0], entry[0])
    return orjson.dumps(found)
