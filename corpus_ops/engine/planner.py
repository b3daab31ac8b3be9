"""Planning: everything that can be found wrong before the work starts is found here."""

import dataclasses
import difflib
import fnmatch
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import orjson

from corpus_ops.engine.plan import Chunk, Plan
from corpus_ops.engine.records import as_asset
from corpus_ops.errors import RecipeError
from corpus_ops.formats.drop_lists import load_drop_list
from corpus_ops.notation import count_of, some
from corpus_ops.recipe import Exclusion, Recipe, Source
from corpus_ops.recipe_file import RecipeFile
from corpus_ops.sources import Listing, list_source, p3
from corpus_ops.stages.base import File
from corpus_ops.stages.filters import find_filter
from corpus_ops.text.punkt import load_punkt
from corpus_ops.text.tokenizer import load_tokenizer

Warn = Callable[[str], None]


def make_plan(loaded: RecipeFile, warn: Warn) -> tuple[Plan, dict[File, bytes]]:
    """The plan, and the content of the assets that it names. Nothing is written."""
    recipe = loaded.recipe
    contents: dict[File, bytes] = {}

    def asset(name: str, content: bytes) -> File:
        contents[file := as_asset(name, content)] = content
        return file

    filters = tuple(
        find_filter(name, loaded.folders) for name in (recipe.clean.filters if recipe.clean else ())
    )
    assets, facts = {}, None
    if settings := recipe.preprocess:
        spec = load_tokenizer(
            settings.tokenizer,
            lowercase=settings.lowercase,
            special_tokens=settings.special_tokens,
            eod_token=settings.eod_token,
            need_eod=settings.ends_with_eod,
            need_bos=settings.prepend_bos,
        )
        facts, assets["tokenizer"] = spec.facts, asset("tokenizer.json", spec.json)
        assets["facts"] = asset("facts.json", orjson.dumps(facts))
        if settings.split_sentences:
            assets["punkt"] = asset("punkt", load_punkt(Path(settings.punkt) if settings.punkt else None))

    listings = {name: _list(name, recipe) for name in recipe.sources}
    chunks = [
        chunk for name in listings for chunk in _chunks(name, recipe.sources[name], listings[name], warn)
    ]
    _exclude(chunks, recipe.exclude)
    for name in recipe.sources:
        own = [chunk for chunk in chunks if chunk.source == name and chunk.p3]
        for warning in p3.check_copy(name, {chunk.file.path: not chunk.skipped for chunk in own}):
            warn(warning)
    for number, rows in _drop_lists(recipe, chunks).items():
        chunks[number].drop_list = asset("drop_list", rows)
    if all(chunk.skipped for chunk in chunks):
        raise RecipeError("every source file is excluded or unread. Remove an entry from exclude.")
    ignored = {name: list(listing.ignored) for name, listing in listings.items() if listing.ignored}
    for name, paths in ignored.items():
        warn(f"{name}: ignored {count_of(len(paths), 'file')}: {some(paths)}")
    plan = Plan(
        name=loaded.name,
        recipe=recipe,
        chunks=chunks,
        ignored=ignored,
        revisions={name: listing.revision for name, listing in listings.items() if listing.revision},
        tokenizer=facts,
        assets=assets,
        filters=filters,
    )
    return plan, contents


def find_file(reference: str, files: Sequence[tuple[str, str]], setting: str = "") -> int:
    """The position of SOURCE/PATH among (source, path) pairs, or of PATH where that is unique."""
    names = [f"{source}/{path}" for source, path in files]
    if reference in names:
        return names.index(reference)
    matches = [number for number, (_, path) in enumerate(files) if path == reference]
    if len(matches) == 1:
        return matches[0]
    if matches:
        options = some([names[number] for number in matches])
        raise RecipeError(f"{setting}{reference} is in several sources. Write one of: {options}.")
    nearest = difflib.get_close_matches(reference, names, 1, 0)[0]
    raise RecipeError(
        f"{setting}{reference} is not one of the source files. Write SOURCE/PATH, such as {nearest}."
    )


def _list(name: str, recipe: Recipe) -> Listing:
    source, whole_files = recipe.sources[name], {entry.file for entry in recipe.exclude if entry.row is None}

    def is_read(path: str) -> bool:
        # A bare path that could also be SOURCE/PATH may mean another file, which only the listing can tell.
        is_bare = path.partition("/")[0] not in recipe.sources
        if (is_bare and path in whole_files) or f"{name}/{path}" in whole_files:
            return False
        return source.kind != "p3" or bool((route := _route(path, source)) and route.split)

    listing = list_source(
        name=name,
        urls=source.url,
        url_list=source.url_list,
        checksums=source.checksums,
        include=source.include,
        select=is_read,
    )
    if source.kind != "p3":
        return listing
    files = [file for file in listing.files if _route(file.path, source)]
    if not files:
        raise RecipeError(
            f"sources.{name}: none of the {len(listing.files):,} files belongs to a P3 config"
            + (f" that matches configs {source.configs}" if source.configs else "")
            + ". Its url must be the folder that holds the config folders."
        )
    configs = {route.config for file in files if (route := _route(file.path, source))}
    if idle := [glob for glob in source.configs if not fnmatch.filter(configs, glob)]:
        raise RecipeError(f"sources.{name}.configs: {idle[0]} matches no config. Correct it, or remove it.")
    strays = [file.path for file in listing.files if not p3.route(file.path, source.mixture)]
    return dataclasses.replace(listing, files=files, ignored=[*listing.ignored, *strays])


def _route(path: str, source: Source) -> p3.Route | None:
    route = p3.route(path, source.mixture)
    return (
        route
        if route and any(fnmatch.fnmatchcase(route.config, glob) for glob in source.configs or "*")
        else None
    )


def _chunks(name: str, source: Source, listing: Listing, warn: Warn) -> list[Chunk]:
    if source.chunks not in (None, len(listing.files)):
        raise RecipeError(
            f"sources.{name}.chunks is {source.chunks}, but the source has {count_of(len(listing.files), 'file')}: "
            f"{some([file.path for file in listing.files])}. Mend the url or the missing files, or change chunks."
        )
    for warning in listing.warnings:
        warn(warning)
    chunks = [Chunk(source=name, file=file, split=source.split) for file in listing.files]
    unknown = set()
    for chunk in chunks if source.kind == "p3" else ():
        if route := _route(chunk.file.path, source):
            chunk.p3 = (route.config, route.dataset)
            chunk.split = route.split or route.part
            chunk.skipped = None if route.split else "unread"
            unknown |= set() if route.known else {route.config}
    if unknown:
        warn(f"{name}: not known P3 configs, so their train rows go to evaluation: {some(sorted(unknown))}")
    return chunks


def _exclude(chunks: Sequence[Chunk], exclusions: Sequence[Exclusion]) -> None:
    files = [(chunk.source, chunk.file.path) for chunk in chunks]
    numbers = {name: find_file(name, files, "exclude: ") for name in {entry.file for entry in exclusions}}
    for entry in exclusions:
        chunk = chunks[numbers[entry.file]]
        chunk.exclusions[entry.row or 0] = entry.reason
        if entry.row is None:
            chunk.skipped = "excluded"
        elif entry.sha256:
            chunk.confirmed[entry.row] = entry.sha256


def _drop_lists(recipe: Recipe, chunks: Sequence[Chunk]) -> dict[int, bytes]:
    """The listed rows of each chunk, from 1, as the clean stage reads them.

    SlimPajama's lists cover all sources at once and name files as SOURCE/PATH. So a name must match some
    file of the recipe, and takes effect in the sources that give the list.
    """
    users = defaultdict(list)
    for name, source in recipe.sources.items():
        for path in source.drop_lists:
            users[path].append(name)
    known = defaultdict(set)
    for number, chunk in enumerate(chunks):
        known[chunk.name].add(number)
        known[chunk.file.path].add(number)
    rows = defaultdict(list)
    for path, sources in users.items():
        for name, listed in load_drop_list(Path(path)).items():
            own = [number for number in known[name] if chunks[number].source in sources]
            if not known[name] or len(own) > 1:
                raise RecipeError(
                    f"sources.{sources[0]}.drop_lists: {path} names {name}, which matches "
                    f"{'several files' if own else 'no file'}. Names must look like {chunks[0].name}: "
                    "add the missing source, or take its names out of the list."
                )
            for number in own:
                rows[number].append(listed + np.uint64(1))
    return {
        number: np.unique(np.concatenate(parts)).astype("<u8").tobytes() for number, parts in rows.items()
    }
