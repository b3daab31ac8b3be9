"""Runs the three stages on folders, wired as the engine wires them."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corpus_ops.formats import shards
from corpus_ops.stages import dedup
from corpus_ops.stages.base import File


class FolderWork:
    def __init__(self, parent, inputs, workers=1, memory=10**9):
        self.inputs, self.workers, self.memory = inputs, workers, memory
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.scratch = Path(tempfile.mkdtemp(dir=parent))

    def open(self, file):
        return Path(file.location).open("rb")

    def create(self, name):
        return (self.folder / name).open("xb")

    def progress(self, done, total):
        assert 0 <= done <= total

    def files(self):
        return {
            path.name: File(
                name=path.name,
                size=path.stat().st_size,
                sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
                location=str(path),
            )
            for path in sorted(self.folder.iterdir())
        }


@dataclass
class Result:
    removed: dict  # (file, row) -> ((keeper's file, row), score)
    clusters: list
    files: dict
    signed: list
    matched: list
    comparisons: int
    links: int


def sign(folder, texts, *, shingle="words", ngram=13, exact=False, per_frame=500, row_step=1, **resources):
    source = FolderWork(folder, {})
    if texts:
        with source.create("shard") as file:
            for start in range(0, len(texts), per_frame):
                part = texts[start : start + per_frame]
                rows = [(start + 1 + place) * row_step for place in range(len(part))]
                file.write(shards.encode(shards.documents(rows, part, [b"{}"] * len(part))))
    work = FolderWork(folder, {"docs": list(source.files().values())}, **resources)
    outcome = dedup.SIGN.run(dedup.SignParams(shingle=shingle, ngram=ngram, exact=exact), work)
    assert outcome.counts.read == outcome.counts.written == len(texts)
    return work.files()


def run(folder, *chunks, threshold=0.8, exact=(), partitions=1, max_loss=None, memory=10**9, **signing):
    """Each chunk is a list of texts and a source of its own, `s0` and so on. `exact` lists chunk numbers."""
    infos = [
        dedup.ChunkInfo(number=n, source=f"s{n}", path=f"{n}.jsonl", documents=len(texts), exact=n in exact)
        for n, texts in enumerate(chunks)
    ]
    signed = [
        sign(folder, texts, exact=n in exact, memory=memory, **signing) for n, texts in enumerate(chunks)
    ]
    inputs = {name: [files[name] for files in signed] for name in dedup.SIGN_FILES}
    matched, facts = [], []
    for partition in range(partitions):
        params = dedup.MatchParams(
            threshold=threshold,
            partition=partition,
            partitions=partitions,
            documents=[info.documents for info in infos],
            exact=[info.exact for info in infos],
        )
        work = FolderWork(folder, inputs, memory=memory)
        facts.append(dedup.MATCH.run(params, work).facts)
        matched += work.files().values()

    work = FolderWork(folder, {**inputs, "matches": matched}, memory=memory)
    params = dedup.ResolveParams(threshold=threshold, chunks=infos, max_loss=max_loss or {})
    counts = dedup.RESOLVE.run(params, work).counts
    records = np.fromfile(work.folder / "duplicates", dedup.DUPLICATE).tolist()
    removed = {(file, row): ((keeper, keeper_row), score) for file, row, keeper, keeper_row, score in records}

    assert counts.balanced
    assert (counts.read, counts.dropped.get("duplicate", 0)) == (sum(map(len, chunks)), len(removed))
    assert records == sorted(records)
    assert all(keeper < gone and keeper not in removed for gone, (keeper, _) in removed.items())
    assert all(threshold <= score <= 1 for _, score in removed.values())
    return Result(
        removed,
        json.loads((work.folder / "clusters.json").read_bytes()),
        work.files(),
        signed,
        matched,
        sum(fact["comparisons"] for fact in facts),
        sum(fact["links"] for fact in facts),
    )
