"""The Pile and RedPajama in small, and recipes that point the built-in DAGs at them."""

import shutil

import yaml

from tests.conftest import SHARED
from tests.support.corpora import write_redpajama
from tests.support.corpus import write_chunks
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
        write_chunks(site / "pile" / "train", 30, documents=25)
        write_redpajama(site / "redpajama")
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
