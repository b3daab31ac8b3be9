"""One recipe's picture: what `corpus-ops status` says of it, as JSON for the page.

The inventory is kept from one look to the next, so a look reads only the receipts that are new.
"""

import time
from statistics import fmean
from typing import Any

from corpus_airflow.dashboard.pace import pace_of
from corpus_ops.engine.graph import Unit
from corpus_ops.engine.inventory import Inventory, current_inventory, inventory_path, load_inventory
from corpus_ops.engine.nodes import CHUNKS
from corpus_ops.engine.plan import Plan, last_plan_id
from corpus_ops.engine.status import StageStatus, assess
from corpus_ops.engine.store import Store
from corpus_ops.engine.store.activity import Activity, activities
from corpus_ops.engine.store.releases import brief, find_release, history, latest_id, pinned_ids, release_ids
from corpus_ops.notation import show_ranges
from corpus_ops.recipe.plan import RecipePlan

Picture = dict[str, Any]

_MOST_NOTES = 50
# Between two units there is no record of activity. For this long after one, the run counts as going on.
_LULL = 20.0


class Watch:
    """Takes pictures of one recipe. Only one thread may use it at a time."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self.plan: Plan | None = None
        self.notes: list[Picture] = []
        self._inventory: Inventory | None = None
        self._saved: bytes | None = None  # the saved inventory, as it was at the last look
        self._briefs: dict[str, Picture] = {}  # of the releases whose record has none

    def look(self) -> Picture:
        store = self._store
        last = last_plan_id(store, self._name)
        posted = activities(store, self._name)  # `assess` needs these to be read before the receipts.
        plan = self._plan_with(last.plan) if last else None
        releases = self._describe_releases()
        if not last or not plan:
            return {"plan": None, "releases": releases}

        inventory = self._updated_inventory(plan)
        status = assess(store, plan, inventory, last.planned, posted)
        now = time.time()
        running = {unit: record for unit, record in status.active.items() if record.state == "running"}
        standings = [standing for _, _, standing in inventory.units()]
        newest = max((standing.finished for standing in standings), default=0)
        pace = pace_of(plan, inventory, running, last.planned, now)
        self.notes = _notes(plan, inventory, status.active)
        return {
            "plan": last.plan,
            "planned": last.planned,
            "description": plan.setting("description"),
            "chunks": len(plan.chunks),
            "stages": [_letters(plan, inventory, stage) for stage in status.stages],
            "progress": _progress(status.stages),
            "running": len(running),
            "busy": bool(running or status.slurm_jobs) or (not status.is_published and now - newest < _LULL),
            "pace": pace._asdict() if pace else None,
            "notes": self.notes[:_MOST_NOTES],
            "warnings": [notice.model_dump() for notice in status.warnings[:_MOST_NOTES]],
            "warning_count": len(status.warnings),
            "failed": sum(record.state == "failed" for record in status.active.values()),
            "memory_retries": status.memory_retries,
            "fewest_workers": min((each.workers for each in standings if each.memory_retries), default=None),
            "waiting_runs": status.waiting_runs,
            "slurm_jobs": status.slurm_jobs,
            "missing": show_ranges(status.missing),
            "stored": status.stored,
            "is_published": status.is_published,
            "releases": releases,
        }

    def _plan_with(self, plan_id: str) -> Plan | None:
        if not self.plan or self.plan.id != plan_id:
            self.plan = RecipePlan.open(self._store, self._name, plan_id)
            self._inventory = None
        return self.plan

    def _updated_inventory(self, plan: Plan) -> Inventory:
        """An inventory that a run has saved since the last look replaces ours, since it knows of rebuilt units."""
        saved = self._store.read(inventory_path(self._name))
        if saved != self._saved or not self._inventory:
            self._inventory = load_inventory(plan, saved) or self._inventory
            self._saved = saved
        self._inventory = current_inventory(self._store, plan, self._inventory)
        return self._inventory

    def _describe_releases(self) -> list[Picture]:
        store, name = self._store, self._name
        latest = latest_id(store, name)
        pinned = pinned_ids(store, name)
        finished = release_ids(store, name)
        described = []
        for release_id, published in history(store, name).items():
            if release_id in finished and (facts := published.brief or self._brief_of(release_id)):
                described.append({**facts, "latest": release_id == latest, "pinned": release_id in pinned})
        return described

    def _brief_of(self, release_id: str) -> Picture | None:
        if release_id not in self._briefs:
            release = find_release(self._store, f"{self._name}/releases/{release_id}")
            if not release:
                return None
            self._briefs[release_id] = brief(release.manifest)
        return self._briefs[release_id]


def _notes(plan: Plan, inventory: Inventory, active: dict[Unit, Activity]) -> list[Picture]:
    """A note for each unit that has failed or waits for another try, and then for each that runs."""
    fields = {"state", "done", "total", "workers", "memory_retries", "message"}
    notes = []
    for unit in sorted(active, key=lambda unit: (active[unit].state == "running", unit.number)):
        is_chunk = plan.pipeline.nodes[unit.stage].over is CHUNKS
        notes.append(
            {
                **unit._asdict(),
                "chunk": unit.number if is_chunk else None,
                "label": plan.chunks[unit.number].name
                if is_chunk
                else inventory.labels[unit.stage][unit.number],
                **active[unit].model_dump(include=fields),
            }
        )
    return notes


def _letters(plan: Plan, inventory: Inventory, status: StageStatus) -> Picture:
    """A stage's row in the grid. Each slot has the first letter of its unit's state, or `-` if it has no unit."""
    labels = []
    if status.unit == "chunk":
        count = len(plan.chunks)
    else:
        count = max(status.states or (), default=-1) + 1
        labels = inventory.labels.get(status.stage, [])[:count]
    letters = None
    if status.states is not None:
        letters = "".join(status.states.get(number, "-")[0] for number in range(count))
    return {
        "stage": status.stage,
        "unit": status.unit,
        "fetches": plan.pipeline.nodes[status.stage].fetches,
        "states": letters,
        "labels": labels,
    }


def _progress(stages: list[StageStatus]) -> float:
    """Each stage counts the same, since how long the later ones take is not known before they start."""
    shares = []
    for stage in stages:
        if stage.states is None:
            shares.append(0.0)
        elif stage.states:
            shares.append(len(stage.having("done")) / len(stage.states))
    return fmean(shares)
