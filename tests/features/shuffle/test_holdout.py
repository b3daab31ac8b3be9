"""How holdouts are drawn, and the guard that keeps held-out documents in their split."""

import hashlib
import re
import shutil
from pathlib import Path

import pytest
import yaml

from corpus_ops.engine.store import open_store
from corpus_ops.errors import DataError, RecipeError
from corpus_ops.recipe.loading import load_recipe
from corpus_ops.recipe.plan import RecipePlan
from corpus_ops.runs.moves import counting
from corpus_ops.runs.moves.counting import count_moves
from tests.support.corpus import (
    cli,
    exported_texts,
    flip_a_bit,
    latest,
    manifest,
    releases,
    stored,
    write_recipe,
    write_rows,
)

TEXTS = [f"Cafe\u0301 number {number}" for number in range(300)]  # NFC changes each of them
TENTH = {"validation": 0.1}


def drawn(low, high, seed=42, texts=TEXTS):
    """The texts whose hash lies in this range. Every version has drawn them so."""

    def draw(text):
        digest = hashlib.blake2b(f"{seed}:{text}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little") / 2**64

    return {text for text in texts if low <= draw(text) < high}


def split_of(release, split):
    return set(exported_texts(release, split))


@pytest.fixture
def build(project):
    write_rows(project.data / "a.jsonl", TEXTS[:150])
    write_rows(project.data / "b.jsonl", TEXTS[150:])

    def run(*changes, **keys):
        project.recipe(preprocess=None, export={}, **keys)
        return project.run(set=list(changes))

    return run


def refusal(build, *changes, **keys):
    with pytest.raises(DataError, match="would change their split") as caught:
        build(*changes, **keys)
    return str(caught.value)


def keeping_line(message):
    return yaml.safe_load(re.search(r"To keep the split, write: (.*)", message)[1])


def accepting_line(message):
    return re.search(r"To accept the move, .*--set (\S+)", message)[1]


def test_another_seed_or_a_further_holdout_leaves_the_validation_set_alone(build):
    first = build(shuffle={"holdout": TENTH}).release
    second = build(shuffle={"seed": 7, "holdout": {"validation": 0.1, "test": 0.1}}).release
    assert split_of(first, "validation") == split_of(second, "validation") == drawn(0, 0.1)
    assert exported_texts(first, "validation") != exported_texts(second, "validation")
    assert split_of(second, "test") == drawn(0.1, 0.2)


def test_a_new_draw_stops_even_if_every_file_has_changed(project):
    texts = [f"Text {number}." for number in range(50)]
    write_rows(project.data / "a.jsonl", texts)
    project.recipe(shuffle={"seed": 7, "holdout_seed": 7, "holdout": TENTH})
    project.run()
    write_rows(project.data / "a.jsonl", [*texts, "One more."])
    project.recipe(shuffle={"seed": 7, "holdout": TENTH})
    with pytest.raises(DataError, match=r"(?s)drawn anew.*write: shuffle: \{seed: 7, holdout_seed: 7\}"):
        project.run()
    assert project.run(set=["shuffle.holdout_seed=7"]).release


def test_the_written_order_is_in_the_plan_the_manifest_and_the_diff(project, build):
    """Sources bring both splits, so that the order of the splits does not give away that of the holdouts."""
    sources = {"web": {"url": project.data}}
    for split in ("test", "validation"):
        write_rows(project.folder / f"{split}.jsonl", [split])
        sources[split] = {"url": project.folder / f"{split}.jsonl", "split": split}
    built, plans = [], []
    for order in (["validation", "test"], ["test", "validation"]):
        shuffle = {"holdout": dict.fromkeys(order, 0.1), "max_moved": 1}
        built.append(build(sources=sources, shuffle=shuffle).release)
        plans.append(RecipePlan.last(open_store(str(project.root)), "corpus"))
        assert split_of(built[-1], order[0]) == drawn(0, 0.1) | {order[0]}
        assert list(plans[-1].recipe.shuffle.holdout) == order
        assert list(manifest(built[-1])["recipe"]["shuffle"]["holdout"]) == order
    assert plans[0].id != plans[1].id
    assert "shuffle.holdout: [validation, test] -> [test, validation]" in cli("diff", *built).stdout


@pytest.mark.parametrize(
    ("own", "order"),
    [
        ({"extra": 0.1, "test": 0.2}, ["validation", "test", "extra"]),
        ({"test": 0.1, "validation": 0.1}, ["test", "validation"]),
    ],
)
def test_inherited_holdouts_come_first_unless_all_are_written_again(project, own, order):
    base = project.recipe(shuffle={"holdout": {"validation": 0.1, "test": 0.1}})
    child = write_recipe(project.folder / "child.yaml", extends=base, shuffle={"holdout": own})
    assert list(load_recipe(child).recipe.shuffle.holdout) == order


def test_slimpajama_draws_test_first_as_it_always_has():
    assert list(load_recipe("slimpajama").recipe.shuffle.holdout) == ["test", "validation"]


@pytest.mark.parametrize(
    ("shuffle", "cause", "stay"),
    [
        ({"holdout": TENTH, "holdout_seed": 7}, "holdout_seed is 7", drawn(0, 0.1, 7)),
        ({"holdout": {"test": 0.1, "validation": 0.1}}, "in that order", set()),
        ({"holdout": {"validation": 0.05}}, "holdout is {validation: 0.05}", drawn(0, 0.05)),
        (None, "holdout is {}", set()),
    ],
)
def test_another_draw_stops_and_both_ways_out_work(project, build, shuffle, cause, stay):
    first = build(shuffle={"holdout": TENTH}).release
    message = refusal(build, shuffle=shuffle)
    held_out = drawn(0, 0.1)
    assert f"{len(held_out - stay)} of {len(held_out)} held-out documents" in message
    assert cause in message
    assert list(project.root.glob("corpus/releases/*")) == [Path(first)]

    kept = build(shuffle={**(shuffle or {}), **keeping_line(message)["shuffle"]}).release
    assert split_of(kept, "validation") == held_out

    accepted = build(accepting_line(message), shuffle=shuffle).release
    assert latest(project.root, "corpus") == Path(accepted) != Path(kept)
    assert build(shuffle=shuffle).release == accepted, "the limit is needed once, and changes no byte"


def test_the_limit_is_a_share_and_is_in_no_key_or_id(project, build):
    build(shuffle={"holdout": TENTH})
    share = len(drawn(0.05, 0.1)) / len(drawn(0, 0.1))
    half = {"validation": 0.05}
    refusal(build, shuffle={"holdout": half, "max_moved": share - 0.01})
    plans = sorted(project.root.glob("corpus/plans/*"))
    assert build(shuffle={"holdout": half, "max_moved": share}).built == {}
    assert sorted(project.root.glob("corpus/plans/*")) == plans
    with pytest.raises(RecipeError, match="max_moved"):
        build("shuffle.max_moved=2")


def test_a_cleaning_setting_is_named_as_the_cause(build):
    build(shuffle={"holdout": TENTH}, clean={"normalize": "none"})
    message = refusal(build, shuffle={"holdout": TENTH}, clean={"normalize": "nfc", "max_loss": 0.9})
    assert "What changed: clean.normalize: none -> nfc." in message


def test_changed_files_are_not_compared_and_renamed_ones_are(project, build):
    build(shuffle={"holdout": TENTH})
    write_rows(project.data / "a.jsonl", TEXTS[149::-1])
    write_rows(project.data / "0.jsonl", ["A new file, which gives the others new numbers."])
    assert split_of(build(shuffle={"holdout": TENTH}).release, "validation") >= drawn(0, 0.1)

    write_rows(project.data / "a.jsonl", TEXTS[:150])
    message = refusal(build, sources={"renamed": {"url": project.data}}, shuffle={})
    count = len(drawn(0, 0.1, texts=TEXTS[150:]))
    assert f"{count} of {count} held-out documents" in message
    row = int(re.search(r"web/b\.jsonl:(\d+)", message)[1])
    assert TEXTS[149 + row] in drawn(0, 0.1)


def test_a_source_that_leaves_its_split_is_stopped_without_a_shuffle(project, build):
    def sources(split):
        return {
            "a": {"url": project.data / "a.jsonl"},
            "b": {"url": project.data / "b.jsonl", "split": split},
        }

    build(sources=sources("dev"))
    message = refusal(build, sources=sources("train"))
    assert "150 from dev to train" in message
    assert keeping_line(message) == {"sources": {"b": {"split": "dev"}}}
    assert "were in the source b" in refusal(build, sources={"a": {"url": project.data}})
    assert exported_texts(build(accepting_line(message), sources=sources("train")).release) == TEXTS


def test_dropping_a_held_out_document_or_holding_out_more_is_no_move(project, build):
    build(shuffle={"holdout": TENTH})
    gone = min(drawn(0, 0.1, texts=TEXTS[:150]))
    exclude = [{"file": "a.jsonl", "row": TEXTS.index(gone) + 1, "reason": "asked"}]
    release = build(shuffle={"holdout": {"validation": 0.3}}, exclude=exclude).release
    assert split_of(release, "validation") == drawn(0, 0.3) - {gone}


@pytest.mark.parametrize("memory", [5_000, 10**9])
def test_repeats_count_once_whatever_the_memory(project, build, memory, monkeypatch):
    monkeypatch.setattr("corpus_ops.documents.sorts.sorting._BLOCK", 16)
    monkeypatch.setattr(counting, "count_moves", lambda *words: count_moves(*words[:-1], memory))

    def sources(split):
        return {"web": {"url": project.data, "weight": 3, "split": split}}

    build(sources=sources("test"), shuffle={})
    with pytest.raises(DataError, match=f"^{len(drawn(0.5, 1))} of 300 held-out documents"):
        build(sources=sources("train"), shuffle={"holdout": {"test": 0.5}})


def test_damaged_origins_are_rebuilt_or_reported(project, build):
    first = build(shuffle={"holdout": TENTH}).release
    before = set(stored(project.root, "provenance", "train.origins"))
    message = refusal(build, shuffle={})
    (origins,) = set(stored(project.root, "provenance", "train.origins")) - before
    origins.write_bytes(bytes(origins.stat().st_size))
    assert refusal(build, shuffle={}) == message

    flip_a_bit(Path(first, "provenance/validation.origins"))
    with pytest.raises(DataError, match=r"validation\.origins is missing or damaged.*max_moved=1"):
        build(shuffle={"holdout": TENTH, "seed": 1})
    assert len(releases(project.root, "corpus")) == 1


@pytest.mark.parametrize("shuffle", [{"holdout": TENTH, "holdout_seed": 1}, {}])
def test_the_guard_holds_when_the_last_release_is_lost(project, build, shuffle):
    first = build(shuffle={"holdout": TENTH}).release
    (project.root / "corpus/latest.json").unlink()
    with pytest.raises(DataError, match="would change their split"):
        build(shuffle=shuffle)
    shutil.rmtree(first)
    with pytest.raises(DataError, match=r"manifest\.json is missing or damaged.*max_moved=1"):
        build(shuffle=shuffle)
    assert build(shuffle={"holdout": TENTH}).release == first
