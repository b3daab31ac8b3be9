"""The work on documents that have turns: checking them, and giving them ids and labels."""

import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from corpus_ops.documents import shards
from corpus_ops.documents.ledger import Mask, Verdict, mask_of, open_ledger
from corpus_ops.documents.reader import judge_documents
from corpus_ops.documents.shards import Documents
from corpus_ops.documents.tokens import IGNORED
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.features.preprocess.chats import CHAT, CheckParams, TurnRules
from corpus_ops.formats.turns import KNOWN_ROLES, TurnsError, is_answer, load_fields
from corpus_ops.tokenizers.chats.answers import UnclearError
from corpus_ops.tokenizers.chats.encoding import ChatRenderer, Rendered
from corpus_ops.tokenizers.chats.files import ChatFiles
from corpus_ops.tokenizers.chats.places import TokenPlaces
from corpus_ops.tokenizers.chats.rendering import Messages, RejectedError, Template, Tools
from corpus_ops.tokenizers.encoder import Encoder
from corpus_ops.tokenizers.engines.pieces import Ids
from corpus_ops.tokenizers.tokenizer import TokenizerFacts, TokenizerSpec

Labels = NDArray[np.int32]


class NothingToTrainError(Exception):
    """A document has nothing to train on."""


class UnfitError(Exception):
    """The template does not fit a conversation. The detail quotes nothing of the row."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason, self.detail = reason, detail


class _Checked(NamedTuple):
    kept: int
    verdicts: list[Verdict]


class TurnEncoder:
    """A document's fields go through `render`, and the result through `encode`."""

    def __init__(self, spec: TokenizerSpec, chat: bytes, *, append_eod: bool, prepend_bos: bool) -> None:
        """`chat` is the asset of that name, and is empty if there are only prompts."""
        self._spec = spec
        self._renderer = ChatRenderer(ChatFiles(**orjson.loads(chat)), spec) if chat else None
        self._eod = np.array([spec.facts.eod_id] if append_eod else [], spec.facts.dtype)
        self._bos = np.array([spec.facts.bos_id] if prepend_bos else [], spec.facts.dtype)
        self._encoders: dict[str, Encoder] = {}

    def encoder(self, rules: TurnRules) -> Encoder:
        """It adds no marks. A template's special tokens become their ids, and those in a prompt stay text."""
        mode: Literal["text", "match"] = "match" if rules.turns.messages else "text"
        if mode not in self._encoders:
            facts = dataclasses.replace(self._spec.facts, special_tokens=mode)
            spec = dataclasses.replace(self._spec, facts=facts)
            self._encoders[mode] = Encoder(spec, append_eod=False, keep_empty=True)
        return self._encoders[mode]

    @functools.cached_property
    def places(self) -> TokenPlaces:
        return TokenPlaces(self._spec)

    def render(self, rules: TurnRules, stored: bytes) -> Rendered:
        """Raises TurnsError, NothingToTrainError, UnfitError, RejectedError or UnclearError."""
        fields = load_fields(stored)
        if not rules.turns.messages:
            prompt, completion = rules.turns.pair_of(fields)
            if not completion.strip():
                raise NothingToTrainError
            return Rendered([prompt + "\n", completion], has_typed=False)
        messages = rules.turns.messages_of(fields)
        if not any(map(is_answer, messages)):
            raise NothingToTrainError
        assert self._renderer
        tools = rules.turns.tools_of(fields)
        rendered = self._renderer.render(messages, tools, masks=rules.masks)
        _check_fit(self._renderer.finder_for(tools).template, messages, tools, masks=rules.masks)
        if rules.masks:
            rendered = _with_answers_alone(rendered, messages)
        if not any(rendered.parts[1::2]):
            raise NothingToTrainError
        return rendered

    def encode(self, rules: TurnRules, documents: Sequence[Rendered]) -> list[tuple[Ids, Labels]]:
        """The ids and labels of documents of one source, with their BOS and EOD."""
        encoder = self.encoder(rules)
        encoded = encoder.encode(["" if each.has_typed else "".join(each.parts) for each in documents])

        def encode_one(text: str) -> Ids:
            return encoder.encode([text]).tokens

        found = []
        for rendered, ids in zip(documents, np.split(encoded.tokens, encoded.sizes.cumsum()), strict=False):
            encode: Callable[[str], Ids] = encode_one
            if rendered.has_typed:
                assert self._renderer
                encode = self._renderer.encode_typed
                ids = encode("".join(rendered.parts))
            labels = ids.astype(np.int32)
            if rules.masks:
                labels[~self.places.trained(rendered.parts, ids, encode)] = IGNORED
            found.append(self._with_marks(rules, ids, labels))
        return found

    def _with_marks(self, rules: TurnRules, ids: Ids, labels: Labels) -> tuple[Ids, Labels]:
        """A completion ends with the EOD, so that is trained on. An answer has an end of turn of its own."""
        if not rules.turns.messages:
            parts = [np.full(len(self._bos), IGNORED), labels, self._eod]
            return np.concatenate([self._bos, ids, self._eod]), np.concatenate(parts, dtype=np.int32)
        if not len(self._eod) or (len(ids) and ids[-1] == self._eod[0]):
            return ids, labels
        label = IGNORED if rules.masks else self._eod[0]
        return np.concatenate([ids, self._eod]), np.concatenate([labels, [label]], dtype=np.int32)


def check_turns(params: CheckParams, work: Work) -> Outcome:
    rules = params.rules
    if not rules:
        return Outcome()
    spec = TokenizerSpec(work.read(*work.inputs["tokenizer"]), TokenizerFacts(**params.tokenizer))
    chat = b"".join(map(work.read, work.inputs[CHAT]))
    encoder = TurnEncoder(spec, chat, append_eod=params.append_eod, prepend_bos=params.prepend_bos)

    def judge(batch: Documents) -> tuple[_Checked, Mask]:
        verdicts, long = [], {}
        for row, stored in zip(
            batch["row"].to_pylist(), shards.fields_as_json(batch).to_pylist(), strict=True
        ):
            outcome = _rendered_or_verdict(encoder, rules, row, stored, params.may_quote)
            if isinstance(outcome, Verdict):
                verdicts.append(outcome)
                continue
            if params.max_tokens and _may_pass(outcome, params.max_tokens):
                long[row] = outcome
        if long and params.max_tokens:
            unmasked = rules.model_copy(update={"masks": False})
            for row, (ids, _) in zip(long, encoder.encode(unmasked, list(long.values())), strict=True):
                if len(ids) > params.max_tokens:
                    verdicts.append(Verdict(row, "too_long", {"value": len(ids), "limit": params.max_tokens}))
        verdicts.sort(key=lambda verdict: verdict.row)
        return _Checked(len(batch) - len(verdicts), verdicts), mask_of(verdicts)

    examples: dict[str, tuple[int, str]] = {}
    with open_ledger(work) as ledger:
        for kept, verdicts in judge_documents(judge, work, ledger):
            ledger.written += kept
            for row, reason, detail in verdicts:
                if detail and "detail" in detail:
                    examples.setdefault(reason, (row, detail["detail"]))
    return Outcome(counts=ledger.counts, facts={"examples": examples})


def _check_fit(template: Template, messages: Messages, tools: Tools, *, masks: bool) -> None:
    """Raises UnfitError for a turn that the template leaves out, or that may be an answer by another name."""
    for place, message in enumerate(messages):
        role, changed = message["role"], None
        if message.get("tool_calls") and role == "assistant":
            changed, what = {key: message[key] for key in message if key != "tool_calls"}, "the tool calls"
        elif role not in ("system", "user", "assistant"):
            changed, what = message | {"content": message.get("content", "") + "?"}, "the content"
        if changed is None:
            continue
        # A part is left out if the rendering is the same without it, or with another in its place.
        whole = template.render(messages, tools)
        with suppress(RejectedError):
            if template.render([*messages[:place], changed, *messages[place + 1 :]], tools) == whole:
                raise UnfitError(
                    "turn_lost",
                    f"the template does not write {what} of turn {place + 1}. "
                    "Set preprocess.chat_template to one that does",
                )
        is_named = f"'{role}'" in template.source or f'"{role}"' in template.source
        if masks and role not in KNOWN_ROLES and not is_named:
            raise UnfitError(
                "unknown_role",
                f"turn {place + 1} has a role that the template does not name. Make it system, user, assistant or tool",
            )


def _with_answers_alone(rendered: Rendered, messages: Messages) -> Rendered:
    """Without the loss on those turns of the assistant that are blank, or have the weight 0."""
    wanted = [is_answer(message) for message in messages if message["role"] == "assistant"]
    if all(wanted):
        return rendered
    if len(wanted) != len(rendered.parts) // 2:
        raise UnclearError("does not mark each answer once, so one of them cannot be left out of the loss")
    parts = rendered.parts[:1]
    for is_wanted, answer, following in zip(wanted, rendered.parts[1::2], rendered.parts[2::2], strict=True):
        if is_wanted:
            parts += [answer, following]
        else:
            parts[-1] += answer + following
    return rendered._replace(parts=parts)


def _may_pass(rendered: Rendered, max_tokens: int) -> bool:
    """A byte gives at most one token, beside the marks. The factor leaves room for what a normalizer adds."""
    text = "".join(rendered.parts)
    # Unicode's normal forms can make one character many, and this form is the longest.
    size = max(len(text.encode()), len(unicodedata.normalize("NFKD", text).encode()))
    return 2 * size + 2 > max_tokens


def _rendered_or_verdict(
    encoder: TurnEncoder, rules: TurnRules, row: int, stored: bytes, may_quote: bool
) -> Rendered | Verdict:
    try:
        return encoder.render(rules, stored)
    except NothingToTrainError:
        return Verdict(row, "no_answer")
    except UnfitError as error:
        return Verdict(row, error.reason, {"detail": error.detail})
    except TurnsError as error:
        return Verdict(row, "no_turns", {"detail": str(error)})
    except UnclearError as error:
        return Verdict(row, "unclear_answer", {"detail": f"the template {error}"})
    except RejectedError as error:
        # A template may put the conversation's own words into its message.
        said = f"says {str(error)[:200]!r}" if may_quote else "raises an error"
        return Verdict(row, "template_rejected", {"detail": f"the template {said}"})
