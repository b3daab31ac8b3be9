"""Any encoding to UTF-8, as a stream."""

import codecs
import re
from collections.abc import Iterator

from corpus_ops.errors import DataError, RecipeError
from corpus_ops.formats.rows import ReadOptions
from corpus_ops.formats.streams import Stream

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# JSON starts with two ASCII characters, which give UTF-16 away even without a mark.
_UNMARKED = {
    re.compile(rb"[\[{\s]\0[\t-~]\0"): "utf-16-le",
    re.compile(rb"\0[\[{\s]\0[\t-~]"): "utf-16-be",
}


def _poison(error: UnicodeError) -> tuple[str, int]:
    """What cannot be decoded stays invalid in UTF-8, so it costs its own row and no other."""
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return "\udcff", error.end


codecs.register_error("corpus_ops.poison", _poison)


def encoding_of(options: ReadOptions) -> str:
    try:
        "".encode(options.encoding)
    except (LookupError, ValueError):
        raise RecipeError(
            f'{options.setting("encoding")}: "{options.encoding}" is not a text encoding. '
            "Some that are: utf-8, cp1252, latin-1, utf-16-le, shift_jis."
        ) from None
    return codecs.lookup(options.encoding).name.removesuffix("-sig")


def as_utf8(source: Stream, name: str, options: ReadOptions) -> Stream:
    """A byte order mark outranks the setting, and is removed."""
    head = source.peek(4)
    guess = next((found for pattern, found in _UNMARKED.items() if pattern.match(head)), None)
    mark = next(filter(head.startswith, _MARKS), b"")
    source.read(len(mark))
    encoding = _MARKS.get(mark) or guess or encoding_of(options)
    return source if encoding == "utf-8" else Stream(_transcode(source, encoding, name, options))


def _transcode(source: Stream, encoding: str, name: str, options: ReadOptions) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("corpus_ops.poison")
    try:
        for chunk in source:
            yield decoder.decode(chunk).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
    except UnicodeError as error:
        raise DataError(f"{name} is not {encoding} ({error}). Set {options.setting('encoding')}.") from error
