"""Recognising that a run has nothing to do, without working out a key or reading a receipt.

A run that publishes seals its inventory. If a later run arrives at the same plan, that release is still the
latest, and no receipt has gone, then the later run would build nothing and pass the same checks.
"""

from corpus_ops.engine.inventory import Inventory, saved_inventory, update_inventory
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store import Store, records
from corpus_ops.engine.store.releases import latest_id


def seal_of(plan: Plan, release: str | None) -> str:
    """The plan's warnings are part of it, since they are not in its id, and a run must show the present ones."""
    return records.digest([release, [notice.model_dump() for notice in plan.warnings]])


def sealed_inventory(store: Store, plan: Plan) -> Inventory | None:
    """The plan's inventory, if nothing has changed since the plan was published."""
    inventory = saved_inventory(store, plan)
    if not inventory or inventory.seal != seal_of(plan, latest_id(store, plan.name)):
        return None
    return update_inventory(store, plan, inventory)
