"""Large machines and clusters on paper: a few rates are measured here, and scaled to whole corpora.

python -m benchmarks.estimates CORPUS.jsonl.zst [--update-docs]
"""

import json
import math
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import crawl, dclm_estimate
from benchmarks.dclm_costs import Crawls
from benchmarks.dclm_estimate import DOWNLOAD, FILES, HTML_SIZE, NETWORK, PAGES, Costs
from benchmarks.harness import BUILD, CORPUS_OPS, arguments, measure, receipts, show, table
from benchmarks.tokenizing.inputs import head, whole
from corpus_ops import machine
from corpus_ops.engine.execute.attempt import Attempt
from corpus_ops.engine.execute.work import Params, WorkOrder
from corpus_ops.engine.store import open_store
from corpus_ops.notation import show_duration

_PILE = {"files": 30, "download": 335e9, "text": 900e9, "tokens": 500e9}
_REDPAJAMA = {"files": 2084, "download": 2.7e12, "text": 5.2e12, "tokens": 2.4e12}
_CRAWL = {"files": FILES, "download": DOWNLOAD, "pages": PAGES, "tokens": 400e9}


def main() -> None:
    options = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        corpus, folder = options.corpus, Path(name)
        text = _text_rate(corpus, folder, options.gpt2, 10_000 if options.tiny else 25_000_000)
        merge = _merge_rate(folder, 100_000 if options.tiny else 100_000_000)
        pages = _page_rate(corpus, folder, 20 if options.tiny else 300)
        crawls = Crawls(corpus, folder, options.gpt2)
        costs = Costs(
            crawls.per_page(20 if options.tiny else 1000, HTML_SIZE),
            crawls.per_text(20 if options.tiny else 15_000),
            crawls.per_row(1, 500) if options.tiny else crawls.per_row(36, 33_333),
            crawls.per_file(2 if options.tiny else 150),
            merge,
        )
    show(options, "dclm", dclm_estimate.estimate(costs))
    rates = (
        f"One core decompresses and tokenizes {text / 1e6:.0f} MB of text a second, or extracts and filters "
        f"{pages:.0f} pages. Merge's one thread\nthat hashes takes {merge / 1e6:,.0f} MB of tokens a second."
    )
    rows = []
    for title, sizes, machines, cores in (
        ("The Pile, 900 GB", _PILE, 1, 8),
        ("The Pile", _PILE, 1, 64),
        ("RedPajama, 5.2 TB", _REDPAJAMA, 10, 64),
        ("One crawl, 3 billion pages", _CRAWL, 10, 64),
    ):
        with mock.patch.multiple(
            machine, cores=lambda cores=cores: cores, memory=lambda cores=cores: cores * 4e9
        ):
            slots = int(machine.concurrency()) * machines
        cpu = sizes["pages"] / pages if "pages" in sizes else sizes["text"] / text
        idling = math.ceil(sizes["files"] / slots) * slots / sizes["files"]  # in the last round of files
        times = {
            "the network": sizes["download"] / NETWORK / machines,
            "the cores": cpu / (cores * machines) * idling,
            "merge's SHA-256": sizes["tokens"] / merge,
        }
        cells = [show_duration(round(seconds, -1)) for seconds in (*times.values(), sum(times.values()))]
        limit = max(times, key=times.__getitem__)
        rows.append([title, f"{machines} of {cores} cores", str(slots), *cells, limit])
    columns = ["Corpus", "Machines", "Slots", "Download", "Chunks' CPU", "Merge", "In all", "Limited by"]
    show(options, "clusters", f"{rates}\n\n{table(columns, rows)}")


def _text_rate(corpus: Path, folder: Path, tokenizer: str, short_size: int) -> float:
    """Bytes per CPU-second beyond start-up, which a short run shows once a first one has compiled the kernels."""
    short, full = head(corpus, folder / "short.jsonl.zst", short_size), whole(corpus)
    seconds = []
    for turn, part in enumerate((short, short, full)):
        recipe, root = folder / "text.yaml", folder / f"store{turn}"
        keys = {"sources": {"text": {"url": str(part.path)}}, "preprocess": {"tokenizer": tokenizer}}
        recipe.write_text(json.dumps(keys))
        measure([CORPUS_OPS, "run", recipe, "--root", root, "--workers", "1"])
        units = receipts(root, "decompress") + receipts(root, "preprocess")
        seconds.append(sum(unit["cpu_seconds"] for unit in units))
    return (full.text_bytes - short.text_bytes) / (seconds[2] - seconds[1])


def _merge_rate(folder: Path, part_size: int) -> float:
    job = WorkOrder("merge", "key", "", Params(), {}, {})
    work = Attempt(open_store(folder / "merge"), job, "attempt", 4, 2 * 10**9, lambda message: None)
    with work.create("part") as file:
        file.write(np.random.default_rng(0).bytes(part_size))
    began = time.thread_time()
    work.join([work.outputs["part"]] * 5, "whole")
    return work.outputs["whole"].size / (time.thread_time() - began)


def _page_rate(corpus: Path, folder: Path, most: int) -> float:
    crawl.write_crawl(corpus, folder / "one", 1)
    pages = crawl.write_crawl(corpus, folder / "many", most)
    crawl.ours("trafilatura", folder / "one")  # The first run compiles.
    start_up, _ = crawl.ours("trafilatura", folder / "one")
    seconds, _ = crawl.ours("trafilatura", folder / "many")
    return pages / (seconds - start_up)


if __name__ == "__main__":
    main()
