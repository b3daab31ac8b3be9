"""`sql` and `show`, from the command line and from Python."""

import json
import os
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.cells import cell_len

import corpus_ops
from corpus_ops import CorpusError, RecipeError
from corpus_ops.engine.store import records
from tests.support.corpus import cli, digests, latest, manifest, prose, write_rows
from tests.support.project import Project

NASTY = (
    "\x1b[2J\x1b]0;title\x07 \u202eabc 日本語"
    + "語" * 200
    + "\nweb/a.jsonl:1\r\n"
    + "line\n" * 100
    + "The end."
)
TEXTS = [*(prose(n, 20 + 10 * n) for n in range(24)), "Tiny.", prose(0, 20), NASTY]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("queries"))
    rows = [{"text": text, "site": f"site{n % 3}\x1b[0m"} for n, text in enumerate(TEXTS)]
    write_rows(project.data / "a.jsonl", rows)
    project.recipe(
        clean={"min_chars": 20},
        annotate={"site": {"field": "site"}},
        dedup={"exact": True},
        shuffle={"holdout": {"validation": 0.3}},
        export={},
    )
    path = project.run().release
    project.cli("--sample", 100)
    return SimpleNamespace(
        path=path, release=corpus_ops.open_release(path), sample=latest(project.root, "corpus+sample")
    )


def ask(*words):
    return json.loads(cli(*words, "--json").stdout)


def test_sql_gives_the_manifests_counts(built):
    stated = manifest(built.path)
    query = (
        "select coalesce(split, fate) what, count(*) n, sum(tokens) t from documents group by 1 order by 1;"
    )
    expected = [[reason, 1, None] for reason in ("duplicate", "too_short")]
    expected += [[name, split["documents"], split["tokens"]] for name, split in stated["splits"].items()]
    assert ask("sql", built.path, query) == {"columns": ["what", "n", "t"], "rows": expected}


def test_every_kind_of_value_becomes_json(built):
    query = "select 1.50, 'nan'::double, date '2026-01-31', [1.5], {'a': true}, 2::hugeint ** 2, to_timestamp(0)::text"
    assert built.release.sql(query)["rows"] == [
        [1.5, None, "2026-01-31", [1.5], {"a": True}, 4, "1970-01-01 00:00:00+00"]
    ]


def test_show_gives_what_trace_gives_and_the_columns(built):
    drawn = ask(
        "show", built.path, "--where", "row > 4 and fate = 'written' -- late", "--random", 6, "--seed", 1
    )
    assert built.release.show("row > 4 and fate = 'written'", random=6, seed=1) == drawn
    assert built.release.show("row > 4 and fate = 'written'", random=6, seed=2) != drawn
    assert len({document["origin"] for document in drawn["documents"]}) == 6
    for document in drawn["documents"]:
        columns = document.pop("columns")
        assert document == ask(
            "trace", built.path, "--split", document["split"], "--document", document["document"]
        )
        text = TEXTS[columns["row"] - 1]
        assert (document["text"], columns["bytes"]) == (text, len(text.encode())) and columns["row"] > 4


def test_only_a_sample_shows_the_text_of_dropped_documents_and_none_shows_their_fields(built):
    for release, texts in ((built.path, [None, None]), (built.sample, TEXTS[24:26])):
        dropped = ask("show", release, "--where", "fate <> 'written'")["documents"]
        assert [document["text"] for document in dropped] == texts
        assert [document["columns"]["site"] for document in dropped] == [None, None]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select * from read_text('{other}')", "no other file"),
        ("copy (select 1) to '{table}' (use_tmp_file false)", "one SELECT"),
        ("select 1; copy documents to '{other}'", "one SELECT"),
        ("select nothing from documents", "The table documents has: origin, source"),
        ("selec 1", "syntax error"),
    ],
)
def test_a_query_touches_no_file_and_a_wrong_one_is_explained(built, tmp_path, query, message):
    other = tmp_path / "other.csv"
    other.write_text("mine")
    before = digests(built.path)
    with pytest.raises(RecipeError, match=message):
        built.release.sql(query.format(other=other, table=Path(built.path, "provenance/documents.parquet")))
    assert (other.read_text(), digests(built.path)) == ("mine", before)


@pytest.mark.timeout(60)
def test_show_stops_at_its_time_while_it_reads_the_texts(built, tmp_path):
    release = Path(shutil.copytree(built.path, tmp_path / "release"))
    stated = manifest(release)
    for name in stated["splits"]["train"]["text"]:
        stated["files"][name]["size"] = 0
        (release / name).unlink()
        os.mkfifo(release / name)  # Opening it waits for ever, as on a network disk that hangs.
    (release / "manifest.json").unlink()
    del stated["check"]
    (release / "manifest.json").write_text(json.dumps({**stated, "check": records.digest(stated)[:16]}))
    with pytest.raises(CorpusError, match=r"stopped after 2(\.0)? s"):
        corpus_ops.open_release(release).show(timeout=2)


def test_a_query_stops_at_its_time_and_its_memory(built):
    # DuckDB itself can stop neither: the first is one call of a function, and the second is one value.
    with pytest.raises(CorpusError, match=r"stopped after 0\.3 s"):
        built.release.sql("select levenshtein(repeat('a', 900000), repeat('b', 900000))", timeout=0.3)
    said = cli(
        "sql", built.path, "select repeat('abcdefgh', 100000000)", "--memory", "400MB", expect=1
    ).stderr
    assert "stopped at 400.0 MB of memory" in said


@pytest.mark.parametrize(
    ("words", "last"),
    [
        (
            ["sql", "select site, repeat('語', 90) as long, tokens from documents where row = 27"],
            "site2\\x1b[0m",
        ),
        (["sql", "select * from documents, range(5)"], "first 100 rows"),
        (["show"], "first 20"),
        (["show", "--where", "row = 27"], "--whole shows all"),
        (["show", "--where", "row = 27", "--whole"], "| The end."),
    ],
)
def test_output_fits_a_terminal_and_stays_text(built, words, last):
    done = cli(words[0], built.path, *words[1:], env={"COLUMNS": "70"})
    lines = done.stdout.split("\n")
    assert all(line.isprintable() and cell_len(line) <= 70 for line in lines)
    assert last in (done.stdout + done.stderr).strip().rpartition("\n")[2]
    if "row = 27" in words:
        assert "web/a.jsonl:1" not in lines and "| web/a.jsonl:1" in lines


def test_the_terminal_gets_whole_numbers_and_whole_fates(built, monkeypatch):
    monkeypatch.setenv("COLUMNS", "70")
    values = ["0.9999999", "1234567.891", "gopher_quality:below_alpha_threshold"]
    query = f"select {values[0]}::double a, {values[1]}::double b, '{values[2]}' c, repeat('word ', 30) d"
    shown = cli("sql", built.path, query).stdout
    assert all(value in shown for value in values)


@pytest.mark.parametrize(
    ("where", "hint"), [('fate="written"', "write 'written'"), ("text like 'a'", "find")]
)
def test_a_common_mistake_gets_its_fix(built, where, hint):
    with pytest.raises(RecipeError, match=hint):
        corpus_ops.open_release(built.path).show(where)


def test_an_earlier_release_gives_fates_and_tokens(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "compatibility/folder-2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    path = latest(tmp_path / "folder/store", "deduplicated")
    release, stated = corpus_ops.open_release(path), manifest(path)
    query = "select count(*), sum(times), coalesce(sum(tokens), 0), count(keeper) from documents"
    counts, tokens = stated["documents"], sum(split["tokens"] for split in stated["splits"].values())
    assert release.sql(query)["rows"] == [
        [counts["read"], counts["written"], tokens, counts["dropped"]["duplicate"]]
    ]
    (copy,) = release.show("origin = 'web/1.jsonl:9'")["documents"]
    assert (copy["columns"]["keeper"], copy["text"]) == ("web/0.jsonl:9", None)


def test_a_damaged_table_is_named(project):
    write_rows(project.data / "a.jsonl", TEXTS[:2])
    table = Path(project.run().release, "provenance/documents.parquet")
    table.write_bytes(bytes(table.stat().st_size))
    said = cli("sql", table.parents[1], "select 1", expect=1).stderr
    assert "documents.parquet is missing or damaged" in said
