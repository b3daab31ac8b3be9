"""Counting the unknown tokens of encoded texts, and the texts that spell out a special token."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from corpus_ops.tokenizers.encoded import Encoded
from corpus_ops.tokenizers.fit import Census

if TYPE_CHECKING:
    import pyarrow as pa

_Texts: TypeAlias = "list[str] | pa.LargeStringArray"

_CHARACTERS_PER_TOKEN = 8  # No tokenizer averages more, outside ASCII.
_OPENING = 3  # the first characters of a special token, by which a text is picked for a closer look


class CensusTaker:
    """Takes the census of encoded batches. `marks` are the ids that the encoder adds to each document."""

    def __init__(self, specials: Iterable[str], unknown_id: int | None, marks: Sequence[int]) -> None:
        self._unknown_id, self._marks = unknown_id, list(marks)
        # A pattern for each first character, since `re` searches much faster for a fixed start.
        self._patterns = []
        self._openings = []  # Arrow compiles a pattern anew for each batch, so these are kept short.
        for start, same in groupby(sorted(set(specials)), lambda token: token[0]):
            tokens = list(same)
            self._patterns.append((start, re.compile(any_of(tokens))))
            self._openings.append(any_of(sorted({token[:_OPENING] for token in tokens})))

    def take(self, texts: _Texts, encoded: Encoded, groups: NDArray[np.intp]) -> dict[int, Census]:
        """The census of each group, given the number of each text's group. Skipped texts are not counted."""
        written = np.delete(np.arange(len(texts)), encoded.skipped)
        groups = groups[written]
        is_spelled = self._have_specials(texts)[written]
        tokens = encoded.sizes - len(self._marks)
        unknown = self._unknown_tokens(encoded)
        for place in np.flatnonzero(unknown).tolist():
            known = tokens[place] - unknown[place]
            unknown[place] = max(unknown[place], _least_lost(str(texts[written[place]]), known))
            tokens[place] = known + unknown[place]
        found = {}
        for group in np.unique(groups).tolist():
            own = groups == group
            spelled = np.flatnonzero(own & is_spelled)
            found[group] = Census(
                documents=int(own.sum()),
                spelled=len(spelled),
                tokens=int(tokens[own].sum()),
                unknown=int(unknown[own].sum()),
                example=self.special_in(str(texts[written[spelled[0]]])) if len(spelled) else "",
            )
        return found

    def special_in(self, text: str) -> str:
        """A special token that the text holds. Empty if there is none."""
        for start, pattern in self._patterns:
            place = text.find(start)
            if place >= 0 and (found := pattern.search(text, place)):
                return found[0]
        return ""

    def _have_specials(self, texts: _Texts) -> NDArray[np.bool]:
        """For each text, whether it holds a special token."""
        if isinstance(texts, list):
            return np.array([bool(self.special_in(text)) for text in texts], bool)
        import pyarrow.compute as pc  # The command `preprocess` gives lists, and need not load Arrow.

        # Decoding every text would take longer than the search, so Arrow first picks the likely ones as they lie.
        found = np.zeros(len(texts), bool)
        for opening in self._openings:
            found |= pc.match_substring_regex(texts, opening).to_numpy(zero_copy_only=False)
        if found.any():
            found[found] = self._have_specials(texts.filter(found).to_pylist())
        return found

    def _unknown_tokens(self, encoded: Encoded) -> NDArray[np.int64]:
        """The number of unknown tokens in each document, without those that are its BOS or EOD."""
        if self._unknown_id is None:
            return np.zeros(len(encoded.sizes), np.int64)
        places = np.flatnonzero(encoded.tokens == self._unknown_id)
        counts = np.diff(np.searchsorted(places, encoded.sizes.cumsum()), prepend=0)
        return counts - self._marks.count(self._unknown_id)


def _least_lost(text: str, known_tokens: int) -> int:
    """How many of the text's characters outside ASCII its known tokens cannot stand for.

    Many models give one unknown token for a whole run of characters, so counting tokens alone hides a lost page.
    """
    outside_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return outside_ascii - _CHARACTERS_PER_TOKEN * known_tokens


def any_of(tokens: list[str]) -> str:
    """A pattern for any of these sorted tokens, as a tree, so that a thousand cost little more than one."""
    if not tokens[0]:
        return ""
    if len(tokens) == 1:
        return re.escape(tokens[0])
    branches = []
    for start, same in groupby(tokens, lambda token: token[0]):
        branches.append(re.escape(start) + any_of([token[1:] for token in same]))
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"
