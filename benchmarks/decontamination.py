"""Decontamination beside datatrove's, and with an index of 10 million n-grams.

python -m benchmarks.decontamination CORPUS.jsonl.zst [--update-docs]
"""

import json
import random
import re
import shutil
import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from benchmarks.harness import BUILD, CORPUS_OPS, arguments, environment, measure, show
from benchmarks.tokenizing.inputs import Corpus

PEER = ["datatrove==0.10.1", "orjson", "regex", "spacy", "tokenizers", "xxhash<4", "zstandard"]

_PEER_BYTES = 3_000_000
_WORDS = 62  # in an item, which so has 50 n-grams
_SMALL, _LARGE, _PLANTED = 2_000, 200_000, 20


def main() -> None:
    options = arguments(__doc__).parse_args()
    texts = list(Corpus(options.corpus, 0).texts())
    python = environment("decontamination", PEER)
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        tables = _measure_all(texts, python, Path(folder), options.repeats)
    show(options, "decontamination", tables)


def _measure_all(texts: list[str], python: Path, folder: Path, repeats: int) -> str:
    rng = random.Random(0)
    sample = texts[:: max(1, _size(texts) // _PEER_BYTES)]
    words = sorted({word for text in sample for word in re.findall(r"\b[a-z]{3,12}\b", text)})
    items = [" ".join(rng.choices(words, k=_WORDS)) for _ in range(_LARGE)]
    planted = [f"Here is one. {item}. That was it." for item in items[:_PLANTED]]
    files = {"sample": sample + planted, "corpus": texts + planted, "small": items[:_SMALL], "large": items}
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_bytes(b"".join(orjson.dumps({"text": row}) + b"\n" for row in rows))

    def peer() -> dict[str, Any]:
        script = Path(__file__).with_name("decontamination_peer.py")
        inputs = (folder / name for name in ("small.jsonl", "sample.jsonl", "peer"))
        return json.loads(measure([python, script, *inputs]).output)

    # They take turns, so that a slow spell of the machine falls on them all.
    turns = [(peer(), _run(folder, "small", 1), _run(folder, "large", 1)) for _ in range(repeats)]
    theirs, small, large = (
        {key: statistics.median(run[key] for run in own) for key in own[0]}
        for own in zip(*turns, strict=True)
    )
    rows = [
        ("datatrove 0.10.1", _SMALL, _size(files["sample"]), theirs),
        ("corpus-ops", _SMALL, _size(files["corpus"]), small),
        ("corpus-ops", _LARGE, _size(files["corpus"]), large),
    ]
    lines = [
        "| Tool | N-grams in the index | Text, MB | CPU, s | MB per CPU-second | Times datatrove | Dropped |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for tool, count, size, run in rows:
        speed = size / run["seconds"]
        lines.append(
            f"| {tool} | {count * (_WORDS - 12):,} | {size / 1e6:.0f} | {run['seconds']:.1f} | {speed / 1e6:.3g} "
            f"| {speed * theirs['seconds'] / rows[0][2]:.0f} | {run['dropped']:.0f} of {_PLANTED} planted |"
        )
    with_four = _run(folder, "large", 4)["memory"] - _run(folder, "small", 4)["memory"]
    return "\n".join(lines) + (
        f"\n\nTurns, of which these are the medians: {repeats}."
        f"\nThe large index is {large['index'] / 1e6:.0f} MB. Beside the small one, it raises a job's peak "
        f"by {(large['memory'] - small['memory']) / 1e6:.0f} MB with one worker,\nand by {with_four / 1e6:.0f} MB "
        f"with four. Building it takes {large['index_seconds']:.1f} s of CPU and {large['index_memory'] / 1e6:.0f} MB."
    )


def _run(folder: Path, items: str, workers: int) -> dict[str, float]:
    """A whole run. The figures are those in its jobs' receipts."""
    shutil.rmtree(store := folder / "store", ignore_errors=True)
    recipe = {
        "sources": {"corpus": {"url": "corpus.jsonl"}},
        "decontaminate": {"against": {"items": {"url": f"{items}.jsonl"}}},
        "export": {},
    }
    (path := folder / "bench.yaml").write_text(json.dumps(recipe))
    measure([CORPUS_OPS, "run", path, "--root", store, "--workers", str(workers), "--memory", "2GB"])
    index, search = (
        json.loads(next(store.glob(f"_store/receipts/{stage}/*.json")).read_text())
        for stage in ("benchmarks", "decontaminate")
    )
    return {
        "seconds": search["cpu_seconds"],
        "dropped": search["counts"]["dropped"]["contaminated"],
        "memory": search["peak_memory"],
        "index": sum(file["size"] for file in index["files"].values()),
        "index_seconds": index["cpu_seconds"],
        "index_memory": index["peak_memory"],
    }


def _size(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) for text in texts)


if __name__ == "__main__":
    main()
