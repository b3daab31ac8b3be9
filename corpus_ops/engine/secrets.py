"""The passwords and signed queries in the URLs of a plan's chunks.

A saved plan holds none of them. A run on one machine keeps them in memory. A run whose tasks join it from
elsewhere leaves them in a file that only its owner can read, and removes that file when it ends.
"""

import json
from dataclasses import replace

from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store import Store
from corpus_ops.sources.urls import has_secret

FOLDER = "state/secrets"


def share(store: Store, plan: Plan, token: str) -> None:
    """Leave the whole URLs for the tasks of the run with this token."""
    urls = {number: chunk.file.url for number, chunk in enumerate(plan.chunks) if has_secret(chunk.file.url)}
    if urls:
        store.write(_path(plan, token), json.dumps(urls).encode(), private=True)


def restore(store: Store, plan: Plan, token: str) -> None:
    """Put the whole URLs back into a plan that was read from the store, if the run still has them."""
    urls = json.loads(store.read(_path(plan, token)) or "{}")
    for number, url in urls.items():
        chunk = plan.chunks[int(number)]
        chunk.file = replace(chunk.file, url=url)


def forget(store: Store, plan: Plan, token: str) -> None:
    """Remove the URLs of one run."""
    store.remove(_path(plan, token))


def forget_all(store: Store, plan: Plan) -> None:
    """Remove the URLs of every run of this plan, failed ones included."""
    folder = f"{plan.name}/{FOLDER}"
    for name in store.names(folder):
        if name.startswith(f"{plan.id}."):
            store.remove(f"{folder}/{name}")


def _path(plan: Plan, token: str) -> str:
    return f"{plan.name}/{FOLDER}/{plan.id}.{token}.json"
