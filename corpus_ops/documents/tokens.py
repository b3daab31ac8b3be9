"""`Tokens`: the corpus once it is tokenized, and the .bin/.idx pairs that a release makes of it.

Each chunk or pile has a pair for each stream. The streams run in parallel: they have the same
documents, with the same lengths. So whatever joins or reorders one stream does the same to all.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corpus_ops.documents.groups import Grouping
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import Link, Node, Picked
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store.receipts import File, Receipt

IGNORED = -100  # the label of a token that is not trained on


class TokenStream(NamedTuple):
    key: str  # Megatron's name for it in a prefix: `text` in train_text_document
    file: str  # a unit writes FILE.bin and FILE.idx
    dtype: Callable[[Plan], str]


class Bundle(NamedTuple):
    """The tokenized units that belong together: those of one split, or of one group in a split."""

    split: str
    group: str  # empty if the corpus has no groups
    stem: str  # how the names of its files begin in a release
    units: dict[int, Receipt]
    is_published: bool

    @property
    def tokens(self) -> int:
        return sum(receipt.facts["tokens"] for receipt in self.units.values())

    @property
    def text_bytes(self) -> int:
        return sum(receipt.facts["text_bytes"] for receipt in self.units.values())

    @property
    def documents(self) -> int:
        return sum(receipt.counts.written for receipt in self.units.values())


class Pair(NamedTuple):
    """A .bin and its .idx in a release, in each stream."""

    stem: str
    group: str  # empty if it holds all groups
    unit: int  # the number of the unit that has its files
    receipt: Receipt  # of that unit
    counted_by: Sequence[Receipt]  # the units whose facts add up to its size

    @property
    def tokens(self) -> int:
        return sum(receipt.facts["tokens"] for receipt in self.counted_by)

    @property
    def trained_tokens(self) -> int:
        """Only for tokens that have labels."""
        return sum(receipt.facts["trained_tokens"] for receipt in self.counted_by)


@dataclass(frozen=True)
class Tokens:
    node: Node  # it tokenizes, with a unit for each chunk or pile
    # The ids, and then their labels if any source masks its prompts. Each has the node that writes it, unit by unit.
    streams: Mapping[TokenStream, Node]
    has_sentences: bool
    bundles: Callable[[Graph], list[Bundle]]  # call it once `node` is complete
    pairs: Callable[[Graph, str], list[Pair]]  # what the release has of a split
    placed_by: Node  # its origins list the release's documents, in their order
    joined_by: Node | None = None  # it joins the units' pairs into those of the release

    @property
    def ids(self) -> TokenStream:
        return next(iter(self.streams))

    @property
    def labels(self) -> TokenStream | None:
        """For each token its own id, or IGNORED. They are not shifted."""
        return list(self.streams)[1] if len(self.streams) > 1 else None

    def size(self, graph: Graph, chunk: int) -> float:
        """The bytes of all streams for a chunk, roughly."""
        return sum(node.size(graph, chunk) for node in self.streams.values())

    def paired_by(self, stream: TokenStream) -> Node:
        """The node whose units have the files of the release's pairs."""
        return self.joined_by or self.streams[stream]

    def file_of(self, graph: Graph, pair: Pair, stream: TokenStream, ending: str) -> File:
        return graph.require(self.paired_by(stream), pair.unit).files[f"{stream.file}.{ending}"]

    def links(self, bundles: Callable[[Graph, int], Sequence[Bundle]]) -> dict[str, Link]:
        """For a unit that joins the given bundles: their .bin and .idx files in every stream, by name."""
        links: dict[str, Link] = {}
        for stream, node in self.streams.items():
            for name in (f"{stream.file}.bin", f"{stream.file}.idx"):
                links[name] = link_to_bundles(node, name, bundles)
        return links

    def prefix(self, pair: Pair, stream: TokenStream) -> str:
        level = "sentence" if self.has_sentences else "document"
        return f"{pair.stem}_{stream.key}_{level}"


def link_to_bundles(node: Node, name: str, bundles: Callable[[Graph, int], Sequence[Bundle]]) -> Picked:
    """The node's file of this name, for each unit in the bundles that the reading unit gets."""

    def pick(graph: Graph, number: int) -> list[File]:
        files = []
        for bundle in bundles(graph, number):
            for unit in bundle.units:
                file = graph.require(node, unit).file(name)
                assert file, f"every unit of {node.stage} writes {name}"
                files.append(file)
        return files

    return Picked(node, name, pick)


def find_bundles(node: Node, splits: Sequence[str], group: Grouping | None, graph: Graph) -> list[Bundle]:
    """In the order of the splits, and within a split in the order of the units."""
    members: dict[tuple[str, str], dict[int, Receipt]] = {}
    for split in splits:
        if not group:
            members[split, ""] = {}
        for number, receipt in graph.receipts(node, split).items():
            name = graph.cells(node)[number].group if group else ""
            members.setdefault((split, name), {})[number] = receipt

    # A group may be any text. Stems that would be alike, even on a disk that ignores case, get a hash.
    uses = Counter(_stem(split, name).casefold() for split, name in members)
    bundles = []
    for (split, name), units in members.items():
        stem = _stem(split, name)
        if name and uses[stem.casefold()] > 1:
            stem += "_" + hashlib.sha256(name.encode()).hexdigest()[:8]
        is_left_out = group is not None and name in group.left_out
        bundles.append(Bundle(split, name, stem, units, is_published=bool(units) and not is_left_out))
    return bundles


def _stem(split: str, group: str) -> str:
    if not group:
        return split
    plain = re.sub(r"[^\w.-]+", "_", group).strip("_")
    return f"{split}_{plain.encode()[:100].decode(errors='ignore')}"
