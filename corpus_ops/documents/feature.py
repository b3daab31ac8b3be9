"""What a feature is: a section of the recipe that adds its nodes to the pipeline.

`add` is the only method that a feature must have. The others are called at fixed moments of a run, in the order
in which they stand here.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, Self

from corpus_ops.documents.docs import Docs
from corpus_ops.documents.groups import Grouping
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.sides import ColumnKind
from corpus_ops.documents.source import Source
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import Link
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.settings import Settings

if TYPE_CHECKING:
    from corpus_ops.documents.assembly import Assembly


class Zone(IntEnum):
    """The stretches of every pipeline, in order. A feature must be listed among those of its own zone."""

    TEXT = 1  # writes the text: decompress and clean
    SIDE_FILES = 2  # writes masks, columns and edits, but no text
    SHUFFLE = 3  # writes the text again, in piles
    OUTPUT = 4  # tokenizes or exports
    PAIRS = 5  # joins and mixes the tokens
    AUDIT = 6


class Quoting(IntEnum):
    """How much of the documents the side files, the logs and the release may quote."""

    NOTHING = 0
    CHECKED_TEXT = 1  # A row that could not be read has passed no step, so it is not quoted.
    ALL = 2


class Feature(Settings):
    """The settings of one section. List it in `Recipe`, whose order is the pipeline's."""

    zone: ClassVar[Zone] = Zone.SIDE_FILES
    example: ClassVar[str] = "{}"  # the least that switches it on
    source_keys: ClassVar[tuple[str, ...]] = ()  # the keys of a source that have no effect without it
    writes_text: ClassVar[bool] = False  # whether it puts the documents' text into the release
    # Whether users try it with one setting after another. The cleaned text then stays in the store by default.
    keeps_clean_text: ClassVar[bool] = False
    # The new columns that its `add` gives, for a `prepare` that must know what it has to wait for.
    late_columns: ClassVar[Mapping[str, ColumnKind]] = {}

    # When the recipe is loaded.

    @classmethod
    def of(cls, section: Any, sources: Mapping[str, Source]) -> Self | None:
        """The feature for the value of its section, or None if the recipe does without it."""
        assert section is None or isinstance(section, cls)
        return section

    def needs(self) -> Collection[str]:
        """The sections that it switches on, with their defaults, if the recipe does not have them."""
        return ()

    def grouping(self) -> Grouping | None:
        """The groups that the features before it must keep apart."""
        return None

    def wanted_columns(self) -> Collection[str]:
        """The columns that it reads after the shuffle. Only these are carried through the shuffle."""
        return ()

    def ranked_columns(self) -> Mapping[str, str]:
        """By the recipe's key that names it, each column by which it ranks documents."""
        return {}

    def joins_pairs(self) -> bool:
        """Whether it copies the tokens into larger files, after which the smaller ones can be deleted."""
        return False

    def max_tokens(self) -> int | None:
        """The most tokens that a document with turns may have, since such a document cannot be cut."""
        return None

    def quoting(self, sources: Mapping[str, Source]) -> Quoting:
        """How much it lets all features quote."""
        return Quoting.ALL

    def prepare(self, pipeline: "Assembly", docs: Docs) -> Docs:
        """Add the nodes that must come before every `add` of its zone."""
        return docs

    def add(self, pipeline: "Assembly", docs: Docs) -> Docs:
        """Add its nodes, and return the corpus as they leave it."""
        raise NotImplementedError

    # While a run is planned.

    def pin(self, planning: Planning) -> None:
        """Fix the files that its nodes read. This comes before the sources are listed, which may be slow."""

    def pin_chunks(self, planning: Planning, chunks: Sequence[Chunk]) -> None:
        """Fix what depends on the list of source files."""

    # Between the phases of a run, and before it publishes. Each raises to stop the run.

    def check(self, pipeline: "Assembly", graph: Graph) -> None:
        """Check what is built so far."""

    def check_full(self, pipeline: "Assembly", graph: Graph) -> None:
        """Check what only the whole corpus can show. A sample skips this, so that its report can show the cause."""

    # When the release is made.

    def evidence(self, pipeline: "Assembly") -> Mapping[str, Link]:
        """Files of its nodes that the release keeps in provenance/, by their names there."""
        return {}

    def reports(self, pipeline: "Assembly", graph: Graph) -> Mapping[str, Any]:
        """JSON made from the receipts. Each entry becomes provenance/NAME.json, and NAME in the manifest."""
        return {}

    def describe(
        self, pipeline: "Assembly", graph: Graph, manifest: Manifest, files: dict[str, File]
    ) -> None:
        """Add to the manifest, which has `warnings`, and to the release's files by path, which count in its id."""

    def contents(self, graph: Graph) -> Mapping[str, Sequence[str]]:
        """By recipe key, the digests of the files that it names, so that `diff` sees a change under that key."""
        return {}

    def summary(self, manifest: Manifest) -> list[str]:
        """Its lines at the end of a run."""
        return []

    def sample_scales(self, pipeline: "Assembly", graph: Graph) -> Mapping[tuple[str, str], float]:
        """By stage and split, how many times larger the full build is, if the sources' sizes do not tell."""
        return {}


class FirstFeature(Feature):
    """The feature that makes documents out of the source files."""

    zone = Zone.TEXT

    def start(self, pipeline: "Assembly") -> Docs:
        raise NotImplementedError

    def add(self, pipeline: "Assembly", docs: Docs) -> Docs:
        return docs
