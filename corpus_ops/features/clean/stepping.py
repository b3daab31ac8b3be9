"""Pins the files of a recipe's steps, puts the steps into `clean`'s keys, and adds up what each one did."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any, NamedTuple

from pydantic import Field

from corpus_ops.documents.planning import Planning
from corpus_ops.engine.execute.work import InOrder, Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import Link, Node
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.records import Notice
from corpus_ops.errors import CorpusError, RecipeError, needs_extra
from corpus_ops.notation import count_of
from corpus_ops.steps.base import Step

REMARK = "remark: "  # In the counts of steps, this comes before the text of a remark.


class Use(NamedTuple):
    """A step, and where the recipe has it."""

    step: Step
    section: str  # `clean`, or `sources.NAME`

    @property
    def roles(self) -> dict[str, str]:
        """For each of its files, the recipe's key for it. That names its asset, and is what a dry run blames."""
        return {key: f"{self.section}.{self.step.setting(key)}" for key in self.step.files()}


class PinnedStep(Params):
    """A step's files count by their content, as inputs, so no path is in the key."""

    settings: InOrder
    step: Step = Field(exclude=True)
    files: dict[str, File] = Field(exclude=True)
    in_place: dict[str, str] = Field(exclude=True)  # paths that a user's function opens for itself


def assets_of(plan: Plan, role: str) -> dict[str, File]:
    """The files pinned under a role, by what follows it: "" for the file itself, and "/NAME" for any others."""
    return {
        name.removeprefix(role): file
        for name, file in sorted(plan.assets.items())
        if name == role or name.startswith(f"{role}/")
    }


@dataclass(frozen=True, eq=False)
class _StepFiles(Link):
    """A step's files, for the chunks of the sources that have the step."""

    role: str
    sources: tuple[str, ...]

    def files(self, graph: Graph, number: int, split: str) -> Sequence[File]:
        if graph.plan.chunks[number].source not in self.sources:
            return []
        return graph.once(self, lambda: list(assets_of(graph.plan, self.role).values()), files_of=None)


def links(uses: Mapping[str, Sequence[Use]]) -> dict[str, Link]:
    """The inputs through which `clean` gets the steps' files. `uses` has each source's steps."""
    sources: dict[str, list[str]] = {}
    for source, own in uses.items():
        for use in own:
            for role in use.roles.values():
                sources.setdefault(role, []).append(source)
    return {role: _StepFiles(role, tuple(names)) for role, names in sources.items()}


def pin(use: Use, earlier: Sequence[Step], planning: Planning) -> None:
    """Check that the step's libraries are installed, and pin its files."""
    step = use.step
    for library in step.libraries:
        if not any(metadata.distributions(name=library)):
            raise needs_extra("curate", f"{use.section}.steps: {step.key}")
    _pin_prepared(use, earlier, planning)
    try:
        locations = step.locate(planning.folders)
    except RecipeError as error:
        raise RecipeError(f"{use.section}: {error}") from None
    for key, role in use.roles.items():
        if step.reads_in_place:
            planning.pins.setdefault("in_place", {})[role] = dict(locations)
        for found, location in locations.items():
            asset = role + found.removeprefix(key)
            if found.partition("/")[0] == key and asset not in planning.assets:
                planning.pin_file(asset, location, role)


def _pin_prepared(use: Use, earlier: Sequence[Step], planning: Planning) -> None:
    """Pin the contents that the step makes of its files. Sources that share the step do this once."""
    roles = use.roles
    if all(role in planning.assets for role in roles.values()):
        return
    try:
        contents = use.step.prepare(earlier, lambda url: planning.local(planning.fetch(url, "its files")))
    except CorpusError as error:
        raise type(error)(f"{use.section}.steps.{use.step.label}: {error}") from None
    for key, content in contents.items():
        planning.assets[roles[key]] = planning.store(key, content)


def pinned(use: Use, plan: Plan) -> PinnedStep:
    files: dict[str, File] = {}
    in_place: dict[str, str] = {}
    for key, role in use.roles.items():
        files |= {key + rest: file for rest, file in assets_of(plan, role).items()}
        in_place |= plan.pins.get("in_place", {}).get(role, {})
    settings = use.step.model_dump(mode="json")
    for key in use.roles:
        settings.pop(key.partition(".")[0], None)
    return PinnedStep(
        settings={use.step.key: use.step.version, **settings}, step=use.step, files=files, in_place=in_place
    )


def measured_by(step: Step) -> dict[str, str]:
    """By rule, the column in which a sample keeps what the rule measured, if the step does not add one itself."""
    columns = {rule: step.column_of(rule) for rule in step.limits.values()}
    return {rule: name for rule, name in columns.items() if name not in step.adds}


def counts(graph: Graph, node: Node, uses: Mapping[str, Sequence[Use]]) -> dict[str, Any]:
    """By source and step, in order: the documents that reached it, those dropped by each rule, and those edited."""
    totals = {source: Counter[str]() for source in uses}
    for number, receipt in graph.receipts(node).items():
        totals[graph.plan.chunks[number].source].update(receipt.facts.get("steps", {}))
    return {source: _counts_of(own, totals[source]) for source, own in uses.items() if own}


def _counts_of(uses: Sequence[Use], total: Counter[str]) -> dict[str, Any]:
    by_label: dict[str, list[Step]] = {}
    for use in uses:
        by_label.setdefault(use.step.label, []).append(use.step)
    found: dict[str, Any] = {}
    left = total["read"]
    for label, steps in by_label.items():
        reasons = [reason for step in steps for reason in step.reasons()]
        dropped = {reason.rpartition(":")[2]: total[reason] for reason in reasons}
        if emptied := total[f"emptied by {label}"]:
            dropped["empty"] = dropped.get("empty", 0) + emptied
        found[label] = {"read": left, "dropped": dropped, "edited": total[f"edited by {label}"]}
        if any(step.languages for step in steps):
            found[label]["skipped"] = total[f"skipped by {label}"]
        left -= sum(dropped.values())
    return found


def remarks(graph: Graph, node: Node) -> list[Notice]:
    """A warning for each thing that the steps remarked on in a source."""
    totals: Counter[tuple[str, str]] = Counter()
    for number, receipt in graph.receipts(node).items():
        for name, count in receipt.facts.get("steps", {}).items():
            if name.startswith(REMARK):
                totals[graph.plan.chunks[number].source, name.removeprefix(REMARK)] += count
    notices = []
    for (source, remark), count in sorted(totals.items()):
        message = f"in {count_of(count, 'document')} of {source}, the step {remark}."
        notices.append(Notice(kind="step", source=source, message=message))
    return notices


def funnel(sources: Mapping[str, Any]) -> list[str]:
    """The lines that show `counts` at the end of a run."""
    lines = []
    for source, steps in sources.items():
        lines.append(f"steps of {source}:")
        width = max(map(len, steps))
        for label, step in steps.items():
            dropped = Counter(step["dropped"])
            line = f"  {label:<{width}}  {step['read']:,} in, {dropped.total():,} dropped"
            if dropped.total():
                by_rule = [f"{rule} {count:,}" for rule, count in dropped.most_common() if count]
                line += f" ({', '.join(by_rule)})"
            if step["edited"]:
                line += f", {step['edited']:,} edited"
            if step.get("skipped"):
                line += f", {step['skipped']:,} skipped for their language"
            lines.append(line)
    return lines
