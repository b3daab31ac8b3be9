"""Airflow's overhead: the whole demo, beside that of an earlier release.

    python -m benchmarks.demo [--against OLD/bin/corpus-ops] [--update-docs]

The demo's text takes about three seconds to tokenize, so nearly all of its time is Airflow's.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness import BUILD, CORPUS_OPS, Measurement, arguments, measure, medians, show
from benchmarks.tokenizing.release import COMMIT, first_release
from tests.support.airflow import free_port

_PR_SET_CHILD_SUBREAPER = 36
_BYTECODE = {"PYTHONPYCACHEPREFIX": str(BUILD / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}


def main() -> None:
    parser = arguments(__doc__, corpus=False)
    parser.add_argument(
        "--against", type=Path, help=f"by default, {COMMIT} is installed from this repository"
    )
    options = parser.parse_args()
    earlier = options.against or first_release()
    commands = {COMMIT: earlier, "This version": CORPUS_OPS}
    for command in commands.values():
        _compile(command)
    runs = medians({name: partial(run_demo, command) for name, command in commands.items()}, 1)
    old, new = runs.values()
    rows = [
        f"| {name} | {run.wall:.0f} | {run.cpu:.0f} | {run.memory / 1e6:,.0f} |" for name, run in runs.items()
    ]
    ratio = f"| Ratio | {new.wall / old.wall:.2f} | {new.cpu / old.cpu:.2f} | {new.memory / old.memory:.2f} |"
    show(
        options,
        "demo",
        "\n".join(["| Demo | Wall, s | CPU, s | Memory, MB |", "|---|--:|--:|--:|", *rows, ratio]),
    )


def run_demo(command: Path) -> Measurement:
    """Airflow does not wait for all of its processes, so this one adopts them, to count their time."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory(dir=BUILD) as root:
        run = measure([command, "demo", "--root", root, "--port", str(free_port())], _BYTECODE)
        tasks = len(list(Path(root).glob("_airflow/logs/dag_id=demo/*/task_id=chunk.*/map_index=*")))
    if tasks != 90:
        raise SystemExit(f"{command} ran {tasks} tasks for its 30 chunks, not three for each")
    with contextlib.suppress(ChildProcessError):
        while (orphan := os.wait4(-1, os.WNOHANG))[0]:
            run = replace(run, cpu=run.cpu + orphan[2].ru_utime + orphan[2].ru_stime)
    return run


def _compile(command: Path) -> None:
    """The first start of Airflow compiles its modules."""
    with tempfile.TemporaryDirectory(dir=BUILD) as root:
        words = [command, "up", "--root", root, "--port", str(free_port())]
        with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | _BYTECODE) as process:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
