"""A recipe's keys. Each feature declares its own section, and `loading` reads YAML into the whole."""

import functools
from typing import Annotated, NamedTuple, Self, get_args

from pydantic import AfterValidator, Field, PlainSerializer, model_validator

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.feature import Feature
from corpus_ops.features.annotate import Annotate
from corpus_ops.features.annotate.kinds import Annotators
from corpus_ops.features.clean import Clean
from corpus_ops.features.clean.keys import CleanKeys
from corpus_ops.features.decontaminate import Decontaminate, DecontaminateKeys
from corpus_ops.features.dedup import Dedup
from corpus_ops.features.dedup.settings import DedupKeys
from corpus_ops.features.dedup_lines import DedupLines
from corpus_ops.features.export import Export, ExportKeys
from corpus_ops.features.merge import Merge
from corpus_ops.features.mix import Mix
from corpus_ops.features.pack import Pack
from corpus_ops.features.preprocess import Preprocess
from corpus_ops.features.preprocess.chats import CheckTurns, rules_of
from corpus_ops.features.preprocess.sources import PreprocessKeys
from corpus_ops.features.provenance import Provenance
from corpus_ops.features.read import Decompress
from corpus_ops.features.read.keys import ReadKeys
from corpus_ops.features.select import Select
from corpus_ops.features.select.repeat import Repeat
from corpus_ops.features.select.rules import SelectRule
from corpus_ops.features.shuffle import Shuffle
from corpus_ops.features.takedown import Takedown
from corpus_ops.features.takedown.coverage import TakedownKeys
from corpus_ops.features.takedown.entries import Exclusion
from corpus_ops.resources import Resources
from corpus_ops.settings import Name, SettingError, Settings, Share, Strings, Text
from corpus_ops.sources.urls import redact_within


def _check_schedule(text: str) -> str:
    from croniter import croniter

    try:
        croniter(text).get_next()  # the 30th of February is valid, and never comes
    except ValueError:
        raise ValueError(
            f"{text!r} is not a cron schedule. Write one such as '0 3 1 * *' or '@weekly'"
        ) from None
    return text


class RecipeSource(
    PreprocessKeys, ExportKeys, TakedownKeys, DecontaminateKeys, DedupKeys, CleanKeys, ReadKeys
):
    """A source, with the keys that every feature has for it."""


class Gives(NamedTuple):
    """Marks a section that is not a mapping, and names the feature that `Feature.of` makes of its value."""

    feature: type[Feature]


class Recipe(Settings):
    description: Annotated[str, PlainSerializer(redact_within, when_used="json")] | None = None
    schedule: Annotated[str, AfterValidator(_check_schedule)] | None = None
    sources: Annotated[dict[Name, RecipeSource], Field(min_length=1)]
    max_shrink: Share = 0.1
    keep: Strings | None = None  # see `kept`
    resources: Resources = Resources()

    # The features, in the order of the pipeline. Each paragraph is a zone.
    decompress: Decompress = Decompress()
    clean: Clean | None = None

    dedup: Dedup | None = None
    dedup_lines: DedupLines | None = None
    decontaminate: Decontaminate | None = None
    exclude: Annotated[list[Exclusion], Gives(Takedown)] = []
    annotate: Annotated[Annotators, Gives(Annotate)] = {}  # Most of its nodes come first, through `prepare`.
    select: Annotated[list[SelectRule], Field(max_length=100), Gives(Select)] = []
    repeat: Annotated[Text | None, Gives(Repeat)] = None

    shuffle: Shuffle | None = None

    preprocess: Preprocess | None = None
    export: Export | None = None

    merge: Annotated[bool, Gives(Merge)] = True
    mix: Mix | None = None
    pack: Pack | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if unknown := [word for word in self.kept if word not in KEPT]:
            raise SettingError("keep", f"{unknown[0]!r} is not a stage. Use some of: {', '.join(KEPT)}")
        _ = self.pipeline  # The features check how they fit together as they are added.
        for section, feature in FEATURES.items():
            if getattr(self, section) is None and section not in self.features:
                self._refuse_source_keys(section, feature)
        return self

    def _refuse_source_keys(self, section: str, feature: type[Feature]) -> None:
        """For a section that the recipe does not have. A source's keys for it would have no effect."""
        for name, source in self.sources.items():
            for key in feature.source_keys:
                value, default = getattr(source, key), RecipeSource.model_fields[key].default
                if value != default and (value or default):
                    raise SettingError(
                        f"sources.{name}.{key}", f"it needs the {section} stage. Add `{section}: {{}}`"
                    )

    @functools.cached_property
    def features(self) -> dict[str, Feature]:
        """The features in use, by section and in order."""
        used: dict[str, Feature] = {}
        for section, kind in FEATURES.items():
            if feature := kind.of(getattr(self, section), self.sources):
                used[section] = feature
        for feature in list(used.values()):
            for section in feature.needs():
                used.setdefault(section, FEATURES[section]())
        in_order = {section: used[section] for section in FEATURES if section in used}
        if self.preprocess and any(map(rules_of, self.sources.values())):
            in_order["check_turns"] = CheckTurns()
            # It goes first among the features that write side files.
            in_order = dict(
                sorted(in_order.items(), key=lambda item: (item[1].zone, item[0] != "check_turns"))
            )
        return {**in_order, "provenance": Provenance()}

    @property
    def drops_copies(self) -> bool:
        """Whether it drops a document for being like another. Few such pairs meet in a sample."""
        return self.dedup is not None or any(rule.one_per for rule in self.select)

    @property
    def kept(self) -> list[str]:
        """The stages whose files stay in the store once they have been read."""
        if self.keep is not None:
            return self.keep
        if any(feature.keeps_clean_text for feature in self.features.values()):
            return ["download", "clean" if "clean" in self.features else "decompress", "preprocess"]
        return ["download", "preprocess"]

    @functools.cached_property
    def pipeline(self) -> Assembly:
        """As far as the recipe alone tells. A plan's pipeline has the same phases, and knows its columns better."""
        return Assembly(self.sources, self.features, self.kept)


def _find_features() -> tuple[dict[str, type[Feature]], dict[str, type[Feature]]]:
    every, mappings = {}, {}
    for name, field in Recipe.model_fields.items():
        for mark in field.metadata:
            if isinstance(mark, Gives):
                every[name] = mark.feature
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Feature):
                every[name] = mappings[name] = kind
    return every, mappings


# By section: all features, and those whose section is a mapping of their own keys.
FEATURES, SECTIONS = _find_features()
KEPT = ("download", *SECTIONS, "merge")
