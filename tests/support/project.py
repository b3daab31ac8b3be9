"""A user's folder: a recipe, its data and its store."""

from pathlib import Path

import pytest

import corpus_ops
from tests.support.corpus import cli, write_recipe
from tests.support.real_files import read_pair
from tests.support.servers import serve
from tests.support.tokenizers import bpe_json, byte_alphabet, write_bpe


class Project:
    def __init__(self, folder):
        self.folder, self.data, self.root = folder, folder / "data", folder / "store"
        self.tokenizer = write_bpe(folder / "tokenizer")
        self.data.mkdir()
        self.recipe()

    def recipe(self, name="corpus", url=None, **keys):
        """By default one source, `web`, and GPT-style tokens."""
        keys = {
            "sources": {"web": {"url": url or self.data}},
            "preprocess": {"tokenizer": self.tokenizer},
            **keys,
        }
        self.file = write_recipe(
            self.folder / f"{name}.yaml", **{k: v for k, v in keys.items() if v is not None}
        )
        return self.file

    def run(self, **options):
        return corpus_ops.run(self.file, **{"root": self.root, **options})

    def cli(self, *arguments, **options):
        return cli("run", self.file, "--root", self.root, *arguments, **options)


def decoded(prefix):
    """The texts of a pair made with `write_bpe`'s tokenizer, by way of neither the product nor its library."""
    letters = {letter: byte for byte, letter in enumerate(byte_alphabet())}
    pieces = {number: token for token, number in bpe_json()["model"]["vocab"].items()}
    eod = bpe_json()["added_tokens"][-1]["id"]
    texts = []
    for (tokens,) in read_pair(prefix):
        assert tokens[-1] == eod
        texts.append(bytes(letters[letter] for token in tokens[:-1] for letter in pieces[token]).decode())
    return texts


def trained_on(release, split="train"):
    return decoded(Path(release, f"{split}_text_document"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def served(project):
    """The project's data on loopback."""
    with serve(project.data) as server:
        yield server
