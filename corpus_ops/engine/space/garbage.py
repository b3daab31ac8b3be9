"""Garbage collection: finding and removing what no current plan needs, and what dead attempts left.

It is safe beside a running build, for two reasons. The store is listed before the plans are read, so whatever
a build had written by then is named by a plan that is read. And a unit that loses an input rebuilds it.
A release is self-contained, so keeping it keeps nothing else in the store.
"""

import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from corpus_ops.engine import secrets
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.plan import Plan, recipes_in_store
from corpus_ops.engine.space.eviction import Evictor
from corpus_ops.engine.space.wanted import WantedWork
from corpus_ops.engine.store import Entry, LocalStore, Store, activity, paths, records
from corpus_ops.engine.store.activity import Activity
from corpus_ops.engine.store.releases import history, latest_id, pinned_ids
from corpus_ops.errors import RecipeError
from corpus_ops.notation import DEFAULT_GRACE, count_of, parse_duration, show_size, some


@dataclass(frozen=True)
class GarbageItem:
    """Files that are removed together, such as a unit with its receipt."""

    kind: str  # as the user sees it
    paths: list[str]  # in the order of their removal
    files: list[Entry]
    local: Path | None = None  # in place of paths, for this machine's scratch folder
    release: tuple[str, str] | None = None  # the recipe and the id, if this is a finished release


@dataclass
class Garbage:
    """What `find_garbage` found. Nothing has been removed yet."""

    items: list[GarbageItem]
    freed: dict[str, int]  # bytes by kind; a file that stays under another name frees none
    staying: list[Entry]
    recipes: list[str]  # the recipes whose own folders were searched
    wanted: WantedWork

    def describe(self) -> list[str]:
        if not self.items:
            return ["Nothing to remove."]
        lines = []
        for kind, count in Counter(item.kind for item in self.items).items():
            lines.append(f"{show_size(self.freed[kind]):>9}  {count_of(count, kind)}")
        for item in self.items:
            if item.release:
                lines.append(f"{'':>9}    {paths.release_folder(*item.release)}")
        lines.append(f"{show_size(sum(self.freed.values())):>9}  in all")
        return lines


def find_garbage(
    store: Store, kind: type[Plan], keep_releases: int | None, grace: float, recipe: str | None = None
) -> Garbage:
    """What can be removed. Unfinished work is spared until it is `grace` seconds old.

    With `recipe`, the other recipes lose nothing from their folders, and a shorter grace than the default does
    not apply to their work.
    """
    search = _Search(store, kind, grace, recipe)
    items: list[GarbageItem] = []
    for name in search.recipes:
        items += search.releases(name, keep_releases)
    items += [*search.records(), *search.units(), *search.assets(), *search.scratch()]
    going: set[str] = set()
    for item in items:
        going.update(entry.path for entry in item.files)
    staying = []
    for entries in search.listed.values():
        staying += [entry for entry in entries if entry.path not in going]
    return Garbage(items, _freed(items, staying), staying, search.recipes, search.wanted)


def remove_garbage(store: Store, garbage: Garbage) -> None:
    for item in garbage.items:
        if item.release:
            recipe, release = item.release
            # Since the search, a run may have made this release the latest again, or someone may have pinned it.
            if release == latest_id(store, recipe) or release in pinned_ids(store, recipe):
                continue
        for path in item.paths:
            store.remove(path)
        if item.local and item.local.is_dir():
            shutil.rmtree(item.local, ignore_errors=True)
        elif item.local:
            item.local.unlink(missing_ok=True)


class _Search:
    """One listing of the store, and a method for each place in which garbage can lie."""

    def __init__(self, store: Store, kind: type[Plan], grace: float, recipe: str | None) -> None:
        now = time.time()
        names = recipes_in_store(store)
        if recipe is not None and recipe not in names:
            known = f"It has: {some(names)}." if names else "It is empty."
            raise RecipeError(f"{recipe} has not been run in the store {store.root}. {known}")
        self._store = store
        self._kind = kind
        self._only = recipe
        self._own_cutoff = now - grace
        self._others_cutoff = now - max(grace, parse_duration(DEFAULT_GRACE))
        self._old_plans: set[str] = set()  # the paths of the plans that go
        self.recipes = [recipe] if recipe else names
        folders = (paths.RECEIPTS, paths.UNITS, paths.ASSETS, *names)
        self.listed = {folder: list(store.walk(folder)) for folder in folders}
        self.wanted = WantedWork(store, kind)
        for name in recipes_in_store(store):  # A recipe may have saved its first plan during the listing.
            recent = [entry for entry in self._under(name, "plans") if not self._is_old([entry], [name])]
            self.wanted.add(name, {_plan_id(entry) for entry in recent})

    def releases(self, name: str, keep: int | None) -> Iterator[GarbageItem]:
        """Releases past the newest `keep`, unfinished ones, and the index caches of releases that are gone."""
        latest = latest_id(self._store, name)
        pinned = pinned_ids(self._store, name)
        ranked = sorted(history(self._store, name), key=lambda release: release != latest)
        entries = self.listed[name]
        caches_folder = f"{name}/index-cache"
        caches = _by_subfolder(entries, caches_folder)
        for release, files in _by_subfolder(entries, f"{name}/releases").items():
            cached = caches.pop(release, [])
            if release == latest or release in pinned or release in self.wanted.readers:
                continue
            folder = paths.release_folder(name, release)
            manifest = f"{folder}/manifest.json"
            if release in ranked:
                rank = ranked.index(release)
            elif not self._is_old(files):
                continue
            elif all(entry.path != manifest for entry in files):
                yield GarbageItem("abandoned attempt", [folder], files)
                continue
            else:
                rank = 1  # Its run died before recording it, so it may be the newest release but one.
            if keep is not None and rank >= keep:
                # The manifest goes first, so that half a release is never taken for a whole one.
                going = [
                    manifest,
                    folder,
                    f"{caches_folder}/{release}",
                    f"{name}/state/published/{release}.json",
                ]
                yield GarbageItem("old release", going, [*files, *cached], release=(name, release))
        for release, files in caches.items():
            if self._is_old(files):
                yield GarbageItem("unused index cache", [f"{caches_folder}/{release}"], files)

    def records(self) -> Iterator[GarbageItem]:
        """Plans that are no longer current, and the activity, secrets and Slurm logs of runs that have ended."""
        for name in self.recipes:
            plans = self._current_plans(name)
            for entry in self._under(name, "plans"):
                if _plan_id(entry) not in plans and self._is_old([entry]):
                    self._old_plans.add(entry.path)
                    yield _one_file("old record", entry)
            for entry in self._under(name, activity.FOLDER):
                record = records.load(self._store, entry.path, Activity)
                is_in_use = record and record.is_current and record.plan in plans
                if self._is_old([entry]) and not is_in_use:
                    yield _one_file("old record", entry)
            jobs = f"{name}/{paths.JOBS}"
            for array, files in _by_subfolder(self.listed[name], jobs).items():
                if name not in self.wanted.busy and self._is_old(files):
                    yield GarbageItem("old record", [f"{jobs}/{array}"], files)
            for entry in self._under(name, secrets.FOLDER):
                if name not in self.wanted.busy and self._is_old([entry]):
                    yield _one_file("old record", entry)

    def units(self) -> Iterator[GarbageItem]:
        """Units that no plan wants and, of the other units, dead attempts and evictable files."""
        wanted = self.wanted
        evictable = self._evictable_files()
        receipts = {paths.parse_receipt_path(entry.path): entry for entry in self.listed[paths.RECEIPTS]}
        for stage, stage_files in _by_subfolder(self.listed[paths.UNITS], paths.UNITS).items():
            for key, files in _by_subfolder(stage_files, paths.units_folder(stage)).items():
                receipt = receipts.pop((stage, key), None)
                if key in wanted.running:
                    continue
                if receipt and key not in wanted.keys:
                    going = [receipt.path, paths.unit_folder(stage, key)]
                    yield GarbageItem("unused unit", going, [receipt, *files])
                else:
                    yield from self._attempts(stage, key, files, evictable)
        # The receipts that are left belong to units without files.
        for (stage, key), receipt in receipts.items():
            is_being_written = not receipt.path.endswith(".json") and not self._is_old([receipt], wanted.busy)
            if key not in wanted.keys and key not in wanted.running and not is_being_written:
                yield GarbageItem("unused unit", [receipt.path, paths.unit_folder(stage, key)], [receipt])

    def assets(self) -> Iterator[GarbageItem]:
        """Assets that no saved plan names. Call this after `records`, which finds the plans that go."""
        named: set[str] = set()
        for name in self.wanted.last:
            saved = {
                _plan_id(entry) for entry in self._under(name, "plans") if entry.path not in self._old_plans
            }
            for plan_id in self.wanted.plans[name] | saved:
                if plan := self._kind.find(self._store, name, plan_id):
                    named |= {file.location for file in plan.files}
        for entry in self.listed[paths.ASSETS]:
            if entry.path not in named and self._is_old([entry]):
                yield _one_file("unused asset", entry)

    def scratch(self) -> Iterator[GarbageItem]:
        """What attempts left in the scratch folder. A partial download stays while a plan would resume it."""
        scratch = LocalStore(self._store.scratch)
        names = [name for name in scratch.names("") if name != paths.PARTIAL_DOWNLOADS]
        for key in scratch.names(paths.PARTIAL_DOWNLOADS):
            would_resume = key in self.wanted.keys and key not in self.wanted.attempts
            if not would_resume:
                names.append(f"{paths.PARTIAL_DOWNLOADS}/{key}")
        for name in names:
            path = self._store.scratch / name
            if not path.exists():
                continue
            stat = path.stat()
            itself = Entry(name, stat.st_size if path.is_file() else 0, stat.st_ctime, name)
            files = [itself, *scratch.walk(name)]
            if self._is_old(files, self.wanted.busy):
                yield GarbageItem("abandoned attempt", [], files, local=path)

    def _attempts(
        self, stage: str, key: str, files: list[Entry], evictable: set[str]
    ) -> Iterator[GarbageItem]:
        """The garbage among the files of a unit that is wanted, or that has no receipt."""
        for attempt, own in _by_subfolder(files, paths.unit_folder(stage, key)).items():
            if attempt == self.wanted.attempts.get(key):
                for entry in own:
                    if entry.path in evictable:
                        yield _one_file("evictable file", entry)
            elif self._is_old(own, self.wanted.keys.get(key, ())):
                yield GarbageItem("abandoned attempt", [paths.attempt_folder(stage, key, attempt)], own)

    def _current_plans(self, name: str) -> set[str]:
        """The plans that are wanted, and the newest one that gave a release."""
        plans = set(self.wanted.plans[name])
        if newest := next(iter(history(self._store, name).values()), None):
            plans.add(newest.plan)
        return plans

    def _evictable_files(self) -> set[str]:
        """The paths of the bulky files that a run would have evicted, had it gone on."""
        found: set[str] = set()
        for name in set(self.recipes) - self.wanted.busy:
            graph = self.wanted.last[name]
            evictor = Evictor(Needs(graph))
            for unit in graph.known_units():
                found.update(file.location for file in evictor.evictable(unit))
        return found

    def _under(self, name: str, folder: str) -> list[Entry]:
        return [entry for entry in self.listed.get(name, []) if entry.path.startswith(f"{name}/{folder}/")]

    def _is_old(self, files: list[Entry], users: Collection[str] = ()) -> bool:
        """Whether all the files are past their grace period. `users` are the recipes whose work they may be."""
        is_own = self._only is None or set(users) <= {self._only}
        cutoff = self._own_cutoff if is_own else self._others_cutoff
        return max(entry.modified for entry in files) < cutoff


def _one_file(kind: str, entry: Entry) -> GarbageItem:
    return GarbageItem(kind, [entry.path], [entry])


def _plan_id(entry: Entry) -> str:
    """The plan that a file belongs to: its own file is ID.json, and its pages of chunks are ID.PAGE.json."""
    return PurePath(entry.path).name.partition(".")[0]


def _by_subfolder(entries: list[Entry], folder: str) -> dict[str, list[Entry]]:
    """The entries that lie in a subfolder of `folder`, by that subfolder's name."""
    groups = defaultdict(list)
    for entry in entries:
        if name := paths.subfolder_of(entry.path, folder):
            groups[name].append(entry)
    return groups


def _freed(items: list[GarbageItem], staying: list[Entry]) -> dict[str, int]:
    """The bytes that each kind of item frees. Bytes with several names count once, and not if one name stays."""
    counted = {entry.identity for entry in staying}
    freed: Counter[str] = Counter()
    for item in items:
        for entry in item.files:
            freed[item.kind] += 0 if entry.identity in counted else entry.size
            counted.add(entry.identity)
    return freed
