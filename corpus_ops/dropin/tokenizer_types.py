"""What each --tokenizer-type of Megatron and GPT-NeoX means."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from corpus_ops.errors import RecipeError
from corpus_ops.text.tokenizer import TokenizerSpec, load_tokenizer


@dataclass(frozen=True)
class _Type:
    special_tokens: Literal["text", "match"]
    needs: str = "--tokenizer-model NAME or --vocab-file tokenizer.json"
    kind: str | None = None
    lowercase: bool | None = None
    default: str | None = None


_TYPES = {
    "BertWordPieceLowerCase": _Type("text", "--vocab-file vocab.txt", "wordpiece", lowercase=True),
    "BertWordPieceCase": _Type("text", "--vocab-file vocab.txt", "wordpiece", lowercase=False),
    "GPT2BPETokenizer": _Type("text", "--vocab-file vocab.json and --merge-file merges.txt", "bpe"),
    "HFTokenizer": _Type("match"),
    "HFGPT2Tokenizer": _Type("match", default="openai-community/gpt2"),
    "HuggingFaceTokenizer": _Type("match"),
}
_SHORT_WAY = _Type("text", "--tokenizer NAME, or --tokenizer-type with its files")


@dataclass(frozen=True)
class TokenizerFlags:
    tokenizer: str | None = None
    type: str | None = None
    vocab_file: str | None = None
    merge_file: Path | None = None
    model: str | None = None
    eod_token: str | None = None


def choose_tokenizer(
    flags: TokenizerFlags, *, need_eod: bool, need_bos: bool, warn: Callable[[str], None]
) -> TokenizerSpec:
    chosen = _type(flags.type)
    if flags.tokenizer and (flags.vocab_file or flags.model):
        raise RecipeError("--tokenizer replaces --vocab-file and --tokenizer-model. Give only one of them.")
    # Launch scripts often pass both, and each original reads the one that is its own.
    own = (flags.vocab_file, flags.model) if chosen.kind else (flags.model, flags.vocab_file)
    name = flags.tokenizer or own[0] or own[1] or chosen.default
    if not name:
        raise RecipeError(f"{flags.type or 'preprocess'} needs {chosen.needs}.")
    load = partial(
        load_tokenizer,
        name,
        special_tokens=chosen.special_tokens,
        need_eod=need_eod,
        need_bos=need_bos,
        merges=flags.merge_file,
        setting="--eod-token",
    )
    spec = None
    if flags.type and flags.eod_token is None and chosen.kind != "wordpiece" and Path(name).is_file():
        # Given a file, the originals take this token whatever settings lie beside it.
        with contextlib.suppress(RecipeError):
            spec = load(eod_token="<|endoftext|>")
    spec = spec or load(eod_token=flags.eod_token)
    facts = spec.facts
    if chosen.kind not in (None, facts.kind):
        raise RecipeError(
            f"{name} is a {facts.kind} tokenizer, and {flags.type} needs {chosen.needs}. "
            f"To use it as it is, give --tokenizer {name} alone."
        )
    if chosen.special_tokens == "match" and facts.template and not need_bos:
        warn(
            f"the original script would add the tokenizer's template ({' '.join(facts.template)}), and this "
            "does not. --prepend-bos and --append-eod put those marks around each document."
        )
    if chosen.lowercase is not None:
        return TokenizerSpec(spec.json, replace(facts, lowercase=chosen.lowercase))
    return spec


def _type(name: str | None) -> _Type:
    if name is None:
        return _SHORT_WAY
    for known, found in _TYPES.items():
        if known.lower() == name.lower():
            return found
    raise RecipeError(
        f"--tokenizer-type {name} is not supported. Give --tokenizer with the model's Hub name or its "
        f"tokenizer.json, which most SentencePiece and tiktoken models have. The types: {', '.join(_TYPES)}."
    )
