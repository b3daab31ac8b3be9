"""One contract for both stores, and whole builds on S3."""

import json
import random
import uuid

import pytest

import corpus_ops
from corpus_ops import RecipeError
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.store import LocalStore, open_store
from corpus_ops.errors import NetworkError
from corpus_ops.recipe.loading import load_recipe
from corpus_ops.runs.local import drive
from corpus_ops.runs.request import Request
from corpus_ops.runs.run import start
from tests.support.corpus import cli, digests, prose, sha256, write_chunks, write_rows
from tests.support.project import trained_on
from tests.support.s3 import serve_s3


@pytest.fixture(scope="module")
def server():
    with serve_s3(page_size=7) as running:
        yield running


@pytest.fixture
def s3(server, monkeypatch, tmp_path):
    for name, value in {**server.env, "CORPUS_OPS_SCRATCH": str(tmp_path / "scratch")}.items():
        monkeypatch.setenv(name, value)
    server.root = f"s3://{server.bucket}/{uuid.uuid4().hex}/my store"
    return server


@pytest.fixture(params=["disk", "s3"])
def store(request, tmp_path):
    return open_store(
        tmp_path / "my store" if request.param == "disk" else request.getfixturevalue("s3").root
    )


def test_what_is_not_there(store):
    assert (store.read("a/b"), store.size("a/b"), store.names("a"), list(store.walk("a"))) == (
        None,
        None,
        [],
        [],
    )
    store.remove("a/b")
    with pytest.raises(FileNotFoundError), store.open("a/b") as file:
        file.read()
    with pytest.raises(FileNotFoundError):
        store.link("a/b", "c")


def test_records_are_replaced_whole_or_written_once(store):
    store.write("a/é #?.json", b"one", replace=False)
    store.write("a/é #?.json", b"two", replace=False)
    assert store.read("a/é #?.json") == b"one"
    store.write("a/é #?.json", b"")
    assert (store.read("a/é #?.json"), store.size("a/é #?.json"), store.names("a")) == (b"", 0, ["é #?.json"])


@pytest.mark.parametrize("size", [0, 100, 20_000_000])
def test_large_files_stream_in_and_out(store, size, tmp_path):
    content = random.Random(size).randbytes(size)
    with store.create("unit/data") as file:
        for at in range(0, size, 3_000_000):
            file.write(content[at : at + 3_000_000])
    store.write("release/data", b"older")
    store.link("unit/data", "release/data")
    store.remove("unit")
    with store.open("release/data") as file:
        file.seek(size // 2)
        assert file.read(50) == content[size // 2 :][:50]
    with store.local("release/data", tmp_path) as path:
        with store.local("release/data", tmp_path) as of_another_worker:
            assert of_another_worker.read_bytes() == content
        assert path.read_bytes() == content


@pytest.mark.parametrize("size", [0, 20_000_000])
def test_a_file_is_assembled_from_blocks_in_any_order(store, size):
    content = random.Random(size).randbytes(size)
    with store.assemble("unit/data", size) as target:
        for at in reversed(range(0, size, target.block)):
            target.put(at, content[at : at + target.block])
    assert store.read("unit/data") == content


def test_adopting_moves_the_file(store, tmp_path):
    (tmp_path / "download").write_bytes(b"bytes")
    store.adopt(tmp_path / "download", "unit/data")
    assert (store.read("unit/data"), (tmp_path / "download").exists()) == (b"bytes", False)


def test_listings_are_whole_and_folders_end_at_their_slash(store):
    for number in range(20):
        store.write(f"a/{number:02}/file", b"x" * number)
    store.write("ab/file", b"")
    assert store.names("") == ["a", "ab"]
    assert store.names("a") == [f"{number:02}" for number in range(20)]
    assert sorted((entry.path, entry.size) for entry in store.walk("a")) == [
        (f"a/{n:02}/file", n) for n in range(20)
    ]
    store.remove("a")
    assert [entry.path for entry in store.walk("")] == ["ab/file"]


def test_a_release_has_the_same_id_and_bytes_on_both_stores(project, s3, served, tmp_path):
    write_chunks(project.data, 2, documents=30)
    write_rows(project.data / "02.jsonl.zst", [prose(("", 0, 0)), "Short.", prose("more")])
    s3.client.put_object(Bucket=s3.bucket, Key="in/a.jsonl", Body=json.dumps({"text": prose("s3")}).encode())
    sources = {
        "web": {"url": f"{served.url}/{{00..02}}.jsonl.zst"},
        "bucket": {"url": f"s3://{s3.bucket}/in"},
    }
    project.recipe(
        sources=sources, clean={"min_chars": 20}, dedup={}, shuffle={"holdout": {"test": 0.2}}, export={}
    )
    on_disk, on_s3 = project.run(), project.run(root=s3.root)
    assert on_s3.release == on_disk.release.replace(str(project.root), s3.root)
    assert [path for path in (tmp_path / "scratch").rglob("*") if path.is_file()] == []

    cli("gc", "--root", s3.root, "--grace", 0, "--keep-releases", 1)
    assert project.run(root=s3.root).built == {}
    assert "have their recorded digests" in cli("verify", on_s3.release).stdout
    key = on_s3.release.removeprefix(f"s3://{s3.bucket}/") + "/train_text_document.bin"
    s3.client.download_file(s3.bucket, key, f"{on_disk.release}/from-s3")
    assert sha256(f"{on_disk.release}/from-s3") == digests(on_disk.release)["train_text_document.bin"]


def test_a_damaged_object_is_rebuilt_and_not_published(project, s3):
    write_chunks(project.data, 2)
    project.recipe(merge=False)
    project.run(root=s3.root, chunks="0")
    store = open_store(s3.root)
    (path,) = (entry.path for entry in store.walk("_store/units") if entry.path.endswith("tokens.bin"))
    store.write(path, bytes(store.size(path)))
    result = project.run(root=s3.root)
    assert result.built["preprocess"] == 2
    assert "have their recorded digests" in cli("verify", result.release).stdout


def test_a_missing_bucket_is_named(project, s3):
    write_chunks(project.data, 1)
    with pytest.raises(RecipeError, match="the bucket nowhere does not exist"):
        corpus_ops.run(project.file, root="s3://nowhere/store")


def test_a_store_that_fails_between_units_is_asked_again(project):
    class Flaky(LocalStore):
        armed = False

        def read(self, path):
            if self.armed and "receipts/" in path:
                self.armed = False
                raise NetworkError("the server answered SlowDown.")
            return super().read(path)

    texts = write_chunks(project.data, 1)
    store, warnings = Flaky(project.root), []
    observer = Observer(lambda _: None, warnings.append)
    run = start(store, load_recipe(project.file), Request(), observer)
    store.armed = True
    assert trained_on(drive(run).release.location) == texts[0]
    assert warnings == ["the server answered SlowDown. Trying again in 2 s."]
