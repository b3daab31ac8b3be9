"""Opens a file layer by layer (compression, archive, encoding) down to its rows."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from corpus_ops.errors import DataError
from corpus_ops.formats import archives, sniff
from corpus_ops.formats.compression import compression_of, decompress
from corpus_ops.formats.documents import Ignored, Item, read_document
from corpus_ops.formats.encodings import as_utf8
from corpus_ops.formats.json_array import one_per_line
from corpus_ops.formats.jsonl import cut_lines
from corpus_ops.formats.rows import ReadOptions
from corpus_ops.formats.streams import Stream
from corpus_ops.notation import one_line

_DEEPEST = 8
_DATA_SUFFIXES = {"jsonl", "ndjson", "jsonlines", "json", "parquet", "arrow"}
_CLUTTER = re.compile(
    r"(^|/)(__MACOSX/.*|\._[^/]*|\.DS_Store|Thumbs\.db|current_chunk_incomplete"
    r"|(README|LICEN[CS]E)(\.(md|txt|rst))?)$",
    re.IGNORECASE,
)


def walk(
    source: Stream, name: str, options: ReadOptions, path: Path | None, depth: int = 0
) -> Iterator[Item]:
    """`path` is the file that holds exactly the bytes of `source`, if there is one."""
    if depth > _DEEPEST:
        raise DataError(f"{name} is archives within archives, nested too deeply. Unpack it first.")
    head = source.peek(512)
    if codec := compression_of(head):
        if (inner := Stream(decompress(source, codec, name))).peek(1):
            yield from walk(inner, name, options, None, depth + 1)
    elif (container := sniff.container_of(head, name)) in ("parquet", "arrow"):
        from corpus_ops.formats.table_rows import cut_table

        with _seekable(source, path) as local:
            yield from cut_table(local, name, options)
    elif container:
        for member in members_of(source, container, name, path):
            yield from _walk_member(member, name, options, depth)
    else:
        yield from _walk_text(as_utf8(source, name, options), name, options)


def members_of(source: Stream, container: str, name: str, path: Path | None) -> Iterator[archives.Member]:
    if container == "zip":
        with _seekable(source, path) as local:
            yield from archives.zip_members(local, name)
    else:
        yield from (archives.tar_members if container == "tar" else archives.dat_members)(source, name)


def role_of(member: archives.Member, head: bytes) -> str:
    """One of "folder", "ignored", "data" (a file of rows) and "document"."""
    if member.kind == "folder":
        return "folder"
    if member.kind == "link" or _CLUTTER.search(member.name):
        return "ignored"
    packed = compression_of(head) or sniff.container_of(head, member.name) not in (None, "dat")
    return (
        "data" if member.name and (packed or sniff.suffix_of(member.name) in _DATA_SUFFIXES) else "document"
    )


def _walk_member(member: archives.Member, archive: str, options: ReadOptions, depth: int) -> Iterator[Item]:
    source = Stream(member.chunks)
    name = f"{archive}/{one_line(member.name)}" if member.name else archive
    role = role_of(member, source.peek(512))
    if role == "data":
        if not source.peek(1):
            raise DataError(f"{name} is empty (0 bytes). Pack the archive again, whole or without it.")
        yield from walk(source, name, options, None, depth + 1)
    elif role == "document":
        yield read_document(as_utf8(source, name, options), name, options)
    elif role == "ignored":
        yield Ignored(one_line(member.name))
    for _ in source:
        pass


def _walk_text(source: Stream, name: str, options: ReadOptions) -> Iterator[Item]:
    head = source.peek(sniff.HEAD)
    sniff.refuse_impostors(head, name, options)
    chunks: Iterable[bytes] = source
    if b"\n" not in head.rstrip() and b"\r" in head.rstrip() and head.lstrip().startswith(b"{"):
        # Carriage returns alone end the lines, as on the classic Mac.
        head, chunks = head.replace(b"\r", b"\n"), (chunk.replace(b"\r", b"\n") for chunk in source)
    layout = sniff.layout_of(head, name)
    if layout == "text":
        yield read_document(chunks, name, options).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    elif layout == "lines":
        yield from cut_lines(chunks, "lines", name, options)
    else:
        yield from cut_lines(one_per_line(chunks, name, array=layout == "array"), "records", name, options)


@contextmanager
def _seekable(source: Stream, path: Path | None) -> Iterator[Path]:
    if path:
        yield path
        return
    # Where a file needs no name to be opened again, not even a killed process leaves it behind.
    nameless = Path("/proc/self/fd").is_dir()
    with tempfile.TemporaryFile() if nameless else tempfile.NamedTemporaryFile() as file:
        file.writelines(source)
        file.flush()
        yield Path(f"/proc/self/fd/{file.fileno()}" if nameless else file.name)
