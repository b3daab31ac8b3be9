"""Index: all that a takedown needs of a chunk. Texts and values are hashed, so it holds nothing to take down."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from corpus_ops.documents import shards
from corpus_ops.documents.reader import map_documents
from corpus_ops.documents.signatures import digests_of
from corpus_ops.documents.sorts.records import Records, RecordWriter
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.features.takedown import RuleIndexParams
from corpus_ops.features.takedown.digests import digest, digests_of_field
from corpus_ops.features.takedown.entries import Exclusion
from corpus_ops.features.takedown.fields import field_names, find_values
from corpus_ops.formats.columns import has_binary, to_json
from corpus_ops.steps.document import Document

TEXT_DIGEST = np.dtype([("row", "<u8"), ("text", "<u8", 2)])
# A key is the digest of the field's path XOR that of its value.
VALUE = np.dtype([("row", "<u8"), ("key", "<u8")])
_MOST_NAMES = 12


class _Indexed(NamedTuple):
    texts: Records
    values: Records
    found: set[str]  # the rules' fields that some row has
    names: list[str]  # the fields of the first row that has any
    # By a rule's field and by whether a row has it, the names of all fields in such rows.
    beside: dict[tuple[str, bool], set[str]]


def index(params: RuleIndexParams, work: Work) -> Outcome:
    """The receipt's facts say which fields were found, for `check_fields`."""
    found: set[str] = set()
    names: list[str] = []
    beside: dict[tuple[str, bool], set[str]] = defaultdict(set)
    with work.create("texts") as texts_file, work.create("values") as values_file:
        texts, values = RecordWriter(texts_file, TEXT_DIGEST), RecordWriter(values_file, VALUE)
        for indexed in map_documents(partial(_index_batch, params), work):
            texts.add(indexed.texts)
            values.add(indexed.values)
            found |= indexed.found
            names = names or indexed.names
            for key, own in indexed.beside.items():
                beside[key] |= own
        texts.flush()
        values.flush()
    # A field that only the rows without the rule's field have may be the same thing under another name.
    instead = {path: sorted(beside[path, False] - beside[path, True])[:_MOST_NAMES] for path in sorted(found)}
    return Outcome(facts={"found": sorted(found), "names": names[:_MOST_NAMES], "instead": instead})


def rule_keys(rule: Exclusion) -> list[int]:
    """A document matches the rule if it has one of these."""
    assert rule.field
    return [digest(rule.field) ^ value for value in rule.digests]


def _index_batch(params: RuleIndexParams, batch: shards.Documents) -> _Indexed:
    texts = np.empty(len(batch), TEXT_DIGEST)
    texts["row"], texts["text"] = batch["row"].to_numpy(), digests_of(shards.text_views(batch))
    if not params.tests:
        return _Indexed(texts, np.empty(0, VALUE), set(), [], {})
    path_digests = {path: digest(path) for path, _ in params.tests}
    keys: list[tuple[int, int]] = []
    found: set[str] = set()
    names: list[str] = []
    beside: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for row, extra in _fields_by_row(batch):
        fields = Document("", extra).fields
        own_names = field_names(fields)
        names = names or own_names
        for path, test in params.tests:
            values = find_values(fields, path)
            beside[path, bool(values)].update(own_names)
            for value in values:
                digests = list(digests_of_field(test, value))
                keys += [(row, path_digests[path] ^ each) for each in digests]
                # A path such as /wiki/Page has no host, so a rule on a domain cannot check it.
                if digests or not value:
                    found.add(path)
    return _Indexed(texts, np.array(keys, VALUE), found, names, dict(beside))


def _fields_by_row(batch: shards.Documents) -> Iterator[tuple[int, bytes]]:
    """A binary value is base64 in JSON. It may be text, so a row with binary fields comes again, with those as text."""
    rows = batch["row"].to_pylist()
    yield from zip(rows, shards.fields_as_json(batch).to_pylist(), strict=True)
    table = shards.fields_as_table(batch)
    if table is None:
        return
    binary = [field.name for field in table.schema if has_binary(field.type)]
    if binary:
        yield from zip(rows, to_json(table.select(binary), binary_as_text=True), strict=True)
