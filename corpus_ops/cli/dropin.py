"""`preprocess`, `merge` and `verify`: the commands that need no recipe."""

import atexit
import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from corpus_ops.cli.options import Root, note, show, warn
from corpus_ops.errors import RecipeError
from corpus_ops.notation import count_of, parse_size, recipe_name

if TYPE_CHECKING:
    from corpus_ops.formats.megatron import PairInfo

# These take several values each, which typer cannot parse, so they arrive among the extra arguments.
_LISTS = {"--input": "inputs", "--json-keys": "keys", "--jsonl-keys": "keys", "--json-key": "keys"}
_FLAG_OF_SETTING = {"text": "--json-keys"}
_NO_EFFECT = "It affects only the model, not the data: leave it out."
_INSTEAD = {
    "--tiktoken": "Give --tokenizer with the model's Hub name or its tokenizer.json.",
    "--trust-remote-code": "No tokenizer's code is ever run: give --tokenizer with its tokenizer.json.",
    "--vocab-size": "The size is read from the tokenizer: leave it out.",
    "--vocab-extra-ids": _NO_EFFECT,
    "--make-vocab-size-divisible-by": _NO_EFFECT,
    "--tensor-model-parallel-size": _NO_EFFECT,
    "--seq-length": _NO_EFFECT,
    "--chunk-size": "Work is divided by size in bytes: leave it out.",
    "--find-optimal-num-workers": "One worker for each core is the default: leave it out, or give --workers.",
}


def preprocess(
    context: typer.Context,
    output_prefix: Annotated[str, Option(help="Writes PREFIX_KEY_document.bin and .idx, or _sentence.")],
    tokenizer: Annotated[str | None, Option(help="A Hub name, tokenizer.json, vocab.txt or folder.")] = None,
    tokenizer_type: Annotated[
        str | None,
        Option(
            help="BertWordPieceLowerCase, BertWordPieceCase, GPT2BPETokenizer, HFTokenizer, "
            "HFGPT2Tokenizer or HuggingFaceTokenizer."
        ),
    ] = None,
    vocab_file: Annotated[
        str | None, Option("--vocab-file", "--vocab", help="The type's vocabulary.")
    ] = None,
    merge_file: Annotated[Path | None, Option(help="The merges of a vocab.json.")] = None,
    tokenizer_model: Annotated[str | None, Option(help="The type's Hub name or folder.")] = None,
    append_eod: Annotated[bool, Option("--append-eod", help="End each document with EOD.")] = False,
    eod_token: Annotated[str | None, Option(help="The EOD token, if the tokenizer does not say.")] = None,
    prepend_bos: Annotated[bool, Option("--prepend-bos", help="Start each document with BOS.")] = False,
    split_sentences: Annotated[bool, Option("--split-sentences", help="One sequence a sentence.")] = False,
    keep_newlines: Annotated[bool, Option("--keep-newlines", help="Keep space after a sentence.")] = False,
    lang: Annotated[str, Option(help="The language of the sentences.")] = "english",
    ftfy: Annotated[bool, Option("--ftfy", help="Repair the text with ftfy first.")] = False,
    workers: Annotated[int | None, Option(min=1, help="Processes. One for each core by default.")] = None,
    encoding: Annotated[str, Option(help="The encoding of files without a byte order mark.")] = "utf-8",
    max_bad_rows: Annotated[float, Option(min=0, max=1, help="A file's share of broken rows.")] = 0.001,
    max_row_size: Annotated[str, Option(help="Refuse a row larger than this.")] = "1GB",
    dataset_impl: Annotated[str, Option(hidden=True)] = "mmap",
    log_interval: Annotated[int | None, Option(hidden=True)] = None,
    num_docs: Annotated[int | None, Option(hidden=True)] = None,
    partitions: Annotated[int | None, Option(hidden=True)] = None,
    keep_sequential_samples: Annotated[bool, Option("--keep-sequential-samples", hidden=True)] = False,
) -> None:
    """Tokenize files into .bin/.idx, without a recipe.

    It takes the flags of Megatron's and GPT-NeoX's preprocess_data.py.

    --input PATH...  Files, folders, globs or comma lists. Required.

    --json-keys KEY...  The fields to tokenize, each into its own pair; text by default. Also --jsonl-keys.

    --dataset-impl mmap, --log-interval, --num-docs, --partitions and --keep-sequential-samples are accepted.
    """
    lists = _lists(context)
    if dataset_impl not in ("mmap", "infer"):
        raise RecipeError(f"--dataset-impl {dataset_impl} is not supported. Use mmap, here and in training.")
    try:
        row_limit = parse_size(max_row_size)
    except ValueError as error:
        raise RecipeError(f"--max-row-size: {error}.") from None
    _tune_process()

    from corpus_ops.dropin import preprocess as work
    from corpus_ops.dropin.tokenizer_types import TokenizerFlags, choose_tokenizer
    from corpus_ops.formats.reader import ReadOptions
    from corpus_ops.text.encoder import Encoder

    flags = TokenizerFlags(tokenizer, tokenizer_type, vocab_file, merge_file, tokenizer_model, eod_token)
    spec = choose_tokenizer(flags, need_eod=append_eod, need_bos=prepend_bos, warn=warn)
    punkt = None
    if split_sentences:
        from corpus_ops.text.punkt import load_punkt

        punkt = load_punkt(None, lang)
    job = work.Job(
        inputs=lists["inputs"],
        output_prefix=output_prefix,
        keys=list(dict.fromkeys(lists["keys"] or ["text"])),
        level="sentence" if split_sentences else "document",
        reading=ReadOptions(
            encoding=encoding,
            max_row_size=row_limit,
            max_bad_rows=max_bad_rows,
            extras=False,
            keep_blank=True,
            setting=lambda name: _FLAG_OF_SETTING.get(name, f"--{name.replace('_', '-')}"),
        ),
        encoder=Encoder(
            spec, punkt=punkt, append_eod=append_eod, prepend_bos=prepend_bos, keep_newlines=keep_newlines
        ),
        dtype=spec.facts.dtype,
        ftfy=ftfy,
        workers=workers,
    )
    for written in work.preprocess(job, note, warn):
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in sorted(written.dropped.items()))
        show(f"{written.stem}: {_counts(written.pair)}{f'; dropped {dropped}' if dropped else ''}")


def merge(
    context: typer.Context,
    inputs: Annotated[list[str], Option("--input", help="Folders or prefixes, in order: --input A B C.")],
    output_prefix: Annotated[str, Option(help="Writes PREFIX.bin and PREFIX.idx.")],
) -> None:
    """Join .bin/.idx pairs.

    It replaces Megatron's merge_datasets.py, and runs in constant memory.
    """
    if len(inputs) > 1 and context.args:
        raise RecipeError("the order of the inputs is unclear. Give --input once, followed by all of them.")
    if not Path(output_prefix).name or output_prefix.endswith("/"):
        raise RecipeError(f"--output-prefix needs a name, such as {Path(output_prefix) / 'merged'}.")
    _tune_process()

    from corpus_ops.dropin import merge as work

    show(f"{output_prefix}: {_counts(work.merge([*inputs, *context.args], output_prefix, warn))}")


def verify(
    target: Annotated[
        str, Argument(metavar="PREFIX_OR_RELEASE", help="Or a recipe, for its latest release.")
    ],
    tokenizer: Annotated[str | None, Option(help="Also check a pair's ids and EOD against this.")] = None,
    eod_token: Annotated[str | None, Option(help="The EOD token, if the tokenizer does not say.")] = None,
    eod: Annotated[bool, Option(help="With --tokenizer: each document must end with EOD.")] = True,
    root: Root = None,
) -> None:
    """Check a .bin/.idx pair or a release for damage."""
    folder = Path(target)
    if _is_release(target, root):
        if tokenizer or eod_token:
            raise RecipeError("a release carries its own tokenizer. Leave out --tokenizer and --eod-token.")
        from corpus_ops.engine.release import verify_release

        show(verify_release(target, root))
        return
    if eod_token and not tokenizer:
        raise RecipeError("--eod-token needs --tokenizer.")
    if folder.is_dir() and not Path(f"{target}.idx").exists():
        raise RecipeError(
            f"{target} is a folder without manifest.json. Give a release, or a pair's path without .bin."
        )

    from corpus_ops.formats.megatron import verify_pair

    size = end = None
    if tokenizer:
        from corpus_ops.text.tokenizer import load_tokenizer

        facts = load_tokenizer(tokenizer, eod_token=eod_token, need_eod=False, setting="--eod-token").facts
        size, end = facts.vocab_size, facts.eod_id if eod else None
        if eod and end is None and facts.kind != "wordpiece":
            warn("the tokenizer does not say which token is EOD, so that is not checked. Give --eod-token.")
    pair = verify_pair(target, size, end)
    checked = "structure" + ", ids" * (size is not None) + ", EOD" * (end is not None)
    show(f"{target}: OK ({checked}); {_counts(pair)}")


def _is_release(target: str, root: str | None) -> bool:
    if any(Path(name).is_file() for name in (f"{target}.idx", f"{target}.bin")):
        return False
    marks = ("manifest.json", "latest.json")
    if root or "://" in target or target.endswith(marks) or recipe_name(target) != target:
        return True
    if any(Path(target, mark).is_file() for mark in marks):
        return True
    from corpus_ops.engine.store import open_store

    return "/" not in target and open_store().size(f"{target}/latest.json") is not None


def _lists(context: typer.Context) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {"inputs": [], "keys": []}
    current = None
    for word in context.args:
        flag, _, value = word.partition("=")
        if flag in _LISTS:
            current = lists[_LISTS[flag]]
            current += [value] if value else []
        elif word.startswith("-"):
            known = [*_LISTS, *(name for option in context.command.params for name in option.opts)]
            raise RecipeError(f"preprocess has no flag {flag}. {_instead(flag, known)}")
        elif current is None:
            raise RecipeError(f"{word} follows no flag. For a file to read, write --input {word}.")
        else:
            current.append(word)
    if not lists["inputs"]:
        raise RecipeError("preprocess needs --input, with files, folders or globs.")
    return lists


def _instead(flag: str, known: list[str]) -> str:
    import difflib

    if advice := next((text for start, text in _INSTEAD.items() if flag.startswith(start)), None):
        return advice
    near = [name for name in known if name.startswith(flag)] or difflib.get_close_matches(flag, known, 1)
    return f"Use {' or '.join(near)}?" if near else "`corpus-ops preprocess --help` lists the flags."


def _tune_process() -> None:
    # numpy would start a thread for each core, which spins and which no work here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pydantic would open every installed package in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # Imports and vocabularies make many objects and no garbage, so collections only cost time, at exit too.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _counts(pair: "PairInfo") -> str:
    counts = {"document": pair.documents, "sequence": pair.sequences, "token": pair.tokens}
    return f"{', '.join(count_of(count, noun) for noun, count in counts.items())} ({pair.dtype})"
