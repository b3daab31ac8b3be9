"""docs/concepts.md against the code."""

import re

from tests.docs.pages import DOCS, ROOT, tables


def test_the_table_of_stages_has_every_stage_that_the_code_spells_out():
    in_code = set()
    for module in (ROOT / "corpus_ops").rglob("*.py"):
        in_code.update(re.findall(r'^(?: +stage=|STAGE = )"(\w+)"', module.read_text(), re.MULTILINE))
    (rows,) = [rows for head, *rows in tables((DOCS / "concepts.md").read_text()) if head[1] == "Stages"]
    listed = {name for row in rows for name in row[1].split(", ")}
    assert {"decompress", "check_turns"} <= in_code <= listed
