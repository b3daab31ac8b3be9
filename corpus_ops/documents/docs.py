"""`Docs`: the corpus so far. Each feature gets one, adds its nodes, and hands a new one to the next feature.

The text is written once, by `clean`. Between that and the shuffle, a feature writes only side files: a mask to
drop rows, columns to score them, or edits to cut spans out of them. A node asks `Docs.inputs` what to read, and
its work gets the documents from `reader`, with all of those applied.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from corpus_ops.documents.groups import Grouping, GroupKey, LeftOut
from corpus_ops.documents.sides import COLUMNS, EDITS, MASK, Column, ColumnKind, SideFile
from corpus_ops.documents.table import OWN_COLUMNS
from corpus_ops.documents.tokens import Tokens
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import All, Link, Node, Same
from corpus_ops.engine.store.receipts import Receipt

# The roles under which a unit gets its files.
TEXT, ROWS = "docs", "rows"
MASK_OF, COLUMN_OF, COUNT_OF = "mask of ", "column ", "count "

# The columns that every document has in a release. No other column can take one of these names.
FIXED_COLUMNS = ("bytes", *OWN_COLUMNS)
# Until planning has opened a release that is a source, this entry of `Docs.columns` stands for all its columns.
ANY_COLUMN = "*"
# The side files that only a sample has: the documents as they were read, and their text after each edit.
AS_READ, VERSIONS = "as-read", "versions"
# The files of `Signatures.signer`.
DIGESTS, SIGNATURES = "digests", "signatures"

STORED_PER_BYTE = 0.45  # bytes in the store for a byte of text, typical of English and code
EMPTY = {"empty": "it has no text, or none that gives a token"}

TextSize = Callable[[Graph, int], float]


@dataclass(frozen=True)
class Signatures:
    """What dedup knows about which documents are alike. The module `signatures` reads the files."""

    signer: Node  # over the chunks; it writes each document's digest and MinHash signature
    threshold: float | None  # None if only equal texts count as alike
    is_of_all_rows: bool  # whether the signer sees every document exactly as it was read
    duplicates: All  # the documents that were dropped, each with the one that stayed


@dataclass(frozen=True)
class Repeats:
    """How many copies each document gets. The shuffle makes them, once it has drawn the holdout."""

    column: str  # a number; a fraction is the chance of one more copy, and null is 1
    # The node that made the copies. Its fact `copies` lists [copies, documents, their bytes] for each number of copies.
    drawn_by: Node | None = None


@dataclass(frozen=True)
class Docs:
    as_read: Node  # it turns the source files into documents
    as_cleaned: Node  # it wrote the text in its final wording, chunk by chunk
    text: Node  # it wrote the text as it lies now: the same node, or after the shuffle the one that writes piles
    size: TextSize  # roughly the bytes of text that a chunk still has
    splits: tuple[str, ...]
    masks: tuple[SideFile, ...] = ()  # rows of the text that have been dropped since it was written
    columns: Mapping[str, Column] = field(default_factory=dict)
    # Columns that only a sample has, and that no stage can read, such as what each rule of a step measured.
    sample_columns: Mapping[str, Column] = field(default_factory=dict)
    awaited_columns: tuple[str, ...] = ()  # those that the recipe adds only after dedup
    # The files of all columns that may hold a row's own words, including columns that have been replaced since.
    quoting_files: tuple[SideFile, ...] = ()
    edits: SideFile | None = None
    group: Grouping | None = None
    repeats: Repeats | None = None
    reference: "Docs | None" = None  # the documents of the references; see `references`
    signatures: Signatures | None = None
    withheld: SideFile | None = None  # rows of which a release may tell only the origin and the fate
    tokens: Tokens | None = None
    exported: Node | None = None  # it wrote the text files of the release

    def inputs(self, columns: Collection[str] = (), *, text: bool = True) -> dict[str, Link]:
        """What a unit over the same axis as the text reads. Its key holds only the columns that it names."""
        links = {role: file.own for role, file in self._side_files(columns, text).items()}
        if text:
            links[TEXT] = Same(self.text, TEXT)
        return links

    def all_columns(self, columns: Collection[str]) -> dict[str, All]:
        """What a node that runs once reads, to see these columns of every document. See `sides.owners_of`."""
        return {role: file.every for role, file in self._side_files(columns, text=False).items()}

    def kinds(self, columns: Collection[str]) -> dict[str, ColumnKind]:
        """The param with which the work asks the reader for these columns."""
        return {name: self._column(name).kind for name in columns}

    def masked(self, node: Node) -> Self:
        """Without the rows that this node drops."""
        return replace(self, masks=(*self.masks, SideFile(node, MASK)))

    def with_columns(
        self,
        node: Node,
        kinds: Mapping[str, ColumnKind],
        *,
        by_user: bool = False,
        labels: Collection[str] = (),
    ) -> Self:
        """With the columns that this node writes. They replace any of the same names. See `Column` for `labels`."""
        file = SideFile(node, COLUMNS)
        added = {name: Column(kind, file, by_user, name in labels) for name, kind in kinds.items()}
        quoting = self.quoting_files
        if any(column.may_quote for column in added.values()):
            quoting = (*quoting, file)
        return replace(self, columns={**self.columns, **added}, quoting_files=quoting)

    def with_count(self, node: Node, name: str) -> Self:
        """With a column of integers, of which this node writes only those that are not 1."""
        writers = dict.fromkeys([self.as_read, self.as_cleaned])
        gone = (*(SideFile(writer, MASK) for writer in writers), *self.masks)
        column = Column("integer", SideFile(node, COLUMNS), uncounted=gone)
        return replace(self, columns={**self.columns, name: column})

    def edited(self, node: Node) -> Self:
        """Without the spans that this node cuts, and without the rows that it drops for having nothing left."""
        if self.edits:
            # With one layer, every offset counts bytes of the text as it is stored.
            raise ValueError(
                f"{self.edits.node.stage} and {node.stage} both cut spans, and only one stage can"
            )
        return replace(self.masked(node), edits=SideFile(node, EDITS))

    def unedited(self) -> Self:
        """With the cut spans back in place, for a stage that must see all that a document held."""
        return replace(self, edits=None)

    def scaled(self, ratio: float) -> TextSize:
        return lambda graph, chunk: self.size(graph, chunk) * ratio

    @property
    def group_key(self) -> GroupKey | None:
        """Where a document's group is found. None if the groups are the sources, or if there are none."""
        if not self.group or not self.group.by:
            return None
        column = self.columns.get(self.group.by)
        if not column:
            return GroupKey(self.group.by, self.group.by_setting, is_field=True, kind=None)
        return GroupKey(self.group.by, self.group.by_setting, not column.is_named_by_user, column.kind)

    @property
    def left_out(self) -> LeftOut | None:
        """The values of a column or a field whose documents are in no release, if there are any."""
        key = self.group_key
        if not self.group or not self.group.left_out or not key:
            return None
        if key.name in self.awaited_columns:
            return None  # No document has its value yet, and a field of that name is another thing.
        return LeftOut(key, tuple(sorted(self.group.left_out)))

    def leaves_out(self, group: str) -> bool:
        return self.group is not None and group in self.group.left_out

    @property
    def outputs(self) -> list[Node]:
        """The nodes that put documents into the release. The origins of the last one give the release's order."""
        nodes = []
        if self.exported:
            nodes.append(self.exported)
        if self.tokens:
            nodes.append(self.tokens.placed_by)
        return nodes

    def published(self, graph: Graph, node: Node, split: str) -> dict[int, Receipt]:
        """The receipts of the node's units whose documents are in this split of the release."""
        cells = graph.cells(node)
        receipts = graph.receipts(node, split)
        return {number: receipts[number] for number in receipts if not self.leaves_out(cells[number].group)}

    def _column(self, name: str) -> Column:
        if name not in self.columns and ANY_COLUMN in self.columns:
            return self.columns[ANY_COLUMN]
        return self.columns[name]

    def _side_files(self, columns: Collection[str], text: bool) -> dict[str, SideFile]:
        files = {MASK_OF + mask.node.stage: mask for mask in self.masks}
        for name in columns:
            column = self._column(name)
            if column.file:
                prefix = COLUMN_OF if column.uncounted is None else COUNT_OF
                files[prefix + name] = column.file
        if text and self.edits:
            files[EDITS] = self.edits
        if not text:
            # The text's own node has columns for every row that it read, so those less its mask are its rows.
            files[ROWS] = SideFile(self.text, COLUMNS)
            files[MASK_OF + self.text.stage] = SideFile(self.text, MASK)
        return files
