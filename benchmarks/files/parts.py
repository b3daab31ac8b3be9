"""Each part makes its own input, runs the real command, and returns its figures as text."""

import contextlib
import json
import os
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.corpus import read_texts, write_texts
from benchmarks.files import growth
from benchmarks.harness import CORPUS_OPS, ROOT, Measurement, measure, medians, table
from benchmarks.revision import install, source_of
from tests.support.corpus import prose, write_recipe

_KEEP = ["download", "preprocess", "shuffle"]
RECIPES: dict[str, dict[str, object]] = {
    "plain": {},
    "shuffled": {"dedup": {"exact": True}, "shuffle": {}, "keep": _KEEP},
}


class Bench:
    def __init__(self, folder: Path, corpus: Path, tokenizer: str) -> None:
        self._folder, self._corpus, self._tokenizer = folder, corpus, tokenizer

    def one_file(self, files: int, repeats: int) -> str:
        """What a tiny file costs: a build of many, less a build of one."""
        one, many = self._recipe("one", self._tiny_files(1)), self._recipe("many", self._tiny_files(files))
        stores: list[Path] = []

        def run(recipe: Path) -> Measurement:
            # Stores are removed only at the end, as a file system is slow to reuse what was just freed.
            stores.append(self._folder / f"store{len(stores)}")
            return _run(recipe, stores[-1])

        run(one)
        found = medians({"one": partial(run, one), "many": partial(run, many)}, repeats)
        seconds = (found["many"].cpu - found["one"].cpu) / (files - 1)
        inodes, size = _usage(stores[-1] / "_store")
        return (
            f"Each of {files:,} tiny files costs {seconds * 1000:.1f} ms of CPU, {inodes / files:.0f} inodes "
            f"and {size / files / 1000:.0f} kB of disk."
        )

    def growth(self, sizes: Sequence[int], recipes: Sequence[str], other: str | None) -> tuple[str, str]:
        """A table of this checkout's figures, and one that sets them against those of the `other` revision."""
        checkouts = [growth.Checkout(CORPUS_OPS, ROOT, self._folder / "store")]
        if other:
            checkouts.append(growth.Checkout(install(other), source_of(other), self._folder / "other-store"))
        own, compared = {}, {}
        for name in recipes:
            for count in sizes:
                data = self._tiny_files(count)
                recipe = self._recipe("many", data, **RECIPES[name])
                one = self._recipe("one", self._tiny_files(1), **RECIPES[name])
                figures = growth.measure_all(checkouts, recipe, one, data / "000000.jsonl")
                own[f"{name}, {count:,}"] = growth.as_text(figures[0])
                compared[f"{name}, {count:,}"] = growth.as_ratios(figures[0], figures[-1])
        return _by_column(own), _by_column(compared)

    def refresh(self, files: int) -> str:
        data, root = self._real_files(files, 2 * files), self._folder / "store"
        recipe = self._recipe("refresh", data, dedup={}, shuffle={}, keep=_KEEP)
        full, same = _run(recipe, root), _run(recipe, root)
        texts = list(read_texts(data / "000000.jsonl.zst"))
        write_texts(data / "000000.jsonl.zst", [prose("changed", 500), *texts[1:]])
        changed = _run(recipe, root)
        return (
            f"A full build of {files:,} files takes {full.cpu:.1f} s of CPU, a run with no change {same.cpu:.1f} s, "
            f"and a run after one file changed {changed.cpu:.1f} s."
        )

    def disk(self) -> str:
        data = self._real_files(12, 4000)
        everything: dict[str, object] = {"dedup": {}, "shuffle": {"pile_size": "4MB"}}
        recipes: list[dict[str, object]] = [{}, everything, {**everything, "export": {}, "keep": []}]
        ratios = []
        for number, keys in enumerate(recipes):
            recipe, root = self._recipe("disk", data, **keys), self._folder / f"store{number}"
            forecast = json.loads(_run(recipe, root, "--dry-run").output)["disk"]
            with watching_disk(root) as sizes:
                _run(recipe, root)
            ratios.append(max(sizes) / forecast)
        return (
            f"The store's peak is {ratios[0]:.2f} times the dry run's forecast for tokens, {ratios[1]:.2f} times "
            f"with dedup and a shuffle,\nand {ratios[2]:.2f} times with export and `keep: []` too."
        )

    def _recipe(self, name: str, data: Path, **keys: object) -> Path:
        sources, tokens = {"web": {"url": data}}, {"tokenizer": self._tokenizer}
        path = self._folder / f"{name}.yaml"
        write_recipe(path, sources=sources, preprocess=tokens, **keys)
        return path

    def _tiny_files(self, count: int) -> Path:
        """Five documents each, of 30 words."""
        folder, texts = self._folder / f"data{count}", [prose(n, 30) for n in range(101)]
        if not folder.exists():
            for number in range(count):
                write_texts(
                    folder / f"{number:06}.jsonl", [f"{number} {texts[(number + n) % 101]}" for n in range(5)]
                )
        return folder

    def _real_files(self, count: int, documents: int) -> Path:
        folder = self._folder / "real"
        texts = list(islice(read_texts(self._corpus), 0, 4 * documents, 4))
        for number in range(count):
            write_texts(folder / f"{number:06}.jsonl.zst", texts[number::count])
        return folder


@contextlib.contextmanager
def watching_disk(root: Path) -> Iterator[list[int]]:
    """The bytes that the store takes, twenty times a second and at the end."""
    sizes, over = [], threading.Event()

    def watch() -> None:
        while not over.wait(0.05):
            sizes.append(_usage(root)[1])

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield sizes
    finally:
        over.set()
        thread.join()
    sizes.append(_usage(root)[1])


def _run(recipe: Path, root: Path, *flags: str) -> Measurement:
    return measure([CORPUS_OPS, "run", recipe, "--root", root, "--json", *flags])


def _usage(root: Path) -> tuple[int, int]:
    """Inodes, and the bytes of their blocks."""
    blocks = {}
    for parent, folders, files in os.walk(root):
        for name in (*folders, *files):
            with contextlib.suppress(FileNotFoundError):
                found = os.lstat(f"{parent}/{name}")
                blocks[found.st_ino] = found.st_blocks
    return len(blocks), 512 * sum(blocks.values())


def _by_column(columns: dict[str, dict[str, str]]) -> str:
    rows = []
    for what in next(iter(columns.values())):
        rows.append([what, *(column[what] for column in columns.values())])
    return table(["Recipe and files", *columns], rows)
