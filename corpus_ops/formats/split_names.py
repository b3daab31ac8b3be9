"""Whether the names of files show that training data and held-out data lie among them.

A word such as "test" may also be in a name by chance. So a file of rows always counts, but files that are one
document each, such as articles or source code, count only if at least half of them are named for a split.
"""

import re
from collections.abc import Iterable

from corpus_ops.formats.names import CSV_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES, suffix_of

_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<validation>val|valid|validation|dev|eval|h[oe]ld-?out)|(?P<test>test(?:ing)?))"
    r"(?:set)?(?![a-z])",
    re.IGNORECASE,
)
_ANOTHER_WORD = re.compile(r"[-_ ][a-z]{3}|\.(com|org|net|io|to)\b", re.IGNORECASE)
# A file that is called nothing but a held-out split, such as validation.jsonl or test-00001-of-00002.parquet.
_ONLY_HELD_OUT = re.compile(r"(?:val|valid|validation|test|h[oe]ld-?out)(?:[-_.]?\d+|-of)*\.", re.IGNORECASE)
_ROW_SUFFIXES = (*JSON_SUFFIXES, *CSV_SUFFIXES, *TABLE_SUFFIXES, "tar", "tgz", "zip", "dat", "warc", "wet")


class SplitNames:
    """Collects the splits that paths are named for. It holds no list of paths, since an archive may have millions."""

    def __init__(self) -> None:
        # For each split, a glob for the first file of rows and the first single document that is named for it.
        self._of_rows: dict[str, str] = {}
        self._of_documents: dict[str, str] = {}
        self._documents = self._named_documents = 0
        self._outright: set[str] = set()  # The splits whose word ends some name, as in c4-dev.json.
        # A folder such as training_data/ may hold several splits, so the innermost names are compared too.
        self._innermost: dict[str, str] = {}
        self._perhaps_innermost: dict[str, str] = {}  # for names such as train/test-cases.jsonl
        self._unnamed = ""  # the first file of rows that is named for no split
        self._held_out = ""  # the first that is called nothing but a held-out split

    def add(self, path: str) -> None:
        has_rows = suffix_of(path) in _ROW_SUFFIXES
        if not has_rows:
            self._documents += 1
        words = _split_words(path)
        if not words:
            if has_rows:
                self._unnamed = self._unnamed or path
            return
        if has_rows:
            if _ONLY_HELD_OUT.match(path.rpartition("/")[2]):
                self._held_out = self._held_out or path
            self._add_innermost(path, words)
        word = words[0]
        split = str(word.lastgroup)
        glob = path[: word.end()] + "*"
        if has_rows:
            self._of_rows.setdefault(split, glob)
        else:
            self._of_documents.setdefault(split, glob)
            self._named_documents += 1
        if not _ANOTHER_WORD.match(path, word.end()):
            self._outright.add(split)

    def mixed(self) -> str | None:
        """A text such as "train (train*) and test (test*)" if the paths are named for several splits, or else None."""
        globs = self._of_rows
        if 2 * self._named_documents >= self._documents:
            globs = self._of_documents | self._of_rows
        # Without a train file, dev-notes.jsonl and test-reports.jsonl are more likely subjects than splits.
        if len(globs) > 1 and ("train" in globs or self._outright.issuperset(globs)):
            return _listed(globs)
        if len(self._innermost) > 1:
            return _listed(self._innermost)
        if len(self._perhaps_innermost) > 1 and "train" in self._perhaps_innermost:
            return _listed(self._perhaps_innermost)
        if self._held_out and self._unnamed:
            return f"a held-out split ({self._held_out}) and none ({self._unnamed})"
        return None

    def _add_innermost(self, path: str, words: list[re.Match[str]]) -> None:
        clear = [
            word for word in words if word.lastgroup == "train" or not _ANOTHER_WORD.match(path, word.end())
        ]
        if clear:
            self._innermost.setdefault(str(clear[-1].lastgroup), path[: clear[-1].end()] + "*")
        if len(words) > 1:
            self._perhaps_innermost.setdefault(str(words[-1].lastgroup), path[: words[-1].end()] + "*")


def _listed(globs: dict[str, str]) -> str:
    return " and ".join(f"{split} ({globs[split]})" for split in _SPLIT.groupindex if split in globs)


def mixed_splits(paths: Iterable[str]) -> str | None:
    names = SplitNames()
    for path in paths:
        names.add(path)
    return names.mixed()


def _split_words(path: str) -> list[re.Match[str]]:
    """The split's word in each segment that names exactly one split. So train_test_split/ does not count."""
    if not _SPLIT.search(path):
        return []
    found = []
    for name in re.finditer(r"[^/]+", path):
        words = {word.lastgroup: word for word in _SPLIT.finditer(path, name.start(), name.end())}
        if len(words) == 1:
            found.append(words.popitem()[1])
    return found
