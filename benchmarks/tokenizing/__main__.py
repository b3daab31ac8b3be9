"""python -m benchmarks.tokenizing CORPUS.jsonl.zst"""

import json
import platform
import sys
import tempfile
from pathlib import Path

import nltk

from benchmarks.harness import BUILD, ROOT, arguments, show
from benchmarks.tokenizing import report
from benchmarks.tokenizing.release import release
from benchmarks.tokenizing.sections import Bench, backends, bert, gpt2, large, start, unseen
from corpus_ops import machine
from corpus_ops.errors import CorpusError

FIGURES = BUILD / "tokenizing.json"
SECTIONS = {section.__name__: section for section in (release, gpt2, bert, large, backends, unseen, start)}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=list(SECTIONS), help="run these, and keep the others' figures"
    )
    options = parser.parse_args()
    try:
        nltk.data.find("tokenizers/punkt_tab/english/")  # or a contender would download it on the clock
    except LookupError:
        parser.error("NLTK's punkt_tab is not installed. Set NLTK_DATA to a folder that has it.")

    saved = json.loads(FIGURES.read_text()) if options.only and FIGURES.is_file() else {"sections": {}}
    for name in options.only or SECTIONS:
        print(f"== {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            bench = Bench(options.corpus, Path(folder), options.repeats, options.neox)
            saved["sections"][name] = SECTIONS[name](bench)
        saved["machine"] = _machine()
        FIGURES.write_text(json.dumps(saved, indent=1))
    show(options, "tokenizing", report.tables(saved))
    ((ROOT / "docs" / "images" if options.update_docs else BUILD) / "tokenizing.svg").write_text(
        report.plot(saved)
    )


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
