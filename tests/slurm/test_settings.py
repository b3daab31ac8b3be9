"""What needs no cluster: the recipe's keys, and a machine without Slurm."""

import subprocess
import sys
from pathlib import Path

import pytest

from corpus_ops import machine
from corpus_ops.engine.store import LocalStore, paths
from corpus_ops.errors import RecipeError
from corpus_ops.resources import Slurm
from corpus_ops.runs.slurm.commands import options_for
from tests.support.corpus import receipts, write_chunks


@pytest.mark.parametrize(
    ("settings", "sentence"),
    [
        ({"time": 240}, "resources.slurm.time: 240 has no unit"),
        ({"time": "4:00"}, "is not a duration"),
        ({"memory": 32000}, "no job can run in 32,000 bytes"),
        ({"options": ["--account lab"]}, "Write each like --account=lab"),
        ({"options": ["script.sh"]}, "is not one long option"),
        ({"options": ["--job-name=mine"]}, "could not follow its jobs with --job-name"),
        ({"options": ["--err=/x"]}, "with --error. Remove --err"),
        ({"options": ["--hold"]}, "could not follow its jobs with --hold"),
        ({"partion": "cpu"}, "Did you mean partition?"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_place(project, settings, sentence):
    project.recipe(resources={"slurm": settings})
    with pytest.raises(RecipeError, match=r"corpus\.yaml") as refusal:
        project.run()
    assert sentence in str(refusal.value)


@pytest.mark.parametrize(("time", "minutes"), [("04:00:00", 240), ("1-02:00:01", 1561), ("90s", 2)])
def test_a_time_may_be_written_as_slurm_does(time, minutes):
    assert f"--time={minutes}" in options_for(Slurm(time=time))


def test_without_slurm_a_run_points_to_local(project, monkeypatch):
    write_chunks(project.data, 1)
    project.recipe(resources={"slurm": {}})
    monkeypatch.setenv("PATH", str(project.data))
    assert "this machine has no squeue" in project.cli(expect=2).stderr
    assert "this machine has no sbatch" in project.cli("--dry-run").stderr
    assert "sbatch" not in project.cli("--dry-run", "--local").stderr
    assert project.run(local=True).release


def test_a_run_with_no_change_needs_no_job_and_no_receipt_unless_its_release_is_damaged(project, monkeypatch):
    write_chunks(project.data, 2)
    project.recipe(resources={"slurm": {}})
    release = project.run(local=True).release
    monkeypatch.setenv("PATH", str(project.data))
    opened = []
    read = LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda store, path: opened.append(path) or read(store, path))
    again = project.run()
    assert (again.release, again.built) == (release, {})
    assert opened and not [path for path in opened if path.startswith(paths.RECEIPTS)]

    Path(release, "train_text_document.bin").unlink()
    with pytest.raises(RecipeError, match="this machine has no squeue"):
        project.run()


def test_an_annotator_s_own_resources_apply_to_it_alone_and_change_no_output(project):
    write_chunks(project.data, 2)
    length = {"tokens": project.tokenizer}
    project.recipe(annotate={"length": length}, dedup={})
    plain = project.run()
    project.recipe(annotate={"length": {**length, "resources": {"workers": 2, "queue": "gpu"}}}, dedup={})
    again = project.run()
    assert (again.release, again.built) == (plain.release, {})

    root = project.folder / "fresh"
    assert Path(project.run(root=root, workers=1).release).name == Path(plain.release).name
    assert [receipt["workers"] for receipt in receipts(root, "annotate_length")] == [2, 2]
    assert [receipt["workers"] for receipt in receipts(root, "sign")] == [1, 1]


def test_a_queue_takes_only_its_annotator_s_tasks(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(project.folder / "airflow"))
    monkeypatch.setenv("CORPUS_OPS_RECIPES", str(project.folder))
    length = {"tokens": project.tokenizer, "resources": {"queue": "gpu"}}
    project.recipe(annotate={"length": length}, resources={"slurm": {}})
    program = (
        "from corpus_airflow.dag_builder import recipe_dags\n"
        "for task in recipe_dags('corpus')['dag_corpus'].tasks:\n"
        "    print(task.queue, task.task_id, task.task_type)\n"
    )
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert [line for line in lines if line.startswith("gpu ")] == [
        "gpu annotate_length_chunk.annotate_length BuildOperator"
    ]
    assert "default after_annotate_length_chunk.preprocess SlurmBuildOperator" in lines


def test_a_job_keeps_to_what_slurm_gave_it(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "300")
    assert (machine.cores(), machine.memory()) == (1, 300 * 2**20)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "500")
    assert machine.memory() == 500 * 2**20
