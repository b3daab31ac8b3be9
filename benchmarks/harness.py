"""What the benchmarks share: their flags, environments for peers, and measuring a whole tree of processes.

A benchmark is a module or package in this folder that can be run. `make bench` and `make test-benchmarks` find
them by listing it. Each takes the flags of `arguments`. With `--tiny` it makes its sizes small and leaves out the
peers, whose figures are then NaN. Scripts that a benchmark starts go in peers/ or in its own package.
"""

import argparse
import contextlib
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "bench"
CORPUS_OPS = Path(sys.executable).with_name("corpus-ops")
PEER_SCRIPTS = ROOT / "benchmarks" / "peers"

GPT2 = "openai-community/gpt2"
BERT = "google-bert/bert-base-uncased"
NEOX = "EleutherAI/gpt-neox-20b"

_PAGE = ROOT / "docs" / "reference" / "benchmarks.md"
_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Measurement:
    cpu: float  # seconds, user and system, of the process and all that it waited for
    wall: float
    memory: float  # bytes: the peak of the whole tree, with pages that its processes share counted once
    largest: float  # bytes: the peak of the largest single process
    eldest_cpu: float  # seconds, of its first child, as last sampled
    output: str = ""


# Stands for a peer's run under --tiny.
NOT_RUN = Measurement(math.nan, math.nan, math.nan, math.nan, math.nan)


def benchmark_names() -> list[str]:
    names = []
    for path in sorted(Path(__file__).parent.glob("[a-z]*")):
        is_script = path.suffix == ".py" and re.search(r"^if __name__ ==", path.read_text(), re.MULTILINE)
        if is_script or (path / "__main__.py").is_file():
            names.append(path.stem)
    return names


def arguments(doc: str | None, *, corpus: bool = True) -> argparse.ArgumentParser:
    """Every benchmark is given the same words, so one that reads no corpus accepts it all the same."""
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    if corpus:
        parser.add_argument("corpus", type=_file, help="a .jsonl.zst with a `text` field")
    else:
        parser.add_argument("corpus", nargs="?", help=argparse.SUPPRESS)
    for flag, default in {"--gpt2": GPT2, "--neox": NEOX, "--bert": BERT}.items():
        parser.add_argument(flag, default=default, help=f"a Hub name or an absolute path, for {default}")
    parser.add_argument("--fineweb2", help="a folder or an archive of FineWeb2's settings, for its makers'")
    parser.add_argument("--against", help="a git revision, for the benchmarks that can run beside one")
    parser.add_argument("--repeats", type=int, choices=range(1, 10), default=3, help="the number of turns")
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--tiny", action="store_true", help="only check that it runs: small sizes, no peers")
    purpose.add_argument("--update-docs", action="store_true", help=f"put the tables into {_PAGE.name}")
    BUILD.mkdir(parents=True, exist_ok=True)
    return parser


def _file(name: str) -> Path:
    path = Path(name).resolve()
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"{name} is not a file")
    return path


def environment(name: str, requirements: Sequence[str], under: Path = BUILD) -> Path:
    """The Python of a virtual environment with these packages, built on first use."""
    folder = under / "env" / name
    python, stamp = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(requirements)
    if python.exists() and stamp.is_file() and stamp.read_text() == wanted:
        return python
    print(f"installing {', '.join(requirements)}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "-q", "--no-project", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *requirements], check=True, cwd=folder)
    stamp.write_text(wanted)
    return python


def measure(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Measurement:
    """Run a command to its end, start-up included. A failure ends the benchmark.

    The first run of a program compiles its bytecode, so give it a small input and discard it.
    """
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=_variables(env or {}))
        watch = _Watch(psutil.Process(process.pid))
        watch.start()
        if hasattr(os, "waitid"):
            # Without reaping it, so that its own final CPU time can still be read.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            watch.sample()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        watch.stopped.set()
        watch.join()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
        output.seek(0)
        cpu = usage.ru_utime + usage.ru_stime
        own_seconds = list(watch.cpu.values())
        eldest = own_seconds[1] if len(own_seconds) > 1 else 0.0
        return Measurement(cpu, wall, watch.memory, watch.largest, eldest, output.read())


def median(runs: Sequence[Measurement]) -> Measurement:
    """The median of each figure on its own, with the last run's output."""
    return Measurement(
        cpu=statistics.median(run.cpu for run in runs),
        wall=statistics.median(run.wall for run in runs),
        memory=statistics.median(run.memory for run in runs),
        largest=statistics.median(run.largest for run in runs),
        eldest_cpu=statistics.median(run.eldest_cpu for run in runs),
        output=runs[-1].output,
    )


def medians(contenders: Mapping[str, Callable[[], Measurement]], repeats: int) -> dict[str, Measurement]:
    """Contenders take turns, so that a slow spell of the machine falls on them all."""
    runs: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for turn in range(repeats):
        for name, run in contenders.items():
            found = run()
            runs[name].append(found)
            print(
                f"{turn + 1}/{repeats} {name}: {found.cpu:.2f} s CPU, {found.wall:.2f} s wall, "
                f"{found.memory / 1e6:.0f} MB",
                file=sys.stderr,
            )
    return {name: median(found) for name, found in runs.items()}


def receipts(root: Path, stage: str) -> list[dict[str, Any]]:
    """The receipts of a stage's units, which hold each one's `cpu_seconds` and `peak_memory`."""
    return [json.loads(path.read_bytes()) for path in sorted(root.glob(f"_store/receipts/{stage}/*.json"))]


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(head) - 1), *lines[1:]])


def show(options: argparse.Namespace, name: str, text: str) -> None:
    """Print it, and on request put it between the page's `<!-- NAME:start -->` and `<!-- NAME:end -->`."""
    print(text, end="\n\n", flush=True)
    if options.update_docs:
        start, end = f"<!-- {name}:start -->", f"<!-- {name}:end -->"
        head, _, rest = _PAGE.read_text().partition(start)
        if end not in rest:
            raise SystemExit(f"{_PAGE} has no {start} and {end}")
        _PAGE.write_text(f"{head}{start}\n{text.strip()}\n{end}{rest.partition(end)[2]}")


def _variables(more: Mapping[str, str]) -> dict[str, str]:
    """Bytecode is cached even where the shell forbids it, or every start would compile its libraries."""
    variables = {**os.environ, **more}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    return variables


class _Watch(threading.Thread):
    """Samples memory. The kernel's figure for a child starts at that of the process that launched it."""

    def __init__(self, root: psutil.Process) -> None:
        super().__init__(daemon=True)
        self._root = root
        self._tree = [root]
        self.stopped = threading.Event()
        self.memory = self.largest = 0
        self.cpu: dict[int, float] = {}  # each process's own seconds, oldest first

    def run(self) -> None:
        turn = 0
        while not self.stopped.wait(_SAMPLE_SECONDS):
            turn += 1
            # The whole tree is sampled less often, since that takes CPU from what is measured.
            every = 4 if turn < 40 else 20
            if turn % every == 0:
                self._sample_tree()
            self.sample()

    def _sample_tree(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._tree = [self._root, *sorted(self._root.children(recursive=True), key=lambda p: p.pid)]
        if len(self._tree) == 1:
            return
        total = 0
        for process in self._tree:
            with contextlib.suppress(psutil.Error):
                found = process.memory_full_info()
                total += getattr(found, "pss", found.rss)
        self.memory = max(self.memory, total)

    def sample(self) -> None:
        for process in self._tree:
            with contextlib.suppress(psutil.Error, OSError):
                self.cpu[process.pid] = sum(process.cpu_times()[:2])
                self.largest = max(self.largest, process.memory_info().rss, _high_water(process.pid))
        self.memory = max(self.memory, self.largest)


def _high_water(pid: int) -> int:
    """Linux keeps each process's peak, which catches one that falls between two samples."""
    if sys.platform != "linux":
        return 0
    _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return int(rest.split()[0]) * 1024 if found else 0
