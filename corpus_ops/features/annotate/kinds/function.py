"""The annotator `function`: a user's function from a list of texts to a list of values."""

import ast
import re
import reprlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corpus_ops.documents.planning import Planning
from corpus_ops.documents.sides import ColumnKind
from corpus_ops.engine.execute.work import Work
from corpus_ops.errors import DataError, RecipeError
from corpus_ops.features.annotate.kinds.base import ScoreParams, Scorer, Scoring, Type, asset_of, stage_of
from corpus_ops.features.annotate.values import NOUNS, converted, fields_of
from corpus_ops.notation import count_of
from corpus_ops.steps.modules import check_as_planned, use_sources
from corpus_ops.steps.python import Arguments, DeclaredFiles, FunctionName, UserFunction, locate_function

if TYPE_CHECKING:
    from corpus_ops.documents.shards import Documents

# By a name in the function's return annotation. The first that is there decides.
_ANNOTATED: dict[str, Type] = {"float": "number", "str": "text", "int": "integer", "bool": "boolean"}


class Function(Scoring):
    key = "function"
    version = 2
    unhashed = ("declared",)

    function: FunctionName
    args: Arguments = {}
    declared: DeclaredFiles = []
    type: Type | None = None

    @property
    def kind(self) -> ColumnKind:
        return self.type or "unknown"

    def describe(self) -> str:
        return f"the function {self.function}"

    def pin(self, name: str, planning: Planning) -> Type:
        try:
            paths = locate_function(self.function, planning.folders)
        except RecipeError as error:
            raise RecipeError(f"annotate.{name}: {error}") from None
        for number, path in enumerate(self.declared):
            paths[f"files.{number}"] = path
        for key, path in paths.items():
            if key != "folder":
                setting = key if key.startswith("files.") else "function"
                planning.pin_file(asset_of(name, key), path, f"annotate.{name}.{setting}")
        planning.pins[stage_of(name)] = paths
        return _annotated_kind(Path(paths["module"]), self.function.partition(":")[2])

    def check_files(self, params: ScoreParams, work: Work) -> None:
        for key, file in params.own_files(work).items():
            check_as_planned(Path(params.pinned[key]), file.sha256)

    def start(self, params: ScoreParams, work: Work) -> Scorer:
        import pyarrow as pa

        from corpus_ops.documents import shards
        from corpus_ops.documents.side_files import ARROW_TYPES

        paths = {key: Path(path) for key, path in params.pinned.items()}
        use_sources(paths.values())
        function = UserFunction(self.function, paths, self.args, "a list of texts")

        def scorer(batch: "Documents") -> pa.Array:
            result = _plain(function.call(shards.texts(batch), lambda: list(fields_of(batch))))
            if not isinstance(result, list | tuple) or len(result) != len(batch):
                shown = count_of(len(result), "value") if isinstance(result, list) else reprlib.repr(result)
                raise DataError(
                    f"{self.function} returned {shown} for {count_of(len(batch), 'text')}. "
                    "Return a list with one value for each text."
                )
            return pa.array([self._value(value, params.name) for value in result], ARROW_TYPES[self.kind])

        return scorer

    def _value(self, value: object, name: str) -> object:
        value = _plain(value)
        if not isinstance(value, str | int | float | None):
            raise DataError(
                f"{self.function} gave {reprlib.repr(value)} for a text. Give a number, a string, True, False or None."
            )
        # A string is not read as a number here: the function could have returned one.
        if self.kind == "text" or not isinstance(value, str):
            try:
                return converted(value, self.kind)
            except ValueError:
                pass
        fitting = "text" if isinstance(value, str) else "number"
        raise DataError(
            f"{self.function} gave {reprlib.repr(value)}, and the column holds {NOUNS[self.kind]}. "
            f"Add `type: {fitting}` to annotate.{name}, or fix the function."
        )


def _plain(value: Any) -> object:
    """An array or a scalar of numpy, pandas or torch as Python's own values. A float32 is the decimal that it shows."""
    if str(getattr(value, "dtype", "")).lower().endswith("float32"):
        import numpy as np

        value = np.array(value.tolist(), np.float32).astype(str).astype(np.float64)
    return value.tolist() if hasattr(value, "tolist") else value


def _annotated_kind(module: Path, function: str) -> Type:
    """The kind that the function's return annotation names, or else a number. Planning runs no user's code."""
    try:
        statements = ast.parse(module.read_bytes()).body
    except (SyntaxError, ValueError):
        return "number"  # Running the module will say what is wrong with it.
    names = []
    for statement in statements:
        if isinstance(statement, ast.FunctionDef) and statement.name == function and statement.returns:
            names = re.findall(r"\w+", ast.unparse(statement.returns))
    for name, kind in _ANNOTATED.items():
        if name in names:
            return kind
    return "number"
