"""How a node names the side files that it reads.

A side file holds facts about some of a chunk's rows, and lies beside the text, which stays as it is. There are
masks, columns, edits and origins. `side_files` has their format. This module imports nothing heavy, since
DAG files import it.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from corpus_ops.engine.execute.work import Work
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import ONCE, All, Link, Mine, Node, Same
from corpus_ops.engine.store.receipts import File

MASK, COLUMNS, EDITS, ORIGINS = "mask", "columns", "edits", "origins"

# A kind is "unknown" only until planning has looked at the files that tell it. See `Assembly.pins`.
ColumnKind = Literal["text", "number", "integer", "boolean", "unknown"]
# For a node that reads the side files of all chunks: the role and the chunk of each of its input files.
Owners = tuple[tuple[str, int], ...]


class _AllFromOne(All):
    """Every chunk's file, NAME-NUMBER, from a node that runs once."""

    def by_number(self, graph: Graph, split: str = "") -> dict[int, File]:
        prefix = f"{self.name}-"
        files = graph.require(self.node).named(prefix)
        return dict(sorted((int(file.name.removeprefix(prefix)), file) for file in files))


@dataclass(frozen=True, eq=False)
class SideFile:
    """One file for each chunk. A node over the chunks calls it NAME, and a node that runs once NAME-NUMBER.

    A chunk about which there is nothing to say has no file.
    """

    node: Node
    name: str

    @functools.cached_property
    def own(self) -> Link:
        """The file of the chunk that reads."""
        if self.node.over is ONCE:
            return Mine(self.node, self.name)
        return Same(self.node, self.name)

    @functools.cached_property
    def every(self) -> All:
        """The files of all chunks."""
        if self.node.over is ONCE:
            return _AllFromOne(self.node, self.name)
        return All(self.node, self.name)


@dataclass(frozen=True)
class Column:
    """A typed value that the pipeline keeps for every document. It is null where its file has no row."""

    kind: ColumnKind
    file: SideFile | None  # None after the shuffle, when the values travel with the text
    # Whether the user chose its name. Such a column hides a field of the same name.
    is_named_by_user: bool = False
    # Whether its text is a model's answer, and so quotes nothing. Only such text is published of a dropped row.
    is_label: bool = False
    # Set only for a count, which is 1 where its file has no row. The rows in these masks were gone before it was
    # taken, and stay null.
    uncounted: tuple[SideFile, ...] | None = None

    @property
    def may_quote(self) -> bool:
        """Whether it may hold a row's own words."""
        return self.kind == "text" and not self.is_label


def owners_of(links: Mapping[str, All], graph: Graph) -> Owners:
    """The param with which the work of a node that reads `links` can call `files_by_chunk`."""
    return tuple((role, number) for role, link in links.items() for number in link.by_number(graph))


def files_by_chunk(work: Work, owners: Owners) -> dict[int, dict[str, list[File]]]:
    """The inputs of a node that reads all chunks, as a node over one chunk would have them."""
    waiting = {role: iter(files) for role, files in work.inputs.items()}
    chunks: dict[int, dict[str, list[File]]] = defaultdict(dict)
    for role, number in owners:
        chunks[number][role] = [next(waiting[role])]
    return dict(sorted(chunks.items()))
