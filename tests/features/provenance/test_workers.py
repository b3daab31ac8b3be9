"""Masks that are large enough for `provenance` to divide them among workers."""

import base64
import json
import random
from pathlib import Path

import pyarrow.parquet as pq
import zstandard

from tests.support.corpus import write_rows


def test_each_drop_keeps_its_detail_when_workers_write_them(project):
    dice, tags = random.Random(0), []
    for number in range(2):
        tags.append([base64.b64encode(dice.randbytes(75)).decode() for _ in range(15_000)])
        rows = [{"text": "Some text.", "tag": tag} for tag in ["good", *tags[-1]]]
        path = write_rows(project.data / f"{number}.jsonl", rows)
        path.write_text(path.read_text() + "{broken\n")
    clean = {"steps": [{"field": {"path": "tag", "in": ["good"]}}], "min_chars": 1, "max_loss": 1}
    project.recipe(clean=clean, decompress={"max_bad_rows": 1}, export={}, preprocess=None)
    folder = Path(project.run(workers=2, memory="2GB").release, "provenance")

    details = (folder / "details.jsonl.zst").read_bytes()
    frames = json.loads((folder / "index.json").read_bytes())["details"]
    assert [chunk for chunk, _ in frames] == [0, 1]
    for chunk, offset in frames:
        lines = zstandard.ZstdDecompressor().decompressobj().decompress(details[offset:]).splitlines()
        assert [(line["row"], line["value"]) for line in map(json.loads, lines)] == list(
            enumerate(tags[chunk], 2)
        )
    bad_rows = [json.loads(line) for line in (folder / "bad_rows.jsonl").read_text().splitlines()]
    assert [(row["file"], row["row"]) for row in bad_rows] == [(f"web/{n}.jsonl", 15_002) for n in range(2)]
    fates = pq.read_table(folder / "documents.parquet")["fate"].to_pylist()
    assert fates == ["written", *["field:outside"] * 15_000, "bad_row"] * 2
