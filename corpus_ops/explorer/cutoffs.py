"""The cut-offs that a user can move: the limits of steps, the entries of `select`, and a new entry for any column.

Each judges the documents that reach it. The table has all of those, whether it kept them or not, so the share
that another value would keep can be counted exactly.
"""

import json
import math
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context
from functools import partial
from typing import NamedTuple, get_args

import duckdb
from pydantic import ValidationError

from corpus_ops.documents.feature import Zone
from corpus_ops.documents.queries import quoted
from corpus_ops.documents.queries.expressions import check_expression
from corpus_ops.documents.splits import held_out_splits
from corpus_ops.documents.table import WRITTEN
from corpus_ops.documents.table.phases import OF_A_SPLIT, phase_column, phases_in
from corpus_ops.errors import RecipeError
from corpus_ops.explorer.comparisons import Comparison, comparisons_of
from corpus_ops.explorer.explored import Explored, among
from corpus_ops.features.select import CUTOFF, ENTRY, sources_of
from corpus_ops.features.select.rules import SelectRule
from corpus_ops.steps.base import Step

NEW = "new"

_NOT_MEASURES = ("row", "document", ENTRY, CUTOFF)
_KNOWN_AFTER_SELECT = ("times", "repeats")


class Advice(NamedTuple):
    """How to put a value into the recipe."""

    place: str  # where the line goes, or why there is none
    line: str | None = None
    flag: str | None = None  # the same for the command line


class Chosen(NamedTuple):
    test: str  # a document stays if its value is, say, >= the cut-off
    value: float
    share: float  # of the documents that have a value, those that stay


@dataclass(frozen=True)
class Cutoff:
    key: str  # its key in the recipe, or NEW
    column: str
    test: str
    present: tuple[float, ...]  # none if the rule is off or new; several if each group has its own
    reaches: str  # SQL: whether a document reaches the rule
    advise: Callable[[Chosen], Advice]
    is_whole: bool  # whether it takes only whole numbers
    keeps_missing: bool = False
    other_limit: str = "true"  # SQL: whether a document meets the rule's other limit, which stays where it is

    @property
    def value(self) -> str:
        """SQL for what it judges."""
        return "(tokens // times)" if self.column == "tokens" else quoted(self.column)


def numeric_columns(explored: Explored) -> list[str]:
    """Scores and rules first, and then the sizes that every release has."""
    names, skipped = [], list(_NOT_MEASURES)
    for phase in phases_in(explored.kinds):
        skipped += [phase_column(name, phase) for name in OF_A_SPLIT]
    for name, kind in explored.kinds.items():
        if kind in ("number", "integer") and name not in skipped:
            names.append(name)
    if not explored.has_tokens:
        names.remove("tokens")
    return sorted(names, key=lambda name: (name in _KNOWN_AFTER_SELECT, name in ("bytes", "tokens")))


def cutoffs_of(explored: Explored, column: str) -> list[Cutoff]:
    """Those of the recipe, and then a new one if `select` can read the column."""
    if column not in numeric_columns(explored):
        raise RecipeError(
            f"{column} is no numeric column. Choose one of: {', '.join(numeric_columns(explored))}."
        )
    found = [*_of_steps(explored, column), *_of_select(explored, column)]
    if column not in explored.recipe.pipeline.unshuffled.sample_columns:
        found.append(_new(explored, column))
    return found


def _of_steps(explored: Explored, column: str) -> Iterator[Cutoff]:
    recipe = explored.recipe
    sharing = [name for name, source in recipe.sources.items() if source.steps is None]
    lists = [("clean", recipe.clean.steps, sharing)] if recipe.clean and sharing else []
    lists += [(f"sources.{name}", source.steps or [], [name]) for name, source in recipe.sources.items()]
    for section, steps, sources in lists:
        for step in steps:
            for setting, rule in step.limits.items():
                if step.column_of(rule) == column:
                    yield _of_step(step, setting, section, sources)


def _of_step(step: Step, setting: str, section: str, sources: list[str]) -> Cutoff:
    rule, limit = step.limits[setting], getattr(step, setting)
    column, rules = step.column_of(rule), list(step.rules)
    earlier = [step.reason(other) for other in rules[: rules.index(rule)]]
    reaches = [f"{quoted(column)} is not null", among("source", sources), f"not {among('fate', earlier)}"]
    other_limit = "true"
    for other, its_rule in step.limits.items():
        if its_rule == rule and other != setting and getattr(step, other) is not None:
            other_limit = f"{quoted(column)} {_test_of(other)} '{getattr(step, other)}'::double"
    key = f"{section}.steps.{step.address}.{setting}"
    is_whole = _takes_integers(type(step).model_fields[setting].annotation)

    def advise(chosen: Chosen) -> Advice:
        value = chosen.value
        if is_whole:
            value = math.ceil(value) if chosen.test == ">=" else math.floor(value)
        try:
            type(step).model_validate({**step.model_dump(by_alias=True), setting: value})
        except ValidationError as error:
            return Advice(f"{setting} cannot be {_number(value)}: {error.errors()[0]['msg']}.")
        place = f"Among the settings of the step {step.label}, in {section}.steps:"
        return Advice(place, f"{setting}: {_number(value)}", _flag(key, _number(value)))

    present = () if limit is None else (limit,)
    return Cutoff(
        key,
        column,
        _test_of(setting),
        present,
        " and ".join(reaches),
        advise,
        is_whole,
        other_limit=other_limit,
    )


def _test_of(setting: str) -> str:
    return ">=" if setting.startswith("min") else "<="


def _takes_integers(annotation: object) -> bool:
    return annotation is int or any(map(_takes_integers, get_args(annotation)))


def _of_select(explored: Explored, column: str) -> Iterator[Cutoff]:
    pipeline = explored.recipe.pipeline
    is_whole = explored.kind(column) == "integer"
    for number, rule in enumerate(explored.recipe.select):
        key = f"select.{number}"
        sources = sources_of(rule, pipeline, pipeline.unshuffled, key)
        reaches = f"({_passes_select(explored)} or {ENTRY} >= {number}) and {among('source', sources)}"
        if rule.top and rule.by == column:
            limits = [cutoff["limit"] for cutoff in explored.manifest["select"][number]["cutoffs"]]
            present = tuple(dict.fromkeys(limit for limit in limits if limit is not None))
            advise = partial(_change_top, rule, number, column)
            yield Cutoff(key, column, ">=", present, reaches, advise, is_whole, rule.keeps_missing)
        for count, comparison in enumerate(comparisons_of(rule.where or "", column), 1):
            if decides := _decided_by(comparison, rule, explored):
                yield Cutoff(
                    key if count == 1 else f"{key} ({count})",
                    column,
                    comparison.test,
                    (comparison.limit,),
                    # CASE keeps the condition away from the documents that it did not judge, on which it might fail.
                    f"case when {reaches} then {decides} end",
                    partial(_change_where, comparison, number, column),
                    is_whole,
                    rule.keeps_missing,
                )


def _decided_by(comparison: Comparison, rule: SelectRule, explored: Explored) -> str | None:
    """SQL for the documents that stay if they meet the comparison, and go if they do not.

    None if the rest of the condition reads a column that the table lacks for dropped documents.
    """
    columns = explored.recipe.pipeline.unshuffled.columns
    withheld = {"split", *(name for name, column in columns.items() if column.may_quote)}
    stays = []
    for truth in ("true", "false"):
        condition = check_expression(comparison.replaced_by(truth), explored.kinds, "select")
        if not withheld.isdisjoint(condition.columns):
            return None
        stays.append(f"coalesce({condition.sql}, {rule.keeps_missing})")
    return " and not ".join(stays)


def _change_where(comparison: Comparison, number: int, column: str, chosen: Chosen) -> Advice:
    place = f"In entry {number} of select, counted from 0:"
    if comparison.before or comparison.after:
        place = f"The shares leave out the documents that the rest of the condition decides alone. {place}"
    where = _as_yaml(comparison.replaced_by(_compared(column, chosen)))
    return Advice(place, f"where: {where}", _flag(f"select.{number}.where", where))


def _change_top(rule: SelectRule, number: int, column: str, chosen: Chosen) -> Advice:
    if not chosen.share:
        return Advice("This cut-off keeps no document, and top must be above 0. Choose a lower one.")
    place = f"In entry {number} of select, counted from 0:"
    if rule.of == "documents":
        if rule.per:
            place = (
                f"Each {' and '.join(rule.per)} keeps this share at a cut-off of its own, so the documents and "
                f"tokens can differ from those shown. {place}"
            )
        # `top` rounds a count up, so a share that was rounded up would keep one document more.
        share = _number(float(Context(prec=4, rounding=ROUND_DOWN).create_decimal(repr(chosen.share))))
        return Advice(place, f"top: {share}", _flag(f"select.{number}.top", share))
    kept = rule.model_dump(include={"name", "sources", "missing"}, exclude_none=True)
    rest = "".join(f", {key}: {json.dumps(value)}" for key, value in kept.items())
    place = (
        f"This is one fixed cut-off for all documents, and no longer the {rule.describe()}. "
        f"In place of entry {number} of select, counted from 0:"
    )
    return Advice(place, f"- {{where: {_where(column, chosen)}{rest}}}")


def _new(explored: Explored, column: str) -> Cutoff:
    """A last entry of `select`. It keeps the documents that have no value, so that it drops only what is shown."""
    reaches = _passes_select(explored)
    if column in ("tokens", "times"):  # Only a written document has them.
        reaches += f" and fate = '{WRITTEN}'"
    advise = partial(_add_entry, explored, column)
    return Cutoff(
        NEW, column, ">=", (), reaches, advise, explored.kind(column) == "integer", keeps_missing=True
    )


def _add_entry(explored: Explored, column: str, chosen: Chosen) -> Advice:
    if column in _KNOWN_AFTER_SELECT:
        return Advice(f"{column} is known only after select, so no entry can read it.")
    if column == "tokens":
        return _add_entry_for_tokens(explored, chosen)
    entry = f"{{where: {_where(column, chosen)}, missing: keep}}"
    if explored.recipe.select:
        return Advice("At the end of select:", f"- {entry}")
    return Advice("In the recipe:", f"select: [{entry}]", _flag("select", f"[{entry}]"))


def _add_entry_for_tokens(explored: Explored, chosen: Chosen) -> Advice:
    """Tokenizing comes after `select`. An annotator counts the same tokens before it, without BOS and EOD."""
    tokenizer = explored.manifest["recipe"]["preprocess"]["tokenizer"]
    where = _where("token_count", chosen._replace(value=chosen.value - explored.tokens.added))
    lines = [
        "annotate:",
        f"  token_count: {{tokens: {json.dumps(tokenizer)}}}",
        "select:",
        f"  - where: {where}",
    ]
    return Advice("In the recipe, after any entries that these sections have:", "\n".join(lines))


def _passes_select(explored: Explored) -> str:
    """SQL for the documents that `select` judges and keeps. A weight or a mix may leave them out afterwards."""
    pipeline = explored.recipe.pipeline
    fates = {WRITTEN}
    for stage, node in pipeline.nodes.items():
        if pipeline.features[pipeline.sections[stage]].zone > Zone.SIDE_FILES:
            fates.update(node.reasons)
    fates.discard("empty")  # Earlier stages give this reason too, and far more often.
    parts = [among("fate", sorted(fates))]
    held_out = held_out_splits(pipeline.unshuffled.splits)
    for name, source in pipeline.sources.items():
        own = [split for split in source.splits if split in held_out]
        if len(own) == len(source.splits):
            parts.append(f"not {among('source', [name])}")
        elif own:
            parts.append(f"({among('source', [name])} and {among('split', own)}) is not true")
    return " and ".join(parts)


def _where(column: str, chosen: Chosen) -> str:
    return _as_yaml(_compared(column, chosen))


def _compared(column: str, chosen: Chosen) -> str:
    name = column if _is_plain_name(column) else quoted(column)
    return f"{name} {chosen.test} {_number(chosen.value)}"


def _as_yaml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _is_plain_name(column: str) -> bool:
    """Whether SQL takes it without quotes."""
    try:
        return bool(
            re.fullmatch(r"[A-Za-z_]\w*", column) and duckdb.extract_statements(f"select {column} > 0")
        )
    except duckdb.ParserException:  # It is a keyword.
        return False


def _number(value: float) -> str:
    return str(int(value)) if value == int(value) and abs(value) < 1e15 else repr(value)


def _flag(key: str, value: str) -> str:
    return shlex.join(["--set", f"{key}={value}"])
