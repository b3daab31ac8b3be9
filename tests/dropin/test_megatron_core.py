"""Megatron's own reader, in an environment of its own under build/."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.real_files import lines
from tests.support.references import library_ids
from tests.support.tokenizers import write_bpe, write_punkt, write_wide

pytestmark = [pytest.mark.megatron, pytest.mark.timeout(3600)]

ENVIRONMENT = Path(__file__).resolve().parents[2] / "build" / "megatron"
PACKAGES = ["torch==2.13.0", "megatron-core==0.16.1"]
READ = """
import json, sys
from megatron.core.datasets.indexed_dataset import IndexedDataset
for mmap in (True, False):
    data = IndexedDataset(sys.argv[1], mmap=mmap)
    bounds = data.document_indices.tolist()
    print(json.dumps([[data[n].tolist() for n in range(a, b)] for a, b in zip(bounds, bounds[1:])]))
"""


@pytest.fixture(scope="session")
def python():
    python, stamp = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "packages.json"
    if not stamp.is_file() or json.loads(stamp.read_text()) != PACKAGES:
        subprocess.run([sys.executable, "-m", "venv", "--clear", ENVIRONMENT], check=True)
        for package in PACKAGES:
            subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", package], check=True)
        stamp.write_text(json.dumps(PACKAGES))
    return python


@pytest.mark.parametrize("maker", [write_bpe, write_wide])
def test_megatron_core_reads_what_was_written_and_merged(
    python, preprocess, command, tmp_path, monkeypatch, maker
):
    documents = [["This is the first.", "It has two sentences."], ["And one with é."]]
    (tmp_path / "a.jsonl").write_bytes(lines(map(" ".join, documents)))
    write_punkt(tmp_path / "tokenizers/punkt_tab/english")
    monkeypatch.setenv("NLTK_DATA", str(tmp_path))
    folder = maker(tmp_path / "tokenizer")
    preprocess("--input", tmp_path / "a.jsonl", "--tokenizer", folder, "--split-sentences", "--append-eod")
    pair = tmp_path / "out/x_text_sentence"
    command("merge", "--input", pair, pair, "--output-prefix", tmp_path / "twice")

    tokenizer = (folder / "tokenizer.json").read_bytes()
    expected = [
        [library_ids(tokenizer, text) for text in [*head, last + "<|endoftext|>"]]
        for *head, last in documents
    ]
    printed = subprocess.check_output([python, "-W", "ignore", "-c", READ, tmp_path / "twice"], text=True)
    assert [json.loads(line) for line in printed.splitlines()[-2:]] == [expected * 2] * 2
