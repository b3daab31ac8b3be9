"""What each stage of the built-in `dclm` costs, measured by running that recipe on four small crawls.

pages  HTML, for extracting and cleaning
texts  real text of a page's length, for the other stages that read text
rows   millions of tiny pages that are dropped as often as a crawl's are, for the stages that see all documents
files  many files with a few pages each, for what every file costs

The model is a stand-in of the same kind, and the blocklist has one line. Nothing is downloaded but GPT-2's
tokenizer, which stands in for GPT-NeoX's.
"""

import gzip
import json
import random
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from benchmarks import crawl
from benchmarks.corpus import first, read_texts, write_texts
from benchmarks.harness import CORPUS_OPS, measure, receipts
from benchmarks.replaying import graph_of, replay
from corpus_ops.engine.graph import Graph, Unit

PAGE_TEXT = 5000  # bytes
CLEANED, DISTINCT = 0.2, 0.75  # the shares that `clean` and then `dedup` keep
BANDS = 14

_WHOLE_CORPUS = ("match", "resolve", "select", "provenance")
_WORDS = (
    "the of and to with that have be river town people water school history morning family market garden winter "
    "travel music story house built found known during between after before their every small large early which "
    "would there about world country children evening village mountain question answer because through together"
)


@dataclass(frozen=True)
class Cost:
    serial: float = 0  # CPU-seconds of a unit's main thread, if it sees all documents
    shared: float = 0  # CPU-seconds that are divided among cores
    size: float = 0  # bytes written
    files: float = 0

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.serial * times, self.shared * times, self.size * times, self.files * times)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.serial + other.serial,
            self.shared + other.shared,
            self.size + other.size,
            self.files + other.files,
        )


class Crawls:
    """Each method builds one of the crawls, and gives costs by stage."""

    def __init__(self, corpus: Path, folder: Path, tokenizer: str) -> None:
        self._corpus, self._folder, self._tokenizer = corpus, folder, tokenizer
        (folder / "blocklist").write_text("blocked.example\n")
        command: list[str | Path] = [CORPUS_OPS, "train-classifier", "--output", folder / "model.bin"]
        texts = first(read_texts(corpus), 1_000_000)
        for number, label in enumerate(("hq", "other")):
            command += ["--label", f"{label}={write_texts(folder / f'{label}.jsonl', texts[number::2])}"]
        measure([*command, "--buckets", "100000", "--epochs", "2"])

    def per_page(self, count: int, html_size: float) -> dict[str, Cost]:
        """Extracting is scaled to pages with this many bytes of HTML."""
        data = self._folder / "pages"
        texts = write_texts(self._folder / "pages.jsonl.zst", self._texts(count))
        count = crawl.write_crawl(texts, data, count)
        _write_rows(data / "1.warc.wet.gz", 100)  # So that the run has something to publish.
        graph, _ = self._run("pages", clean={"max_loss": 1})
        costs = {stage: _of_receipt(graph, stage) * (1 / count) for stage in ("decompress", "clean")}
        growth = html_size * count / len(gzip.decompress((data / "0.warc.gz").read_bytes()))
        costs["decompress"] = replace(costs["decompress"], shared=costs["decompress"].shared * growth)
        return costs

    def per_text(self, count: int) -> dict[str, Cost]:
        """For each document that a stage reads."""
        texts = self._texts(count)
        write_texts(self._folder / "texts" / "0.jsonl.zst", texts)
        steps = dict.fromkeys(["language", "gopher_quality", "gopher_repetition", "refinedweb", "urls"])
        graph, _ = self._run("texts", clean={"steps": steps, "min_chars": 1}, select=[{"where": "true"}])
        written = graph.require(graph.nodes["preprocess"]).counts.written
        costs = {}
        for stage in ("clean", "annotate_quality", "sign", "hash_lines", "match_lines", "cut_lines"):
            costs[stage] = _of_receipt(graph, stage) * (1 / len(texts))
        for stage in ("export", "preprocess"):
            costs[stage] = _of_receipt(graph, stage) * (1 / written)
        return costs

    def per_row(self, files: int, rows: int) -> dict[str, Cost]:
        """What each page adds when a crawl of this many files doubles. That of `match` is for one partition."""
        found = []
        for first_file in (0, files):
            for number in range(first_file, first_file + files):
                _write_rows(self._folder / "rows" / f"{number}.warc.wet.gz", rows)
            graph, _ = self._run("rows")
            found.append({stage: _replayed(graph, stage) for stage in _WHOLE_CORPUS})
        return _growth(found[0], found[1], files * rows)

    def per_file(self, count: int) -> dict[str, Cost]:
        """What `count` more files add. The stage `command` is all that no unit does: planning, checks, publishing."""
        found = []
        for name, files in (("few", 10), ("many", 10 + count)):
            for number in range(files):
                _write_rows(self._folder / name / f"{number}.warc.wet.gz", 200)
            graph, seconds = self._run(name)
            costs = {}
            for stage in graph.nodes:
                units = receipts(self._folder / f"{name}-store", stage)
                spent = sum(unit["cpu_seconds"] for unit in units)
                seconds -= spent
                costs[stage] = Cost(shared=spent, files=sum(len(unit["files"]) + 1 for unit in units))
            found.append({**costs, "command": Cost(serial=seconds)})
        return _growth(found[0], found[1], count)

    def _texts(self, count: int) -> list[str]:
        """Each paragraph is one line, as on the web."""
        texts: list[str] = []
        for text in read_texts(self._corpus):
            text = re.sub(r"(?<=\S)\n[ \t]*(?=\S)", " ", text)
            # Only a corpus without any long text, which is a tiny one, needs the short ones.
            starts = range(0, len(text) - PAGE_TEXT + 1, PAGE_TEXT) if count > 100 else [0]
            texts += [text[start : start + PAGE_TEXT] for start in starts]
            if len(texts) >= count:
                break
        return texts[:count]

    def _run(self, name: str, **changes: Any) -> tuple[Graph, float]:
        """Build the folder of this name. Returns what was built, and the CPU-seconds of the whole command."""
        recipe = {
            "extends": "dclm",
            "sources": {"crawl": {"url": name, "url_list": None, "base_url": None}},
            "annotate": {"quality": {"fasttext": "./model.bin"}},
            "preprocess": {"tokenizer": self._tokenizer},
            **changes,
            "clean": {"steps": {"urls": {"block": "./blocklist"}}, **changes.get("clean", {})},
        }
        path, root = self._folder / f"{name}.yaml", self._folder / f"{name}-store"
        path.write_text(json.dumps(recipe))
        command: list[str | Path] = [CORPUS_OPS, "run", path, "--root", root, "--workers", "1"]
        seconds = measure(command, {"CORPUS_OPS_SLOTS": "1"}).cpu
        return graph_of(root, name), seconds


def _growth(small: dict[str, Cost], large: dict[str, Cost], count: int) -> dict[str, Cost]:
    """By stage, the cost of each of the `count` things that the larger run has more. Fixed costs cancel out."""
    return {stage: (large[stage] + small[stage] * -1) * (1 / count) for stage in large}


def _of_receipt(graph: Graph, stage: str) -> Cost:
    """The first unit's work, without its start-up."""
    receipt = graph.require(graph.nodes[stage])
    size = sum(file.size for file in receipt.files.values())
    return Cost(shared=receipt.facts["busy_seconds"] or receipt.cpu_seconds, size=size)


def _replayed(graph: Graph, stage: str) -> Cost:
    """Build the unit again in this process, with workers. The first turn pays for the imports."""
    order = graph.work_order(Unit(stage, 0))
    assert order
    if stage == "match":
        order = replace(order, params=order.params.model_copy(update={"partitions": BANDS}))
    turns = []
    for _ in range(3):
        serial, whole = time.thread_time(), sum(psutil.Process().cpu_times()[:4])
        outputs = replay(graph.store, order, workers=2, memory=8 * 10**9)
        serial, whole = time.thread_time() - serial, sum(psutil.Process().cpu_times()[:4]) - whole
        turns.append(Cost(serial, max(whole - serial, 0), sum(file.size for file in outputs)))
    return min(turns, key=lambda cost: cost.serial)


def _write_rows(path: Path, count: int) -> None:
    """Pages of 60 words, of which some are copies and near-copies. The others are too short for `clean`."""
    rng = random.Random(str(path.name))
    words, records = _WORDS.split(), []
    texts: list[str] = []
    for _ in range(count):
        text = " ".join(rng.choices(words, k=12))
        if rng.random() < CLEANED:
            text = " ".join(rng.choices(words, k=60))
            if texts and rng.random() > DISTINCT:
                text = rng.choice(texts) + rng.choice(["", " again"])
            texts.append(text)
        url = f"https://www.site{int(rng.paretovariate(0.15))}.example/{rng.getrandbits(64):x}.html"
        records.append(
            f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Record-ID: <urn:uuid:{rng.getrandbits(128):x}>\r\n"
            f"WARC-Date: 2024-02-20T21:{rng.randrange(60):02}:{rng.randrange(60):02}Z\r\nWARC-Target-URI: {url}\r\n"
            f"Content-Type: text/plain\r\nContent-Length: {len(text) + 1}\r\n\r\n{text}.\r\n\r\n"
        )
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress("".join(records).encode(), 1))
