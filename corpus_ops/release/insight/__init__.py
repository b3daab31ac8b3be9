"""Seeing inside a release: `trace`, `why`, the report and the data card.

All of it reads the release's own folder and nothing else, so eviction and `gc` do not affect it.
"""

# Files that follow from the rest of a release. They are outside its id, so a new one changes no release.
PAGES = ("report.html", "README.md")
