"""What the page is told, without Airflow or a browser."""

import threading
import time
from collections import Counter

import pytest

from corpus_airflow.dashboard.board import Board
from corpus_airflow.dashboard.pace import pace_of
from corpus_airflow.dashboard.watch import Watch
from corpus_ops import DataError
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.inventory import take_inventory
from corpus_ops.engine.status import status_of
from corpus_ops.engine.store import LocalStore, activity, open_store
from corpus_ops.engine.store.paths import receipt_path
from corpus_ops.recipe.plan import RecipePlan
from tests.support.corpus import cli, prose, until, write_chunks, write_rows
from tests.support.s3 import serve_s3


class CountingStore(LocalStore):
    def __init__(self, root):
        super().__init__(root)
        self.asked = Counter()

    def read(self, path):
        self.asked["read", path.rpartition("/")[0]] += 1
        return super().read(path)

    def size(self, path):
        self.asked["size", path.rpartition("/")[0]] += 1
        return super().size(path)


def letters(picture):
    return {stage["stage"]: stage["states"] for stage in picture["stages"]}


def settled(watch, project):
    """The picture, once it says what `status` reads afresh. Listings that seldom change may lag a little."""
    status = status_of(LocalStore(project.root), RecipePlan, "corpus")
    wanted = {
        stage.stage: stage.states and "".join(state[0] for state in stage.states.values())
        for stage in status.stages
    }

    def agreed():
        picture = watch.look()
        found = {stage: states and states.replace("-", "") for stage, states in letters(picture).items()}
        return found == wanted and picture["stored"] == status.stored and picture

    return until(agreed, "the picture to agree with status", 20)


def test_one_watch_follows_a_recipe_through_its_life(project):
    store = CountingStore(project.root)
    watch = Watch(store, "corpus")
    assert watch.look() == {"plan": None, "releases": []}

    write_chunks(project.data, 4)
    project.recipe(shuffle={}, exclude=[{"file": "02.jsonl.zst", "reason": "broken"}])
    project.run(chunks="0-1")
    picture = settled(watch, project)
    assert letters(picture) == {"decompress": "dd-m", "scatter": "dd-m"} | dict.fromkeys(
        ("gather", "preprocess", "merge")
    )
    assert (picture["missing"], picture["progress"]) == ("3", pytest.approx(2 * (2 / 3) / 5))

    first = project.run().release
    picture = settled(watch, project)
    assert (picture["progress"], picture["is_published"], picture["busy"]) == (1, True, False)
    assert [(one["id"], one["documents"], one["latest"]) for one in picture["releases"]] == [
        (first[-16:], 15, True)
    ]

    store.asked.clear()
    watch.look()
    assert [key for key in store.asked if key[1].startswith("_store")] == []

    gone = Graph(store, watch.plan).receipt(Unit("scatter", 1))
    store.remove(receipt_path(gone.stage, gone.key))
    assert letters(settled(watch, project))["scatter"] == "ds-d"

    (project.data / "00.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd cut short")
    write_rows(project.data / "04.jsonl", [prose("new")])
    with pytest.raises(DataError):
        project.run(chunks="0-1")
    picture = settled(watch, project)
    assert (letters(picture)["decompress"], letters(picture)["scatter"]) == ("fd-dm", "sd-dm")
    assert [(note["label"], note["state"]) for note in picture["notes"]] == [("web/00.jsonl.zst", "failed")]
    printed = cli("status", "--root", project.root).stdout
    assert "failed: chunk 0;" in printed
    assert "chunk 0 failed: decompress web/00.jsonl.zst" in printed
    assert (picture["is_published"], len(picture["releases"])) == (False, 1)


def test_running_units_waiting_runs_and_the_pace(project):
    for number, rows in enumerate((1, 2, 5)):
        write_rows(project.data / f"{number}.jsonl", ["x" * 987] * rows)  # 1,000 bytes a row
    project.run(chunks="0")
    store, now = LocalStore(project.root), time.time()
    graph = Graph(store, RecipePlan.last(store, "corpus"))
    common = {"plan": graph.plan.id, "stage": "decompress", "started": now, "updated": now}
    key = graph.work_order(Unit("decompress", 1)).key
    running = activity.Activity(state="running", key=key, done=1, total=2, memory_retries=2, **common)
    activity.post(store, "corpus", key, running)
    activity.post(store, "corpus", "run-a", activity.Activity(state="waiting", **common))

    picture = Watch(store, "corpus").look()
    assert letters(picture)["decompress"] == "drm"
    assert "1 of 3 done; running: chunk 1; missing: chunk 2" in cli("status", "--root", project.root).stdout
    assert [picture[key] for key in ("busy", "memory_retries", "waiting_runs", "missing")] == [
        True,
        2,
        1,
        "1-2",
    ]

    # All of the first chunk and a quarter of the second are 1,500 of 8,000 bytes, here done in 100 s.
    receipt = graph.receipt(Unit("decompress", 0))
    inventory = take_inventory(graph)
    later = receipt.finished - receipt.seconds + 100
    pace = pace_of(graph.plan, inventory, {Unit("decompress", 1): running}, 0, later)
    assert (pace.bytes_a_second, pace.seconds_left) == pytest.approx((15, 6500 / 15))
    assert pace_of(graph.plan, inventory, {}, now, later) is None


def test_a_slow_or_failing_store_does_not_hold_up_the_page(tmp_path):
    gate = threading.Event()

    class Stalling(LocalStore):
        def read(self, path):
            if path.startswith("slow/"):
                gate.wait(60)
                raise OSError(5, "Input/output error")
            if path.startswith("odd/"):
                raise KeyError("unforeseen")
            return super().read(path)

    board = Board(Stalling(tmp_path))
    until(lambda: board.pictures(["slow", "quick"])["quick"], "the other recipe", 20)
    assert "unforeseen" in until(lambda: board.pictures(["odd", "quick"])["odd"], "the fault", 20)["error"]
    assert board.pictures(["slow"]) == {"slow": None}
    gate.set()
    assert "Input/output error" in until(lambda: board.pictures(["slow"])["slow"], "the error", 20)["error"]


def test_a_bucket_gives_the_same_picture(project, monkeypatch):
    pytest.importorskip("botocore")
    write_chunks(project.data, 17, documents=1)  # enough for the receipts to be read side by side
    project.recipe(preprocess=None, export={})
    project.run(chunks="0-15")
    with serve_s3(page_size=10) as s3:
        for name, value in s3.env.items():
            monkeypatch.setenv(name, value)
        for entry in LocalStore(project.root).walk(""):
            s3.put(f"store/{entry.path}", (project.root / entry.path).read_bytes())
        picture = Watch(open_store(f"{s3.url}/store"), "corpus").look()
    assert letters(picture) == dict.fromkeys(("decompress", "export"), "d" * 16 + "m")
    assert picture["stored"] == status_of(LocalStore(project.root), RecipePlan, "corpus").stored
