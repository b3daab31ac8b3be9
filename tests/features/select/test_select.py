"""`select` as a user meets it: what is rebuilt, what is refused, and what is reported."""

import json
import random
from pathlib import Path

import pytest

import corpus_ops
from corpus_ops.features.select.report import totalled
from tests.support.classifiers import column_of
from tests.support.corpus import cli, exported_texts, latest, manifest, prose, stored, write_rows

ROWS = [{"edu": n / 100, "lang": "de" if n % 5 == 0 else "en", "url": f"secret/{n % 90}"} for n in range(100)]


def built(project, *arguments):
    return {
        stage
        for stage, units in json.loads(project.cli("--json", *arguments).stdout)["built"].items()
        if units
    }


@pytest.mark.parametrize("clean", [None, {"min_chars": 2}])
def test_a_new_cut_off_reads_cleans_scores_and_signs_nothing(scored, clean):
    project = scored({"web": [ROWS, ROWS]}, clean=clean, dedup={}, select=[{"top": 0.1, "by": "edu"}])
    assert {"decompress", "annotate_edu", "sign"} <= built(project)
    assert built(project, "--set", "select.0.top=0.3") - {"provenance"} == {"select", "export"}


def test_columns_that_several_workers_read_are_ranked_together(project):
    dice, scores = random.Random(0), random.Random(1).sample(range(30), 30)
    for number in range(3):
        rows = []
        for score in scores[10 * number : 10 * number + 10]:
            rows.append({"text": f"Score {score}.", "tag": f"{score:02}{dice.randbytes(220_000).hex()}"})
        write_rows(project.data / f"{number}.jsonl", rows)
    select = [{"top": 0.5, "by": "tag"}]
    project.recipe(annotate={"tag": {"field": "tag"}}, select=select, export={}, preprocess=None)
    release = project.run(workers=2, memory="2GB").release
    assert exported_texts(release) == [f"Score {score}." for score in scores if score >= 15]


def test_a_recipe_that_says_what_to_keep_is_obeyed(scored):
    project = scored(
        {"web": [ROWS]}, clean={}, select=[{"top": 0.1, "by": "edu"}], keep=["download", "preprocess"]
    )
    project.run()
    assert stored(project.root, "clean", "docs*") == []


def test_a_chunk_that_keeps_its_rows_is_not_built_again_when_the_cut_off_moves(scored):
    files = [[{"edu": 0}, {"edu": 9}], [{"edu": 1}, {"edu": 5}]]
    project = scored({"web": files}, select=[{"top": 0.5, "by": "edu"}])
    assert manifest(project.run().release)["select"][0]["cutoffs"][0]["limit"] == 5
    write_rows(project.data / "web/2.jsonl", [{"text": "low", "edu": 2}, {"text": "high", "edu": 4}])
    result = project.run()
    assert manifest(result.release)["select"][0]["cutoffs"][0]["limit"] == 4
    assert result.built["export"] == 1


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"top": 0.1, "by": "eud"}, "select.0.by: there is no column eud. The columns are: origin, source,"),
        ({"top": 0.1, "by": "edu", "per": "language"}, "select.0.per: there is no column language"),
        ({"one_per": "link"}, "select.0.one_per: there is no column link"),
        ({"where": "stars > 5"}, "bytes, edu, lang"),
        ({"where": "edu"}, "should be true or false"),
        ({"where": "random() < 0.5"}, "draws random numbers"),
        ({"top": 10, "by": "edu"}, "select.0.top: it is a share, up to 1. For 10%, write 0.1"),
        ({"where": "edu > avg(edu)"}, "sees one document at a time"),
        ({"where": "lang > 90"}, "add `type: number`"),
        ({"where": 'lang == "de"'}, "for text, write 'de'"),
        ({"where": "tokens > 5"}, "{token_count: {tokens: TOKENIZER}}"),
        ({"top": 0.1}, "needs a column to rank by"),
        ({"top": 0.1, "by": "edu", "where": "edu > 1"}, "give one of where, one_per and top"),
        ({"where": "edu > 1", "per": "lang"}, "select.0.per: it has no meaning for where"),
        ({"where": "edu > 1", "sources": "wbe"}, "there is no source wbe. Use web, quiz"),
        ({"where": "edu > 1", "sources": "quiz"}, "quiz is held out"),
        ({"where": "edu > 1", "name": "missing"}, "select.0.name"),
        ({"where": "edu > 1", "mising": "drop"}, "Did you mean missing?"),
    ],
)
def test_a_wrong_rule_fails_before_any_work(scored, rule, message):
    project = scored({"web": [ROWS], "quiz": [ROWS]}, sources={"quiz": {"split": "test"}}, select=[rule])
    refusal = project.cli(expect=2).stderr
    assert message in refusal
    assert "corpus.yaml" in refusal
    assert not stored(project.root, "decompress")


def test_an_expression_that_fails_on_a_value_names_its_rule(scored):
    project = scored({"web": [ROWS], "ids": [[{"url": "7"}]]}, select=[{"where": "url::int > 5"}])
    assert "select.0 fails for some document" in project.cli(expect=1).stderr
    project.cli("--set", "select.0.sources=ids")


def test_over_a_twentieth_of_a_source_without_a_value_stops_the_run_until_the_recipe_decides(scored):
    few, many = ([{}] * count + ROWS[count:] for count in (5, 6))
    project = scored({"web": [few], "code": [many]}, select=[{"where": "edu >= 0"}])
    assert "6 of the 100 documents of code (6.0%) have no value" in project.cli(expect=1).stderr
    assert "select" not in built(project, "--set", "select.0.missing=drop")
    release = corpus_ops.open_release("corpus", root=project.root)
    assert release.manifest["documents"]["dropped"] == {"select:missing": 11}
    assert release.why("web/0.jsonl:1")["column"] == "edu"
    assert "11 had no value, and stayed" in project.cli("--set", "select.0.missing=keep").stdout


def test_a_source_that_is_left_out_takes_no_documents_place(scored):
    files = {"web": [[{"edu": 1, "url": "a"}]], "old": [[{"edu": 2, "url": "a"}]]}
    rules = [{"one_per": "url", "by": "edu"}, {"top": 0.5, "by": "edu"}]
    project = scored(files, sources={"old": {"weight": 0}}, shuffle={}, select=rules)
    assert exported_texts(project.run().release) == ["web/0.jsonl:1"]


def test_why_gives_the_value_and_the_cut_off_and_no_text_of_a_dropped_row(scored):
    rules = [
        {"where": "edu >= 0.02 and url <> 'secret/7'", "name": "floor"},
        {"one_per": "url", "by": "edu"},
        {"top": 0.5, "by": "edu", "per": "lang"},
    ]
    project = scored({"web": [ROWS]}, select=rules, export={"format": "parquet"})
    release = corpus_ops.open_release(project.run().release)

    def why(row):
        answer = release.why(f"0.jsonl:{row}")
        return answer["fate"], answer["value"], answer["limit"]

    assert why(8) == ("select:floor", {"edu": 0.07}, rules[0]["where"])
    assert why(4) == ("select:one_per", 0.03, 0.93)
    assert release.why("0.jsonl:4")["kept"] == "web/0.jsonl:94"
    # From 0.1 to 0.99 without 0.97, 18 are German and 71 English.
    assert why(11) == ("select:top", 0.1, 0.55)
    assert why(12) == ("select:top", 0.11, 0.54)
    shown = cli("why", "corpus", "0.jsonl:12", "--root", project.root).stdout
    assert "value     0.11\nlimit     0.54" in shown
    assert "secret/3" not in json.dumps(release.why("0.jsonl:4"))


def test_the_summary_and_both_pages_show_each_cut_off_and_the_amounts(scored, project):
    rows = [{**row, "text": prose(n, 30 + n), "lang": row["lang"] + "<i>|"} for n, row in enumerate(ROWS)]
    scored({"web": [rows]}, preprocess={"tokenizer": project.tokenizer})
    all_tokens = manifest(project.run().release)["splits"]["train"]["tokens"]
    scored.change(select=[{"top": 0.1, "by": "edu", "per": "lang"}])
    summary = project.cli().stdout
    release = project.run().release
    (entry,) = manifest(release)["select"]
    assert entry["before"]["tokens"] == pytest.approx(all_tokens, rel=0.02)
    assert entry["after"]["tokens"] == manifest(release)["splits"]["train"]["tokens"]
    assert "top 10% of the documents by edu, per lang: 100 to 10 documents (10.0%), about" in summary
    assert "(not shown): cut-off edu 0.91, 8 of 80 documents" in summary
    assert "| 0.9 | 20 | 2 |" in Path(release, "README.md").read_text()
    assert '<td>(not shown)</td><td class="number">0.9</td>' in Path(release, "report.html").read_text()

    sampled = project.cli("--sample", "100").stdout
    assert "en<i>|: cut-off edu 0.91, 8 of 80 documents" in sampled
    sample = latest(project.root, "corpus+sample")
    assert r"| de\<i\>\| | 0.9 | 20 | 2 |" in Path(sample, "README.md").read_text()
    assert '<td>de&lt;i&gt;|</td><td class="number">0.9</td>' in Path(sample, "report.html").read_text()
    assert "These cut-offs are the sample's" in sampled


@pytest.mark.parametrize("key", ["lang", "meta.lang", "late"], ids=["column", "field", "after dedup"])
def test_a_value_that_the_mix_leaves_out_takes_no_documents_place(project, key):
    rows = []
    for lang, bonus in (("en", 0), ("fr", 100)):
        rows += [
            {"text": prose((lang, n)), "meta": {"lang": lang}, "n": n, "edu": n + bonus} for n in range(8)
        ]
    write_rows(project.data / "a.jsonl", rows)
    project.recipe(
        annotate={
            "half": {"quantiles": 2, "of": "edu"},
            "edu": {"field": "edu", "type": "number"},
            "n": {"field": "n"},
            "lang": {"field": "meta.lang"},
            "late": {"field": "meta.lang", "skip_duplicates": True},
        },
        select=[{"one_per": "n", "by": "edu"}, {"top": 0.5, "by": "edu"}],
        mix={"by": key, "shares": {"en": 1, "fr": 0}},
    )
    release = project.run().release
    assert column_of(release, "fate")[:8] == ["select:top"] * 4 + ["written"] * 4
    assert column_of(release, "half") == ([1] * 4 + [2] * 4) * 2
    assert "left_out" not in built(project, "--set", "select.1.top=0.25")


@pytest.mark.parametrize("of", ["documents", "bytes"])
def test_a_sample_ranks_as_the_full_build_does(project, of):
    """The small source has the best documents, and is a half of the sample but a twentieth of the corpus."""
    for file in range(2):
        rows = [{"text": f"big {file} {n:04}", "edu": 1000 + n * 37 % 100} for n in range(1900)]
        write_rows(project.data / f"big/{file}.jsonl", rows)
    write_rows(project.data / "small/0.jsonl", [{"text": f"tiny  {n:04}", "edu": 2000} for n in range(200)])
    project.recipe(
        sources={name: {"url": project.data / name} for name in ("big", "small")},
        annotate={"edu": {"field": "edu", "type": "number"}, "tenth": {"quantiles": 10, "of": "edu"}},
        select=[{"top": 0.3, "by": "edu", "of": of}],
        preprocess=None,
        export={},
    )
    result = json.loads(project.cli("--sample", 200, "--json").stdout)
    release = result["release"]
    # 1,200 of 4,000 stay: the 200, and 1,000 of the 3,800, which have 38 of each value up to 1099.
    assert manifest(release)["select"][0]["cutoffs"][0]["limit"] == pytest.approx(1073, abs=1)
    assert result["forecast"]["documents"] == pytest.approx(1200, rel=0.05)
    query = "select distinct fate, tenth > 7 as is_top from documents order by fate"
    assert json.loads(cli("sql", release, query, "--json").stdout)["rows"] == [
        ["select:top", False],
        ["written", True],
    ]


def test_a_full_release_has_no_text_of_a_dropped_row_in_its_cut_offs(scored):
    rows = [{"edu": n, "who": f"secret{n % 2}" if n % 2 else "ann"} for n in range(20)]
    rules = [
        {"top": 0.8, "by": "edu", "per": ["who", "source"]},
        {"top": 0.25, "by": "who"},
        {"where": "edu < 0", "sources": "web"},
    ]
    project = scored(
        {"web": [rows], "other": [[{"edu": 1, "who": "zed"}]]},
        select=rules,
        sources={"web": {"allow": ["empty"]}},
    )
    assert "(not shown), web: cut-off edu 4, 8 of 10 documents" in project.cli().stdout
    release = project.run().release
    assert exported_texts(release) == ["other/0.jsonl:1"]
    for path in Path(release).rglob("*"):
        if path.is_file():
            assert b"secret" not in path.read_bytes(), path
    answers = [corpus_ops.open_release(release).why(f"web/0.jsonl:{row}") for row in range(1, 21)]
    assert "secret" not in json.dumps(answers)
    assert "secret1, web: cut-off edu 5" in project.cli("--sample", 50).stdout


@pytest.mark.parametrize(
    "where",
    [
        "up / n > 0.8",
        "not (1 + up / n <= 1.8) -- a comment",
        "coalesce(up / n, 0) > 0.8",
        "greatest(round(up / n, 2), 0) between 0.8 and 'inf'::double",
        "pow(up - 1, 0.5) > 1e-3",
        "(up / n)::text::double > 0.8 and origin.lower() like '%''%' is false",
    ],
)
def test_nan_that_an_expression_makes_is_null(project, where):
    rows = [{"text": prose(up), "up": up, "n": n} for up, n in [(0, 0), (1, 10), (9, 10), (5, 0)]]
    write_rows(project.data / "a.jsonl", rows)
    project.recipe(
        annotate={
            **{name: {"field": name, "type": "number"} for name in ("up", "n")},
            "r": {"sql": "up / n"},
        },
        select=[{"where": where, "missing": "drop"}],
        preprocess=None,
        export={},
    )
    release = project.run().release
    assert [fate == "written" for fate in column_of(release, "fate")] == [False, False, True, True]
    assert manifest(release)["annotate"]["r"]["missing"] == 1


def test_select_and_repeat_can_be_totalled_in_either_order():
    def entry(before, after):
        amounts = [{"web": {"documents": count, "bytes": 10 * count}} for count in (before, after)]
        return dict(zip(("before", "after"), amounts, strict=True))

    found = {
        "recipe": {"preprocess": True, "sources": {"web": {}}},
        "splits": {"train": {}},
        "sources": {"web": {"splits": {"train": {"documents": 4, "size": 20}}}},
        "select": [entry(8, 2)],
        "repeat": entry(2, 4),
    }
    first = totalled(found["select"][0], found)
    found["repeat"] = totalled(found["repeat"], found)
    assert totalled(found["select"][0], found) == first
    assert (first["before"]["tokens"], first["after"]["tokens"]) == (40, 10)


def test_a_source_that_top_empties_stops_the_run_with_the_way_out(scored):
    project = scored({"web": [[{"edu": 2}]], "poor": [[{"edu": 1}]]}, select=[{"top": 0.5, "by": "edu"}])
    assert "add `per: source` to select.0" in project.cli(expect=1).stderr
    project.cli("--set", "select.0.per=source")
