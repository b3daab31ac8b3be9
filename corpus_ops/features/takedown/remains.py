"""Where the text that a recipe takes down may still be, once `gc` has removed its garbage."""

from collections import defaultdict
from collections.abc import Iterator

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.sampling import is_sample
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.nodes import CHUNKS
from corpus_ops.engine.space.garbage import Garbage
from corpus_ops.engine.store.paths import unit_folder
from corpus_ops.engine.store.releases import history, pinned_ids
from corpus_ops.features.takedown import Takedown
from corpus_ops.notation import count_of, some

_MOST_PATHS = 20  # If a stage has more places than this, its folder is named instead.
_DECIDING = ("sources", "exclude", "decompress", "clean", "dedup")  # what a takedown's result depends on
_UNFINISHED = "an unfinished run; see --grace"

Places = Iterator[tuple[str, str]]  # each place, and why the text is still there


def describe_remains(garbage: Garbage) -> list[str]:
    lines = []
    for name in garbage.recipes:
        graph = garbage.wanted.last[name]
        # A sample is listed among the places of its recipe.
        if "takedown" not in graph.nodes or is_sample(graph.plan):
            continue
        if not _takes_down(graph):
            continue
        if not _is_published(graph) or not graph.is_complete("takedown"):
            lines.append(
                f"{name} has not been published since its recipe or corpus-ops changed, so its latest release "
                "and the work behind it may hold text that is to be taken down. Run it, and then gc again."
            )
            continue
        places = [f"  {place}  ({why})" for place, why in _RemainsSearch(graph, garbage).places()]
        if places:
            lines += [f"Text that {name} takes down may remain in:", *places]
    return lines


def _takes_down(graph: Graph) -> bool:
    """Every recipe that reads a release has the stage, and most of them take nothing down."""
    assert isinstance(graph.pipeline, Assembly)
    feature = graph.pipeline.features["exclude"]
    if isinstance(feature, Takedown) and feature.entries:
        return True
    receipt = graph.receipt(Unit("takedown", 0))
    return bool(receipt and receipt.facts["chunks"])


class _RemainsSearch:
    """Looks for one recipe's remains among the files that `gc` leaves."""

    def __init__(self, graph: Graph, garbage: Garbage) -> None:
        self._graph, self._garbage, self._root = graph, garbage, graph.store.root
        self._chunks = _affected_chunks(graph)
        self._done: dict[str, Graph] = {}  # this recipe, and those that have made the same takedown
        self._sharing: dict[
            str, str
        ] = {}  # the recipes that read some of its files, each with what to call it
        self._unrelated: list[str] = []
        own_files = {chunk.file.identity for chunk in graph.plan.chunks}
        for name, other in garbage.wanted.last.items():
            if _deciding(other) == _deciding(graph) and _is_published(other):
                self._done[name] = other
            elif name == f"{graph.plan.name}+sample":
                self._sharing[name] = "its sample"
            elif any(chunk.file.identity in own_files for chunk in other.plan.chunks):
                self._sharing[name] = f"the recipe {name}"
            else:
                self._unrelated.append(name)

    def places(self) -> Places:
        files = [self._graph.plan.chunks[number].file for number in self._chunks]
        local = [file.identity for file in files if not file.remote]
        if local:
            yield some(local), "the source itself"
        yield from self._units()
        yield from self._releases()
        yield from self._other_recipes()
        yield from self._scratch()

    def _units(self) -> Places:
        for (stage, why), paths in sorted(self._paths_of_units().items()):
            if len(paths) > _MOST_PATHS:
                yield f"{self._root}/_store/units/{stage}", f"{why}, in {count_of(len(paths), 'place')}"
                continue
            for path in sorted(paths):
                yield f"{self._root}/{path}", why

    def _paths_of_units(self) -> dict[tuple[str, str], set[str]]:
        """Files and folders of units, by stage and by why they stay."""
        with_text: dict[str, str | None] = {}
        current = set()  # the attempts whose files today's plans use
        for graph in self._done.values():
            for path, reason in _files_with_text(graph, self._chunks):
                with_text[path] = with_text.get(path) or reason
            for unit in graph.known_units():
                if receipt := graph.receipt(unit):
                    current.add((receipt.key, receipt.attempt))

        found = defaultdict(set)
        for entry in self._garbage.staying:
            if not entry.path.startswith("_store/units/") or entry.path.count("/") < 5:
                continue
            _, _, stage, key, attempt, _ = entry.path.split("/", 5)
            users = self._garbage.wanted.keys.get(key, {self._graph.plan.name})
            sharers = [self._sharing[user] for user in sorted(users) if user in self._sharing]
            why = with_text.get(entry.path) or (sharers[0] if sharers else _UNFINISHED)
            is_ours = any(user in self._done for user in users)
            if entry.path in with_text:
                found[stage, why].add(entry.path)
            elif (key, attempt) not in current and (sharers or is_ours):
                found[stage, why].add(unit_folder(stage, key))
        return found

    def _releases(self) -> Places:
        for recipe in self._done:
            releases = set()
            for entry in self._garbage.staying:
                if entry.path.startswith(f"{recipe}/releases/"):
                    releases.add(entry.path.split("/")[2])
            latest = next(iter(history(self._graph.store, recipe)))
            pinned = pinned_ids(self._graph.store, recipe)
            for release in sorted(releases - {latest}):
                why = "a pinned release" if release in pinned else "an earlier release; see --keep-releases"
                if readers := self._garbage.wanted.readers.get(release):
                    why = f"an earlier release that is a source of {some(sorted(readers))}"
                yield f"{self._root}/{recipe}/releases/{release}", why

    def _other_recipes(self) -> Places:
        for name, called in self._sharing.items():
            yield f"{self._root}/{name}", called
        for name in self._unrelated:
            yield f"{self._root}/{name}", "another recipe, if its sources have the text"
        if self._unrelated:
            yield (
                f"{self._root}/_store/units",
                f"only the work of {some(self._unrelated)}, on the same condition",
            )

    def _scratch(self) -> Places:
        scratch = self._graph.store.scratch
        going = {item.local for item in self._garbage.items}
        for path in sorted([*scratch.glob("*"), *scratch.glob("partial/*")]):
            if path not in going and path.name != "partial":
                yield str(path), _UNFINISHED


def _is_published(graph: Graph) -> bool:
    """Whether the recipe's latest release was made from this plan."""
    releases = list(history(graph.store, graph.plan.name).values())
    return bool(releases) and releases[0].plan == graph.plan.id


def _deciding(graph: Graph) -> list[object]:
    """What two recipes must share to take down the same documents. Other files can hold other copies."""
    files = [chunk.file for chunk in graph.plan.chunks]
    settings = [graph.plan.setting(section) for section in _DECIDING]
    return [is_sample(graph.plan), files, settings]


def _affected_chunks(graph: Graph) -> list[int]:
    """The chunks with a match or a copy, or with broken rows, which no rule can see into."""
    chunks = set(graph.require(graph.nodes["takedown"]).facts["chunks"])
    for number, receipt in graph.receipts(graph.nodes["decompress"]).items():
        if "bad_row" in receipt.counts.dropped:
            chunks.add(number)
    return sorted(chunks)


def _files_with_text(graph: Graph, chunks: list[int]) -> Iterator[tuple[str, str | None]]:
    """The files that have these chunks' text from before the takedown, and why the recipe keeps each, if it does."""
    assert isinstance(graph.pipeline, Assembly)
    for columns in graph.pipeline.docs.quoting_files:
        if graph.is_complete(columns.node.stage):
            for number, file in columns.every.by_number(graph).items():
                if number in chunks:
                    yield file.location, "a column that holds text, such as a URL"
    for stage, node in graph.nodes.items():
        if stage == "takedown":
            return
        if node.over is not CHUNKS:
            continue
        why = None
        if not graph.pipeline.is_evicted(node):
            why = "the source's download" if node.fetches else f"keep lists {stage}"
        for number in chunks:
            if graph.has(node, number):
                for file in graph.bulky(Unit(stage, number)):
                    yield file.location, why
