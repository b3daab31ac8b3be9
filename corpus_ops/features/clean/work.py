"""Cleaning one chunk's documents. It writes the text that stays, a mask, and columns for every row that it read."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from corpus_ops.documents import shards
from corpus_ops.documents.docs import FIXED_COLUMNS, TEXT, VERSIONS
from corpus_ops.documents.ledger import Mask, Verdict, mask_of, open_ledger
from corpus_ops.documents.reader import judge_documents
from corpus_ops.documents.shards import Documents
from corpus_ops.documents.side_files import write_side_file
from corpus_ops.documents.sides import COLUMNS, ColumnKind
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.errors import DataError
from corpus_ops.features.clean import CleanParams
from corpus_ops.features.clean.field_edits import edited_values, with_edited_fields
from corpus_ops.features.clean.history import History
from corpus_ops.features.clean.languages import KEPT
from corpus_ops.features.clean.spent import json_without, table_without
from corpus_ops.features.clean.split_parts import with_joined_parts
from corpus_ops.features.clean.started import check_in_place, start_steps
from corpus_ops.features.clean.stepping import REMARK
from corpus_ops.features.clean.traces import Traces
from corpus_ops.steps.json_strings import edited_json, is_json
from corpus_ops.steps.runner import Result, Trace, run_steps
from corpus_ops.text.normalize import fix_text, is_short, nfc


@dataclass
class _Cleaned:
    """What a worker makes of one batch."""

    frame: bytes = b""
    kept: int = 0
    text_bytes: int = 0  # of the documents that stay
    columns: pa.RecordBatch | None = None
    steps: Counter[str] = field(default_factory=Counter)  # see `stepping.counts`
    languages: Counter[tuple[str, str]] = field(default_factory=Counter)  # by language and fate
    traces: Traces = field(default_factory=Traces)
    history: History | None = None  # only in a sample


def clean(params: CleanParams, work: Work) -> Outcome:
    cleaner = _Cleaner(params, work)
    steps: Counter[str] = Counter()
    languages: Counter[tuple[str, str]] = Counter()
    traces, text_bytes = Traces(), 0
    read: dict[str, ColumnKind] = {**dict.fromkeys(params.edited, "text"), **params.inherited}
    with (
        open_ledger(work) as ledger,
        work.create(TEXT) as out,
        write_side_file(work, COLUMNS) as columns,
        write_side_file(work, VERSIONS) as versions,
    ):
        for cleaned in judge_documents(cleaner.clean, work, ledger, read):
            out.write(cleaned.frame)
            columns.add(cleaned.columns)
            ledger.written += cleaned.kept
            steps += cleaned.steps
            languages += cleaned.languages
            text_bytes += cleaned.text_bytes
            traces.add(cleaned.traces)
            if cleaned.history:
                versions.add(cleaned.history.versions())
    if params.traces:
        with work.create("trace") as file:
            file.write(orjson.dumps(traces))
    check_in_place(params.steps)
    facts: dict[str, Any] = {"steps": dict(steps), "text_bytes": text_bytes}
    for (code, fate), count in sorted(languages.items()):
        facts.setdefault("languages", {}).setdefault(code, {})[fate] = count
    return Outcome(counts=ledger.counts, facts=facts, libraries=cleaner.libraries)


class _Cleaner:
    def __init__(self, params: CleanParams, work: Work) -> None:
        self._params = params
        self._listed = np.frombuffer(b"".join(map(work.read, work.inputs["drop_list"])), "<u8")
        self._normalize = {"nfc": nfc, "ftfy": fix_text}.get(params.normalize, str)
        self._steps = start_steps(params.steps, work)
        # A dropped row's fields are never edited. So if the recipe edits fields, no verdict may quote one.
        steps = [pinned.step for pinned in params.steps]
        self._editing_fields = {step.label for step in steps if step.edits_fields}
        self._unquotable: set[str] = set()
        if any(step.edits_fields for step in steps):
            self._unquotable = {step.label for step in steps if step.quotes_fields}
        self._added: dict[str, pa.DataType] = {}
        for pinned in params.steps:
            for name, kind in pinned.step.adds.items():
                self._added[name] = pa.string() if kind is str else pa.float64()
        # A field that a step adds has taken the place of the one that was read.
        self._spent = [path for path in params.spent if path.partition(".")[0] not in self._added]

    @property
    def libraries(self) -> tuple[str, ...]:
        return tuple(sorted({library for step in self._steps for library in step.libraries}))

    def clean(self, batch: Documents) -> tuple[_Cleaned, Mask]:
        cleaned, rows = _Cleaned(), batch["row"].to_pylist()
        if self._params.traces:
            cleaned.history = History(self._params.steps)
        fields = shards.fields_as_json(batch).to_pylist() if self._steps else [b""] * len(rows)
        listed = self._listed_among(rows)
        results, verdicts = [], []
        stays = np.ones(len(rows), bool)
        for place, text in enumerate(shards.texts(batch)):
            verdict: Verdict | None
            if rows[place] in listed:
                result, verdict = Result(text, fields[place], {}, (), None), Verdict(rows[place], "drop_list")
            else:
                result, verdict = self._judge(rows[place], text, fields[place], cleaned)
            results.append(result)
            if verdict:
                verdicts.append(verdict)
                stays[place] = False

        sizes = shards.text_sizes(batch)
        if stays.any():
            kept = self._rewritten(batch.filter(stays), [results[place] for place in np.flatnonzero(stays)])
            sizes[stays] = shards.text_sizes(kept)
            cleaned.frame = shards.encode(kept)
            cleaned.kept = len(kept)
            cleaned.text_bytes = kept["text"].nbytes
        columns = {"row": batch["row"], "bytes": sizes}
        for name in self._params.edited:
            edits = [result.field_edits for result in results]
            columns[name] = edited_values(shards.column(batch, name), name, edits)
        for name, values in self._added_values(results).items():
            if name not in FIXED_COLUMNS:
                columns[name] = values
        for name in self._params.inherited:
            earlier = shards.column(batch, name)
            columns[name] = columns[name].fill_null(earlier) if name in columns else earlier
        if cleaned.history:
            columns |= cleaned.history.columns(rows)
        cleaned.columns = pa.record_batch(columns)
        return cleaned, mask_of(verdicts)

    def _listed_among(self, rows: list[int]) -> set[int]:
        """The rows of the drop lists that lie in this batch's range."""
        if not rows:
            return set()
        start, end = np.searchsorted(self._listed, np.array([rows[0], rows[-1] + 1], np.uint64))
        return set(self._listed[start:end].tolist())

    def _judge(self, row: int, text: str, fields: bytes, cleaned: _Cleaned) -> tuple[Result, Verdict | None]:
        """One document through everything. The verdict is None if it stays."""
        params = self._params
        as_read, text = text, self._normalize(text)
        result, verdict = Result(text, fields, {}, (), None), None
        trace = Trace() if params.traces else None
        if not text or text.isspace():
            verdict = Verdict(row, "empty")
        elif params.min_chars and is_short(text, params.min_chars):
            verdict = Verdict(row, "too_short")
        elif self._steps:
            result = self._run_steps(row, text, fields, trace, cleaned.steps)
            if drop := result.drop:
                is_withheld = isinstance(drop.value, str) and drop.step in self._unquotable
                value = None if is_withheld else drop.value
                verdict = Verdict(row, drop.reason, {"value": value, "limit": drop.limit})
            if result.language:
                cleaned.languages[result.language, verdict.reason if verdict else KEPT] += 1
        if params.turns and params.normalize != "none":
            result = result._replace(field_edits=[self._normalize_turn, *result.field_edits])
        if trace and cleaned.history:
            cleaned.traces.note(row, text, verdict, trace)
            cleaned.history.note(row, as_read, text, trace)
        return result, verdict

    def _normalize_turn(self, name: str, value: str) -> str:
        """The turns are what is tokenized, so they are normalized like the text."""
        turns = self._params.turns
        assert turns
        if turns.messages and name in (turns.messages, turns.messages.rpartition(".")[2]) and is_json(value):
            return edited_json(value, self._normalize_turn, name)
        return self._normalize(value) if name in turns.text_keys else value

    def _run_steps(
        self, row: int, text: str, fields: bytes, trace: Trace | None, counts: Counter[str]
    ) -> Result:
        try:
            result = run_steps(self._steps, text, fields, trace)
        except DataError as error:
            raise DataError(f"{self._params.name} row {row}: {error}") from None
        if self._params.turns and (breaking := set(result.edited) - self._editing_fields):
            raise DataError(
                f"{self._params.name} row {row}: the step {min(breaking)} changed the text, which would break its "
                "turns. For this source, let the function only keep or drop."
            )
        counts["read"] += 1
        for label in result.edited:
            counts[f"edited by {label}"] += 1
        for label in result.skipped:
            counts[f"skipped by {label}"] += 1
        for remark in result.remarks:
            counts[REMARK + remark] += 1
        if drop := result.drop:
            counts[f"emptied by {drop.step}" if drop.reason == "empty" else drop.reason] += 1
        return result

    def _added_values(self, results: list[Result]) -> dict[str, pa.Array]:
        """What the steps added. A value is null where the step did not see the document."""
        return {
            name: pa.array([result.added.get(name) for result in results], kind)
            for name, kind in self._added.items()
        }

    def _rewritten(self, batch: Documents, results: list[Result]) -> Documents:
        """The documents with the texts and the fields that the steps gave them."""
        texts = pa.array([result.text for result in results], pa.large_string())
        batch = shards.replaced(batch.select(["row", "text", "fields"]), "text", texts)
        if self._added or self._spent:
            batch = shards.documents(batch["row"], batch["text"], self._new_fields(batch, results))
        edits, turns = [result.field_edits for result in results], self._params.turns
        if turns and turns.messages:
            batch = with_joined_parts(batch, turns.messages, edits)
        return with_edited_fields(batch, edits)

    def _new_fields(self, batch: Documents, results: list[Result]) -> list[bytes] | pa.RecordBatch:
        table = shards.fields_as_table(batch)
        if table is None and self._spent:
            return [json_without(result.extra, self._spent) for result in results]
        if table is None:
            return [result.extra for result in results]
        # A table's fields keep their types.
        table = table_without(table, self._spent)
        table = table.drop_columns([name for name in self._added if name in table.schema.names])
        for name, values in self._added_values(results).items():
            table = table.append_column(name, values)
        return table
