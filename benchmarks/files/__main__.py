"""The cost of a file.

    python -m benchmarks.files CORPUS [--parts one_file growth refresh disk]

`growth` needs 10 GB of disk at 100,000 files. With --against, it also runs that revision, on a store of its own.
"""

import tempfile
from pathlib import Path

from benchmarks.files import parts
from benchmarks.harness import BUILD, arguments, show

_PARTS = ["one_file", "growth", "refresh", "disk"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--files", type=int, default=2000, help="for `one_file` and `refresh`")
    parser.add_argument("--growth", type=int, nargs="+", default=[10_000, 100_000], help="numbers of files")
    options = parser.parse_args()
    files, growth, recipes = options.files, options.growth, list(parts.RECIPES)
    if options.tiny:
        files, growth, recipes = 3, [3], ["shuffled"]
    for part in options.parts:
        with tempfile.TemporaryDirectory(dir=BUILD) as name:
            bench = parts.Bench(Path(name), options.corpus, options.gpt2)
            if part == "one_file":
                text = bench.one_file(files, options.repeats)
            elif part == "growth":
                text, compared = bench.growth(growth, recipes, options.against)
                if options.against:
                    print(f"As shares of the figures at {options.against}:\n\n{compared}\n")
            elif part == "refresh":
                text = bench.refresh(files)
            else:
                text = bench.disk()
        show(options, f"files-{part}", text)


if __name__ == "__main__":
    main()
