"""The declarations of the stages mix and interleave."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import Docs
from corpus_ops.documents.sampling import is_sample
from corpus_ops.documents.sides import ORIGINS
from corpus_ops.documents.tokens import Bundle, Pair, Tokens, link_to_bundles
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import CHUNKS, Axis, Cell, Node, Same
from corpus_ops.engine.space.disk import chunks_of
from corpus_ops.features.mix.budget import budget_of
from corpus_ops.features.mix.phases import stretch_of

if TYPE_CHECKING:
    from corpus_ops.features.mix import Mix


class MixMember(Params):
    """A group within one split."""

    name: str
    quota: int | None  # the tokens to take; None takes every document once
    chunks: tuple[int | None, ...]  # of each of its files of origins; None for a pile, whose rows say it
    start: int = 0  # the tokens that earlier phases have taken


class MixParams(Params):
    members: tuple[MixMember, ...]
    interleaves: bool
    chunks: int
    is_last: bool = True  # False if a later phase follows, which accounts for the documents past the quotas


class Draw(Params):
    """What interleave takes of one group."""

    pairs: int
    documents: int  # in those pairs
    taken: int
    skipped: int = 0  # by earlier phases. With `taken` it passes `documents` if the group is repeated.


class InterleaveParams(Params):
    members: tuple[Draw, ...]
    streams: dict[str, str]  # the dtype by the name of each stream's files; the ids come first
    has_sentences: bool


class MixStages:
    """Adds the nodes to a pipeline. Both have a unit for each split."""

    def __init__(self, mix: "Mix", docs: Docs, tokens: Tokens) -> None:
        self._mix, self._docs, self._tokens = mix, docs, tokens
        self.splits = docs.splits  # of the release
        if mix.phases:
            self.splits = (*mix.phases, *(split for split in docs.splits if split != "train"))
        self._order = Node(
            stage="mix",
            version=2,
            over=Axis("split", self._cells, counted_from=(tokens.node,), fans_out=False),
            inputs={ORIGINS: link_to_bundles(tokens.node, ORIGINS, self._members)},
            params=self._mix_params,
            run=f"{__package__}.order:mix",
            reasons={"sampled_out": "the mix, or its source's cap, left it out"},
            keys={
                "members": ("mix.temperature" if mix.temperature else mix.shares_setting, "mix.tokens"),
                "is_last": "mix.phases",
                "interleaves": "mix.output",
            },
        )

    def add_to(self, pipeline: Assembly) -> Tokens:
        """Returns the tokens as the mix leaves them."""
        tokens = replace(self._tokens, placed_by=pipeline.add(self._order))
        if not self._mix.is_merged:
            return tokens
        interleave = Node(
            stage="interleave",
            version=2,
            over=self._order.over,
            inputs={**tokens.links(self._drawn), "order": Same(self._order, "order")},
            params=self._interleave_params,
            run=f"{__package__}.interleave:interleave",
            size=self._merged_size,
        )
        pipeline.add(interleave)

        def pairs(graph: Graph, split: str) -> list[Pair]:
            receipts = graph.receipts(interleave, split)
            return [Pair(split, "", number, receipt, [receipt]) for number, receipt in receipts.items()]

        return replace(tokens, pairs=pairs, joined_by=interleave)

    def _members(self, graph: Graph, number: int) -> list[Bundle]:
        split = self.splits[number]
        if split in self._mix.phases:
            split = "train"
        return [bundle for bundle in self._tokens.bundles(graph) if bundle.split == split]

    def _drawn(self, graph: Graph, number: int) -> list[Bundle]:
        """The members of which the split has documents."""
        taken = graph.require(self._order, number).facts["member_documents"]
        return [bundle for bundle in self._members(graph, number) if taken[bundle.group]]

    def _cells(self, graph: Graph) -> list[Cell]:
        splits = enumerate(self.splits)
        return [Cell(split, split, idle=not self._members(graph, number)) for number, split in splits]

    def _mix_params(self, graph: Graph, number: int) -> MixParams:
        mix, split = self._mix, self.splits[number]
        budget = budget_of(mix, self._docs, graph)
        members = []
        for bundle in self._members(graph, number):
            start = 0
            if not bundle.is_published:
                quota = 0
            elif not mix.is_merged:
                quota = None  # The trainer draws from a blend, so the release has each document once.
            elif split in mix.phases:
                start, end = stretch_of(mix, budget, split, bundle.group)
                quota = end - start
            elif split == "train":
                quota = budget.quota(bundle.group)
            else:
                quota = bundle.tokens
            is_shuffled = self._tokens.node.over is not CHUNKS
            chunks = tuple(None if is_shuffled else unit for unit in bundle.units)
            members.append(MixMember(name=bundle.group, quota=quota, chunks=chunks, start=start))
        return MixParams(
            members=tuple(members),
            interleaves=mix.is_merged,
            chunks=len(graph.plan.chunks),
            is_last=split not in mix.trained_splits[:-1],
        )

    def _interleave_params(self, graph: Graph, number: int) -> InterleaveParams:
        facts = graph.require(self._order, number).facts
        draws = []
        for bundle in self._members(graph, number):
            if taken := facts["member_documents"][bundle.group]:
                skipped = facts.get("member_skipped", {}).get(bundle.group, 0)
                draws.append(
                    Draw(pairs=len(bundle.units), documents=bundle.documents, taken=taken, skipped=skipped)
                )
            else:
                draws.append(Draw(pairs=0, documents=0, taken=0))
        return InterleaveParams(
            members=tuple(draws),
            streams={stream.file: stream.dtype(graph.plan) for stream in self._tokens.streams},
            has_sentences=self._tokens.has_sentences,
        )

    def _merged_size(self, graph: Graph, chunk: int) -> float:
        is_counted = graph.is_complete(self._tokens.node.stage)
        growth = graph.once((self, is_counted), functools.partial(self._growth, graph, is_counted))
        return self._tokens.size(graph, chunk) * growth

    def _growth(self, graph: Graph, is_counted: bool) -> float:
        """The merged pair's size over that of all tokens. Until the tokens are counted, it errs low."""
        mix, tokens = self._mix, self._tokens
        if is_counted:
            budget = budget_of(mix, self._docs, graph)
            if budget.over(mix.max_epochs):
                return 0  # The run will stop for that, and must not blame the disk first.
            return float(budget.tokens / max(sum(bundle.tokens for bundle in tokens.bundles(graph)), 1))
        wanted = mix.tokens or sum(phase.tokens for phase in mix.phases.values())
        if not wanted or is_sample(graph.plan):
            return 0
        width = 4 if tokens.ids.dtype(graph.plan) == "int32" else 2
        size = sum(tokens.size(graph, chunk) for chunk in chunks_of(graph))
        return min(wanted * width / max(size, 1), mix.max_epochs)
