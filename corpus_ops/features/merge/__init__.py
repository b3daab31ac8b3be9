"""Merge: the pairs of a split's chunks or piles become one pair. A corpus with groups gets one for each group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import Docs
from corpus_ops.documents.feature import Feature, Zone
from corpus_ops.documents.source import Source
from corpus_ops.documents.tokens import Pair, Tokens
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import Axis, Cell, Node
from corpus_ops.engine.space.disk import count_of_units
from corpus_ops.notation import one_line
from corpus_ops.settings import SettingError


class MergeParams(Params):
    documents: int
    streams: tuple[str, ...]  # the names of their files


class Merge(Feature):
    zone = Zone.PAIRS

    is_on: bool

    @classmethod
    def of(cls, section: Any, sources: Mapping[str, Source]) -> Self:
        return cls(is_on=section)

    def joins_pairs(self) -> bool:
        return self.is_on

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        tokens = docs.tokens
        is_interleaved = docs.group is not None and docs.group.is_interleaved
        if is_interleaved and not self.is_on:
            raise SettingError(
                "merge", "a merged mix is one pair. Use `output: blend`, or remove `merge: false`"
            )
        if not tokens or not self.is_on or is_interleaved:
            return docs
        node = pipeline.add(_merge_node(docs, tokens))

        def pairs(graph: Graph, split: str) -> list[Pair]:
            found = []
            for number, bundle in enumerate(tokens.bundles(graph)):
                if bundle.split == split and bundle.is_published:
                    merged = graph.require(node, number)
                    found.append(Pair(bundle.stem, bundle.group, number, merged, list(bundle.units.values())))
            return found

        return replace(docs, tokens=replace(tokens, pairs=pairs, joined_by=node))


def _merge_node(docs: Docs, tokens: Tokens) -> Node:
    streams = tuple(stream.file for stream in tokens.streams)

    def cells(graph: Graph) -> list[Cell]:
        found = []
        for bundle in tokens.bundles(graph):
            label = f"{bundle.split} {one_line(bundle.group)}".rstrip()
            found.append(Cell(label, bundle.split, idle=not bundle.is_published, group=bundle.group))
        return found

    def size(graph: Graph, chunk: int) -> float:
        is_linked = count_of_units(graph, tokens.node) == 1  # A lone pair is linked, and takes no more room.
        if is_linked or docs.leaves_out(graph.plan.chunks[chunk].source):
            return 0
        return tokens.size(graph, chunk)

    return Node(
        stage="merge",
        version=2,
        over=Axis("pair" if docs.group else "split", cells, counted_from=(tokens.node,), fans_out=False),
        inputs=tokens.links(lambda graph, number: [tokens.bundles(graph)[number]]),
        params=lambda graph, number: MergeParams(
            documents=tokens.bundles(graph)[number].documents, streams=streams
        ),
        run=f"{__name__}.work:merge",
        size=size,
    )
