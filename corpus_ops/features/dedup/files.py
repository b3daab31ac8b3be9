"""The files that only dedup's own stages read: links, scopes, the order of `prefer`, and excerpts."""

from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import orjson
import zstandard
from numpy.typing import NDArray

from corpus_ops.documents.sorts.records import PER_FRAME, Records, join, read_records
from corpus_ops.documents.sorts.sorting import group_starts
from corpus_ops.engine.execute.work import Work
from corpus_ops.engine.store.receipts import File
from corpus_ops.features.dedup.params import ORDER
from corpus_ops.features.dedup.tables import Table, Windows
from corpus_ops.formats import frames
from corpus_ops.text import minhash

SCOPE = np.dtype("<u8")
POSITION = np.dtype("<i8")  # The file `order` has the position of each rank.
# `key` is the later document's rank. The score counts the values that agree.
LINK = np.dtype([("key", "<i8"), ("earlier", "<i8"), ("score", "u1")])
SAME = minhash.PERMUTATIONS  # the score of two equal signatures


def make_links(
    later: NDArray[np.int64], earlier: NDArray[np.int64], score: NDArray[np.uint8] | int
) -> Records:
    links = np.empty(len(later), LINK)
    links["key"], links["earlier"], links["score"] = later, earlier, score
    return links


def distinct_links(blocks: Iterable[Records]) -> Iterator[Records]:
    """From links in the order of their later documents, each pair once, in the order of both."""
    last = np.empty(0, LINK)
    for block in blocks:
        links = join([last, block])
        links = links.take(np.lexsort([links["earlier"], links["key"]]))
        links = links.compress(group_starts(links["key"]) | group_starts(links["earlier"]))
        # The last document's links may go on in the next block.
        done, last = np.split(links, [links["key"].searchsorted(links["key"][-1])])
        yield done
    yield last


def read_order(work: Work, windows: Windows) -> Table | None:
    """The position of each rank, or None if the two are the same."""
    if not work.inputs[ORDER]:
        return None
    positions, done = Table(windows), 0
    for block in read_records(work, work.inputs[ORDER], POSITION):
        positions.write(done, block)
        done += len(block)
    if done != windows.documents:
        raise ValueError(f"{done} documents were ranked, but {windows.documents} were signed")
    return positions


def read_ranks(work: Work, windows: Windows) -> Table:
    """The rank at each position. Only for a recipe with `prefer`."""

    def changes() -> Iterator[tuple[Records, Records]]:
        done = 0
        for positions in read_records(work, work.inputs[ORDER], POSITION):
            yield positions, np.arange(done, done + len(positions))
            done += len(positions)

    ranks = Table(windows)
    ranks.update(np.add, changes())
    return ranks


class ExcerptWriter:
    """Writes the start of each text, with as many to a frame as the digests have."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._waiting: list[str] = []

    def add(self, excerpts: list[str]) -> None:
        self._waiting += excerpts
        while len(self._waiting) >= PER_FRAME:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            # Frames are compressed for speed. Excerpts outlive the text, so they are compressed harder first.
            self._file.write(frames.pack(zstandard.compress(orjson.dumps(self._waiting[:PER_FRAME]), 3)))
            del self._waiting[:PER_FRAME]


def read_excerpts(work: Work, file: File, wanted: set[int]) -> dict[int, str]:
    """The excerpts at some positions within one chunk."""
    found: dict[int, str] = {}
    with work.open(file) as opened:
        for number, frame in enumerate(frames.read_frames(opened, file.size)):
            if here := [position for position in wanted if position // PER_FRAME == number]:
                excerpts = orjson.loads(zstandard.decompress(frames.unpack(frame)))
                found |= {position: excerpts[position % PER_FRAME] for position in here}
            if len(found) == len(wanted):
                break
    return found
