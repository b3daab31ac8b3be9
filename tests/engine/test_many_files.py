"""What a corpus of many files costs, counted in requests and in files opened."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from pydantic import Field

from corpus_ops import DataError
from corpus_ops.engine.execute.attempt import Attempt
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.keys import describe
from corpus_ops.engine.store import LocalStore, open_store
from corpus_ops.features.shuffle import slices
from corpus_ops.recipe.loading import load_recipe
from corpus_ops.runs.batches import build_batch
from corpus_ops.runs.publishing import publish_run
from corpus_ops.runs.request import Request
from corpus_ops.runs.run import Run, start
from tests.support.corpus import (
    digests,
    exported_texts,
    flip_a_bit,
    manifest,
    prose,
    receipts,
    stored,
    write_rows,
)
from tests.support.project import Project, trained_on
from tests.support.s3 import StrictS3

QUIET = Observer(lambda line: None)


def write_files(project, count, documents=1):
    texts = [[prose((number, n), 20) for n in range(documents)] for number in range(count)]
    for number, own in enumerate(texts):
        write_rows(project.data / f"{number:03}.jsonl", own)
    return [text for own in texts for text in own]


def counted(monkeypatch, owner, method):
    """The first argument of each call."""
    calls, real = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda self, first: calls.append(first) or real(self, first))
    return calls


def as_tasks(store, recipe, done):
    """Each step with nothing but the store and the ticket, as Airflow takes them."""
    first = start(store, load_recipe(recipe), Request(), QUIET)
    numbers = first.hand_on(0)
    done("plan")
    for position, phase in enumerate(first.phases):
        for stage in phase.stages:
            for number in numbers:
                with Run(store, first.ticket, QUIET, position=position) as run:
                    build_batch(run, phase, [number], stage=stage)
                done(stage)
        with Run(store, first.ticket, QUIET, position=position) as run:
            assert run.needs.missing(phase) == []
            run.pass_gate()
            if position + 1 < len(first.phases):
                numbers = run.hand_on(position + 1)
        done(f"gate of {phase.name}")
    with Run(store, first.ticket, QUIET) as run:
        return publish_run(run, run.first_try(1)).release


def test_a_task_reads_as_many_objects_in_a_large_corpus_as_in_a_small_one(tmp_path, monkeypatch):
    def requests_for(files):
        (folder := tmp_path / str(files)).mkdir()
        project, found = Project(folder), {}
        write_files(project, files)
        project.recipe(dedup={"exact": True}, shuffle={}, keep=["preprocess", "shuffle"])
        project.run()
        with StrictS3().running() as s3:
            for name, value in s3.env.items():
                monkeypatch.setenv(name, value)
            paths = (path for path in project.root.rglob("*") if path.is_file())
            s3.objects = {str(path.relative_to(project.root)): path.read_bytes() for path in paths}
            start(store := open_store("s3://corpus"), load_recipe(project.file), Request(), QUIET).hand_on(0)
            write_rows(project.data / "000.jsonl", ["Another text."])
            s3.requests.clear()

            def done(task):
                # A unit that reads every chunk's file has those for its own work.
                is_global = task in ("match", "resolve", "gather")
                asked = [r for r in s3.requests if not (is_global and "/units/" in r.path)]
                found[task] = sum(request.method in ("GET", "HEAD") for request in asked)
                s3.requests.clear()

            release = as_tasks(store, project.file, done)
        assert release.manifest["id"] == Path(project.run().release).name
        return found

    small, large = requests_for(20), requests_for(32)
    assert {"decompress", "sign", "match", "scatter", "gather", "preprocess", "merge"} < small.keys()
    assert large == small


def test_a_change_to_the_first_file_reads_the_receipt_of_no_other(project, monkeypatch):
    texts = write_files(project, 40)
    project.run()
    before = {str(path.relative_to(project.root)) for path in project.root.glob("_store/receipts/*/*")}
    reads = counted(monkeypatch, LocalStore, "read")
    write_rows(project.data / "000.jsonl", texts[:1] * 2)
    assert project.run().built == {"decompress": 1, "preprocess": 1, "merge": 1}
    assert len(before) > 80
    assert before.isdisjoint(reads)


def test_a_snapshot_hides_neither_a_lost_receipt_nor_its_own_damage(project):
    write_files(project, 20)
    release = project.run().release
    assert project.run().built == {}
    first, second, *_ = project.root.glob("_store/receipts/decompress/*")
    first.unlink()
    flip_a_bit(second)
    assert project.run().built == {"decompress": 2}
    snapshots = list(project.root.glob("corpus/state/snapshots/*"))
    assert snapshots
    for path in snapshots:
        flip_a_bit(path)
    result = project.run()
    assert (result.release, result.built) == (release, {})


def test_tiny_files_are_built_together_and_a_bad_one_fails_alone(project):
    texts = write_files(project, 70)
    write_rows(project.data / "071.jsonl", texts[-1:])
    (project.data / "040.jsonl").write_text("{broken\n")
    with pytest.raises(DataError, match=r"chunk 40 failed.*\n.*040\.jsonl"):
        project.run()
    attempts = Counter(receipt["attempt"] for receipt in receipts(project.root, "decompress"))
    assert (attempts.total(), max(attempts.values())) == (70, 32)
    write_rows(project.data / "040.jsonl", texts[40:41])
    result = project.run()
    assert result.built == {"decompress": 1, "preprocess": 1, "merge": 1}
    assert trained_on(result.release) == [*texts, texts[-1]]
    left = {path.name for path in project.root.glob("_store/units/decompress/*/*/*")}
    assert left == {"columns"}, "the text is evicted, and the columns never are"


def test_a_new_max_bad_rows_reads_no_file_again_and_still_holds(project):
    write_files(project, 3, documents=3)
    with (project.data / "001.jsonl").open("a") as file:
        file.write("{broken\n")
    with pytest.raises(DataError, match="max_bad_rows"):
        project.run()
    assert project.run(set=["decompress.max_bad_rows=0.3"]).built == {
        "decompress": 1,
        "preprocess": 1,
        "merge": 1,
    }
    assert project.run(set=["decompress.max_bad_rows=0.5"]).built == {}
    with pytest.raises(DataError, match=r"001\.jsonl.*max_bad_rows"):
        project.run()


@pytest.fixture
def piled(project):
    """25 chunks, and about as many piles."""
    write_files(project, 25, documents=8)
    project.recipe(shuffle={"pile_size": 1000, "holdout": {"test": 0.05}}, preprocess=None, export={})
    return project


def test_slices_give_the_same_release_from_fewer_reads(piled, monkeypatch, tmp_path):
    opened = counted(monkeypatch, Attempt, "open")

    def build(root):
        opened.clear()
        result = piled.run(root=root)
        return result, sum("/scatter/" in f.location or "/regroup/" in f.location for f in opened)

    direct, direct_reads = build(piled.root)
    monkeypatch.setattr(slices, "_GAIN", 1)
    sliced, sliced_reads = build(root := tmp_path / "sliced")
    assert "regroup" in sliced.built.keys() - direct.built.keys()
    assert digests(sliced.release) == digests(direct.release)
    assert sliced_reads < direct_reads / 2
    assert stored(root, "regroup", "docs*") == stored(root, "scatter", "docs*") == []

    write_rows(piled.data / "024.jsonl", ["New.", *(prose(number) for number in range(7))])
    refreshed = piled.run(root=root)
    assert refreshed.built["scatter"] == 25, "each is restored once"
    assert "New." in [
        t for split in manifest(refreshed.release)["splits"] for t in exported_texts(refreshed.release, split)
    ]


@pytest.mark.parametrize(("chunks", "piles"), [(2084, 5200), (25_000, 50_000), (100_000, 30)])
def test_the_reads_of_a_large_shuffle_grow_with_the_root_of_the_chunks(chunks, piles):
    assert slices.is_worth_it(chunks, piles)
    cut = slices.cut(dict.fromkeys(range(chunks), piles), chunks)
    counts = Counter(each.places for each in cut if not each.place)
    reads = sum(len(each.chunks) for each in cut)
    reads += sum(
        groups * len(slices.overlapping(n, piles, places))
        for places, groups in counts.items()
        for n in range(piles)
    )
    assert reads < chunks + 2.5 * piles * chunks**0.5


def test_a_pile_is_given_exactly_the_slices_that_share_a_hash_with_it():
    for piles in range(1, 14):
        for places in range(1, 14):
            for pile in range(piles):
                own = slices.span(pile, piles)
                spans = enumerate(slices.span(place, places) for place in range(places))
                shared = [
                    place for place, other in spans if other.start < own.stop and own.start < other.stop
                ]
                assert list(slices.overlapping(pile, piles, places)) == shared


@pytest.mark.parametrize("count", [9, 1000, 1001, 2500])
def test_every_item_of_a_long_setting_is_in_the_key(count):
    class Long(Params):
        names: tuple[str, ...]
        unhashed: tuple[int, ...] = Field(exclude=True)

    def hashed(names, unhashed=range(count)):
        return describe(1, Long(names=names, unhashed=unhashed), {}, {})

    names = [f"é{n}" for n in range(count)]
    assert hashed(names, unhashed=range(20)) == hashed(names)
    for place in (0, count // 2, count - 1):
        assert hashed([*names[:place], "other", *names[place + 1 :]]) != hashed(names)


def test_the_forecast_does_not_promise_to_read_again_what_dedup_may_leave_alone(project):
    for name in "abc":
        write_rows(project.data / f"{name}.jsonl", [prose(name)])
    project.recipe(dedup={})
    project.run()
    write_rows(project.data / "a.jsonl", [prose("anew")])
    said = project.cli("--dry-run").stdout
    assert "to build: decompress up to 3," in said
    assert "evicted, and may be needed again (chunks 1-2" in said
    assert project.run().built["decompress"] == 1


def test_tiny_files_that_a_shuffle_reads_again_are_built_together_and_quietly(project):
    for number in range(70):
        write_rows(project.data / f"{number:02}.jsonl", [prose(number)])
    project.recipe(shuffle={})
    project.run()
    write_rows(project.data / "00.jsonl", [prose("anew")])
    done = project.cli()
    assert "built: decompress 70, scatter 70," in done.stdout
    assert done.stderr.count(".jsonl: ") == 2  # the changed file's own units
    for stage in ("decompress", "scatter"):
        assert len({receipt["attempt"] for receipt in receipts(project.root, stage)}) <= 5


def test_restoring_many_tiny_files_does_not_print_a_line_for_each(project):
    texts = write_files(project, 70)
    release = project.run().release
    shutil.rmtree(release)
    shutil.rmtree(project.root / "_store/units")
    done = project.cli()
    assert "built: decompress 70, preprocess 70" in done.stdout
    assert done.stderr.count(".jsonl: ") <= 100
    assert trained_on(release) == texts
