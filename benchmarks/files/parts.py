"""Each part makes its own input, runs the real command, and returns a table."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import zstandard

from benchmarks.harness import CORPUS_OPS, Measurement, measure, medians, table
from tests.support.corpus import prose, write_recipe, write_rows

_KEEP = ["download", "preprocess", "shuffle"]
RECIPES = {"plain": {}, "shuffled": {"dedup": {"exact": True}, "shuffle": {}, "keep": _KEEP}}


class Bench:
    def __init__(self, folder: Path, corpus: Path, tokenizer: str) -> None:
        self._folder, self._corpus, self._tokenizer = folder, corpus, tokenizer

    def tiny(self, files: int, released: Path, repeats: int) -> str:
        recipes = {count: self._recipe(f"tiny{count}", self._tiny_files(count)) for count in (1, files)}
        commands, stores = {"3941ae4": released, "Now": CORPUS_OPS}, list[Path]()

        def run(name: str, count: int) -> Measurement:
            # Stores are removed only at the end, as a file system is slow to reuse what was just freed.
            stores.append(self._folder / f"store{len(stores)}")
            return _run(recipes[count], stores[-1], command=commands[name])

        for name in commands:
            run(name, 1)
        found = medians({f"{name} {n}": partial(run, name, n) for name in commands for n in recipes}, repeats)
        releases = [Path(json.loads(found[f"{name} {files}"].output)["release"]) for name in commands]
        if len({release.name for release in releases}) > 1:
            raise SystemExit(f"the two versions gave other releases: {releases}")
        costs = [(found[f"{name} {files}"].cpu - found[f"{name} 1"].cpu) / (files - 1) for name in commands]
        rows = []
        for name, cost, release in zip(commands, costs, releases, strict=True):
            inodes, size = (each / files for each in _usage(release.parents[2] / "_store"))
            rows.append(
                [name, f"{cost * 1000:.1f}", f"{cost / costs[0]:.2f}", f"{inodes:.0f}", f"{size / 1000:.0f}"]
            )
        return table([f"For each of {files:,} files", "CPU, ms", "Ratio", "Inodes", "Disk, kB"], rows)

    def growth(self, sizes: Sequence[int], recipes: Sequence[str]) -> str:
        columns = {f"{name}, {count:,}": self._grown(name, count) for name in recipes for count in sizes}
        rows = next(iter(columns.values()))
        return table(
            ["Recipe and files", *columns], [[row, *(c[row] for c in columns.values())] for row in rows]
        )

    def _grown(self, name: str, count: int) -> dict[str, str]:
        data, root = self._tiny_files(count), self._folder / "store"
        recipe = self._recipe("many", data, **RECIPES[name])
        one = self._recipe("one", self._tiny_files(1), **RECIPES[name])
        measure([sys.executable, "-m", "benchmarks.files.made_up", recipe, one, root])
        runs = {"`--dry-run`": _run(recipe, root, "--dry-run"), "No change": _run(recipe, root)}
        if built := json.loads(runs["No change"].output)["built"]:
            raise SystemExit(f"a run without a change built {built}")
        runs["`status`"] = measure([CORPUS_OPS, "status", "many", "--root", root])
        silence = _first_line(recipe, root)
        page, task = (
            measure([sys.executable, "-m", "benchmarks.files.in_airflow", what, root, "many"])
            for what in ("page", "task")
        )
        write_rows(data / "000000.jsonl", [prose((name, count), 30)])
        runs["`--dry-run` after a change"] = _run(recipe, root, "--dry-run")
        runs["The first file changed"] = _run(recipe, root)
        seconds = {what: run.cpu for what, run in runs.items()} | {"Of which, in jobs": _last_jobs(root)}
        looks = ("The Corpora page, at first", "Each refresh", "An Airflow task's start")
        seconds |= dict(zip(looks, json.loads(page.output) + json.loads(task.output), strict=True))
        seconds["Until `run` first prints, on the clock"] = silence
        sizes = {
            "a command": max(r.largest for r in runs.values()),
            "the page": page.largest,
            "a task": task.largest,
        }
        column = {what: f"{each:.1f}" for what, each in seconds.items()}
        column |= {f"Memory of {what}, MB": f"{size / 1e6:.0f}" for what, size in sizes.items()}
        print(
            name, count, column, [run.largest // 10**6 for run in runs.values()], file=sys.stderr, flush=True
        )
        shutil.rmtree(root)
        return column

    def refresh(self, files: int) -> str:
        data, root = self._real_files(files, 2 * files), self._folder / "store"
        recipe = self._recipe("refresh", data, dedup={}, shuffle={}, keep=_KEEP)
        full, same = _run(recipe, root), _run(recipe, root)
        write_rows(data / "000000.jsonl.zst", [prose("changed", 500)])
        changed = _run(recipe, root)
        least = same.cpu + _last_jobs(root)
        rows = {
            "Full build": full.cpu,
            "No change": same.cpu,
            "One file changed": changed.cpu,
            "The least": least,
        }
        return table(
            [f"{files:,} files", "CPU, s", "Share"],
            [[n, f"{cpu:.1f}", f"{cpu / full.cpu:.0%}"] for n, cpu in rows.items()],
        )

    def disk(self) -> str:
        data, rows = self._real_files(12, 4000), []
        everything = {"dedup": {}, "shuffle": {"pile_size": "4MB"}}
        recipes = {
            "Tokens": {},
            "Dedup, shuffle, tokens": everything,
            "The same, with export and `keep: []`": {**everything, "export": {}, "keep": []},
        }
        for number, (name, keys) in enumerate(recipes.items()):
            recipe, root = self._recipe("disk", data, **keys), self._folder / f"store{number}"
            forecast = json.loads(_run(recipe, root, "--dry-run").output)["disk"]
            with watching_disk(root) as peaks:
                _run(recipe, root)
            rows.append(
                [name, f"{forecast / 1e6:.0f}", f"{max(peaks) / 1e6:.0f}", f"{max(peaks) / forecast:.2f}"]
            )
        return table(["Recipe", "Forecast, MB", "Peak, MB", "Ratio"], rows)

    def _recipe(self, name: str, data: Path, **keys: object) -> Path:
        sources, tokens = {"web": {"url": data}}, {"tokenizer": self._tokenizer}
        return write_recipe(self._folder / f"{name}.yaml", sources=sources, preprocess=tokens, **keys)

    def _tiny_files(self, count: int) -> Path:
        """Five documents each, of 30 words."""
        folder, texts = self._folder / f"data{count}", [prose(n, 30) for n in range(101)]
        if not folder.exists():
            for number in range(count):
                write_rows(
                    folder / f"{number:06}.jsonl", [f"{number} {texts[(number + n) % 101]}" for n in range(5)]
                )
        return folder

    def _real_files(self, count: int, documents: int) -> Path:
        (folder := self._folder / "real").mkdir()
        with zstandard.ZstdDecompressor().stream_reader(
            self._corpus.open("rb"), read_across_frames=True
        ) as stream:
            lines = list(islice(io.BufferedReader(stream), 0, 4 * documents, 4))
        for number in range(count):
            (folder / f"{number:06}.jsonl.zst").write_bytes(
                zstandard.compress(b"".join(lines[number::count]))
            )
        return folder


@contextlib.contextmanager
def watching_disk(root: Path) -> Iterator[list[int]]:
    """The bytes that the store takes, twenty times a second and at the end."""
    sizes, over = [], threading.Event()

    def watch() -> None:
        while not over.wait(0.05):
            sizes.append(_usage(root)[1])

    (thread := threading.Thread(target=watch)).start()
    try:
        yield sizes
    finally:
        over.set()
        thread.join()
    sizes.append(_usage(root)[1])


def _run(recipe: Path, root: Path, *flags: str, command: Path = CORPUS_OPS) -> Measurement:
    return measure([command, "run", recipe, "--root", root, "--json", *flags])


def _first_line(recipe: Path, root: Path) -> float:
    began = time.monotonic()
    with subprocess.Popen([CORPUS_OPS, "run", recipe, "--root", root], stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        seconds = time.monotonic() - began
        process.terminate()
        process.stderr.read()
    return seconds


def _usage(root: Path) -> tuple[int, int]:
    """Inodes, and the bytes of their blocks."""
    blocks = {}
    for parent, folders, files in os.walk(root):
        for name in (*folders, *files):
            with contextlib.suppress(FileNotFoundError):
                found = os.lstat(f"{parent}/{name}")
                blocks[found.st_ino] = found.st_blocks
    return len(blocks), 512 * sum(blocks.values())


def _last_jobs(root: Path) -> float:
    """The CPU-seconds of the jobs that the last run built."""
    since = json.loads(next(root.glob("*/state/last-plan.json")).read_text())["planned"]
    paths = (path for path in root.glob("_store/receipts/*/*.json") if path.stat().st_mtime >= since)
    return sum(json.loads(path.read_text())["cpu_seconds"] for path in paths)
