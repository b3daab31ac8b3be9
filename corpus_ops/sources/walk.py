"""Finding the data in a folder. Only what is plainly not data is left out, since suffixes mislead."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from corpus_ops.errors import DataError
from corpus_ops.notation import some
from corpus_ops.sources.files import Location
from corpus_ops.sources.patterns import Glob

Kind = Literal["file", "folder", "other"]
Scan = Callable[[Location], Mapping[str, Kind]]

_NOT_DATA = re.compile(
    r"\..*|~\$.*|.*~|#.*#"
    r"|current_chunk_incomplete|_success|_(common_)?metadata|_(started|committed)_\d+|.*_\$folder\$"
    r"|(dataset_infos?|dataset_dict|state)\.json|urls\.txt|thumbs\.db|desktop\.ini|makefile|nohup\.out"
    r"|(.*[._-])?(sha\d+|md5|b2)sums?(\.txt|\.asc)?|checksums?(\.txt)?"
    r"|.*\.(md|rst|py|pyc|ipynb|sh|ya?ml|toml|cff|bin|idx|sha\d+|md5|crc|asc|sig|lock|png|jpe?g|gif|svg)"
    r"|.*\.(part|partial|crdownload|download|incomplete|aria2|tmp|swp|gstmp)",
    re.IGNORECASE | re.DOTALL,
)
_NOTICE = re.compile(r"readme|licen[cs]e|copying|(notice|changelog|citation)(\.txt)?$", re.IGNORECASE)
# readmes.jsonl and licenses.parquet are corpora.
_DATA_SUFFIX = re.compile(r"\.(jsonl?|ndjson|parquet|arrow|zstd?|gz|bz2|xz|zip)$", re.IGNORECASE)
_NOT_DATA_FOLDER = re.compile(r"\..*|__pycache__|__MACOSX|_temporary|_store|lost\+found", re.DOTALL)


def is_data(name: str, pattern: Location) -> bool:
    if pattern and pattern[-1].lower().endswith(".md"):  # Markdown is documentation, unless it is asked for
        name = f"{name[:-3]}.txt"
    return not (_NOT_DATA.fullmatch(name) or (_NOTICE.match(name) and not _DATA_SUFFIX.search(name)))


def walk(base: Location, pattern: Location, scan: Scan) -> tuple[list[Location], list[Location]]:
    """The data files below `base` that match, and what matched but is ignored."""
    glob = Glob(pattern)
    files: list[Location] = []
    ignored: list[Location] = []
    waiting = [(base, glob.start, False)]
    while waiting:
        folder, state, beside_store = waiting.pop()
        children = scan(folder)
        has_store = children.get("_store") == "folder"
        # A store must never feed on itself. If it shares the source's own folder, its releases are beside it.
        if (has_store and folder != base) or (beside_store and children.get("releases") == "folder"):
            ignored.append((*folder, ""))
            continue
        for name, kind in children.items():
            reached = glob.step(state, name)
            if kind == "folder" and reached:
                if _NOT_DATA_FOLDER.fullmatch(name) and name not in pattern:
                    ignored.append((*folder, name, ""))
                else:
                    waiting.append(((*folder, name), reached, has_store))
            elif glob.accepts(reached):
                (files if kind == "file" and is_data(name, pattern) else ignored).append((*folder, name))
    return files, ignored


def scan_of(files: Iterable[Location]) -> Scan:
    """The folders that a flat listing implies."""
    tree: dict[Location, dict[str, Kind]] = {}
    for file in files:
        tree.setdefault(file[:-1], {}).setdefault(file[-1], "file")
        for depth in range(len(file) - 1):
            tree.setdefault(file[:depth], {})[file[depth]] = "folder"
    return lambda folder: tree.get(folder, {})


def no_files(url: str, ignored: list[Location]) -> DataError:
    if not ignored:
        return DataError(f"no files at {url}. Correct the path or the pattern.")
    names = sorted(location[-1] or f"{location[-2]}/" for location in ignored)
    return DataError(
        f"no data files at {url}; ignored: {some(names)}. Correct the path, or name a file outright to read it; "
        "for Markdown, end the pattern in *.md."
    )
