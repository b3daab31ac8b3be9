"""The recipe's `exclude`: whole files, and takedowns by rule or by row. None of these stages rewrites text.

index     per chunk, on the documents as they were read: a digest of each text, and hashes of the rules' fields
sign_raw  per chunk, if dedup signs anything else: signatures of the documents as they were read
takedown  once: finds the matches in the indexes and then their copies, and masks those that are still there

Only the first two read text, and they know neither the rules' values nor the rows. So a further entry costs
nothing in the chunks that lose no document, unless it names a new field.

A recipe that reads a release has these stages even without an entry. See `fingerprints`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import DIGESTS, SIGNATURES, TEXT, Docs
from corpus_ops.documents.exclusions import excluded_by_chunk
from corpus_ops.documents.feature import Feature, Quoting
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.sampling import is_sample
from corpus_ops.documents.sides import MASK, Owners, SideFile, owners_of
from corpus_ops.documents.source import TAKEN_DOWN, Source, keys_of
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import CHUNKS, ONCE, All, Link, Node, Same
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.errors import RecipeError
from corpus_ops.features.takedown.coverage import TakedownKeys, check_fields
from corpus_ops.features.takedown.digests import Test
from corpus_ops.features.takedown.entries import WITHHELD, Exclusion
from corpus_ops.notation import count_of
from corpus_ops.sources import SourceFile

WITHHELD_ROWS = "withheld"


class RuleIndexParams(Params):
    tests: tuple[tuple[str, Test], ...]  # the path of each field, and how rules test it


class TakedownParams(Params):
    rules: tuple[Exclusion, ...]
    rows: tuple[tuple[int, int, str], ...]  # the chunk, row and reason of each entry by row, in order
    chunks: tuple[tuple[int, str], ...]  # the number and name of each chunk that is read
    masks: Owners  # of the earlier stages
    signers: tuple[str, ...]  # the stages whose digests and signatures are inputs
    threshold: float | None  # None where no document has a signature
    traced: tuple[int, ...] | None = None  # in a sample, the chunk of each file of examples
    inherited: tuple[SourceFile, ...] = ()  # the fingerprints in the releases that are read

    @property
    def inherited_entry(self) -> int:
        """The number that stands for a fingerprint, after those of the recipe's own entries."""
        return len(self.rules) + len(self.rows)


class Takedown(Feature):
    entries: tuple[Exclusion, ...]

    @classmethod
    def of(cls, section: Any, sources: Mapping[str, Source]) -> Self | None:
        """A whole file is left out while planning, and needs no stage."""
        if any(entry.is_takedown for entry in section):
            return cls(entries=tuple(section))
        if any(source.is_release for source in sources.values()):
            return cls(entries=())
        return None

    @property
    def rules(self) -> tuple[Exclusion, ...]:
        return tuple(entry for entry in self.entries if entry.field)

    def quoting(self, sources: Mapping[str, Source]) -> Quoting:
        return Quoting.NOTHING if self.entries or _inherited(sources) else Quoting.ALL

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        tests = sorted({(rule.field, rule.test) for rule in self.rules})
        index = Node(
            stage="index",
            version=5,
            over=CHUNKS,
            inputs={TEXT: Same(docs.as_read, TEXT)},
            params=lambda *_: RuleIndexParams.model_validate({"tests": tests}),
            run=f"{__name__}.index:index",
            keys={"tests": "exclude"},
        )
        pipeline.add(index, early=True)
        signers = _add_signers(pipeline, docs, has_entries=bool(self.entries))
        takedown = pipeline.add(self._search(docs, index, signers, _inherited(pipeline.sources)))
        return replace(docs.masked(takedown), withheld=SideFile(takedown, WITHHELD_ROWS))

    def pin(self, planning: Planning) -> None:
        for rule in self.rules:
            if not rule.digests:
                raise RecipeError(
                    f"exclude ({rule.reason}): {rule.test} is {WITHHELD}, as a release shows it. "
                    "Write the rule's value in its place."
                )

    def check(self, pipeline: Assembly, graph: Graph) -> None:
        if self.rules and graph.is_complete("index"):
            check_fields(self.rules, keys_of(pipeline.sources, TakedownKeys), graph)

    def reports(self, pipeline: Assembly, graph: Graph) -> Mapping[str, Any]:
        if not self.rules:
            return {}
        return {"takedown": graph.require(graph.nodes["takedown"]).facts["rules"]}

    def describe(self, pipeline: Assembly, graph: Graph, manifest: Manifest, files: dict[str, File]) -> None:
        """A sample's examples are replaced by the same without the documents that are taken down."""
        receipt = graph.require(graph.nodes["takedown"])
        for name, path in TAKEN_DOWN.items():
            if pipeline.writes_text and name in receipt.files:
                files[path] = receipt.files[name]
        for file in receipt.named("trace-"):
            files[f"sample/{file.name.removeprefix('trace-')}.json"] = file

    def summary(self, manifest: Manifest) -> list[str]:
        lines = []
        for rule in manifest.get("takedown", []):
            matches, copies = count_of(rule["matches"], "document"), count_of(rule["copies"], "document")
            lines.append(
                f"taken down ({rule['reason']}): {matches} by {rule['field']}, and {copies} like them"
            )
        return lines

    def _search(
        self, docs: Docs, index: Node, signers: list[Node], inherited: tuple[SourceFile, ...]
    ) -> Node:
        earlier = [SideFile(docs.as_read, MASK), SideFile(docs.text, MASK), *docs.masks]
        masks = {f"dropped by {mask.node.stage}": mask.every for mask in earlier}
        traces = All(docs.text, "trace")
        inputs: dict[str, Link] = {
            "texts": All(index, "texts"),
            "values": All(index, "values"),
            "traces": traces,
        }
        inputs.update(masks)
        for node in signers:
            for name in (DIGESTS, SIGNATURES):
                inputs[f"{name} of {node.stage}"] = All(node, name)
        if docs.signatures:
            inputs["duplicates"] = docs.signatures.duplicates

        def params(graph: Graph, _: int) -> TakedownParams:
            return TakedownParams(
                rules=self.rules,
                rows=_named_rows(graph),
                chunks=tuple((number, graph.plan.chunks[number].name) for number in graph.receipts(index)),
                masks=owners_of(masks, graph),
                signers=tuple(node.stage for node in signers),
                threshold=docs.signatures.threshold if docs.signatures else None,
                traced=tuple(traces.by_number(graph)) if is_sample(graph.plan) else None,
                inherited=inherited,
            )

        return Node(
            stage="takedown",
            version=3,
            over=ONCE,
            inputs=inputs,
            params=params,
            run=f"{__name__}.work:takedown",
            reasons={"excluded": "the recipe excludes it"},
            keys={"rules": "exclude", "rows": "exclude", "threshold": "dedup.threshold", "inherited": ()},
        )


def _inherited(sources: Mapping[str, Source]) -> tuple[SourceFile, ...]:
    files: list[SourceFile] = []
    for source in sources.values():
        if contents := source.release_contents:
            files += contents.taken_down
    return tuple(files)


def _add_signers(pipeline: Assembly, docs: Docs, *, has_entries: bool) -> list[Node]:
    """Dedup signs only what earlier stages have kept, as they have edited it. A match may be neither."""
    signatures = docs.signatures
    if not signatures:
        return []
    if signatures.is_of_all_rows or signatures.threshold is None or not has_entries:
        return [signatures.signer]
    raw = replace(signatures.signer, stage="sign_raw", inputs={TEXT: Same(docs.as_read, TEXT)})
    return [signatures.signer, pipeline.add(raw, early=True)]


def _named_rows(graph: Graph) -> tuple[tuple[int, int, str], ...]:
    rows = []
    for number, entries in excluded_by_chunk(graph.plan).items():
        if not graph.plan.chunks[number].skipped:
            rows += [(number, entry.row, entry.reason) for entry in entries if entry.row]
    return tuple(sorted(rows))
