"""The memory of `merge` and `verify` on 50 million sequences and a .bin over 4 GiB.

    python -m benchmarks.merging [--update-docs]

The inputs are sparse files, but the merged pair takes 5.5 GB of disk.
"""

import os
import struct
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import BUILD, CORPUS_OPS, arguments, measure, show

_PAIRS, _SEQUENCES, _TOKENS, _SENTENCES = 2, 25_000_000, 45, 5


def main() -> None:
    options = arguments(__doc__, corpus=False).parse_args()
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        parts, merged = [Path(name, f"part{number}") for number in range(_PAIRS)], Path(name, "all")
        for part in parts:
            _write_pair(part)
        runs = {
            "merge": measure([CORPUS_OPS, "merge", "--output-prefix", merged, "--input", *parts]),
            "verify": measure([CORPUS_OPS, "verify", merged]),
        }
        size = merged.with_suffix(".bin").stat().st_size
    if size != _PAIRS * _SEQUENCES * _TOKENS * 2:
        raise SystemExit(f"the merged .bin has {size} bytes")
    rows = [
        f"| `{command}` | {_PAIRS * _SEQUENCES:,} | {size / 1e9:.1f} | {run.cpu:.1f} | {run.memory / 1e6:.0f} |"
        for command, run in runs.items()
    ]
    table = "\n".join(
        ["| Command | Sequences | .bin, GB | CPU, s | Memory, MB |", "|---|--:|--:|--:|--:|", *rows]
    )
    show(options, "merging", table)


def _write_pair(prefix: Path) -> None:
    boundaries = np.arange(0, _SEQUENCES + 1, _SENTENCES, dtype="<i8")
    with prefix.with_suffix(".idx").open("wb") as index:
        index.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, _SEQUENCES, len(boundaries)))
        np.full(_SEQUENCES, _TOKENS, "<i4").tofile(index)
        (np.arange(_SEQUENCES, dtype="<i8") * _TOKENS * 2).tofile(index)
        boundaries.tofile(index)
    prefix.with_suffix(".bin").touch()
    os.truncate(prefix.with_suffix(".bin"), _SEQUENCES * _TOKENS * 2)


if __name__ == "__main__":
    main()
