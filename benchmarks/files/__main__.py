"""The cost of a file.

    python -m benchmarks.files CORPUS [--parts tiny,growth,refresh,disk]

`growth` needs 10 GB of disk at 100,000 files.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.files import parts
from benchmarks.harness import BUILD, arguments, show
from benchmarks.tokenizing.release import first_release


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", default="tiny,growth,refresh,disk")
    parser.add_argument("--files", type=int, default=2000, help="for `tiny` and `refresh`")
    parser.add_argument("--sizes", default="10000,100000", help="the numbers of files, for `growth`")
    parser.add_argument("--recipes", default=",".join(parts.RECIPES), help="for `growth`")
    options = parser.parse_args()
    tables: dict[str, Callable[[parts.Bench], str]] = {
        "tiny": lambda bench: bench.tiny(options.files, first_release(), options.repeats),
        "growth": lambda bench: bench.growth(
            list(map(int, options.sizes.split(","))), options.recipes.split(",")
        ),
        "refresh": lambda bench: bench.refresh(options.files),
        "disk": lambda bench: bench.disk(),
    }
    for part in options.parts.split(","):
        with tempfile.TemporaryDirectory(dir=BUILD) as name:
            show(
                options, f"files-{part}", tables[part](parts.Bench(Path(name), options.corpus, options.neox))
            )


if __name__ == "__main__":
    main()
