"""A release's report.html and its data card, README.md. Corpus text and file names stay text in both."""

import functools
import json
import re
from pathlib import Path, PurePath
from typing import Any

import jinja2
from markupsafe import Markup

from corpus_ops.engine.store.records import timestamp
from corpus_ops.engine.store.releases import Release
from corpus_ops.features.select.report import show_value
from corpus_ops.notation import count_of, printable, show_count, show_share, show_size
from corpus_ops.release.insight import PAGES
from corpus_ops.release.insight.charts import length_chart
from corpus_ops.release.insight.lookups import meanings
from corpus_ops.release.insight.summary import summarize
from corpus_ops.release.insight.tokens import has_bos, tokenizer_of
from corpus_ops.text.compile_cache import cache_folder, checked
from corpus_ops.tokenizers.trainer_files import CONFIG, trainer_files


def write_pages(release: Release, again: bool) -> None:
    """Write the pages and the tokenizer's settings that the release lacks, or with `again` all of them.

    They follow from the release alone, so writing them again gives the same bytes.
    """

    def is_wanted(name: str) -> bool:
        return again or not release.store.size(release.path(name))

    wanted = [name for name in PAGES if is_wanted(name)]
    if wanted:
        facts = {"s": summarize(release), "m": release.manifest, "meanings": meanings(release)}
        for name in wanted:
            text = _render(name, facts)
            # Names of files that are not UTF-8 hold lone surrogates, and any text may hold controls.
            release.store.write(release.path(name), printable(text).encode())
    if release.manifest["tokenizer"] and is_wanted(f"tokenizer/{CONFIG}"):
        for name, content in trainer_files(tokenizer_of(release), has_bos(release)).items():
            release.store.write(release.path(f"tokenizer/{name}"), content)


def _render(page: str, facts: dict[str, Any]) -> str:
    """Compiling the templates takes far longer than filling them in, so the compiled code is kept between runs."""
    folder = cache_folder(Path(__file__).parent)
    if folder is None:
        return _environment(page, None).get_template(f"{page}.jinja").render(facts)
    entry = folder / f"{page}-{jinja2.__version__}"
    with checked(entry):
        return _environment(page, entry).get_template(f"{page}.jinja").render(facts)


@functools.cache
def _environment(page: str, cache: Path | None) -> jinja2.Environment:
    is_html = page.endswith(".html")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        bytecode_cache=jinja2.FileSystemBytecodeCache(str(cache)) if cache else None,
        autoescape=is_html,
        finalize=None if is_html else _inert,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # A feature's section is one template for each page, which shows nothing in a release without it.
    ending = f"{PurePath(page).suffix}.jinja"
    environment.globals["sections"] = environment.list_templates(
        filter_func=lambda name: name.startswith("sections/") and name.endswith(ending)
    )
    environment.filters |= {
        "n": "{:,}".format,
        "size": show_size,
        "count_of": count_of,
        "share": show_share,
        "short": show_count,
        "contents": _contents,
        "length_chart": length_chart,
        "setting": _setting,
        "pin": _pin,
        "value": show_value,
        "code": _code,
        "fenced": _fenced,
    }
    return environment


def _contents(html: str) -> list[tuple[str, Markup]]:
    """The id and the heading of each section. Corpus text is escaped by now, so it cannot pose as one."""
    found = re.findall(r'<section id="([\w-]+)">\s*<h2>(.*?)</h2>', html)
    return [(name, Markup(heading)) for name, heading in found]


def _setting(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _pin(pin: str) -> str:
    """In words, what identified a source file's version. The manifest has the exact value."""
    if found := re.search(r"\bmtime:(-?\d+)", pin):
        return f"modified {timestamp(int(found[1]) // 10**9).replace('T', ' ').replace('Z', ' UTC')}"
    for mark, words in (("etag:", "ETag"), ("modified:", "modified"), ("git:", "Git blob")):
        if mark in pin:
            return f"{words} {pin.partition(mark)[2]}"
    return {"sha256": "its SHA-256", "size": "its size", "name": "its name"}.get(pin.partition(":")[0], pin)


def _inert(value: Any) -> str:
    """Escape a value for Markdown, as autoescape does for HTML. Even `://` and `@` count: they can make a link."""
    if isinstance(value, Markup):
        return value
    special = r"[\\`*\[\]<>&|~#!$@{}]|_(?!\w*[^\W_])|(?<![^\W_])_|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )"
    return re.sub(special, r"\\\g<0>", re.sub(r"\s+", " ", str(value)))


def _ticks(text: str, least: int) -> str:
    """A run of at least `least` backticks that is longer than any run in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(value: object) -> Markup:
    """A code span for a table's cell, which a bare pipe would end even here."""
    text = str(value).replace("\n", "\\n").replace("|", "\\|")
    ticks = _ticks(text, 1)
    space = " " if "`" in text or not text else ""
    return Markup(f"{ticks}{space}{text}{space}{ticks}")


def _fenced(text: str) -> Markup:
    ticks = _ticks(text, 3)
    return Markup(f"{ticks}text\n{text}\n{ticks}")
