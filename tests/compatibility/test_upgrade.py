"""A store that a released version built opens and upgrades. `recording.py` made the archives; never make them again."""

import json
import tarfile
from pathlib import Path

import pytest
import yaml

import corpus_ops
from corpus_ops import DataError
from tests.compatibility.recording import FOLDER, HERE, entered, run
from tests.support.corpus import cli, latest, manifest, releases

pytestmark = pytest.mark.slow


RECORDED = sorted(int(path.name.removeprefix("folder-").partition(".")[0]) for path in HERE.glob("folder-*"))


@pytest.fixture(params=RECORDED)
def fetched(request, tmp_path):
    """Enters a user's old folder, and gives the list of the URLs that are fetched from then on."""
    with tarfile.open(HERE / f"folder-{request.param}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    with entered(tmp_path / "folder") as urls:
        yield urls


def names():
    return sorted(path.stem for path in Path().glob("*.yaml"))


def ask(*words):
    return json.loads(cli(*words, "--json", "--root", "store").stdout)


def stored_files():
    paths = [*Path("store").glob("*/releases/**/*"), *Path("store").glob("*/latest.json")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def splits_by_origin(release):
    opened = corpus_ops.open_release(release)
    return {document.origin: split for split in opened for document in opened[split]}


def test_every_release_survives_gc_and_still_answers(fetched):
    before = stored_files()
    pins = [release["id"] for release in ask("releases", "plain")["releases"] if release["pinned"]]
    assert len(pins) == len(releases("store", "plain")) - 1
    cli("gc", "--grace", 0, "--keep-releases", 1, "--root", "store")
    assert stored_files() == before

    for name in names():
        assert ask("status", name)["release"] == str(latest("store", name).resolve())
        for release in releases("store", name):
            assert "have their recorded digests" in cli("verify", release).stdout
            split = "stable" if name == "phased" else "train"
            traced = ask("trace", release, "--split", split, "--document", 0)
            assert 0 in ask("why", release, traced["origin"])["documents"]
    first_row = json.loads(Path("web/0.jsonl").read_text().splitlines()[0])
    assert ask("trace", "plain", "--document", 0)["text"] == first_row["text"]
    assert ask("why", "deduplicated", "web/1.jsonl:9")["keeper"] == "web/0.jsonl:9"
    assert ask("why", "excluded", "web/0.jsonl:2")["exclusion"] == "takedown"


def test_an_upgrade_downloads_nothing_and_trains_on_no_held_out_document(fetched):
    cli("gc", "--grace", 0, "--root", "store")
    forecast = ask("run", FOLDER / "plain.yaml", "--dry-run")
    assert forecast["download"] == 0
    is_of_0_1 = manifest(latest("store", "plain"))["versions"]["corpus-ops"] == "0.1.0"
    if is_of_0_1:
        assert list(forecast["would_build"]["decompress"]) == [
            "this version of corpus-ops builds it differently"
        ]

    if is_of_0_1 and "ruled" in names():
        with pytest.raises(DataError, match=r"set sources\.books\.lacks_fields"):
            run("ruled")
        recipe = yaml.safe_load(Path("ruled.yaml").read_text())
        recipe["sources"]["books"]["lacks_fields"] = ["meta.n"]
        Path("ruled.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))

    # This recipe keeps no download, but the others keep the same files.
    for name in sorted(names(), key=lambda name: name == "everything"):
        old = latest("store", name)
        try:
            new = run(name).release
        except DataError as stop:
            assert "max_moved" in str(stop)
            assert latest("store", name) == old
            continue
        was, now = splits_by_origin(old), splits_by_origin(new)
        assert [origin for origin in now if now[origin] == "train" != was.get(origin, "train")] == []
        assert ask("diff", old, new)["files"] == {"added": [], "removed": [], "changed": []}
    assert fetched == []


@pytest.mark.parametrize(
    ("fetched", "name", "seed"),
    [(1, "shuffled", ""), (2, "shuffled", ""), (2, "reseeded", "seed: 7, holdout_seed: 7, ")],
    indirect=["fetched"],
)
def test_the_guard_stops_another_draw_and_its_line_keeps_the_old_split(fetched, name, seed):
    old = latest("store", name)
    with pytest.raises(DataError, match="would change their split") as stop:
        run(name)
    line = str(stop.value).partition("To keep the split, write: shuffle: ")[2].splitlines()[0]
    assert line.startswith(f"{{{seed}holdout: {{test: ")
    new = run(name, set=[f"shuffle={line}"]).release
    assert splits_by_origin(new) == splits_by_origin(old)
    assert [change for change in ask("diff", old, new)["settings"] if "shuffle" in change["key"]] == []
