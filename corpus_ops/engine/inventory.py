"""An inventory: every unit of a plan, with its key and, once it is built, the few figures that are shown of it.

To work out 100,000 keys and read their receipts takes most of a minute. A run has done that anyway, so it saves
an inventory when it hands work on and when it ends. `status`, the Corpora page and the next run start from that. They
list the names of the receipts, and look only at the units that were built since.

An inventory is only a short cut. If it is damaged, or one of its receipts has gone, a new one is taken.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any, NamedTuple

import orjson
import zstandard

from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.nodes import CHUNKS
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store import Store, paths
from corpus_ops.engine.store.receipts import Receipt
from corpus_ops.engine.store.survey import load_receipts
from corpus_ops.notation import printable


class Standing(NamedTuple):
    """Where one unit stands. The figures are those of its receipt."""

    key: str = ""  # empty while something that the unit reads is not built
    is_built: bool = False
    finished: float = 0
    seconds: float = 0
    input_size: int = 0
    workers: int = 0
    memory_retries: int = 0
    warnings: Sequence[Sequence[str]] = ()  # the kind and the message of each
    lasting_size: int = 0  # the bytes of its files that stay
    evictable_size: int = 0  # the bytes of those that are still there, and will be evicted
    evictable_path: str = ""  # one of the latter, which tells whether they are still there


@dataclass(frozen=True)
class Inventory:
    # By stage and number. A stage has None until earlier stages have settled how many units it has.
    stages: dict[str, dict[int, Standing] | None]
    labels: dict[str, list[str]]  # by number, for the stages that are not over chunks
    seal: str = ""  # what the run that published the plan left; see `runs.unchanged`

    def units(self) -> Iterator[tuple[str, int, Standing]]:
        for stage, standings in self.stages.items():
            for number, standing in (standings or {}).items():
                yield stage, number, standing

    def is_complete(self, stage: str) -> bool:
        standings = self.stages[stage]
        return standings is not None and all(standing.is_built for standing in standings.values())


def take_inventory(graph: Graph) -> Inventory:
    """An inventory from the receipts themselves."""
    inventory = Inventory({}, {})
    with graph.surveying():
        for stage in graph.nodes:
            standings = _add_stage(inventory, graph, stage)
            for number in standings:
                unit = Unit(stage, number)
                receipt = graph.receipt(unit)
                standings[number] = _built(graph, receipt) if receipt else Standing(graph.key(unit) or "")
    return inventory


def current_inventory(store: Store, plan: Plan, earlier: Inventory | None) -> Inventory:
    """The plan's inventory as of now. It takes little work if there is an `earlier` one."""
    updated = update_inventory(store, plan, earlier) if earlier else None
    return updated or take_inventory(Graph(store, plan))


def update_inventory(store: Store, plan: Plan, earlier: Inventory) -> Inventory | None:
    """The inventory with the units that were built since, or None if one of its receipts has gone."""
    finished = [stage for stage in earlier.stages if earlier.is_complete(stage)]
    graph = Graph(store, plan, finished=finished)
    inventory = replace(earlier, stages=dict(earlier.stages), labels=dict(earlier.labels))
    for stage, node in graph.nodes.items():
        if (known := earlier.stages[stage]) is not None:
            standings = inventory.stages[stage] = dict(known)
        elif all(inventory.is_complete(other.stage) for other in node.over.counted_from):
            standings = _add_stage(inventory, graph, stage)
        else:
            continue
        names = set(store.names(paths.receipts_folder(stage)))
        if any(each.is_built and paths.receipt_name(each.key) not in names for each in standings.values()):
            return None
        if stage not in finished:
            _find_keys(inventory, graph, stage, standings)
            _read_new_receipts(graph, stage, standings, names)
    with graph.surveying():
        _note_evictions(inventory, graph)
    return inventory


def save_inventory(store: Store, plan: Plan, inventory: Inventory) -> None:
    stages: dict[str, Any] = dict.fromkeys(inventory.stages)
    for stage, standings in inventory.stages.items():
        if standings is not None:
            stages[stage] = [(number, *standing) for number, standing in standings.items()]
    content = {"of": _subject(plan), "seal": inventory.seal, "labels": inventory.labels, "stages": stages}
    packed = zstandard.ZstdCompressor(1, write_checksum=True).compress(orjson.dumps(content))
    store.write(inventory_path(plan.name), packed, durable=False)


def load_inventory(plan: Plan, packed: bytes | None) -> Inventory | None:
    """The inventory in these bytes, unless they are damaged or are those of another plan or version."""
    try:
        content = orjson.loads(zstandard.ZstdDecompressor().decompressobj().decompress(packed or b""))
    except (zstandard.ZstdError, ValueError):
        return None
    if content["of"] != _subject(plan):
        return None
    stages = content["stages"]
    for stage, rows in stages.items():
        if rows is not None:
            stages[stage] = {row[0]: Standing._make(row[1:]) for row in rows}
    return Inventory(stages, content["labels"], content["seal"])


def saved_inventory(store: Store, plan: Plan) -> Inventory | None:
    return load_inventory(plan, store.read(inventory_path(plan.name)))


def inventory_path(recipe: str) -> str:
    return f"{recipe}/state/inventory.json.zst"


def _subject(plan: Plan) -> list[Any]:
    """All that must be the same for a saved inventory to hold."""
    stages = [[stage, node.version, *node.inputs] for stage, node in plan.pipeline.nodes.items()]
    evicted = [stage for stage, node in plan.pipeline.nodes.items() if plan.pipeline.is_evicted(node)]
    return [plan.id, metadata.version("corpus-ops"), stages, evicted, list(Standing._fields)]


def _add_stage(inventory: Inventory, graph: Graph, stage: str) -> dict[int, Standing]:
    """Enter the stage's units as not built, if it is known which there are, and return them."""
    units = graph.units(stage)
    if units is None:
        inventory.stages[stage] = None
        return {}
    node = graph.nodes[stage]
    if node.over is not CHUNKS:
        inventory.labels[stage] = [printable(cell.label) for cell in graph.cells(node)]
    standings = dict.fromkeys((unit.number for unit in units), Standing())
    inventory.stages[stage] = standings
    return standings


def _find_keys(inventory: Inventory, graph: Graph, stage: str, standings: dict[int, Standing]) -> None:
    """Work out the keys of the units whose inputs are all built by now."""
    node = graph.nodes[stage]
    if not all(inventory.is_complete(awaited.stage) for awaited in node.awaits):
        return
    followed = [inventory.stages[earlier.stage] or {} for earlier in node.follows]
    for number, standing in standings.items():
        if not standing.key and all(each[number].is_built for each in followed if number in each):
            standings[number] = Standing(graph.key(Unit(stage, number)) or "")


def _read_new_receipts(graph: Graph, stage: str, standings: dict[int, Standing], names: set[str]) -> None:
    new = {}
    for number, standing in standings.items():
        if not standing.is_built and paths.receipt_name(standing.key) in names:
            new[number] = standing.key
    receipts = load_receipts(graph.store, stage, dict.fromkeys(new.values(), ""))
    with graph.surveying():
        for number, key in new.items():
            if key in receipts:
                graph.remember(Unit(stage, number), receipts[key])
                standings[number] = _built(graph, receipts[key])


def _note_evictions(inventory: Inventory, graph: Graph) -> None:
    for standings in filter(None, inventory.stages.values()):
        for number, standing in standings.items():
            if standing.evictable_path and graph.size(standing.evictable_path) is None:
                standings[number] = standing._replace(evictable_size=0, evictable_path="")


def _built(graph: Graph, receipt: Receipt) -> Standing:
    node = graph.nodes[receipt.stage]
    lasting_size = receipt.size
    evictable = []
    for file in receipt.named(node.bulky.prefix) if node.bulky else ():
        if graph.size(file.location) != file.size:
            lasting_size -= file.size
        elif graph.pipeline.is_evicted(node):
            lasting_size -= file.size
            evictable.append(file)
    return Standing(
        key=receipt.key,
        is_built=True,
        finished=receipt.finished,
        seconds=receipt.seconds,
        input_size=receipt.input_size,
        workers=receipt.workers,
        memory_retries=receipt.memory_retries,
        warnings=[(kind, printable(message)) for kind, message in receipt.warnings],
        lasting_size=lasting_size,
        evictable_size=sum(file.size for file in evictable),
        evictable_path=evictable[0].location if evictable else "",
    )
