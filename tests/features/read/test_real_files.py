"""Every kind of file that users bring, through a recipe. Each case is a source, so one run covers many."""

import json
from functools import cache

import pytest

import corpus_ops
from corpus_ops.engine.status import status_of
from corpus_ops.engine.store import open_store
from corpus_ops.recipe.plan import RecipePlan
from tests.support.corpus import exported, manifest, write_rows
from tests.support.project import Project, trained_on
from tests.support.real_files import BAD, GOOD, read_pair
from tests.support.tokenizers import bpe_json, write_wide


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Builds the cases that share these limits; returns the release or the error, and the store."""

    @cache
    def run(good, max_row_size, max_bad_rows):
        project = Project(tmp_path_factory.mktemp("cases"))
        # A sound file goes first: a run whose first files all fail gives up on the rest.
        sources = {"sound": {"url": write_rows(project.data / "sound.jsonl", ["Fine."])}}
        for number, case in enumerate(GOOD if good else BAD):
            if (case.max_row_size, case.max_bad_rows) == (max_row_size, max_bad_rows):
                url = case.write(project.data / str(number))
                sources[f"s{number}"] = {
                    "url": url,
                    "text": case.field,
                    "encoding": case.encoding,
                    "split": f"s{number}",
                }
        project.recipe(
            sources=sources,
            export={},
            decompress={"max_row_size": max_row_size, "max_bad_rows": max_bad_rows},
        )
        try:
            return project.run().release, project.root
        except corpus_ops.DataError as error:
            return error, project.root

    return run


@pytest.mark.parametrize("case", GOOD, ids=str)
def test_an_ordinary_file_gives_its_documents(build, case):
    release, _ = build(True, case.max_row_size, case.max_bad_rows)
    name = f"s{GOOD.index(case)}"
    rows, source = exported(release, name), manifest(release)["sources"][name]
    assert [row.pop("text") for row in rows] == case.texts
    assert (trained_on(release, name) if case.texts else []) == case.texts
    assert source["documents"]["dropped"] == case.dropped
    assert sum(file["repaired"] for file in source["files"]) == case.repaired
    assert sorted(source["ignored"]) == sorted(case.ignored)
    if case.extras is not None:
        assert json.dumps(rows) == json.dumps(case.extras)


@pytest.mark.parametrize("case", BAD, ids=str)
def test_a_bad_file_fails_by_name_and_cause(build, case):
    error, root = build(False, case.max_row_size, case.max_bad_rows)
    assert "nothing is published" in str(error)
    status = status_of(open_store(root), RecipePlan, "corpus")
    chunks, source = status.plan.chunks, f"s{BAD.index(case)}"
    (message,) = [r.message for unit, r in status.active.items() if chunks[unit.number].source == source]
    for word in (case.name, *case.words):
        assert word in message


def test_bad_rows_are_set_aside_with_file_line_and_reason(project):
    (project.data / "a.jsonl").write_bytes(
        b'{"text": "One."}\n{"text": "Tw\n\n{"text": "\xff"}\n{"text": "Five."}\n'
    )
    done = project.cli("--json", "--set", "decompress.max_bad_rows=0.5")
    release = json.loads(done.stdout)["release"]
    assert trained_on(release) == ["One.", "Five."]
    assert "warning: web/a.jsonl, line 2 was set aside" in done.stderr
    with open(f"{release}/provenance/bad_rows.jsonl") as file:  # noqa: PTH123
        aside = [json.loads(line) for line in file]
    assert [(row["file"], row["row"]) for row in aside] == [("web/a.jsonl", 2), ("web/a.jsonl", 4)]
    assert "invalid UTF-8" in aside[1]["detail"]


def test_a_tokenizers_truncation_and_padding_are_not_applied_and_wide_ids_are_int32(project):
    folder = write_wide(project.folder / "wide")
    limits = {
        "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "padding": {
            "strategy": {"Fixed": 64},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "!",
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps({**bpe_json(70_000), **limits}))
    write_rows(project.data / "a.jsonl", ["0123456789"])
    release = project.run(set=[f"preprocess.tokenizer={folder}", "preprocess.prepend_bos=true"]).release
    eod = bpe_json(70_000)["added_tokens"][-1]["id"]
    assert read_pair(f"{release}/train_text_document") == [[[eod, *b"0123456789", eod]]]
    assert corpus_ops.open_dataset(f"{release}/train_text_document").dtype == "int32"


def test_special_tokens_in_text_are_text_unless_the_recipe_says_otherwise(project):
    write_rows(project.data / "a.jsonl", ["a<|endoftext|>b", "c", "d"])
    assert trained_on(project.run().release) == ["a<|endoftext|>b", "c", "d"]
    eod = bpe_json()["added_tokens"][-1]["id"]
    matched = project.run(set=["preprocess.special_tokens=match"]).release
    assert read_pair(f"{matched}/train_text_document")[0] == [[ord("a"), eod, ord("b"), eod]]
