"""What is made of Slurm's answers and of a job's report, in the cases that a cluster of one node cannot show."""

import errno
from pathlib import Path

import pytest

from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.execute.retry import Tries, next_try
from corpus_ops.engine.store import open_store, records
from corpus_ops.errors import CorpusError, NetworkError, NotFoundError, OutOfMemoryError, RecipeError, explain
from corpus_ops.recipe.loading import load_recipe
from corpus_ops.resources import Slurm, Submission
from corpus_ops.runs.request import Request
from corpus_ops.runs.run import start
from corpus_ops.runs.slurm import commands, job
from corpus_ops.runs.slurm.endings import next_assignment
from corpus_ops.runs.slurm.instructions import (
    Assignment,
    Instructions,
    JobReport,
    instructions_path,
    report_path,
)
from tests.support.corpus import write_rows
from tests.support.slurm import POLICY

CHUNKS = Assignment(title="chunk", position=0, batch="0-64")


def failed(error, **fields):
    report = JobReport(node="n7", **fields)
    report.fail(error)
    return JobReport.model_validate_json(report.model_dump_json())


def too_large():
    try:
        next_try(OutOfMemoryError("MemoryError"), Tries(workers=1, memory=1))
    except CorpusError as error:
        return error


def until_given_up(state, first_report):
    """The workers of each job that takes the place of one that ended so, and the error at the end."""
    assignment, report, workers = CHUNKS, first_report, []
    while len(workers) < 50:
        try:
            assignment, _ = next_assignment("job 1_0", assignment, state, report, "slurm")
        except CorpusError as error:
            return workers, error
        workers.append(assignment.workers)
        if report and assignment.workers:
            report = report.model_copy(update={"workers": assignment.workers, "at_once": 1})
    return workers, None


@pytest.mark.parametrize(
    ("state", "report", "workers", "sentence"),
    [
        ("PREEMPTED", JobReport(state="stopped"), [None] * 19, "Choose another slurm.partition"),
        ("NODE_FAIL", JobReport(workers=8), [None] * 19, "ended early (NODE_FAIL)"),
        ("CANCELLED", failed(CorpusError("a worker died")), [None] * 19, "20 jobs in a row"),
        ("TIMEOUT", JobReport(state="stopped"), [None] * 2, "Raise slurm.time"),
        ("OUT_OF_MEMORY", JobReport(workers=8), [4, 2, 1, 1, 1], "Raise slurm.memory"),
        ("OUT_OF_MEMORY", None, [1, 1], "Raise slurm.memory"),
        ("FAILED", JobReport(at_once=4), [1, 1, 1], "Raise slurm.memory"),
        ("OUT_OF_MEMORY", failed(too_large(), workers=4, at_once=2), [2], "there can be. Raise slurm.memory"),
        ("FAILED", None, [None] * 2, "could not start"),
        ("FAILED", failed(explain(OSError(errno.ESTALE, "Stale"))), [None] * 2, "--exclude=n7"),
        ("FAILED", failed(explain(OSError(errno.ENOSPC, "Full"))), [None] * 2, "the disk is full"),
        ("FAILED", failed(NetworkError("no route")), [None] * 2, "no route"),
        ("FAILED", failed(NotFoundError("no such file")), [], "no such file"),
        # Slurm forgets a job some minutes after its end.
        (None, JobReport(workers=2), [1, 1, 1], "Raise slurm.memory"),
        (None, JobReport(state="stopped"), [None] * 2, "Raise slurm.time"),
        (None, None, [None] * 2, "left the queue without starting"),
    ],
)
def test_what_follows_a_job_that_built_nothing(state, report, workers, sentence):
    found, error = until_given_up(state, report)
    assert found == workers
    assert sentence in str(error) and "CORPUS_OPS_SLOTS" not in str(error)


def test_jobs_that_build_something_are_never_given_up():
    assert until_given_up("TIMEOUT", JobReport(state="stopped", has_built=True))[1] is None


def test_a_wrong_setting_that_a_job_finds_keeps_its_exit_code():
    assert until_given_up("FAILED", failed(RecipeError("wrong")))[1].exit_code == 2


def run_job(project, monkeypatch, assignment, request):
    """Carry out a job in this process, and give its exit code and its report."""
    project.recipe(preprocess=None, export={})
    store = open_store(project.root)
    with start(store, load_recipe(str(project.file)), request, Observer(print)) as run:
        instructions = Instructions(ticket=run.invite(), assignments=[assignment])
    records.save(store, instructions_path("array"), instructions)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return job.main(store.root, "array", 0), records.load(store, report_path("array", 0), JobReport)


def test_a_job_of_many_tiny_files_reports_that_it_has_built(project, monkeypatch):
    for number in range(65):
        write_rows(project.data / f"{number:02}.jsonl", [f"Text number {number}."])
    # The 65th file would be built by itself, so the job is stopped after the first block.
    monkeypatch.setattr(Observer, "passed", interrupt)
    code, report = run_job(project, monkeypatch, CHUNKS, Request())
    assert (code, report.state, report.has_built) == (1, "stopped", True)


def test_a_unit_that_asks_for_more_than_its_job_has_is_cut_to_fit(project, monkeypatch):
    write_rows(project.data / "a.jsonl", ["Some text."])
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "900")
    one = Assignment(title="chunk", position=0, batch="0")
    code, report = run_job(project, monkeypatch, one, Request(workers=2, memory=8_000_000_000))
    assert code == 0
    assert "8.0 GB of memory, but its job has 943.7 MB. It gets 755.0 MB." in report.warnings[0]
    assert "2 workers, but its job has 1 CPU" in report.warnings[1]


def test_a_store_whose_path_slurm_would_change_is_refused():
    with pytest.raises(RecipeError, match="has a backslash"):
        commands.submit("name", 1, ["true"], Path("back\\slash"), Submission("slurm", Slurm()))


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("reason", "keys"),
    [
        ("QOSMaxCpuPerJobLimit", "slurm.cpus"),
        ("QOSMinCpuNotSatisfied", "slurm.cpus"),
        ("QOSMaxMemoryPerJob", "slurm.memory"),
        ("AssocMaxMemPerNode", "slurm.memory"),
        ("QOSMaxWallDurationPerJobLimit", "slurm.time"),
        ("PartitionTimeLimit", "slurm.time"),
        ("QOSMinGRES", "slurm.options"),
        ("AccountNotAllowed", "slurm.options"),
        ("QOSNotAllowed", "slurm.options"),
        ("InvalidQOS", "slurm.options"),
        ("DependencyNeverSatisfied", "slurm.options"),
    ],
)
def test_a_limit_names_its_key_whether_the_job_is_refused_or_left_pending(reason, keys):
    refusal = commands.refusal(f"{reason}; Batch job submission failed: {POLICY}", "slurm")
    assert str(refusal).endswith(f"Change {keys}.") and not isinstance(refusal, commands.QueueFullError)
    assert commands.Listed("1_0", "name", "PENDING", reason, "cpu").never_starts
    assert not commands.Listed("1_0", "name", "PENDING", reason, "short,long").never_starts


@pytest.mark.parametrize(
    "reason",
    ["Priority", "QOSMaxJobsPerUserLimit", "QOSMaxCpuPerUserLimit", "AssocGrpGRES", "PartitionNodeLimit"],
)
def test_a_job_that_may_yet_start_is_awaited(reason):
    assert not commands.Listed("1_0", "name", "PENDING", reason, "cpu").never_starts
