"""How a stage is declared. Everything else that the engine does with it follows from its `Node`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.store.receipts import File
from corpus_ops.resources import Placement

if TYPE_CHECKING:
    from corpus_ops.engine.graph import Graph


class Cell(NamedTuple):
    """One place on an axis, such as a chunk or a pile. A stage has a unit for each cell of its axis."""

    label: str
    split: str = ""
    idle: bool = False  # An idle cell keeps its number, but has no unit.
    group: str = ""  # what all the unit's documents belong to, such as a source
    share: float = 1  # the share of its input files that the unit reads


@dataclass(frozen=True, eq=False)
class Axis:
    """The cells of a stage. `cells` is called only once the nodes in `counted_from` are complete."""

    name: str
    cells: Callable[["Graph"], Sequence[Cell]]
    counted_from: tuple["Node", ...] = ()
    fans_out: bool = True  # whether its units are worth tasks of their own
    guess: Callable[["Graph"], int] | None = None  # how many cells there will be, while that is not known


class _ChunkCells(Sequence[Cell]):
    """Each is made when it is first asked for, so that a task reads only its own page of the plan's chunks."""

    def __init__(self, graph: "Graph") -> None:
        self._chunks = graph.plan.chunks
        self._made: dict[int, Cell] = {}

    def __len__(self) -> int:
        return len(self._chunks)

    def __getitem__(self, number: int) -> Cell:  # type: ignore[override]
        if number not in self._made:
            chunk = self._chunks[number]
            self._made[number] = Cell(chunk.name, chunk.split, bool(chunk.skipped), chunk.source)
        return self._made[number]


CHUNKS = Axis("chunk", _ChunkCells)
ONCE = Axis("all", lambda _: [Cell("all chunks")], fans_out=False)


class Link:
    """Where a unit's input files come from. A file that does not exist is no input, and is in no key."""

    def files(self, graph: "Graph", number: int, split: str) -> Sequence[File]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Asset(Link):
    """A file that the plan pinned. A node's key holds only the assets that it names."""

    name: str

    def files(self, graph: "Graph", number: int, split: str) -> Sequence[File]:
        return [graph.plan.assets[self.name]] if self.name in graph.plan.assets else []


@dataclass(frozen=True, eq=False)
class Output(Link):
    """Files that another node wrote."""

    node: "Node"
    name: str

    def is_read(self, graph: "Graph") -> bool:
        """False once it is certain that no unit gets a file by this link."""
        return True


class Same(Output):
    """The files of the node's unit with the same number, whose names start with `name`."""

    def files(self, graph: "Graph", number: int, split: str) -> Sequence[File]:
        return graph.require(self.node, number).named(self.name) if graph.has(self.node, number) else []


class Mine(Output):
    """This unit's file, NAME-NUMBER, from a node that runs once."""

    def files(self, graph: "Graph", number: int, split: str) -> Sequence[File]:
        files = graph.once(self.node, lambda: graph.require(self.node).files, self.node.stage)
        file = files.get(f"{self.name}-{number}")
        return [file] if file else []


@dataclass(frozen=True, eq=False)
class All(Output):
    """The file of this name from every unit; or with `split`, from that split's units that wrote documents.

    In both, `{split}` stands for the split of the unit that reads.
    """

    split: str | None = None

    def by_number(self, graph: "Graph", split: str = "") -> dict[int, File]:
        """The files by the number of the unit that wrote each."""

        def find() -> dict[int, File]:
            name = self.name.format(split=split)
            receipts = graph.receipts(self.node, self.split and self.split.format(split=split))
            files = {}
            for number, receipt in receipts.items():
                if file := receipt.file(name):
                    files[number] = file
            return files

        return graph.once((self, split), find, self.node.stage)

    def files(self, graph: "Graph", number: int, split: str) -> Sequence[File]:
        stage = self.node.stage
        return graph.once((self, split, list), lambda: list(self.by_number(graph, split).values()), stage)


@dataclass(frozen=True, eq=False)
class Picked(Output):
    """Those of a complete node's files that `pick` gives for the unit that reads. They start with `name`."""

    pick: Callable[["Graph", int], Sequence[File]]

    def files(self, graph: "Graph", number: int, split: str) -> Sequence[File]:
        return self.pick(graph, number)


class Bulky(NamedTuple):
    """The files that are deleted once they have been read, unless the recipe keeps them."""

    prefix: str
    keep: str  # the word in the recipe's `keep`
    noun: str | None = "chunk"  # names the phase that restores them for a node that reads them all


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    """One stage in one recipe. Its key hashes `stage`, `version`, the params and the inputs' digests."""

    stage: str
    version: int = 1  # raise it when the same params and inputs would give other bytes
    over: Axis
    inputs: Mapping[str, Link | Sequence[Link]]  # by the role under which the work gets them
    params: Callable[["Graph", int], Params]
    run: str  # module:function, which only the child imports
    after: tuple[
        "Node", ...
    ] = ()  # further nodes that must be complete, because `params` reads their receipts
    fetches: bool = False  # It downloads. Such a node is never forced, and has no unit for a local chunk.
    optional: bool = False  # Most corpora have no unit of it, so it is shown only once it has one.
    placement: Placement | None = None  # With resources of its own, it gets a phase of its own.
    bulky: Bulky | None = None
    size: Callable[["Graph", int], float] = lambda graph, chunk: 0  # the bytes written for a chunk, roughly
    reasons: Mapping[str, str] = field(default_factory=dict)  # for each, the end of "dropped because ..."
    libraries: tuple[str, ...] = ()  # those that shape its bytes
    # By param or role, the recipe's key behind it, unless that has the same name. {} is the source. Of
    # several keys, only one whose value has changed is blamed.
    keys: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)

    def links(self, role: str) -> Sequence[Link]:
        found = self.inputs[role]
        return [found] if isinstance(found, Link) else found

    @functools.cached_property
    def reads(self) -> list[Output]:
        """Its links to the files of other nodes."""
        outputs = []
        for role in self.inputs:
            outputs += [link for link in self.links(role) if isinstance(link, Output)]
        return outputs

    @functools.cached_property
    def follows(self) -> list["Node"]:
        """The nodes whose unit of the same number must be done first."""
        return list(dict.fromkeys(link.node for link in self.reads if isinstance(link, Same)))

    @functools.cached_property
    def consumes(self) -> list["Node"]:
        """The followed nodes whose bulky files it reads."""
        nodes = []
        for link in self.reads:
            bulky = link.node.bulky
            if isinstance(link, Same) and bulky and link.name.startswith(bulky.prefix):
                nodes.append(link.node)
        return list(dict.fromkeys(nodes))

    @functools.cached_property
    def awaits(self) -> list["Node"]:
        """The nodes of which all units must be done first."""
        whole = (link.node for link in self.reads if not isinstance(link, Same))
        return list(dict.fromkeys([*self.over.counted_from, *whole, *self.after]))

    @functools.cached_property
    def gathers(self) -> list["Node"]:
        """The awaited nodes whose bulky files it reads."""
        nodes = []
        for link in self.reads:
            bulky = link.node.bulky
            if not isinstance(link, Same) and bulky and link.name.startswith(bulky.prefix):
                nodes.append(link.node)
        return list(dict.fromkeys(nodes))
