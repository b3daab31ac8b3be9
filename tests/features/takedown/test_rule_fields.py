"""A rule finds its field however the rows were saved, or the run stops."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_ops import DataError
from tests.support.corpus import exported_texts, write_rows
from tests.support.project import trained_on

BAD, GOOD = "https://bad.example/1", "https://good.example/"


def rule(field):
    return {"field": field, "domain": "bad.example", "reason": "LEGAL-42"}


SHAPES = {
    "top": lambda url: {"url": url},
    "case": lambda url: {"URL": url},
    "meta": lambda url: {"meta": {"url": url}},
    "metadata": lambda url: {"Metadata": {"Url": url}},
    "json-text": lambda url: {"meta": json.dumps({"url": url})},
    "flattened": lambda url: {"meta.URL": url},
    "blank-above": lambda url: {"url": "", "meta": {"url": url}},
    "null-below": lambda url: {"url": url, "meta": None},
    "list-as-text": lambda url: {"url": json.dumps([GOOD, url])},
    "list-in-a-list": lambda url: {"url": [GOOD, [[url]]]},
}


@pytest.mark.parametrize("field", ["url", "meta.url"])
def test_the_field_is_found_in_every_source(project, field):
    sources = {}
    for name, shape in SHAPES.items():
        rows = [{"text": f"Bad {name}.", **shape(BAD)}, {"text": f"Good {name}.", **shape(GOOD)}]
        sources[name] = {"url": write_rows(project.data / f"{name}.jsonl", rows)}
    table = project.data / "table.csv"
    table.write_text(f"text, URL\r\nBad table., {BAD}\r\nGood table., {GOOD}\r\n", encoding="utf-8-sig")
    project.recipe(sources={**sources, "table": {"url": table}}, exclude=[rule(field)])
    assert trained_on(project.run().release) == [f"Good {name}." for name in (*SHAPES, "table")]


def test_rows_of_another_shape_in_one_file_are_not_passed_over(project):
    rows = [
        {"text": "Good.", "url": GOOD, "id": 1},
        {"text": "Bare.", "id": 2},
        {"text": "Bad.", "link": BAD},
    ]
    write_rows(project.data / "a.jsonl", rows)
    project.recipe(exclude=[rule("url")])
    with pytest.raises(DataError, match=r"some rows of web/a\.jsonl\. They have no url, but have link"):
        project.run()
    project.recipe(exclude=[rule("url"), rule("link")])
    assert trained_on(project.run().release) == ["Good.", "Bare."]


@pytest.mark.parametrize("url", [{"full": BAD}, "/wiki/Page"])
def test_a_rule_on_an_object_or_a_bare_path_is_refused(project, url):
    write_rows(project.data / "a.jsonl", [{"text": "Bad.", "url": url, "host": "bad.example"}])
    project.recipe(exclude=[rule("url")])
    with pytest.raises(DataError, match="holds an object or a URL without a host"):
        project.run()


@pytest.mark.parametrize(
    "columns",
    [
        {"url": [BAD.encode(), GOOD.encode()], "hash": [b"\xff", b"\xfe"]},
        {"meta": [{"url": BAD.encode()}, {"url": GOOD.encode()}]},
        {"meta": pa.array([[("url", BAD)], [("url", GOOD)]], pa.map_(pa.string(), pa.string()))},
    ],
    ids=["binary", "nested-binary", "map"],
)
def test_the_field_is_found_in_a_column_of_any_type(project, columns):
    pq.write_table(pa.table({"text": ["Bad.", "Good."], **columns}), project.data / "a.parquet")
    project.recipe(exclude=[rule("url")])
    assert trained_on(project.run().release) == ["Good."]


def test_a_binary_value_that_is_no_text_hides_no_other_row(project):
    urls = [BAD.encode(), b"\xff", GOOD.encode()]
    pq.write_table(pa.table({"text": ["Bad.", "Odd.", "Good."], "url": urls}), project.data / "a.parquet")
    project.recipe(exclude=[rule("url")])
    assert trained_on(project.run().release) == ["Odd.", "Good."]


def test_another_field_of_the_same_name_is_not_taken_for_it(project):
    rows = [
        {"text": "Its own URL decides.", "url": GOOD, "meta": {"url": BAD}},
        {"text": "It shows an image.", "image": {"url": BAD}},
        {"text": "It has a link.", "links": [{"url": BAD}]},
    ]
    write_rows(project.data / "a.jsonl", rows)
    project.recipe(sources={"web": {"url": project.data, "lacks_fields": "url"}}, exclude=[rule("url")])
    assert trained_on(project.run().release) == [row["text"] for row in rows]


@pytest.mark.parametrize(
    ("field", "shape"),
    [
        ("url", SHAPES["top"]),
        ("meta.url", SHAPES["meta"]),
        ("meta.url", lambda url: {"url": GOOD, "meta": {"url": url}}),
        ("page.0.url", lambda url: {"page": [{"url": url}]}),
    ],
)
def test_a_rule_holds_for_our_parquet_export_read_back(project, field, shape):
    write_rows(project.data / "a.jsonl", [{"text": "Bad.", **shape(BAD)}, {"text": "Good.", **shape(GOOD)}])
    project.recipe("first", export={"format": "parquet"})
    exported = Path(project.run().release, "train")
    project.recipe(url=exported, export={}, exclude=[rule(field)])
    assert exported_texts(project.run().release) == ["Good."]


def test_a_source_that_a_rule_cannot_check_stops_the_run_until_the_recipe_decides(project):
    files = {
        "web": [{"text": "Web.", "url": GOOD}],
        "news": [{"text": "Bad news.", "link": BAD}, {"text": "News.", "link": GOOD}],
        "books": ["Bad news.", "Book."],
    }
    sources = {
        name: {"url": write_rows(project.data / f"{name}.jsonl", rows)} for name, rows in files.items()
    }
    project.recipe(sources=sources, exclude=[rule("url")])
    with pytest.raises(DataError) as stop:
        project.run()
    news, books = str(stop.value).splitlines()
    assert all(part in news for part in ("LEGAL-42", "source news", "news.jsonl", "the fields link"))
    assert 'sources.books.lacks_fields to ["url"]' in books
    assert not (project.root / "corpus/releases").exists()

    sources["books"]["lacks_fields"] = ["url"]
    project.recipe(sources=sources, exclude=[rule("url"), rule("link")])
    assert trained_on(project.run().release) == ["Web.", "News.", "Book."]

    # A rule on `link` for another domain says nothing of where this one's URLs are.
    project.recipe(sources=sources, exclude=[rule("url"), {**rule("link"), "domain": "other.example"}])
    with pytest.raises(DataError, match="cannot check source news"):
        project.run()


@pytest.mark.parametrize("moved", [{"link": BAD}, {"url": {"href": BAD}}], ids=["renamed", "an-object"])
def test_a_file_in_which_the_field_has_moved_stops_the_run(project, moved):
    write_rows(
        project.data / "0.jsonl", [{"text": "Bad.", "url": BAD, "id": 0}, {"text": "No URL.", "id": 1}]
    )
    write_rows(project.data / "1.jsonl", ["Bare."])
    write_rows(project.data / "2.jsonl", [{"text": "Null.", "url": None}])
    project.recipe(exclude=[rule("url")])
    assert trained_on(project.run().release) == ["No URL.", "Bare.", "Null."]
    write_rows(project.data / "3.jsonl", [{"text": "Moved.", **moved}])
    with pytest.raises(DataError, match=r"no value of url in 3\.jsonl\."):
        project.run()

    project.recipe(sources={"web": {"url": project.data, "lacks_fields": "url"}}, exclude=[rule("url")])
    assert "Bad." not in trained_on(project.run().release)
