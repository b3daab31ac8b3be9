"""Turn raw text into training data for language models.

The names here are the whole Python interface; every submodule is internal.
"""

from typing import TYPE_CHECKING, Any

from corpus_ops.errors import CorpusError, DataError, RecipeError

if TYPE_CHECKING:
    from corpus_ops.api import Dataset, RunResult, open_dataset, open_release, run

__all__ = [
    "CorpusError",
    "DataError",
    "Dataset",
    "RecipeError",
    "RunResult",
    "open_dataset",
    "open_release",
    "run",
]


def __getattr__(name: str) -> Any:
    # Late, so that `--help` and the parsing of DAG files do not pay for numpy and pyarrow.
    if name in __all__:
        import importlib

        return getattr(importlib.import_module("corpus_ops.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
