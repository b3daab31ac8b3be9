"""What the benchmarks share: environments for peers, and measuring a whole tree of processes."""

import argparse
import contextlib
import os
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

import psutil

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "bench"
CORPUS_OPS = Path(sys.executable).with_name("corpus-ops")

NEOX = "EleutherAI/gpt-neox-20b"

_PAGE = ROOT / "docs" / "reference" / "benchmarks.md"
_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Measurement:
    cpu: float  # seconds, user and system, of the process and all that it waited for
    wall: float
    memory: int  # bytes: the peak of the whole tree, with pages that its processes share counted once
    largest: int  # bytes: the peak of the largest single process
    parent_cpu: float  # seconds, of the first process alone
    eldest_cpu: float  # seconds, of its first child, as last sampled
    output: str = ""


def arguments(doc: str | None, *, corpus: bool = True) -> argparse.ArgumentParser:
    """`make bench` gives every benchmark the same flags, so each takes all of these."""
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    if corpus:
        parser.add_argument("corpus", type=_file, help="a .jsonl.zst with a `text` field")
    parser.add_argument("--neox", default=NEOX, help="GPT-NeoX's tokenizer: a Hub name or an absolute path")
    parser.add_argument("--repeats", type=int, choices=range(1, 10), default=3, help="where turns are taken")
    parser.add_argument("--update-docs", action="store_true", help=f"put the tables into {_PAGE.name}")
    BUILD.mkdir(parents=True, exist_ok=True)
    return parser


def _file(name: str) -> Path:
    if not (path := Path(name).resolve()).is_file():
        raise argparse.ArgumentTypeError(f"{name} is not a file")
    return path


def environment(name: str, requirements: Sequence[str], under: Path = BUILD) -> Path:
    """The Python of a virtual environment with these packages, built on first use."""
    folder = under / "env" / name
    python, stamp, wanted = folder / "bin" / "python", folder / "requirements.txt", "\n".join(requirements)
    if python.exists() and stamp.is_file() and stamp.read_text() == wanted:
        return python
    print(f"installing {', '.join(requirements)}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    if uv := shutil.which("uv", path=Path(sys.executable).parent):
        subprocess.run([uv, "venv", "-q", "--no-project", "--python", sys.executable, folder], check=True)
        install = [uv, "pip", "install", "-q", "--python", str(python)]
    else:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [str(python), "-m", "pip", "install", "-q"]
    subprocess.run([*install, *requirements], check=True, cwd=folder)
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
        parent, eldest, *_ = [*watch.cpu.values(), 0.0, 0.0]
        return Measurement(cpu, wall, watch.memory, watch.largest, parent, eldest, output.read())


def median(runs: Sequence[Measurement]) -> Measurement:
    """The median of each figure on its own, with the last run's output."""
    return Measurement(
        cpu=statistics.median(run.cpu for run in runs),
        wall=statistics.median(run.wall for run in runs),
        memory=int(statistics.median(run.memory for run in runs)),
        largest=int(statistics.median(run.largest for run in runs)),
        parent_cpu=statistics.median(run.parent_cpu for run in runs),
        eldest_cpu=statistics.median(run.eldest_cpu for run in runs),
        output=runs[-1].output,
    )


def medians(contenders: Mapping[str, Callable[[], Measurement]], repeats: int) -> dict[str, Measurement]:
    """Contenders take turns, so that a slow spell of the machine falls on them all."""
    runs: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for turn in range(repeats):
        for name, run in contenders.items():
            runs[name].append(found := run())
            print(
                f"{turn + 1}/{repeats} {name}: {found.cpu:.2f} s CPU, {found.wall:.2f} s wall, "
                f"{found.memory / 1e6:.0f} MB",
                file=sys.stderr,
            )
    return {name: median(found) for name, found in runs.items()}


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
    variables = {**os.environ, "PYTHONPYCACHEPREFIX": str(BUILD / "bytecode"), **more}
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
            # Less often, since this would take CPU from what is measured.
            if (turn := turn + 1) % (4 if turn < 40 else 20) == 0:
                self._sample_tree()
            self.sample()

    def _sample_tree(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._tree = [self._root, *sorted(self._root.children(recursive=True), key=lambda p: p.pid)]
        total = 0
        for process in self._tree if len(self._tree) > 1 else ():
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
