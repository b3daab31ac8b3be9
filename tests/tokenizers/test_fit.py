"""The stops for special tokens that are spelled out in a source, and for unknown tokens."""

import random

import numpy as np
import pyarrow as pa
import pytest

from corpus_ops.errors import CorpusError
from corpus_ops.tokenizers.census import CensusTaker
from corpus_ops.tokenizers.encoded import Encoded, EncodedDocument
from corpus_ops.tokenizers.tokenizer import load_tokenizer
from tests.support.real_files import lines, read_pair
from tests.support.saved_tokenizers import GPT2, config, decoder, token
from tests.support.tokenizers import (
    EOD,
    bpe_with,
    from_hub,
    write_files,
    write_merges,
    write_sentencepiece,
    write_vocab,
)

END = bpe_with()["added_tokens"][0]["id"]
TURN = END + 1
SHUFFLES = pytest.mark.parametrize("shuffle", [None, {}])


def recipe(project, texts, preprocess=None, **sections):
    """`texts` are by source."""
    for name, own in texts.items():
        (project.data / f"{name}.jsonl").write_bytes(lines(own))
    tokenizer = write_files(
        project.folder / "chat", tokenizer=bpe_with("<|im_end|>"), tokenizer_config={"eos_token": EOD}
    )
    sources = {name: {"url": project.data / f"{name}.jsonl"} for name in texts}
    project.recipe(sources=sources, preprocess=preprocess or {"tokenizer": tokenizer}, **sections)


def documents(release):
    return sorted(sequence for (sequence,) in read_pair(f"{release}/train_text_document"))


@SHUFFLES
def test_rendered_chats_stop_until_their_source_says_what_the_marks_are(project, shuffle):
    texts = {"web": ["x", "y<|im_end|>", "z"], "chat": ["a<|im_end|>b", "c<|im_end|>", "d"]}
    recipe(project, texts, shuffle=shuffle)
    with pytest.raises(CorpusError, match=r"<\|im_end\|>.*2 of 3.*Set sources.chat.special_tokens") as stop:
        project.run()
    assert "web" not in str(stop.value)

    as_text = project.run(set=["sources.chat.special_tokens=text"])
    assert "preprocess" not in as_text.built
    assert [*b"c<|im_end|>", END] in documents(as_text.release)

    matched = project.run(set=["sources.chat.special_tokens=match"])
    assert matched.built["preprocess"] == 1
    chats = [[97, TURN, 98], [99, TURN], [100]]
    pages = [list(text.encode()) for text in texts["web"]]
    assert documents(matched.release) == [[*ids, END] for ids in chats + pages]


def test_a_source_may_keep_as_text_what_the_recipe_matches(project):
    recipe(project, {"a": ["a<|im_end|>"], "b": ["b<|im_end|>"]}, mix={"shares": {"a": 1, "b": 1}})
    release = project.run(set=["preprocess.special_tokens=match", "sources.b.special_tokens=text"]).release
    assert read_pair(f"{release}/train_a_text_document") == [[[97, TURN, END]]]
    assert read_pair(f"{release}/train_b_text_document") == [[[*b"b<|im_end|>", END]]]


def test_a_matched_bos_or_eod_at_its_place_is_written_once(project):
    recipe(project, {"s": [f"a{EOD}", f"b{EOD}{EOD}\n", f"c{EOD}d", f"{EOD}e ", EOD]})
    with pytest.raises(CorpusError, match=r"sources\.s\.special_tokens"):
        project.run()
    write_files(project.folder / "chat", tokenizer_config={"eos_token": EOD, "bos_token": EOD})
    release = project.run(set=["sources.s.special_tokens=match", "preprocess.prepend_bos=true"]).release
    assert documents(release) == [[END, *ids, END] for ids in ([97], [98], [99, END, 100], [101, 32])]


@SHUFFLES
def test_unknown_tokens_are_limited_by_source_and_a_new_limit_builds_nothing(project, shuffle):
    vocab = write_vocab(project.folder / "vocab.txt")
    texts = {"english": ["the " * 500], "chinese": ["人生 one two", "word"]}
    recipe(project, texts, {"tokenizer": vocab}, shuffle=shuffle)
    with pytest.raises(CorpusError, match=r"source chinese: 2 of 5 tokens.*preprocess.max_unknown to 0.4 or"):
        project.run()
    assert "preprocess" not in project.run(set=["preprocess.max_unknown=0.4"]).built
    with pytest.raises(CorpusError, match="source chinese"):
        project.run(set=["preprocess.max_unknown=0.39"])


def test_one_unknown_token_for_a_whole_text_does_not_hide_its_loss(project):
    from_hub("google-t5/t5-small")
    texts = ["The ferry leaves the harbour at nine. " * 20, "今天天气很好我们一起去公园散步吧" * 20]
    recipe(project, {"web": texts}, preprocess={"tokenizer": "google-t5/t5-small"})
    with pytest.raises(CorpusError, match="no piece for much of source web"):
        project.run()


def test_a_source_that_a_mix_leaves_out_stops_nothing(project):
    recipe(project, {"a": ["a"], "b": [f"b{EOD}"]}, mix={"shares": {"a": 1, "b": 0}})
    assert read_pair(f"{project.run().release}/train_a_text_document") == [[[97, END]]]


def test_a_shuffled_source_stops_before_all_of_it_is_tokenized(project):
    recipe(project, {"s": [f"{'x' * 300} {n}{EOD}" for n in range(20_000)]}, shuffle={})
    with pytest.raises(CorpusError, match=r"of 1?\d,\d\d\d documents counted.*sources.s.special_tokens"):
        project.run()


def test_each_kind_of_tokenizer_knows_its_unknown_token(tmp_path):
    def unknown_id(path):
        return load_tokenizer(str(path), need_eod=False).hints.unknown_id

    byte_level = bpe_with()
    byte_level["model"]["unk_token"] = EOD
    unigram = {"model": {"type": "Unigram", "unk_id": 1, "vocab": [["a", -1.0], ["<unk>", 0.0]]}}
    assert unknown_id(write_files(tmp_path / "gpt2", tokenizer=byte_level)) is None
    assert unknown_id(write_files(tmp_path / "t5", tokenizer=unigram)) == 1
    assert unknown_id(write_sentencepiece(tmp_path / "a.model", byte_fallback=False)) == 0


def test_special_tokens_that_only_the_settings_name_are_looked_for(tmp_path):
    folder = write_merges(tmp_path, **config(GPT2, decoder(token("<|im_start|>", True))))
    assert "<|im_start|>" in load_tokenizer(str(folder), need_eod=True).hints.specials


def test_the_search_finds_a_token_exactly_when_the_text_holds_one():
    dice = random.Random(3)
    for _ in range(300):
        tokens = ["".join(dice.choices("<|[.a", k=dice.randint(1, 4))) for _ in range(dice.randint(0, 6))]
        text = "".join(dice.choices("<|[.ab", k=12))
        found = CensusTaker(tokens, None, []).special_in(text)
        assert bool(found) == any(each in text for each in tokens)
        assert not found or (found in tokens and found in text)


def test_the_census_of_an_arrow_column_counts_the_texts_that_hold_a_token():
    dice = random.Random(4)
    letters = "<|[.a \n\t\0\\#&~-^$(é▁😀"
    document = EncodedDocument(np.array([7], np.uint16), np.array([1], np.int32))
    for _ in range(200):
        tokens = ["".join(dice.choices(letters, k=dice.randint(1, 6))) for _ in range(dice.randint(0, 4))]
        parts = [*letters, *tokens, *(each[:-1] for each in tokens)]
        texts = ["".join(dice.choices(parts, k=6)) for _ in range(8)]
        encoded = Encoded.of([None] + [document] * 7, "uint16")
        taker = CensusTaker(tokens, None, [])
        census = taker.take(pa.array(texts, pa.large_string()), encoded, np.zeros(8, np.intp))[0]
        spelled = [text for text in texts[1:] if any(each in text for each in tokens)]
        assert (census.documents, census.spelled) == (7, len(spelled))
        assert not spelled or (census.example in tokens and census.example in spelled[0])
