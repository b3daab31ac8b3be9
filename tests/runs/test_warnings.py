"""Nothing surprising happens in silence."""

import json
from pathlib import Path

import pytest

from corpus_airflow.dashboard.watch import Watch
from corpus_ops.engine.store import LocalStore
from tests.support.corpus import cli, manifest, prose, releases, write_chunks, write_rows
from tests.support.project import trained_on
from tests.support.real_files import TEXTS, arrow


def warnings_everywhere(project):
    """What `run --json` lists, once it is seen to be in the summary, the report, the card and on the page."""
    done = project.cli("--json")
    result = json.loads(done.stdout)
    page = Watch(LocalStore(project.root), "corpus").look()
    assert page["warnings"] == result["warnings"] == manifest(result["release"])["warnings"]
    for warning in result["warnings"]:
        assert warning["message"] in done.stderr.rpartition("Release ")[2]
        assert f"Warning ({warning['kind']})" in Path(result["release"], "report.html").read_text()
    assert Path(result["release"], "README.md").read_text().count("**Warning:**") == len(result["warnings"])
    again = project.run()
    assert (again.built, again.warnings) == ({}, result["warnings"])
    return {(each["kind"], each["source"], each["file"]): each["message"] for each in result["warnings"]}


def test_a_sound_corpus_has_none(project):
    write_chunks(project.data, 2)
    assert warnings_everywhere(project) == {}


def test_a_file_that_shrank_is_named_with_both_counts(project):
    rows = [prose(n, 10) for n in range(30)]
    for name in ("a", "b"):
        write_rows(project.data / f"{name}.jsonl", rows)
    project.run()
    write_rows(project.data / "a.jsonl", rows[:28])
    write_rows(project.data / "b.jsonl", [*rows, "One more."])
    ((where, message),) = warnings_everywhere(project).items()
    assert where == ("shrunk", "web", "a.jsonl")
    assert "has 28 rows where the last release had 30" in message


def test_files_that_are_now_ignored_are_named_and_have_not_vanished(project):
    for name in ("data-0.arrow", "cache-1.arrow"):
        (project.data / name).write_bytes(arrow())
    project.run()
    (project.data / "state.json").write_text('{"_data_files": [{"filename": "data-0.arrow"}]}')
    project.recipe(max_shrink=0.5)
    message = warnings_everywhere(project)["shrunk", "web", "cache-1.arrow"]
    assert f"is now ignored, and gives 0 rows where the last release had {len(TEXTS)}" in message
    assert trained_on(project.run().release) == TEXTS


def test_a_part_that_lost_all_its_rows_stops_the_run(project):
    for name in ("part-0.json", "part-1.json"):
        write_rows(project.data / name, [name])
    (project.data / "_SUCCESS").touch()
    project.run()
    (project.data / "part-1.json").write_bytes(b"")
    assert "(see part-1.json) has 1 row where the last release had 2" in project.cli(expect=1).stderr
    warnings = project.run(set=["max_shrink=1"]).warnings
    assert ("shrunk", "part-1.json") in [(warning["kind"], warning["file"]) for warning in warnings]


def test_a_source_that_lost_every_document(project):
    write_rows(project.data / "long.jsonl", [prose(0)])
    write_rows(project.data / "short.jsonl", ["Hi.", "Ho."])
    sources = {name: {"url": project.data / f"{name}.jsonl"} for name in ("long", "short")}
    project.recipe(sources=sources, clean={"min_chars": 20})
    error = project.cli(expect=1).stderr
    assert "short gives no document (dropped: 2 as too_short)" in error
    assert "add empty to sources.short.allow" in error
    assert not releases(project.root, "corpus")
    sources["short"]["allow"] = "empty"
    project.recipe(sources=sources, clean={"min_chars": 20})
    assert warnings_everywhere(project) == {
        ("source_lost", "short", None): "the source short gives no document (dropped: 2 as too_short)"
    }


def test_a_size_without_a_unit(project):
    write_chunks(project.data, 1)
    project.recipe(export={"shard_size": 256}, decompress={"shard_size": "256B", "max_row_size": 10**9})
    assert list(warnings_everywhere(project).values()) == [
        "export.shard_size is 256 bytes. If you mean more, add a unit, as in 256MB."
    ]


@pytest.mark.children
@pytest.mark.parametrize("keep", [[], ["download"]])
def test_thirty_identical_files_raise_no_false_alarm(project, keep):
    for number in range(30):
        write_rows(project.data / f"{number:02}.jsonl", [prose(n, 200) for n in range(20)])
    project.recipe(clean={}, export={}, keep=keep)
    done = project.cli("--json")
    assert "warning" not in done.stderr
    assert json.loads(done.stdout)["built"]["preprocess"] == 1


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("key", ["prefix_tokens", "tokens", "documents", "prefix_documents"])
def test_a_changed_digit_in_a_manifest_is_noticed_and_restored(project, key, early):
    write_chunks(project.data, 2)
    project.recipe(merge=False)
    release = project.run().release
    right, changed = manifest(release), manifest(release)
    if early:  # as the first version wrote it
        del changed["check"], changed["warnings"]
        Path(release, "manifest.json").write_text(json.dumps(changed))
        cli("verify", release)
    value = changed["splits"]["train"][key]
    changed["splits"]["train"][key] = [value[0] + 1, value[1]] if isinstance(value, list) else value + 1
    Path(release, "manifest.json").write_text(json.dumps(changed))
    for name in (release, "corpus"):
        assert "manifest.json is damaged" in cli("verify", name, "--root", project.root, expect=1).stderr
    assert manifest(project.run().release)["splits"] == right["splits"]


def test_any_changed_byte_of_a_manifest_that_matters_is_noticed(project):
    write_chunks(project.data, 1)
    path = Path(project.run().release, "manifest.json")
    right = path.read_bytes()
    for place in [n for n, byte in enumerate(right) if chr(byte).isalnum()][::37]:
        path.write_bytes(right[:place] + bytes([right[place] ^ 1]) + right[place + 1 :])
        assert "manifest.json is damaged" in cli("verify", path.parent, expect=1).stderr
