"""Clean: drop lists, normalising, the length rule, users' own filters and the steps, in one pass."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import EMPTY, FIXED_COLUMNS, STORED_PER_BYTE, TEXT, Docs
from corpus_ops.documents.feature import Feature, Quoting, Zone
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.sampling import is_sample
from corpus_ops.documents.sides import COLUMNS, Column, ColumnKind, SideFile
from corpus_ops.documents.source import Source, keys_of
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import All, Bulky, Link, Node
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.records import Notice
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.errors import DataError
from corpus_ops.features.clean import languages, stepping
from corpus_ops.features.clean.keys import CleanKeys
from corpus_ops.features.clean.stepping import PinnedStep
from corpus_ops.formats.turns import Turns
from corpus_ops.settings import SettingError, Share, listed
from corpus_ops.steps.filter import Filter
from corpus_ops.steps.routing import check_english, kept_languages
from corpus_ops.steps.table import Steps

_REASONS = {
    "drop_list": "a drop list names it",
    "too_short": "it is shorter than min_chars",
}


def _check_filter(name: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise ValueError(f"{name!r} is not a filter. Write module:function, such as my_filters:is_english")
    return name


CHANGED_BY = "changed_by"  # the column of a sample that names the steps that changed a text


class CleanParams(Params):
    name: str = Field(exclude=True)  # for messages
    normalize: str
    min_chars: int
    steps: tuple[PinnedStep, ...] = ()
    spent: tuple[str, ...] = ()  # paths at which the fields still hold the text as it was before the steps
    edited: tuple[str, ...] = ()  # the text columns that get the edits that the steps make to fields
    inherited: dict[str, ColumnKind] = {}
    turns: Turns | None = None
    traces: bool = False  # for a sample's report


class _DropList(Link):
    """The rows of a chunk that drop lists name."""

    def files(self, graph: Graph, number: int, split: str) -> Sequence[File]:
        file = graph.plan.assets.get(_drop_list_of(graph.plan.chunks[number]))
        return [file] if file else []


def _drop_list_of(chunk: Chunk) -> str:
    """The name of its asset."""
    return f"drop list of {chunk.name}"


class Clean(Feature):
    zone = Zone.TEXT
    source_keys = ("min_chars",)

    normalize: Annotated[Literal["none", "nfc", "ftfy"], BeforeValidator(lambda name: str(name).lower())] = (
        "none"
    )
    min_chars: Annotated[int, Field(ge=0)] = 0
    filters: Annotated[list[Annotated[str, AfterValidator(_check_filter)]], BeforeValidator(listed)] = []
    steps: Steps = []
    max_loss: Share | None = None

    @classmethod
    def of(cls, section: Any, sources: Mapping[str, Source]) -> Self | None:
        """A source's own steps or drop lists switch it on too."""
        is_needed = any(source.drop_lists or source.steps for source in keys_of(sources, CleanKeys).values())
        if section is None and is_needed:
            return cls()
        return super().of(section, sources)

    def quoting(self, sources: Mapping[str, Source]) -> Quoting:
        has_steps = any(self._steps_of(source) for source in keys_of(sources, CleanKeys).values())
        return Quoting.CHECKED_TEXT if has_steps else Quoting.ALL

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        sources = keys_of(pipeline.sources, CleanKeys)
        uses = self._uses(pipeline.sources)
        _check_turns(pipeline.sources, uses)
        files = stepping.links(uses)
        reasons, libraries = EMPTY | _REASONS, {"pyarrow", "zstandard"}
        if self.normalize == "ftfy":
            libraries.add("ftfy")
        for own in uses.values():
            for use in own:
                reasons |= use.step.reasons()
                libraries.update(use.step.libraries)
        kinds = _columns_of(uses)
        edited = tuple(name for name in _columns_to_edit(uses, docs) if name not in kinds)

        # A document from a release keeps its value in a column, such as `language`, if no step gives it a new one.
        inherited = {
            name: kind
            for name, kind in kinds.items()
            if name in docs.columns and name != "bytes" and docs.columns[name].kind == kind
        }

        def params(graph: Graph, number: int) -> CleanParams:
            chunk = graph.plan.chunks[number]
            source = sources[chunk.source]
            steps = graph.once(
                ("steps of", chunk.source),
                lambda: tuple(stepping.pinned(use, graph.plan) for use in uses[chunk.source]),
                files_of=None,
            )
            return CleanParams(
                name=chunk.name,
                normalize=self.normalize,
                min_chars=self.min_chars if source.min_chars is None else source.min_chars,
                steps=steps,
                spent=pipeline.sources[chunk.source].text_paths if self._steps_of(source) else (),
                edited=edited,
                inherited=inherited,
                turns=pipeline.sources[chunk.source].turns,
                traces=is_sample(graph.plan),
            )

        node = Node(
            stage="clean",
            version=3,
            over=docs.text.over,
            inputs={**docs.inputs([*edited, *inherited]), "drop_list": _DropList(), **files},
            params=params,
            run=f"{__name__}.work:clean",
            bulky=Bulky(TEXT, "clean"),
            size=docs.scaled(STORED_PER_BYTE),
            reasons=reasons,
            libraries=tuple(sorted(libraries)),
            keys={"drop_list": "sources.{}.drop_lists", **{role: role for role in files}},
        )
        pipeline.add(node)
        docs = docs.with_columns(node, docs.kinds(edited))
        docs = replace(docs, as_cleaned=node, text=node, sample_columns=_sample_columns(node, uses))
        return docs.with_columns(node, kinds, labels=kinds)

    def pin(self, planning: Planning) -> None:
        uses = self._uses(planning.sources).values()
        # A fault in the recipe is reported before any model is downloaded.
        for own in filter(None, uses):
            for use in own:
                use.step.check_ready(use.section)
            check_english([use.step for use in own], own[-1].section)
        for own in uses:
            for number, use in enumerate(own):
                stepping.pin(use, [before.step for before in own[:number]], planning)

    def pin_chunks(self, planning: Planning, chunks: Sequence[Chunk]) -> None:
        sources = keys_of(planning.sources, CleanKeys)
        if any(source.drop_lists for source in sources.values()):
            from corpus_ops.features.clean.drop_lists import list_digests, listed_rows

            for number, rows in listed_rows(sources, chunks).items():
                planning.assets[_drop_list_of(chunks[number])] = planning.store("drop_list", rows)
            planning.pins["drop_lists"] = list_digests(sources)

    def check_full(self, pipeline: Assembly, graph: Graph) -> None:
        if losses := [*self._losses(graph).values(), *self._language_losses(pipeline, graph)]:
            raise DataError("\n".join(losses))

    def reports(self, pipeline: Assembly, graph: Graph) -> Mapping[str, Any]:
        uses = self._uses(pipeline.sources)
        if not any(uses.values()):
            return {}
        reports = {"steps": stepping.counts(graph, graph.nodes["clean"], uses)}
        unjudged = _unjudged_reasons(uses)
        by_language = languages.counts(graph, graph.nodes["clean"], unjudged)
        if len(by_language) > 1 or unjudged:
            reports["languages"] = by_language
        return reports

    def describe(self, pipeline: Assembly, graph: Graph, manifest: Manifest, files: dict[str, File]) -> None:
        for source, message in self._losses(graph).items():
            manifest["warnings"].append(Notice(kind="max_loss", source=source, message=message).model_dump())
        for message in self._language_losses(pipeline, graph):
            manifest["warnings"].append(Notice(kind="max_loss", message=message).model_dump())
        if unjudged := languages.unjudged_message(manifest.get("languages", {})):
            manifest["warnings"].append(Notice(kind="unjudged_languages", message=unjudged).model_dump())
        manifest["warnings"] += [
            notice.model_dump() for notice in stepping.remarks(graph, graph.nodes["clean"])
        ]
        traces = All(graph.nodes["clean"], "trace").by_number(graph)
        files |= {f"sample/{number}.json": file for number, file in traces.items()}

    def contents(self, graph: Graph) -> Mapping[str, Sequence[str]]:
        found = dict(graph.plan.pins.get("drop_lists", {}))
        # The roles of the steps' files are their keys in the recipe.
        for role in graph.nodes["clean"].inputs:
            if files := stepping.assets_of(graph.plan, role):
                found[role] = [file.sha256 for file in files.values()]
        return found

    def summary(self, manifest: Manifest) -> list[str]:
        return stepping.funnel(manifest.get("steps", {})) + languages.summary(manifest.get("languages", {}))

    def _steps_of(self, source: CleanKeys) -> Steps:
        return self.steps if source.steps is None else source.steps

    def _uses(self, sources: Mapping[str, Source]) -> dict[str, list[stepping.Use]]:
        """By source, all that its documents go through: the filters, and then the steps."""
        filters = [stepping.Use(Filter(function=name), "clean") for name in self.filters]
        uses = {}
        for name, source in keys_of(sources, CleanKeys).items():
            section = "clean" if source.steps is None else f"sources.{name}"
            uses[name] = filters + [stepping.Use(step, section) for step in self._steps_of(source)]
        return uses

    def _losses(self, graph: Graph) -> dict[str, str]:
        """By source, the complaint about one that loses too much."""
        if self.max_loss is None or not graph.is_complete("clean"):
            return {}
        read: Counter[str] = Counter()
        lost: dict[str, Counter[str]] = defaultdict(Counter)
        for number, receipt in graph.receipts(graph.nodes["clean"]).items():
            source = graph.plan.chunks[number].source
            read[source] += receipt.counts.read
            lost[source].update(receipt.counts.dropped)

        complaints = {}
        for source, drops in lost.items():
            if drops and drops.total() / read[source] > self.max_loss:
                complaints[source] = self._complaint(f"of source {source}", read[source], drops)
        return complaints

    def _language_losses(self, pipeline: Assembly, graph: Graph) -> list[str]:
        """The same for each language, where a step has rules for each language."""
        uses = self._uses(pipeline.sources)
        unjudged = _unjudged_reasons(uses)
        if self.max_loss is None or not unjudged or not graph.is_complete("clean"):
            return []
        by_language = languages.counts(graph, graph.nodes["clean"], unjudged)
        named: set[str] = set()
        for own in uses.values():
            named.update(kept_languages([use.step for use in own]))
        complaints = []
        for code, (read, drops) in languages.judged_drops(by_language, unjudged, named).items():
            if drops.total() / read > self.max_loss:
                complaints.append(self._complaint(f"in the language {code}", read, drops))
        return complaints

    def _complaint(self, whose: str, read: int, drops: Counter[str]) -> str:
        causes = ", ".join(f"{count:,} as {reason}" for reason, count in drops.most_common(5))
        enough = math.ceil(100 * drops.total() / read) / 100
        return (
            f"clean drops {drops.total():,} of the {read:,} documents {whose} "
            f"({drops.total() / read:.1%}), and clean.max_loss is {self.max_loss:g}. Mostly: "
            f"{causes}. See examples with --sample 1000, or set clean.max_loss to {enough:g} or more."
        )


def _check_turns(sources: Mapping[str, Source], uses: Mapping[str, Sequence[stepping.Use]]) -> None:
    for name, own in uses.items():
        for use in own:
            if sources[name].turns and use.step.edits_text_alone:
                raise SettingError(
                    f"{use.section}.steps.{use.step.address}",
                    f"it cuts lines out of a text, which would break the turns of {name}. Give sources.{name} "
                    "a list `steps` of its own without it, such as [pii] or []",
                )


def _unjudged_reasons(uses: Mapping[str, Sequence[stepping.Use]]) -> set[str]:
    reasons: set[str] = set()
    for own in uses.values():
        for use in own:
            reasons.update(map(use.step.reason, use.step.unjudged_rules))
    return reasons


def _sample_columns(node: Node, uses: Mapping[str, Sequence[stepping.Use]]) -> dict[str, Column]:
    file = SideFile(node, COLUMNS)
    columns = {CHANGED_BY: Column("text", file, is_label=True)}
    for own in uses.values():
        for use in own:
            for name in stepping.measured_by(use.step).values():
                columns[name] = Column("number", file)
    return columns


def _columns_to_edit(uses: Mapping[str, Sequence[stepping.Use]], docs: Docs) -> list[str]:
    """A column such as a crawl's `url` repeats a field, and must not keep what a step takes out of that field."""
    for own in uses.values():
        if any(use.step.edits_fields for use in own):
            return [name for name, column in docs.columns.items() if column.may_quote]
    return []


def _columns_of(uses: Mapping[str, Sequence[stepping.Use]]) -> dict[str, ColumnKind]:
    """The size of each text, and what the steps add. A column is text if any source's step makes it text."""
    kinds: dict[str, ColumnKind] = {"bytes": "integer"}
    for own in uses.values():
        for use in own:
            for name, kind in use.step.adds.items():
                if name not in FIXED_COLUMNS and kinds.get(name) != "text":
                    kinds[name] = "text" if kind is str else "number"
    return kinds
