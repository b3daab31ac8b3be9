"""What the explorer's routes answer. Expected values are counted from the source rows."""

import json
import random
import shlex
import tarfile
import threading
from collections import Counter
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from fastapi.testclient import TestClient

import corpus_ops
from corpus_ops.engine.store.references import open_release
from corpus_ops.explorer.changes import difference
from corpus_ops.explorer.local import make_app
from corpus_ops.explorer.shares import estimate
from tests.explorer.corpora import write_scored
from tests.support.chats import turns, write_chat_tokenizer
from tests.support.corpus import latest, manifest, prose, write_rows
from tests.support.project import Project
from tests.support.s3 import serve_s3

SCORE = {"score": {"field": "score", "type": "number"}}


def explorer(release):
    client = TestClient(make_app(open_release(str(release)), ""))

    def ask(route, status=200, **query):
        if "filters" in query:
            query["filters"] = json.dumps(query["filters"])
        answer = client.get(f"/{route}", params=query)
        assert answer.status_code == status, answer.text
        return answer.json()

    return ask


def sampled(project, rows):
    project.cli("--sample", rows)
    return explorer(latest(project.root, "corpus+sample"))


def origins(cards):
    return [card["columns"]["origin"] for card in cards]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("full"))
    rows = write_scored(project.data, 1, 120, seed=1)
    write_rows(project.data / "copies.jsonl", [rows[0]] * 3 + [rows[1]])
    select = [{"where": "bytes > 70"}, {"where": "score >= 2"}, {"where": "site <> 'site0.example'"}]
    annotate = {**SCORE, "site": {"field": "site"}}
    project.recipe(annotate=annotate, dedup={"exact": True}, select=select, shuffle={})
    release = project.run().release
    reaching = [row for row in rows if len(row["text"]) > 70]
    kept = [row for row in reaching if row["score"] >= 2 and row["site"] != "site0.example"]
    return SimpleNamespace(ask=explorer(release), rows=rows, reaching=reaching, kept=kept, release=release)


def test_pages_hold_every_matching_row_once_in_any_order(full):
    filters = [["score", ">", "1.5"], ["file", "contains", "0.JSON"]]
    expected = [f"web/0.jsonl:{n}" for n, row in enumerate(full.rows, 1) if row["score"] > 1.5]
    lists = []
    for order in ({}, {"seed": 1}, {"seed": 2}, {"order": "score", "descending": True}):
        pages = full.ask("documents", filters=filters, **order)["pages"]
        cards = []
        for page in range(1, pages + 1):
            cards += full.ask("documents", filters=filters, page=page, **order)["documents"]
        lists.append(origins(cards))
        assert sorted(lists[-1]) == sorted(expected)
    assert lists[0] == expected and len(set(map(tuple, lists))) == 4
    scores = [card["columns"]["score"] for card in cards]
    assert scores == sorted(scores, reverse=True)
    for card in cards:
        text = full.rows[card["columns"]["row"] - 1]["text"]
        if card["columns"]["fate"] == "written":
            assert card["excerpt"].removesuffix("…") == text[:500]
        else:
            assert card["excerpt"] is None


def test_what_a_user_types_is_a_value_and_a_wrong_one_is_explained(full):
    assert full.ask("documents", filters=[["site", "=", "' or true or '"]])["count"] == 0
    assert "holds numbers" in full.ask("documents", 400, filters=[["score", "<", "1,5"]])["detail"]
    assert "no column" in full.ask("documents", 400, order='score"')["detail"]
    assert "read no row" in full.ask("document", 400, origin="web/0.jsonl:121")["detail"]


def test_the_largest_groups_and_clusters(full):
    tokens = Counter()
    for document in corpus_ops.open_release(full.release)["train"]:
        tokens[full.rows[int(document.origin.rpartition(":")[2]) - 1]["site"]] += len(document.tokens)
    groups = full.ask("largest", column="site", filters=[["fate", "=", "written"]])["groups"]
    assert [(group["value"], group["size"]) for group in groups] == tokens.most_common()
    clusters = full.ask("largest", column="keeper")["groups"]
    assert {group["value"]: group["documents"] for group in clusters} == {
        "web/0.jsonl:1": 3,
        "web/0.jsonl:2": 1,
    }


def test_an_entry_of_select_judges_exactly_the_documents_that_reach_it(full):
    histogram = full.ask("histogram", column="score")
    assert (histogram["keys"], histogram["present"]) == (["select.1", "new"], [2])
    edges, scores = histogram["edges"], sorted(row["score"] for row in full.reaching)
    assert sum(histogram["counts"]) == len(scores) < len(full.rows)
    assert histogram["counts"][1:-1] == [
        sum(low <= score < high for score in scores) for low, high in pairwise(edges[1:-1])
    ]

    found = full.ask("outcome", column="score", test=">=", value=1.5)
    below = [score for score in scores if score < 1.5]
    assert found["documents"] == {
        "kept": len(scores) - len(below),
        "total": len(scores),
        "share": pytest.approx(1 - len(below) / len(scores)),
        "margin": 0,
    }
    assert [card["columns"]["score"] for card in found["going"]] == below[::-1][:5]
    assert [card["columns"]["score"] for card in found["staying"]] == scores[len(below) :][:5]
    assert found["advice"]["line"] == 'where: "score >= 1.5"'
    new = full.ask("outcome", column="score", rule="new", test="<=", value=3)
    assert new["documents"]["total"] == len(full.kept)


@pytest.mark.parametrize(
    ("column", "keys", "value"),
    [
        ("score", {"annotate": SCORE}, 2.5),
        ("order", {"annotate": {"order": SCORE["score"]}, "select": [{"where": "bytes > 70"}]}, 2.5),
        ("score", {"annotate": SCORE, "select": [{"top": 0.1, "by": "score"}]}, 2.5),
        ("score", {"annotate": SCORE, "select": [{"top": 0.1, "by": "score", "per": ["source"]}]}, 2.5),
        ("field:outside", {"clean": {"steps": [{"field": {"path": "score", "min": 3}}]}}, 2.5),
        ("tokens", {}, 100),
    ],
)
def test_the_recipe_line_keeps_what_the_page_showed(project, column, keys, value):
    write_scored(project.data, 1, 60, seed=2)
    project.recipe(**keys)
    ask = sampled(project, 1000)
    if column == "tokens":  # At the very length of a document, a count that is off by the EOD would show.
        value = ask("outcome", column=column, test=">=", value=value)["staying"][0]["columns"]["tokens"]
    found = ask("outcome", column=column, test=">=", value=value)
    place, line, flag = found["advice"].values()
    if not flag:
        added = yaml.safe_load(line)
        if isinstance(added, list):
            added = {"select": added if "In place" in place else keys["select"] + added}
        project.recipe(**keys | added)
    project.cli(*shlex.split(flag or ""))
    stated = manifest(latest(project.root, "corpus"))
    assert 0 < stated["documents"]["written"] == found["documents"]["kept"] < found["documents"]["total"]
    assert stated["splits"]["train"]["tokens"] == pytest.approx(found["size"]["kept"], rel=0.03)


def test_a_rule_with_two_limits_counts_what_the_other_one_drops(project):
    write_rows(project.data / "a.jsonl", [{"text": prose(n), "score": n % 10} for n in range(100)])
    project.recipe(clean={"steps": [{"field": {"path": "score", "min": 1, "max": 4}}]})
    ask = sampled(project, 1000)
    histogram = ask("histogram", column="field:outside")
    assert sum(histogram["counts"]) == 100
    for rule, test, value, beyond in zip(histogram["keys"], (">=", "<="), (1, 4), (50, 10), strict=False):
        found = ask("outcome", column="field:outside", rule=rule, test=test, value=value)
        assert (found["documents"]["kept"], found["documents"]["total"], found["beyond_other"]) == (
            40,
            100,
            beyond,
        )
    found = ask("outcome", column="field:outside", test=">=", value=5.5)
    assert {card["columns"]["field:outside"] for card in found["going"]} == {4}


@pytest.mark.parametrize("per", [[], ["source"]])
def test_the_line_for_a_top_stays_a_top_and_keeps_no_document_more(project, per):
    write_rows(project.data / "a.jsonl", [{"text": prose(n), "score": n} for n in range(31)])
    project.recipe(annotate=SCORE, select=[{"top": 0.5, "by": "score", "per": per}])
    advice = explorer(project.run().release)("outcome", column="score", test=">=", value=11)["advice"]
    assert advice["line"].startswith("top: ") and ("Each source" in advice["place"]) == bool(per)
    project.cli(*shlex.split(advice["flag"]))
    assert manifest(latest(project.root, "corpus"))["documents"]["written"] == 20


def test_a_top_that_would_keep_nothing_gets_no_line(project):
    write_rows(project.data / "a.jsonl", [{"text": prose(n), "score": n} for n in range(4)])
    project.recipe(annotate=SCORE, select=[{"top": 0.5, "by": "score"}])
    advice = explorer(project.run().release)("outcome", column="score", test=">=", value=9)["advice"]
    assert (advice["line"], advice["flag"]) == (None, None)
    assert "keeps no document" in advice["place"]


def test_each_comparison_in_a_compound_where_is_a_cutoff(project):
    rows = [{"text": prose(n), "score": n % 10, "stars": n // 10, "site": "a"} for n in range(40)]
    write_rows(project.data / "a.jsonl", rows)
    where = "(score between 2 and 7 OR stars>=3) and source <> 'or score > 5 or'"
    annotate = {**SCORE, "stars": {"field": "stars", "type": "integer"}, "site": {"field": "site"}}
    # The table has no `site` for a dropped document, so what the second entry would keep cannot be counted.
    project.recipe(annotate=annotate, select=[{"where": where}, {"where": "score >= 0 and site = 'a'"}])
    ask = explorer(project.run().release)
    assert ask("histogram", column="score")["keys"] == ["select.0", "select.0 (2)", "new"]
    for column, rule, test, present, value, kept, total in [
        ("score", "select.0", ">=", 2, 4, 12, 24),
        ("score", "select.0 (2)", "<=", 7, 8, 21, 24),
        ("stars", "select.0", ">=", 3, 2, 8, 16),
    ]:
        assert ask("histogram", column=column, rule=rule)["present"] == [present]
        found = ask("outcome", column=column, rule=rule, test=test, value=value)
        assert (found["documents"]["kept"], found["documents"]["total"]) == (kept, total)
    project.cli(*shlex.split(found["advice"]["flag"]))
    assert manifest(latest(project.root, "corpus"))["documents"]["written"] == 24 + 8


def test_a_top_does_not_count_a_source_that_the_mix_leaves_out(project):
    write_scored(project.data, 1, 20, seed=9)
    write_scored(project.folder / "unused", 1, 10, seed=10)
    project.recipe(
        sources={"web": {"url": "data"}, "unused": {"url": "unused"}},
        annotate=SCORE,
        select=[{"top": 0.5, "by": "score"}],
        mix={"shares": {"web": 1, "unused": 0}},
    )
    assert explorer(project.run().release)("outcome", column="score", test=">=", value=2)["reaching"] == 20


def test_a_large_release_stores_the_groups_that_a_query_gives(project, monkeypatch):
    hosts = ["www.a.example", "ann:pw@A.example:80", "b.example"]
    rows = [{"text": prose(n % 10), "url": f"https://{hosts[n % 3]}/{n}"} for n in range(12)]
    write_rows(project.data / "a.jsonl", rows)
    script = Path(corpus_ops.__file__).with_name("explorer") / "static/largest.js"
    advised = yaml.safe_load(script.read_text().split("`")[1])
    project.recipe(**advised, dedup={"exact": True})
    monkeypatch.setattr("corpus_ops.features.provenance.work._LARGE_TABLE", 12)
    release = Path(project.run().release)
    ask, stored = explorer(release), json.loads((release / "provenance/largest.json").read_text())
    assert list(stored) == ["domain", "keeper", "source"]
    assert {group["value"]: group["read"] for group in stored["domain"]["groups"]} == {
        "a.example": 8,
        "b.example": 4,
    }
    for column, groups in stored.items():
        assert ask("largest", column=column, filters=[["row", ">", "0"]]) == groups

    # With no turn free, the stored groups still answer, and a query is refused.
    monkeypatch.setattr("corpus_ops.explorer.explored._turns", threading.Semaphore(0))
    monkeypatch.setattr("corpus_ops.explorer.explored._SECONDS_OF_WAITING", 0)
    assert ask("largest", column="domain") == stored["domain"]
    assert "busy" in ask("largest", 503, column="fate")["detail"]
    monkeypatch.setattr("corpus_ops.explorer.routes._admitted", threading.Semaphore(0))
    assert "busy" in ask("overview", 503)["detail"]


def test_phases_that_share_documents_each_count_their_own(project):
    write_scored(project.data, 1, 10, seed=8)
    project.recipe(mix={"phases": {name: {"shares": {"web": 1}, "tokens": 1500} for name in "ab"}})
    release = project.run().release
    ask, splits = explorer(release), manifest(release)["splits"]
    groups = ask("largest", column="split")["groups"]
    assert {group["value"]: group["size"] for group in groups} == {
        name: splits[name]["tokens"] for name in "ab"
    }
    assert ask("documents", filters=[["split", "=", "b"]])["tokens"] == splits["b"]["tokens"]
    assert any(
        card["columns"]["times:a"] and card["columns"]["times:b"] for card in ask("documents")["documents"]
    )


def test_a_sample_weighs_each_source_by_its_size_and_leaves_out_held_out_ones(project):
    large = write_scored(project.data, 2, 1500, seed=3)
    small = write_scored(project.folder / "small", 1, 300, seed=4, shift=3)
    write_scored(project.folder / "test", 1, 300, seed=5, shift=3)
    sources = {"web": {"url": "data"}, "small": {"url": "small"}, "test": {"url": "test", "split": "test"}}
    project.recipe(sources=sources, annotate=SCORE, preprocess=None, export={})
    found = sampled(project, 300)("outcome", column="score", test=">=", value=3)
    rows = large + small
    kept = [row for row in rows if row["score"] >= 3]
    size = sum(len(row["text"]) for row in kept) / sum(len(row["text"]) for row in rows)
    for name, share in (("documents", len(kept) / len(rows)), ("size", size)):
        assert abs(found[name]["share"] - share) <= found[name]["margin"] < 0.08


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_the_margin_holds_about_95_times_in_100(share):
    dice = random.Random(0)
    corpus = [(dice.lognormvariate(5, 1), dice.random() < share) for _ in range(20_000)]
    truth = sum(size for size, stays in corpus if stays) / sum(size for size, _ in corpus)
    held = 0
    for _ in range(300):
        drawn, weight = dice.sample(corpus, 500), 40
        sides = [
            [(weight * size, weight * (weight - 1) * size**2) for size, stays in drawn if stays == side]
            or [(0, 0)]
            for side in (True, False)
        ]
        found = estimate(*sides)
        held += abs(found["share"] - truth) <= found["margin"]
    assert held / 300 >= 0.94 and found["margin"] < 0.1


def test_a_sample_has_dropped_documents_whole_and_what_the_steps_changed(project):
    long = prose("long", 40_000)
    line = prose("line", 20)
    rows = [
        (long, 0),
        (f"Cafe\u0301 mail ann@mail.org now.\n{line}", 1),
        (f"{prose(1)}\n{line}\n{prose(2)}", 1),
    ]
    write_rows(project.data / "a.jsonl", [{"text": text, "score": score} for text, score in rows])
    steps = [{"field": {"path": "score", "min": 1}}, "pii"]
    project.recipe(clean={"normalize": "nfc", "steps": steps}, dedup_lines={"sources": ["web"]})
    ask = sampled(project, 10)

    parts = [ask("document", origin="web/a.jsonl:1")]
    while parts[-1]["end"] < len(long):
        parts.append(ask("document", origin="web/a.jsonl:1", start=parts[-1]["end"]))
    assert len(parts) > 1 and "".join(part["text"] for part in parts) == long
    assert (parts[0]["facts"]["value"], parts[0]["facts"]["limit"]) == ("0", "1")

    def cuts(found):
        return {
            change["step"]: "".join(text for kind, text in change["pieces"] if kind == "cut")
            for change in found["changes"]
        }

    edited = ask("document", origin="web/a.jsonl:2")
    assert list(cuts(edited)) == ["normalize", "pii"] and "ann" in cuts(edited)["pii"]
    assert "ann@" not in edited["text"]
    assert ask("document", origin="web/a.jsonl:2", as_read=True)["text"] == rows[1][0]
    assert cuts(ask("document", origin="web/a.jsonl:3")) == {"dedup_lines": f"{line}\n"}
    assert origins(ask("documents", filters=[["changed_by", "contains", "pii"]])["documents"]) == [
        "web/a.jsonl:2"
    ]


@pytest.mark.parametrize("seed", range(20))
def test_a_difference_gives_back_both_texts(seed):
    dice = random.Random(seed)
    before, after = (
        "".join(dice.choices(["a", "bb", " ", ". ", "\n"], k=dice.randrange(80))) for _ in range(2)
    )
    pieces = difference(before, after)
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "cut") == after


def test_exported_text_follows_the_list(project):
    rows = write_scored(project.data, 2, 10, seed=6)
    project.recipe(preprocess=None, export={"shard_size": "1kB"})
    ask = explorer(project.run().release)
    assert all(card["is_exported"] for card in ask("documents")["documents"])
    excerpts = ask("excerpts", split="train", number=[19, 0, 7])
    assert {int(n): text[:50] for n, text in excerpts.items()} == {
        n: rows[n]["text"][:50] for n in (0, 7, 19)
    }


def test_a_sample_in_a_bucket_answers_as_on_a_disk(project, monkeypatch):
    write_scored(project.data, 1, 30, seed=7)
    project.recipe(clean={"min_chars": 100})
    on_disk, folder = sampled(project, 20), latest(project.root, "corpus+sample")
    with serve_s3() as s3:
        for name, value in s3.env.items():
            monkeypatch.setenv(name, value)
        for path in ("manifest.json", *manifest(folder)["files"]):
            s3.put(f"sample/{path}", (folder / path).read_bytes())
        in_bucket = explorer(f"{s3.url}/sample")
        assert in_bucket("documents") == on_disk("documents")
        assert in_bucket("document", origin="web/0.jsonl:7") == on_disk("document", origin="web/0.jsonl:7")
        assert corpus_ops.open_release(f"{s3.url}/sample").sql("select count(*) from documents")["rows"] == [
            [20]
        ]


def test_every_view_answers_for_earlier_releases(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "compatibility/folder-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name in ("plain", "deduplicated"):
        release = latest(tmp_path / "folder/store", name)
        ask, counts = explorer(release), manifest(release)["documents"]
        listed = ask("documents", filters=[["fate", "=", "written"]])
        assert ask("document", origin=origins(listed["documents"])[0])["text"]
        assert (
            sum(group["documents"] for group in ask("largest", column="source")["groups"])
            == counts["written"]
        )
        assert ask("largest", column="keeper")["count"] <= counts["dropped"].get("duplicate", 0)
        for column in ask("overview")["numeric"]:
            assert sum(ask("histogram", column=column)["counts"]) > 0
            assert ask("outcome", column=column, test=">=", value=0)["documents"]["share"] == 1


def test_a_conversation_shows_the_tokens_that_are_trained_on(project):
    source = {
        "url": write_rows(project.data / "a.jsonl", [{"messages": turns("Hi", "<b>")}]),
        "messages": "messages",
    }
    project.recipe(
        sources={"chat": source}, preprocess={"tokenizer": write_chat_tokenizer(project.folder / "chat")}
    )
    parts = explorer(project.run().release)("document", origin="chat/a.jsonl:1")["trained"]
    assert [(part["trained"], part["text"]) for part in parts] == [
        (False, "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"),
        (True, "<b><|im_end|>\n"),
        (False, "<|endoftext|>"),
    ]
