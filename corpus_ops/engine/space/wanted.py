"""What the recipes' current plans need of the store. `gc` removes the rest."""

from collections import defaultdict

from corpus_ops.engine.graph import Graph
from corpus_ops.engine.inventory import saved_inventory
from corpus_ops.engine.plan import Plan, last_plan_id
from corpus_ops.engine.store import Store
from corpus_ops.engine.store.activity import activities
from corpus_ops.engine.store.receipts import load_receipt
from corpus_ops.engine.store.releases import history
from corpus_ops.errors import CorpusError


class WantedWork:
    """The plans and the units that must stay, gathered from one recipe after another."""

    def __init__(self, store: Store, kind: type[Plan]) -> None:
        self._store = store
        self._kind = kind
        self.last: dict[str, Graph] = {}  # by recipe, the graph of its last plan
        self.plans: dict[str, set[str]] = {}  # by recipe, the ids of its current plans
        self.keys: dict[str, set[str]] = defaultdict(set)  # by key, the recipes that want that unit
        self.attempts: dict[str, str] = {}  # by key, the attempt that its receipt names
        self.readers: dict[str, set[str]] = defaultdict(set)  # by a release's id, the recipes that read it
        self.busy: set[str] = set()  # the recipes that are running or waiting now
        self.running: set[str] = set()  # the keys of the units that are being built now

    def add(self, name: str, recent: set[str]) -> None:
        """Add what a recipe needs. `recent` has the ids of its plans that were saved within the grace period."""
        store = self._store
        last = last_plan_id(store, name)
        live = [record for record in activities(store, name) if record.state not in ("retrying", "failed")]
        plan = self._kind.find(store, name, last.plan) if last else None
        if not last or not plan:
            raise CorpusError(
                f"the last plan of {name} is damaged, so what it needs is not known. Run {name} again, or remove "
                f"{store.root}/{name}/plans to give up its work in the store."
            )
        if live:
            self.busy.add(name)
            self.running |= {record.key for record in live}
        published = [record.plan for record in history(store, name).values()]
        ids = {last.plan} | {record.plan for record in live}
        # A recent plan that has not been published may belong to a run that is between two tasks.
        ids |= recent - set(published)
        graph = Graph(store, plan)
        # Until a plan is built to its end, its later keys are unknown, and may turn out to be the last release's.
        if not graph.is_complete(graph.pipeline.audit.stage) and published:
            ids.add(published[0])
        self.plans[name] = ids
        self.last[name] = graph
        for plan_id in ids:
            if plan_id == plan.id:
                self._add_units(name, graph)
            elif other := self._kind.find(store, name, plan_id):
                self._add_units(name, Graph(store, other))

    def _add_units(self, name: str, graph: Graph) -> None:
        for release in graph.plan.read_releases:
            self.readers[release].add(name)
        for unit in graph.known_units():
            if order := graph.work_order(unit):
                self.keys[order.key].add(name)
            if receipt := graph.receipt(unit):
                self.attempts[receipt.key] = receipt.attempt
        # A damaged receipt hides the keys of all units after it, but the inventory still has them.
        if inventory := saved_inventory(self._store, graph.plan):
            for stage, _, standing in inventory.units():
                if standing.is_built and name not in self.keys[standing.key]:
                    self.keys[standing.key].add(name)
                    if receipt := load_receipt(self._store, stage, standing.key):
                        self.attempts[receipt.key] = receipt.attempt
