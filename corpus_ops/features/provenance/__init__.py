"""Provenance: the units' masks and origins, joined into what a release keeps for `trace`, `why`, `sql` and its report.

It also audits the build. For every source file, the documents that were read, plus the repeats, must equal the
origins recorded at the far end plus the drops recorded on the way.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import AS_READ, VERSIONS, Docs
from corpus_ops.documents.exclusions import excluded_by_chunk
from corpus_ops.documents.feature import Feature, Quoting, Zone
from corpus_ops.documents.sampling import chunk_scales, is_sample
from corpus_ops.documents.sides import EDITS, MASK, ORIGINS, Column, ColumnKind, Owners, SideFile, owners_of
from corpus_ops.documents.table import OWN_COLUMNS
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import CHUNKS, ONCE, All, Link, Node

COPY_OF = "copy of "  # the role of a file that goes into provenance/ as it is
WITHHELD = "withheld"
MANY_CHUNKS = -1  # the chunk of a file from after the shuffle, in which each row names its own


@dataclass(frozen=True, slots=True)  # There is one for each file, and a pydantic model is ten times the size.
class FileEntry:
    source: str
    path: str
    read: int
    repeated: int
    last_row: int
    skipped: str | None  # the reason why the file was not read
    exclusions: dict[int, str]  # reason by row; row 0 is the whole file
    dataset: str | None


class OriginsOwner(NamedTuple):
    """The split and the chunk that a file of origins belongs to."""

    split: str
    chunk: int


class MaskOwner(NamedTuple):
    """The section of the recipe and the chunk that a mask belongs to."""

    section: str
    chunk: int
    may_tell_of_withheld: bool  # whether its details are kept for the rows that are withheld


class TableColumn(Params):
    """One of the pipeline's columns in the table `documents`."""

    name: str
    kind: ColumnKind
    role: str  # of its side files
    may_quote: bool  # whether it may hold a row's own words. It is then null for a dropped row.
    uncounted: tuple[str, ...] | None = None  # the roles of a count's masks; see `Column`


class ProvenanceParams(Params):
    files: tuple[FileEntry, ...]
    splits: tuple[str, ...]
    reasons: tuple[str, ...]  # all that occur
    origins: tuple[OriginsOwner, ...]
    masks: tuple[MaskOwner, ...]
    sides: Owners  # of the side files that the table `documents` and a sample's texts are made from
    columns: tuple[TableColumn, ...]
    has_tokens: bool
    edited_by: str = ""  # the section that cuts spans
    scales: tuple[float, ...] | None = (
        None  # in a sample, by chunk, the source's rows that each row stands for
    )
    quotes_bad_rows: bool = True
    reports: dict[str, Any] = {}


class Provenance(Feature):
    """It has no section in the recipe, and is the last feature of every pipeline."""

    zone = Zone.AUDIT

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        if not docs.outputs:
            raise ValueError(
                "the recipe writes nothing. Add `preprocess: {tokenizer: NAME}`, `export: {}` or both"
            )
        audit = _Audit(pipeline, docs)
        inputs: dict[str, Link | list[All]] = {
            "origins": audit.origins,
            "masks": [mask.every for mask in audit.masks],
            **audit.sides,
        }
        for feature in pipeline.features.values():
            for name, link in feature.evidence(pipeline).items():
                inputs[COPY_OF + name] = link
        node = Node(
            stage="provenance",
            version=6,
            over=ONCE,
            inputs=inputs,
            params=audit.params,
            run=f"{__name__}.work:provenance",
            libraries=("pyarrow",),
            # A feature's report may look at the receipts of any stage.
            after=tuple(node for node in pipeline.nodes.values() if not node.fetches),
        )
        pipeline.add(node)
        return docs


def _table_columns(docs: Docs, is_of_sample: bool) -> dict[str, Column]:
    columns = dict(docs.columns)
    if is_of_sample:
        for name, column in docs.sample_columns.items():
            columns.setdefault(name, column)
    return {name: column for name, column in columns.items() if name not in OWN_COLUMNS}


def _described(name: str, column: Column) -> TableColumn:
    assert column.file
    may_quote = column.may_quote and name != "domain"
    uncounted = None if column.uncounted is None else tuple(map(_role_of, column.uncounted))
    role = _role_of(column.file)
    return TableColumn(name=name, kind=column.kind, role=role, may_quote=may_quote, uncounted=uncounted)


def _sides_of(docs: Docs) -> dict[str, All]:
    """By role, the side files with what the table and a sample's texts hold."""
    files = {AS_READ: SideFile(docs.as_read, AS_READ), VERSIONS: SideFile(docs.as_cleaned, VERSIONS)}
    if docs.edits:
        files[EDITS] = docs.edits
    for column in _table_columns(docs, is_of_sample=True).values():
        assert column.file
        for file in (column.file, *(column.uncounted or ())):
            files[_role_of(file)] = file
    return {role: file.every for role, file in files.items()}


def _role_of(file: SideFile) -> str:
    """The columns of one file share a role, so that the file is an input only once."""
    return f"{file.name} of {file.node.stage}"


class _Audit:
    """Makes the params from the receipts of all stages."""

    def __init__(self, pipeline: Assembly, docs: Docs) -> None:
        self._pipeline, self._docs = pipeline, docs
        self.origins = [All(docs.outputs[-1], ORIGINS, split) for split in docs.splits]
        # A node declares reasons exactly if it can drop or repeat documents.
        self.masks = [SideFile(node, MASK) for node in pipeline.nodes.values() if node.reasons]
        self.sides = _sides_of(pipeline.unshuffled)
        if docs.withheld:
            self.sides[WITHHELD] = docs.withheld.every

    def params(self, graph: Graph, _: int) -> ProvenanceParams:
        reasons: set[str] = set()
        for mask in self.masks:
            for receipt in graph.receipts(mask.node).values():
                reasons.update(receipt.counts.dropped)
        columns = _table_columns(self._pipeline.unshuffled, is_sample(graph.plan))
        edits = self._pipeline.unshuffled.edits
        return ProvenanceParams(
            files=self._files(graph),
            splits=self._docs.splits,
            reasons=tuple(sorted(reasons)),
            origins=self._origins_owners(graph),
            masks=self._mask_owners(graph),
            sides=owners_of(self.sides, graph),
            columns=tuple(_described(name, column) for name, column in columns.items()),
            has_tokens=self._docs.tokens is not None,
            edited_by=self._pipeline.sections[edits.node.stage] if edits else "",
            scales=self._scales(graph),
            quotes_bad_rows=self._quotes_bad_rows(),
            reports=self._pipeline.reports(graph),
        )

    def _scales(self, graph: Graph) -> tuple[float, ...] | None:
        if not is_sample(graph.plan):
            return None
        scales = chunk_scales(graph, self._docs.as_read)
        return tuple(round(scales.get(number, 1.0), 6) for number in range(len(graph.plan.chunks)))

    def _quotes_bad_rows(self) -> bool:
        """If only NOTHING is asked for, the reader has already cut the quotations out, and the rest can be shown."""
        pipeline = self._pipeline
        asked = [feature.quoting(pipeline.sources) for feature in pipeline.features.values()]
        return Quoting.CHECKED_TEXT not in asked

    def _files(self, graph: Graph) -> tuple[FileEntry, ...]:
        excluded, repeated = excluded_by_chunk(graph.plan), self._repeated(graph)
        entries = []
        for number, chunk in enumerate(graph.plan.chunks):
            read, last_row, dataset = 0, 0, None
            if not chunk.skipped:
                receipt = graph.require(self._docs.as_read, number)
                read, last_row = receipt.counts.read, receipt.facts["last_row"]
                dataset = self._pipeline.sources[chunk.source].dataset_of(chunk.file.path)
            exclusions = sorted((entry.row or 0, entry.reason) for entry in excluded.get(number, ()))
            entry = FileEntry(
                source=chunk.source,
                path=chunk.file.path,
                read=read,
                repeated=repeated[number],
                last_row=last_row,
                skipped=chunk.skipped,
                exclusions=dict(exclusions),
                dataset=dataset,
            )
            entries.append(entry)
        return tuple(entries)

    def _repeated(self, graph: Graph) -> Counter[int]:
        """By chunk, the extra copies of its documents. A unit that is not over one chunk lists them in a fact."""
        repeated: Counter[int] = Counter()
        for mask in self.masks:
            for number, receipt in graph.receipts(mask.node).items():
                if mask.node.over is CHUNKS:
                    repeated[number] += receipt.counts.repeated
                elif receipt.counts.repeated:
                    repeated.update(dict(enumerate(receipt.facts["repeated"])))
        return repeated

    def _origins_owners(self, graph: Graph) -> tuple[OriginsOwner, ...]:
        owners = []
        for split, link in zip(self._docs.splits, self.origins, strict=True):
            for number in link.by_number(graph):
                owners.append(OriginsOwner(split, number if link.node.over is CHUNKS else MANY_CHUNKS))
        return tuple(owners)

    def _mask_owners(self, graph: Graph) -> tuple[MaskOwner, ...]:
        withheld, owners = self._docs.withheld, []
        for mask in self.masks:
            section = self._pipeline.sections[mask.node.stage]
            is_by_chunk = mask.node.over in (CHUNKS, ONCE)
            may_tell = withheld is not None and withheld.node is mask.node
            for number in mask.every.by_number(graph):
                chunk = number if is_by_chunk else MANY_CHUNKS
                owners.append(MaskOwner(section=section, chunk=chunk, may_tell_of_withheld=may_tell))
        return tuple(owners)
