"""Publishing: link a complete graph's files into an immutable folder, then move latest.json."""

import json
from collections.abc import Callable, Sequence

from corpus_ops.engine.graph import Graph
from corpus_ops.engine.store import Store, records
from corpus_ops.engine.store.digests import is_present
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.releases import (
    Manifest,
    Published,
    Release,
    find_release,
    history,
    latest_id,
    sealed,
)
from corpus_ops.release.checker import Checker
from corpus_ops.release.insight import PAGES


def lay_out(
    graph: Graph,
    manifest: Manifest,
    files: dict[str, File],
    checker: Checker,
    force: bool,
    restore: Callable[[Sequence[File]], None],
    warn: Callable[[str], None],
) -> Release | None:
    """Link the files into the release's folder, and write its pages and then its manifest.

    A release that exists already is repaired. If files in the store are lost or damaged, this calls `restore`
    to rebuild them and returns None, and the caller must then call it again.
    """
    store = graph.store
    folder = f"{graph.plan.name}/releases/{manifest['id']}"
    existing = find_release(store, folder)
    release = existing or Release(store, folder, manifest)
    wanted = _faulty_paths(existing, checker, force) if existing else list(files)
    if lost := checker.damaged(files[path] for path in wanted):
        _warn_of_damage(store, graph.plan.name, lost, warn)
        restore(lost)
        return None
    for path in wanted:
        if existing:
            warn(f"{release.location}/{path} was damaged; restoring its recorded bytes")
        store.link(files[path].location, release.path(path))
    from corpus_ops.release.insight.pages import write_pages  # Only publishing needs jinja2.

    write_pages(release, again=force or not existing)
    if not existing:
        damaged = store.size(release.path("manifest.json")) is not None and not find_release(store, folder)
        if damaged:
            warn(f"{release.location}/manifest.json was damaged; writing it again")
        store.write(release.path("manifest.json"), sealed(manifest), replace=damaged)
    return release


def is_whole(release: Release) -> bool:
    """Whether the release has its pages, and every file with its recorded size. No file is read."""
    names = list(PAGES)
    if release.manifest["tokenizer"]:
        from corpus_ops.tokenizers.trainer_files import CONFIG

        names.append(f"tokenizer/{CONFIG}")
    if not all(release.store.size(release.path(name)) for name in names):
        return False
    return all(is_present(release.store, release.file(name)) for name in release.manifest["files"])


def _faulty_paths(release: Release, checker: Checker, force: bool) -> list[str]:
    """The files to restore in a release that exists already."""
    store, manifest = release.store, release.manifest
    files = [release.file(path) for path in manifest["files"]]
    if not force and latest_id(store, manifest["name"]) == manifest["id"]:
        # This run publishes nothing, and a refresh that finds nothing new must not read the whole corpus.
        return [file.name for file in files if not is_present(store, file)]
    return [file.name for file in checker.damaged(files)]


def _warn_of_damage(store: Store, recipe: str, lost: Sequence[File], warn: Callable[[str], None]) -> None:
    for file in lost:
        if store.size(file.location) is not None:  # A missing file may only have been freed.
            warn(
                f"{store.root}/{file.location} is damaged; rebuilding it. Earlier releases may share the file: "
                f"check each with `corpus-ops verify {recipe}@ID`."
            )


def promote(store: Store, recipe: str, release: str, published: Published) -> bool:
    """Make the newest plan's release the latest. Returns whether this run did so, now or in an earlier try.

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
        newest = _newest_finished(store, recipe, release)
        if latest_id(store, recipe) == newest:
            return newest == release and published.promoted_by == run
        store.write(f"{recipe}/latest.json", json.dumps({"release": newest}).encode())


def _newest_finished(store: Store, recipe: str, own_release: str) -> str:
    """The id of the release with the newest plan, among those that have a manifest."""
    for release in history(store, recipe):
        if release == own_release or find_release(store, f"{recipe}/releases/{release}"):
            return release
    return own_release
