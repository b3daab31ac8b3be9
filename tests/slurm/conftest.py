import os
import signal
import subprocess

import pytest

from tests.support.corpus import COMMAND, until, write_chunks, write_rows
from tests.support.slurm import running_slurm

_HOLD = """\
import os, time

def keep(text):
    if text.startswith("HOLD") and os.path.exists("hold"):
        with open("arrivals", "a") as file:
            print(os.environ["SLURM_ARRAY_JOB_ID"] + "_" + os.environ["SLURM_ARRAY_TASK_ID"], os.getppid(), file=file)
        while os.path.exists("hold"):
            time.sleep(0.1)
    return True
"""


@pytest.fixture(scope="session")
def cluster():
    with running_slurm() as running, pytest.MonkeyPatch.context() as patch:
        for name, value in running.env.items():
            patch.setenv(name, value)
        yield running


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.mend()


class Hold:
    """A step that keeps a job at each text that starts with HOLD, between `close` and `open`."""

    steps = [{"python": {"function": "hold:keep"}}]

    def __init__(self, folder):
        self._folder = folder
        (folder / "hold.py").write_text(_HOLD)
        (folder / "arrivals").touch()

    def close(self):
        (self._folder / "hold").touch()

    def open(self):
        (self._folder / "hold").unlink(missing_ok=True)

    def arrival(self, number):
        """Wait for a job to arrive, and give its id and its process. The first has the number 1."""
        file = self._folder / "arrivals"
        until(lambda: file.read_text().count("\n") >= number, f"job {number} to arrive", 120)
        job, process = file.read_text().splitlines()[number - 1].split()
        return job, int(process)


@pytest.fixture
def hold(project):
    made = Hold(project.folder)
    yield made
    made.open()


@pytest.fixture
def begin(project):
    """Starts `corpus-ops run` on the project, and does not wait for it."""
    started = []

    def heed_signals():
        """The tests may run under nohup or in the background, where these signals are ignored."""
        for number in (signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)

    def start(*arguments, env=None):
        words = [*COMMAND, "run", str(project.file), "--root", str(project.root), "--json", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        variables = {**os.environ, **(env or {})}
        started.append(subprocess.Popen(words, text=True, env=variables, preexec_fn=heed_signals, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def whole_recipe(project):
    """The keys of a recipe with steps, an annotator, dedup, a shuffle and a mix, over four chunks."""
    texts = write_chunks(project.data / "web", 2, documents=20)
    write_chunks(project.data / "books", 1, documents=20, seed="books")
    write_rows(project.data / "web" / "copies.jsonl", [*texts[0][:3], "Write to someone@example.org today."])
    (project.folder / "scores.py").write_text("def batch(texts):\n    return [len(text) for text in texts]\n")
    return {
        "sources": {name: {"url": project.data / name} for name in ("web", "books")},
        "clean": {"steps": ["pii"]},
        "annotate": {"length": {"function": "scores:batch", "resources": {"slurm": {"partition": "gpu"}}}},
        "dedup": {},
        "shuffle": {},
        "preprocess": {"tokenizer": project.tokenizer},
        "mix": {"shares": {"web": 0.6, "books": 0.4}},
    }
