"""Planning: everything that can be found wrong before the work starts is found here."""

from functools import partial

from corpus_ops.documents import sampling
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.sampling.choice import choose
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.store import Store
from corpus_ops.errors import RecipeError
from corpus_ops.features.read.releases.pinning import list_release
from corpus_ops.features.takedown.named import pin_exclusions
from corpus_ops.notation import count_of, some
from corpus_ops.recipe.loading import RecipeFile
from corpus_ops.recipe.plan import RecipePlan
from corpus_ops.recipe.schema import Recipe
from corpus_ops.runs.refresh import mark_unversioned
from corpus_ops.settings import SettingError
from corpus_ops.sources import Listing, list_source


def make_plan(loaded: RecipeFile, store: Store, observer: Observer) -> tuple[RecipePlan, Planning]:
    """The plan, and what saves the assets that it names. Nothing is written."""
    recipe = loaded.recipe
    planning = Planning(recipe.sources, loaded.folders, observer, store)
    for doubt in loaded.doubts:
        planning.warn("setting", doubt)
    for feature in recipe.features.values():
        feature.pin(planning)

    chunks: list[Chunk] = []
    ignored: dict[str, list[str]] = {}
    revisions: dict[str, str] = {}
    replaced: list[str] = []
    for name, source in recipe.sources.items():
        listing = _list(name, recipe, planning)
        warn = partial(planning.warn, source=name)
        own, strays = source.rules.route(name, listing, warn)
        if source.chunks not in (None, len(own)):
            raise RecipeError(
                f"sources.{name}.chunks is {source.chunks}, but the source has {count_of(len(own), 'file')}: "
                f"{some([chunk.file.path for chunk in own])}. Fix the url or the missing files, or change chunks."
            )
        for kind, message in listing.warnings:
            warn(kind, message)
        replaced += [f"{name}/{path}" for path in listing.replaced]
        if source.is_split_written:
            planning.pins.setdefault("split_written", []).append(name)
        if paths := [*listing.ignored, *strays]:
            ignored[name] = paths
            warn("ignored", f"{name}: ignored {count_of(len(paths), 'file')}: {some(paths)}")
        if listing.revision:
            revisions[name] = listing.revision
        chunks += own

    planning.sources = {
        name: source.with_pins(name, planning.pins) for name, source in recipe.sources.items()
    }
    pin_exclusions(recipe.exclude, chunks, ignored, replaced, planning)
    for name, source in recipe.sources.items():
        own = [chunk for chunk in chunks if chunk.source == name]
        source.rules.review(name, own, partial(planning.warn, source=name))
    for feature in recipe.features.values():
        feature.pin_chunks(planning, chunks)
    if all(chunk.skipped for chunk in chunks):
        raise RecipeError("every source file is excluded or unread. Remove an entry from exclude.")
    mark_unversioned(chunks, loaded.name, planning)
    if loaded.sample:
        chunks, planning.pins[sampling.PIN] = choose(chunks, loaded.sample)
    plan = RecipePlan(
        name=loaded.name,
        recipe=recipe,
        chunks=chunks,
        ignored=ignored,
        revisions=revisions,
        assets=planning.assets,
        warnings=planning.warnings,
        **planning.pins,
    )
    try:
        _ = plan.pipeline  # Only now are all columns and their kinds known.
    except SettingError as error:
        raise RecipeError(f"{'.'.join(error.path)}: {error}.") from None
    return plan, planning


def _list(name: str, recipe: Recipe, planning: Planning) -> Listing:
    source = recipe.sources[name]
    if source.release:
        return list_release(name, source.release, planning)
    whole_files = {entry.file for entry in recipe.exclude if entry.row is None}

    def is_read(path: str) -> bool:
        # A bare path that could also be SOURCE/PATH may mean another file, which only the listing can tell.
        is_bare = path.partition("/")[0] not in recipe.sources
        if (is_bare and path in whole_files) or f"{name}/{path}" in whole_files:
            return False
        return source.rules.is_read(path)

    return list_source(
        name=name,
        urls=source.url,
        url_list=source.url_list,
        checksums=source.checksums,
        include=source.include,
        select=is_read,
        base_url=source.base_url,
        progress=partial(planning.observer.counted, f"{name}: looking at its files"),
    )
