"""`join`: scores that were made elsewhere."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_ops.errors import DataError, RecipeError
from tests.support.classifiers import column_of
from tests.support.corpus import exported, manifest, prose, write_rows


@pytest.fixture(autouse=True)
def documents(project):
    for chunk in range(2):
        rows = [
            {"text": prose(n), "id": n, "url": f"https://x.example/{n}"} for n in (chunk * 2, chunk * 2 + 1)
        ]
        write_rows(project.data / f"{chunk}.jsonl", rows)


def table(project, content, name="scores.csv"):
    (project.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return {"score": {"join": project.folder / name, "key": "id"}}


def test_a_table_in_several_files_and_formats(project, annotated):
    folder = project.folder / "scores"
    write_rows(folder / "a.jsonl.gz", [{"id": "3", "s": 4}, {"id": "unknown", "s": 9}])
    pq.write_table(pa.table({"id": [0.0, None], "s": [0.25, 1.0]}), folder / "b.parquet")
    (folder / "c.csv").write_text("id,s\n1,NA\n")
    result = annotated({"judged": {"join": folder, "key": "id", "column": "s"}})
    assert column_of(result.release, "judged") == [0.25, None, None, 4]
    assert manifest(result.release)["annotate"]["judged"]["missing"] == 2
    assert ["b.parquet has 1 row without id" in notice["message"] for notice in result.warnings] == [True]
    assert "column judged: 4 documents, of which 2 found no value" in project.cli().stdout

    (folder / "c.csv").write_text("id,s\n1,7\n")
    result = project.run()
    assert result.built == {"annotate_judged": 1}
    assert column_of(result.release, "judged") == [0.25, 7, None, 4]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\ufeffscore;id\r\n0.5;0\r\n\r\n;1\r\n-2e1; 3\r\n", [0.5, None, None, -20.0]),
        ("id,score\n0,TRUE\n2,false\n", [True, None, False, None]),
        ('id,score\n0,"law, civil"\n1,NA\n2,math\n', ["law, civil", "NA", "math", None]),
        ("id,score\n0,007\n1,12\n2,13\n", ["007", "12", "13", None]),
    ],
)
def test_the_table_tells_the_columns_kind(project, annotated, content, expected):
    found = column_of(annotated(table(project, content)).release, "score")
    assert json.dumps(found) == json.dumps(expected)


def test_an_expression_is_checked_against_the_kind_in_planning(project, annotated):
    annotate = table(project, "id,score\n0,law\n1,math\n2,law\n3,art\n")
    release = annotated(annotate, select=[{"where": "score like 'l%'"}]).release
    assert column_of(release, "fate") == ["written", "select:where"] * 2
    with pytest.raises(RecipeError, match=r"annotate\.half\.sql: .*It reads score \(text\)"):
        annotated({**annotate, "half": {"sql": "score / 2"}})


@pytest.mark.parametrize(
    ("keys", "more", "name"),
    [
        (["web/0.jsonl:2", "web/1.jsonl:1"], {}, "origin"),
        (["https://x.example/1", "https://x.example/2"], {}, "url"),
        (["10", "20"], {"tens": {"sql": "n * 10"}, "n": {"field": "id", "type": "number"}}, "tens"),
    ],
)
def test_a_key_is_a_field_or_a_column(project, annotated, keys, more, name):
    annotate = table(project, f"doc,score\n{keys[0]},1\n{keys[1]},2\n")
    annotate["score"] |= {"key": name, "table_key": "doc"}
    assert column_of(annotated(annotate | more).release, "score") == [None, 1, 2, None]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "s.csv",
            "id,score\n1,1\n2,1\n1,1\n",
            r"repeats 1 key, such as '1' in s\.csv row 1 and s\.csv row 3",
        ),
        (
            "s.csv",
            "id;score\n1;0,5\n2;0,7\n",
            r"s\.csv, row 1: score is '0,5'\. Write a number there, with a point",
        ),
        ("s.csv", "id,score\n1,1\n2,2\n3,high\n", r"row 3: score is 'high'"),
        ("s.csv", "id,grade\n1,1\n", r"grade"),
        ("s.csv", "doc,score\n1,1\n", r'annotate\.score\.key or table_key in place of "id"'),
        (
            "s.jsonl",
            '{"id": 1, "grade": 1}\n',
            r'no column "score"; it has id, grade\. Set annotate\.score\.column',
        ),
        ("s.jsonl", '{"doc": 1, "score": 1}\n', r"Set annotate\.score\.table_key"),
        (
            "s.jsonl",
            '{"id": 1, "score": 1}\n{"id": 2, "sco\n{"id": 3, "score": 1}\n',
            r"s\.jsonl, (line|row) 2",
        ),
        (
            "s.csv",
            "id,score\na,1\n",
            r"no value for any of 4 documents\. No document's id is a key of the table",
        ),
    ],
)
def test_a_wrong_table_stops_the_run(project, annotated, name, content, message):
    with pytest.raises((DataError, RecipeError), match=message):
        annotated(table(project, content, name))


def test_a_key_that_no_document_has_lists_the_fields(project, annotated):
    annotate = table(project, "doc,score\n1,1\n")
    annotate["score"]["key"] = "doc"
    with pytest.raises(DataError, match=r"Correct annotate\.score\.key\. The fields are: id, url"):
        annotated(annotate)


def test_a_key_that_several_sources_have_needs_the_sources_named(project, annotated):
    sources = {name: {"url": project.data / f"{number}.jsonl"} for number, name in enumerate("ab")}
    for name, source in sources.items():
        write_rows(
            source["url"], [{"text": prose(name), "id": 1, "url": "x.example", "link": "http://x.example"}]
        )
    annotate = table(project, "id,url,link,score\n1,x.example,http://x.example,7\n")

    def scores(**keys):
        return column_of(annotated({"score": annotate["score"] | keys}, sources=sources).release, "score")

    with pytest.raises(DataError, match=r"key '1' matches documents of both a and b.*`sources: \[a, b\]`"):
        scores()
    assert scores(sources="b") == [None, 7]
    assert scores(sources=["a", "b"]) == scores(key="url") == scores(key="link") == [7, 7]
    with pytest.raises(RecipeError, match=r"annotate\.score\.sources: there is no source c\. Use a, b"):
        scores(sources="c")


@pytest.mark.parametrize(
    ("keys", "values", "kind", "expected"),
    [
        ([0, 1, 3], pa.array([0.5, float("nan"), 2], pa.float32()), "number", [0.5, None, None, 2]),
        (["0\u00a0", " ", "\t2"], [2**60 + 1, 1, None], "number", [2.0**60, None, None, None]),
        ([0, 1, 2], [2**60 + 1, None, -1], "integer", [2**60 + 1, None, -1, None]),
        ([0, 1, 2], [True, False, None], "boolean", [True, False, None, None]),
        ([0, 1, 2], [1, 0, None], "boolean", [True, False, None, None]),
        ([0, 1, 2], ["a", " ", "NA"], "text", ["a", None, "NA", None]),
    ],
)
def test_a_typed_table_reads_as_any_other(project, annotated, keys, values, kind, expected):
    pq.write_table(pa.table({"id": keys, "score": values}), project.folder / "s.parquet")
    annotate = {"score": {"join": project.folder / "s.parquet", "key": "id", "type": kind}}
    assert column_of(annotated(annotate).release, "score") == expected


def test_a_float32_is_the_decimal_that_it_shows(project, annotated):
    scores = pa.array([0.7], pa.float32())
    columns = {"text": ["a"], "id": [9], "s": scores, "meta": pa.StructArray.from_arrays([scores], ["s"])}
    pq.write_table(pa.table(columns), file := project.data / "9.parquet")
    annotate = {
        "flat": {"join": file, "key": "id", "column": "s"},
        "nested": {"join": file, "key": "id", "column": "meta.s"},
        "own": {"field": "meta.s", "type": "number"},
    }
    release = annotated(annotate).release
    assert [column_of(release, name)[-1] for name in annotate] == [0.7] * 3


@pytest.mark.children
def test_a_float32_meets_a_limit_of_the_decimal_that_it_shows(project):
    scores = pa.array(
        [0.6, 0.7, 0.8, 0.9], pa.float32()
    )  # In binary, 0.7 is a little less and 0.8 a little more.
    pq.write_table(
        pa.table({"text": list("abcd"), "s": scores, "t": scores}), file := project.data / "a.parquet"
    )
    (project.folder / "narrow.py").write_text(
        "import numpy\n"
        "def keep(text, fields): return 0.7 <= fields['s'] <= 0.8\n"
        "def rate(texts, fields): return numpy.array([each['s'] for each in fields], numpy.float32)\n"
    )
    annotate = {
        "own": {"field": "s", "type": "number"},
        "joined": {"join": file, "key": "s", "column": "s"},
        "rated": {"function": "narrow:rate"},
    }
    project.recipe(
        sources={"web": {"url": file, "template": "{text} {t}"}},
        clean={
            "steps": [
                {"field": {"path": "s", "min": 0.7, "max": 0.8}},
                {"python": {"function": "narrow:keep"}},
            ]
        },
        annotate=annotate,
        select=[{"where": f"{name} >= 0.7 and {name} <= 0.8"} for name in annotate],
        export={},
    )
    rows = exported(project.run().release)
    assert [(row["text"], row["s"]) for row in rows] == [("b 0.7", 0.7), ("c 0.8", 0.8)]


@pytest.mark.scale
def test_a_table_larger_than_the_memory(project, annotated):
    """Its keys alone take 700 MB."""
    count, rng = 5_000_000, random.Random(1)

    def key(number):
        return f"https://x.example/{number:0122}"

    with pq.ParquetWriter(
        project.folder / "s.parquet", pa.schema({"id": pa.string(), "score": pa.int64()})
    ) as out:
        for start in range(0, count, 100_000):
            numbers = [number * 7919 % count for number in range(start, start + 100_000)]
            out.write_table(pa.table({"id": list(map(key, numbers)), "score": numbers}))
    wanted = rng.sample(range(count), 200_000)
    write_rows(project.data / "2.jsonl", [{"text": "a", "id": key(number)} for number in wanted])
    annotate = {"score": {"join": project.folder / "s.parquet", "key": "id"}}
    release = annotated(annotate, options={"memory": "600MB"}).release
    assert column_of(release, "score") == [None] * 4 + wanted
