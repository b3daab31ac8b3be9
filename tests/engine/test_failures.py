"""Bad files, damage in the store and running out of memory."""

import errno
import os
import signal
import subprocess
from itertools import chain
from pathlib import Path

import pytest

from corpus_ops import CorpusError, DataError
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.execute.retry import MOST_RETRIES, Tries, next_try
from corpus_ops.engine.store import open_store
from corpus_ops.engine.store.releases import sealed
from corpus_ops.errors import KilledError, NetworkError, explain
from corpus_ops.recipe.loading import load_recipe
from corpus_ops.runs.batches import build_batch
from corpus_ops.runs.local import drive
from corpus_ops.runs.request import Request
from corpus_ops.runs.run import start
from tests.support.corpus import (
    COMMAND,
    cli,
    digests,
    flip_a_bit,
    latest,
    manifest,
    prose,
    receipts,
    releases,
    sha256,
    stored,
    unit_processes,
    until,
    write_chunks,
    write_rows,
)
from tests.support.project import trained_on
from tests.support.tokenizers import write_bpe
from tests.support.troubles import troubled_rows, write_trouble


@pytest.mark.parametrize("harm", ["cut", "empty", "damaged"])
def test_a_bad_zst_fails_its_chunk_alone(project, harm):
    texts = write_chunks(project.data, 30)
    path = project.data / "17.jsonl.zst"
    whole = path.read_bytes()
    if harm == "damaged":
        flip_a_bit(path)
    else:
        path.write_bytes(whole[: len(whole) // 2] if harm == "cut" else b"")
    error = project.cli(expect=1).stderr.partition("error: ")[2]
    assert "chunk 17 failed" in error
    assert "web/17.jsonl.zst" in error
    assert len(receipts(project.root, "preprocess")) == 29
    assert releases(project.root, "corpus") == []
    assert "failed: chunk 17" in cli("status", "--root", project.root).stdout
    path.write_bytes(whole)
    result = project.run()
    assert result.built == {"decompress": 1, "preprocess": 1, "merge": 1}
    assert trained_on(result.release) == list(chain(*texts))


def test_a_wrong_field_does_not_download_everything_first(project, served):
    write_chunks(project.data, 30)
    project.recipe(url=f"{served.url}/{{00..29}}.jsonl.zst")
    with pytest.raises(DataError, match=r'no field "body" .* it has "text". Set sources.web.text'):
        project.run(set=["sources.web.text=body"])
    assert len(served.gets()) < 15


def test_a_corpus_with_nothing_left_is_not_published(project):
    write_rows(project.data / "a.jsonl", [" ", ""])
    with pytest.raises(DataError, match=r"no document is left to publish .*2 as empty"):
        project.run()
    assert releases(project.root, "corpus") == []


@pytest.mark.parametrize("kind", ["memory_error", "worker_killed", "overrun"])
@pytest.mark.children
def test_out_of_memory_halves_the_workers(project, kind):
    write_rows(project.data / "a.jsonl", rows := troubled_rows(kind))
    write_trouble(project.folder).touch()
    project.recipe(clean={"filters": ["trouble:keep"]})
    log = project.cli("--workers", 4, "--memory", "700MB").stderr
    assert "Out of memory with 4 workers; trying again with 2" in log
    assert [(r["workers"], r["memory_retries"]) for r in receipts(project.root, "clean")] == [(2, 1)]
    assert trained_on(latest(project.root, "corpus")) == rows
    assert unit_processes(project.root) == []


@pytest.mark.children
def test_out_of_memory_with_one_worker_names_the_file_and_the_setting(project):
    write_rows(project.data / "a.jsonl", ["TROUBLE always"])
    write_trouble(project.folder).touch()
    project.recipe(clean={"filters": ["trouble:keep"]})
    log = project.cli("--workers", 3, expect=1).stderr
    assert "with 3 workers; trying again with 1" in log
    assert "clean web/a.jsonl: MemoryError. Out of memory with 1 worker" in log
    assert "resources.memory" in log


def test_there_are_always_enough_tries_to_reach_one_worker():
    tries, seen = Tries(workers=1024, memory=1), []
    with pytest.raises(CorpusError, match="with 1 worker"):
        for error in chain([NetworkError("x")] * 5, [KilledError("x")] * 99):
            tries = next_try(error, tries).tries
            seen.append(tries.workers)
    assert seen == [1024] * 5 + [512, 256, 128, 64, 32, 16, 8, 4, 2, 1, 1, 1]
    assert len(seen) <= MOST_RETRIES
    with pytest.raises(DataError):
        next_try(DataError("bad"), Tries(workers=8, memory=1))


@pytest.mark.parametrize(
    "harm", [flip_a_bit, Path.unlink, lambda path: os.truncate(path, 5)], ids=["flip", "gone", "cut"]
)
def test_damaged_inputs_are_rebuilt(project, served, harm):
    texts = write_chunks(project.data, 2)
    project.recipe(url=f"{served.url}/{{00..01}}.jsonl.zst", keep=["download", "decompress", "preprocess"])
    project.run(chunks="0")
    for stage, name in (("download", "data"), ("decompress", "docs-000000"), ("preprocess", "tokens.bin")):
        harm(*stored(project.root, stage, name))
    result = project.run()
    assert result.built == {"download": 2, "decompress": 2, "preprocess": 2, "merge": 1}
    assert trained_on(result.release) == list(chain(*texts))


def wrong_length(shard):
    shard.write_bytes(b"\xff" * 8 + shard.read_bytes()[8:])


@pytest.mark.parametrize(
    "harm",
    [flip_a_bit, lambda path: path.write_bytes(bytes(path.stat().st_size)), wrong_length],
    ids=["flip", "zeros after a power cut", "length"],
)
@pytest.mark.parametrize("words", [60, 2000], ids=["tiny", "read by the worker"])
def test_a_damaged_shard_that_is_not_compressed_is_rebuilt(project, harm, words):
    texts = write_chunks(project.data, 1, documents=20, words=words)
    store = open_store(project.root)
    with start(store, load_recipe(str(project.file)), Request(), Observer(lambda line: None)) as run:
        build_batch(run, run.phases[0], [0], stage="decompress")
    (shard,) = stored(project.root, "decompress", "docs*")
    assert texts[0][10].encode() in shard.read_bytes()
    harm(shard)
    result = project.run()
    assert result.built == {"decompress": 1, "preprocess": 1, "merge": 1}
    assert trained_on(result.release) == texts[0]


def test_a_damaged_receipt_is_no_receipt(project):
    write_chunks(project.data, 2)
    first = project.run()
    flip_a_bit(next((project.root / "_store/receipts/preprocess").iterdir()))
    assert project.run().built == {}, "a run with no change needs no receipt"
    again = project.run(set=["decompress.max_bad_rows=0.4"])
    assert (again.release, again.built) == (first.release, {"decompress": 1, "preprocess": 1})


def test_a_record_from_a_newer_version_is_refused(project):
    write_chunks(project.data, 1)
    release = project.run().release
    newer = {key: value for key, value in manifest(release).items() if key != "check"} | {"format": 2}
    Path(release, "manifest.json").write_bytes(sealed(newer))
    with pytest.raises(CorpusError, match="format 2, from a newer corpus-ops"):
        project.run()


def test_a_damaged_release_is_found_and_restored(project):
    write_chunks(project.data, 2)
    release = Path(project.run().release)
    recorded = digests(release)
    assert "have their recorded digests" in cli("verify", release).stdout
    flip_a_bit(release / "train_text_document.bin")
    flip_a_bit(release / "tokenizer/tokenizer.json")
    assert "train_text_document.bin has another digest" in cli("verify", release, expect=1).stderr
    assert project.run(force=True, chunks="0").release == str(release)
    assert digests(release) == recorded

    (release / "train_text_document.idx").unlink()
    os.truncate(release / "provenance/train.origins", 3)
    project.run()
    assert digests(release) == recorded


def test_a_damaged_file_is_never_carried_into_a_new_release(project):
    write_chunks(project.data, 2)
    project.recipe(preprocess=None, export={})
    first = project.run().release
    recorded = digests(first)
    flip_a_bit(Path(first, "train/part-000000.jsonl.zst"))
    write_rows(project.data / "02.jsonl", ["More."])
    assert (
        digests(project.run().release)["train/part-000000.jsonl.zst"]
        == recorded["train/part-000000.jsonl.zst"]
    )


def test_latest_never_goes_back_to_an_older_plan(project, served):
    path = write_rows(project.data / "a.jsonl", ["Old."])
    project.recipe(url=f"{served.url}/a.jsonl")
    store, quiet = open_store(project.root), Observer(lambda line: None)
    slow = start(store, load_recipe(project.file), Request(), quiet)
    build_batch(slow, slow.phases[0], [0], stage="download")
    write_rows(path, ["New."])
    newer = project.run().release
    assert trained_on(drive(slow).release.location) == ["Old."]
    assert str(latest(project.root, "corpus")) == newer


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_its_download_resumes(project, served, number):
    write_rows(project.data / "a.jsonl", rows := troubled_rows("none"))
    project.recipe(url=f"{served.url}/a.jsonl")
    served.gate("a.jsonl", after=2_500_000, times=1)
    with subprocess.Popen(
        [*COMMAND, "run", project.file, "--root", project.root], stderr=subprocess.PIPE
    ) as process:
        until(
            lambda: any(p.stat().st_size for p in project.root.glob("_store/scratch/partial/*")), "some bytes"
        )
        until(lambda: list(project.root.glob("corpus/state/activity/*.json")), "a record that it runs")
        process.send_signal(number)
        assert b"Traceback" not in (said := process.communicate(timeout=60)[1])
        assert process.returncode != 0
    if number != signal.SIGKILL:
        assert b"Finished work is kept" in said
        assert "running" not in cli("status", "corpus", "--root", project.root).stdout
    until(lambda: not unit_processes(project.root), "the child to die")
    assert trained_on(project.run().release) == rows
    assert served.gets()[-1].headers["Range"] not in (None, "bytes=0-")


def test_merge_refuses_releases_of_different_tokenizers(project):
    texts = write_chunks(project.data, 1)
    other = write_bpe(project.folder / "other", filler=5)
    same, different = (
        project.run(set=[f"preprocess.tokenizer={t}"]).release for t in (project.tokenizer, other)
    )
    merge = ["merge", "--output-prefix", project.folder / "all_text_document", "--input", same]
    assert "different tokenizers" in cli(*merge, different, expect=1).stderr
    cli(*merge, same)
    assert trained_on(project.folder, "all") == texts[0] * 2


def _downloads(server):
    return sum(request.method == "GET" for request in server.requests)


def test_a_wrong_setting_or_a_file_with_the_right_checksum_is_not_fetched_again(project, served):
    flip_a_bit(cut := write_rows(project.data / "cut.jsonl.zst", [prose(0)]))
    (project.data / "SUMS").write_text(f"{sha256(cut)}  {cut.name}\n")
    write_rows(project.data / "other.jsonl", [{"content": prose(0)}])
    for name, keys in (("cut.jsonl.zst", {"checksums": project.data / "SUMS"}), ("other.jsonl", {})):
        project.recipe(sources={"web": {"url": f"{served.url}/{name}", **keys}})
        with pytest.raises(DataError, match=name):
            project.run()
    assert _downloads(served) == len(stored(project.root, "download")) == 2


@pytest.mark.parametrize(
    ("number", "advice"),
    [
        (errno.EFBIG, "ulimit -f"),
        (errno.EMFILE, "ulimit -n"),
        (errno.EIO, "the disk"),
        (errno.EACCES, "permissions"),
    ],
)
def test_the_systems_refusals_get_their_own_advice(number, advice):
    message = str(explain(OSError(number, os.strerror(number), "a.bin")))
    assert advice in message
    assert ("permissions" in message) == (number == errno.EACCES)


@pytest.mark.parametrize("name", ["0.jsonl.zst", "0.jsonl.gz", "0.jsonl"])
def test_a_download_that_proves_damaged_is_not_kept_and_is_fetched_once_more(project, served, name):
    texts = [prose(n) for n in range(5)]
    path = write_rows(project.data / name, texts)
    path.write_bytes(path.read_bytes().removesuffix(b"\n") if name == "0.jsonl" else path.read_bytes())
    project.recipe(url=f"{served.url}/{name}")
    served.fault(name, corrupt=True, times=3)
    with pytest.raises(DataError, match=name):
        project.run()
    assert (_downloads(served), stored(project.root, "download")) == (2, [])
    assert "failed: chunk 0" in cli("status", "--root", project.root).stdout
    assert trained_on(project.run().release) == texts
    assert _downloads(served) == 4
