"""Neither the budget nor 32 bits limit the documents, or change which of them stay."""

import json
import random
import shutil
import tracemalloc
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from corpus_ops.engine.store import open_store, records
from corpus_ops.features.dedup.files import LINK, distinct_links
from corpus_ops.features.dedup.follow import follow
from corpus_ops.features.dedup.tables import Table, Windows
from tests.support.corpus import prose, write_rows

NOTHING_TO_SPARE = "140MB"  # Windows then hold only the square root of the documents.


def plain_follow(links):
    """The rules of docs/internals/dedup.md. By dropped document, its keeper and score."""
    by_later = defaultdict(list)
    for later, earlier, score in links:
        by_later[later].append((earlier, score))
    dropped = {}
    for later in sorted(by_later):
        as_copy, as_similar = [], []
        for earlier, score in by_later[later]:
            keeper, earlier_score = dropped.get(earlier, (earlier, 128))
            if score == 128:
                as_copy.append((keeper, earlier_score))
            elif earlier_score == 128:
                as_similar.append((keeper, score))
        if as_copy or as_similar:
            dropped[later] = min(as_copy or as_similar)
    return dropped


@pytest.mark.parametrize("first", [0, 2**32 - 1_000])
@pytest.mark.parametrize(("memory", "blocks"), [(0, 1), (0, 300), (4_000, 7), (10**6, 1), (10**6, 300)])
def test_links_are_followed_by_the_rules_in_any_windows(tmp_path, first, memory, blocks):
    rng, links = random.Random(blocks), []
    for _ in range(4_000):
        later = rng.randrange(1, 2_000)
        earlier = rng.randrange(max(later - rng.choice([2, 30, 2_000]), 0), later)
        links.append((first + later, rng.choice([0, first]) + earlier, rng.choice([128, 127, 110, 103])))
    links.sort(key=lambda link: link[0])
    drops = follow(np.array_split(np.array(links, LINK), blocks), Windows(first + 2_000, tmp_path, memory))
    found = {key: (keeper, score) for block in drops for key, keeper, score, *_ in block.tolist()}
    assert found == plain_follow(links)
    assert 1_000 < len(found) < len({later for later, _, _ in links})


def test_each_link_is_written_once_wherever_the_blocks_are_cut():
    rng = random.Random(0)
    links = [(2**40 + number // 9, 2**33 * rng.randrange(6), 120) for number in range(300)]
    for blocks in (1, 7, 300):
        found = distinct_links(np.array_split(np.array(links, LINK), blocks))
        assert np.concatenate(list(found)).tolist() == sorted(set(links))


def test_a_table_of_six_billion_takes_the_memory_of_a_window(tmp_path):
    places = np.array([5_999_999_999, 3, 2**32 + 3, 3, 2**32 - 1])
    wanted = np.array([(place, 0) for place in [*places, 2**32]], [("key", "<i8"), ("value", "<i8")])
    tracemalloc.start()
    table = Table(Windows(6 * 10**9, tmp_path, memory=10**6))
    table.update(np.add, [(places, places)])
    found = np.concatenate(list(table.look_up([wanted], wanted.dtype, "key", "value")))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert dict(found.tolist()) == {place: place for place in places.tolist()} | {3: 6, 2**32: 0}
    assert peak < 5 * 10**6


def editions(rng, count):
    """Editions of a page are over 98% alike, and two pages have nothing in common."""
    rows = []
    for _ in range(count):
        page = rng.randrange(60)
        text = prose(page, 300) + rng.choice(["", " One.", " Two.", " TWO."])
        rows.append(
            {"text": text, "page": page, "lang": rng.choice(["de", "fr", None]), "stars": rng.randrange(9)}
        )
    return rows


def table(release):
    return pq.read_table(Path(release, "provenance/documents.parquet")).to_pylist()


def build(project, name, sources, memory="1GB", **dedup):
    annotate = {"lang": {"field": "lang"}, "stars": {"field": "stars", "type": "number"}}
    annotate["page"] = {"field": "page", "type": "number"}
    keys = {"annotate": annotate, "dedup": {"max_loss": 1, **dedup}, "export": {}, "preprocess": None}
    project.recipe(name, sources=sources, **keys)
    return project.run(memory=memory).release


@pytest.mark.parametrize(
    ("scope", "prefer", "is_reference"),
    [("source", "stars", False), ("lang", None, False), ("lang", "stars", True)],
)
def test_the_best_edition_of_each_scope_stays_with_no_memory_to_spare(project, scope, prefer, is_reference):
    rng = random.Random(1)
    rows = {name: editions(rng, 150) for name in ("old", "web", "held")}
    sources = {name: {"url": write_rows(project.data / f"{name}.jsonl", own)} for name, own in rows.items()}
    first = build(project, "first", {"old": sources["old"]}, scope="lang")
    rows["old"] = [row for row in table(first) if row["fate"] == "written"]
    sources["old"] = {"release": "first", "reference": is_reference}
    sources["held"]["split"] = "test"
    release = build(project, "second", sources, NOTHING_TO_SPARE, scope=scope, prefer=prefer)

    tiers = {"old": 0 if is_reference else 2, "held": 1, "web": 2}
    clusters = defaultdict(list)
    for place, (source, own) in enumerate(rows.items()):
        path = "train/part-000000.jsonl.zst" if source == "old" else f"{source}.jsonl"
        for number, row in enumerate(own, 1):
            is_published = is_reference and source == "old"
            order = tiers[source], -row["stars"] if prefer and not is_published else 0, place, number
            copies = 1 if is_published else row.get("copies", 1)
            key = row["page"], source if scope == "source" else row["lang"]
            clusters[key].append((order, f"{source}/{path}:{number}", copies))
    expected = {}
    for members in clusters.values():
        keeper, size = min(members)[1], sum(copies for _, _, copies in members)
        for order, origin, _ in members:
            if order[0] > 0:
                expected[origin] = (None if origin == keeper else keeper, size)
    assert {row["origin"]: (row["keeper"], row["copies"]) for row in table(release)} == expected
    lost = Counter(keeper for keeper, _ in expected.values() if keeper)
    reported = json.loads(Path(release, "provenance/clusters.json").read_bytes())
    assert [cluster["size"] - 1 for cluster in reported] == sorted(lost.values(), reverse=True)[:10]


def test_a_run_numbers_more_than_2_to_the_32_documents(project):
    """A reference's receipt is made to say that it has billions, so all other documents come after them."""
    rng = random.Random(2)
    rows = {"huge": [{"text": prose("own"), "page": 99, "lang": "de", "stars": 0}], "old": editions(rng, 40)}
    sources = {"web": {"url": write_rows(project.data / "web.jsonl", editions(rng, 200))}}
    for name, own in rows.items():
        build(project, name, {name: {"url": write_rows(project.data / f"{name}.jsonl", own)}})
        sources[name] = {"release": name, "reference": True}
    expected = table(build(project, "corpus", sources, scope="lang"))
    assert {(row["keeper"] or "")[:3] for row in expected} == {"", "old", "web"}

    store = open_store(project.root)
    for path in project.root.glob("_store/receipts/sign_reference/*.json"):
        receipt = json.loads(path.read_text())
        del receipt["check"]
        if receipt["counts"]["written"] == 1:
            receipt["counts"].update(read=2**32 - 10, written=2**32 - 10)
            records.write(store, str(path.relative_to(project.root)), receipt)
    shutil.rmtree(project.root / "corpus")
    result = project.run(memory="200MB", workers=1)
    assert result.built["match"] == 14
    assert table(result.release) == expected
