"""Punkt's sentence boundaries, exactly as NLTK 3.10.4 places them, at a fraction of the cost.

Punkt judges each candidate end by a little context: the word before it and the word after. Most words
end a sentence whatever follows, and the other contexts repeat, so nearly every verdict is remembered.
"""

import functools
import re
from collections.abc import Iterator

import orjson
import regex  # type: ignore[import-untyped]

from corpus_ops.text.punkt import load_punkt

__all__ = ["Splitter", "load_punkt"]

# NLTK matches with the `regex` package, for which U+001C to U+001F are not spaces, as they are for `re`.
_SPACES = "\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_SPACE, _SOLID = f"[{_SPACES}]", f"[^{_SPACES}]"
_CLOSERS = "\"')]}‘’“”«»"
_SIGN = f"[{re.escape(_CLOSERS + '({[;*:@?!')}]"
_DASH_OR_DOTS = rf"--+|\.\.+|(?:\.{_SPACE}){{2,}}\."
_WORD_END = f"{_SPACE}|$|{_SIGN}|{_DASH_OR_DOTS}"
_NEVER_FIRST = re.escape('("`{[:;&#*@)}]-,')

_CANDIDATE = re.compile(f"[.?!](?=({_SIGN}|{_SPACE}++({_SOLID}+)))")
# Megatron's --keep-newlines. The look behind changes no match; it keeps a long word from taking square time.
_GREEDY_CANDIDATE = re.compile(f"(?<!{_SOLID}){_SOLID}*[.?!]{_SPACE}*+(?=({_SIGN}|({_SOLID}+)))")
_TOKEN = re.compile(
    f"{_DASH_OR_DOTS}|(?![{_NEVER_FIRST}]){_SOLID}+?(?={_WORD_END}|,(?:{_WORD_END}))|{_SOLID}"
)
_TO_LAST_BREAK = re.compile(r".*[\t-\r]", re.DOTALL)
_CLOSING = re.compile(f"[{re.escape(_CLOSERS)}]+?(?:{_SPACE}+|(?=--)|$)", re.MULTILINE)
# These two need `regex`'s own idea of letters and digits.
_NUMBER = regex.compile(r"-?[.,]?\d[\d,.-]*")
_INITIAL = regex.compile(r"[^\W\d]\.")

# Bits of a word's orthographic context: the case that it was seen in, and where in a sentence.
_UPPER, _UPPER_INSIDE = 0b0001110, 0b0000100
_LOWER, _LOWER_FIRST = 0b1110000, 0b0010000

_REMEMBERED = 1 << 16
_LONGEST_REMEMBERED = 80


class Splitter:
    def __init__(self, punkt: bytes, *, keep_newlines: bool = False) -> None:
        parameters = orjson.loads(punkt)
        self._abbreviations = set(parameters["abbreviations"])
        self._collocations = set(map(tuple, parameters["collocations"]))
        self._collocation_heads = {first for first, _ in self._collocations}
        self._starters = set(parameters["starters"])
        self._contexts: dict[str, int] = parameters["contexts"]
        self._keep_newlines = keep_newlines
        self._final_words: set[str] = set()
        self._remembered = functools.lru_cache(maxsize=_REMEMBERED)(self._has_break)

    def split(self, text: str) -> list[str]:
        ends = self._ends(text)
        stops = [*(match.end() for match in ends), len(text.rstrip())]
        sentences = []
        start = 0
        for match, stop, next_stop in zip(ends, stops, stops[1:], strict=False):
            following = max(match.start(2), stop)
            # Closing quotes and brackets belong to the sentence before them.
            if text[following] in _CLOSERS and (closing := _CLOSING.match(text, following, next_stop)):
                stop, following = following + len(closing[0].rstrip()), closing.end()
            if start < stop:
                sentences.append(text[start:stop])
            start = following
        if start < stops[-1]:
            sentences.append(text[start : stops[-1]])
        return sentences

    def _ends(self, text: str) -> list[re.Match[str]]:
        """The candidates that end a sentence. Of several in one word, only the last is considered."""
        # A line of these four holds no token for NLTK, so that even a final word may have none after it.
        plain = not (self._keep_newlines or any(separator in text for separator in "\x1c\x1d\x1e\x1f"))
        final_words = self._final_words if plain else set()
        ends = []
        previous, final = None, False
        word = stop = 0  # the previous candidate's word, without the candidate itself
        for match in (_GREEDY_CANDIDATE if self._keep_newlines else _CANDIDATE).finditer(text):
            at = match.start()
            space = text.rfind(" ", stop, at)
            is_final = space > stop and text[space + 1 : at + 1] in final_words
            if not is_final and (line := _TO_LAST_BREAK.match(text, max(space, stop), at)):
                space = line.end() - 1
            start = space + 1 if space > stop else word
            if previous and stop <= start and (final or self._judge(text, word, previous, plain)):
                ends.append(previous)
            previous, final, word, stop = match, is_final, start, at
        if previous and (final or self._judge(text, word, previous, plain)):
            ends.append(previous)
        return ends

    def _judge(self, text: str, start: int, match: re.Match[str], plain: bool) -> bool:
        word = text[start : match.end()]
        if plain and word in self._final_words:
            return True
        context = word + match[1]
        return (
            self._remembered(word, match[1])
            if len(context) < _LONGEST_REMEMBERED
            else self._has_break(word, match[1])
        )

    def _has_break(self, word: str, after: str) -> bool:
        token = None
        for following in _tokens(word + after):
            if token and token[-1] in ".?!" and self._breaks(token, following):
                self._note_if_final(word)
                return True
            token = following
        return False

    def _note_if_final(self, word: str) -> None:
        """Remember a word that ends a sentence whatever comes after it."""
        if len(word) > _LONGEST_REMEMBERED or not word.isprintable() or " " in word:
            return
        last = _TOKEN.findall(word)[-1]
        kind = _without_period(_kind(last))
        in_doubt = kind in self._collocation_heads or kind == "##number##" or _INITIAL.fullmatch(last)
        if self._is_end(last) and not in_doubt:
            if len(self._final_words) >= _REMEMBERED:
                self._final_words.clear()
            self._final_words.add(word)

    def _is_end(self, token: str) -> bool:
        """Punkt's first pass, which looks at the token alone."""
        if token in (".", "?", "!"):
            return True
        if token[-1] != "." or token.endswith(".."):
            return False
        stem = token[:-1].lower()
        return stem not in self._abbreviations and stem.rpartition("-")[2] not in self._abbreviations

    def _breaks(self, token: str, following: str) -> bool:
        """Punkt's second pass, in which the next token may overturn the first."""
        is_end = self._is_end(token)
        if token[-1] != ".":
            return is_end
        kind = _without_period(_kind(token))
        next_kind = _without_period(_kind(following)) if self._is_end(following) else _kind(following)
        if (kind, next_kind) in self._collocations:
            return False
        is_initial = _INITIAL.fullmatch(token)
        seen = self._contexts.get(next_kind, 0)
        upper = following[0].isupper()
        if not is_end:
            shortened = not token.endswith("..") or not token.strip(".")
            starts = next_kind in self._starters or (seen & _LOWER and not seen & _UPPER_INSIDE)
            return bool(shortened and not is_initial and upper and starts)
        if not is_initial and kind != "##number##":
            return True
        if following in (";", ":", ",", ".", "!", "?"):
            return False
        if following[0].islower() and (seen & _UPPER or not seen & _LOWER_FIRST):
            return False
        return not (is_initial and upper and not seen & _LOWER)


def _tokens(context: str) -> Iterator[str]:
    for line in context.split("\n"):
        if line.strip():
            yield from _TOKEN.findall(line)


def _kind(token: str) -> str:
    lower = token.lower()
    return lower if lower[0].isalpha() or not _NUMBER.fullmatch(lower) else "##number##"


def _without_period(kind: str) -> str:
    return kind[:-1] if len(kind) > 1 and kind[-1] == "." else kind
