"""The graph of a plan's units: which units there are, what each one reads, and what its key is.

A key hashes the content of a unit's inputs, so it is known only once the units before it have receipts. The
graph is therefore worked out on demand, as far as the receipts in the store allow, and is remembered. If a
unit is built again and gives other bytes, all that was worked out is forgotten.

`ReceiptCache` holds the receipts, and decides how they are read from the store.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from corpus_ops.engine.cache import ReceiptCache
from corpus_ops.engine.execute.work import WorkOrder
from corpus_ops.engine.keys import LastHashed, describe, key_of
from corpus_ops.engine.nodes import CHUNKS, Axis, Cell, Node
from corpus_ops.engine.pipeline import Phase
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store import Store, paths
from corpus_ops.engine.store.receipts import File, Receipt, load_receipt
from corpus_ops.engine.store.snapshots import NumberedReceipt
from corpus_ops.errors import CorpusError

T = TypeVar("T")

_ANY_STAGE = ""


class Unit(NamedTuple):
    """One stage's work for one cell of its axis, such as tokenizing chunk 7."""

    stage: str
    number: int


class _Known:
    """All that the graph has worked out from receipts."""

    def __init__(self, stages: Collection[str]) -> None:
        self.keys: dict[str, dict[int, str]] = {stage: {} for stage in stages}
        self.cells: dict[Axis, Sequence[Cell]] = {}
        self.units: dict[str, list[Unit]] = {}
        self.complete: set[str] = set()
        # By stage, the place of the first unit that had no receipt at the last look.
        self.first_missing: dict[str, int] = {}
        # The values of `Graph.once`, by the stage whose files they hold.
        self.shared: dict[str | None, dict[Hashable, Any]] = defaultdict(dict)
        # The order from which a unit that reads all chunks just got its key. Its builder will ask for it next.
        self.spare_order: dict[Unit, WorkOrder] = {}


class Graph:
    """See `ReceiptCache` for `finished` and `beside`."""

    def __init__(
        self,
        store: Store,
        plan: Plan,
        *,
        finished: Collection[str] | None = None,
        beside: "Graph | None" = None,
    ) -> None:
        self.store = store
        self.plan: Plan = plan
        self.pipeline = plan.pipeline
        self.nodes = plan.pipeline.nodes
        self._cache: ReceiptCache = ReceiptCache(store, plan, finished, beside._cache if beside else None)
        self._known = _Known(self.nodes)
        self._last_hashed: dict[tuple[str, str], LastHashed] = defaultdict(dict)  # by stage and split

    def surveying(self) -> AbstractContextManager[None]:
        """For a pass over many units, during which this process builds nothing: the store is read in bulk."""
        return self._cache.surveying()

    @property
    def is_surveying(self) -> bool:
        return self._cache.is_surveying

    def building(self, phase: Phase) -> AbstractContextManager[None]:
        """For building units of a phase: the store is not searched to see if it or a later one is complete."""
        position = self.pipeline.phases.index(phase)
        return self._cache.building(self.pipeline.ahead(position))

    def save_snapshots(self) -> None:
        """Save each stage's receipts in one file, for the processes that join the run from now on."""
        with self.surveying():
            for stage in self.nodes:
                if self._cache.is_finished(stage):
                    continue  # An earlier gate has saved it.
                rows = []
                for unit in self.units(stage) or ():
                    if receipt := self.receipt(unit):
                        rows.append(NumberedReceipt(unit.number, receipt))
                self._cache.save_snapshot(stage, rows, complete=self.is_complete(stage))

    def cells(self, node: Node) -> Sequence[Cell]:
        known = self._known.cells
        if node.over not in known:
            known[node.over] = node.over.cells(self)
        return known[node.over]

    def has(self, node: Node, number: int) -> bool:
        """Whether the node has a unit for this cell. A local file, for one, has no download."""
        if self.cells(node)[number].idle:
            return False
        return not node.fetches or self.plan.chunks[number].is_fetched

    def label(self, unit: Unit) -> str:
        return self.cells(self.nodes[unit.stage])[unit.number].label

    def units(self, stage: str) -> list[Unit] | None:
        """The stage's units in order, or None while their number depends on work that is not done."""
        known = self._known.units
        if stage not in known:
            node = self.nodes[stage]
            if self.plan.is_outdated and node.over is not CHUNKS:
                return None
            if not all(self.is_complete(other.stage) for other in node.over.counted_from):
                return None
            numbers = range(len(self.cells(node)))
            known[stage] = [Unit(stage, number) for number in numbers if self.has(node, number)]
        return known[stage]

    def known_units(self) -> Iterator[Unit]:
        """The units of all stages whose units are known."""
        for stage in self.nodes:
            yield from self.units(stage) or ()

    def is_complete(self, stage: str) -> bool:
        """Whether every unit of the stage has a receipt."""
        if stage in self._known.complete or self._complete_from_snapshot(stage):
            return True
        if not self._cache.may_read_all(stage):
            return False
        units = self.units(stage)
        if units is None:
            return False
        # Every unit may ask, so the search goes on from the unit that was missing the last time.
        for place in range(self._known.first_missing.get(stage, 0), len(units)):
            if not self.receipt(units[place]):
                self._known.first_missing[stage] = place
                return False
        self._known.complete.add(stage)
        return True

    def is_whole(self) -> bool:
        """Whether every unit of every stage has a receipt."""
        with self.surveying():
            return all(self.is_complete(stage) for stage in self.nodes)

    def before(self, unit: Unit) -> list[Unit]:
        """The units of the same number that this unit reads."""
        nodes = self.nodes[unit.stage].follows
        return [Unit(node.stage, unit.number) for node in nodes if self.has(node, unit.number)]

    def chain(self, unit: Unit) -> list[Unit]:
        """All units of the same number that lead to this unit, earliest first, and then the unit itself."""
        units = []
        for previous in self.before(unit):
            units += self.chain(previous)
        return [*units, unit]

    def followers(self, unit: Unit) -> list[Unit]:
        """The units of the same number that read this unit's bulky files."""
        return [Unit(node.stage, unit.number) for node in self.pipeline.followers(self.nodes[unit.stage])]

    def gatherers(self, node: Node) -> list[Node]:
        """The nodes that read the bulky files of all units of this node, or may yet turn out to."""
        found = []
        for other in self.pipeline.gatherers(node):
            if any(link.node is node and link.is_read(self) for link in other.reads):
                found.append(other)
        return found

    def work_order(self, unit: Unit) -> WorkOrder | None:
        """What it takes to build the unit, or None while something that the unit reads has no receipt.

        An order is made anew each time, since an input that is built again keeps its digest but changes its path.
        """
        if spare := self._known.spare_order.pop(unit, None):
            return spare
        node = self.nodes[unit.stage]
        if self.plan.is_outdated and not node.fetches:
            return None
        if not all(self.is_complete(awaited.stage) for awaited in node.awaits):
            return None
        if not all(self.receipt(previous) for previous in self.before(unit)):
            return None
        params = node.params(self, unit.number)
        split = self.cells(node)[unit.number].split
        inputs = {role: self._input_files(node, role, unit.number, split) for role in node.inputs}
        last_hashed = self._last_hashed[unit.stage, split] if node.over.fans_out else {}
        hashed = describe(node.version, params, inputs, last_hashed)
        key = key_of(unit.stage, hashed)
        self._known.keys[unit.stage][unit.number] = key
        return WorkOrder(unit.stage, key, node.run, params, inputs, hashed)

    def key(self, unit: Unit) -> str | None:
        """The unit's key, or None while something that the unit reads has no receipt."""
        if key := self._known.keys[unit.stage].get(unit.number):
            return key
        order = self.work_order(unit)
        if not order:
            return None
        if not self.nodes[unit.stage].over.fans_out:
            self._known.spare_order = {unit: order}
        return order.key

    def receipt(self, unit: Unit) -> Receipt | None:
        """The unit's receipt, from the cache or else from the store. None if the unit is not built."""
        if found := self._cached(unit):
            return found
        if self._cache.is_surveying:
            if self._cache.begin_survey_of(unit.stage) and not self._complete_from_snapshot(unit.stage):
                self._read_stage(unit.stage)
            return self._cached(unit)
        if self._cache.note_miss(unit.stage) and self._complete_from_snapshot(unit.stage):
            return self.receipt(unit)
        key = self.key(unit)
        if not key:
            return None
        return self._cache.get(key) or self.reread(unit)

    def require(self, node: Node, number: int = 0) -> Receipt:
        """The receipt of a unit that earlier steps have built."""
        if receipt := self.receipt(Unit(node.stage, number)):
            return receipt
        raise CorpusError(f"a receipt of {node.stage} has vanished from {self.store.root}. Start a new run.")

    def receipts(self, node: Node, split: str | None = None) -> dict[int, Receipt]:
        """The receipts of a complete node, by number. With `split`, of that split's units that wrote documents."""
        self._complete_from_snapshot(node.stage)
        cells = self.cells(node)
        found = {}
        for _, number in self.units(node.stage) or ():
            if split is None or cells[number].split == split:
                receipt = self.require(node, number)
                if not split or receipt.counts.written:
                    found[number] = receipt
        return found

    def once(self, name: Hashable, compute: Callable[[], T], files_of: str | None = _ANY_STAGE) -> T:
        """Compute a value that many units share, such as a list from every chunk's receipt, and remember it.

        A unit's files move when it is built again, so by default the value is then forgotten. To keep it
        longer, give `files_of` the only stage whose files or receipts the value holds, or None if it holds none.
        """
        shared = self._known.shared[files_of]
        if name not in shared:
            shared[name] = compute()
        found: T = shared[name]
        return found

    def forget_shared_lists(self) -> None:
        """Free the lists of files that units shared. With many chunks they take as much memory as the receipts."""
        without_files = self._known.shared[None]
        self._known.shared = defaultdict(dict, {None: without_files})
        self._last_hashed.clear()

    def reread(self, unit: Unit) -> Receipt | None:
        """The receipt as the store has it now. Another run may have built the unit again."""
        key = self.key(unit)
        receipt = load_receipt(self.store, unit.stage, key) if key else None
        if receipt:
            self.remember(unit, receipt)
        return receipt

    def refresh(self, unit: Unit) -> None:
        """Read the unit's receipt if it came from a snapshot, since a task may have built the unit after that."""
        if self._cache.has_used_snapshot(unit.stage):
            self.work_order(unit)  # This replaces the snapshot's key with the unit's present one.
            self.reread(unit)

    def remember(self, unit: Unit, receipt: Receipt) -> None:
        """Take in a receipt, and forget whatever was worked out from a receipt that it replaces."""
        self._known.spare_order.clear()
        old = self._cache.put(unit.number, receipt)
        if not old:
            return
        if _digests(old) != _digests(receipt):
            self._known = _Known(self.nodes)
            self._cache.distrust_snapshots()
        self._known.shared.pop(_ANY_STAGE, None)
        self._known.shared.pop(unit.stage, None)

    def maker(self, file: File) -> Unit | None:
        """The unit that wrote a file. An asset has none."""
        path = paths.parse_unit_path(file.location)
        if path is None:
            return None
        number = self._cache.number_of(path.key)
        return None if number is None else Unit(path.stage, number)

    def bulky(self, unit: Unit) -> list[File]:
        """The files of a built unit that may be evicted."""
        bulky = self.nodes[unit.stage].bulky
        if not bulky:
            return []
        receipt = self.receipt(unit)
        return receipt.named(bulky.prefix) if receipt else []

    def size(self, path: str) -> int | None:
        """The size that a unit's file has in the store, or None if the file is gone."""
        return self._cache.size(path)

    def is_evicted(self, unit: Unit) -> bool:
        return any(self.size(file.location) != file.size for file in self.bulky(unit))

    def _input_files(self, node: Node, role: str, number: int, split: str) -> Sequence[File]:
        links = node.links(role)
        if len(links) == 1:
            # The list is not copied, since thousands of units may each read every chunk.
            return links[0].files(self, number, split)
        files: list[File] = []
        for link in links:
            files += link.files(self, number, split)
        return files

    def _cached(self, unit: Unit) -> Receipt | None:
        key = self._known.keys[unit.stage].get(unit.number)
        return self._cache.get(key) if key else None

    def _read_stage(self, stage: str) -> None:
        """Read in bulk the receipts of all units of the stage whose keys can be worked out."""
        wanted: dict[Unit, str] = {}
        for unit in self.units(stage) or ():
            key = self.key(unit)
            if key and not self._cache.get(key):
                wanted[unit] = key
        stored = self._cache.read_many(stage, wanted.values())
        for unit, key in wanted.items():
            if key in stored:
                self.remember(unit, stored[key])
        self.forget_shared_lists()

    def _complete_from_snapshot(self, stage: str) -> bool:
        """Take the stage's keys and receipts from its snapshot, if the cache has one to trust. Say if it had."""
        rows = self._cache.take_snapshot(stage)
        if rows is None:
            return False
        for number, receipt in rows:
            # A key or a receipt that this process has found for itself is newer than the snapshot.
            key = self._known.keys[stage].setdefault(number, receipt.key)
            if key == receipt.key and not self._cache.get(key):
                self.remember(Unit(stage, number), receipt)
        self._known.complete.add(stage)
        return True


def _digests(receipt: Receipt) -> list[str]:
    return [file.sha256 for file in receipt.files.values()]
