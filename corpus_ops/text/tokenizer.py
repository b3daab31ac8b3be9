"""A tokenizer as data: one tokenizer.json and a few facts, which together fix every id."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import orjson

from corpus_ops.errors import RecipeError
from corpus_ops.text import hub
from corpus_ops.text import tokenizer_files as files

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_END_OF_TEXT = "<|endoftext|>"
_LOOKS_LIKE_AN_END = re.compile(r"end|eo[dst]|</s>|\[sep\]", re.IGNORECASE)
# Megatron's limit for uint16, a little below what the type could hold.
_NARROW_VOCABULARY = 65_500

_last_compiled: dict[bytes, "CompiledTokenizer"] = {}


@dataclass(frozen=True)
class TokenizerFacts:
    kind: str  # bpe, wordpiece, unigram or wordlevel
    vocab_size: int  # the highest id and one, unpadded
    dtype: Literal["uint16", "int32"]
    eod_id: int | None
    eod_token: str | None
    bos_id: int | None
    special_tokens: Literal["text", "match"]
    lowercase: bool
    template: tuple[str, ...] = ()  # what the tokenizer's own template would add; it is never applied


@dataclass(frozen=True)
class TokenizerSpec:
    json: bytes = field(repr=False)
    facts: TokenizerFacts


def load_tokenizer(
    name: str,
    *,
    lowercase: bool = True,
    special_tokens: Literal["text", "match"] = "text",
    eod_token: str | None = None,
    need_eod: bool,
    need_bos: bool = False,
    merges: Path | None = None,
    setting: str = "preprocess.eod_token",
) -> TokenizerSpec:
    """Load a file, a folder, or NAME[@REVISION] from the Hub.

    `lowercase` is for a bare vocab.txt, `merges` for a vocab.json without a merges.txt beside it, and
    `setting` is what an error tells the user to set.
    """
    file = files.main_file(_locate(name))
    settings = files.read_settings(file)
    lowercase = bool(settings.get("tokenizer_config.json", {}).get("do_lower_case", lowercase))
    found = files.read_tokenizer(file, merges, lowercase)
    before, after = _template(found.get("post_processor"))
    found.update(truncation=None, padding=None, post_processor=None)
    if found["model"].get("dropout"):
        found["model"]["dropout"] = None
    json = orjson.dumps(found)
    try:
        tokenizer = compiled(json)
    except ValueError as error:
        raise RecipeError(f"the tokenizer {name} cannot be used: {error}") from error

    specials = [token.content for token in tokenizer.added_tokens.values() if token.special]
    ends = [token for token in specials if _LOOKS_LIKE_AN_END.search(token)]
    candidates = ", ".join((ends + [token for token in specials if token not in ends])[:12]) or "none"
    if eod_token is None:
        stated = _stated("eos", settings, tokenizer) or (ends if ends == [_END_OF_TEXT] else [])
        eod_token = stated[0] if len(stated) == 1 else None
    elif tokenizer.token_to_id(eod_token) is None:
        raise RecipeError(
            f'{setting} is "{eod_token}", which {name} does not have. Its special tokens: {candidates}.'
        )
    if need_eod and eod_token is None:
        raise RecipeError(
            f"the files of the tokenizer {name} do not say which token ends a document. "
            f"Set {setting}. Its special tokens: {candidates}."
        )
    starts = _stated("bos", settings, tokenizer) or before
    bos_id = tokenizer.token_to_id(starts[0]) if len(starts) == 1 else None
    if need_bos and bos_id is None:
        raise RecipeError(
            f"the files of the tokenizer {name} do not say which token begins a document. Prepend no BOS, "
            'or give a folder with tokenizer.json and a tokenizer_config.json that names "bos_token".'
        )

    vocab = found["model"]["vocab"]
    highest = max(vocab.values(), default=0) if isinstance(vocab, dict) else len(vocab) - 1
    size = max([highest, *tokenizer.added_tokens]) + 1
    facts = TokenizerFacts(
        kind=files.kind_of(found),
        vocab_size=size,
        dtype="uint16" if size < _NARROW_VOCABULARY else "int32",
        eod_id=None if eod_token is None else tokenizer.token_to_id(eod_token),
        eod_token=eod_token,
        bos_id=bos_id,
        special_tokens=special_tokens,
        lowercase=files.lowers(found.get("normalizer")),
        template=(*before, *after),
    )
    return TokenizerSpec(json, facts)


def compiled(json: bytes) -> "CompiledTokenizer":
    """The last one is remembered. It is let go before the next is built, as one can take 300 MB."""
    import tokenizers

    if json not in _last_compiled:
        _last_compiled.clear()
        # The workers are processes, and a pool of threads does not survive a fork.
        tokenizers.set_max_threads(1)
        _last_compiled[json] = tokenizers.Tokenizer.from_str(json.decode()).compile()
    return _last_compiled[json]


def _locate(name: str) -> Path:
    path = Path(name).expanduser()
    if name and path.exists():
        return path
    if hub.is_hub_name(name):
        return hub.hub_folder(name)
    raise RecipeError(
        f'there is no tokenizer at "{name}". Give a Hub name such as openai-community/gpt2, '
        "a tokenizer.json, a vocab.txt or a folder."
    )


def _stated(role: str, settings: dict[str, files.Json], tokenizer: "CompiledTokenizer") -> list[str]:
    """The tokens that the settings give this role. More than one means that they disagree."""

    def named(file: str) -> list[str]:
        token = settings.get(file, {}).get(f"{role}_token")
        token = token.get("content") if isinstance(token, dict) else token
        return [token] if isinstance(token, str) and tokenizer.token_to_id(token) is not None else []

    ids = settings.get("config.json", {}).get(f"{role}_token_id")
    ids = ids if isinstance(ids, list) else [ids]
    numbered = [tokenizer.id_to_token(n) for n in ids if isinstance(n, int) and 0 <= n < 1 << 31]
    # The model's config.json also lists the tokens that end a turn of chat, so it yields to the tokenizer's.
    return named("tokenizer_config.json") or sorted(
        {*named("special_tokens_map.json"), *filter(None, numbered)}
    )


def _template(processor: files.Json | None) -> tuple[list[str], list[str]]:
    """The tokens that a post-processor puts before a text, and after it."""
    processor = processor or {}
    if "cls" in processor and "sep" in processor:
        return [processor["cls"][0]], [processor["sep"][0]]
    before: list[str] = []
    after: list[str] = []
    side = before
    for part in processor.get("single", ()):
        if "SpecialToken" in part:
            side.append(part["SpecialToken"]["id"])
        elif "Sequence" in part:
            side = after
    for first, last in map(_template, processor.get("processors", ())):
        before, after = first + before, after + last
    return before, after
