"""A recipe's stages in order, grouped into phases. Both drivers follow this, and DAG files import it.

The stages of a phase share one kind of unit, and each unit passes through all of them on its own.
A phase starts when the one before it is complete.
"""

from dataclasses import dataclass

from corpus_ops.recipe import Recipe

# The stages whose bulky files are evicted: their names' prefix, and the word for the stage in `keep`.
# The others' files are small beside the text, or are the very files of a release.
EVICTABLE = {
    "download": ("data", "download"),
    "decompress": ("docs", "decompress"),
    "clean": ("docs", "clean"),
    "scatter": ("docs", "shuffle"),
    "gather": ("docs", "shuffle"),
    "preprocess": ("tokens", "preprocess"),
}


@dataclass(frozen=True)
class Phase:
    name: str
    stages: tuple[str, ...]
    fans_out: bool = True


def is_evicted(recipe: Recipe, stage: str) -> bool:
    if stage == "preprocess" and not recipe.merge:
        return False
    return stage in EVICTABLE and EVICTABLE[stage][1] not in recipe.keep


def phases(recipe: Recipe) -> list[Phase]:
    sources = recipe.sources.values()
    remote = any(source.url_list or any("://" in url for url in source.url) for source in sources)
    cleans = recipe.clean or any(source.drop_lists for source in sources)
    text = (*("download",) * remote, "decompress", *("clean",) * bool(cleans))
    outputs = (*("export",) * bool(recipe.export), *("preprocess",) * bool(recipe.preprocess))
    onward = ("scatter",) if recipe.shuffle else outputs

    if recipe.dedup:
        found = [Phase("chunk", (*text, "sign")), Phase("partition", ("match",))]
        found += [Phase("resolve", ("resolve",), fans_out=False), Phase("survivor", onward)]
    elif any(source.cap for source in sources):
        # A cap is a share of a data set's rows, so all of them must be counted first.
        found = [Phase("chunk", text), Phase("survivor", onward)]
    else:
        found = [Phase("chunk", (*text, *onward))]
    # What is read from every chunk may have been evicted since the last release. Left to demand, one task
    # would rebuild it all, so a phase of its own does that side by side.
    if recipe.shuffle:
        found += [Phase("restored_chunk", ("scatter",))] * is_evicted(recipe, "scatter")
        found.append(Phase("pile", ("gather", *outputs)))
    if recipe.preprocess and recipe.merge:
        found += [Phase("restored_pair", ("preprocess",))] * is_evicted(recipe, "preprocess")
        found.append(Phase("merge", ("merge",), fans_out=False))
    return found


def stages_of(recipe: Recipe) -> list[str]:
    return list(dict.fromkeys(stage for phase in phases(recipe) for stage in phase.stages))
