"""One document's text out of a release's .jsonl.zst or Parquet files."""

import json
import re
import sys
from typing import IO

import numpy as np

from corpus_ops.engine.insight.files import damaged, opened
from corpus_ops.engine.insight.tokens import locate
from corpus_ops.engine.release import Release

_BLOCK = 1 << 20
# Export writes the text first. This matches as much of it as a cut line has, and never half an escape.
_OPENING = re.compile(rb'\{"text":"((?:[^"\\]|\\u....|\\[^u])*)')
_LARGEST_GLANCE = 32 << 20


def exported_text(release: Release, split: str, document: int) -> tuple[str, str]:
    """The file that has the document, and its text."""
    name, row = _place(release, split, document)
    with opened(release, name) as file:
        if name.endswith(".parquet"):
            return name, _parquet_text(release, name, file, row, None) or ""
        # int() refuses the very long numbers that the other fields may hold.
        return name, json.loads(_line(release, name, file, row, sys.maxsize), parse_int=len)["text"]


def exported_opening(release: Release, split: str, document: int, most: int) -> str | None:
    """At least the first `most` characters, in little memory however long the document is; else None."""
    name, row = _place(release, split, document)
    with opened(release, name) as file:
        if name.endswith(".parquet"):
            return _parquet_text(release, name, file, row, _LARGEST_GLANCE)
        if not (found := _OPENING.match(_line(release, name, file, row, 6 * most + 16))):
            raise damaged(release, name)
        return str(json.loads(f'"{found[1].decode(errors="ignore")}"'))


def _place(release: Release, split: str, document: int) -> tuple[str, int]:
    entry = release.manifest["splits"][split]
    part, row = locate(entry["text_documents"], document)
    return entry["text"][part], row


def _line(release: Release, name: str, file: IO[bytes], row: int, limit: int) -> bytes:
    import zstandard

    reader = zstandard.ZstdDecompressor().stream_reader(file, closefd=False)
    try:
        block = b""
        while row and (block := reader.read(_BLOCK)):
            is_end = np.frombuffer(block, np.uint8) == ord("\n")
            skipped = min(row, int(np.count_nonzero(is_end)))
            if not (row := row - skipped):
                block = block[np.flatnonzero(is_end)[skipped - 1] + 1 :]
        parts = [block]
        while b"\n" not in block and sum(map(len, parts)) < limit and (block := reader.read(_BLOCK)):
            parts.append(block)
        return b"".join(parts).partition(b"\n")[0][:limit]
    except zstandard.ZstdError:
        raise damaged(release, name) from None


def _parquet_text(release: Release, name: str, file: IO[bytes], row: int, limit: int | None) -> str | None:
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        groups = [table.metadata.row_group(number) for number in range(table.num_row_groups)]
        group, row = locate([group.num_rows for group in groups], row)
        if limit and groups[group].total_byte_size > limit:
            return None
        return str(table.read_row_group(group, ["text"], use_threads=False)["text"][row].as_py())
    except OSError as error:
        if error.errno:  # the disk's or the network's; pyarrow's verdicts on the content have no number
            raise
        raise damaged(release, name) from None
