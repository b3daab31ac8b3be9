"""Reading for the peers that have no reader of their own."""

import io
from collections.abc import Iterator

import orjson
import zstandard


def read_batches(path: str, size: int = 1 << 20) -> Iterator[list[str]]:
    with open(path, "rb") as raw:  # noqa: PTH123 (pathlib would add to the start-up)
        frames = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True)
        file = io.BufferedReader(frames, 1 << 20)
        while lines := file.readlines(size):
            yield [orjson.loads(line)["text"] for line in lines]
