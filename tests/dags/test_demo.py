"""The package as users install it: a wheel, built from the sdist, in an environment of its own. It runs the demo."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.airflow import free_port

pytestmark = [pytest.mark.scheduler, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[2]
# The command `corpus-ops`, with a demo of two small chunks and the tokenizer that the first argument names.
SMALL_DEMO = """
import sys
from itertools import islice
from corpus_airflow.local import demo
from corpus_ops.cli import main

demo._CHUNKS = {"docs": 1, "code": 1}
demo._RECIPE = demo._RECIPE.replace("openai-community/gpt2", sys.argv.pop(1))
demo._help_topics = lambda topics=demo._help_topics: islice(topics(), 10)
demo._modules = lambda modules=demo._modules: islice(modules(), 10)
main()
"""


def uv(*words):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *words], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_has_every_file_of_the_packages_and_the_dags(wheel):
    places = {
        "corpus_ops": "corpus_ops",
        "plugins/corpus_airflow": "corpus_airflow",
        "dags": "corpus_airflow/dags",
    }
    expected = set()
    for folder, place in places.items():
        for file in (ROOT / folder).rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                expected.add(f"{place}/{file.relative_to(ROOT / folder)}")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_demo_runs_from_the_wheel_and_ends_with_commands_that_work(wheel, project, tmp_path):
    python = tmp_path / "venv/bin/python"
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", python, "--constraints", ROOT / "requirements.lock", wheel)
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "CORPUS_OPS_"))
    }
    env["PATH"] = f"{python.parent}{os.pathsep}{os.defpath}"

    def output(*words):
        return subprocess.check_output(words, cwd=tmp_path, env=env, text=True)

    port, root = str(free_port()), str(project.root)
    printed = output(python, "-c", SMALL_DEMO, project.tokenizer, "demo", "--port", port, "--root", root)
    # How many are duplicates depends on Python's version.
    assert re.search(r"20 documents read, \d+ written, dropped: .*\d by select", printed), printed

    ending = printed.rpartition("The report:")[2].splitlines()
    report, trace, explore, run, up, page = [line.strip() for line in ending if line.startswith("  ")]
    assert "<html" in Path(report).read_text()
    assert "/00.jsonl.zst:" in output(*shlex.split(trace))
    assert shlex.split(explore)[1:] == ["explore", "demo", "--root", root]
    assert "select top 50% of the documents" in output(*shlex.split(run))
    assert shlex.split(up)[1:] == ["up", "--port", port, "--root", root]
    assert page.startswith(f"then open http://127.0.0.1:{port}/dags/demo/runs/")
