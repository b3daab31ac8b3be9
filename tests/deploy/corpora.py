"""The Pile and RedPajama in small, and recipes that point the built-in DAGs at them."""

import json
import random
import shutil
import string

import yaml
import zstandard

from tests.conftest import SHARED
from tests.support.tokenizers import write_bpe, write_punkt, write_vocab

SOURCES = ("wikipedia", "arxiv", "stackexchange", "github", "c4", "common_crawl")


def write_corpora(site):
    """Fills the folder, with the real samples if there are any. Returns each recipe's `preprocess`."""
    if SHARED.is_dir():
        for name in ("pile", "redpajama"):
            shutil.copytree(SHARED / name, site / name)
        vocab = SHARED / "tokenizers" / "bert-large-uncased-vocab.txt"
        bpe, punkt = SHARED / "tokenizers" / "20B_tokenizer.json", SHARED / "nltk_data"
    else:
        _make_up(site)
        vocab, bpe, punkt = (
            write_vocab(site / "vocab.txt"),
            write_bpe(site / "bpe"),
            write_punkt(site / "punkt"),
        )
    return {
        "pile_bert": {"tokenizer": str(vocab), "punkt": str(punkt)},
        "slimpajama": {"tokenizer": str(bpe)},
    }


def write_recipes(folder, site, url, preprocess):
    def files(source):
        paths = sorted(path for path in (site / "redpajama" / source).rglob("*") if path.is_file())
        return [f"{url}/{path.relative_to(site)}" for path in paths]

    sources = {
        "pile_bert": {"pile": {"url": f"{url}/pile/train/{{00..29}}.jsonl.zst"}},
        "slimpajama": {source: {"url": files(source), "include": None} for source in SOURCES},
    }
    for name in sources:
        recipe = {"extends": name, "sources": sources[name], "preprocess": preprocess[name]}
        recipe["description"] = f"{name} on loopback"
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))


def _make_up(site):
    chance = random.Random(6)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(2000)]

    def rows(count):
        texts = (
            " ".join(f"The {' '.join(chance.choices(words, k=12))}." for _ in range(8)) for _ in range(count)
        )
        return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()

    (site / "pile" / "train").mkdir(parents=True)
    for number in range(30):
        (site / "pile" / "train" / f"{number:02}.jsonl.zst").write_bytes(zstandard.compress(rows(25)))
    everywhere = rows(5)
    for source in SOURCES:
        (site / "redpajama" / source).mkdir(parents=True)
        (site / "redpajama" / source / "part.jsonl").write_bytes(rows(300) + everywhere)
