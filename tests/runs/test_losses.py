"""A source that has lost its data, or has changed unseen, does not go into a release in silence."""

import json
from pathlib import Path

import pytest

from corpus_ops.errors import DataError, RecipeError
from tests.support.corpus import cli, exported, prose, releases, sha256, write_rows
from tests.support.project import trained_on
from tests.support.real_files import parquet


def write(project, **sizes):
    for name, rows in sizes.items():
        write_rows(project.data / f"{name}.jsonl", [f"{name} {row}" for row in range(rows)])


def test_a_cut_file_stops_the_run_whatever_the_others_gain(project):
    write(project, a=10, b=100, c=100)
    project.run()
    write(project, a=8, b=200)
    with pytest.raises(
        DataError, match=r"web/a\.jsonl has 8 rows where the last release had 10.*max_shrink=1"
    ):
        project.run()
    assert len(releases(project.root, "corpus")) == 1
    accepted = project.run(set=["max_shrink=1"])
    assert [warning["kind"] for warning in accepted.warnings] == ["shrunk"]
    assert project.run().release == accepted.release


def test_a_lost_latest_json_does_not_hide_a_loss(project):
    write(project, a=10, b=200)
    project.run()
    (project.root / "corpus/latest.json").unlink()
    write(project, a=8, b=200)
    with pytest.raises(DataError, match="has 8 rows where the last release had 10"):
        project.run()


def test_files_that_are_all_written_anew_count_together(project):
    write(project, a=10, b=30)
    project.run()
    write(project, a=30, b=10)
    project.run()
    write(project, a=20, b=11)
    with pytest.raises(DataError, match=r"web \(see a\.jsonl\) has 31 rows where the last release had 40"):
        project.run()


def test_a_large_file_among_many_cannot_vanish_but_can_be_excluded(project):
    write(project, large=50, **dict.fromkeys("abcdefghijk", 1))
    project.run()
    project.recipe(exclude=[{"file": "large.jsonl", "reason": "asked"}])
    assert len(trained_on(project.run().release)) == 11
    project.recipe()
    project.run()
    (project.data / "large.jsonl").unlink()
    with pytest.raises(DataError, match=r"see large\.jsonl"):
        project.run()


@pytest.mark.parametrize(
    ("own", "keys"),
    [
        ({"weight": 0}, {"shuffle": {}}),
        ({"max_loss": 1}, {"dedup": {}}),
        ({}, {"exclude": [{"file": "other/b.jsonl", "reason": "asked"}]}),
        ({}, {"exclude": [{"field": "id", "equals": "b", "reason": "asked"}]}),
    ],
)
def test_a_source_may_give_nothing_if_the_recipe_says_so(project, own, keys):
    write_rows(project.data / "a.jsonl", [{"text": prose(0), "id": "a"}])
    write_rows(project.data / "b.jsonl", [{"text": prose(int("dedup" not in keys)), "id": "b"}])
    sources = {"web": {"url": project.data / "a.jsonl"}, "other": {"url": project.data / "b.jsonl", **own}}
    project.recipe(sources=sources, **keys)
    assert trained_on(project.run().release) == [prose(0)]


def test_one_excluded_row_does_not_excuse_the_loss_of_a_source(project):
    sources = {
        "good": {"url": write_rows(project.data / "a.jsonl", [prose(n) for n in range(9)])},
        "lost": {"url": write_rows(project.data / "b.jsonl", [prose("long"), "a", "b", "c"])},
    }
    project.recipe(
        sources=sources, clean={"min_chars": 9}, exclude=[{"file": "b.jsonl:1", "reason": "asked"}]
    )
    with pytest.raises(DataError, match="the source lost gives no document"):
        project.run()


def test_rows_that_lose_their_text_count_as_lost(project):
    write_rows(project.data / "a.jsonl", [prose(n) for n in range(10)])
    project.run()
    write_rows(project.data / "a.jsonl", [prose(0), *[{"text": None}] * 9])
    with pytest.raises(DataError, match="has 1 row with text where the last release had 10"):
        project.run()
    assert trained_on(project.run(set=["max_shrink=1"]).release) == [prose(0)]


def test_a_separator_must_occur_in_some_file(project):
    (project.data / "a.txt").write_text("one<sep>two")
    (project.data / "b.txt").write_text("three")
    project.recipe(sources={"web": {"url": project.data, "separator": "</s>"}})
    with pytest.raises(RecipeError, match=r"sources\.web\.separator occurs in none"):
        project.run()
    assert trained_on(project.run(set=["sources.web.separator=<sep>"]).release) == ["one", "two", "three"]


def test_an_entry_for_a_file_that_is_ignored_anyway_is_accepted(project):
    write_rows(project.data / "part-0.json", ["kept"])
    for name in ("part-1.json", "_SUCCESS"):
        (project.data / name).touch()
    for name in ("part-1.json", "web/part-1.json"):
        project.recipe(exclude=[{"file": name, "reason": "empty"}])
        assert trained_on(project.run().release) == ["kept"]


def test_a_compacted_delta_table_loses_nothing_and_brings_no_excluded_file_back(project):
    def commit(version, added, removed=()):
        actions = [{"remove": {"path": name}} for name in removed]
        for name, texts in added.items():
            (project.data / name).write_bytes(parquet({"text": texts}))
            actions.append({"add": {"path": name}})
        write_rows(project.data / f"_delta_log/{version:020}.json", actions)

    commit(0, {"part-0.parquet": ["one"], "part-1.parquet": ["two"]})
    project.run()
    commit(1, {"part-2.parquet": ["one", "two"]}, ["part-0.parquet", "part-1.parquet"])
    result = project.run()
    assert trained_on(result.release) == ["one", "two"]
    assert [warning["kind"] for warning in result.warnings] == ["ignored"]
    project.recipe(exclude=[{"file": "part-1.parquet", "reason": "asked"}])
    with pytest.raises(RecipeError, match="its rows may have moved"):
        project.run()


def test_a_file_without_a_version_is_fetched_again_after_each_release(project, served):
    served.fault("vague*", headers={"ETag": None, "Last-Modified": None}, method=None, times=None)
    write_rows(project.data / "vague.jsonl", ["old"])
    write_rows(project.data / "versioned.jsonl", ["same"])
    project.recipe(url=f"{served.url}/{{vague,versioned}}.jsonl")
    assert project.run(chunks="0").release is None
    first = project.run()
    assert len(served.gets("vague*")) == 1
    again = project.run()
    assert (again.release, again.built) == (first.release, {"download": 1})
    write_rows(project.data / "vague.jsonl", ["new"])
    assert trained_on(project.run().release) == ["new", "same"]
    assert (len(served.gets("vague*")), len(served.gets("versioned*"))) == (3, 1)


def test_a_checksum_spares_the_download(project, served):
    served.fault(headers={"ETag": None, "Last-Modified": None}, method=None, times=None)
    write_rows(project.data / "a.jsonl", ["old"])
    (project.folder / "sums").write_text(f"{sha256(project.data / 'a.jsonl')}  a.jsonl\n")
    project.recipe(sources={"web": {"url": f"{served.url}/a.jsonl", "checksums": project.folder / "sums"}})
    project.run()
    assert (project.run().built, len(served.gets())) == ({}, 1)


@pytest.mark.parametrize("format", ["jsonl.zst", "parquet"])
def test_a_deeply_nested_row_passes_every_stage(project, format):
    rows = [
        f'{{"text": "{prose(depth)}", "id": {depth}, "kind": "a", "m": {start * depth}1{end * depth}}}\n'
        for depth, start, end in [(1, "[", "]"), (253, '{"a":', "}"), (999, '{"a":', "}"), (1000, "[", "]")]
    ]
    (project.data / "a.jsonl").write_text("".join(rows))
    project.recipe(
        clean={"steps": ["pii", {"field": {"path": "kind", "in": ["a"]}}]},
        exclude=[{"field": "id", "equals": "1", "reason": "asked"}],
        shuffle={},
        mix={"by": "kind", "shares": {"a": 1}},
        export={"format": format, "origin": True},
    )
    release = project.run().release
    assert sorted(trained_on(release, "train_a")) == sorted(map(prose, (253, 999, 1000)))
    if format == "jsonl.zst":
        assert sorted(row["id"] for row in exported(release)) == [253, 999, 1000]
    number = json.loads(cli("why", release, "a.jsonl:4", "--json").stdout)["document"]
    assert json.loads(cli("trace", release, "--document", number, "--json").stdout)["text"] == prose(1000)
    assert Path(release, "report.html").is_file()
