"""What the commands and Airflow's processes cost on a built store of many files."""

import json
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus import write_texts
from benchmarks.harness import Measurement, measure
from tests.support.corpus import prose

Figures = dict[str, float]


@dataclass(frozen=True)
class Checkout:
    """One version of the code, and the store that it builds. It runs its own `made_up` and `in_airflow`."""

    command: Path
    source: Path
    store: Path

    def run(self, *words: str | Path) -> Measurement:
        return measure([self.command, *words, "--root", self.store], self._variables)

    def script(self, name: str, *words: str | Path) -> Measurement:
        python = self.command.with_name("python")
        return measure([python, "-P", "-m", f"benchmarks.files.{name}", *words], self._variables)

    @property
    def _variables(self) -> dict[str, str]:
        return {"PYTHONPATH": f"{self.source}:{self.source / 'plugins'}"}


def measure_all(checkouts: Sequence[Checkout], recipe: Path, one: Path, first_file: Path) -> list[Figures]:
    """The figures of each checkout. They take turns at every step, so that a slow spell falls on them all."""
    figures: list[Figures] = [{} for _ in checkouts]
    runs: list[list[Measurement]] = [[] for _ in checkouts]

    def step(what: str, *words: str | Path) -> None:
        for place, checkout in enumerate(checkouts):
            runs[place].append(checkout.run(*words))
            figures[place][what] = runs[place][-1].cpu

    for checkout in checkouts:
        checkout.script("made_up", recipe, one, checkout.store)
        if built := json.loads(checkout.run("run", recipe, "--json").output)["built"]:
            raise SystemExit(f"a run without a change built {built}")
    step("`--dry-run`", "run", recipe, "--dry-run")
    step("No change", "run", recipe)
    step("`status`", "status", recipe.stem)
    pages = [checkout.script("in_airflow", "page", checkout.store, recipe.stem) for checkout in checkouts]
    tasks = [checkout.script("in_airflow", "task", checkout.store, recipe.stem) for checkout in checkouts]
    write_texts(first_file, [prose((recipe.read_text(), row), 30) for row in range(5)])
    step("The first file changed", "run", recipe)

    for checkout, own, commands, page, task in zip(checkouts, figures, runs, pages, tasks, strict=True):
        own["Of which, in units"] = _last_units(checkout.store)
        own["The Corpora page, at first"], own["Each refresh"] = json.loads(page.output)
        own["A task's start"] = json.loads(task.output)[0]
        own["Memory of a command, MB"] = max(command.largest for command in commands) / 1e6
        own["Memory of the page, MB"] = page.largest / 1e6
        own["Memory of a task, MB"] = task.largest / 1e6
        shutil.rmtree(checkout.store)
    return figures


def as_text(figures: Figures) -> dict[str, str]:
    return {what: _shown(what, figure) for what, figure in figures.items()}


def as_ratios(figures: Figures, others: Figures) -> dict[str, str]:
    return {what: f"{figures[what] / other:.2f} of {_shown(what, other)}" for what, other in others.items()}


def _shown(what: str, figure: float) -> str:
    if what.endswith("MB"):
        return f"{figure:.0f}"
    return f"{figure:.2f}" if figure < 1 else f"{figure:.1f}"


def _last_units(root: Path) -> float:
    """The CPU-seconds of the units that the last run built."""
    since = json.loads(next(root.glob("*/state/last-plan.json")).read_text())["planned"]
    paths = (path for path in root.glob("_store/receipts/*/*.json") if path.stat().st_mtime >= since)
    return math.fsum(json.loads(path.read_text())["cpu_seconds"] for path in paths)
