"""The table `documents`, read with pyarrow alone."""

import io
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import corpus_ops
from corpus_ops.documents.ledger import ORIGIN
from corpus_ops.documents.table.reading import TableReader
from corpus_ops.documents.table.writing import TableWriter
from tests.support.corpus import latest, manifest, prose, write_chunks, write_rows
from tests.support.real_files import read_pair
from tests.support.searching import holders

PHASE = {"shares": {"web": 0.9, "more": 0.1}, "tokens": 5000}


def table(release):
    return pq.read_table(Path(release, "provenance/documents.parquet")).to_pylist()


def known(row):
    return {name: value for name, value in row.items() if value is not None}


def test_every_row_that_was_read_has_its_fate(project):
    write_rows(project.data / "a.jsonl", [prose(0), "Tiny.", " ", prose(1)])
    path = write_rows(project.data / "b.jsonl", [prose(0), prose(2)])
    path.write_text(f"{path.read_text()}\n{{broken\n")
    project.recipe(decompress={"max_bad_rows": 1}, clean={"min_chars": 20}, dedup={"max_loss": 1})
    release = project.run().release

    rows = table(release)
    assert [(row["origin"], row["fate"], row["document"], row["keeper"]) for row in rows] == [
        ("web/a.jsonl:1", "written", 0, None),
        ("web/a.jsonl:2", "too_short", None, None),
        ("web/a.jsonl:3", "empty", None, None),
        ("web/a.jsonl:4", "written", 1, None),
        ("web/b.jsonl:1", "duplicate", None, "web/a.jsonl:1"),
        ("web/b.jsonl:2", "written", 2, None),
        ("web/b.jsonl:4", "bad_row", None, None),
    ]
    assert (rows[1]["bytes"], rows[4]["bytes"]) == (5, len(prose(0)))
    stored = [len(tokens) for (tokens,) in read_pair(Path(release, "train_text_document"))]
    assert [row["tokens"] for row in rows if row["split"] == "train"] == stored


@pytest.mark.parametrize(
    ("weight", "keys"),
    [
        (1, {"shuffle": {"holdout": {"validation": 0.3}}, "export": {}}),
        (2.5, {"shuffle": {}}),
        (0.5, {"shuffle": {}, "export": {}, "preprocess": None}),
        (1, {"mix": {"shares": {"web": 0.9, "more": 0.1}, "tokens": 9000}}),
        (1, {"mix": {"phases": dict.fromkeys("ab", PHASE)}}),
    ],
    ids=["holdout", "repeats", "text", "mix", "phases"],
)
def test_counts_and_tokens_equal_the_manifest(project, weight, keys):
    write_chunks(project.data, 3, 8)
    write_chunks(project.folder / "more", 1, 30, seed="more")
    sources = {"web": {"url": project.data, "weight": weight}, "more": {"url": project.folder / "more"}}
    project.recipe(sources=sources, **keys)
    release = project.run().release

    rows, stated = table(release), manifest(release)
    assert len(rows) == stated["documents"]["read"] == 54
    assert Counter(row["fate"] for row in rows if not row["split"]) == stated["documents"]["dropped"]
    opened = corpus_ops.open_release(release)
    query = "select split, sum(times), coalesce(sum(tokens), 0) from by_split where times > 0 group by all"
    assert sorted(opened.sql(query)["rows"]) == sorted(
        [name, split["documents"], split["tokens"]] for name, split in stated["splits"].items()
    )
    assert sum(row["times"] or 0 for row in rows) == stated["documents"]["written"]
    if "phases" in stated:
        assert any(row["times:a"] and row["times:b"] for row in rows)
        shown = opened.show("split = 'b'")["documents"]
        assert {each["origin"] for each in shown} == {document.origin for document in opened["b"]}
        assert all(opened["b"][each["document"]].origin == each["origin"] for each in shown)
    for split, documents in corpus_ops.open_release(release).items():
        for number, document in enumerate(documents):
            columns = document.columns
            assert (columns["origin"], columns["split"]) == (document.origin, split)
            assert documents[columns["document"]].origin == document.origin and columns["document"] <= number
        assert documents[-1].columns == columns


def test_a_takedown_leaves_only_origin_and_fate_whatever_dropped_the_row(project):
    secret = f"xyzzy {prose('secret')}"
    pages = [(prose(0), "good", 1), (secret, "bad", 1), (secret, "good", 1), (f"xyzzy {prose(1)}", "bad", 0)]
    rows = [{"text": text, "url": f"https://{site}.example/", "score": score} for text, site, score in pages]
    write_rows(project.data / "a.jsonl", rows)
    project.recipe(
        clean={"steps": [{"field": {"path": "score", "min": 1}}]},
        dedup={"max_loss": 1},
        exclude=[{"field": "url", "domain": "bad.example", "reason": "asked"}],
    )
    project.cli("--sample", 10)
    sample = latest(project.root, "corpus+sample")
    for release in (project.run().release, sample):
        gone = table(release)[1:]
        assert [row["fate"] for row in gone] == ["excluded", "duplicate", "field:outside"]
        assert all(set(known(row)) == {"origin", "source", "file", "row", "fate"} for row in gone)
        assert holders(Path(release), "xyzzy") == set()
    assert sample / "provenance/texts.parquet" in holders(sample, prose(0))


def test_only_a_sample_holds_the_text_of_dropped_documents(project):
    write_rows(project.data / "a.jsonl", [prose(0), "Just xyzzy."])
    project.recipe(clean={"min_chars": 20}, export={})
    assert holders(Path(project.run().release), "xyzzy") == set()
    project.cli("--sample", 10)
    texts = pq.read_table(latest(project.root, "corpus+sample") / "provenance/texts.parquet")
    assert texts["text"].to_pylist() == [prose(0), "Just xyzzy."]


def test_a_full_release_quotes_no_document_that_any_stage_dropped(project):
    copied, kept, line = f"alfa1 {prose('copied', 200)}", prose("kept", 200), f"bravo2 {prose('line', 20)}"
    rows = [
        {"text": text, "score": 0} for text in (copied, copied, f"{line}\n{prose(1)}", f"{line}\n{prose(2)}")
    ]
    rows += [{"text": text, "score": 1} for text in (kept, f"charlie3 {kept}", "delta4")]
    path = write_rows(project.data / "a.jsonl", rows)
    path.write_text(f'{path.read_text()}{{"text": "echo5\n{{"foxtrot6": 1}}\n')
    project.recipe(
        decompress={"max_bad_rows": 1},
        clean={"min_chars": 20},
        dedup={"max_loss": 1},
        dedup_lines={"sources": ["web"], "max_loss": 1},
        annotate={"score": {"field": "score", "type": "number"}},
        select=[{"where": "score > 0"}],
    )
    release, words = (
        Path(project.run().release),
        ["alfa1", "bravo2", "charlie3", "delta4", "echo5", "foxtrot6"],
    )
    assert [row["row"] for row in table(release) if row["split"]] == [5]
    assert [word for word in words if holders(release, word)] == []
    assert release / "provenance/clusters.json" in holders(release, kept[:40].splitlines()[0])

    funnel = (release / "report.html").read_text().partition('<section id="funnel">')[2]
    assert funnel.index("short") < funnel.index("duplicate") < funnel.index("where")

    project.cli("--sample", 20)
    sample = latest(project.root, "corpus+sample")
    assert all(holders(sample, word) for word in words)
    assert sample / "report.html" in holders(sample, "charlie3") & holders(sample, "bravo2")


def test_columns_cost_a_few_passes_over_a_shuffled_table_and_not_one_for_each_block(project, monkeypatch):
    write_chunks(project.data, 3, 20)
    project.recipe(sources={"web": {"url": project.data, "weight": 2}}, shuffle={})
    release = project.run().release
    by_origin = {row["origin"]: row for row in table(release)}
    # Blocks this small, and a reader that keeps no row group, are what a huge table has.
    monkeypatch.setattr("corpus_ops.release.table.columns._BLOCK", 2)
    monkeypatch.setattr("corpus_ops.release.table.in_order._AT_ONCE", 50)
    monkeypatch.setattr("corpus_ops.documents.table.reading._GROUPS_KEPT", 0)
    passes, read = [], pq.ParquetFile.read_row_group
    monkeypatch.setattr(pq.ParquetFile, "read_row_group", lambda *a, **k: passes.append(1) or read(*a, **k))
    documents = list(corpus_ops.open_release(release)["train"])
    assert [each.columns for each in documents] == [by_origin[each.origin] for each in documents]
    assert len(documents) == 120 and len(passes) <= 16


def test_show_refuses_texts_that_do_not_fit_its_memory(project):
    write_rows(project.data / "a.jsonl", ["word " * 20_000_000, "Short."])
    project.recipe(preprocess=None, export={})
    opened = corpus_ops.open_release(project.run().release)
    with pytest.raises(corpus_ops.CorpusError, match=r"100.0 MB of text.*--limit"):
        opened.show(memory="350MB")
    assert opened.show("row = 2", memory="350MB")["documents"][0]["text"] == "Short."


def test_a_large_table_has_the_same_bytes_in_any_memory_and_workers_and_finds_its_rows(tmp_path):
    dice = np.random.default_rng(0)
    written = np.zeros(300_000, ORIGIN)
    written["file"], written["row"] = (
        dice.integers(0, 3, len(written)),
        dice.integers(1, 99_000, len(written)),
    )
    sizes = dice.integers(1, 500, len(written))
    files = []
    # The first file is said to be so long that the others are a part of their own.
    sources = [("s", "a", 2_000_000), ("s", "b", 99_000), ("s", "c\udcff", 99_000)]
    for memory, workers in ((1_000_000, 1), (100_000_000, 2)):
        writer = TableWriter(sources, ["train"], [], tmp_path, memory)
        writer.add_written("train", written, sizes)
        writer.write(out := io.BytesIO(), {}, None, workers)
        files.append(out.getvalue())
    assert files[0] == files[1]

    places = random.Random(0).sample(range(len(written)), 50)
    opened = []
    reader = TableReader(lambda: opened.append(1) or io.BytesIO(files[0]))
    assert reader.rows_of([0], [written["row"][written["file"] == 0][0]])["file"].to_pylist() == ["a"]
    assert len(opened) == 2  # for the footer, and for one row group
    found = reader.rows_of([*written["file"][places], 1], [*written["row"][places], 10**6]).to_pylist()
    assert known(found.pop()) == {}
    for place, row in zip(places, found, strict=True):
        copies = np.flatnonzero(written == written[place])
        assert row["file"] == ["a", "b", "c\\udcff"][written["file"][place]]
        assert (row["document"], row["times"], row["tokens"]) == (copies[0], len(copies), sizes[copies].sum())
