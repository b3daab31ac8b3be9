"""Building a unit of a finished run again, in this process, where it can be measured closely."""

import importlib
import shutil
import uuid
from pathlib import Path

from corpus_ops.engine.execute.attempt import Attempt
from corpus_ops.engine.execute.work import WorkOrder
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.plan import last_plan_id
from corpus_ops.engine.store import Store, open_store
from corpus_ops.engine.store.receipts import File
from corpus_ops.recipe.plan import RecipePlan


def graph_of(root: Path, recipe: str) -> Graph:
    """The units of the recipe's last run."""
    store = open_store(root)
    last = last_plan_id(store, recipe)
    assert last
    plan = RecipePlan.find(store, recipe, last.plan)
    assert plan
    return Graph(store, plan)


def replay(store: Store, order: WorkOrder, workers: int, memory: int) -> list[File]:
    """Returns the files that it wrote. They get no receipt."""
    work = Attempt(store, order, uuid.uuid4().hex, workers, memory, lambda message: None)
    module, function = order.run.split(":")
    getattr(importlib.import_module(module), function)(order.params, work)
    shutil.rmtree(work.scratch)
    return list(work.outputs.values())
