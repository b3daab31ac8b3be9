"""What users stored with a release opens, whole, in every later one. Never make these archives again."""

import json
import tarfile
from pathlib import Path

import pytest

from corpus_ops.engine.records import FORMAT
from tests.compatibility.freeze import ROWS, build
from tests.support.corpus import cli, latest


@pytest.fixture(params=range(1, FORMAT + 1))
def old(request, project):
    with tarfile.open(Path(__file__).with_name(f"store-{request.param}.tar.gz")) as archive:
        archive.extractall(project.folder, filter="data")
    return project


def ask(project, *words):
    return json.loads(cli(*words, "--json", "--root", project.root).stdout)


def test_its_release_answers_after_gc(old):
    status = ask(old, "status", "corpus")
    assert (status["current"], status["missing"]) == (True, [])
    cli("gc", "--grace", 0, "--root", old.root)
    assert "have their recorded digests" in cli("verify", status["release"]).stdout
    fates = [ask(old, "why", "corpus", origin)["fate"] for origin in ("0.jsonl:3", "0.jsonl:4", "1.jsonl:2")]
    assert fates == ["too_short", "excluded", "duplicate"]
    found = ask(old, "trace", "corpus", "--document", ask(old, "why", "corpus", "1.jsonl:3")["document"])
    assert (found["origin"], found["text"]) == ("web/1.jsonl:3", ROWS["1.jsonl"][2])


def test_its_receipts_still_count(old):
    """The server has another port now. A stage whose version is raised belongs in this list too."""
    release = latest(old.root, "corpus")
    result = build(old)
    assert (list(result.built), result.release) == (["download"], str(release))
