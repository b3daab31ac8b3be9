"""Every way of saving a tokenizer, read into one tokenizer.json.

The layout is the one that every version of `tokenizers` reads, since trainers load the copy in a release.
"""

from pathlib import Path
from typing import Any

import orjson

from corpus_ops.errors import RecipeError

Json = dict[str, Any]

# Settings beside a file count only when it has one of these names: any other may share its folder with
# unrelated tokenizers.
USUAL_NAMES = ("tokenizer.json", "vocab.json", "vocab.txt")
_BERT_SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_KINDS = "a tokenizer.json, a vocab.txt, or a vocab.json with its merges.txt"


def main_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    for name in USUAL_NAMES:
        if (path / name).is_file():
            return path / name
    raise RecipeError(f"the folder {path} holds no tokenizer. It needs {_KINDS}.")


def read_settings(file: Path) -> dict[str, Json]:
    """The files of settings beside a tokenizer, by name."""
    names = ("tokenizer_config.json", "special_tokens_map.json", "config.json")
    beside = [file.with_name(name) for name in names] if file.name in USUAL_NAMES else []
    return {path.name: _json(path, _text(path)) for path in beside if path.is_file()}


def read_tokenizer(file: Path, merges: Path | None, lowercase: bool) -> Json:
    text = _text(file)
    if file.suffix.lower() == ".txt" or not (file.suffix.lower() == ".json" or text.lstrip()[:1] == "{"):
        lines = text.removesuffix("\n").split("\n")
        return wordpiece(file, {"vocab": {line.strip(): n for n, line in enumerate(lines)}}, lowercase, None)
    found = _json(file, text)
    model = found.get("model")
    if isinstance(model, dict) and "vocab" in model:
        if kind_of(found) == "wordpiece":
            return wordpiece(file, model, lowers(found.get("normalizer")), found.get("added_tokens") or [])
        return found
    if not found or not all(isinstance(number, int) for number in found.values()):
        raise RecipeError(f"{file} is not a tokenizer. Give {_KINDS}.")
    return _byte_pairs(found, merges or file.with_name("merges.txt"))


def kind_of(tokenizer: Json) -> str:
    """Older files do not name their model's type."""
    model = tokenizer["model"]
    marks = {"merges": "bpe", "max_input_chars_per_word": "wordpiece", "unk_id": "unigram"}
    return str(model.get("type") or next((k for m, k in marks.items() if m in model), "wordlevel")).lower()


def lowers(normalizer: Json | None) -> bool:
    if not normalizer:
        return False
    here = normalizer.get("type") == "Lowercase" or bool(normalizer.get("lowercase"))
    return here or any(map(lowers, normalizer.get("normalizers", ())))


def wordpiece(file: Path, model: Json, lowercase: bool, added: list[Json] | None) -> Json:
    """As near to Megatron's rules as the format can say; `text.wordpiece` applies them exactly."""
    vocab, unknown = model["vocab"], model.get("unk_token", "[UNK]")
    prefix = model.get("continuing_subword_prefix", "##")
    if unknown not in vocab:
        raise RecipeError(f"{file} is not a WordPiece vocabulary: it has no {unknown}. Give {_KINDS}.")
    return {
        "version": "1.0",
        "added_tokens": _specials(vocab, _BERT_SPECIALS) if added is None else added,
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": lowercase,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": prefix, "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": unknown,
            "continuing_subword_prefix": prefix,
            "max_input_chars_per_word": 200,
            "vocab": vocab,
        },
    }


def _byte_pairs(vocab: dict[str, int], merges: Path) -> Json:
    if not merges.is_file():
        raise RecipeError(f"a vocab.json needs its merges, and there is no {merges}.")
    lines = [line for line in _text(merges).split("\n") if line]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": _specials(vocab, ("<|endoftext|>",)),
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": vocab,
            "merges": lines[1:] if lines and lines[0].startswith("#version") else lines,
        },
    }


def _specials(vocab: dict[str, int], tokens: tuple[str, ...]) -> list[Json]:
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return [{"id": vocab[token], "content": token, **flags} for token in tokens if token in vocab]


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise RecipeError(f"cannot read the tokenizer's file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise RecipeError(
            f"{path} is not UTF-8 text. Give {_KINDS}; a SentencePiece model must be converted first."
        ) from error
    if text.startswith("version https://git-lfs"):
        raise RecipeError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return text


def _json(path: Path, text: str) -> Json:
    try:
        found = orjson.loads(text)
    except orjson.JSONDecodeError:
        # Python writes NaN and Infinity into models' settings, and only Python reads them back.
        import json

        try:
            found = json.loads(text)
        except ValueError as error:
            raise RecipeError(f"{path} is not valid JSON ({error}). Fetch it again.") from error
    if not isinstance(found, dict):
        raise RecipeError(f"{path} is not a JSON object. Give {_KINDS}.")
    return found
