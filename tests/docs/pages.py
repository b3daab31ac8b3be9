"""The README and the docs, as Markdown tokens."""

from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).parents[2]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def nodes(text, *types):
    tree = SyntaxTreeNode(MarkdownIt("commonmark").enable("table").parse(text))
    return [node for node in tree.walk() if node.type in types]


def tables(text):
    """Each table as rows of its cells' Markdown, the header first."""
    return [
        [
            [cell.children[0].content for cell in row.children]
            for part in table.children
            for row in part.children
        ]
        for table in nodes(text, "table")
    ]
