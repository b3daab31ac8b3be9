"""What a file is, from its first bytes. The name only tells plain text from broken JSON."""

import json
import re
from typing import Literal

from corpus_ops.errors import DataError
from corpus_ops.formats.rows import ReadOptions, excerpt

HEAD = 1 << 16

_CONTAINERS = {
    "parquet": re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]"),
    "arrow": re.compile(rb"ARROW1\0\0|\xff{4}"),
    "zip": re.compile(rb"PK(\x03\x04|\x05\x06)"),
    "tar": re.compile(rb".{257}ustar(\x0000|  \0)", re.DOTALL),
    "dat": re.compile(rb"0{6}\d{10}"),
}
_NOT_DATA = {
    re.compile(rb"version https://(git-lfs|hawser)\."): "a Git LFS pointer, not the data. Run `git lfs pull`",
    re.compile(rb"(\.\./)*(\.git)?/annex/objects/"): "a git-annex pointer, not the data. Run `git annex get`",
    re.compile(
        rb"\s*(<\?xml[^>]*>\s*)?(<!--.{0,999}?-->\s*){0,3}<(!doctype html|html|head|body)\b", re.I | re.S
    ): ("an HTML page, perhaps a server's error, not data. Check the address and download it again"),
    re.compile(rb"\s*(<\?xml[^>]*>\s*)?<Error>"): (
        "a server's XML error message, not data. Check the address and download it again"
    ),
    re.compile(rb"\x04\x22\x4d\x18|7z\xbc\xaf|Rar!\x1a"): (
        "an LZ4, 7z or RAR archive, which is not read. Unpack it, or use zstd, gzip, bz2, xz or zip"
    ),
}
_COMPRESSED = re.compile(r"(\.(zst|zstd|gz|gzip|bz2|xz))+$")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_ARRAY_START = re.compile(rb'\[\s*([{"\]]|null|$)')
_CONTROL = bytes([*range(9), *range(14, 27), *range(28, 32)])


def suffix_of(name: str) -> str:
    """In lower case, and under any suffixes of compression."""
    _, dot, suffix = _COMPRESSED.sub("", name.lower().rpartition("/")[2]).rpartition(".")
    return suffix if dot else ""


def container_of(head: bytes, name: str) -> str | None:
    found = next((kind for kind, magic in _CONTAINERS.items() if magic.match(head)), None)
    return None if found == "dat" and suffix_of(name) == "txt" else found


def refuse_impostors(head: bytes, name: str, options: ReadOptions) -> None:
    for pattern, what in _NOT_DATA.items():
        if pattern.match(head):
            raise DataError(f"{name} is {what}.")
    controls = len(head) - len(head.translate(None, _CONTROL))
    if controls > len(head) // 20 and not _JSON_START.match(head):
        raise DataError(
            f"{name} is damaged, or is binary data of a kind that is not read; it starts with {head[:12]!r}. "
            f"Download or copy it again, or if it is text, set {options.setting('encoding')}."
        )


def layout_of(head: bytes, name: str) -> Literal["lines", "array", "spread", "text"]:
    """How text is laid out: JSONL, one JSON array, JSON objects spread over lines, or one plain document."""
    suffix, whole = suffix_of(name), len(head) < HEAD
    head = head.lstrip()
    text = head.decode(errors="replace")
    end = _end_of_value(text)
    layout: Literal["lines", "array", "spread"] = "lines"
    if _ARRAY_START.match(head):
        # Unless it is the first of several lines, each a value.
        if not (end and "\n" not in text[:end] and re.match(r"[ \t\r]*\n\s*\S", text[end:])):
            layout = "array"
    elif head.startswith(b"{") and ("\n" in text[:end] if end else re.match(r'\{\s*\n\s*"', text)):
        layout = "spread"
    lines = [line for line in text.split("\n", 20)[:20] if line.strip()]
    objects = sum(line.lstrip().startswith('{"') for line in lines)
    if suffix in ("txt", "text", "md"):
        if layout == "lines":
            is_json = 2 * objects > len(lines)
        else:
            is_json = bool(_JSON_START.match(head) and (end or not whole))
            is_json &= not end or text[end:].lstrip()[:1] in ("", "{")
        return layout if is_json else "text"
    if suffix in ("csv", "tsv") and not _JSON_START.match(head):
        raise DataError(f"{name} is CSV, which is not read: {excerpt(head)}. Convert it to JSONL or Parquet.")
    return layout


def _end_of_value(text: str) -> int:
    try:
        return json.JSONDecoder(parse_int=len).raw_decode(text)[1]
    except (ValueError, RecursionError):
        return 0
