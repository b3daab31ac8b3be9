"""Pack: a split's documents, fitted whole into rows of a fixed length, as Parquet for TRL or Megatron-Bridge.

The pairs stay in the release, and keep their order. A pack names the origin of each document in it.
"""

from typing import Annotated, Literal

from pydantic import Field

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import Docs
from corpus_ops.documents.feature import Feature, Zone
from corpus_ops.documents.sides import ORIGINS
from corpus_ops.documents.table import storable
from corpus_ops.documents.tokens import Tokens, TokenStream
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import CHUNKS, All, Axis, Cell, Link, Node, Picked
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.notation import count_of, show_share
from corpus_ops.settings import SettingError

PACKS = "packs"  # how the names of a unit's files begin
Layout = Literal["trl", "megatron-bridge"]
_ENDINGS = {"trl": "parquet", "megatron-bridge": "idx.parquet"}


class PackParams(Params):
    length: int
    layout: Layout
    seed: int
    dtype: str  # of the ids
    names: tuple[str, ...]  # of all chunks, for the origins
    chunks: tuple[int | None, ...]  # of each file of origins; None after the shuffle, when its rows say it


class Pack(Feature):
    zone = Zone.PAIRS
    example = "{length: 8192}"

    length: Annotated[int, Field(ge=4, le=1 << 22)]
    layout: Layout = "trl"
    seed: Annotated[int, Field(ge=0)] = 42

    def max_tokens(self) -> int:
        return self.length

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        tokens = _checked_tokens(docs)
        origins = All(tokens.placed_by, ORIGINS, "{split}")

        def cells(graph: Graph) -> list[Cell]:
            return [Cell(split, split, idle=not origins.by_number(graph, split)) for split in docs.splits]

        def link(stream: TokenStream) -> Picked:
            def pick(graph: Graph, number: int) -> list[File]:
                return [
                    tokens.file_of(graph, pair, stream, "bin")
                    for pair in tokens.pairs(graph, docs.splits[number])
                ]

            return Picked(tokens.paired_by(stream), f"{stream.file}.bin", pick)

        def params(graph: Graph, number: int) -> PackParams:
            units = origins.by_number(graph, docs.splits[number])
            return PackParams(
                length=self.length,
                layout=self.layout,
                seed=self.seed,
                dtype=tokens.ids.dtype(graph.plan),
                names=tuple(storable(chunk.name) for chunk in graph.plan.chunks),
                chunks=tuple(unit if tokens.placed_by.over is CHUNKS else None for unit in units),
            )

        inputs: dict[str, Link] = {ORIGINS: origins, "ids": link(tokens.ids)}
        if tokens.labels:
            inputs["labels"] = link(tokens.labels)
        node = Node(
            stage="pack",
            over=Axis("split", cells, counted_from=(tokens.placed_by,), fans_out=False),
            inputs=inputs,
            params=params,
            run=f"{__name__}.work:pack",
            size=tokens.joined_by.size if tokens.joined_by else tokens.size,
            libraries=("pyarrow",),
            keys={"names": (), "chunks": (), "dtype": "preprocess.tokenizer"},
        )
        pipeline.add(node)
        return docs

    def describe(self, pipeline: Assembly, graph: Graph, manifest: Manifest, files: dict[str, File]) -> None:
        for entry in manifest["splits"].values():
            entry.update(packed=[], packs=0)
        for number, receipt in graph.receipts(graph.nodes["pack"]).items():
            split = pipeline.docs.splits[number]
            entry = manifest["splits"][split]
            entry["packs"] = receipt.facts["packs"]
            for part, file in enumerate(receipt.named(PACKS)):
                path = f"packed/{split}/part-{part:06}.{_ENDINGS[self.layout]}"
                entry["packed"].append(path)
                files[path] = file

    def summary(self, manifest: Manifest) -> list[str]:
        lines = []
        for split, entry in manifest["splits"].items():
            if entry["packs"]:
                full = show_share(entry["tokens"], entry["packs"] * self.length)
                lines.append(
                    f"{split} in {count_of(entry['packs'], 'pack')} of {self.length:,} tokens, {full} full"
                )
        return lines


def _checked_tokens(docs: Docs) -> Tokens:
    if not docs.tokens:
        raise SettingError("pack", "it packs tokens. Add `preprocess: {tokenizer: NAME}`")
    if docs.tokens.has_sentences:
        raise SettingError("pack", "it packs whole documents. Remove it, or preprocess.split_sentences")
    if docs.group and not docs.group.is_interleaved:
        fix = (
            "Remove export.by"
            if docs.group.by_setting == "export.by"
            else "Set `output: merged` in mix, or phases"
        )
        raise SettingError("pack", f"it needs each split as one stream. {fix}")
    return docs.tokens
