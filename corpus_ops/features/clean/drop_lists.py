"""Dealing the rows of drop lists to the chunks."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from corpus_ops.engine.chunks import Chunk
from corpus_ops.errors import RecipeError
from corpus_ops.features.clean.keys import CleanKeys
from corpus_ops.formats.drop_lists import load_drop_list


def list_digests(settings: Mapping[str, CleanKeys]) -> dict[str, list[str]]:
    """By recipe key, the SHA-256 of each drop list."""
    by_path, by_key = {}, {}
    for name, source in settings.items():
        for path in source.drop_lists:
            if path not in by_path:
                with Path(path).open("rb") as file:
                    by_path[path] = hashlib.file_digest(file, "sha256").hexdigest()
        if source.drop_lists:
            by_key[f"sources.{name}.drop_lists"] = [by_path[path] for path in source.drop_lists]
    return by_key


def listed_rows(settings: Mapping[str, CleanKeys], chunks: Sequence[Chunk]) -> dict[int, bytes]:
    """The listed rows of each chunk, from 1, as the clean stage reads them.

    SlimPajama's lists cover all sources at once and name files as SOURCE/PATH. So a name must match some
    file of the recipe, and takes effect in the sources that give the list.
    """
    users = defaultdict(list)
    for name, source in settings.items():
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
