"""python -m benchmarks.tokenizing CORPUS.jsonl.zst"""

import argparse
import json
import platform
import sys
import tempfile
from pathlib import Path

import nltk

from benchmarks.harness import BUILD, ROOT, replace_section
from benchmarks.tokenizing import report
from benchmarks.tokenizing.inputs import NEOX
from benchmarks.tokenizing.release import release
from benchmarks.tokenizing.sections import Bench, backends, bert, gpt2, large, start, unseen
from corpus_ops import machine
from corpus_ops.errors import CorpusError

FIGURES = BUILD / "tokenizing.json"
SECTIONS = {section.__name__: section for section in (release, gpt2, bert, large, backends, unseen, start)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tokenizing")
    parser.add_argument(
        "corpus", nargs="?", type=Path, help="a .jsonl.zst; without one, show the saved figures"
    )
    parser.add_argument(
        "--only", nargs="+", choices=list(SECTIONS), help="run these, and keep the others' figures"
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--large-repeats", type=int, help="for the runs on 1 GB; at most 3 by default")
    parser.add_argument("--neox", default=NEOX, help="GPT-NeoX's tokenizer: a Hub name or a file")
    parser.add_argument("--update-docs", action="store_true", help="put the tables and the plot into docs/")
    args = parser.parse_args()
    if not (args.corpus or FIGURES).is_file():
        parser.error(f"{args.corpus} is not a file" if args.corpus else "no figures are saved; give a corpus")
    if args.repeats < 1 or (args.large_repeats or 1) < 1:
        parser.error("repeats count from 1")
    if args.corpus:
        try:
            nltk.data.find("tokenizers/punkt_tab/english/")  # or a contender would download it on the clock
        except LookupError:
            parser.error("NLTK's punkt_tab is not installed. Set NLTK_DATA to a folder that has it.")

    keep = FIGURES.is_file() and (args.only or not args.corpus)
    saved = json.loads(FIGURES.read_text()) if keep else {"sections": {}}
    BUILD.mkdir(parents=True, exist_ok=True)
    for name in (args.only or SECTIONS) if args.corpus else ():
        print(f"== {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            large_repeats = args.large_repeats or min(args.repeats, 3)
            bench = Bench(args.corpus.resolve(), Path(folder), args.repeats, large_repeats, args.neox)
            saved["sections"][name] = SECTIONS[name](bench)
        saved["machine"] = _machine()
        FIGURES.write_text(json.dumps(saved, indent=1))

    print(report.tables(saved))
    (BUILD / "tokenizing.svg").write_text(report.plot(saved))
    if args.update_docs:
        replace_section(ROOT / "docs" / "reference" / "benchmarks.md", "tokenizing", report.tables(saved))
        (ROOT / "docs" / "images" / "tokenizing.svg").write_text(report.plot(saved))


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(names, platform.machine())
    return f"{machine.cores()} cores of {processor}, with Python {platform.python_version()}"


if __name__ == "__main__":
    try:
        main()
    except CorpusError as error:
        sys.exit(f"error: {error}")
