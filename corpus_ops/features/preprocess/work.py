"""Tokenizing one chunk or pile."""

import dataclasses
from collections import Counter, defaultdict
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import orjson
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpus_ops.documents import shards
from corpus_ops.documents.ledger import Mask, Origins, dropped, open_ledger, written
from corpus_ops.documents.reader import compressed_size, judge_documents
from corpus_ops.documents.shards import Documents
from corpus_ops.documents.tokens import IGNORED
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.errors import RecipeError
from corpus_ops.features.preprocess import IDS, LABELS, PreprocessParams
from corpus_ops.features.preprocess.chats import CHAT, TurnRules
from corpus_ops.features.preprocess.sources import Stretch
from corpus_ops.formats.megatron import PairWriter
from corpus_ops.formats.megatron.bert import sampler_skips
from corpus_ops.tokenizers import advice
from corpus_ops.tokenizers.census import CensusTaker
from corpus_ops.tokenizers.encoded import Encoded, EncodedDocument
from corpus_ops.tokenizers.encoder import Encoder
from corpus_ops.tokenizers.fit import Census
from corpus_ops.tokenizers.tokenizer import TokenizerFacts, TokenizerSpec

if TYPE_CHECKING:
    from corpus_ops.features.preprocess.turns import Labels, TurnEncoder


class _Tools(NamedTuple):
    encoders: dict[str, Encoder]  # by the value of `special_tokens`
    census: CensusTaker
    turns: "TurnEncoder | None"


class _EncodedBatch(NamedTuple):
    encoded: Encoded
    labels: "Labels | None"  # None in a unit without turns
    origins: Origins
    census: dict[int, Census]  # by stretch
    text_bytes: int


# Loading a tokenizer can take longer than a small chunk does, so a process keeps its last one.
_loaded: dict[object, _Tools] = {}


def preprocess(params: PreprocessParams, work: Work) -> Outcome:
    # A unit of one source does not know that source's name, so that equal files share their work.
    stretches = params.sources or (Stretch(0, "", params.special_tokens),)
    tools = _tools(params, stretches, work)
    # The fast engine's tables are large, so only the first encoder gets them.
    first = next(iter(tools.encoders.values()))
    if tools.turns and all(stretch.source in params.turns for stretch in stretches):
        first = tools.turns.encoder(params.turns[stretches[0].source])
    first.expect(compressed_size(work), workers=work.workers, memory=work.memory, say=work.log)
    firsts = np.array([stretch.first for stretch in stretches])
    modes = np.array([stretch.special_tokens for stretch in stretches])
    rules = [params.turns.get(stretch.source) for stretch in stretches]
    has_turns = np.array([own is not None for own in rules])

    def encode(batch: Documents) -> tuple[_EncodedBatch, Mask]:
        places = np.zeros(len(batch), np.intp)
        if params.sources:
            places = np.searchsorted(firsts, batch["file"].to_numpy(), "right") - 1
        texts, labels = batch["text"], None
        if tools.turns:
            encoded, labels = _encode_with_turns(
                tools, batch, places, modes, rules, params.tokenizer["dtype"]
            )
            # Within turns a special token always stays text, so the user has nothing to decide about it.
            texts = pc.if_else(has_turns[places], "", texts)
        else:
            encoded = _encode(tools.encoders, batch, modes[places], params.tokenizer["dtype"])
        census = tools.census.take(texts, encoded, places)
        empty = np.zeros(len(batch), bool)
        empty[encoded.skipped] = True
        origins = batch.drop_columns(["text", "fields"])
        kept = written(origins.filter(~empty), encoded.sizes)
        text_bytes = int(shards.text_sizes(batch)[~empty].sum())
        return _EncodedBatch(encoded, labels, kept, census, text_bytes), dropped(
            origins.filter(empty), "empty"
        )

    skips: Counter[str] = Counter()
    totals: dict[str, Census] = defaultdict(Census)
    unsplit = text_bytes = ignored = 0
    with open_ledger(work) as ledger, ExitStack() as files:

        def start_pair(name: str, dtype: str) -> PairWriter:
            return PairWriter(files.enter_context(work.create(f"{name}.bin")), np.dtype(dtype), work.scratch)

        writer = start_pair(IDS.file, params.tokenizer["dtype"])
        has_masks = any(own.masks for own in params.turns.values())
        label_writer = start_pair(LABELS.file, "int32") if has_masks else None
        for encoded, labels, origins, census, encoded_bytes in judge_documents(encode, work, ledger):
            # The check comes before this batch counts, so that a unit of one batch is always finished and kept.
            _stop_if_hopeless(params, totals)
            for place, counts in census.items():
                totals[stretches[place].source] += counts
            writer.add(encoded.tokens, encoded.lengths, encoded.sequences)
            if label_writer:
                assert labels is not None
                label_writer.add(labels, encoded.lengths, encoded.sequences)
                ignored += int(np.count_nonzero(labels == IGNORED))
            ledger.place(origins)
            unsplit += encoded.unsplit
            text_bytes += encoded_bytes
            if work.inputs["punkt"]:
                skips.update(sampler_skips(encoded.lengths, encoded.sequences))
        pair = writer.finish(files.enter_context(work.create(f"{IDS.file}.idx")))
        if label_writer:
            label_writer.finish(files.enter_context(work.create(f"{LABELS.file}.idx")))
    if unsplit:
        # Without the count, the warnings of all chunks are shown as one.
        work.warn(*advice.unsplit())
    facts = {
        "sequences": pair.sequences,
        "tokens": pair.tokens,
        "trained_tokens": pair.tokens - ignored,
        "text_bytes": text_bytes,
        "sampler_skips": dict(skips),
        "census": {source: dataclasses.asdict(totals[source]) for source in sorted(totals)},
    }
    return Outcome(counts=ledger.counts.model_copy(update={"written": pair.documents}), facts=facts)


def _stop_if_hopeless(params: PreprocessParams, totals: dict[str, Census]) -> None:
    """It raises a RecipeError, since every other pile would fail alike and need not be tried."""
    for source, limits in params.limits.items():
        if complaints := limits.early_complaints(totals.get(source, Census())):
            raise RecipeError("\n".join(complaints))


def _encode(encoders: dict[str, Encoder], batch: Documents, modes: NDArray[np.str_], dtype: str) -> Encoded:
    """Each document goes through the encoder for its own `special_tokens`."""
    if len(encoders) == 1:
        return next(iter(encoders.values())).encode(batch["text"])
    parts = {mode: encoder.encode(batch["text"].filter(modes == mode)) for mode, encoder in encoders.items()}
    documents = {mode: part.documents() for mode, part in parts.items()}
    in_order = [next(documents[mode]) for mode in modes.tolist()]
    return Encoded.of(in_order, dtype, sum(part.unsplit for part in parts.values()))


def _encode_with_turns(
    tools: _Tools,
    batch: Documents,
    places: NDArray[np.intp],
    modes: NDArray[np.str_],
    rules: list[TurnRules | None],
    dtype: str,
) -> "tuple[Encoded, Labels]":
    """`places` has each document's stretch. `modes` and `rules` have an entry for each stretch."""
    assert tools.turns
    documents: list[EncodedDocument | None] = [None] * len(batch)
    labels: list[Labels] = [np.zeros(0, np.int32)] * len(batch)
    for place in np.unique(places).tolist():
        numbers, own_rules = np.flatnonzero(places == place), rules[place]
        own = batch.take(numbers)
        if own_rules:
            stored = shards.fields_as_json(own).to_pylist()
            found = tools.turns.encode(
                own_rules, [tools.turns.render(own_rules, fields) for fields in stored]
            )
            for number, (ids, own_labels) in zip(numbers.tolist(), found, strict=True):
                documents[number] = EncodedDocument(ids, np.array([len(ids)], np.int32))
                labels[number] = own_labels
        else:
            plain = tools.encoders[modes[place]].encode(own["text"]).documents()
            for number, document in zip(numbers.tolist(), plain, strict=True):
                if document:
                    documents[number], labels[number] = document, document.tokens.astype(np.int32)
    return Encoded.of(documents, dtype), np.concatenate([np.zeros(0, np.int32), *labels])


def _tools(params: PreprocessParams, stretches: tuple[Stretch, ...], work: Work) -> _Tools:
    files = {
        role: work.inputs[role][0] for role in ("tokenizer", "specials", "punkt", CHAT) if work.inputs[role]
    }
    key = (params.model_dump_json(), *(file.sha256 for file in files.values()))
    if key in _loaded:
        return _loaded[key]
    _loaded.clear()
    content = {role: work.read(file) for role, file in files.items()}
    encoders = {}
    # "text" comes first, as it is usually the larger part.
    for mode in sorted({stretch.special_tokens for stretch in stretches}, reverse=True):
        facts: dict[str, Any] = {**params.tokenizer, "special_tokens": mode}
        encoders[mode] = Encoder(
            TokenizerSpec(content["tokenizer"], TokenizerFacts(**facts)),
            punkt=content.get("punkt"),
            append_eod=params.append_eod,
            prepend_bos=params.prepend_bos,
            keep_empty=params.keep_empty,
            cjk_stops=params.cjk_stops,
            marks_once=True,
        )
    specials = orjson.loads(content["specials"])
    marks = next(iter(encoders.values())).marks
    turns = None
    if params.turns:
        from corpus_ops.features.preprocess.turns import TurnEncoder  # Plain text needs no Jinja.

        spec = TokenizerSpec(content["tokenizer"], TokenizerFacts(**params.tokenizer))
        turns = TurnEncoder(
            spec, content.get(CHAT, b""), append_eod=params.append_eod, prepend_bos=params.prepend_bos
        )
    _loaded[key] = _Tools(encoders, CensusTaker(specials["tokens"], specials["unknown_id"], marks), turns)
    return _loaded[key]
