"""This checkout's code beside another git revision's, on the same recipes, in alternating turns.

    python -m benchmarks.revision CORPUS.jsonl.zst [--against main] [--recipes mine.yaml ...]

The revision is installed with the versions that it locked. Without --recipes, the corpus is tokenized, filtered and
deduplicated. A recipe of your own runs as it is, on its own sources.
"""

import io
import json
import subprocess
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    BUILD,
    CORPUS_OPS,
    NOT_RUN,
    ROOT,
    Measurement,
    arguments,
    environment,
    measure,
    medians,
    table,
)
from benchmarks.peers.quality import FOUR


def main() -> None:
    parser = arguments(__doc__)
    parser.set_defaults(against="HEAD")
    parser.add_argument("--recipes", type=Path, nargs="+")
    options = parser.parse_args()
    programs = {"here": CORPUS_OPS}
    if not options.tiny:
        programs["there"] = install(options.against)
    rows = []
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        for recipe in options.recipes or _write_recipes(options.corpus, options.gpt2, Path(folder)):
            runs = {side: partial(_run, program, recipe) for side, program in programs.items()}
            if not options.tiny:
                medians(runs, 1)  # The first turn compiles.
            found = medians(runs, options.repeats)
            here, there = found["here"], found.get("there", NOT_RUN)
            cpu = [f"{here.cpu:.1f}", f"{there.cpu:.1f}", f"{here.cpu / there.cpu:.2f}"]
            rows.append([recipe.stem, *cpu, f"{here.memory / 1e6:.0f}", f"{there.memory / 1e6:.0f}"])
    other = f"At {options.against}"
    print(table(["Recipe", "CPU here, s", other, "Ratio", "Memory here, MB", other], rows))


def install(revision: str) -> Path:
    """The command `corpus-ops` of a revision, in an environment of its own."""
    source = source_of(revision)
    with tarfile.open(fileobj=io.BytesIO(_git("archive", source.name))) as archive:
        archive.extractall(source, filter="data")
    python = environment(source.name, [f"{source}[curate]", f"--constraint={source / 'requirements.lock'}"])
    return python.with_name("corpus-ops")


def source_of(revision: str) -> Path:
    """The folder into which `install` puts a revision's files."""
    commit = _git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    return BUILD / "revisions" / commit


def _git(*words: str) -> bytes:
    done = subprocess.run(["git", "-C", ROOT, *words], capture_output=True)
    if done.returncode:
        raise SystemExit(f"`git {' '.join(words)}` failed: {done.stderr.decode().strip()}")
    return done.stdout


def _write_recipes(corpus: Path, tokenizer: str, folder: Path) -> list[Path]:
    recipes: dict[str, dict[str, object]] = {
        "tokens": {"preprocess": {"tokenizer": tokenizer}},
        "quality": {"clean": {"steps": FOUR}, "export": {}},
        "dedup": {"dedup": {}, "export": {}},
    }
    paths = []
    for name, keys in recipes.items():
        path = folder / f"{name}.yaml"
        path.write_text(json.dumps({"sources": {"corpus": {"url": str(corpus)}}, **keys}))
        paths.append(path)
    return paths


def _run(program: Path, recipe: Path) -> Measurement:
    with tempfile.TemporaryDirectory(dir=BUILD) as root:
        return measure_run(program, recipe, Path(root), workers=1)


def measure_run(program: Path, recipe: Path, root: Path, workers: int) -> Measurement:
    # With this checkout on PYTHONPATH, both sides would run its code.
    env = {} if program == CORPUS_OPS else {"PYTHONPATH": ""}
    return measure([program, "run", recipe, "--root", root, "--workers", str(workers)], env)


if __name__ == "__main__":
    main()
