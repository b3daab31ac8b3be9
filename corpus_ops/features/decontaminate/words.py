"""Texts as runs of hashed words, in numpy.

Two tables by code point say where words start, and what each character adds to its word's hash: the
polynomial of its folded form. So case, ligatures and composed accents cost no pass of their own.
The hash of a run of words is a second polynomial, which one running sum gives for any length.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus_ops.text.minhash import mix

Hashes = NDArray[np.uint64]
Numbers = NDArray[np.intp]

_PIECE = 1 << 16  # characters at a time
_WIDEST = 4  # characters in a folded form
_BASE = 0x9E3779B97F4A7C15

# A character starts a word if it needs a bit (the high four) that the one before does not offer (the low four).
_SPACE, _LETTER, _HIRAGANA, _KATAKANA, _ALONE = 0x00, 0x11, 0x22, 0x44, 0xF0
# Thai, Lao, Khmer and Myanmar spell words without spaces. Their vowel signs cut them into rough syllables.
_OPENING, _MIDDLE, _CLOSING = 0xF8, 0x88, 0x00
_ATTACHED = 0xFF  # an accent or an invisible character, which leaves its neighbours as they were
_SCRIPTS = (
    (re.compile("[\u30fc]"), _ATTACHED),
    (re.compile("[\u3040-\u309f]"), _HIRAGANA),
    (re.compile("[\u30a0-\u30ff\u31f0-\u31ff]"), _KATAKANA),
    (re.compile("[\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"), _ALONE),
    (re.compile("[\u0e40-\u0e44\u0ec0-\u0ec4]"), _OPENING),
    (
        re.compile("[\u0e30-\u0e3a\u0e47-\u0e4e\u0eb0-\u0ebc\u0ec8-\u0ece\u102b-\u103e\u17b6-\u17d1]"),
        _CLOSING,
    ),
    (re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17d1]"), _MIDDLE),
)
_INVISIBLE = re.compile("[\u034f\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
# A word of its own between two texts, so that an accent at the start of one is not added to the other.
_BETWEEN = "\u53e3"

# These tables by code point are filled as characters are met, since all of Unicode would take seconds.
_UNMET = 0xFE
_kinds = np.full(0x110000, _UNMET, np.uint8)
_values = np.zeros(0x110000, np.uint64)
_widths = np.zeros(0x110000, np.uint8)


class WordStretch(NamedTuple):
    """A stretch of words. The first `seen` are the last of the stretch before."""

    sums: Hashes
    owners: Numbers  # each word's text, ascending
    seen: int

    def runs(self, length: int) -> Hashes:
        """The hash of `length` words from each place on, even where they reach into the next text."""
        found = self.sums[length:] - self.sums[:-length]
        found *= _powers()[1][: len(found)]
        return found

    def runs_at(self, starts: Numbers, length: int | Numbers) -> Hashes:
        found: Hashes = self.sums[starts + length] - self.sums[starts]
        found *= _powers()[1][starts]
        return found

    def fitting(self, starts: Numbers, length: int) -> Numbers:
        """The starts of runs that lie in one text, and that no earlier stretch had."""
        starts = starts[(starts + length > self.seen) & (starts + length <= len(self.owners))]
        return starts.compress(self.owners[starts] == self.owners[starts + length - 1])


def stretches(texts: Sequence[str], longest: int) -> Iterator[WordStretch]:
    """The words of all the texts. Stretches overlap, so that each run of up to `longest` lies whole in one."""
    hashes, owners = np.zeros(0, np.uint64), np.zeros(0, np.intp)
    for first, end in _groups(texts):
        for more, theirs in _words(texts[first:end]):
            overlap = max(0, len(hashes) - longest)
            hashes = np.concatenate([hashes[overlap:], more])
            owners = np.concatenate([owners[overlap:], theirs + first])
            sums = np.zeros(len(hashes) + 1, np.uint64)
            np.cumsum(hashes * _powers()[0][: len(hashes)], out=sums[1:])
            yield WordStretch(sums, owners, len(hashes) - len(more))


def _groups(texts: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Ranges of texts that fit in a piece together. A long text is a range of its own."""
    first = size = 0
    for number, text in enumerate(texts):
        if size and size + len(text) > _PIECE:
            yield first, number
            first, size = number, 0
        size += len(text) + 1
    yield first, len(texts)


def _words(texts: Sequence[str]) -> Iterator[tuple[Hashes, Numbers]]:
    """The hashes of the words, and each word's text, a piece at a time. `texts` is one of `_groups`."""
    text = _BETWEEN.join(texts)
    joints = np.cumsum([len(each) + 1 for each in texts[:-1]], dtype=np.intp) - 1
    at = 0
    while at < len(text):
        hashes, starts = _hash(text[at : at + _PIECE])
        if at + _PIECE < len(text) and len(starts) and starts[-1]:
            # The last word may go on, so the next piece starts with it.
            hashes = hashes[:-1]
            at += int(starts[-1])
        else:
            at += _PIECE
        between = np.searchsorted(starts, joints)
        counts = np.diff(between, prepend=-1, append=len(hashes)) - 1
        yield np.delete(hashes, between), np.repeat(np.arange(len(texts)), counts)


def _hash(piece: str) -> tuple[Hashes, Numbers]:
    """The hash of each word of the piece, and the character at which it starts."""
    points = np.frombuffer(piece.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.intp)
    kinds = _kinds.take(points)
    if (kinds == _UNMET).any():
        for point in np.unique(points[kinds == _UNMET]).tolist():
            _fill_tables(point)
        kinds = _kinds.take(points)
    if (kinds == _ATTACHED).any():
        bases = np.flatnonzero(kinds != _ATTACHED)
        starts = bases[_starts(kinds[bases])]
    else:
        starts = _starts(kinds)
    powers, inverses = _powers()
    terms = _values.take(points)
    widths = _widths.take(points)
    if (widths == 1).all():
        terms *= powers[: len(terms)]
        firsts = starts
    else:
        # Some characters fold to several or to none, so places are counted in the folded text.
        places = np.cumsum(widths, dtype=np.intp) - widths
        terms *= powers.take(places)
        firsts = places.take(starts)
    # Spaces and punctuation add nothing, so a word's sum may run up to the next start.
    hashes = mix(np.add.reduceat(terms, starts) * inverses.take(firsts))
    hashes ^= hashes >> 32
    return hashes, starts


def _fill_tables(point: int) -> None:
    kind, folded = _classify(chr(point))
    _values[point] = sum(ord(each) * _BASE**place for place, each in enumerate(folded)) % 2**64
    _widths[point] = len(folded)
    _kinds[point] = kind


def _starts(kinds: NDArray[np.uint8]) -> Numbers:
    needs = kinds >> 4
    needs[1:] &= ~kinds[:-1]
    return np.flatnonzero(needs != 0)


def _classify(letter: str) -> tuple[int, str]:
    """The character's kind, and its folded form, which has no case and no composed accents."""
    category = unicodedata.category(letter)
    if letter != "\u200b" and (category in ("Cf", "Me") or _INVISIBLE.match(letter)):
        return _ATTACHED, ""
    if category[0] not in "LMN":
        return _SPACE, "\0"
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", letter).casefold())
    if len(folded) > _WIDEST:
        folded = letter
    else:
        # Turkish has an i with a dot and one without, and other languages' capitals lose the difference.
        folded = folded.replace("\u0131", "i").replace("\u0307", "")
    if not folded:
        return _ATTACHED, ""
    if category != "Nd":
        for script, kind in _SCRIPTS:
            if script.match(folded):
                return kind, folded
    if unicodedata.category(folded[0]).startswith("M"):
        return _ATTACHED, folded
    return _LETTER, folded


@cache
def _powers() -> tuple[Hashes, Hashes]:
    """The powers of the base, and those of its inverse, modulo 2^64."""
    base = np.full(_WIDEST * _PIECE, _BASE, np.uint64)
    inverse = np.full(_WIDEST * _PIECE, pow(_BASE, -1, 2**64), np.uint64)
    base[0] = inverse[0] = 1
    return np.cumprod(base), np.cumprod(inverse)
