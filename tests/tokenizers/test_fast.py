"""The fast engine gives the ids of `tokenizers`, and of BERT's rules as written out in `references`."""

import dataclasses
import json
import math
import random
import sys
import unicodedata
from itertools import chain, pairwise, product

import numpy as np
import pyarrow as pa
import pytest

from corpus_ops.text.compile_cache import cache_folder
from corpus_ops.text.jit import announcing
from corpus_ops.text.punkt import load_punkt
from corpus_ops.tokenizers.encoder import _WORTH_IT, Encoder
from corpus_ops.tokenizers.engines.fast import engine
from corpus_ops.tokenizers.loading.pipelines import QWEN_PATTERN
from corpus_ops.tokenizers.tokenizer import load_tokenizer
from tests.support.corpus import cli
from tests.support.real_files import lines
from tests.support.references import bert_ids, library_ids, sample_texts
from tests.support.tokenizers import (
    EOD,
    WORDS,
    bpe_json,
    byte_alphabet,
    write_bpe,
    write_punkt,
    write_vocab,
    write_wide,
)

pytestmark = pytest.mark.token_ids

ASCII = [
    *WORDS[:6],
    *"       \n\n\t\r\x0b\x0c\x1c\0\x7f.,!-'@[`{/:1279AZazsSdm",
    *["'s", "'T", "'re", "'VE", "'ll", "'l", "'r", "\r\n", "12345", "   ", "-" * 17, "internationalization"],
    *[EOD, "<|", "<a>", "<a>b", "a>", "[SEP]"],
]
PARTS = [
    *ASCII,
    *"éßſΣσя中。٣²Ⅷİ≠한😀\u0301\u0323\u200b\ue000\xa0\x85\u2028\u3000\ufffd\U00011b00",
    "привет" * 2,
]
STYLES = ["gpt2", "neox", "llama3", "qwen"]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def random_texts(seed, count=400):
    dice = random.Random(seed)
    return ["".join(dice.choices(dice.choice([ASCII, PARTS]), k=dice.randint(0, 40))) for _ in range(count)]


def added(content, **flags):
    unset = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"content": content, **unset, **flags}


def tokenizer_json(style, seed=0, more=()):
    """Its merges pay no heed to words, so that a word that ends in the wrong place gives other ids."""
    dice, alphabet, found = random.Random(seed), byte_alphabet(), bpe_json()
    neighbours = [alphabet[byte] for byte in b"a1! \n'"]
    merges = dict.fromkeys([*product(neighbours, alphabet), *product(alphabet, neighbours)])
    known = {*alphabet, *map("".join, merges)}
    for text in random_texts(seed, 60):
        symbols = [alphabet[byte] for byte in text.encode()]
        for _ in range(len(symbols) * 2 // 3):
            at = dice.randrange(len(symbols) - 1)
            merges[symbols[at], symbols[at + 1]] = None
            symbols[at : at + 2] = ["".join(symbols[at : at + 2])]
            known.add(symbols[at])
    merges = dice.sample(list(merges), len(merges))
    vocab = {word: n for n, word in enumerate(sorted(known | {"internationalization"}))}
    tokens = [added(EOD, special=True), *more]
    if style == "neox":
        tokens += [added(" " * size, normalized=True) for size in (2, 3, 5)]
    if style in ("neox", "qwen"):
        found["normalizer"] = {"type": "NFC"}
    if style in ("llama3", "qwen"):
        pattern = {"Regex": LLAMA3 if style == "llama3" else QWEN_PATTERN}
        split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
        steps = [split, {**found["pre_tokenizer"], "use_regex": False}]
        found["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    ids = dict(vocab)
    found["added_tokens"] = [{"id": ids.setdefault(t["content"], len(ids)), **t} for t in tokens]
    found["model"] |= {"vocab": vocab, "merges": merges, "ignore_merges": style == "llama3"}
    return found


@pytest.fixture
def load(tmp_path):
    def load(found, **settings):
        (tmp_path / "made.json").write_text(json.dumps(found))
        return load_tokenizer(str(tmp_path / "made.json"), need_eod=False, **settings)

    return load


class Watched:
    """An encoder that expects a great deal, and notes the texts that its kernels leave to the reference."""

    def __init__(self, spec, **settings):
        self.encoder = Encoder(spec, **{"append_eod": False, "keep_empty": True, **settings})
        self.encoder.expect(math.inf, workers=1, memory=1 << 30, say=print)
        self.left = []
        if self.encoder._fast:
            self.reference, self.encoder._fast._reference = self.encoder._fast._reference, self

    def encode(self, documents):
        documents = list(documents)
        self.left += chain(*documents)
        return self.reference.encode(documents)

    def ids(self, texts):
        assert self.encoder._fast
        return ids_of(self.encoder, texts)


def ids_of(encoder, texts):
    encoded = encoder.encode(texts)
    tokens = encoded.tokens.tolist()
    return [tokens[start:stop] for start, stop in pairwise([0, *np.cumsum(encoded.sizes).tolist()])]


def plain_ids(spec, texts):
    return ids_of(Encoder(spec, append_eod=False, keep_empty=True), texts)


@pytest.mark.parametrize("style", STYLES)
def test_random_texts_get_the_librarys_ids_when_new_and_when_remembered(load, style):
    spec, texts = load(tokenizer_json(style, 1), special_tokens="match"), random_texts(2, 1500)
    fast, wanted = Watched(spec), [library_ids(spec.content, text) for text in texts]
    assert fast.ids(texts) == wanted
    assert len(fast.left) < len(texts) * 0.5
    assert fast.ids(pa.array(texts, pa.large_string())[5:]) == wanted[5:]
    assert [fast.ids([text])[0] for text in texts[:100]] == wanted[:100]


@pytest.mark.parametrize("style", STYLES)
def test_every_short_text_of_each_kind_of_byte_is_cut_as_the_library_cuts_it(load, style):
    spec, texts = load(tokenizer_json(style)), list(map("".join, product("a1! \t\n'é", repeat=5)))
    texts += map("".join, zip(*(texts[start::17] for start in range(17)), strict=False))  # past one window
    assert Watched(spec).ids(texts) == plain_ids(spec, texts)


@pytest.mark.parametrize("seed", range(12))
def test_added_tokens_that_overlap_or_strip_get_the_librarys_ids(load, seed):
    dice = random.Random(seed)
    flags = ["single_word", "lstrip", "rstrip", *["normalized", "special"] * 3]
    more = [
        added(word, **{flag: True for flag in flags if dice.random() < 0.15})
        for word in dice.sample(["<a>", "<a>b", "a>", "<|", "@", "\r\n", "中", "the", "'s", "5 "], 4)
    ]
    spec = load(tokenizer_json(STYLES[seed % 4], seed, more), special_tokens=["text", "match"][seed % 3 == 0])
    fast, texts = Watched(spec), [text[:40] for text in random_texts(seed, 600)]
    assert fast.ids(texts) == plain_ids(spec, texts)
    assert len(fast.left) < len(texts) * 0.8


def test_text_that_nfc_would_change_is_left_to_the_library_and_other_marks_are_not(load):
    spec, dice = load(tokenizer_json("neox")), random.Random(4)
    letters = [chr(code) for code in range(0x12000) if unicodedata.category(chr(code)) not in ("Cs", "Cn")]
    marks = [letter for letter in letters if unicodedata.combining(letter)]
    apart = [form for letter in letters[::3] if (form := unicodedata.normalize("NFD", letter)) != letter]
    texts = [*apart, *("a" + "".join(dice.choices(marks, k=2)) for _ in range(2000))]
    fast = Watched(spec)
    assert fast.ids(["नमस्ते สวัสดีค่ะ é"]) and not fast.left
    assert fast.ids(texts) == [library_ids(spec.content, text) for text in texts]


@pytest.mark.parametrize("lowercase", [True, False])
def test_wordpiece_follows_berts_rules(tmp_path, lowercase):
    path = write_vocab(tmp_path / "vocab.txt")
    vocab = {word: n for n, word in enumerate(path.read_text(encoding="utf-8").splitlines())}
    texts = [*random_texts(5), *(letter * size for letter in "aé" for size in (200, 201)), "a\u200b" * 200]
    texts += ["a\U0001d16d\U0001d165", "ΑΣ ΑΣΑ"]
    fast = Watched(load_tokenizer(str(path), need_eod=False, lowercase=lowercase))
    assert fast.ids(texts) == [bert_ids(text, vocab, lowercase) for text in texts]
    assert all(lowercase and ("Σ" in text or "\U0001d165" in text) for text in fast.left)
    matching = load_tokenizer(str(path), need_eod=False, lowercase=lowercase, special_tokens="match")
    assert Watched(matching).ids(texts) == plain_ids(matching, texts)


def test_a_full_cache_and_very_long_words_change_no_id(load, monkeypatch):
    for name, size in {"_BUCKETS": 2, "_IDS": 4096, "_LETTERS": 4096, "_OUT": 9}.items():
        monkeypatch.setattr(engine, name, size)
    spec, dice = load(tokenizer_json("gpt2")), random.Random(6)
    long = ["x " + "".join(dice.choices("aszd", k=size)) for size in [*range(12, 35), 4094, 4095, 9000]]
    fast, texts = Watched(spec), [*long, *random_texts(6), *long]
    assert fast.ids(texts) == plain_ids(spec, texts)
    assert fast.left == long[-2:] * 2
    assert fast.ids([]) == []


@pytest.mark.parametrize(
    ("maker", "keep_newlines"), [(write_wide, False), (write_bpe, True), (write_vocab, False)]
)
def test_sentences_marks_and_counts_are_those_of_the_plain_encoder(tmp_path, maker, keep_newlines):
    spec = load_tokenizer(str(maker(tmp_path / "vocab.txt")), need_eod=True)
    punkt = load_punkt(write_punkt(tmp_path))
    settings = {"punkt": punkt, "append_eod": True, "keep_empty": False, "keep_newlines": keep_newlines}
    texts = [text.replace(",", ". ") for text in random_texts(7)]
    fast, plain = Watched(spec, **settings).encoder, Encoder(spec, **settings)
    assert fast._fast
    for given in (texts, pa.array(texts, pa.large_string()), []):
        np.testing.assert_equal(
            dataclasses.asdict(fast.encode(given)), dataclasses.asdict(plain.encode(given))
        )
    assert fast.encode(texts).unsplit
    assert fast.encode(texts).tokens.dtype == spec.facts.dtype


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("pre_tokenizer", {"add_prefix_space": True}),
        ("pre_tokenizer", {"use_regex": False}),
        ("normalizer", {"type": "NFKC"}),
        ("model", {"merges": [["e", "r"], ["i", "n"], ["e", "r"]]}),
        ("model", {"vocab": {**bpe_json()["model"]["vocab"], "中": 999}}),
    ],
)
def test_other_tokenizers_are_left_to_the_library(load, part, change):
    found = bpe_json()
    assert Watched(load(found)).encoder._fast
    found[part] = {**found.get(part, {}), **change}
    assert not Watched(load(found)).encoder._fast


def test_it_starts_once_enough_text_has_come_and_only_with_memory_to_spare(load):
    encoder = Encoder(load(bpe_json()), append_eod=False)
    for size, workers, memory in [(_WORTH_IT / 2, 1, 10**9), (1e9, 1, 250 * 10**6), (1e9, 64, 10**9)]:
        encoder.expect(size, workers=workers, memory=memory, say=print)
        assert not encoder._fast
    encoder.expect(_WORTH_IT / 2, workers=2, memory=10**9, say=print)
    assert encoder._fast


def test_nothing_is_left_to_compile_once_it_has_started(load, tmp_path):
    """Workers are forked after the start, and what they compiled would be kept by none of them."""
    texts, said = ["One is here. Two is", "中文。", ""], []
    for punkt in (None, load_punkt(write_punkt(tmp_path))):
        encoder = Watched(load(bpe_json()), punkt=punkt).encoder
        with announcing(said.append):
            for given in (texts, texts[:1], pa.array(texts, pa.large_string())[1:]):
                encoder.encode(given)
    assert not said


def test_without_a_place_for_compiled_code_it_says_so_and_goes_on(load, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr("corpus_ops.tokenizers.encoder.cache_folder", cache_folder.__wrapped__)
    encoder, said = Encoder(load(bpe_json()), append_eod=False), []
    encoder.expect(math.inf, workers=1, memory=10**9, say=said.append)
    assert "Set NUMBA_CACHE_DIR" in said[0]
    assert ids_of(encoder, ["ab"]) == [list(b"ab")]


@pytest.mark.parametrize(
    "name", ["20B_tokenizer.json", "gpt2-tiny-vocab.json", "bert-large-uncased-vocab.txt"]
)
def test_real_tokenizers_on_real_texts(shared, name):
    merges = shared / "tokenizers/gpt2-tiny-merges.txt"
    spec = load_tokenizer(str(shared / "tokenizers" / name), need_eod=False, merges=merges)
    fast, texts = Watched(spec), sample_texts(shared / "pile")
    assert fast.ids(texts) == plain_ids(spec, texts)
    assert len(fast.left) < len(texts) * 0.02


@pytest.mark.parametrize("step", [211, pytest.param(1, marks=pytest.mark.scale)])
@pytest.mark.parametrize("style", [*STYLES, "uncased", "cased"])
def test_every_code_point_among_every_kind_of_neighbour(load, tmp_path, style, step):
    letters = [chr(n) for n in range(sys.maxunicode + 1) if (n < 256 or not n % step) and n >> 11 != 27]
    known = [letter for letter in letters if unicodedata.category(letter) not in ("Cn", "Co", "Cc")]
    if style in STYLES:
        spec = load(tokenizer_json(style))
    else:
        words = dict.fromkeys(["[UNK]", *known, *(f"##{letter}" for letter in known)])
        (path := tmp_path / "vocab.txt").write_text("\n".join(filter(str.strip, words)), encoding="utf-8")
        spec = load_tokenizer(str(path), need_eod=False, lowercase=style == "uncased")
    fast, plain = Watched(spec), Encoder(spec, append_eod=False, keep_empty=True)
    assert fast.encoder._fast
    for first in range(0, len(letters), 4096):
        texts = [f"a{c}a 1{c}1!{c}! {c}{c}\n{c}\n'{c}a\t {c}" for c in letters[first : first + 4096]]
        ours, theirs = fast.encoder.encode(texts), plain.encode(texts)
        if not (np.array_equal(ours.tokens, theirs.tokens) and np.array_equal(ours.sizes, theirs.sizes)):
            pairs = zip(texts, fast.ids(texts), ids_of(plain, texts), strict=True)
            pytest.fail(f"other ids for {[ascii(text[1]) for text, a, b in pairs if a != b][:20]}")
    assert len({text[1] for text in fast.left} & {*known}) < len(known) * 0.02


def test_a_recipe_and_preprocess_write_the_same_pair_with_it_as_without(project, monkeypatch):
    (project.data / "a.jsonl").write_bytes(lines([f"a{text}" for text in random_texts(8)]))
    calls, encode = [], engine.Fast.encode
    monkeypatch.setattr(engine.Fast, "encode", lambda *given: calls.append(1) or encode(*given))
    flags = ["--input", project.data, "--tokenizer", project.tokenizer, "--append-eod", "--workers=1"]
    for name, worth_it in (("plain", math.inf), ("fast", 1)):
        assert not calls
        monkeypatch.setattr("corpus_ops.tokenizers.encoder._WORTH_IT", worth_it)
        monkeypatch.setattr("corpus_ops.features.preprocess.work._loaded", {})
        cli("run", project.file, "--root", project.folder / name)
        cli("preprocess", *flags, "--output-prefix", project.folder / name)
    assert len(calls) == 4  # Each command tries the engine on no text first.
    for end in ("bin", "idx"):
        files = [
            *project.folder.glob(f"*_document.{end}"),
            *project.folder.glob(f"*/*/releases/*/train*.{end}"),
        ]
        assert (len(files), len({file.read_bytes() for file in files})) == (4, 1)


@pytest.mark.parametrize(("worth_it", "is_used"), [(60_000, True), (150_000, False)])
def test_text_that_is_stored_plain_counts_as_if_it_were_compressed(project, monkeypatch, worth_it, is_used):
    (project.data / "a.jsonl").write_bytes(lines(["Some words. " * 17_000]))
    calls = []
    monkeypatch.setattr(Encoder, "_speed_up", lambda *given: calls.append(1))
    monkeypatch.setattr("corpus_ops.tokenizers.encoder._WORTH_IT", worth_it)
    monkeypatch.setattr("corpus_ops.features.preprocess.work._loaded", {})
    project.run()
    assert bool(calls) == is_used


def test_forked_workers_write_the_librarys_ids_with_it(project, monkeypatch):
    texts = [f"a{text}" * 40 for text in random_texts(9, 4000)]
    (project.data / "a.jsonl").write_bytes(lines(texts))
    monkeypatch.setattr("corpus_ops.tokenizers.encoder._WORTH_IT", 1)
    flags = ["--input", project.data, "--tokenizer", project.tokenizer, "--workers=3"]
    cli("preprocess", *flags, "--output-prefix", project.folder / "out")
    wanted = plain_ids(load_tokenizer(str(project.tokenizer), need_eod=False), texts)
    assert np.fromfile(project.folder / "out_text_document.bin", np.uint16).tolist() == list(chain(*wanted))
