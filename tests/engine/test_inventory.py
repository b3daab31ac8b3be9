"""The short cuts for many files: the inventory, a run with no change, and a plan's pages of chunks."""

import json
import shutil
from pathlib import Path

import pytest

from corpus_ops import CorpusError
from corpus_ops.engine import chunks
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.inventory import current_inventory, saved_inventory, take_inventory
from corpus_ops.engine.store import LocalStore, open_store
from corpus_ops.recipe.loading import load_recipe
from corpus_ops.recipe.plan import RecipePlan
from corpus_ops.runs.batches import build_batch
from corpus_ops.runs.request import Request
from corpus_ops.runs.run import Run, start
from tests.support.corpus import cli, digests, flip_a_bit, latest, prose, stored, write_rows
from tests.support.project import trained_on

QUIET = Observer(lambda line: None)


@pytest.fixture
def texts(project):
    """Seven files of one document each."""
    texts = [prose(number, 20) for number in range(7)]
    for number, text in enumerate(texts):
        write_rows(project.data / f"{number}.jsonl", [text])
    return texts


@pytest.fixture
def reads(monkeypatch):
    """The paths that this process reads from a store."""
    paths, real = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda store, path: paths.append(path) or real(store, path))
    return paths


def started(project):
    return start(open_store(project.root), load_recipe(project.file), Request(), QUIET)


def test_an_updated_inventory_is_always_the_one_that_the_receipts_give(project, texts):
    project.recipe(dedup={"exact": True}, shuffle={})
    with started(project) as run:
        store, plan = run.store, run.plan
        inventory = take_inventory(Graph(store, plan))
        for phase in run.phases:
            numbers = run.needs.stale(phase)
            for part in (numbers[:3], numbers[3:]):
                build_batch(run, phase, part)
                inventory = current_inventory(store, plan, inventory)
                fresh = take_inventory(Graph(store, plan))
                assert built(inventory) == built(fresh)
            run.pass_gate()
    assert ("merge", 0) in built(inventory)
    next(project.root.glob("_store/receipts/gather/*")).unlink()
    assert ("merge", 0) not in built(current_inventory(store, plan, inventory))


def built(inventory):
    found = {}
    for stage, number, standing in inventory.units():
        if standing.is_built:
            found[stage, number] = (standing.key, standing.finished)
    return found


def test_a_run_with_no_change_reads_no_receipt_and_no_snapshot(project, texts, reads):
    first = project.run()
    reads.clear()
    again = project.run()
    assert (again.release, again.built) == (first.release, {})
    assert [path for path in reads if "/receipts/" in path or "/snapshots/" in path] == []
    assert "would publish" not in project.cli("--dry-run").stdout
    assert "reused: decompress 7, preprocess 7, merge 1" in project.cli().stdout


def test_a_run_with_no_change_still_repairs_what_is_lost(project, texts):
    release = Path(project.run().release)
    recorded = digests(release)
    (release / "train_text_document.bin").unlink()
    assert project.run().release == str(release)
    assert digests(release) == recorded
    shutil.rmtree(release)
    status = json.loads(cli("status", "corpus", "--root", project.root, "--json").stdout)
    assert (status["release"], status["current"]) == (None, False)
    assert "the run would publish this one" in project.cli("--dry-run").stdout
    project.run()
    assert digests(release) == recorded
    flip_a_bit(project.root / "corpus/state/inventory.json.zst")
    assert project.run().built == {}
    assert saved_inventory(open_store(project.root), RecipePlan.last(open_store(project.root), "corpus"))


def test_going_back_to_an_earlier_recipe_makes_its_release_the_latest(project, texts):
    first = project.run().release
    second = project.run(set=["preprocess.append_eod=false"]).release
    assert latest(project.root, "corpus") == Path(second) != Path(first)
    assert project.run().release == first
    assert latest(project.root, "corpus") == Path(first)


def test_the_order_of_a_mapping_is_a_change(project, texts):
    def fields(meta):
        project.recipe(sources={"web": {"url": project.data, "meta": meta}}, export={}, preprocess=None)
        return digests(project.run().release)

    assert fields({"p": 1, "q": 2}) != fields({"q": 2, "p": 1})


@pytest.mark.parametrize("section", ["annotate", "clean"])
def test_the_order_of_a_functions_args_is_a_change(project, texts, section):
    (project.folder / "firsts.py").write_text(
        "def score(texts, table) -> str:\n    return [next(iter(table))] * len(texts)\n"
        "def edit(text, table):\n    return next(iter(table))\n"
    )

    def first_of(table):
        args = {"table": table}
        if section == "annotate":
            project.recipe(annotate={"first": {"function": "firsts:score", "args": args}})
            answer = cli("sql", project.run().release, "select first from documents", "--json")
            return json.loads(answer.stdout)["rows"][0][0]
        project.recipe(clean={"steps": [{"python": {"function": "firsts:edit", "args": args}}]})
        return trained_on(project.run().release)[0]

    assert first_of({"one": 1, "two": 2}) == "one"
    assert first_of({"two": 2, "one": 1}) == "two"


def test_gc_spares_the_work_behind_a_damaged_receipt(project, texts):
    project.recipe(dedup={"exact": True})
    release = project.run().release
    next(project.root.glob("_store/receipts/decompress/*")).write_bytes(b"")
    cli("gc", "--root", project.root, "--grace", 0)
    again = project.run(set=["decompress.max_bad_rows=0.4"])
    assert (again.release, again.built) == (release, {"decompress": 1})


def test_keeping_less_frees_files_though_nothing_is_built(project, texts):
    project.run(set=["keep=[preprocess]"])
    assert len(stored(project.root, "preprocess", "tokens.bin")) == 7
    assert project.run(set=["keep=[]"]).built == {}
    assert stored(project.root, "preprocess", "tokens.bin") == []


def test_a_task_reads_only_the_page_with_its_chunk(project, texts, reads, monkeypatch):
    monkeypatch.setattr(chunks, "PAGE", 2)
    keeper = start(
        open_store(project.root), load_recipe(project.file, ["keep=[decompress]"], "keeper"), Request(), QUIET
    )
    with started(project) as first:
        first.hand_on(0)
    reads.clear()
    with Run(first.store, first.ticket, QUIET, position=0) as run:
        build_batch(run, run.phases[0], [5])
        assert run.builder.built == {"decompress": 1, "preprocess": 1}
    expected = {f"{plan.id}{page}.json" for plan in (first.plan, keeper.plan) for page in ("", ".2")}
    assert {Path(path).name for path in reads if "/plans/" in path} == expected
    assert len(stored(project.root, "decompress", "docs*")) == 1, "the other recipe keeps it"
    assert trained_on(project.run().release) == texts


def test_the_pages_of_a_plan_stay_and_go_together(project, texts, monkeypatch):
    monkeypatch.setattr(chunks, "PAGE", 2)
    project.run()
    write_rows(project.data / "0.jsonl", ["Another text."])
    project.run()
    assert len(list(project.root.glob("corpus/plans/*"))) == 8
    cli("gc", "--root", project.root, "--grace", 0)
    plan = json.loads((project.root / "corpus/state/last-plan.json").read_text())["plan"]
    names = sorted(path.name for path in project.root.glob("corpus/plans/*"))
    assert names == [f"{plan}.1.json", f"{plan}.2.json", f"{plan}.3.json", f"{plan}.json"]

    flip_a_bit(project.root / f"corpus/plans/{plan}.2.json")
    store = open_store(project.root)
    with pytest.raises(CorpusError, match=rf"{plan}\.2\.json is damaged or gone\. Start a new run"):
        RecipePlan.open(store, "corpus", plan).chunks[4]
    flip_a_bit(project.root / f"corpus/plans/{plan}.json")
    assert "the last plan of corpus is damaged" in cli("status", "--root", project.root).stdout
    project.run()
    assert RecipePlan.open(store, "corpus", plan).chunks[4].name == "web/4.jsonl"
