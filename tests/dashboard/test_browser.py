"""Airflow's pages and ours, in Chromium, on a real local Airflow."""

import os
import re
import shlex
import subprocess
import sys

import pytest
import requests

import corpus_ops
from tests.dashboard.ui import choose_theme, chunk, log_in, open_corpora
from tests.support.corpus import cli, latest, prose, recipe_text, write_chunks, write_recipe, write_rows

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "<img src=x onerror=alert(1)>"
LIGHT, DARK = "rgb(255, 255, 255)", "rgb(22, 29, 45)"


@pytest.fixture
def page(airflow, visit):
    with visit(airflow.url) as page:
        log_in(page, airflow.user, airflow.password)
        yield page


def expect_states(frame, *states):
    """Of the last stage, by chunk."""
    expect(frame.locator("#chunks .cell:last-child")).to_have_class([f"cell {state}" for state in states])


def trigger(page, chunks):
    page.locator("#element_chunks").fill(chunks)
    page.wait_for_timeout(1000)  # the form takes a value over only after a pause in the typing
    page.get_by_test_id("trigger-dag-submit").press("Enter")  # an error's toast may cover the button


def test_from_the_form_to_the_report(airflow, page, project):
    write_chunks(project.data, 3)
    write_rows(project.data / f"{HOSTILE}.jsonl", [f"<script>alert(2)</script> {prose(n)}" for n in range(9)])
    airflow.add_recipe(
        "browsed",
        recipe_text(sources={"web": {"url": project.data}}, preprocess={"tokenizer": project.tokenizer}),
    )
    frame = open_corpora(page, "browsed")
    expect(frame.locator("#heading .badge")).to_have_text("Not run yet")

    frame.get_by_role("link", name="Open the DAG").click()
    page.get_by_test_id("trigger-dag-button").click()
    trigger(page, "the first two")
    expect(
        page.get_by_role("dialog").get_by_text(re.compile("Invalid input for param chunks"))
    ).to_be_visible()
    assert airflow.runs("browsed") == []
    trigger(page, "0-1")
    page.wait_for_url("**/dags/browsed/runs/**")

    frame = open_corpora(page, "browsed")
    expect_states(frame, "done", "done", "missing", "missing")
    expect(frame.get_by_text("1 run waits for chunks 2-3.")).to_be_visible()
    chunk(frame, 2).click()
    chunk(frame, 3).click(modifiers=["Shift"])
    expect(frame.locator("#pointed")).to_contain_text(f"Chunk 3, web/{HOSTILE}.jsonl")
    frame.get_by_role("button", name="Copy: Backfill").click()
    expect(frame.get_by_role("button", name="Copy: Backfill")).to_have_text("Copied")
    program, *words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert [program, *words[:4]] == ["corpus-ops", "backfill", "browsed", "--chunks", "2-3"]
    cli(*words)

    expect_states(frame, "done", "done", "done", "done")
    expect(frame.locator("#range")).to_have_value("2-3")
    release = latest(airflow.root, "browsed")
    expect(frame.get_by_text(f"--data-path {release}/train_text_document")).to_be_visible()
    frame.get_by_role("button", name="Report").click()
    report = frame.frame_locator("dialog iframe")
    expect(report.get_by_text("<script>alert(2)</script>").first).to_be_visible()
    expect(report.get_by_text(f"web/{HOSTILE}.jsonl:").first).to_be_visible()
    assert report.locator("html").evaluate("origin") == "null"

    for theme, colour in (("Dark", DARK), ("Light", LIGHT)):
        choose_theme(page, theme)
        for shown in (frame, report):
            expect(shown.locator("body")).to_have_css("background-color", colour)

    frame.get_by_role("button", name="Close").click()
    frame.get_by_role("link", name="Last run").click()
    page.locator("a[href*='/runs/'][href*='/tasks/publish']").first.click()
    expect(page.get_by_text("--data-path").first).to_be_visible()
    for run in airflow.runs("browsed"):
        run.wait()


def test_selecting_among_failed_and_missing_chunks(airflow, page, project):
    """Built on the command line, into the same store."""
    write_chunks(project.data, 6)
    (project.data / "01.jsonl.zst").unlink()
    (project.data / f"01 {HOSTILE}.jsonl").write_text("not JSON\n")
    airflow.add_recipe("mending", recipe_text(sources={"web": {"url": project.data}}, export={}))
    recipe = airflow.recipes / "mending.yaml"
    with pytest.raises(corpus_ops.DataError):
        corpus_ops.run(recipe, root=airflow.root, chunks="0-2")

    frame = open_corpora(page, "mending")
    chosen = frame.locator("#range")
    expect(frame.locator("#heading .badge")).to_have_text("Failed")
    expect(frame.locator("#notices")).to_contain_text(f"decompress web/01 {HOSTILE}.jsonl failed")
    for button, numbers in (("Failed", "1"), ("Unfinished", "1,3-5"), ("Clear", "")):
        frame.get_by_role("button", name=button).click()
        expect(chosen).to_have_value(numbers)
    chunk(frame, 4).drag_to(chunk(frame, 1))
    chunk(frame, 2).click()
    expect(chosen).to_have_value("1,3-4")
    for key in ("Escape", "ArrowRight", "Space", "Shift+ArrowRight", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(chosen).to_have_value("3-5")
    chosen.fill("2-6")
    expect(frame.locator("#selected")).to_contain_text("The chunks are 0-5")
    expect(frame.locator("#command")).to_be_empty()
    chosen.fill("2, 4")
    frame.get_by_label("Force").check()
    expect(frame.locator("#command pre")).to_contain_text("--chunks 2,4 --force")

    # A file that sorts first renumbers the others, and the selection stays with its files.
    write_rows(project.data / "0.jsonl", [prose("first")])
    corpus_ops.run(recipe, root=airflow.root, chunks="0")
    expect(chosen).to_have_value("3,5")


def test_a_long_grid_scrolls_to_a_failure_and_to_a_typed_range(airflow, page, project):
    for number in range(2000):
        (project.data / f"{number}.jsonl").write_text("not JSON\n")
    airflow.add_recipe("long", recipe_text(sources={"web": {"url": project.data}}, export={}))
    with pytest.raises(corpus_ops.DataError):
        corpus_ops.run(airflow.recipes / "long.yaml", root=airflow.root, chunks="1500")
    frame = open_corpora(page, "long")
    expect(chunk(frame, 1500)).to_be_in_viewport()
    expect(chunk(frame, 700)).not_to_be_in_viewport()
    frame.locator("#range").fill("700-709")
    expect(chunk(frame, 700)).to_be_in_viewport()


def test_a_broken_recipe_shows_its_error_as_text(airflow, page):
    airflow.add_recipe("misspelt", recipe_text(**{HOSTILE: 1}))
    frame = open_corpora(page, "misspelt")
    expect(frame.locator("#notices")).to_contain_text(f"unknown key {HOSTILE}")
    page.reload()
    expect(frame.locator("#heading .badge")).to_have_text("Broken")
    page.context.clear_cookies()
    expect(frame.get_by_role("alert")).to_contain_text("Your login has ended")


def test_every_route_refuses_without_a_login(airflow, tmp_path):
    write_chunks(tmp_path / "data", 1)
    recipe = write_recipe(tmp_path / "guarded.yaml", sources={"web": {"url": "data"}}, export={})
    release = corpus_ops.run(recipe, root=airflow.root).release[-16:]
    session = requests.Session()
    session.trust_env = False
    login = session.post(
        f"{airflow.url}/auth/token", json={"username": airflow.user, "password": airflow.password}
    )
    session.cookies.clear()
    # From the application itself, so that a new route cannot be left out.
    listing = "from corpus_airflow.dashboard.routes import app; print(*(route.path for route in app.routes))"
    env = {**os.environ, "AIRFLOW_HOME": str(tmp_path)}
    paths = (
        subprocess.check_output([sys.executable, "-c", listing], env=env, text=True).splitlines()[-1].split()
    )
    assert "/static/{file}" in paths
    for path in paths:
        url = f"{airflow.url}/corpora" + path.format(name="guarded", release=release, file="page.js")
        assert session.get(url).status_code == 401
        assert session.get(url, headers={"Authorization": "Bearer expired"}).status_code in (401, 403)
        answer = session.get(url, headers={"Authorization": f"Bearer {login.json()['access_token']}"})
        assert answer.status_code == 200
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
