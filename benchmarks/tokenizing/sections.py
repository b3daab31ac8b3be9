"""The measurements. Each section checks that its contenders wrote the same tokens, or stops."""

import argparse
import filecmp
import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from nltk.tokenize import PunktTokenizer
from numpy.typing import NDArray

from benchmarks.harness import CORPUS_OPS, NOT_RUN, Measurement, environment, measure, medians
from benchmarks.tokenizing import inputs
from benchmarks.tokenizing.inputs import Corpus
from corpus_ops.text.punkt import load_punkt
from corpus_ops.text.sentences import Splitter
from corpus_ops.tokenizers.tokenizer import load_tokenizer

_READING = ("zstandard", "orjson", "numpy")
_PEERS = {
    "datatrove": ("datatrove==0.10.1", "tokenizers==0.22.2", "regex", *_READING),
    "gigatoken": ("gigatoken==0.10.0", *_READING),
    "nanotoken": ("nanotoken==0.1.0", *_READING),
    "nltk": ("nltk==3.10.4", "tokenizers==0.22.2", *_READING),
}
_ONE_THREAD = {"RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}
_SLICE = 5_000_000
# The peers' WordPiece is not quite Megatron's (docs/reference/tokenizers.md), so a few sequences may differ.
_MAY_DIFFER = 0.01

Contender = Callable[[Corpus], Measurement]


class Row(NamedTuple):
    run: Measurement
    corpus: Corpus

    @property
    def speed(self) -> float:
        """MB of text per CPU-second."""
        return self.corpus.text_bytes / 1e6 / self.run.cpu


class Bench:
    """Runs the contenders in one folder. With --tiny, no peer is run or compared with."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.tenth = 10_000 if options.tiny else 100_000_000  # bytes: a tenth of the large inputs

    def head(self, name: str, size: int, copies: int = 1) -> Corpus:
        return inputs.head(self.options.corpus, self.folder / f"{name}.jsonl.zst", size, copies)

    def ours(self, name: str, tokenizer: str, *flags: str, workers: int = 1) -> Contender:
        def run(corpus: Corpus) -> Measurement:
            for earlier in self.folder.glob(f"{name}_text_*"):
                earlier.unlink()
            files = ["--input", str(corpus.path), "--output-prefix", str(self.folder / name)]
            return measure(
                [CORPUS_OPS, "preprocess", *files, "--tokenizer", tokenizer, f"--workers={workers}", *flags]
            )

        return run

    def peer(self, script: str, peer: str | None, tokenizer: str, *words: str) -> Contender:
        """Ready to run: installed, and warmed up on one document."""
        if self.options.tiny:
            return lambda corpus: NOT_RUN
        python = environment(peer, _PEERS[peer]) if peer else Path(sys.executable)
        file = inputs.tokenizer_file(tokenizer, self.folder / f"{script}.json")
        path = Path(__file__).with_name("peers") / f"{script}.py"

        def run(corpus: Corpus) -> Measurement:
            return measure([python, path, corpus.path, file, self.folder / script, *words], _ONE_THREAD)

        run(self.head("one", 1))
        return run

    def without_start_up(self, contender: Contender) -> Contender:
        one = self.head("one", 1)

        def run(corpus: Corpus) -> Measurement:
            start_up, whole = contender(one), contender(corpus)
            return replace(whole, cpu=whole.cpu - start_up.cpu, wall=whole.wall - start_up.wall)

        return run

    def warm_up(self, contender: Contender) -> None:
        """Runs on enough text for our kernels to be compiled, which happens once after installing."""
        if not self.options.tiny:
            contender(self.head("warm", self.tenth))

    def take_turns(self, runs: Mapping[str, tuple[Contender, Corpus]]) -> dict[str, Row]:
        ready = {name: partial(contender, corpus) for name, (contender, corpus) in runs.items()}
        found = medians(ready, self.options.repeats)
        return {name: Row(found[name], corpus) for name, (_, corpus) in runs.items()}

    def check_same_bytes(self, first: str | Path, second: str | Path) -> None:
        if not filecmp.cmp(self.folder / first, self.folder / second, shallow=False):
            raise SystemExit(f"{first} and {second} differ")

    def check_nearly_same(self, ours: str, peer: str) -> None:
        idx = self.folder / f"{ours}.idx"
        count = int(np.fromfile(idx, "<u8", 1, offset=18)[0])
        mine = self._sequences(ours, np.fromfile(idx, "<i4", count, offset=34))
        theirs = self._sequences(peer, np.fromfile(self.folder / f"{peer}.lengths", "<i4"))
        different = sum(not np.array_equal(a, b) for a, b in zip(mine, theirs, strict=False))
        found = f"{ours} has {count:,} sequences and {peer} {len(theirs):,}; {different:,} differ"
        if len(mine) != len(theirs) or different > _MAY_DIFFER * count:
            raise SystemExit(found)
        print(found, file=sys.stderr)

    def _sequences(self, name: str, lengths: NDArray[np.int32]) -> list[NDArray[np.uint16]]:
        ids = np.asarray(np.memmap(self.folder / f"{name}.bin", np.uint16, "r"))
        return np.split(ids, np.cumsum(lengths[lengths > 0])[:-1])


def gpt2(bench: Bench) -> dict[str, Row]:
    tokenizer = bench.options.gpt2
    corpus, part = inputs.whole(bench.options.corpus), bench.head("slice", _SLICE)
    ours = bench.ours("ours", tokenizer, "--append-eod")
    bench.warm_up(ours)
    rows = bench.take_turns(
        {
            "ours": (ours, corpus),
            "bare": (bench.peer("bare", None, tokenizer), corpus),
            "gigatoken": (bench.peer("gigatoken_whole", "gigatoken", tokenizer), corpus),
            "datatrove": (bench.without_start_up(bench.peer("with_datatrove", "datatrove", tokenizer)), part),
        }
    )
    if bench.options.tiny:
        return rows
    bench.check_same_bytes("ours_text_document.bin", "gigatoken_whole.bin")
    tokens = (bench.folder / "ours_text_document.bin").stat().st_size // 2 - sum(1 for _ in corpus.texts())
    ours(part)
    bench.check_same_bytes("ours_text_document.bin", "with_datatrove.bin")
    # The bare library's script times itself, to leave out its reading.
    bare_seconds, bare_tokens = rows["bare"].run.output.split()
    if int(bare_tokens) != tokens:
        raise SystemExit("bare tokenizers counted another number of tokens")
    rows["bare"] = Row(replace(rows["bare"].run, cpu=float(bare_seconds), memory=0), corpus)
    return rows


def bert(bench: Bench) -> dict[str, Row]:
    corpus, part = inputs.whole(bench.options.corpus), bench.head("slice", _SLICE)
    splitter, reference = Splitter(load_punkt(None)), PunktTokenizer()
    if any(splitter.split(text) != reference.tokenize(text) for text in part.texts()):
        raise SystemExit("our sentences are not NLTK's")
    ours = bench.ours("ours", bench.options.bert, "--split-sentences", "--no-cjk-stops")
    loop = bench.without_start_up(bench.peer("nltk_loop", "nltk", bench.options.bert))
    bench.warm_up(ours)
    rows = bench.take_turns({"ours": (ours, corpus), "nltk": (loop, part)})
    if not bench.options.tiny:
        ours(part)
        bench.check_nearly_same("ours_text_sentence", "nltk_loop")
    return rows


def backends(bench: Bench) -> dict[str, Row]:
    """Beside plain loops over the fastest libraries."""
    corpus = bench.head("large", bench.tenth, copies=10)
    rows = {}
    for name, tokenizer in (("gpt2", bench.options.gpt2), ("neox", bench.options.neox)):
        eod = load_tokenizer(tokenizer, need_eod=True).facts.eod_id
        ours = bench.ours(name, tokenizer, "--append-eod")
        peer = bench.peer("gigatoken_stream", "gigatoken", tokenizer, str(eod))
        bench.warm_up(ours)
        rows.update(bench.take_turns({name: (ours, corpus), f"{name}_peer": (peer, corpus)}))
        if not bench.options.tiny:
            bench.check_same_bytes(f"{name}_text_document.bin", "gigatoken_stream.bin")
    ours = bench.ours("bert", bench.options.bert)
    peer = bench.peer("nanotoken_stream", "nanotoken", bench.options.bert)
    bench.warm_up(ours)
    rows.update(bench.take_turns({"bert": (ours, corpus), "bert_peer": (peer, corpus)}))
    if not bench.options.tiny:
        bench.check_nearly_same("bert_text_document", "nanotoken_stream")
    return rows


def large(bench: Bench) -> dict[str, Row]:
    """One worker beside two, both of which must write the same bytes as a recipe."""
    tenth, corpus = bench.head("tenth", bench.tenth), bench.head("large", bench.tenth, copies=10)
    tokenizer, root = bench.options.gpt2, bench.folder / "store"
    recipe = bench.folder / "recipe.yaml"
    keys = {"sources": {"c": {"url": str(corpus.path)}}, "preprocess": {"tokenizer": tokenizer}}
    recipe.write_text(json.dumps(keys))
    measure([CORPUS_OPS, "run", recipe, "--root", root, "--workers", "2"])  # This also compiles the kernels.
    rows = bench.take_turns(
        {
            "one": (bench.ours("one", tokenizer, "--append-eod"), corpus),
            "two": (bench.ours("two", tokenizer, "--append-eod", workers=2), corpus),
            "tenth": (bench.ours("tenth", tokenizer, "--append-eod", workers=2), tenth),
        }
    )
    for suffix in (".bin", ".idx"):
        bench.check_same_bytes(f"one_text_document{suffix}", f"two_text_document{suffix}")
        bench.check_same_bytes(
            f"one_text_document{suffix}", next(root.glob(f"recipe/releases/*/train_*{suffix}"))
        )
    return rows


def unseen(bench: Bench) -> dict[str, Row]:
    """Memory on words that never come again, which would make a cache grow."""
    ours = bench.ours("out", bench.options.gpt2, "--append-eod")
    tenth = inputs.random_words(bench.folder / "tenth.jsonl", bench.tenth)
    whole = inputs.random_words(bench.folder / "whole.jsonl", 10 * bench.tenth)
    bench.warm_up(ours)
    return bench.take_turns({"tenth": (ours, tenth), "whole": (ours, whole)})
