"""Dedup against datatrove and datasketch, and dedup with the shuffle on 200,000 and 2 million documents.

    python -m benchmarks.dedup CORPUS.jsonl.zst [--update-docs]

It needs about 10 GB of disk.
"""

import json
import math
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import ftfy

from benchmarks import dedup_report
from benchmarks.corpus import first, read_texts, size_of, write_texts
from benchmarks.dedup_report import BUDGET, Figures, Peers, Run, StageCost
from benchmarks.harness import (
    BUILD,
    CORPUS_OPS,
    PEER_SCRIPTS,
    arguments,
    environment,
    measure,
    receipts,
    show,
)
from corpus_ops.text import minhash, normalize

PEERS = ["datatrove==0.10.1", "datasketch==1.5.9", "nltk", "orjson", "regex", "spacy", "tokenizers"]
PEERS += ["xxhash<4", "zstandard"]

_SAMPLE = 20_000_000
_SLOW_SAMPLE = 1_000_000
_SIZES, _TINY_SIZES = (200_000, 2_000_000), (200, 400)
_DOCUMENTS_PER_FILE = 100_000
_PASSAGES, _PASSAGE = 10, 128


def main() -> None:
    options = arguments(__doc__).parse_args()
    texts = list(read_texts(options.corpus))
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        figures = _measure_all(texts, Path(folder), options.repeats, options.tiny)
    show(options, "dedup", dedup_report.tables(figures))
    show(options, "estimate", dedup_report.estimate(figures))


def _measure_all(texts: list[str], folder: Path, repeats: int, tiny: bool) -> Figures:
    sample, slow_sample = first(texts, _SAMPLE), first(texts, _SLOW_SAMPLE)
    write_texts(folder / "sample" / "0.jsonl.zst", sample)
    peers = Peers(math.nan, math.nan, math.nan, math.nan)
    if not tiny:
        peers = _measure_peers(sample, slow_sample, folder)

    _say("corpus-ops on the same text")
    # The first of these runs may compile our modules, which the median leaves out.
    pipelines = [_run(folder, "sample", size_of(sample), ["dedup", "export"]) for _ in range(repeats)]
    pipelines.sort(key=lambda run: run.cpu)
    rates = {
        "words": _rate(sample, lambda part: minhash.signatures([t.encode() for t in part], "words", 13)),
        "chars": _rate(slow_sample, lambda part: minhash.signatures([t.encode() for t in part], "chars", 13)),
        "fix_text": _rate(slow_sample, lambda part: list(map(normalize.fix_text, part))),
        "ftfy": _rate(slow_sample, lambda part: list(map(ftfy.fix_text, part))),
    }

    runs = []
    for documents in _TINY_SIZES if tiny else _SIZES:
        _say(f"dedup and shuffle of {documents:,} documents")
        size = 0
        for number, part in enumerate(_files(texts, documents)):
            write_texts(folder / "many" / f"{number}.jsonl.zst", part)
            size += size_of(part)
        runs.append(_run(folder, "many", size, ["dedup", "shuffle", "export"]))
    return Figures(rates, pipelines[repeats // 2], peers, small=runs[0], large=runs[1])


def _measure_peers(sample: list[str], slow_sample: list[str], folder: Path) -> Peers:
    script = [environment("dedup", PEERS), PEER_SCRIPTS / "dedup.py"]
    _say("datatrove and datasketch")
    datatrove = measure([*script, "datatrove", folder / "sample", folder / "datatrove"])
    datasketch = measure([*script, "datasketch", write_texts(folder / "slow.jsonl", slow_sample)])
    printed = json.loads(datatrove.output)
    return Peers(
        words=size_of(sample) / printed["seconds"],
        chars=size_of(slow_sample) / json.loads(datasketch.output)["seconds"],
        pipeline=size_of(sample) / datatrove.cpu,
        removed=printed["removed"],
    )


def _files(texts: list[str], documents: int) -> Iterator[list[str]]:
    """Documents of ten random passages. A tenth are copies and a quarter near-copies, also across files."""
    rng = random.Random(0)
    whole = "".join(text for text in texts if text.isascii())
    per_file = min(documents, _DOCUMENTS_PER_FILE)
    originals: list[str] = []
    for _ in range(documents // per_file):
        originals = originals[-per_file:]
        part = []
        for number in range(per_file):
            if number % 20 < 13:
                starts = [int(rng.random() * (len(whole) - _PASSAGE)) for _ in range(_PASSAGES)]
                originals.append("".join(whole[start : start + _PASSAGE] for start in starts))
                part.append(originals[-1])
            elif number % 20 < 15:
                part.append(rng.choice(originals))
            else:
                part.append(f"{rng.choice(originals)} see also page {number}")
        yield part


def _run(folder: Path, source: str, size: int, features: list[str]) -> Run:
    recipe, root = folder / "bench.yaml", folder / "root"
    recipe.write_text(json.dumps({"sources": {"text": {"url": source}}, **{name: {} for name in features}}))
    found = measure(
        [CORPUS_OPS, "run", recipe, "--root", root, f"--memory={BUDGET // 10**6}MB", "--workers=1"]
    )
    costs = {}
    for stage in (root / "_store" / "receipts").iterdir():
        units = receipts(root, stage.name)
        costs[stage.name] = StageCost(
            units=len(units),
            cpu=sum(unit["cpu_seconds"] for unit in units),
            memory=max(unit["peak_memory"] for unit in units),
            disk=sum(file["size"] for unit in units for file in unit["files"].values()),
        )
    counts = receipts(root, "resolve")[0]["counts"]
    shutil.rmtree(root)
    return Run(counts["read"], counts["read"] - counts["written"], size, found.cpu, found.wall, costs)


def _rate(texts: list[str], work: Callable[[list[str]], object]) -> float:
    """Bytes of text per CPU-second, as the median of three."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        work(texts)
        seconds.append(time.process_time() - start)
    return size_of(texts) / statistics.median(seconds)


def _say(what: str) -> None:
    print(f"measuring {what}", file=sys.stderr)


if __name__ == "__main__":
    main()
