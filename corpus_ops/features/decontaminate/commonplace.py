"""Runs of words that any page may hold: counting, alphabets, calendars, and what `pii` writes for addresses.

Each word of such a sequence has a rank, such as 3 for "3", "c" and "March". A run is commonplace if few of its
words lack a rank, and the ranks mostly go one way. The numbers of a sum or of a puzzle do not.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from corpus_ops.features.decontaminate.words import Hashes, Numbers, WordStretch, stretches
from corpus_ops.steps import pii

_NUMBERS = 10_000
_SEQUENCES = (
    "a b c d e f g h i j k l m n o p q r s t u v w x y z",
    "α β γ δ ε ζ η θ ι κ λ μ ν ξ ο π ρ σ τ υ φ χ ψ ω",
    "а б в г д е ё ж з и й к л м н о п р с т у ф х ц ч ш щ ъ ы ь э ю я",
    "一 二 三 四 五 六 七 八 九 十",
    "01 02 03 04 05 06 07 08 09",
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty",
    "january february march april may june july august september october november december",
    "jan feb mar apr may jun jul aug sep oct nov dec",
    "monday tuesday wednesday thursday friday saturday sunday",
    "mon tue wed thu fri sat sun",
)
_PLACEHOLDERS = (pii.EMAIL, pii.IPV4, pii.IPV6, pii.PHONE, pii.SECRET)


class Ranks:
    """The ranks of one stretch's words. A word without one has NaN."""

    def __init__(self, words: WordStretch) -> None:
        known, ranks = _known_words()
        hashes = words.runs(1)
        places = np.minimum(np.searchsorted(known, hashes), len(known) - 1)
        self._ranks = np.where(known[places] == hashes, ranks[places], np.nan)
        self._is_placeholder = np.zeros(len(hashes), np.bool_)
        for length, placeholder in _placeholders():
            starts = np.flatnonzero(words.runs(length) == placeholder)
            self._is_placeholder[starts[:, None] + np.arange(length)] = True
        self._ranks[self._is_placeholder] = 0

    def are_commonplace(self, starts: Numbers, lengths: Numbers, *, whole: bool) -> NDArray[np.bool_]:
        """A run that is a `whole` item needs only one word of its own, as in "Add 1 2 3 4 5 6 7"."""
        ends = starts + lengths
        allowed = lengths // 4
        if whole:
            allowed = np.where(_count(self._is_placeholder, starts, ends) > 0, allowed, 0)
        found: NDArray[np.bool_] = _count(np.isnan(self._ranks), starts, ends) <= allowed
        if found.any():
            found[found] = self._are_regular(starts[found], ends[found])
        return found

    def _are_regular(self, starts: Numbers, ends: Numbers) -> NDArray[np.bool_]:
        # There are so few runs of zeros and ones that they match by chance.
        regular: NDArray[np.bool_] = _count(self._ranks > 1, starts, ends) == 0
        # Two sequences may take turns, as in "a 1 b 2 c 3".
        for distance in (1, 2):
            steps = np.append(self._ranks[distance:] - self._ranks[:-distance], [np.nan] * distance)
            last = np.maximum(ends - distance, starts)
            ups, downs = _count(steps > 0, starts, last), _count(steps < 0, starts, last)
            # One step in five may go the other way, as at the end of a month.
            regular |= 5 * np.minimum(ups, downs) <= _count(~np.isnan(steps), starts, last)
        return regular


def _count(flags: NDArray[np.bool_], starts: Numbers, ends: Numbers) -> Numbers:
    sums = np.concatenate([[0], np.cumsum(flags)])
    counts: Numbers = sums[ends] - sums[starts]
    return counts


@cache
def _known_words() -> tuple[Hashes, NDArray[np.float64]]:
    """The sorted hashes of the words that have a rank, and those ranks."""
    ranks = {str(number): number for number in range(_NUMBERS)} | {"00": 0, "000": 0}
    for sequence in _SEQUENCES:
        ranks |= {word: rank for rank, word in enumerate(sequence.split(), 1)}
    hashes = np.concatenate([words.runs(1)[words.seen :] for words in stretches(list(ranks), 1)])
    order = np.argsort(hashes)
    return hashes[order], np.array(list(ranks.values()), np.float64)[order]


@cache
def _placeholders() -> list[tuple[int, np.uint64]]:
    """Each one's number of words, and their hash."""
    found = []
    for placeholder in _PLACEHOLDERS:
        (words,) = stretches([placeholder], 1)
        found.append((len(words.owners), words.runs(len(words.owners))[0]))
    return found
