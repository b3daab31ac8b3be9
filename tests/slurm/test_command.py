"""`corpus-ops run` on a real Slurm. Each test has a recipe name of its own, by which it finds its jobs."""

import json
import re
import signal
from pathlib import Path

import pytest

from corpus_ops.engine.store import LocalStore
from corpus_ops.errors import CorpusError
from tests.support.corpus import cli, digests, exported, prose, receipts, until, write_chunks, write_rows
from tests.support.slurm import ANSWER_IS_LOST, NO_CREDENTIAL, QUEUE_IS_FULL, SHOWS_NOTHING
from tests.support.troubles import troubled_rows, write_trouble

pytestmark = pytest.mark.slurm


def built_here(project):
    """The same recipe's release from a run on this machine, in another store."""
    done = cli("run", project.file, "--root", project.folder / "local", "--local", "--json")
    return json.loads(done.stdout)["release"]


def finish(process):
    out, err = process.communicate(timeout=240)
    assert process.returncode == 0, err
    return json.loads(out), err


def held_recipe(project, name, hold, **slurm):
    """One job builds three chunks in turn, and is held at the last."""
    write_chunks(project.data, 2)
    write_rows(project.data / "02.jsonl", ["HOLD on", prose(1)])
    resources = {"slurm": {"max_jobs": 1, **slurm}}
    project.recipe(name, clean={"steps": hold.steps}, preprocess=None, export={}, resources=resources)


def test_a_whole_recipe_gives_the_release_of_a_local_run(project, slurm, whole_recipe):
    comment = "$(touch pwned); `touch pwned` 'a' \"b\""
    settings = {"time": "90s", "max_jobs": 3, "options": [f"--comment={comment}", "--quiet"]}
    project.recipe("whole", **whole_recipe, resources={"slurm": settings})
    project.root = project.folder / "it's 100%j $(touch pwned)"
    expected = built_here(project)
    assert slurm.jobs("whole") == []

    # The first array is taken although its answer is lost, and the second meets a full queue.
    slurm.spoil("sbatch", ANSWER_IS_LOST, QUEUE_IS_FULL)
    done = project.cli("--json", cwd=project.folder)
    assert "Socket timed out" in done.stderr and "no more jobs for now (QOSMaxSubmitJob" in done.stderr
    result = json.loads(done.stdout)
    assert Path(result["release"]).name == Path(expected).name
    assert digests(result["release"]) == digests(expected)
    assert result["built"]["clean"] == 4

    jobs = slurm.jobs("whole")
    assert {(job["state"], job["time"], job["comment"]) for job in jobs} == {("COMPLETED", "2:00", comment)}
    # Four chunks go to three jobs, and this cluster's arrays hold two.
    first_phase = [job["id"].partition("_")[2] for job in jobs if job["title"] == "chunk"]
    assert sorted(first_phase) == ["0", "0", "1"]
    assert "publish" in {job["title"] for job in jobs}
    assert {job["title"] for job in jobs if job["partition"] == "gpu"} == {"annotate_length_chunk"}
    assert len(list(project.root.glob("whole/state/slurm/*/*.log"))) == len(jobs)
    assert not list(project.folder.rglob("pwned"))

    assert json.loads(project.cli("--json").stdout)["built"] == {}
    assert slurm.jobs("whole") == jobs
    cli("gc", "--root", project.root, "--grace", "0s")
    assert not list(project.root.glob("whole/state/slurm/*"))


def remember_absence(monkeypatch):
    """As NFS does: a file that was found absent stays so for this process, until the file's folder is listed."""
    absent = set()
    read, names = LocalStore.read, LocalStore.names

    def read_or_remember(store, path):
        data = None if path in absent else read(store, path)
        if data is None and "annotate_" in path:  # This process does not write these itself.
            absent.add(path)
        return data

    def list_and_forget(store, folder):
        absent.difference_update([path for path in absent if path.rpartition("/")[0] == folder])
        return names(store, folder)

    monkeypatch.setattr(LocalStore, "read", read_or_remember)
    monkeypatch.setattr(LocalStore, "names", list_and_forget)


def test_an_annotator_alone_can_go_to_slurm_also_over_nfs(project, slurm, monkeypatch):
    remember_absence(monkeypatch)
    write_chunks(project.data, 2)
    code = "import os\ndef batch(texts):\n    return [os.environ['SLURM_JOB_PARTITION']] * len(texts)\n"
    (project.folder / "places.py").write_text(code)
    place = {"function": "places:batch", "type": "text", "resources": {"slurm": {"partition": "gpu"}}}
    project.recipe("alone", annotate={"place": place}, export={"columns": ["place"]})
    result = project.run()
    assert [row["place"] for row in exported(result.release)] == ["gpu"] * 10
    assert [job["title"] for job in slurm.jobs("alone")] == ["annotate_place_chunk"] * 2
    assert result.built["decompress"] == result.built["annotate_place"] == 2


def test_a_job_that_is_cancelled_or_killed_loses_only_the_work_in_flight(project, slurm, hold, begin):
    held_recipe(project, "lost", hold, cpus=2)
    expected = built_here(project)
    hold.close()
    command = begin("--workers", "2")
    first, _ = hold.arrival(1)
    finished = {receipt["attempt"] for receipt in receipts(project.root, "clean")}
    assert len(finished) == 2
    slurm.spoil("squeue", NO_CREDENTIAL)
    slurm.spoil("sbatch", QUEUE_IS_FULL)
    slurm.call("scancel", first)
    second, _ = hold.arrival(2)
    slurm.call("scancel", "--signal=KILL", "--batch", second)
    hold.arrival(3)
    hold.open()

    result, said = finish(command)
    assert digests(result["release"]) == digests(expected)
    assert finished < {receipt["attempt"] for receipt in receipts(project.root, "clean")}
    assert f"job {first} (chunk 0-2) ended early (CANCELLED)" in said
    assert (
        f"job {second} (chunk 0-2) died, most likely for lack of memory. Submitting it again, with 1 w"
        in said
    )
    assert sorted(receipt["workers"] for receipt in receipts(project.root, "clean")) == [1, 2, 2]
    assert "stopped from outside" not in said
    assert "Protocol authentication error" in said and "Slurm takes no more jobs for now" in said


def test_the_same_command_goes_on_with_the_jobs_of_one_that_died(project, slurm, hold, begin):
    name = "orphan"
    held_recipe(project, name, hold)
    expected = built_here(project)
    hold.close()
    command = begin("--force")
    job, _ = hold.arrival(1)
    for death in (signal.SIGKILL, signal.SIGHUP):
        command.send_signal(death)
        command.wait()
        command = begin("--force")
        assert any("Going on with" in line for line in command.stderr)
    hold.open()
    result, _ = finish(command)
    assert digests(result["release"]) == digests(expected)
    assert [each["id"] for each in slurm.jobs(name) if each["title"] == "chunk"] == [job]
    assert result["built"]["clean"] == 3


def test_ctrl_c_cancels_the_jobs_of_this_run_alone(project, slurm, hold, begin):
    held_recipe(project, "stopped", hold)
    hold.close()
    secrets = {"HF_TOKEN": "made-up-token", "AIRFLOW__CORE__FERNET_KEY": "made-up-key"}
    command = begin(env={**secrets, "SBATCH_CLUSTERS": "elsewhere"})
    job, process = hold.arrival(1)
    script = slurm.call("scontrol", "write", "batch_script", job, "-")
    assert "corpus_ops.runs.slurm.job" in script and "made-up" not in script
    inherited = Path(f"/proc/{process}/environ").read_text()
    assert "made-up-token" in inherited and "made-up-key" not in inherited
    assert "SBATCH_CLUSTERS" not in inherited

    project.root = project.folder / "another store"
    other_command = begin()
    other, _ = hold.arrival(2)
    command.send_signal(signal.SIGINT)
    assert command.wait(60) == 130
    assert "Cancelled 1 Slurm job." in command.stderr.read()
    until(lambda: [each["id"] for each in slurm.alive("stopped")] == [other], "one job to be left", 30)
    other_command.terminate()
    until(lambda: not slurm.alive("stopped"), "no job to be left", 30)
    assert not [
        path for path in project.folder.rglob("*") if path.is_file() and b"made-up" in path.read_bytes()
    ]


def test_pending_jobs_outlast_gc_a_second_command_and_an_outage(project, slurm, begin):
    write_chunks(project.data, 2)
    project.recipe("pending", resources={"slurm": {"options": "--begin=now+1hour"}})
    command = begin()
    assert any("submitted 2 jobs" in line for line in command.stderr)
    jobs = slurm.alive("pending")
    array = jobs[0]["id"].partition("_")[0]
    cli("gc", "--root", project.root, "--grace", "0s")
    assert list(project.root.glob("pending/state/slurm/*/instructions.json"))
    assert "the same command is already running" in project.cli(expect=1).stderr
    until(
        lambda: "Slurm jobs: 2 pending (BeginTime)" in cli("status", "--root", project.root).stdout, "it", 30
    )

    slurm.spoil("squeue", *[NO_CREDENTIAL] * 9)
    assert any("Trying again" in line for line in command.stderr)
    command.send_signal(signal.SIGINT)
    assert command.wait(60) == 130
    assert f"To cancel them: scancel {array}" in command.stderr.read()
    slurm.mend()
    assert slurm.alive("pending") == jobs

    write_rows(project.data / "new.jsonl", [prose(1)])
    command = begin()
    assert any(f"If it has been given up: scancel {array}" in line for line in command.stderr)
    slurm.call("scancel", array)
    command.terminate()
    command.wait(60)
    assert not slurm.alive("pending")


def test_pending_jobs_of_a_dead_command_are_replaced_only_for_other_settings(project, slurm, begin):
    write_chunks(project.data, 1)
    project.recipe("moved", resources={"slurm": {"options": "--begin=now+1hour"}})

    def jobs_after(sentence, *arguments):
        command = begin(*arguments)
        assert any(sentence in line for line in command.stderr)
        command.kill()
        command.wait()
        return slurm.alive("moved")

    (first,) = jobs_after("submitted 1 job")
    assert jobs_after("Going on with") == [first]
    assert jobs_after("invalid partition", "--set", "resources.slurm.partition=nope") == [first]
    (second,) = jobs_after("submitted 1 job", "--set", "resources.slurm.partition=gpu")
    assert (first["partition"], second["partition"]) == ("main", "gpu")
    slurm.call("scancel", second["id"])


def test_jobs_that_squeue_does_not_show_are_submitted_once(project, slurm, monkeypatch):
    monkeypatch.setattr("corpus_ops.engine.execute.retry._PASSING_RETRIES", 0)
    write_chunks(project.data, 1)
    project.recipe("unseen", resources={"slurm": {"options": "--begin=now+1hour"}})
    slurm.spoil("squeue", *[SHOWS_NOTHING] * 9)
    with pytest.raises(CorpusError, match="does not show them"):
        project.run()
    (job,) = slurm.alive("unseen")
    slurm.call("scancel", job["id"])

    # With no job of the user in the queue, waiting for room would be in vain.
    slurm.spoil("sbatch", QUEUE_IS_FULL)
    with pytest.raises(CorpusError, match=r"QOSMaxSubmitJobPerUserLimit.*resources\.slurm\.options"):
        project.run()


def test_a_unit_over_its_budget_is_tried_again_with_fewer_workers(project, slurm):
    armed = write_trouble(project.folder)
    write_rows(project.data / "a.jsonl", troubled_rows("overrun"))
    resources = {"workers": 2, "memory": "600MB", "slurm": {}}
    steps = [{"python": {"function": "trouble:keep"}}]
    project.recipe("hungry", clean={"steps": steps}, preprocess=None, export={}, resources=resources)
    expected = built_here(project)
    armed.touch()
    done = project.cli("--json")
    assert "Out of memory with 2 workers; trying again with 1" in done.stderr
    assert digests(json.loads(done.stdout)["release"]) == digests(expected)


def test_a_bad_input_fails_at_once_with_its_sentence_and_its_log(project, slurm):
    write_chunks(project.data, 1)
    write_rows(project.data / "01.jsonl", [{"content": "no text here"}])
    project.recipe("bad", resources={"slurm": {}})
    said = project.cli(expect=1).stderr
    assert said.count('no field "text"') == 1
    assert 'no field "text"' in Path(re.findall(r"The log of job .*: (/.*)", said)[-1]).read_text()
    assert sorted(job["state"] for job in slurm.jobs("bad")) == ["COMPLETED", "FAILED"]


def test_a_node_that_cannot_run_the_package_stops_the_run(project, slurm):
    write_chunks(project.data, 1)
    project.recipe("bare", resources={"slurm": {"options": "--export=ALL,PYTHONHOME=/nowhere"}})
    said = project.cli(expect=1).stderr
    assert "could not start, and 3 jobs in a row have built nothing. Every node needs" in said
    assert len(slurm.jobs("bare")) == 3


@pytest.mark.parametrize(
    ("key", "value"),
    [("partition", "nowhere"), ("memory", "1TB"), ("cpus", 64), ("time", "2h"), ("options", "--colour=red")],
)
def test_a_refusal_names_the_key_to_change(project, slurm, key, value):
    write_chunks(project.data, 1)
    project.recipe(f"refused_{key}", resources={"slurm": {key: value}})
    said = project.cli(expect=2).stderr
    assert f"resources.slurm.{key}" in said.partition("Slurm refuses the job: ")[2]
    assert not slurm.alive(f"refused_{key}")


def test_a_typo_in_an_annotator_s_settings_stops_the_run_before_any_job(project, slurm):
    write_chunks(project.data, 1)
    length = {"tokens": project.tokenizer, "resources": {"slurm": {"options": "--gres=gpu:1"}}}
    project.recipe("typo", annotate={"length": length}, resources={"slurm": {}})
    for flags in (["--dry-run"], []):
        assert "Change annotate.length.resources.slurm.options" in project.cli(*flags, expect=2).stderr
    assert slurm.jobs("typo") == []
