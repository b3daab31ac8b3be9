"""Finding a recipe's YAML file, and reading it with what it extends and what `--set` changes."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from corpus_ops.errors import RecipeError
from corpus_ops.notation import composed
from corpus_ops.recipe.credentials import keys_with_credentials
from corpus_ops.recipe.drafts import Draft, decode, parse, parse_change
from corpus_ops.recipe.faults import bare_numbers, explain, place_of
from corpus_ops.recipe.overlay import overlay
from corpus_ops.recipe.schema import Recipe
from corpus_ops.settings import check_name

BUILT_IN = Path(__file__).parent / "built_in"
SAMPLE = "+sample"
_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class RecipeFile:
    name: str
    recipe: Recipe
    folders: tuple[Path, ...]  # its own first, then those of what it extends: where filters are looked for
    doubts: tuple[str, ...] = ()  # about settings that are valid, and probably not what was meant
    sample: int | None = None  # rows of each source
    max_moved: float = 0  # `shuffle.max_moved`, which a run may be given even if its recipe has no shuffle

    def sampled(self, rows: int | None) -> "RecipeFile":
        """It has a name that no recipe can have, and so releases of its own."""
        return replace(self, name=self.name + SAMPLE, sample=rows) if rows else self


def recipes_in(folder: Path) -> dict[str, Path]:
    """The folder's recipes by name, in order. NAME.yaml wins over NAME.yml."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith("."):
            found.setdefault(composed(path.stem), path)
    return dict(sorted(found.items()))


def user_recipes() -> dict[str, Path]:
    folder = os.environ.get("CORPUS_OPS_RECIPES")
    try:
        return recipes_in(_expanded(folder).absolute()) if folder else {}
    except OSError as error:
        raise RecipeError(
            f"CORPUS_OPS_RECIPES is {folder}: {error.strerror}. Point it at a folder."
        ) from None


def known_recipes() -> dict[str, Path]:
    return recipes_in(BUILT_IN) | user_recipes()


def find_recipe(reference: str | os.PathLike[str]) -> Path:
    known = known_recipes()
    if isinstance(reference, str) and composed(reference) in known:
        return known[composed(reference)]
    path = _expanded(reference).absolute()
    if not path.is_file():
        if os.path.isfile(f"{path}.yaml"):  # noqa: PTH113 - Path.is_file raises for a name that is too long
            raise RecipeError(f"no recipe {str(reference)!r}. For the file, write {reference}.yaml.")
        raise RecipeError(
            f"no recipe {str(reference)!r}. Give a YAML file's path, or one of: {', '.join(known)}."
        )
    return path


def load_recipe(
    reference: str | os.PathLike[str], changes: Sequence[str] = (), name: str | None = None
) -> RecipeFile:
    path = find_recipe(reference)
    try:
        name = check_name(name or path.stem)
    except ValueError as error:
        fix = "Give another --name" if name else "Rename the file"
        raise RecipeError(f"{path}: {error}. {fix}.") from None
    draft = _read(path, ())
    limits = [change for change in changes if change.partition("=")[0].strip() == "shuffle.max_moved"]
    for change in changes:
        if change not in limits:
            overlay(draft, parse_change(change))
    has_shuffle = "shuffle" in draft.values
    for change in limits:
        overlay(draft, parse_change(change))
    recipe = _validate(draft, path)
    max_moved = recipe.shuffle.max_moved if recipe.shuffle else 0
    if limits and not has_shuffle:
        # Accepting a move must not switch the shuffle on.
        del draft.values["shuffle"]
        recipe = _validate(draft, path)
    if key := next(keys_with_credentials(recipe.model_dump(mode="json")), None):
        raise RecipeError(
            f"{place_of(key, draft, path)}: {'.'.join(key)} seems to hold a password, a key or a token, which the "
            "store would keep as it is written. Take it out. A function can read it from an environment variable."
        )
    return RecipeFile(name, recipe, draft.folders, tuple(bare_numbers(draft)), max_moved=max_moved)


def _validate(draft: Draft, path: Path) -> Recipe:
    try:
        return Recipe.model_validate(draft.values)
    except ValidationError as error:
        # A misspelt key also makes the right one go missing; the spelling is the fault to report.
        faults = [fault for fault in error.errors() if fault["type"] == "extra_forbidden"] or error.errors()
        raise RecipeError("\n".join(explain(fault, draft, path) for fault in faults[:5])) from None


def _expanded(path: str | os.PathLike[str]) -> Path:
    # Path.expanduser raises for "~data", which is more likely a typo, and is then reported as missing.
    with contextlib.suppress(ValueError):  # a zero byte
        path = os.path.expanduser(path)  # noqa: PTH111
    return Path(path)


def _read(path: Path, children: tuple[Path, ...]) -> Draft:
    """The file's values, laid over those of what it extends. `children` are the files that extend it."""
    own = Draft(folders=(path.parent,))
    values = parse(decode(path), str(path), (), own)
    if not isinstance(values, dict):
        raise RecipeError(f"{path} is not a recipe: it needs keys such as `sources:` and `preprocess:`.")
    own.values = values
    draft = Draft()
    reference = values.pop("extends", None)
    if reference is not None:
        place = own.places[("extends",)]
        base = _find_base(str(reference), path, place)
        if base.resolve() in (*children, path.resolve()):
            raise RecipeError(f"{place}: {reference} leads back to this file. Break the circle.")
        draft = _read(base, (*children, path.resolve()))
        if base.stem != path.stem:
            draft.values.pop("schedule", None)
    overlay(draft, own)
    return draft


def _find_base(reference: str, path: Path, place: str) -> Path:
    # A replacement for a built-in extends the built-in, not itself.
    known = recipes_in(BUILT_IN) if reference == path.stem else known_recipes()
    base = known.get(composed(reference), path.parent / _expanded(reference))
    if not os.path.isfile(base):  # noqa: PTH113 - Path.is_file raises for a name that is too long
        raise RecipeError(
            f"{place}: no recipe {reference!r} to extend. Give a file, or one of: {', '.join(known)}."
        )
    return base
