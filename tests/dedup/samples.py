"""Real text for the tests."""

import io
import json

import zstandard


def redpajama(shared):
    texts = []
    for path in sorted((shared / "redpajama").rglob("*.jsonl*")):
        data = path.read_bytes()
        if path.suffix == ".zst":
            data = (
                zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read()
            )
        texts += [json.loads(line)["text"] for line in data.splitlines()]
    assert len(texts) == 2071
    return texts
