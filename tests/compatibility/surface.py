"""Writes the public surface, a line for each thing that a user's program can name.

python -m tests.compatibility.surface FILE
"""

import inspect
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer.main
from airflow.dag_processing.dagbag import DagBag
from pydantic import BaseModel

import corpus_ops
from corpus_airflow.dashboard.routes import app
from corpus_ops.cli.app import make_app
from corpus_ops.cli.preprocess import _parser
from corpus_ops.features.annotate.kinds import KINDS
from corpus_ops.recipe.schema import KEPT, Recipe
from corpus_ops.steps.table import STEPS


def commands():
    for name, command in typer.main.get_command(make_app()).commands.items():
        yield f"command {name}"
        arguments = [param for param in command.params if param.param_type_name == "argument"]
        yield from (f"argument {name} {place}" for place in range(len(arguments)))
        for param in set(command.params) - set(arguments):
            yield from (f"flag {name} {flag}" for flag in (*param.opts, *param.secondary_opts))
    yield from (f"flag preprocess {flag}" for flag in _parser()._option_string_actions)


def keys(annotation, path):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for attribute, field in annotation.model_fields.items():
            name = field.alias or attribute
            yield f"key {path}{name}"  # so that a required key may become optional
            if not field.is_required() and not isinstance(field.default, BaseModel):
                yield f"key {path}{name} = {field.default!r}"
            yield from keys(field.annotation, f"{path}{name}.")
    elif get_origin(annotation) is Literal:
        yield from (f"value {path[:-1]} {value}" for value in get_args(annotation))
    else:
        for part in get_args(annotation):
            yield from keys(part, path)


def steps_and_annotators():
    """A recipe names these by their kind, so the schema's annotations do not lead to them."""
    for name, step in STEPS.items():
        yield from keys(step, f"clean.steps.{name}.")
        yield from (f"reason {name}:{rule}" for rule in step.rules)
    for name, annotator in KINDS.items():
        yield from keys(annotator, f"annotate.{name}.")


def python(name, thing):
    yield f"python {name}"
    if inspect.isfunction(thing):
        for place, param in enumerate(inspect.signature(thing).parameters.values()):
            default = "" if param.default is param.empty else f" = {param.default!r}"
            yield f"python {name} {'*' if param.kind is param.KEYWORD_ONLY else place} {param.name}{default}"
    elif inspect.isclass(thing):
        yield from (f"python {name} is {base.__name__}" for base in thing.__mro__[1:-1])
        for member in {*vars(thing), *getattr(thing, "__annotations__", ())}:
            if not member.startswith("_") or member in ("__len__", "__getitem__"):
                yield from python(f"{name}.{member}", getattr(thing, member, None))


def airflow():
    for name, dag in DagBag(Path(__file__).parents[2] / "dags").dags.items():
        yield f"dag {name}"
        yield from (f"param {name} {key} = {dag.params.get_param(key).value!r}" for key in dag.params)
        yield from (f"asset {name} {asset.uri}" for task in dag.tasks for asset in task.outlets)
    yield from (f"route {method} {route.path}" for route in app.routes for method in route.methods)


if __name__ == "__main__":
    names = [line for name in corpus_ops.__all__ for line in python(name, getattr(corpus_ops, name))]
    recipe = [*keys(Recipe, ""), *steps_and_annotators(), *(f"value keep {word}" for word in KEPT)]
    lines = {*commands(), *recipe, *names, *airflow()}
    Path(sys.argv[1]).write_text("".join(f"{line}\n" for line in sorted(lines)))
