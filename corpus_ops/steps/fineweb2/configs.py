"""FineWeb2's settings for each language: reading their files, and the quality steps that they stand for."""

import re
import tarfile
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, NamedTuple

import yaml
from pydantic import BaseModel, Field, ValidationError

from corpus_ops.errors import DataError, NotFoundError, RecipeError
from corpus_ops.sources.urls import redact
from corpus_ops.steps.base import Fetch
from corpus_ops.steps.quality.fineweb import FineWeb
from corpus_ops.steps.quality.gopher_quality import GopherQuality
from corpus_ops.steps.quality.gopher_repetition import GopherRepetition
from corpus_ops.steps.quality.limits import WordStep
from corpus_ops.text.unicode import normalize

_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")
_SUFFIX = ".yml"
_NAME = re.compile(r"[a-z_]+_[A-Z][a-z]{3}")  # An archive may hold other YAML files too.
# This loader leaves every value as text, so that the Spanish stop word `no` is not taken for false.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Config(BaseModel, extra="forbid", allow_inf_nan=False, defer_build=True):
    """One language's file, with its makers' names for the keys."""

    language_score: float
    dup_line_frac: float
    top_n_grams: list[tuple[Annotated[int, Field(ge=2, le=4)], float]]
    dup_n_grams: list[tuple[Annotated[int, Field(ge=5, le=10)], float]]
    line_punct_thr: float
    new_line_ratio: float
    min_avg_word_length: float
    max_avg_word_length: float
    max_non_alpha_words_ratio: (
        float  # Despite its name, this is the least share of tokens that have a letter.
    )
    stopwords: Annotated[list[str], Field(min_length=2)]

    def steps(self) -> list[WordStep]:
        """The steps are made without a recipe's checks: some of these shares are above 1, and so never reached."""
        limits: dict[str, float | None] = {}
        for name in GopherRepetition.model_fields:
            if name.startswith("max_"):
                limits[name] = None
        limits["max_dup_line_frac"] = _limit(self.dup_line_frac)
        for n, share in self.top_n_grams:
            limits[f"max_top_{n}_gram"] = _limit(share)
        for n, share in self.dup_n_grams:
            limits[f"max_duplicated_{n}_n_grams"] = _limit(share)
        repetition = GopherRepetition().model_copy(update=limits)
        lines = FineWeb.model_construct(
            min_line_punct_ratio=_limit(self.line_punct_thr),
            max_short_line_ratio=None,
            max_char_dup_ratio=0.1,
            max_list_ratio=_limit(self.new_line_ratio),
        )
        quality = GopherQuality.model_construct(
            min_avg_word_length=_limit(self.min_avg_word_length),
            max_avg_word_length=_limit(self.max_avg_word_length),
            min_alpha_ratio=_limit(self.max_non_alpha_words_ratio),
            stop_words=[normalize("NFC", word) for word in self.stopwords],
        )
        return [repetition, lines, quality]


def _limit(value: float) -> float | None:
    """In these files, 0 or less switches a rule off. To a step, 0 is a limit."""
    return value if value > 0 else None


class FoundConfigs(NamedTuple):
    """What a folder or an archive has."""

    configs: dict[str, Config]  # of the languages that were asked for
    other_names: list[str]  # of the languages whose files were seen, but not parsed


def read_configs(location: str, names: Collection[str], fetch: Fetch) -> FoundConfigs:
    """The settings of those of the named languages that a folder or an archive has."""
    if not names:
        return FoundConfigs({}, [])
    if location.partition("?")[0].endswith(_ARCHIVES):
        files = _in_archive(location, fetch)
    elif "://" in location:
        files = _at_url(location, names, fetch)
    else:
        files = _in_folder(Path(location))
    configs = {}
    other_names = set()
    for name, content in files:
        if name in names:
            configs[name] = _parse(content, f"{name}{_SUFFIX} in {redact(location)}")
        elif _NAME.fullmatch(name):
            other_names.add(name)
    if not configs and not other_names:
        raise RecipeError(
            f"{redact(location)} has no settings for the recipe's languages. Name the folder `configs` of "
            f"huggingface/fineweb-2, which has files such as deu_Latn{_SUFFIX}, or an archive of it."
        )
    return FoundConfigs(configs, sorted(other_names))


def _in_folder(folder: Path) -> Iterator[tuple[str, bytes]]:
    if (folder / "configs").is_dir():
        folder /= "configs"
    for path in sorted(folder.glob(f"[!.]*{_SUFFIX}")):
        yield path.stem, path.read_bytes()


def _at_url(folder: str, names: Collection[str], fetch: Fetch) -> Iterator[tuple[str, bytes]]:
    """HTTP cannot list a folder, so each file is asked for by its name."""
    address, mark, query = folder.partition("?")
    for name in sorted(names):
        try:
            with fetch(f"{address.rstrip('/')}/{name}{_SUFFIX}{mark}{query}") as path:
                yield name, path.read_bytes()
        except NotFoundError:
            continue


def _in_archive(location: str, fetch: Fetch) -> Iterator[tuple[str, bytes]]:
    with fetch(location) as path:
        try:
            for member, content in _yaml_members(path):
                yield PurePosixPath(member).stem, content
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise DataError(f"{redact(location)} is not a whole archive ({error}). Copy it again.") from None


def _yaml_members(path: Path) -> Iterator[tuple[str, bytes]]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            for name in zipped.namelist():
                if name.endswith(_SUFFIX):
                    yield name, zipped.read(name)
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if member.name.endswith(_SUFFIX) and (file := archive.extractfile(member)):
                yield member.name, file.read()


def _parse(content: bytes, place: str) -> Config:
    try:
        return Config.model_validate(yaml.load(content, _LOADER))
    except yaml.YAMLError as error:
        raise DataError(
            f"{place} is not YAML in UTF-8: {' '.join(str(error).split())}. Fix the file."
        ) from None
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"])) or "its content"
        raise DataError(
            f"{place}: {key}: {fault['msg']}. Fix the file. Its keys are {', '.join(Config.model_fields)}."
        ) from None
