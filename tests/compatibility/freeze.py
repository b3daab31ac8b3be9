"""Keeps a store as this version writes it, for every later version to open. Run it when FORMAT is raised:

python -m tests.compatibility.freeze
"""

import tarfile
import tempfile
from pathlib import Path

from corpus_ops.engine.records import FORMAT
from tests.support.corpus import prose, write_rows
from tests.support.project import Project
from tests.support.servers import serve

ROWS = {
    "0.jsonl": [prose(0, 30), prose(1, 30), "Short.", prose(2, 30)],
    "1.jsonl": [prose(3, 30), prose(1, 30), prose(4, 30)],
}


def build(project):
    """Every stage runs, and rows meet every kind of fate. The files are remote, so keys hold no local path."""
    for name, rows in ROWS.items():
        write_rows(project.data / name, rows)
    with serve(project.data) as server:
        project.recipe(
            url=f"{server.url}/{{0..1}}.jsonl",
            exclude=[{"file": "0.jsonl:4", "reason": "takedown"}],
            clean={"min_chars": 20},
            dedup={},
            shuffle={},
            export={},
        )
        return project.run()


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        build(project := Project(Path(folder)))
        with tarfile.open(Path(__file__).with_name(f"store-{FORMAT}.tar.gz"), "x:gz") as archive:
            archive.add(project.root, "store", filter=_anonymous)
