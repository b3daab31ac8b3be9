"""Deduplication in three stages, none of which rewrites text.

sign     per chunk: each document's digest, MinHash signature and excerpt
match    per partition: links from a document to earlier ones that it equals or resembles
resolve  once: follows the links in order, and lists what goes and what it goes for

Two more stages come before match if the recipe needs them:

scopes   per chunk: which documents may be compared, if that depends on a column or a field
rank     once: the order of `prefer`

A document's *position* counts from 0 through the whole corpus, over the chunks in the order that
`documents.precedence` gives them. Its *rank* says who is earlier: that is its position, or with `prefer` its place
in that order. Links hold ranks. Both have 64 bits, and what is known of each document is kept in `tables` on disk.
"""

from collections.abc import Mapping
from dataclasses import replace

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import Docs, Signatures
from corpus_ops.documents.feature import Feature
from corpus_ops.engine.nodes import All, Link
from corpus_ops.features.dedup.nodes import Stages
from corpus_ops.features.dedup.settings import DedupSettings


class Dedup(DedupSettings, Feature):
    late_columns = {"copies": "integer"}
    source_keys = ("exact",)

    def ranked_columns(self) -> Mapping[str, str]:
        return {"dedup.prefer": self.prefer} if self.prefer else {}

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        stages = Stages(self, pipeline, docs)
        is_all_exact = all(stages.is_exact(source) for source in pipeline.sources)
        signatures = Signatures(
            signer=stages.sign,
            threshold=None if is_all_exact else self.threshold,
            is_of_all_rows=docs.text is docs.as_read and not docs.masks,
            duplicates=All(stages.resolve, "duplicates"),
        )
        docs = docs.with_count(stages.resolve, "copies").masked(stages.resolve)
        # Its losses are known only once it has run: a few in a hundred for a curated set, half for a crawl.
        return replace(docs, size=docs.scaled(0.9), signatures=signatures)

    def evidence(self, pipeline: Assembly) -> Mapping[str, Link]:
        return {name: All(pipeline.nodes["resolve"], name) for name in ("duplicates", "clusters.json")}
