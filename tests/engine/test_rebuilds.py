"""Only what changed is rebuilt, and the same inputs give the same bytes."""

import json
import os
from itertools import chain
from pathlib import Path

import pytest

from corpus_ops import DataError, RecipeError
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.graph import Unit
from corpus_ops.engine.store import open_store
from corpus_ops.recipe.loading import load_recipe
from corpus_ops.runs.batches import build_batch
from corpus_ops.runs.publishing import publish_run
from corpus_ops.runs.request import Request
from corpus_ops.runs.run import Run, start
from tests.support.corpus import (
    cli,
    digests,
    latest,
    manifest,
    prose,
    receipts,
    releases,
    sha256,
    stored,
    write_chunks,
    write_rows,
)
from tests.support.project import decoded, trained_on
from tests.support.servers import serve
from tests.support.tokenizers import write_wide


def test_the_life_of_thirty_chunks(project, served):
    texts = write_chunks(project.data, 30)
    project.recipe(url=f"{served.url}/{{00..29}}.jsonl.zst")
    first = project.run()
    assert first.built == {"download": 30, "decompress": 30, "preprocess": 30, "merge": 1}
    assert trained_on(first.release) == list(chain(*texts))
    assert manifest(first.release)["documents"] == {"read": 150, "repeated": 0, "written": 150, "dropped": {}}
    assert digests(first.release) == {
        name: file["sha256"] for name, file in manifest(first.release)["files"].items()
    }
    assert len(stored(project.root, "download", "data")) == 30
    assert stored(project.root, "decompress", "docs*") == []

    again = project.run(workers=3, memory="2GB")
    assert (again.release, again.built) == (first.release, {})

    before = digests(first.release)
    texts[17] = [f"Something else, {number}." for number in range(5)]
    write_rows(project.data / "17.jsonl.zst", texts[17])
    changed = project.run()
    assert changed.built == {"download": 1, "decompress": 1, "preprocess": 1, "merge": 1}
    assert changed.release != first.release
    assert trained_on(changed.release) == list(chain(*texts))
    assert digests(first.release) == before
    assert json.loads((project.root / "corpus/latest.json").read_text()) == {
        "release": Path(changed.release).name
    }

    fetched = len(served.gets())
    wide = project.run(set=[f"preprocess.tokenizer={write_wide(project.folder / 'wide')}"])
    assert wide.built == {"decompress": 30, "preprocess": 30, "merge": 1}
    assert len(served.gets()) == fetched
    assert manifest(wide.release)["tokenizer"]["dtype"] == "int32"


def test_a_new_file_that_sorts_first_rebuilds_no_other(project):
    for number in (2, 10):
        write_rows(project.data / f"{number}.jsonl", [f"File {number}."])
    project.run()
    write_rows(project.data / "1.jsonl", ["File 1."])
    result = project.run()
    assert result.built == {"decompress": 1, "preprocess": 1, "merge": 1}
    assert trained_on(result.release) == ["File 1.", "File 2.", "File 10."]


def test_a_rebuild_that_gives_the_same_bytes_stops_there(project):
    write_chunks(project.data, 2)
    first = project.run()
    os.utime(project.data / "01.jsonl.zst", (1, 1))
    again = project.run()
    assert (again.release, again.built) == (first.release, {"decompress": 1})


def test_an_edit_that_keeps_size_and_time_is_noticed(project):
    path = write_rows(project.data / "a.jsonl", ["Before."])
    project.run()
    stat = path.stat()
    write_rows(path, ["Later.."])
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert trained_on(project.run().release) == ["Later.."]


def test_two_recipes_over_one_source_download_it_once(project, served):
    write_chunks(project.data, 3)
    url = f"{served.url}/{{00..02}}.jsonl.zst"
    project.recipe("tokens", url=url)
    project.run()
    project.recipe("text", url=url, preprocess=None, export={}, keep=[])
    assert project.run().built == {"decompress": 3, "export": 3}
    assert len(served.gets()) == 3
    assert len(stored(project.root, "download", "data")) == 3, "the first recipe keeps them"


def test_what_another_recipe_has_yet_to_read_is_not_evicted(project):
    write_chunks(project.data, 3)
    project.recipe("text", preprocess=None, export={})
    project.run(chunks="0")
    project.recipe("tokens")
    project.run()
    assert len(stored(project.root, "decompress", "docs*")) == 2
    project.recipe("text", preprocess=None, export={})
    assert project.run().built == {"export": 2}
    assert stored(project.root, "decompress", "docs*") == []


def test_shards_are_compressed_only_if_they_stay_and_that_changes_no_key(project):
    write_rows(project.data / "a.jsonl", [f"{number} " + "The same words. " * 100 for number in range(20)])
    text_bytes = 20 * 1600

    def shard_sizes():
        return [receipt["files"]["docs-000000"]["size"] for receipt in receipts(project.root, "decompress")]

    first = project.run()
    assert shard_sizes()[0] > text_bytes

    project.recipe("waiting", preprocess=None, dedup={}, export={})
    assert project.run().built["decompress"] == 1
    assert shard_sizes()[0] < text_bytes / 2
    project.recipe()
    again = project.run()
    assert (again.release, again.built) == (first.release, {})

    project.recipe("kept", preprocess=None, export={"format": "parquet"}, keep=["decompress"])
    assert project.run().built["decompress"] == 1
    (kept,) = stored(project.root, "decompress", "docs*")
    assert kept.stat().st_size < text_bytes / 2


def test_a_huge_row_is_compressed_among_plain_ones_and_workers_read_both(project):
    rows = [{"text": f"Row {number}.", "padding": "x" * 400_000} for number in range(7)]
    rows[4]["padding"] = "x" * 9_000_000
    write_rows(project.data / "a.jsonl", rows)
    result = project.run(workers=2)
    (receipt,) = receipts(project.root, "decompress")
    assert 3 * 400_000 < receipt["files"]["docs-000000"]["size"] < 7 * 400_000
    assert trained_on(result.release) == [row["text"] for row in rows]


def test_keeping_nothing_still_makes_a_rerun_free(project, served):
    texts = write_chunks(project.data, 3)
    project.recipe(url=f"{served.url}/{{00..02}}.jsonl.zst", keep=[])
    project.run()
    assert stored(project.root, "download") == stored(project.root, "preprocess", "tokens*") == []
    assert project.run().built == {}
    new = [f"New, {number}." for number in range(5)]
    write_rows(project.data / "02.jsonl.zst", new)
    assert (
        "to build: download 3, decompress up to 3, preprocess up to 3, merge;"
        in project.cli("--dry-run").stdout
    )
    result = project.run()
    assert result.built == {"download": 3, "decompress": 3, "preprocess": 3, "merge": 1}
    assert trained_on(result.release) == [*texts[0], *texts[1], *new]


def test_ranges_add_up_to_one_release(project):
    texts = write_chunks(project.data, 6)
    first = json.loads(project.cli("--chunks", "0-1,4", "--json").stdout)
    assert first == {
        "release": None,
        "built": {"decompress": 3, "preprocess": 3},
        "missing": [2, 3, 5],
        "warnings": [],
    }
    status = json.loads(cli("status", "corpus", "--json", "--root", project.root).stdout)
    assert (status["missing"], status["stages"]["preprocess"]["done"], status["release"]) == (
        [2, 3, 5],
        [0, 1, 4],
        None,
    )
    assert "3 of 6 done; missing: chunks 2-3,5" in cli("status", "--root", project.root).stdout
    second = project.run(chunks="2-5")
    assert second.built == {"decompress": 3, "preprocess": 3, "merge": 1}
    assert trained_on(second.release) == list(chain(*texts))


def test_force_rebuilds_the_chosen_chunks_and_downloads_nothing(project, served):
    write_chunks(project.data, 3)
    project.recipe(url=f"{served.url}/{{00..02}}.jsonl.zst")
    first = project.run()
    assert project.run(force=True, chunks="1").built == {"decompress": 1, "preprocess": 1}
    whole = project.run(force=True)
    assert (whole.release, whole.built) == (first.release, {"decompress": 3, "preprocess": 3, "merge": 1})
    assert len(served.gets()) == 3
    assert len(stored(project.root, "preprocess", "tokens.bin")) == 3, "replaced attempts are removed"


def test_without_merge_each_chunk_is_a_prefix_in_a_weighted_blend(project):
    texts = [[prose(1)], [" "], [prose(2), prose(3)]]
    for number, own in enumerate(texts):
        write_rows(project.data / f"{number}.jsonl", own)
    printed = project.cli("--set", "merge=false").stdout
    release = latest(project.root, "corpus")
    prefixes = [release / prefix for prefix in manifest(release)["splits"]["train"]["prefixes"]]
    assert [decoded(prefix) for prefix in prefixes] == [texts[0], texts[2]]
    tokens = [Path(f"{prefix}.bin").stat().st_size // 2 for prefix in prefixes]
    assert f"--data-path {tokens[0]} {prefixes[0]} {tokens[1]} {prefixes[1]}\n" in printed
    assert f'"train_data_weights": {tokens},' in printed


def test_going_back_to_earlier_content_only_moves_latest(project):
    path = write_rows(project.data / "a.jsonl", ["One."])
    first = project.run().release
    written = Path(first, "manifest.json").stat().st_mtime_ns
    write_rows(path, ["Two."])
    project.run()
    write_rows(path, ["One."])
    assert project.run().release == str(latest(project.root, "corpus")) == first
    assert Path(first, "manifest.json").stat().st_mtime_ns == written


def test_a_removed_file_leaves_and_a_collapse_stops_the_run(project):
    texts = write_chunks(project.data, 10, documents=1)
    project.run()
    (project.data / "09.jsonl.zst").unlink()
    assert trained_on(project.run().release) == list(chain(*texts[:9]))
    for number in (7, 8):
        (project.data / f"{number:02}.jsonl.zst").unlink()
    with pytest.raises(DataError, match=r"2 of the 9 files .* web/07\.jsonl\.zst.*max_shrink"):
        project.run()
    assert len(releases(project.root, "corpus")) == 2
    assert trained_on(project.run(set=["max_shrink=1"]).release) == list(chain(*texts[:7]))


def test_planning_refuses_before_any_work(project, served):
    write_chunks(project.data, 2)
    with pytest.raises(RecipeError, match=r"chunks is 30, but the source has 2 files"):
        project.run(set=["sources.web.chunks=30"])
    project.recipe(url=f"{served.url}/{{00..02}}.jsonl.zst")
    assert "02.jsonl.zst" in project.cli(expect=1).stderr
    assert (
        "chunks are 0-1"
        in project.cli("--set", f"sources.web.url={project.data}", "--chunks", "5", expect=2).stderr
    )
    assert (served.gets("0[01].*"), project.root.exists()) == ([], False)


def test_the_dry_run_says_what_and_why_and_writes_nothing(project, served):
    write_chunks(project.data, 3)
    project.recipe(url=f"{served.url}/{{00..01}}.jsonl.zst")
    size = sum((project.data / f"0{n}.jsonl.zst").stat().st_size for n in range(2))
    first = json.loads(project.cli("--dry-run", "--json").stdout)
    assert (first["would_build"]["download"], first["download"]) == ({"new file": [0, 1]}, size)
    assert first["disk"] > size
    assert not project.root.exists()
    project.run()
    assert "nothing to build" in project.cli("--dry-run").stdout

    write_rows(project.data / "01.jsonl.zst", ["Changed."])
    project.recipe(url=f"{served.url}/{{00..02}}.jsonl.zst")
    lines = project.cli("--dry-run", "--set", "preprocess.prepend_bos=true").stdout.splitlines()
    assert "  download    changed file (chunk 1: web/01.jsonl.zst)" in lines
    assert "  download    new file (chunk 2: web/02.jsonl.zst)" in lines
    assert "  decompress  evicted, and needed again (chunk 0: web/00.jsonl.zst)" in lines
    assert "  preprocess  1 setting changed: preprocess.prepend_bos (chunk 0: web/00.jsonl.zst)" in lines
    assert len(receipts(project.root, "download")) == 2


def test_too_little_disk_is_refused_before_the_work(project, served):
    write_chunks(project.data, 1)
    served.fault("*", method="HEAD", times=None, headers={"Content-Length": 10**17})
    project.recipe(url=f"{served.url}/00.jsonl.zst")
    assert "not enough disk: this needs about" in project.cli(expect=1).stderr
    assert served.gets() == []


@pytest.mark.parametrize("workers", [1, 4])
def test_the_pile_sample_has_the_original_tools_bytes(shared, tmp_path, workers):
    expected = json.loads((shared / "expected.json").read_text())["pile"]["bert"]
    with serve(shared / "pile/train") as server:
        changes = [
            f"sources.pile.url={server.url}/{{00..29}}.jsonl.zst",
            f"preprocess.tokenizer={shared}/tokenizers/bert-large-uncased-vocab.txt",
        ]
        arguments = [
            "run",
            "pile_bert",
            "--root",
            tmp_path,
            "--workers",
            workers,
            *(f"--set={c}" for c in changes),
        ]
        cli(*arguments, env={"NLTK_DATA": str(shared / "nltk_data")})
    release = latest(tmp_path, "pile_bert")
    for kind in ("bin", "idx"):
        assert sha256(release / f"train_text_sentence.{kind}") == expected[f"{kind}_sha256"]
    split = manifest(release)["splits"]["train"]
    assert [split[key] for key in ("documents", "sequences", "tokens")] == [767, 4543, 131617]


def test_two_files_with_equal_content_share_units_and_both_count(project):
    for name in "ab":
        write_rows(project.data / f"{name}.jsonl", ["The same."])
    project.recipe(keep=[])
    project.run()
    write_rows(project.data / "c.jsonl", ["Another."])
    project.cli(env={"CORPUS_OPS_SLOTS": "1"})
    assert trained_on(latest(project.root, "corpus")) == ["The same.", "The same.", "Another."]


def test_each_step_works_from_the_store_alone_as_a_task_must(project, tmp_path):
    write_chunks(project.data, 2)
    project.recipe(dedup={}, shuffle={}, export={})
    store, quiet = open_store(project.root), Observer(lambda line: None)
    ticket = start(store, load_recipe(project.file), Request(), quiet).ticket
    for phase in Run(store, ticket, quiet).phases:
        for number in Run(store, ticket, quiet).needs.stale(phase):
            assert Run(store, ticket, quiet).graph.label(Unit(phase.stages[-1], number))
            with Run(store, ticket, quiet) as run:
                build_batch(run, phase, [number])
                assert run.builder.built.keys() >= set(phase.stages)
    with Run(store, ticket, quiet) as run:
        release = publish_run(run, run.first_try(1)).release
    assert digests(release.location) == digests(project.run(root=tmp_path / "other").release)
