"""The tutorial's commands, as typed, against the output that it shows.

A `sh` block is run, a `yaml` or `python` block goes to the file that its first line names, and in a `console`
block each command must print the lines below it, where `...` stands for anything. Only the folder, the port and
the releases' ids, which change with any stage's version, are ours.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, README, nodes
from tests.support.airflow import free_port
from tests.support.corpora import write_crawl
from tests.support.corpus import until
from tests.support.tokenizers import from_hub

ON_THE_COMMAND_LINE, IN_AIRFLOW = (DOCS / "tutorial.md").read_text().split("## The same in Airflow")


class Terminal:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.port = folder / "tutorial", stack, free_port()
        self.folder.mkdir()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("CORPUS_OPS_")}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.printed = []

    def follow(self, page):
        for block in nodes(page, "fence"):
            text = self.here(block.content)
            if block.info in ("yaml", "python"):
                self.save(text)
            elif block.info == "sh":
                self.type(text, "")
            else:
                assert block.info == "console"
                for command, shown in commands(text):
                    self.type(command, shown)

    def save(self, text):
        heading = text.splitlines()[0]
        with (self.folder / heading.split()[-1]).open(
            "a" if heading.startswith("# Add to ") else "w"
        ) as file:
            file.write(text)

    def here(self, text):
        return text.replace("/data/tutorial", str(self.folder)).replace("8080", str(self.port))

    def type(self, command, shown):
        log = self.folder.parent / f"{len(self.printed)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                ["bash", "-ec", command],
                cwd=self.folder,
                env=self.env,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        self.stack.callback(press_ctrl_c, process)
        if "Ctrl-C" in shown:
            until(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, command, 400)
            assert process.poll() is None, log.read_text()
        else:
            assert process.wait() == 0, log.read_text()
        self.printed.append((command, log.read_text()))
        assert matches(shown, log.read_text()), f"$ {command}\n{log.read_text()}"


def press_ctrl_c(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGINT)
        process.wait(60)


def commands(console):
    return [part.split("\n", 1) for part in re.split(r"^\$ ", console, flags=re.M)[1:]]


def matches(shown, printed):
    shown = re.sub(r"(?<=/)[0-9a-f]{16}", "...", shown)
    lines = (
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed)


@pytest.fixture
def terminal(tmp_path):
    from_hub("openai-community/gpt2")
    with ExitStack() as stack:
        yield Terminal(tmp_path.resolve(), stack)


def test_on_the_command_line(terminal):
    terminal.follow(ON_THE_COMMAND_LINE)


@pytest.mark.slow
def test_the_readmes_run(terminal, shared):
    (terminal.folder / "crawl").mkdir()
    write_crawl(terminal.folder / "crawl", shared)
    shutil.copytree(shared / "redpajama/github", terminal.folder / "code")
    examples = f"--label hq={shared}/redpajama/stackexchange --label other=crawl --max-examples 300"
    terminal.type(
        f"corpus-ops train-classifier {examples} --epochs 50 --buckets 50000 --output quality.bin", "..."
    )
    terminal.follow(README.read_text().split("A whole recipe")[1].split("\n## ")[0])
    assert terminal.printed[-1][0] == "corpus-ops run english.yaml"


@pytest.mark.scheduler
@pytest.mark.timeout(1200)
def test_in_airflow(terminal):
    terminal.follow(ON_THE_COMMAND_LINE)
    terminal.follow(IN_AIRFLOW)
    by_command, by_airflow = (
        (terminal.folder / store / "my_corpus/latest.json") for store in ("corpus-data", "airflow-store")
    )
    assert json.loads(by_airflow.read_text())["release"] == json.loads(by_command.read_text())["release"]
