"""A recipe's DAG on a real scheduler, whose tasks use a real Slurm."""

import json
from pathlib import Path

import pytest
import requests

from corpus_ops.engine.store import open_store
from corpus_ops.engine.store.activity import activities
from tests.support.airflow import Airflow
from tests.support.corpus import cli, digests, latest, until, write_rows
from tests.support.slurm import SHOWS_NOTHING

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, cluster):
    """An Airflow of its own, since its services must know the cluster from their start."""
    with Airflow(
        tmp_path_factory.mktemp("airflow"), {**cluster.env, "HF_HUB_OFFLINE": "1"}
    ).running() as instance:
        yield instance


def corpora_page(airflow, name):
    """What the Corpora page is told of a recipe."""
    login = {"username": airflow.user, "password": airflow.password}
    with requests.Session() as session:
        session.trust_env = False
        token = session.post(f"{airflow.url}/auth/token", json=login).json()["access_token"]
        answer = session.get(
            f"{airflow.url}/corpora/api/recipes/{name}", headers={"Authorization": f"Bearer {token}"}
        )
    answer.raise_for_status()
    return answer.json()


def clear(airflow, run, task):
    clearing = {"dry_run": False, "only_failed": False, "dag_run_id": run.id, "task_ids": [task]}
    airflow.client.call("POST", f"/dags/{run.dag_id}/clearTaskInstances", json=clearing)


def test_two_range_runs_give_the_release_of_a_local_run(project, slurm, airflow, hold, whole_recipe):
    write_rows(project.data / "web" / "held.jsonl", ["HOLD on"])
    whole_recipe["clean"]["steps"] += hold.steps
    file = project.recipe("tasks", **whole_recipe, resources={"slurm": {"max_jobs": 1}})
    expected = json.loads(project.cli("--local", "--json").stdout)["release"]
    airflow.add_recipe("tasks", f"extends: {file}\n")
    airflow.unpause("tasks")
    hold.close()
    held = airflow.trigger("tasks", chunks="2-3")
    run = airflow.trigger("tasks", chunks="0-1,4")

    task = "chunk.decompress"  # Its job takes the batch through the later stages too.
    cleared, _ = hold.arrival(1)
    held.wait_for(task, "deferred")
    until(lambda: f"Slurm job {cleared} is running" in held.log(task, 0), "the trigger", pause=0.5)
    assert "running" not in [each["state"] for each in held.tasks()]
    clear(airflow, held, task)
    preempted, _ = hold.arrival(2)
    until(lambda: cleared not in [job["id"] for job in slurm.alive("tasks")], "the first job to end", 30)
    slurm.call("scancel", preempted)
    hold.arrival(3)

    run.wait_for("wait_for_chunks", "deferred")

    def shows_both_runs():
        # The page is served from its last look at the store, which may have come between two jobs.
        page = corpora_page(airflow, "tasks")
        shown = [page.get(key) for key in ("waiting_runs", "missing", "running", "slurm_jobs")]
        return shown == [1, "3", 1, ["1 running"]]

    until(shows_both_runs, "the page", 30, 0.5)
    page = corpora_page(airflow, "tasks")
    assert {stage["stage"]: stage["states"] for stage in page["stages"]}["clean"] == "dddrd"
    # One run is enough to go on from the gate.
    airflow.client.call("PATCH", f"{held.path}/taskInstances/wait_for_chunks", json={"new_state": "failed"})
    hold.open()
    run.wait()
    until(lambda: corpora_page(airflow, "tasks")["is_published"], "the release on the page", pause=0.5)

    release = latest(airflow.root, "tasks")
    assert release.name == Path(expected).name
    assert digests(release) == digests(expected)
    # The cleared job had decompressed both chunks, so the next task took over.
    assert f"job {preempted} (clean 2-3) ended early (CANCELLED)" in held.log("chunk.clean", 0)
    assert [event["extra"]["release"] for event in airflow.events("tasks")] == [release.name]
    titles = {job["title"] for job in slurm.jobs("tasks")}
    assert {"resolve", "gather", "publish"} <= titles and "download" not in titles
    assert [job["title"] for job in slurm.jobs("tasks") if job["partition"] == "gpu"] == ["annotate_length"]
    cli("verify", release)

    jobs = slurm.jobs("tasks")
    airflow.trigger("tasks").wait()
    assert slurm.jobs("tasks") == jobs


def test_a_job_is_cancelled_if_the_triggerer_cannot_see_it_or_its_task_is_marked(
    project, slurm, airflow, hold
):
    write_rows(project.data / "a.jsonl", ["HOLD on"])
    write_rows(project.data / "b.jsonl", ["and on"])
    file = project.recipe(clean={"steps": hold.steps}, resources={"slurm": {"max_jobs": 1}})
    airflow.add_recipe("marked", f"extends: {file}\n")
    airflow.unpause("marked")
    hold.close()
    run = airflow.trigger("marked")
    task = "chunk.decompress"

    def wait_until_watched(number):
        job, _ = hold.arrival(number)
        until(lambda: f"Slurm job {job} is running" in run.log(task, 0), "the trigger", pause=0.5)

    def states():
        return [job["state"] for job in slurm.jobs("marked")]

    wait_until_watched(1)
    assert [record.state for record in activities(open_store(airflow.root), "marked") if not record.key] == [
        "watching"
    ]
    slurm.spoil("squeue", SHOWS_NOTHING)
    run.wait_for(task, "failed")
    assert "must run as the same user" in run.log(task, 0)

    clear(airflow, run, task)
    wait_until_watched(2)
    airflow.client.call("PATCH", f"{run.path}/taskInstances/{task}/0", json={"new_state": "failed"})
    until(lambda: states() == ["CANCELLED"] * 2, "the cancellations", 60, 0.5)


def test_a_bad_input_fails_its_task_with_its_sentence_and_its_log(project, slurm, airflow):
    write_rows(project.data / "a.jsonl", [{"content": "no text here"}])
    airflow.add_recipe("bad_task", project.recipe(resources={"slurm": {}}).read_text())
    said = airflow.backfill("bad_task", expect=1).stderr
    assert 'no field "text"' in said and "The log of job" in said
    assert "waiting for other runs" not in said
    assert [job["state"] for job in slurm.jobs("bad_task")] == ["FAILED"]
