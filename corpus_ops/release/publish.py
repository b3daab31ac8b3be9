"""Publishing: link a complete graph's files into an immutable folder, then move latest.json."""

import json
from collections.abc import Callable, Sequence

from corpus_ops.build.graph import Graph
from corpus_ops.store import Store, records
from corpus_ops.store.digests import is_intact, is_present
from corpus_ops.store.receipts import File
from corpus_ops.store.releases import Manifest, Published, Release, find_release, history, latest_id, sealed


def lay_out(
    graph: Graph,
    manifest: Manifest,
    files: dict[str, File],
    run: str,
    force: bool,
    restore: Callable[[Sequence[File]], None],
    warn: Callable[[str], None],
) -> Release | None:
    """The release, whole. None if files in the store had to be rebuilt first: then ask again."""
    store = graph.store
    folder = f"{graph.plan.name}/releases/{manifest['id']}"
    existing = find_release(store, folder)
    if existing and force and _counts(existing.manifest) != _counts(manifest):
        store.remove(existing.path("manifest.json"))  # an early one, without a checksum to tell
        existing = None
    release = existing or Release(store, folder, manifest)
    is_sound = is_intact if force else is_present
    wanted = [path for path in files if not (existing and is_sound(store, release.file(path)))]

    def is_usable(file: File) -> bool:
        maker = (unit := graph.maker(file)) and graph.receipt(unit)
        # It was hashed as it was written. It is read again only if it has been touched since, or on request.
        is_untouched = maker and (
            maker.run == run or (not force and (store.modified(file.location) or 0) <= maker.finished)
        )
        return (is_present if is_untouched else is_intact)(store, file)

    if lost := [files[path] for path in wanted if not is_usable(files[path])]:
        restore(lost)
        return None
    for path in wanted:
        if existing:
            warn(f"{release.location}/{path} was damaged; restoring its recorded bytes")
        store.link(files[path].location, release.path(path))
    from corpus_ops.release.insight.pages import write_pages  # only the task that publishes needs jinja2

    write_pages(release, again=force or not existing)
    if not existing:
        damaged = store.size(release.path("manifest.json")) is not None and not find_release(store, folder)
        if damaged:
            warn(f"{release.location}/manifest.json was damaged; writing it again")
        store.write(release.path("manifest.json"), sealed(manifest), replace=damaged)
    return release


def _counts(manifest: Manifest) -> object:
    sources = {name: (each["documents"], each["splits"]) for name, each in manifest["sources"].items()}
    return manifest["splits"], sources


def promote(store: Store, recipe: str, release: str, published: Published) -> bool:
    """Make the newest plan's release the latest. Whether this run did so, now or in an earlier try.

    There is no lock. Each publisher first records its plan's time, and then keeps pointing latest.json
    at the newest record until it reads that back, so the last one to finish leaves it right.
    """
    path = f"{recipe}/state/published/{release}.json"
    known = records.load(store, path, Published)
    run = published.promoted_by
    if known and latest_id(store, recipe) == release:
        published.promoted_by = known.promoted_by
    if known and known.planned > published.planned:
        published.plan, published.planned = known.plan, known.planned
    records.save(store, path, published)
    while True:
        finished = (
            name
            for name in history(store, recipe)
            if name == release or find_release(store, f"{recipe}/releases/{name}")
        )
        newest = next(finished, release)
        if latest_id(store, recipe) == newest:
            return newest == release and published.promoted_by == run
        store.write(f"{recipe}/latest.json", json.dumps({"release": newest}).encode())
