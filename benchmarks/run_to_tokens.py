"""`run` from JSONL to GPT-2 tokens, beside release 0.1.0: python -m benchmarks.run_to_tokens CORPUS.jsonl.zst"""

import argparse
import filecmp
import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import BUILD, CORPUS_OPS, NOT_RUN, Measurement, arguments, medians, show, table
from benchmarks.revision import install, measure_run
from benchmarks.tokenizing import inputs

_RELEASE = "77d8796"  # the last commit of 0.1.0


def main() -> None:
    options = arguments(__doc__).parse_args()
    other = f"At {options.against}" if options.against else "Release 0.1.0"
    programs = {"here": CORPUS_OPS}
    if not options.tiny:
        programs["there"] = install(options.against or _RELEASE)
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        folder = Path(name)
        tenth = 10_000 if options.tiny else 100_000_000
        small = inputs.whole(options.corpus)
        large = inputs.head(options.corpus, folder / "large.jsonl.zst", tenth, copies=10)
        if not options.tiny:
            for side, program in programs.items():  # The first run compiles.
                _run(program, _recipe(small, options, folder), folder / side, workers=1)
        rows = []
        for corpus, workers in [(large, 1), (large, 2), (small, 1)]:
            recipe = _recipe(corpus, options, folder)
            runs = {side: partial(_run, programs[side], recipe, folder / side, workers) for side in programs}
            found = medians(runs, options.repeats)
            if not options.tiny:
                _check_same_tokens(folder / "here", folder / "there")
            megabytes = corpus.text_bytes / 1e6
            here, there = megabytes / found["here"].cpu, megabytes / found.get("there", NOT_RUN).cpu
            speeds = [f"{here:.1f}", f"{there:.1f}", f"{here / there:.2f}"]
            rows.append([f"{megabytes:,.0f}", str(workers), *speeds])
    head = ["MB of text", "Workers", "MB per CPU-second", other, "Ratio"]
    show(options, "run_to_tokens", table(head, rows))


def _recipe(corpus: inputs.Corpus, options: argparse.Namespace, folder: Path) -> Path:
    path = folder / "recipe.yaml"
    keys = {"sources": {"corpus": {"url": str(corpus.path)}}, "preprocess": {"tokenizer": options.gpt2}}
    path.write_text(json.dumps(keys))
    return path


def _run(program: Path, recipe: Path, root: Path, workers: int) -> Measurement:
    shutil.rmtree(root, ignore_errors=True)
    return measure_run(program, recipe, root, workers)


def _check_same_tokens(*roots: Path) -> None:
    for suffix in (".bin", ".idx"):
        first, second = [next(root.glob(f"recipe/releases/*/train_*{suffix}")) for root in roots]
        if not filecmp.cmp(first, second, shallow=False):
            raise SystemExit(f"{first} and {second} differ")


if __name__ == "__main__":
    main()
