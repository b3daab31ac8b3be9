"""Dedup's nodes, and how their params follow from the receipts."""

import functools

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import ANY_COLUMN, DIGESTS, SIGNATURES, Docs
from corpus_ops.documents.feature import Quoting
from corpus_ops.documents.precedence import Precedence, Tier
from corpus_ops.documents.queries import DERIVED_COLUMNS, check_column, chunk_name, known_columns, stored
from corpus_ops.documents.references import REFERENCE, REFERENCES, add_for_references
from corpus_ops.documents.sides import ColumnKind, owners_of
from corpus_ops.documents.source import keys_of
from corpus_ops.documents.table import FIRST_ORIGIN
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import ONCE, All, Axis, Bulky, Cell, Node
from corpus_ops.features.dedup.params import (
    EXCERPTS,
    ORDER,
    SCOPES,
    ChunkInfo,
    MatchParams,
    RankedChunk,
    RankParams,
    ResolveParams,
    ScopeParams,
    SignParams,
)
from corpus_ops.features.dedup.settings import DedupKeys, DedupSettings
from corpus_ops.settings import SettingError

_PACKAGE = "corpus_ops.features.dedup"


class Stages:
    """Making one adds the nodes to the pipeline."""

    def __init__(self, settings: DedupSettings, pipeline: Assembly, docs: Docs) -> None:
        self._settings = settings
        self._sources = keys_of(pipeline.sources, DedupKeys)
        self._precedence = Precedence(pipeline.sources, docs)
        self._earlier_copies: dict[str, All] = {}
        self._may_quote = pipeline.quoting > Quoting.NOTHING
        self._all_sources = pipeline.sources
        if settings.scope in ("source", "file", "origin") and docs.reference:
            raise SettingError(
                "dedup.scope",
                f"by {settings.scope}, no document would be compared with a reference. Write `all` or another column",
            )

        self.sign = pipeline.add(self._sign_node("sign", docs))
        scopers = []
        if docs.left_out or settings.scope not in ("all", "source"):
            scopers.append(pipeline.add(self._scope_node("scopes", docs)))
            scopers = [*add_for_references(pipeline, docs, "scopes", self._scope_node), *scopers]
        self._signers = [*add_for_references(pipeline, docs, "sign", self._sign_node), self.sign]

        signed = {name: self._precedence.links(self._signers, name) for name in (DIGESTS, SIGNATURES)}
        signed[ORDER] = []
        if settings.prefer:
            signed[ORDER].append(All(pipeline.add(self._rank_node(settings.prefer, docs)), ORDER))
        self._match = Node(
            stage="match",
            version=4,
            over=Axis("partition", self._partitions, counted_from=tuple(self._signers)),
            inputs={**signed, SCOPES: self._precedence.links(scopers, SCOPES)},
            params=self._match_params,
            run=f"{_PACKAGE}.match:match",
            keys={SCOPES: "dedup.scope", ORDER: "dedup.prefer"},
        )
        pipeline.add(self._match)

        excerpts = self._precedence.links(self._signers, EXCERPTS) if self._may_quote else []
        if "copies" in docs.columns and docs.columns["copies"].kind == "integer":
            self._earlier_copies = docs.all_columns(["copies"])
        self.resolve = Node(
            stage="resolve",
            version=4,
            over=ONCE,
            inputs={
                **signed,
                EXCERPTS: excerpts,
                "matches": All(self._match, "links"),
                **self._earlier_copies,
            },
            params=self._resolve_params,
            run=f"{_PACKAGE}.resolve:resolve",
            reasons={"duplicate": "it equals or resembles a document that takes precedence"},
            keys={ORDER: "dedup.prefer"},
        )
        pipeline.add(self.resolve)

    def is_exact(self, source: str) -> bool:
        own = self._sources[source].exact
        return self._settings.exact if own is None else own

    def _sign_node(self, stage: str, docs: Docs) -> Node:
        return Node(
            stage=stage,
            version=4,
            over=docs.text.over,
            inputs=docs.inputs(),
            params=self._sign_params,
            run=f"{_PACKAGE}.sign:sign",
            # Where nothing may be quoted, no node reads the excerpts, so they are deleted at once.
            bulky=None if self._may_quote else Bulky(EXCERPTS, keep="", noun=None),
            size=docs.scaled(0.06),
            libraries=("numpy", "zstandard"),
            keys={name: (f"dedup.{name}", f"sources.{{}}.{name}") for name in SignParams.model_fields},
        )

    def _scope_node(self, stage: str, docs: Docs) -> Node:
        column, scope, left_out = {}, self._settings.scope, docs.left_out
        if scope not in ("all", "source"):
            if docs.text.over is REFERENCES:
                self._check_references_have(scope)
            column[scope] = _kind_of(scope, docs, "dedup.scope")
        names, keys = stored(column), {"column": "dedup.scope"}
        if left_out and docs.group:
            names += left_out.by.columns
            keys["left_out"] = docs.group.left_out_setting
        return Node(
            stage=stage,
            over=docs.text.over,
            inputs=docs.inputs(names, text=left_out is not None),
            params=lambda graph, number: ScopeParams(
                chunk=chunk_name(graph, number),
                column=column,
                left_out=left_out.within(graph.plan.chunks[number].source) if left_out else None,
            ),
            run=f"{_PACKAGE}.scopes:scopes",
            keys=keys,
        )

    def _check_references_have(self, column: str) -> None:
        if column in (*DERIVED_COLUMNS, "bytes", FIRST_ORIGIN):
            return
        for name, source in self._all_sources.items():
            contents = source.release_contents
            is_reference = not source.splits
            if contents and is_reference and column not in contents.columns:
                raise SettingError(
                    "dedup.scope",
                    f"the reference {name} has no column {column}, so no document would be compared with it. "
                    "Name a column that its recipe made too",
                )

    def _rank_node(self, column: str, docs: Docs) -> Node:
        kind = _kind_of(column, docs, "dedup.prefer")
        inputs = docs.all_columns(stored([column]))

        def params(graph: Graph, _: int) -> RankParams:
            chunks, references, first = [], 0, 0
            for info in self._signed(graph):
                if info.is_reference:
                    references += info.documents
                else:
                    tier = self._precedence.tier(graph.plan.chunks[info.number])
                    chunks.append(RankedChunk(info.number, chunk_name(graph, info.number), tier, first))
                first += info.documents
            owners = owners_of(inputs, graph)
            return RankParams(
                column=column, kind=kind, references=references, chunks=tuple(chunks), owners=owners
            )

        return Node(
            stage="rank",
            version=3,
            over=ONCE,
            inputs=inputs,
            params=params,
            run=f"{_PACKAGE}.rank:rank",
            after=tuple(self._signers),
            libraries=("duckdb",),
            keys={"column": "dedup.prefer", "kind": "dedup.prefer"},
        )

    def _signed(self, graph: Graph) -> tuple[ChunkInfo, ...]:
        """The chunks in the order of precedence."""
        chunks = []
        for number, receipt in self._precedence.receipts(graph, self._signers).items():
            chunk = graph.plan.chunks[number]
            info = ChunkInfo(
                number=number,
                source=chunk.source,
                path=chunk.file.path,
                documents=receipt.counts.written,
                exact=self.is_exact(chunk.source),
                is_reference=self._precedence.tier(chunk) == Tier.REFERENCE,
            )
            chunks.append(info)
        return tuple(chunks)

    def _partitions(self, graph: Graph) -> list[Cell]:
        from corpus_ops.features.dedup.match import partitions

        chunks = self._signed(graph)
        is_all_exact = all(chunk.exact for chunk in chunks)
        count = partitions(self._settings.threshold, is_all_exact, sum(chunk.documents for chunk in chunks))
        return [Cell(f"partition {number + 1} of {count}") for number in range(count)]

    def _sign_params(self, graph: Graph, number: int) -> SignParams:
        chunk = graph.plan.chunks[number]
        # A reference has not been through this recipe's `clean`, so nothing may quote it.
        has_excerpts = chunk.skipped != REFERENCE
        # All units of a source share one object, so that it is hashed only once.
        make = functools.partial(self._sign_params_of, chunk.source, has_excerpts)
        return graph.once((self, chunk.source, has_excerpts), make, files_of=None)

    def _sign_params_of(self, name: str, has_excerpts: bool) -> SignParams:
        settings, exact = self._settings, self.is_exact(name)
        source = self._all_sources[name]
        turns = source.turns
        if source.release_contents and not turns:
            turns = source.release_contents.conversations
        return SignParams(
            shingle=settings.shingle,
            ngram=settings.ngram,
            numbers=settings.numbers,
            exact=exact,
            turns=turns if turns and turns.messages else None,
            has_excerpts=has_excerpts,
        )

    def _match_params(self, graph: Graph, number: int) -> MatchParams:
        chunks = graph.once(self, functools.partial(self._signed, graph))
        sources = list(dict.fromkeys(chunk.source for chunk in chunks))
        scopes: tuple[int, ...] = ()
        if self._settings.scope == "source" and len(sources) > 1:
            scopes = tuple(sources.index(chunk.source) for chunk in chunks)
        return MatchParams(
            threshold=self._settings.threshold,
            partition=number,
            partitions=len(graph.cells(self._match)),
            documents=tuple(chunk.documents for chunk in chunks),
            exact=tuple(chunk.exact for chunk in chunks),
            scopes=scopes,
        )

    def _resolve_params(self, graph: Graph, number: int) -> ResolveParams:
        limits = {}
        for name, source in self._sources.items():
            if not self._precedence.is_left_out(name):  # Such a source has nothing to lose.
                limits[name] = self._settings.max_loss if source.max_loss is None else source.max_loss
        return ResolveParams(
            threshold=self._settings.threshold,
            chunks=self._signed(graph),
            max_loss=limits,
            owners=owners_of(self._earlier_copies, graph),
        )


def _kind_of(column: str, docs: Docs, setting: str) -> ColumnKind:
    # A release has `copies` from its own dedup.
    is_inherited = column in docs.columns or ANY_COLUMN in docs.columns
    if column in docs.awaited_columns or (column in ("copies", "lines_cut") and not is_inherited):
        raise SettingError(
            setting,
            f"the column {column} is known only after dedup. Name another, or if it has `skip_duplicates`, "
            "remove that",
        )
    return check_column(column, known_columns(docs), setting)
