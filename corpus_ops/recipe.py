"""The recipe's schema: every key, its type and its default. `recipe_file` reads YAML into it."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from corpus_ops.notation import parse_duration, parse_size
from corpus_ops.sources import p3


class SettingError(ValueError):
    """A fault that involves several keys, with the one to point at."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.path = tuple(key.split("."))


def check_name(name: str) -> str:
    """Names become folders, file names and DAG ids."""
    if not re.fullmatch(r"[^\W_][\w.-]{0,199}", name) or ".." in name:
        raise ValueError(
            f"{name!r} cannot be a name. Use letters, digits, '_', '-' and '.', a letter or digit first"
        )
    return name


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(
            f"{name!r} is not a text encoding. Use one such as utf-8, utf-16 or cp1252"
        ) from None
    return codecs.lookup(name).name


def _check_filter(name: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise ValueError(f"{name!r} is not a filter. Write module:function, such as my_filters:is_english")
    return name


def _check_schedule(text: str) -> str:
    from croniter import croniter

    if not croniter.is_valid(text):
        raise ValueError(f"{text!r} is not a cron schedule. Write one such as '0 3 1 * *' or '@weekly'")
    return text


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, AfterValidator(check_name)]
Size = Annotated[int, BeforeValidator(parse_size)]
Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(min_length=1)]
Strings = Annotated[list[Text], BeforeValidator(_listed)]
Kept = Literal["download", "decompress", "clean", "dedup", "shuffle", "export", "preprocess", "merge"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Source(Settings):
    url: Strings = []
    url_list: Text | None = None
    include: Strings = []
    checksums: Strings = []
    chunks: Annotated[int, Field(ge=1)] | None = None
    text: Text = "text"
    encoding: Annotated[str, AfterValidator(_check_encoding)] = "utf-8"
    split: Name = "train"
    weight: Annotated[float, Field(ge=0, le=1000)] = 1.0
    meta: dict[str, JsonValue] | None = None
    min_chars: Annotated[int, Field(ge=0)] | None = None
    max_loss: Share | None = None
    exact: bool | None = None
    drop_lists: Strings = []
    kind: Literal["documents", "p3"] = "documents"
    mixture: str | list[str] = "neox"
    configs: Strings = []
    cap: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.url and not self.url_list:
            raise SettingError("url", "a source needs one. Give a file, a folder, a glob or a URL")
        if self.url and self.url_list:
            raise SettingError("url_list", "a source takes url or url_list. Remove one of them")
        unused = ("text", "encoding", "split") if self.kind == "p3" else ("mixture", "configs", "cap")
        for key in unused:
            if getattr(self, key) != Source.model_fields[key].default:
                raise SettingError(key, f"a source of kind {self.kind} has no use for it. Remove it")
        try:
            p3.check_mixture(self.mixture)
        except ValueError as error:
            raise SettingError("mixture", str(error)) from None
        return self


class Exclusion(Settings):
    file: Text
    row: Annotated[int, Field(ge=1, le=10**18)] | None = None
    reason: Text
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None

    @model_validator(mode="before")
    @classmethod
    def _split_row(cls, entry: Any) -> Any:
        """FILE:ROW, as `why` and `trace` print it, can be pasted as the file."""
        if isinstance(entry, dict) and entry.get("row") is None:
            file, _, row = str(entry.get("file")).rpartition(":")
            if file and row.isdecimal():
                return {**entry, "file": file, "row": row}
        return entry


class Decompress(Settings):
    shard_size: Size = 256_000_000
    max_bad_rows: Share = 0.001
    max_row_size: Size = 1_000_000_000


class Clean(Settings):
    normalize: Literal["none", "nfc", "ftfy"] = "none"
    min_chars: Annotated[int, Field(ge=0)] = 0
    filters: Annotated[list[Annotated[str, AfterValidator(_check_filter)]], BeforeValidator(_listed)] = []


class Dedup(Settings):
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.8
    shingle: Literal["words", "chars"] = "words"
    ngram: Annotated[int, Field(ge=1, le=1000)] = 13
    exact: bool = False
    max_loss: Share = 0.5


class Shuffle(Settings):
    seed: int = 42
    holdout: dict[Name, Share] = {}
    pile_size: Size = 1_000_000_000

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "train" in self.holdout:
            raise SettingError("holdout.train", "the holdout is drawn from train. Name it validation or test")
        if sum(self.holdout.values()) >= 1:
            raise SettingError("holdout", "the shares leave nothing to train on. Keep their sum below 1")
        return self


class Export(Settings):
    format: Literal["jsonl.zst", "parquet"] = "jsonl.zst"
    shard_size: Size = 256_000_000
    layout: Literal["flat", "slimpajama"] = "flat"


class Preprocess(Settings):
    tokenizer: Text
    split_sentences: bool = False
    punkt: Text | None = None
    lowercase: bool = True
    append_eod: bool | None = None
    eod_token: Text | None = None
    prepend_bos: bool = False
    special_tokens: Literal["text", "match"] = "text"

    @property
    def ends_with_eod(self) -> bool:
        return not self.split_sentences if self.append_eod is None else self.append_eod


class Resources(Settings):
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    memory: Size | None = None
    wait_timeout: Annotated[float, BeforeValidator(parse_duration)] = 7 * 86400


class Recipe(Settings):
    description: str | None = None
    schedule: Annotated[str, AfterValidator(_check_schedule)] | None = None
    sources: Annotated[dict[Name, Source], Field(min_length=1)]
    exclude: list[Exclusion] = []
    max_shrink: Share = 0.1
    decompress: Decompress = Decompress()
    clean: Clean | None = None
    dedup: Dedup | None = None
    shuffle: Shuffle | None = None
    export: Export | None = None
    preprocess: Preprocess | None = None
    merge: bool = True
    keep: Annotated[list[Kept], BeforeValidator(_listed)] = ["download", "preprocess"]
    resources: Resources = Resources()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.export and not self.preprocess:
            raise ValueError(
                "the recipe writes nothing. Add `preprocess: {tokenizer: NAME}`, `export: {}` or both"
            )
        for name, source in self.sources.items():
            for key, used, stage in (
                ("weight", source.weight != 1, "shuffle"),
                ("cap", source.cap, "shuffle"),
                ("min_chars", source.min_chars, "clean"),
                ("exact", source.exact, "dedup"),
            ):
                if used and getattr(self, stage) is None:
                    raise SettingError(
                        f"sources.{name}.{key}", f"it needs the {stage} stage. Add `{stage}: {{}}`"
                    )
        if self.shuffle and self.shuffle.holdout and "train" not in self._source_splits:
            raise SettingError("shuffle.holdout", "it is drawn from train, and no source has `split: train`")
        return self

    @property
    def _source_splits(self) -> list[str]:
        routed = ["train", "evaluation", "validation", "test"]
        return [split for s in self.sources.values() for split in (routed if s.kind == "p3" else [s.split])]

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys([*self._source_splits, *(self.shuffle.holdout if self.shuffle else ())]))
