"""Dedup's stage `resolve` on 5 million documents and on ten times as many, with one budget.

    python -m benchmarks.resolving [--update-docs]

The stage reads no text, so only its links are made up. Every fourth document resembles one anywhere before it, and
five of the 14 partitions have found that, as they do at a Jaccard similarity of 0.9.
The larger run takes several gigabytes of disk.
"""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import BUILD, Measurement, arguments, measure, show, table
from benchmarks.replaying import replay
from corpus_ops.documents.docs import DIGESTS
from corpus_ops.documents.signatures import DIGEST, DUPLICATE
from corpus_ops.documents.sorts.records import RecordWriter
from corpus_ops.engine.execute.attempt import Attempt
from corpus_ops.engine.execute.work import Params, WorkOrder
from corpus_ops.engine.store import open_store
from corpus_ops.features.dedup.files import LINK, make_links
from corpus_ops.features.dedup.params import ORDER, ChunkInfo, ResolveParams

_MEMORY = 250_000_000
_CHUNKS, _PARTITIONS, _FINDERS = 100, 14, 5


def main() -> None:
    options = arguments(__doc__, corpus=False).parse_args()
    smaller = 4000 if options.tiny else 5_000_000
    rows = []
    for documents in (smaller, 10 * smaller):
        run = _measure(documents)
        rows.append([f"{documents:,}", f"{run.cpu:.1f}", f"{run.memory / 1e6:.0f}"])
    show(options, "resolving", table(["Documents", "CPU, s", "Memory, MB"], rows))


def _measure(documents: int) -> Measurement:
    with tempfile.TemporaryDirectory(dir=BUILD) as root:
        Path(root, "order").write_bytes(pickle.dumps(_write_inputs(root, documents)))
        run = measure([sys.executable, "-c", f"from benchmarks.resolving import run; run({root!r})"])
    if int(run.output) != documents // 4:
        raise SystemExit(f"resolve dropped {run.output.strip()} documents, not {documents // 4}")
    return run


def _write_inputs(root: str, documents: int) -> WorkOrder:
    work = Attempt(
        open_store(root), WorkOrder("inputs", "0", "", Params(), {}, {}), "0", 1, 0, lambda _: None
    )
    size = documents // _CHUNKS
    digests = np.zeros(size, DIGEST)
    digests["row"] = np.arange(1, size + 1)
    with work.create(DIGESTS) as file:
        writer = RecordWriter(file, DIGEST)
        writer.add(digests)
        writer.flush()

    numbers = np.arange(documents // 4)
    originals = 4 * np.random.default_rng(0).integers(numbers + 1)
    for partition in range(_PARTITIONS):
        is_found = (numbers + partition) % _PARTITIONS < _FINDERS
        with work.create(f"links-{partition}") as file:
            writer = RecordWriter(file, LINK)
            writer.add(make_links(4 * numbers[is_found] + 3, originals[is_found], 115))
            writer.flush()

    chunks = tuple(ChunkInfo(number, "web", f"{number}.jsonl", size, False) for number in range(_CHUNKS))
    links = [work.outputs[f"links-{partition}"] for partition in range(_PARTITIONS)]
    inputs = {DIGESTS: [work.outputs[DIGESTS]] * _CHUNKS, "matches": links, ORDER: []}
    params = ResolveParams(threshold=0.8, chunks=chunks, max_loss={})
    return WorkOrder("resolve", "0", "corpus_ops.features.dedup.resolve:resolve", params, inputs, {})


def run(root: str) -> None:
    """The process that is measured. It prints how many documents were dropped."""
    order = pickle.loads(Path(root, "order").read_bytes())
    for file in replay(open_store(root), order, 1, _MEMORY):
        if file.name == "duplicates":
            print(file.size // DUPLICATE.itemsize)


if __name__ == "__main__":
    main()
