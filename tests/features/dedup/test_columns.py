"""`prefer`, `scope` and `copies`."""

import json
import random
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from corpus_ops.errors import DataError, RecipeError
from tests.docs.pages import DOCS
from tests.support.corpus import cli, exported, exported_texts, manifest, prose, write_rows
from tests.support.near_copies import jaccard, shingles, words

PAGE = prose("page", 400)
DATE = {"date": {"field": "date"}}


def run(project, *chunks, **keys):
    for number, rows in enumerate(chunks):
        write_rows(project.data / f"{number}.jsonl", rows)
    keys["dedup"] = {"max_loss": 1, **keys["dedup"]}
    project.recipe(**{"export": {}, "preprocess": None, **keys})
    return project.run()


def table(release):
    return pq.read_table(Path(release, "provenance/documents.parquet")).to_pylist()


def test_of_three_editions_the_newest_stays_with_three_copies(project):
    editions = [
        {"text": f"{PAGE} First.", "date": "2026-01-05T10:00:00Z"},
        {"text": f"{PAGE} Third.", "date": "2026-01-05T10:00:02Z"},
        {"text": f"{PAGE} Second.", "date": "2026-01-05T10:00:01Z"},
    ]
    rows = [editions[0], prose("alone")], editions[1:]
    release = run(project, *rows, annotate=DATE, dedup={"prefer": "date"}).release
    assert exported_texts(release) == [prose("alone"), f"{PAGE} Third."]
    assert [row["copies"] for row in table(release)] == [3, 1, 3, 3]
    assert json.loads(cli("why", release, "0.jsonl:1", "--json").stdout)["keeper"] == "web/1.jsonl:1"
    without = run(project, annotate=DATE, dedup={})
    assert exported_texts(without.release) == [f"{PAGE} First.", prose("alone")]
    assert "sign" not in without.built


def test_copies_is_1_for_a_lone_document_and_null_for_one_that_dedup_never_saw(project):
    alone = [{"text": prose(number, 80), "stars": 1} for number in range(4)]
    page, junk = {"text": PAGE, "stars": 1}, {"text": PAGE, "stars": 0}
    chunks = [alone[0], junk], [page, {"text": ""}, alone[1]], [junk, alone[2]], [page], [alone[3]]
    keys = {"clean": {"steps": [{"field": {"path": "stars", "min": 1}}]}, "select": [{"where": "copies = 1"}]}
    release = run(project, *chunks, dedup={}, export={"columns": ["copies"]}, **keys).release
    assert [row["copies"] for row in table(release)] == [1, None, 2, None, 1, None, 1, 2, 1]
    assert [(row["text"], row["copies"]) for row in exported(release)] == [(row["text"], 1) for row in alone]


@pytest.mark.parametrize(
    ("values", "best", "warnings"),
    [
        (["Wed, 01 Jan 2025 00:00:00 GMT", "Mon, 02 Mar 2026 00:00:00 GMT", "2026-02-01T00:00:00Z"], 1, []),
        (["12/31/2025", "01/31/2026"], 0, ["prefer_as_text"]),
    ],
)
def test_http_dates_are_ranked_by_time_and_other_forms_give_a_warning(project, values, best, warnings):
    rows = [{"text": PAGE, "date": value} for value in values]
    release = run(project, rows, annotate=DATE, dedup={"prefer": "date", "max_loss": 1}).release
    assert [row["date"] for row in exported(release)] == [values[best]]
    assert [warning["kind"] for warning in manifest(release)["warnings"]] == warnings


@pytest.mark.parametrize("exact", [False, True])
def test_a_tie_goes_to_the_earliest_and_a_missing_value_comes_last(project, exact):
    rows = [{"text": PAGE, "n": number, "stars": stars} for number, stars in enumerate([None, -2, 10, 9, 10])]
    annotate = {"stars": {"field": "stars", "type": "number"}}
    release = run(project, rows, annotate=annotate, dedup={"prefer": "stars", "exact": exact}).release
    assert [row["n"] for row in exported(release)] == [2]


def test_a_held_out_copy_wins_whatever_its_value(project):
    sources = {
        "web": {"url": write_rows(project.data / "a.jsonl", [f"{PAGE} Longer.", prose("own")])},
        "held": {"url": write_rows(project.data / "b.jsonl", [PAGE]), "split": "test"},
    }
    release = run(project, sources=sources, dedup={"prefer": "bytes"}).release
    assert (exported_texts(release), exported_texts(release, "test")) == ([prose("own")], [PAGE])


def test_prefer_gives_what_sorting_the_input_would(project):
    """With chains, in which only neighbours are alike, and a crowd too large to compare pair by pair."""
    rng = random.Random(3)
    long, template = words(rng, 1_600), " ".join(words(rng, 200))
    texts = [" ".join(long[start : start + 200]) for start in range(0, 1_400, 14)]
    texts += [f"{template} {number}" for number in range(300)] + texts[::7]
    rows = [{"text": text, "n": n, "score": rng.randrange(50)} for n, text in enumerate(texts)]
    annotate = {"score": {"field": "score", "type": "number"}}
    release = run(project, rows[:150], rows[150:], annotate=annotate, dedup={"prefer": "score"}).release
    kept = sorted(row["n"] for row in exported(release))
    assert sum(texts[n].startswith(template) for n in kept) == 1
    by_origin = {row["origin"]: row for row in table(release)}
    text_of = dict(zip(by_origin, texts, strict=True))
    for origin in rng.sample([key for key, row in by_origin.items() if row["fate"] == "duplicate"], 25):
        keeper = json.loads(cli("why", release, origin, "--json").stdout)["keeper"]
        assert by_origin[keeper]["fate"] == "written"
        assert by_origin[keeper]["score"] >= by_origin[origin]["score"]
        assert jaccard(shingles(text_of[origin]), shingles(text_of[keeper])) > 0.7
    assert sum(row["copies"] for row in by_origin.values() if row["fate"] == "written") == len(rows)

    rows.sort(key=lambda row: -row["score"])
    release = run(project, rows[:150], rows[150:], dedup={}).release
    assert sorted(row["n"] for row in exported(release)) == kept


def test_the_docs_repeat_by_cluster_size_as_fineweb2_does(project):
    (repeat,) = re.findall(r'repeat: "(.*)"', (DOCS / "tasks/deduplicate.md").read_text())
    times = {1: 1, 2: 2, 3: 3, 4: 3, 5: 5, 99: 5, 100: 8, 999: 8, 1000: 1}
    texts = [str(size) for size in times for _ in range(size)]
    release = run(project, texts, dedup={}, repeat=repeat).release
    assert {size: exported_texts(release).count(str(size)) for size in times} == times


@pytest.mark.parametrize("key", ["prefer", "scope"])
def test_a_column_that_dedup_cannot_have_is_refused(project, key):
    annotate = {"bucket": {"quantiles": 2, "of": "bytes"}}
    for column in ("copies", "bucket"):
        with pytest.raises(RecipeError, match=f"{column} is known only after dedup"):
            run(project, [PAGE], annotate=annotate, dedup={key: column})
    with pytest.raises(RecipeError, match="there is no column nothing"):
        run(project, [PAGE], dedup={key: "nothing"})


def test_a_column_without_values_cannot_be_preferred(project):
    with pytest.raises(DataError, match="no value for any of 2 documents"):
        run(project, [PAGE, PAGE], annotate={"none": {"sql": "null::int + bytes"}}, dedup={"prefer": "none"})


def test_only_documents_with_the_same_value_are_compared(project):
    languages = ["de", "fr", None, "de", None, "fr", "es"]
    rows = [{"text": PAGE + " More." * (n % 2), "n": n, "lang": name} for n, name in enumerate(languages)]
    annotate = {"lang": {"field": "lang"}}
    release = run(project, rows[:3], rows[3:], annotate=annotate, dedup={"scope": "lang"}).release
    assert [row["n"] for row in exported(release)] == [0, 1, 2, 6]
    by_file = run(project, annotate=annotate, dedup={"scope": "file"})
    assert [row["n"] for row in exported(by_file.release)] == [0, 3]
    assert "sign" not in by_file.built


@pytest.mark.parametrize("letters", [range(0x4E00, 0x5E00), range(0x3041, 0x3097), range(0x0E01, 0x0E2F)])
def test_near_copies_are_found_in_text_without_spaces(project, letters):
    rng = random.Random(1)
    one, other = ("".join(map(chr, rng.choices(letters, k=600))) for _ in range(2))
    edited = one[:300] + other[:5] + one[300:]
    assert exported_texts(run(project, [one, other, edited], dedup={"ngram": 5}).release) == [one, other]
