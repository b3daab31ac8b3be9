"""Links, anchors and the paths that code gives all lead somewhere."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

from tests.docs.pages import DOCS, PAGES, README, ROOT, nodes


@cache
def anchors(page):
    """As GitHub makes them."""
    seen, found = Counter(), set()
    for heading in nodes(page.read_text(), "heading"):
        title = "".join(node.content for node in heading.walk() if node.type in ("text", "code_inline"))
        slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
        found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return found


def links(page):
    for node in nodes(page.read_text(), "link", "image"):
        url = urlsplit(node.attrs.get("href") or node.attrs["src"])
        if not url.scheme:
            yield (page.parent / unquote(url.path) if url.path else page).resolve(), unquote(url.fragment)


def test_every_relative_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_and_image_can_be_reached_from_the_readme():
    reached, waiting = set(), [README.resolve()]
    while waiting:
        if (file := waiting.pop()) not in reached:
            reached.add(file)
            if file.suffix == ".md" and file.exists():
                waiting += [target for target, _ in links(file)]
    assert {file.resolve() for file in [*PAGES, *DOCS.glob("images/*")]} - reached == set()


def test_the_pages_that_code_names_exist():
    files = [ROOT / "docker-compose.yml"]
    for folder in ("benchmarks", "corpus_ops", "dags", "deploy", "plugins"):
        files += [file for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".yaml", ".yml")]
    named = {path for file in files for path in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
