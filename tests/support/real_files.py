"""Files as users have them, with what each must give; and a reader of .bin/.idx that shares no code with ours."""

import struct
from itertools import pairwise
from pathlib import Path


def read_pair(prefix):
    """A pair's documents, each a list of sequences, each a list of ids."""
    idx, data = Path(f"{prefix}.idx").read_bytes(), Path(f"{prefix}.bin").read_bytes()
    magic, version, code, count, bounds = struct.unpack_from("<9sQBQQ", idx)
    assert (magic, version, len(idx)) == (b"MMIDIDX\0\0", 1, 34 + 12 * count + 8 * bounds)
    letter = {1: "B", 2: "b", 3: "h", 4: "i", 5: "q", 8: "H"}[code]
    lengths = struct.unpack_from(f"<{count}i", idx, 34)
    pointers = struct.unpack_from(f"<{count}q", idx, 34 + 4 * count)
    boundaries = struct.unpack_from(f"<{bounds}q", idx, 34 + 12 * count)
    assert (boundaries[0], boundaries[-1]) == (0, count)
    assert sum(lengths) * struct.calcsize(letter) == len(data)
    sequences = [
        list(struct.unpack_from(f"<{n}{letter}", data, at)) for n, at in zip(lengths, pointers, strict=True)
    ]
    return [sequences[start:stop] for start, stop in pairwise(boundaries)]
