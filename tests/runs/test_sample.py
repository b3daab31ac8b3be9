"""`run --sample`."""

import json
import random
import statistics
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_ops.documents.sampling.margins import relative_margin
from tests.support.corpus import cli, exported_texts, latest, manifest, prose, write_rows
from tests.support.real_files import http, warc


def sample(project, rows, *flags):
    done = project.cli("--sample", rows, "--json", *flags)
    return json.loads(done.stdout), done.stderr


def test_it_spreads_over_files_runs_every_stage_and_leaves_the_recipe_alone(project):
    for number in range(16):
        write_rows(project.data / f"{number}.jsonl", [prose((number, n), 40) for n in range(100)])
    write_rows(project.folder / "books.jsonl", [prose(n, 400) for n in range(50)])
    sources = {"web": {"url": project.data}, "books": {"url": "books.jsonl"}}
    exclude = [{"file": "1.jsonl:2", "reason": "asked"}, {"file": "1.jsonl:90", "reason": "asked"}]
    project.recipe(sources=sources, exclude=exclude, clean={}, dedup={}, shuffle={}, export={})
    full = project.run().release

    result, summary = sample(project, 40)
    found = manifest(result["release"])
    assert Path(result["release"]).parents[1].name == "corpus+sample"
    assert str(latest(project.root, "corpus")) == full
    assert [(file["path"], file["rows"]) for file in found["sources"]["web"]["files"]] == [
        (f"{number}.jsonl", 5) for number in range(1, 16, 2)
    ]
    assert (found["documents"]["read"], found["documents"]["dropped"]) == (80, {"excluded": 1})
    assert {"sign", "scatter", "export", "preprocess", "merge"} <= set(result["built"])
    assert "underestimates duplicates" in summary
    assert "--data-path" not in summary
    truth = manifest(full)["splits"]["train"]
    assert result["forecast"]["documents"] == pytest.approx(truth["documents"], rel=0.03)
    assert result["forecast"]["tokens"] == pytest.approx(truth["tokens"], rel=0.05)
    assert result["forecast"]["disk"] > sum(file["size"] for file in manifest(full)["files"].values())
    assert sample(project, 40)[0]["built"] == project.run().built == {}
    assert "excluded" in cli("why", "corpus+sample", "1.jsonl:2", "--root", project.root).stdout


@pytest.mark.parametrize("small", [4, 30])
def test_small_files_beside_large_ones_cost_no_rows(project, small):
    for number in range(small):
        write_rows(project.data / f"a{number}.jsonl", [prose(number, 40)])
    for number in range(3):
        write_rows(project.data / f"b{number}.jsonl", [prose((number, n), 40) for n in range(300)])
    project.recipe(export={}, preprocess=None)
    result, _ = sample(project, 100)
    assert manifest(result["release"])["documents"]["read"] == pytest.approx(100, abs=6)
    assert result["forecast"]["documents"] == pytest.approx(900 + small, rel=0.02)


def test_the_forecast_of_disk_leaves_out_the_copies_that_only_a_sample_writes(project):
    write_rows(project.data / "a.jsonl", [prose(number, 400) for number in range(100)])
    project.recipe(clean={}, preprocess=None, export={})
    forecast = sample(project, 50)[0]["forecast"]
    project.run(root=project.folder / "full")
    written = 0
    for receipt in project.folder.glob("full/_store/receipts/*/*.json"):
        written += sum(file["size"] for file in json.loads(receipt.read_text())["files"].values())
    assert forecast["disk"] < 1.1 * written


def test_the_forecast_holds_for_files_of_unlike_rows(project):
    write_rows(project.data / "notes.jsonl", [prose(n, 20) for n in range(1000)])
    write_rows(project.data / "books.jsonl", [prose(n, 800) for n in range(30)])
    write_rows(project.data / "spam.jsonl", [{"text": prose(n, 200), "spam": 1} for n in range(100)])
    (project.folder / "ham.py").write_text("def is_ham(text, fields):\n    return not fields\n")
    project.recipe(clean={"filters": ["ham:is_ham"]})
    forecast, truth = sample(project, 30)[0]["forecast"], manifest(project.run().release)["splits"]["train"]
    assert forecast["documents"] == pytest.approx(1030, rel=0.02)
    assert forecast["tokens"] == pytest.approx(truth["tokens"], rel=0.05)


def test_only_the_sampled_pages_are_extracted(project):
    pages = [http(b"<p>" + prose(n, 30).encode()) for n in range(4)] + [http(b"<div>" * 600)]
    (project.data / "a.warc").write_bytes(b"".join(warc("response", page) for page in pages))
    project.recipe(export={}, preprocess=None)
    result, said = sample(project, 4)
    assert exported_texts(result["release"]) == [prose(n, 30) for n in range(4)]
    assert "set aside" not in said
    assert sample(project, 5)[1].count("record 5 was set aside") == 1


def _write(path, texts):
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"text": texts}), path, row_group_size=500)
    elif path.suffix == ".json":
        path.write_text(json.dumps([{"text": text} for text in texts]))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(write_rows(path.with_name("inner.jsonl"), texts), "inner.jsonl")
    else:
        write_rows(path, texts)


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zst", "a.json", "a.parquet", "a.zip"])
def test_only_the_start_of_a_remote_file_is_fetched_where_the_format_allows(project, served, name):
    rng = random.Random(1)
    texts = [rng.randbytes(1000).hex() for _ in range(10_000)]
    _write(path := project.data / name, texts)
    project.recipe(url=f"{served.url}/{name}", export={}, preprocess=None)
    result, _ = sample(project, 100)
    assert exported_texts(result["release"]) == texts[:100]
    assert result["forecast"]["documents"] == pytest.approx(10_000, rel=0.1)
    assert result["forecast"]["tokens"] is None
    ranges = [
        r.headers["Range"].removeprefix("bytes=").split("-") for r in served.requests if r.method == "GET"
    ]
    share = sum(int(last) - int(first) for first, last in ranges) / path.stat().st_size
    assert share > 0.99 if name == "a.zip" else share < 0.4


def test_only_a_samples_report_shows_rejects_edits_and_values(project):
    rows = [{"text": f"Mail jo{n}@corp.test <script>{prose(n, 10)}", "stars": n % 10} for n in range(50)]
    write_rows(project.data / "0.jsonl", rows)
    project.recipe(clean={"steps": [{"field": {"path": "stars", "min": 3}}, "pii"]})
    result, summary = sample(project, 30)
    report = Path(result["release"], "report.html").read_text()
    assert "field  30 in, 9 dropped (outside 9)" in summary
    assert "web/0.jsonl:2: 1</summary><pre>Mail jo1@corp.test &lt;script&gt;" in report
    assert "Edits by pii" in report and "limit 3<" in report and "clean.steps.field.min" in report
    assert report.count(": 0 passed, 3 failed") == 3 and report.count(": 3 passed, 0 failed") == 7
    assert "<script>" not in report
    assert "corp.test" not in Path(result["release"], "README.md").read_text()
    assert "corp.test" not in Path(project.run().release, "report.html").read_text()


def test_the_rules_that_dropped_something_come_first(project):
    write_rows(project.data / "0.jsonl", [{"text": prose(n, 10), "a": n, "b": n} for n in range(5)])
    steps = [{"field": {"name": path, "path": path, "min": least}} for path, least in [("a", 0), ("b", 1)]]
    project.recipe(clean={"steps": steps}, export={}, preprocess=None)
    report = Path(sample(project, 5)[0]["release"], "report.html").read_text()
    cards = report.replace("<wbr>", "").partition("values and rejects</h2>")[2]
    assert cards.index("b:outside") < cards.index("a:outside")


def test_a_sample_that_loses_everything_still_shows_why(project):
    write_rows(project.data / "0.jsonl", [prose(n, 10) for n in range(5)])
    project.recipe(
        clean={"steps": [{"field": {"path": "stars", "min": 3}}], "max_loss": 0.5}, dedup={}, shuffle={}
    )
    result, _ = sample(project, 10)
    assert [warning["kind"] for warning in result["warnings"]] == ["max_loss", "source_lost"]
    assert prose(0, 10) in Path(result["release"], "report.html").read_text()


def test_no_recipe_can_have_a_samples_name(project):
    write_rows(project.data / "0.jsonl", ["One."])
    assert "cannot be a name" in project.cli("--name", "corpus+sample", expect=2).stderr
    assert "Leave out --chunks" in project.cli("--sample", 5, "--chunks", 0, expect=2).stderr


def test_the_margin_follows_the_spread_between_files_and_holds_the_truth(project):
    """In each file, another share of the documents is long enough."""
    rng = random.Random(0)
    shares = [rng.random() for _ in range(24)]
    for number, share in enumerate(shares):
        texts = [f"{rng.random():.6f} " * (12 if rng.random() < share else 10) for _ in range(100)]
        write_rows(project.data / f"{number:02}.jsonl", texts)
    even, _ = sample(project, 40)
    assert even["forecast"]["margins"]["tokens"] < 0.02 * even["forecast"]["tokens"]

    project.recipe(select=[{"where": "bytes > 100"}])
    result, summary = sample(project, 40)
    forecast, truth = result["forecast"], manifest(project.run().release)["splits"]["train"]
    for name in ("documents", "tokens"):
        margin = forecast["margins"][name]
        assert abs(forecast[name] - truth[name]) < margin < 1.5 * truth[name]
        spread = f"± {margin:,}" if margin < forecast[name] else f"(up to {forecast[name] + margin:,})"
        assert f"{forecast[name]:,} {spread} {name}" in summary
    assert "cannot allow for later rows" in summary


def test_one_file_gives_no_margin_and_a_sample_of_everything_needs_none(project):
    write_rows(project.data / "0.jsonl", [prose(n) for n in range(50)])
    result, summary = sample(project, 10)
    assert result["forecast"]["margins"] is None
    assert "There is no margin" in summary
    result, summary = sample(project, 1000)
    assert (result["forecast"]["documents"], result["forecast"]["margins"]["documents"]) == (50, 0)
    assert "±" not in summary


def test_the_margin_of_files_of_one_size_is_students_interval():
    amounts = [12, 30, 7, 19, 25]
    chunks = [SimpleNamespace(source="web", file=SimpleNamespace(path=n)) for n in range(5)]
    plan = SimpleNamespace(chunks=chunks, pins={"sample": {"web": {"shares": [0.2] * 5}}})
    margin = relative_margin(plan, dict(enumerate(amounts)), dict.fromkeys(range(5), 10**6))
    assert margin == pytest.approx(
        2.776 * statistics.stdev(amounts) / 5**0.5 / statistics.mean(amounts), rel=0.01
    )
