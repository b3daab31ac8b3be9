"""What a run would build and why, what it would download, and the disk that it needs."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from corpus_ops import machine
from corpus_ops.engine import disk
from corpus_ops.engine.digests import is_present
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.phases import is_evicted, phases
from corpus_ops.engine.plan import Plan, find_plan, last_plan
from corpus_ops.engine.release import history
from corpus_ops.engine.store import LocalStore
from corpus_ops.notation import count_of, show_size, some

_EVICTED = "evicted, and needed again"
_INPUT = "its input may change"
# Where a stage's parameter comes from in the recipe, if not from the stage's own section under that name.
_SECTIONS = {"sign": "dedup", "match": "dedup", "resolve": "dedup", "scatter": "shuffle", "gather": "shuffle"}
_PER_SOURCE = {"text", "encoding", "weight", "min_chars", "exact", "split"}
_RENAMED = {
    "excluded": "exclude",
    "replacements": "sources.{}.meta",
    "drop_list": "sources.{}.drop_lists",
    "keep_empty": "export",
    "facts": "preprocess.tokenizer",
    "piles": "shuffle.pile_size",
    "pile": "shuffle.pile_size",
}


# By reason, the units' numbers; None where they are not known until earlier stages have run.
Reasons = dict[str, list[int] | None]


@dataclass(frozen=True)
class Forecast:
    builds: dict[str, Reasons]
    download: int
    disk: int

    @property
    def summary(self) -> str:
        if not self.builds:
            return "nothing to build"
        counts = {stage: len(_numbers(reasons)) for stage, reasons in self.builds.items()}
        todo = ", ".join(f"{stage} {count:,}" if count else stage for stage, count in counts.items())
        return f"to build: {todo}" + (f"; {show_size(self.download)} to download" if self.download else "")


def forecast(needs: Needs) -> Forecast:
    graph = needs.graph
    wiring, earlier = graph.wiring, _Earlier(graph)
    stages = [stage for stage in wiring.stages if stage != "provenance"]
    first = phases(graph.plan.recipe)[0]
    # A range run that leaves chunks unbuilt gets no further than the first gate.
    if needs.chosen is not None and set(needs.missing(first)) - needs.chosen:
        stages = list(first.stages)

    builds: dict[str, Reasons] = {}
    for stage in stages:
        units, reasons = graph.units(stage), defaultdict(list)
        for unit in units or ():
            in_range = needs.chosen is None or stage not in first.stages or unit.number in needs.chosen
            if in_range and needs.is_stale(unit):
                reasons[earlier.reason(unit, needs)].append(unit.number)
        if reasons or units is None:
            builds[stage] = dict(reasons) or {_INPUT if earlier.graph else "not built yet": None}

    _add_evicted(graph, builds)
    builds = {stage: builds[stage] for stage in stages if stage in builds}
    sizes = {stage: _sizes(graph, stage, _numbers(builds[stage])) for stage in builds}
    return Forecast(builds, int(sum(sizes.get("download", ()))), int(_peak(graph, sizes)))


def _numbers(reasons: Reasons) -> list[int]:
    return [number for found in reasons.values() for number in found or ()]


def _add_evicted(graph: Graph, builds: dict[str, Reasons]) -> None:
    """What is listed will ask for its inputs, and those for theirs, once its key is known."""
    wiring = graph.wiring
    listed = {stage: set(_numbers(reasons)) for stage, reasons in builds.items()}
    for stage in reversed(wiring.stages):
        for unit in graph.units(stage) or ():
            own = (reader.number in listed.get(reader.stage, ()) for reader in graph.followers(unit))
            if unit.number in listed.get(stage, ()) or not (
                wiring.read_whole_by(stage) in builds or any(own)
            ):
                continue
            if not all(is_present(graph.store, file) for file in graph.bulky(unit)):
                listed.setdefault(stage, set()).add(unit.number)
                reasons = builds.setdefault(stage, {})
                reasons[_EVICTED] = [*(reasons.get(_EVICTED) or ()), unit.number]


def _sizes(graph: Graph, stage: str, numbers: list[int]) -> list[float]:
    """What the stage will write, for each chunk."""
    wiring, recipe = graph.wiring, graph.plan.recipe
    if stage == "download":
        return [graph.plan.chunks[number].file.size or 0 for number in numbers]

    def text(number: int) -> float:
        size = disk.text_size(graph, number)
        if stage in ("decompress", "clean", "sign"):
            return size
        if recipe.shuffle and (receipt := graph.receipt(Unit("scatter", number))):
            return float(sum(receipt.facts["bytes"].values()))
        # Until they are known, dedup's losses are taken to be heavy, so that the estimate errs low.
        return size * recipe.sources[graph.plan.chunks[number].source].weight * (0.5 if recipe.dedup else 1)

    if wiring.unit_of(stage) == "chunk":
        return [disk.output_size(graph, stage, text(number)) for number in numbers]
    units = graph.units(stage)
    share = len(numbers) / len(units) if units else 1
    return [disk.output_size(graph, stage, text(number) * share) for number in wiring.read]


def _peak(graph: Graph, sizes: dict[str, list[float]]) -> float:
    """The most that lies on the disk at once, if each stage is evicted as soon as it can be."""
    if not isinstance(graph.store, LocalStore):
        return max(sizes.get("download") or [0])
    recipe = graph.plan.recipe
    kept = carried = peak = 0.0
    for phase in phases(recipe):
        passing = handed_on = 0.0
        for stage in phase.stages:
            own = sizes.pop(stage, [])
            if not is_evicted(recipe, stage):
                kept += sum(own)
            elif stage == phase.stages[-1] or (stage == graph.wiring.text and "sign" in phase.stages):
                handed_on += sum(own)
            elif graph.wiring.unit_of(stage) == "chunk":
                passing += sum(sorted(own)[-machine.slots() :])
        # A chunk's text is freed as its next stage ends, but gather and merge read all chunks to the last.
        held = max(carried, handed_on) if phase.name == "survivor" else carried + handed_on
        peak = max(peak, kept + held + passing)
        if handed_on or phase.name in ("survivor", "pile"):
            carried = handed_on
    return peak


class _Earlier:
    """The plan of the latest release, or else the last one saved, to compare with."""

    def __init__(self, now: Graph) -> None:
        store, name = now.store, now.plan.name
        published = next(iter(history(store, name).values()), None)
        plan: Plan | None = (published and find_plan(store, name, published.plan)) or last_plan(store, name)
        self._now, self.graph = now, plan and Graph(store, plan)
        self._numbers = {
            chunk.name: n for n, chunk in enumerate(plan.chunks if plan else ()) if not chunk.skipped
        }

    def reason(self, unit: Unit, needs: Needs) -> str:
        now, graph = self._now, self.graph
        if now.receipt(unit):
            return _EVICTED if needs.is_done(unit) else "forced"
        old, source = unit, ""
        if now.wiring.unit_of(unit.stage) == "chunk":
            chunk = now.plan.chunks[unit.number]
            if not graph or chunk.name not in self._numbers:
                return "new file"
            old, source = Unit(unit.stage, self._numbers[chunk.name]), chunk.source
            before = graph.plan.chunks[old.number].file
            if (before.identity, before.pin) != (chunk.file.identity, chunk.file.pin):
                return "changed file"
        if not graph or unit.stage not in graph.wiring.stages or old not in (graph.units(unit.stage) or ()):
            return "not built yet"
        was, job = graph.receipt(old), now.job(unit)
        if not was or not job:
            return _INPUT if was else "not built yet"
        if was.hashed["version"] != job.hashed["version"]:
            return "a new version of the stage"
        changed = [
            name for part in ("settings", "inputs") for name in _differing(was.hashed[part], job.hashed[part])
        ]
        settings = sorted(
            {s for name in changed if (s := self._setting(unit.stage, name, source, graph.plan))}
        )
        return (
            f"{count_of(len(settings), 'setting')} changed: {some(settings)}"
            if settings
            else "its input changed"
        )

    def _setting(self, stage: str, name: str, source: str, before: Plan) -> str | None:
        recipe = self._now.plan.recipe
        if name in _RENAMED:
            return _RENAMED[name].format(source or "*")
        if name in _PER_SOURCE and source:
            old, new = before.recipe.sources[source], recipe.sources[source]
            if key := next((k for k in (name, "cap", "mixture") if getattr(old, k) != getattr(new, k)), None):
                return f"sources.{source}.{key}"
        section = _SECTIONS.get(stage, stage)
        settings = getattr(recipe, section, None)
        return f"{section}.{name}" if hasattr(settings, name) else None


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [name for name in old | new if old.get(name) != new.get(name)]
