"""What Airflow's processes do on a built store: python -m benchmarks.files.in_airflow page|task STORE RECIPE.

It prints the CPU-seconds of each step, as JSON.
"""

import json
import sys
import time
from collections.abc import Callable

from corpus_airflow.dashboard.watch import Watch
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.plan import last_plan_id
from corpus_ops.engine.store import Store, open_store
from corpus_ops.runs.batches import build_batch
from corpus_ops.runs.request import Ticket
from corpus_ops.runs.run import Run


def page(store: Store, recipe: str) -> list[float]:
    """The first look, and a refresh."""
    watch = Watch(store, recipe)
    return [_seconds(watch.look), _seconds(watch.look)]


def task(store: Store, recipe: str) -> list[float]:
    """Joining the run, and finding that a chunk is built."""
    last = last_plan_id(store, recipe)
    assert last, "the store is built"
    ticket = Ticket(recipe=recipe, plan=last.plan, planned=last.planned, token="task")

    def work() -> None:
        with Run(store, ticket, Observer(lambda line: None), position=0) as run:
            build_batch(run, run.phases[0], [1], stage=run.phases[0].stages[-1])
            if run.builder.built:
                raise SystemExit("a chunk that had not changed was built again")

    return [_seconds(work)]


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


if __name__ == "__main__":
    print(json.dumps({"page": page, "task": task}[sys.argv[1]](open_store(sys.argv[2]), sys.argv[3])))
