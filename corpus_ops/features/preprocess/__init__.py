"""Preprocess: a chunk's or a pile's documents to one .bin/.idx pair, and one more for their labels."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import EMPTY, Docs
from corpus_ops.documents.feature import Feature, Zone
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.source import keys_of
from corpus_ops.documents.tokens import Bundle, Pair, Tokens, TokenStream, find_bundles
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import Asset, Bulky, Link, Node, Same
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.errors import DataError, RecipeError
from corpus_ops.features.preprocess import chats
from corpus_ops.features.preprocess.sources import (
    PreprocessKeys,
    Stretch,
    complaints,
    is_random_sample,
    only_source,
    stretches,
)
from corpus_ops.settings import Location, SettingError, Settings, Share, Strings, Text, path_or_name
from corpus_ops.tokenizers.fit import MAX_UNKNOWN, TokenLimits

_TOKENS = 0.62  # bytes of uint16 for a byte of text: 0.45 for English prose, 0.8 for code
IDS = TokenStream("text", "tokens", lambda plan: str(plan.pins["tokenizer"]["dtype"]))
LABELS = TokenStream("label", "tokens-labels", lambda plan: "int32")
_ASSETS = ("tokenizer", "facts", "specials", "punkt")


class PreprocessParams(Params):
    tokenizer: dict[str, Any]  # its facts
    append_eod: bool
    prepend_bos: bool
    keep_empty: bool  # beside an export, so that document N is the same one in the text and in the tokens
    cjk_stops: bool = False
    special_tokens: Literal["text", "match"] = "text"
    sources: tuple[Stretch, ...] = ()  # of a pile that may hold several; they override `special_tokens`
    turns: dict[str, chats.TurnRules] = {}  # by source, which is "" in a unit that has only one
    # By source, for a unit that may stop early. They decide only whether it fails, so they are in no key.
    limits: dict[str, TokenLimits] = Field(default={}, exclude=True)


@dataclasses.dataclass(frozen=True, eq=False)
class _Template(Link):
    """The chat template, for the units that may have conversations. It is in no other unit's key."""

    pipeline: Assembly
    docs: Docs

    def files(self, graph: Graph, number: int, split: str) -> Sequence[File]:
        sources = self.pipeline.sources
        if source := only_source(self.pipeline, self.docs, graph, number):
            sources = {source: sources[source]}
        return [graph.plan.assets[chats.CHAT]] if chats.conversations_in(sources) else []


class Tiktoken(Settings):
    pattern: Text | None = None
    vocab_size: PositiveInt | None = None
    num_special_tokens: NonNegativeInt | None = None
    special_tokens: Strings | None = None


class Preprocess(Feature):
    zone = Zone.OUTPUT
    example = "{tokenizer: NAME}"
    source_keys = ("special_tokens",)

    tokenizer: Annotated[Text, BeforeValidator(path_or_name)]
    split_sentences: bool = False
    cjk_stops: bool = True
    punkt: Location | None = None
    lowercase: bool = True
    append_eod: bool | None = None
    eod_token: Text | None = None
    prepend_bos: bool | None = None
    special_tokens: Literal["text", "match"] | None = None
    max_unknown: Share = MAX_UNKNOWN
    tiktoken: Tiktoken | None = None
    chat_template: Location | None = None

    @property
    def ends_with_eod(self) -> bool:
        return not self.split_sentences if self.append_eod is None else self.append_eod

    @property
    def template_name(self) -> str:
        return f"the chat template {self.chat_template or f'of {self.tokenizer}'}"

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        self._check_turns(pipeline)

        def size(graph: Graph, number: int) -> float:
            width = 2 if IDS.dtype(graph.plan) == "int32" else 1
            return docs.size(graph, number) * _TOKENS * width

        libraries = ["tokenizers"]
        if self.split_sentences:
            libraries.append("regex")
        if chats.conversations_in(pipeline.sources):
            libraries.append("jinja2")
        node = Node(
            stage="preprocess",
            version=4,
            over=docs.text.over,
            inputs={
                **docs.inputs(),
                **{name: Asset(name) for name in _ASSETS},
                chats.CHAT: _Template(pipeline, docs),
            },
            params=lambda graph, number: self._params(pipeline, docs, graph, number),
            run=f"{__name__}.work:preprocess",
            # Unless a later stage joins them, they are the very files of the release.
            bulky=Bulky(IDS.file, "preprocess", "pair") if pipeline.joins_pairs else None,
            size=size,
            reasons=EMPTY,
            libraries=tuple(libraries),
            keys={
                "keep_empty": "export",
                chats.CHAT: "preprocess.chat_template",
                "turns": tuple(f"sources.{name}.loss" for name in pipeline.sources),
                "facts": "preprocess.tokenizer",
                "specials": "preprocess.tokenizer",
                "sources": tuple(f"sources.{name}.special_tokens" for name in pipeline.sources),
            },
        )
        streams = {IDS: pipeline.add(node)}
        if any(source.masks_prompts for source in pipeline.sources.values()):
            streams[LABELS] = pipeline.add(_label_node(node, docs))

        def bundles(graph: Graph) -> list[Bundle]:
            return graph.once(bundles, lambda: find_bundles(node, docs.splits, docs.group, graph), node.stage)

        def pairs(graph: Graph, split: str) -> list[Pair]:
            found = []
            for bundle in bundles(graph):
                if bundle.split == split and bundle.is_published:
                    for number, receipt in bundle.units.items():
                        found.append(
                            Pair(f"{bundle.stem}_{number:05}", bundle.group, number, receipt, [receipt])
                        )
            return found

        tokens = Tokens(node, streams, self.split_sentences, bundles, pairs, placed_by=node)
        return dataclasses.replace(docs, tokens=tokens)

    def _check_turns(self, pipeline: Assembly) -> None:
        if self.chat_template and not chats.conversations_in(pipeline.sources):
            raise SettingError(
                "preprocess.chat_template", "no source has conversations. Set a source's `messages`"
            )
        for name, source in keys_of(pipeline.sources, PreprocessKeys).items():
            if not chats.rules_of(pipeline.sources[name]):
                continue
            if self.split_sentences:
                raise SettingError(
                    "preprocess.split_sentences", f"it would break the turns of {name}. Remove it"
                )
            if source.special_tokens == "match":
                raise SettingError(
                    f"sources.{name}.special_tokens",
                    "a special token within a turn always stays text. Remove it",
                )

    def _params(self, pipeline: Assembly, docs: Docs, graph: Graph, number: int) -> PreprocessParams:
        source = only_source(pipeline, docs, graph, number)
        has_limits = is_random_sample(docs, graph, number)
        # All units of a source share one object, so that it is hashed only once.
        make = partial(self._shared_params, pipeline, graph, source, has_limits)
        return graph.once((PreprocessParams, source, has_limits), make, files_of=None)

    def _shared_params(
        self, pipeline: Assembly, graph: Graph, source: str | None, has_limits: bool
    ) -> PreprocessParams:
        special_tokens = self.special_tokens or "text"
        if source:
            special_tokens = (
                keys_of(pipeline.sources, PreprocessKeys)[source].special_tokens or special_tokens
            )
        limits = {}
        if has_limits:
            limits = self._limits(pipeline, graph)
            if source:
                limits = {"": limits[source]}
        turns = {}
        for name in [source] if source else pipeline.sources:
            if rules := chats.rules_of(pipeline.sources[name]):
                turns["" if source else name] = rules
        return PreprocessParams(
            tokenizer=graph.plan.pins["tokenizer"],
            append_eod=self.ends_with_eod,
            prepend_bos=graph.plan.pins["prepend_bos"],
            keep_empty=pipeline.writes_text,
            cjk_stops=self.split_sentences and self.cjk_stops,
            special_tokens=special_tokens,
            sources=() if source else stretches(pipeline, graph, special_tokens),
            turns=turns,
            limits=limits,
        )

    def _limits(self, pipeline: Assembly, graph: Graph) -> dict[str, TokenLimits]:
        limits = {}
        for name, source in keys_of(pipeline.sources, PreprocessKeys).items():
            is_decided = source.special_tokens or self.special_tokens
            limits[name] = TokenLimits(
                subject=f"source {name}",
                max_unknown=self.max_unknown,
                max_unknown_setting="preprocess.max_unknown",
                special_tokens_setting=None if is_decided else f"sources.{name}.special_tokens",
                can_match=graph.plan.pins["tokenizer"]["kind"] != "sentencepiece",
            )
        return limits

    def check(self, pipeline: Assembly, graph: Graph) -> None:
        if not graph.is_complete("preprocess"):
            return
        if found := complaints(pipeline, graph, self._limits(pipeline, graph)):
            raise DataError("\n".join(found))

    def pin(self, planning: Planning) -> None:
        from corpus_ops.tokenizers import advice
        from corpus_ops.tokenizers.loading.vocabulary import TiktokenOptions
        from corpus_ops.tokenizers.tokenizer import file_name, in_recipe, load_tokenizer

        sources = keys_of(planning.sources, PreprocessKeys)
        matching = [name for name, source in sources.items() if source.special_tokens == "match"]

        def setting(key: str) -> str:
            return f"sources.{matching[0]}.{key}" if key == "special_tokens" and matching else in_recipe(key)

        prepend_bos = self.prepend_bos
        if prepend_bos is None and self.split_sentences and not self.ends_with_eod:
            prepend_bos = False  # BERT's samplers add their own marks.
        chat = chats.find_template(self, planning) if chats.conversations_in(planning.sources) else None
        spec = load_tokenizer(
            self.tokenizer,
            lowercase=self.lowercase,
            # A tokenizer that is loaded for matching serves the other sources too.
            special_tokens="match" if matching or chat else self.special_tokens or "text",
            eod_token=self.eod_token,
            need_eod=self.ends_with_eod,
            need_bos=prepend_bos,
            tiktoken_options=TiktokenOptions(**dict(self.tiktoken or ())),
            setting=setting,
        )
        if self.tiktoken and spec.facts.kind != "tiktoken":
            raise RecipeError(f"{self.tokenizer} is no tiktoken file. Leave out preprocess.tiktoken.")
        if prepend_bos is None:
            prepend_bos = spec.hints.expects_bos
        marks = advice.Marks(eod=self.ends_with_eod, bos=prepend_bos, sentences=self.split_sentences)
        planning.observer.say(advice.describe(spec.facts, marks, spec.hints.bos_token))
        for kind, message in advice.doubts(marks):
            planning.warn(kind, message)
        facts = dataclasses.asdict(spec.facts) | {"special_tokens": self.special_tokens or "text"}
        specials = {"tokens": spec.hints.specials, "unknown_id": spec.hints.unknown_id}
        planning.pins |= {"tokenizer": facts, "prepend_bos": prepend_bos}
        planning.assets["tokenizer"] = planning.store(file_name(spec.facts.kind), spec.content)
        planning.assets["facts"] = planning.store("facts.json", orjson.dumps(facts))
        planning.assets["specials"] = planning.store("specials.json", orjson.dumps(specials))
        if chat:
            chats.pin_template(self, chat, spec, planning)
        if self.split_sentences:
            from corpus_ops.text.punkt import load_punkt

            planning.assets["punkt"] = planning.store(
                "punkt", load_punkt(Path(self.punkt) if self.punkt else None)
            )

    def contents(self, graph: Graph) -> dict[str, list[str]]:
        keys = {"punkt": "preprocess.punkt", chats.CHAT: "preprocess.chat_template"}
        return {
            key: [graph.plan.assets[role].sha256] for role, key in keys.items() if role in graph.plan.assets
        }

    def describe(self, pipeline: Assembly, graph: Graph, manifest: Manifest, files: dict[str, File]) -> None:
        manifest["tokenizer"] = {
            "name": self.tokenizer,
            **graph.plan.pins["tokenizer"],
            "prepend_bos": graph.plan.pins["prepend_bos"],
        }
        library = manifest["tokenizer"]["kind"]
        if library in ("sentencepiece", "tiktoken"):
            manifest["versions"][library] = metadata.version(library)
        for role in ("tokenizer", "facts", chats.CHAT):
            if file := graph.plan.assets.get(role):
                files[f"tokenizer/{file.name}"] = file

        tokens = pipeline.docs.tokens
        assert tokens
        for split, entry in manifest["splits"].items():
            pairs = tokens.pairs(graph, split)
            entry.update(_describe_pairs(tokens, pairs))
            for pair, stream, end in itertools.product(pairs, tokens.streams, ("bin", "idx")):
                files[f"{tokens.prefix(pair, stream)}.{end}"] = tokens.file_of(graph, pair, stream, end)


def _label_node(tokenizing: Node, docs: Docs) -> Node:
    names = [f"{stream.file}.{end}" for stream in (IDS, LABELS) for end in ("bin", "idx")]
    return Node(
        stage="label",
        over=tokenizing.over,
        inputs={name: Same(tokenizing, name) for name in names},
        params=lambda graph, number: Params(),
        run=f"{__name__}.labels:label",
        bulky=tokenizing.bulky,
        size=docs.scaled(2 * _TOKENS),
    )


def _describe_pairs(tokens: Tokens, pairs: list[Pair]) -> dict[str, Any]:
    """What the manifest says of a split's tokens."""
    sequences, skips = 0, Counter({"long_sentence": 0, "one_sentence": 0})
    for pair in pairs:
        for receipt in pair.counted_by:
            sequences += receipt.facts["sequences"]
            skips.update(receipt.facts["sampler_skips"])
    entry = {
        "tokens": sum(pair.tokens for pair in pairs),
        "prefixes": [tokens.prefix(pair, tokens.ids) for pair in pairs],
        "prefix_tokens": [pair.tokens for pair in pairs],
        "prefix_documents": [pair.receipt.counts.written for pair in pairs],
        "sequences": sequences,
    }
    if tokens.labels:
        entry["label_prefixes"] = [tokens.prefix(pair, tokens.labels) for pair in pairs]
        entry["trained_tokens"] = sum(pair.trained_tokens for pair in pairs)
    if tokens.has_sentences:
        entry["sampler_skips"] = dict(skips)
    return entry
