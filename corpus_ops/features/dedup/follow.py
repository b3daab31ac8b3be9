"""Following the links: which documents go, and for which keeper.

A link makes its later document an *offer*, which follows from the fate of the earlier one:

- A copy, which has the same text or signature, is offered the earlier document's keeper and score.
- A similar document is offered that keeper only if the earlier one stays, or is a copy of one that stays.

A document takes an offer as a copy before any other, and then the earliest keeper. Without an offer it stays.
An offer is packed into one number so that the best is the smallest, and the best so far is the document's fate.

The windows are settled in order. A link waits in the bin of its earlier document's window. If it leads out of that
window, its offer then waits in the bin of the later document's. So no window is looked at twice.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from corpus_ops.documents.sorts.records import Records
from corpus_ops.features.dedup.files import LINK, SAME
from corpus_ops.features.dedup.tables import Windows

# A dropped document. `follow` fills in the first three fields.
DROP = np.dtype(
    [("key", "<i8"), ("keeper", "<i8"), ("score", "u1"), ("copies", "<i8"), ("keeper_row", "<i8")]
)
_OFFER = np.dtype([("key", "<i8"), ("offer", "<i8")])

# From its highest bit down, a fate says that it is no copy, names the keeper, and gives the score.
_NO_COPY, _SCORE_BITS = 1 << 62, 8
_SCORE = (1 << _SCORE_BITS) - 1
_KEEPER = _NO_COPY - 1 - _SCORE
_STAYS = np.iinfo(np.int64).max
_STEP = 1 << 15

Fates = NDArray[np.int64]


def follow(links: Iterable[Records], windows: Windows) -> Iterator[Records]:
    """The dropped documents, by rank. The links must come in the order of their later documents."""
    links_from, offers_to = windows.deal(links, LINK, "earlier"), windows.bins(_OFFER)
    to_settle = set(links_from.filled())
    for number in range(len(windows)):
        if number not in to_settle:
            continue
        start, end = windows.bounds(number)
        fates = np.full(end - start, _STAYS)
        for offers in offers_to.take(number):
            np.minimum.at(fates, offers["key"] - start, offers["offer"])
        for block in links_from.take(number):
            inside, leaving = np.split(block, [block["key"].searchsorted(end)])
            if len(inside):
                _settle(inside, fates, start)
            offers = _offers(leaving, fates, start)
            later_windows = offers["key"] // windows.width
            offers_to.add(offers, later_windows)
            to_settle.update(np.unique(later_windows).tolist())
        yield from _drops(fates, start)


def _offers(links: Records, fates: Fates, start: int) -> Records:
    """What these links offer. The fates of their earlier documents must be final."""
    earlier = fates[links["earlier"] - start]
    earlier = np.where(earlier == _STAYS, links["earlier"] << _SCORE_BITS | SAME, earlier & ~_NO_COPY)
    is_copy = links["score"] == SAME
    offers = np.empty(len(links), _OFFER)
    offers["key"] = links["key"]
    offers["offer"] = np.where(is_copy, earlier, _NO_COPY | earlier & _KEEPER | links["score"])
    return offers.compress(is_copy | (earlier & _SCORE == SAME))


def _settle(links: Records, fates: Fates, start: int) -> None:
    """Follow some links within the window. All documents before their first later one are settled."""
    is_ready = links["earlier"] < links["key"][0]
    offers = _offers(links.compress(is_ready), fates, start)
    np.minimum.at(fates, offers["key"] - start, offers["offer"])

    # The others may form chains, and are followed one by one. In a large corpus they are few.
    rest = links.compress(~is_ready)
    view = fates.data  # A memoryview gives single items faster.
    columns = (rest["key"] - start).tolist(), rest["earlier"].tolist(), rest["score"].tolist()
    for later, earlier, score in zip(*columns, strict=True):
        fate = view[earlier - start]
        offer = earlier << _SCORE_BITS | SAME if fate == _STAYS else fate & ~_NO_COPY
        if score != SAME:
            if offer & _SCORE != SAME:
                continue
            offer = _NO_COPY | offer & _KEEPER | score
        if offer < view[later]:
            view[later] = offer


def _drops(fates: Fates, start: int) -> Iterator[Records]:
    for first in range(0, len(fates), _STEP):
        places = first + np.flatnonzero(fates[first : first + _STEP] != _STAYS)
        if len(places):
            drops = np.zeros(len(places), DROP)
            drops["key"] = start + places
            drops["keeper"] = (fates[places] & _KEEPER) >> _SCORE_BITS
            drops["score"] = fates[places] & _SCORE
            yield drops
