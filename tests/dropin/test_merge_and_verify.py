import pytest

from corpus_ops.errors import DataError, RecipeError
from tests.support.real_files import lines, read_pair
from tests.support.tokenizers import write_wide


@pytest.fixture
def make(command, tmp_path, bpe):
    def run(name, texts, *flags, tokenizer=bpe):
        (tmp_path / "in.jsonl").write_bytes(lines(texts))
        files = ("--input", tmp_path / "in.jsonl", "--output-prefix", tmp_path / name)
        command("preprocess", *files, "--tokenizer", tokenizer, *flags)
        return tmp_path / f"{name}_text_document"

    return run


def content(prefix):
    return [prefix.with_suffix(suffix).read_bytes() for suffix in (".bin", ".idx")]


def test_merging_prefixes_equals_one_pass(command, make, tmp_path):
    b, a, c = make("b", ["one", "two"]), make("a", ["three"]), make("c", ["four"])
    command("merge", "--input", b, a, f"{c}.bin", f"{c}.idx", "--output-prefix", tmp_path / "new/all")
    assert content(tmp_path / "new/all") == content(make("whole", ["one", "two", "three", "four"]))


def test_a_folder_is_merged_in_megatrons_order_and_without_an_earlier_output(command, make, tmp_path):
    for name in ("2", "10"):
        make(f"parts/{name}", [name])
    for _ in range(2):
        said = command("merge", "--input", tmp_path / "parts", "--output-prefix", tmp_path / "parts/all")
        assert read_pair(tmp_path / "parts/all") == [[list(b"10")], [list(b"2")]]
        assert "10 before 2" in said.err


def test_merge_refuses_and_writes_nothing(command, make, tmp_path):
    narrow, wide = make("p/a", ["a"]), make("p/b", ["b"], tokenizer=write_wide(tmp_path / "wide"))
    out = ("--output-prefix", tmp_path / "out/all")
    with pytest.raises(DataError, match=r"int32.*uint16"):
        command("merge", "--input", narrow, wide, *out)
    wide.with_suffix(".idx").unlink()
    with pytest.raises(DataError, match=r"b_text_document\.idx does not exist"):
        command("merge", "--input", tmp_path / "p", *out)
    with pytest.raises(DataError, match="holds no"):
        command("merge", "--input", tmp_path / "wide", *out)
    with pytest.raises(RecipeError, match="both an input and the output"):
        command("merge", "--input", narrow, "--output-prefix", narrow)
    with pytest.raises(RecipeError, match="order"):
        command("merge", "--input", narrow, narrow, "--input", narrow, *out)
    assert not list(tmp_path.glob("out/*"))


def test_verify_checks_more_when_it_has_the_tokenizer(command, make, bpe):
    ended, bare = make("ended", ["a", "b"], "--append-eod"), make("bare", ["a", "b"])
    assert "OK (structure, ids, EOD); 2 documents" in command("verify", ended, "--tokenizer", bpe).out
    assert "OK (structure, ids)" in command("verify", bare, "--tokenizer", bpe, "--no-eod").out
    with pytest.raises(DataError, match="EOD"):
        command("verify", bare, "--tokenizer", bpe)
    ended.with_suffix(".bin").write_bytes(b"a\0")
    with pytest.raises(DataError, match=r"ended_text_document\.bin"):
        command("verify", ended)


def test_verify_checks_a_release_against_its_digests(command, tmp_path, bpe):
    (tmp_path / "a.jsonl").write_bytes(lines(["some text"]))
    (tmp_path / "r.yaml").write_text(f"sources: {{a: {{url: a.jsonl}}}}\npreprocess: {{tokenizer: {bpe}}}")
    command("run", tmp_path / "r.yaml", "--root", tmp_path / "store")
    (release,) = tmp_path.glob("store/r/releases/*")
    assert release.name in command("verify", tmp_path / "store/r").out
    tokens = release / "train_text_document.bin"
    flipped = bytes([tokens.read_bytes()[0] ^ 1]) + tokens.read_bytes()[1:]
    tokens.unlink()
    tokens.write_bytes(flipped)
    with pytest.raises(DataError, match=r"train_text_document\.bin"):
        command("verify", release)
