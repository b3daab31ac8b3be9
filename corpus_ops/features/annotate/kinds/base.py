"""What an annotator is: settings that give one column, and the nodes that write it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias

from pydantic import Field

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import Docs
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.sides import ColumnKind
from corpus_ops.engine.execute.work import InOrder, Params, Work
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import Link, Node
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store.receipts import File
from corpus_ops.errors import needs_extra
from corpus_ops.resources import OwnResources, Placement
from corpus_ops.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_ops.documents.shards import Documents

FILES = "files"  # the role under which a unit gets the annotator's own files
BYTES_PER_BYTE = 0.003  # what a column takes in the store for a byte of text, roughly

# The kinds that a recipe can give as an annotator's `type`.
Type = Literal["text", "number", "integer", "boolean"]


class Scores(NamedTuple):
    """A batch's values, from a scorer that gives null for a value of another type."""

    values: "pa.Array"
    other_type: int = 0  # how many of the nulls stand for such a value
    example: str | None = None  # the first of those, as "ROW holds WHAT"
    numbers: int = 0  # how many values are numbers that became text because the recipe gives no type


Scorer: TypeAlias = Callable[["Documents"], "pa.Array | Scores"]


def stage_of(name: str) -> str:
    """The stage that writes the column of this name."""
    return f"annotate_{name}"


def asset_of(name: str, file: str) -> str:
    """The name under which the plan has one of an annotator's files."""
    return f"annotate.{name}/{file}"


def assets_of(plan: Plan, name: str) -> dict[str, File]:
    """An annotator's files, in the order in which its units get them."""
    prefix = asset_of(name, "")
    return {
        asset.removeprefix(prefix): file
        for asset, file in sorted(plan.assets.items())
        if asset.startswith(prefix)
    }


def texts_to_score(docs: Docs) -> Docs:
    """The texts as `clean` wrote them, less the duplicates if dedup has run.

    No other stage's verdicts count, so that a new benchmark or a takedown scores nothing again.
    """
    masks = tuple(mask for mask in docs.masks if "duplicate" in mask.node.reasons)
    return replace(docs.unedited(), masks=masks)


@dataclass(frozen=True, eq=False)
class OwnFiles(Link):
    """The files that the plan pinned for the annotator of this name."""

    name: str

    def files(self, graph: Graph, number: int, split: str) -> Sequence[File]:
        return graph.once(self, lambda: list(assets_of(graph.plan, self.name).values()), files_of=None)


class Annotator(Settings):
    """One entry of `annotate`. Every method that takes `name` gets the name of the entry, which is the column's."""

    # The key that tells this kind from the others.
    key: ClassVar[str]
    # Whether a column without any value shows that the recipe is wrong.
    needs_values: ClassVar[bool] = False

    @property
    def waits(self) -> bool:
        """Whether it comes after dedup, even if no column that it reads does."""
        return False

    @property
    def is_label(self) -> bool:
        """Whether its text values are a model's labels, and so quote nothing of a document."""
        return False

    def reads(self, name: str, columns: Mapping[str, ColumnKind]) -> Collection[str]:
        """Those of these columns that it is computed from."""
        return ()

    def add(self, name: str, pipeline: Assembly, docs: Docs) -> Docs:
        """Add its nodes, and return the corpus `with_column`."""
        raise NotImplementedError

    def with_column(self, name: str, node: Node, kind: ColumnKind, docs: Docs) -> Docs:
        return docs.with_columns(node, {name: kind}, by_user=True, labels=[name] if self.is_label else [])

    def pin(self, name: str, planning: Planning) -> Type | None:
        """Pin its files under `asset_of`. If it has the setting `type`, return the kind that the files show."""
        return None

    def describe(self) -> str:
        """What the column comes from, for the summary and the report."""
        raise NotImplementedError

    def complaint(self, name: str, pipeline: Assembly, graph: Graph) -> str | None:
        """What is wrong with the finished column, if anything. Only a kind with `needs_values` is asked."""
        return None

    def advice(self, name: str, graph: Graph) -> str:
        """What to do if no document has a value. Only a kind with `needs_values` is asked."""
        raise NotImplementedError


class ScoreParams(Params):
    """An annotator's files count by their content, as inputs, so no path is in the key."""

    settings: InOrder
    files: tuple[str, ...] = ()  # the names of the inputs under FILES
    name: str = Field(exclude=True)
    annotator: "Scoring" = Field(exclude=True)
    chunk: str = Field(exclude=True)  # for messages
    pinned: Any = Field(default=None, exclude=True)  # what `pin` left in the plan's pins under its stage

    def own_files(self, work: Work) -> dict[str, File]:
        return dict(zip(self.files, work.inputs[FILES], strict=True))


class Scoring(Annotator):
    """An annotator that computes each value from the document's text or fields, chunk by chunk."""

    # Raise the version when the same settings come to give other values.
    version: ClassVar[int] = 1
    # The settings that name files or say how to compute, and so are in no key.
    unhashed: ClassVar[tuple[str, ...]] = ()
    libraries: ClassVar[tuple[str, ...]] = ()
    # The most documents that a worker takes at once, if each is slow. Otherwise it takes a whole batch.
    piece: ClassVar[int | None] = None

    skip_duplicates: bool = False
    resources: OwnResources | None = None

    @property
    def waits(self) -> bool:
        return self.skip_duplicates

    @property
    def kind(self) -> ColumnKind:
        raise NotImplementedError

    @property
    def forks(self) -> bool:
        """Whether forked workers can use what `start` has loaded."""
        return True

    def add(self, name: str, pipeline: Assembly, docs: Docs) -> Docs:
        return self.with_column(name, pipeline.add(self.node(name, docs)), self.kind, docs)

    def node(self, name: str, docs: Docs) -> Node:
        settings = self.model_dump(mode="json", exclude={"skip_duplicates", "resources", *self.unhashed})

        def params(graph: Graph, number: int) -> ScoreParams:
            files = graph.once(params, lambda: tuple(assets_of(graph.plan, name)), files_of=None)
            return ScoreParams(
                settings={"kind": self.key, **settings},
                files=files,
                name=name,
                annotator=self,
                chunk=graph.plan.chunks[number].name,
                pinned=graph.plan.pins.get(stage_of(name)),
            )

        return Node(
            stage=stage_of(name),
            version=self.version,
            over=docs.text.over,
            inputs={**texts_to_score(docs).inputs(), FILES: OwnFiles(name)},
            params=params,
            run="corpus_ops.features.annotate.scoring:score",
            size=docs.scaled(BYTES_PER_BYTE),
            libraries=self.libraries,
            placement=Placement(f"annotate.{name}.resources", self.resources) if self.resources else None,
            keys={"settings": f"annotate.{name}", FILES: f"annotate.{name}.{self.key}"},
        )

    def start(self, params: ScoreParams, work: Work) -> Scorer:
        """Load the model. This is called before workers are forked, and a process keeps the result for later units."""
        raise NotImplementedError

    def check_files(self, params: ScoreParams, work: Work) -> None:
        """Called before and after each unit, for files that are not read from their pinned copies."""

    def facts_without_values(self, batch: "Documents") -> dict[str, Any]:
        """For `advice`: what to note of a chunk's first batch, if the chunk has no value."""
        return {}


def check_installed(libraries: Collection[str], extra: str, setting: str) -> None:
    for library in libraries:
        if not any(metadata.distributions(name=library)):
            raise needs_extra(extra, setting)
