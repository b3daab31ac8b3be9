"""Which of two copies stays. Dedup keeps the earlier document or line, and this module decides what is earlier.

References come first, since they are published already. Held-out chunks come next, so that a validation set stays
whole and train loses its copies. Sources that the recipe leaves out come last, since a copy that stayed in one of
them would be in no release.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from corpus_ops.documents.docs import Docs
from corpus_ops.documents.references import REFERENCE
from corpus_ops.documents.source import Source
from corpus_ops.documents.splits import held_out_splits
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import All, Node
from corpus_ops.engine.store.receipts import File, Receipt


class Tier(IntEnum):
    """A copy in an earlier tier wins over any copy in a later one."""

    REFERENCE = 0
    HELD_OUT = 1
    TRAINED_ON = 2
    LEFT_OUT = 3


class Precedence:
    def __init__(self, sources: Mapping[str, Source], docs: Docs) -> None:
        self._held_out = held_out_splits(docs.splits)
        self._left_out = {name for name, source in sources.items() if source.weight == 0}
        if docs.group and not docs.group.by:
            self._left_out |= docs.group.left_out

    def is_left_out(self, source: str) -> bool:
        return source in self._left_out

    def tier(self, chunk: Chunk) -> Tier:
        if chunk.skipped == REFERENCE:
            return Tier.REFERENCE
        if self.is_left_out(chunk.source):
            return Tier.LEFT_OUT
        if chunk.split in self._held_out:
            return Tier.HELD_OUT
        return Tier.TRAINED_ON

    def order(self, graph: Graph, numbers: Iterable[int]) -> list[int]:
        """These chunks, earliest first."""
        return sorted(numbers, key=lambda number: (self.tier(graph.plan.chunks[number]), number))

    def links(self, nodes: Sequence[Node], name: str) -> list[All]:
        """What a node reads to get the file of this name from every unit of these nodes, earliest first.

        List a node over the references before its twin over the chunks.
        """
        return [_AllInPrecedence(node, name, precedence=self) for node in nodes]

    def receipts(self, graph: Graph, nodes: Sequence[Node]) -> dict[int, Receipt]:
        """By chunk, the receipts of these nodes, in the order in which `links` gives their files."""
        ordered = {}
        for node in nodes:
            receipts = graph.receipts(node)
            for number in self.order(graph, receipts):
                ordered[number] = receipts[number]
        return ordered


@dataclass(frozen=True, eq=False, kw_only=True)
class _AllInPrecedence(All):
    precedence: Precedence

    def by_number(self, graph: Graph, split: str = "") -> dict[int, File]:
        files = super().by_number(graph, split)
        return {number: files[number] for number in self.precedence.order(graph, files)}
