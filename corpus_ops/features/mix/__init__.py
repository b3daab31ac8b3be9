"""The mix: each group's share of the training tokens. A group is a source, or a value of `by`.

The stages before it keep the groups apart, and know no share, so new shares tokenize nothing.

mix         per split: which documents the release has, and in what order. It reads only their origins.
interleave  per split, for `merged`: copies the tokens in that order. A blend's pairs come from merge.

With `phases`, each phase is such a merged split, and there is no train.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import Docs
from corpus_ops.documents.feature import Feature, Zone
from corpus_ops.documents.groups import MOST_GROUPS, Grouping
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.sampling import is_sample
from corpus_ops.documents.source import Source
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.records import Notice
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.errors import DataError
from corpus_ops.features.mix import checks, phases
from corpus_ops.features.mix.budget import budget_of, total_tokens
from corpus_ops.features.mix.nodes import MixStages
from corpus_ops.notation import count_of, one_line, parse_count, show_share, some
from corpus_ops.settings import Name, SettingError, Settings, Text


def _check_shares(shares: dict[str, float]) -> dict[str, float]:
    if shares and not any(shares.values()):
        raise ValueError("no share is above 0, so there is nothing to train on. Write {SOURCE: share, ...}")
    return shares


Shares = dict[Text, Annotated[float, Field(ge=0)]]


class TrainingPhase(Settings):
    tokens: Annotated[int, BeforeValidator(parse_count)]
    shares: Annotated[Shares, Field(min_length=1, max_length=MOST_GROUPS), AfterValidator(_check_shares)]


class Mix(Feature):
    zone = Zone.PAIRS
    example = "{shares: {SOURCE: 0.7, OTHER: 0.3}}"

    shares: Annotated[Shares, Field(max_length=MOST_GROUPS), AfterValidator(_check_shares)] = {}
    temperature: Annotated[float, Field(ge=0.1)] | None = None
    by: Text | None = None
    tokens: Annotated[int, BeforeValidator(parse_count)] | None = None
    max_epochs: Annotated[float, Field(gt=0)] = 4
    output: Literal["blend", "merged"] = "blend"
    phases: Annotated[dict[Name, TrainingPhase], Field(max_length=100)] = {}

    @model_validator(mode="before")
    @classmethod
    def _merge_phases_by_default(cls, section: Any) -> Any:
        if isinstance(section, dict) and section.get("phases"):
            return {"output": "merged", **section}
        return section

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if self.phases:
            if self.output == "blend":
                raise SettingError("output", "a phase is always merged. Remove it, or mix.phases")
            for key in ("shares", "tokens", "temperature"):
                if getattr(self, key):
                    raise SettingError(
                        key, "each phase has its own tokens and shares. Remove it, or mix.phases"
                    )
            return self
        if self.shares and self.temperature:
            raise SettingError(
                "temperature", "it works out the shares itself. Remove it, or remove mix.shares"
            )
        if not self.shares and not self.temperature:
            raise SettingError("shares", "it is required. Write {SOURCE: share, ...}, or set mix.temperature")
        return self

    @property
    def is_merged(self) -> bool:
        return self.output == "merged"

    @property
    def stated_shares(self) -> dict[str, float]:
        """The shares that the recipe gives; with phases, over all of them. It is empty with a temperature."""
        if not self.phases:
            return self.shares
        totals = total_tokens(self)
        whole = sum(totals.values())
        return {name: float(tokens / whole) for name, tokens in totals.items()}

    @property
    def shares_setting(self) -> str:
        return "mix.phases" if self.phases else "mix.shares"

    @property
    def trained_splits(self) -> list[str]:
        return list(self.phases) or ["train"]

    def needs(self) -> Collection[str]:
        """The shuffle parts the values of `by`, and makes a group's first documents a fair sample of all."""
        return ("shuffle",) if self.by or self.is_merged else ()

    def grouping(self) -> Grouping:
        # With phases no group is left out. A later phase's new share would else change what dedup keeps for all.
        left_out = frozenset(name for name, share in self.shares.items() if share == 0)
        return Grouping(self.by, "mix.by", left_out, "mix.shares", is_interleaved=self.is_merged)

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        if not docs.tokens:
            raise SettingError("mix", "its shares are of tokens. Add `preprocess: {tokenizer: NAME}`")
        self._check_recipe(pipeline, docs)
        stages = MixStages(self, docs, docs.tokens)
        return replace(docs, tokens=stages.add_to(pipeline), splits=stages.splits)

    def pin_chunks(self, planning: Planning, chunks: Sequence[Chunk]) -> None:
        if self.stated_shares and not self.by:
            checks.check_sources(self, planning.sources, chunks)
        if self.temperature and self.temperature < 1:
            planning.warn(
                "setting",
                f"mix.temperature is {self.temperature:g}, which gives the largest groups even more. "
                f"If you meant the exponent that papers quote, write {1 / self.temperature:.3g}.",
            )

    def check(self, pipeline: Assembly, graph: Graph) -> None:
        docs = pipeline.docs
        if self.stated_shares and self.by and graph.is_complete(checks.parted_by(docs).stage):
            checks.check_values(self, docs, graph)
        if _is_tokenized(docs, graph):
            budget = budget_of(self, docs, graph)
            absent = checks.absent(self, budget.portions)
            # A sample may just have missed a group, and its report shows what dropped the group's documents.
            if absent and not is_sample(graph.plan):
                raise DataError(f"{absent} {checks.advice_for_absent(self, graph, budget.portions)}")
            checks.check_epochs(self, budget, is_sample(graph.plan))

    def reports(self, pipeline: Assembly, graph: Graph) -> Mapping[str, Any]:
        docs = pipeline.docs
        reports = {"mix": self._report(docs, graph)}
        if self.phases:
            reports["phases"] = phases.report(self, budget_of(self, docs, graph), docs, graph)
        return reports

    def describe(self, pipeline: Assembly, graph: Graph, manifest: Manifest, files: dict[str, File]) -> None:
        found = []
        for source, message in checks.valueless(self, pipeline.docs, graph).items():
            found.append(Notice(kind="mix_no_value", source=source, message=message))
        if absent := checks.absent(self, budget_of(self, pipeline.docs, graph).portions):
            found.append(Notice(kind="mix_absent", message=f"{absent} This sample goes without."))
        if not self.is_merged and not is_sample(graph.plan):
            found += [Notice(kind="mix_no_holdout", message=text) for text in checks.not_held_out(manifest)]
        if pipeline.docs.exported:
            message = (
                "the export is not balanced by the mix: it holds each document once. The shares are reached "
                "only by training on the tokens with the blend's weights."
            )
            found.append(Notice(kind="mix_export", message=message))
        manifest["warnings"] += [notice.model_dump() for notice in found]

    def sample_scales(self, pipeline: Assembly, graph: Graph) -> Mapping[tuple[str, str], float]:
        """The size of a merged mix follows its budget, and not the sources."""
        if not self.is_merged:
            return {}
        budget = budget_of(self, pipeline.docs, graph)
        scale = float(budget.full / budget.tokens) if budget.tokens else 1
        return {
            (stage, split): scale for stage in ("mix", "interleave", "pack") for split in self.trained_splits
        }

    def summary(self, manifest: Manifest) -> list[str]:
        if self.phases:
            return phases.summary(manifest["phases"])
        members = manifest["mix"]
        total = sum(member["tokens"] for member in members.values())
        if manifest["name"].endswith("+sample"):
            head = "mix, with the epochs that the full build will have:"
        elif self.is_merged:
            head = "mix, merged into one pair:"
        else:
            budget = round(sum(member["tokens"] * member["epochs"] for member in members.values()))
            head = f"mix, as a blend; by its weights, training on {count_of(budget, 'token')} gives:"
        lines = [head]
        for name, member in list(members.items())[: checks.SHOWN_GROUPS]:
            reached = show_share(member["tokens"], total) if self.is_merged else show_share(member["share"])
            facts = (
                f"{show_share(member['share'])} wanted, {reached} reached, "
                f"{count_of(member['tokens'], 'token')}, {checks.show_epochs(member['epochs'])}"
            )
            if "tokens_per_byte" in member:
                facts += f", {member['tokens_per_byte']:.3f} tokens per byte"
            lines.append(f"  {one_line(name)}: {facts if member['share'] else 'left out'}")
        if len(members) > checks.SHOWN_GROUPS:
            lines.append(f"  and {len(members) - checks.SHOWN_GROUPS:,} more, in the report")
        return lines

    def _check_recipe(self, pipeline: Assembly, docs: Docs) -> None:
        sources = pipeline.sources
        if "train" not in docs.splits:
            raise SettingError("mix", "it makes up train, and no source has `split: train`")
        for name, source in sources.items():
            if source.weight != 1:
                raise SettingError(f"sources.{name}.weight", "mix.shares takes its place. Remove it")
        phases.check_names(self.phases, docs.splits)
        if self.phases and docs.exported:
            raise SettingError(
                "mix.phases", "a phase has tokens alone. Remove export, or give it another recipe"
            )
        if self.is_merged and docs.exported:
            raise SettingError("mix.output", "a merged mix has tokens alone. Use blend, or remove export")
        if self.by:
            return
        _check_named_sources("mix.shares", self.shares, sources)
        for name, phase in self.phases.items():
            _check_named_sources(f"mix.phases.{name}.shares", phase.shares, sources)

    def _report(self, docs: Docs, graph: Graph) -> dict[str, Any]:
        """By group, from the largest share to the smallest: what the release has of it."""
        portions = budget_of(self, docs, graph).portions
        prefixes = _prefixes(docs, graph, portions)
        placed: Counter[str] = Counter()
        for split in self.trained_splits:
            for receipt in graph.receipts(graph.nodes["mix"], split).values():
                placed.update(receipt.facts["member_tokens"])

        report: dict[str, Any] = {}
        shares = self.stated_shares or {name: float(portion.share) for name, portion in portions.items()}
        densities = _tokens_per_byte(docs, graph) if self.by or self.temperature else {}
        for name in sorted(shares, key=lambda name: (-shares[name], name)):
            portion = portions.get(name)
            if not portion:
                report[name] = {"share": 0.0, "tokens": 0, "epochs": 0.0, "prefixes": {}}
                continue
            tokens, epochs = placed.get(name, 0), float(portion.epochs)
            if self.is_merged and not is_sample(graph.plan):
                epochs = tokens / portion.tokens
            report[name] = {
                "share": float(portion.share),
                "tokens": tokens,
                "epochs": epochs,
                "prefixes": prefixes[name],
            }
            if name in densities:
                report[name]["tokens_per_byte"] = densities[name]
        return report


def _check_named_sources(setting: str, shares: Shares, sources: Mapping[str, Source]) -> None:
    for name, share in shares.items():
        if name not in sources:
            advice = f"Use {some([*sources], 20)}; or for the values of a field, set mix.by"
            raise SettingError(f"{setting}.{name}", f"there is no such source. {advice}")
        if share and "train" not in sources[name].splits:
            advice = "Remove the share, or the source's split"
            raise SettingError(f"{setting}.{name}", f"none of this source goes to train. {advice}")


def _is_tokenized(docs: Docs, graph: Graph) -> bool:
    return docs.tokens is not None and graph.is_complete(docs.tokens.node.stage)


def _tokens_per_byte(docs: Docs, graph: Graph) -> dict[str, float]:
    """By group, in train. A tokenizer that suits a language badly gives it more tokens, and so a larger share."""
    assert docs.tokens
    found = {}
    for bundle in docs.tokens.bundles(graph):
        if bundle.split == "train" and bundle.text_bytes:
            found[bundle.group] = bundle.tokens / bundle.text_bytes
    return found


def _prefixes(docs: Docs, graph: Graph, groups: Collection[str]) -> dict[str, dict[str, list[str]]]:
    """By group and split, the pairs that hold the group's documents."""
    tokens = docs.tokens
    assert tokens
    prefixes: dict[str, dict[str, list[str]]] = {name: {} for name in groups}
    for split in docs.splits:
        for pair in tokens.pairs(graph, split):
            held = [pair.group] if pair.group else groups
            for name in held:
                if name in prefixes:
                    prefixes[name].setdefault(split, []).append(tokens.prefix(pair, tokens.ids))
    return prefixes
