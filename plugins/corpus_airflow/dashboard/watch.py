"""One recipe's picture. It says what `corpus-ops status` does, but keeps its graph from look to look.

So a look costs the receipts that are new since the last one, and not all of them.
"""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from corpus_airflow.dashboard.listings import RECEIPTS, UNITS, ListedStore
from corpus_airflow.dashboard.pace import pace_of
from corpus_ops.engine import records
from corpus_ops.engine.activity import Activity, activities
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.phases import EVICTABLE, phases
from corpus_ops.engine.plan import Plan, find_plan, last_plan_id
from corpus_ops.engine.release import Published, find_release, history, latest_id
from corpus_ops.engine.status import active_units, state_of, stored_bytes
from corpus_ops.engine.store import LocalStore, Store
from corpus_ops.notation import show_ranges

Picture = dict[str, Any]

_READERS = 16
_MOST_NOTES = 50
# Between two units there is no record of activity. For this long after one, the run counts as going on.
_LULL = 20.0


class Watch:
    """Not for two threads at once."""

    def __init__(self, listed: ListedStore, name: str) -> None:
        self._listed, self._store, self._name = listed, cast(Store, listed), name
        self.graph: Graph | None = None
        self._seen: dict[str, dict[Unit, tuple[str, object]]] = {}  # by stage: a receipt's path and stamp
        self._releases: dict[str, dict[str, Any]] = {}
        self._released: tuple[str | None, set[str]] = (None, set())

    def look(self) -> Picture:
        store, name = self._store, self._name
        last = last_plan_id(store, name)
        # Activity first: a unit's record goes only after its receipt has come, so none falls in between.
        posted = activities(store, name)
        graph = last and self._update(last.plan)
        latest, published = latest_id(store, name), history(store, name)
        releases = self._describe_releases(list(published), latest)
        if not last or not graph:
            return {"plan": None, "releases": releases}

        current = published.get(latest or "")
        active, now = active_units(graph, posted), time.time()
        running = {unit: record for unit, record in active.items() if record.state == "running"}
        receipts = [receipt for unit in graph.known_units() if (receipt := graph.receipt(unit))]
        is_published = bool(current and current.plan == last.plan)
        newest = max((receipt.finished for receipt in receipts), default=0)
        stages = self._stages(graph, active, current)
        pace = pace_of(graph, running, last.planned, now)
        retried = [receipt for receipt in receipts if receipt.memory_retries]
        return {
            "plan": last.plan,
            "planned": last.planned,
            "description": graph.plan.recipe.description,
            "chunks": len(graph.plan.chunks),
            "stages": stages,
            "progress": _progress(stages),
            "running": len(running),
            "busy": bool(running) or (not is_published and now - newest < _LULL),
            "pace": pace and pace._asdict(),
            "notes": _notes(graph, active),
            "failed": sum(record.state == "failed" for record in active.values()),
            "memory_retries": sum(receipt.memory_retries for receipt in retried)
            + sum(record.memory_retries for record in active.values()),
            "fewest_workers": min((receipt.workers for receipt in retried), default=None),
            "waiting_runs": sum(record.state == "waiting" and record.plan == last.plan for record in posted),
            "missing": show_ranges(Needs(graph).missing(phases(graph.plan.recipe)[0])),
            "stored": stored_bytes(graph),
            "is_published": is_published,
            "releases": releases,
        }

    def _update(self, plan_id: str) -> Graph | None:
        if not self.graph or self.graph.plan.id != plan_id:
            self._begin(find_plan(self._store, self._name, plan_id))
        now = time.monotonic()
        while (graph := self.graph) and not all(self._catch_up(graph, s, now) for s in graph.wiring.stages):
            self._begin(graph.plan)
        return self.graph

    def _begin(self, plan: Plan | None) -> None:
        self.graph, self._seen = Graph(self._store, plan) if plan else None, {}

    def _catch_up(self, graph: Graph, stage: str, now: float) -> bool:
        """Read the stage's new and replaced receipts. False if one has gone, which a graph cannot forget."""
        seen, units = self._seen.setdefault(stage, {}), graph.units(stage) or []
        is_settled = len(seen) == len(units)
        listing = self._listed.refresh(RECEIPTS + stage, None if is_settled else now)
        news = {}
        for unit in units:
            if job := graph.job(unit):
                path = records.receipt_path(stage, job.key)
                if entry := listing.get(path):
                    if seen.get(unit) != (stamp := (path, entry.modified)):
                        news[unit] = stamp
                elif unit in seen:
                    return False
        if len(news) < _READERS or isinstance(self._listed.inner, LocalStore):
            list(map(graph.reread, news))
        else:
            with ThreadPoolExecutor(_READERS) as pool:
                list(pool.map(graph.reread, news))
        seen.update(news)
        if stage in EVICTABLE:
            self._listed.refresh(UNITS + stage)
        return True

    def _stages(self, graph: Graph, active: dict[Unit, Activity], current: Published | None) -> list[Picture]:
        """A letter a unit: done, running, failed, stale, missing, or `-` where there is nothing to do."""
        if self._released[0] != (plan_id := current.plan if current else None):
            plan = (
                graph.plan if plan_id == graph.plan.id else find_plan(self._store, self._name, plan_id or "")
            )
            self._released = plan_id, {chunk.name for chunk in plan.chunks} if plan else set()
        released, chunks = self._released[1], graph.plan.chunks
        found = []
        for stage in graph.wiring.stages[:-1]:
            kind, units = graph.wiring.unit_of(stage), graph.units(stage)
            count = (
                len(chunks) if kind == "chunk" else max((unit.number + 1 for unit in units or ()), default=0)
            )
            letters = ["-"] * count
            for unit in units or ():
                letters[unit.number] = state_of(graph, unit, active, released)[0]
            labels = [] if kind == "chunk" else [graph.wiring.label(stage, n) for n in range(count)]
            states = None if units is None else "".join(letters)
            found.append({"stage": stage, "unit": kind, "states": states, "labels": labels})
        return found

    def _describe_releases(self, ids: list[str], latest: str | None) -> list[Picture]:
        for new in set(ids) - set(self._releases):
            if release := find_release(self._store, f"{self._name}/releases/{new}"):
                manifest = release.manifest
                self._releases[new] = {
                    "id": new,
                    "created": manifest["created"],
                    "documents": manifest["documents"]["written"],
                    "tokens": manifest["tokenizer"] and sum(s["tokens"] for s in manifest["splits"].values()),
                    "size": sum(file["size"] for file in manifest["files"].values()),
                }
        return [{**self._releases[one], "latest": one == latest} for one in ids if one in self._releases]


def _notes(graph: Graph, active: dict[Unit, Activity]) -> list[Picture]:
    failures_first = sorted(active.items(), key=lambda item: item[1].state == "running")
    fields = {"state", "done", "total", "workers", "memory_retries", "message"}
    return [
        {**unit._asdict(), "label": graph.wiring.label(*unit), **record.model_dump(include=fields)}
        for unit, record in failures_first[:_MOST_NOTES]
    ]


def _progress(stages: list[Picture]) -> float:
    """Each stage counts the same, since how long the later ones take is not known before they start."""
    shares = []
    for stage in stages:
        letters = Counter(stage["states"] or "m")
        if units := letters.total() - letters["-"]:
            shares.append(letters["d"] / units)
    return sum(shares) / len(shares)
