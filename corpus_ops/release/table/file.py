"""The table `documents` as a file on this machine, which is what DuckDB needs."""

import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from corpus_ops.documents.table import TABLE_FILE
from corpus_ops.documents.table.reading import TableReader
from corpus_ops.documents.table.writing import TableWriter
from corpus_ops.engine.store import LocalStore
from corpus_ops.engine.store.releases import Release
from corpus_ops.release.insight.files import opened
from corpus_ops.release.insight.provenance import ProvenanceReader
from corpus_ops.release.insight.tokens import TokenReader

TABLE = f"provenance/{TABLE_FILE}"

_DOCUMENTS_AT_ONCE = 1 << 18
_SORT_MEMORY = 200_000_000


class TableFile:
    """Where it takes a temporary file, that file lasts as long as this object."""

    def __init__(self, release: Release) -> None:
        self.release = release
        self.is_stored = TABLE in release.manifest["files"]

    @functools.cached_property
    def path(self) -> Path:
        release = self.release
        # DuckDB would read these characters in a path as a pattern.
        is_plain = not set(release.location) & set("*?[") and release.location.isprintable()
        if self.is_stored and isinstance(release.store, LocalStore) and is_plain:
            with opened(release, TABLE) as file:
                pq.read_metadata(file)  # This reports damage in our own words.
            return Path(release.location, TABLE).absolute()
        self._folder = tempfile.TemporaryDirectory(prefix="corpus-ops-")
        path = Path(self._folder.name, TABLE_FILE)
        if self.is_stored:
            with opened(release, TABLE) as stored, path.open("wb") as copy:
                shutil.copyfileobj(stored, copy, 8 << 20)
        else:
            _make_from_provenance(release, path)
        return path

    @functools.cached_property
    def reader(self) -> TableReader:
        """It reads a table in a bucket where it lies."""
        if self.is_stored:
            return TableReader(functools.partial(opened, self.release, TABLE))
        return TableReader(lambda: self.path.open("rb"))


def _make_from_provenance(release: Release, path: Path) -> None:
    """An earlier release has every row's fate, place and tokens, but none of the pipeline's columns."""
    provenance, tokens = ProvenanceReader(release), TokenReader(release)
    splits = release.manifest["splits"]
    files = [(entry["source"], entry["path"], entry["read"]) for entry in provenance.files]
    table = TableWriter(files, list(splits), provenance.reasons, path.parent, _SORT_MEMORY)
    for split, entry in splits.items():
        for start in range(0, entry["documents"], _DOCUMENTS_AT_ONCE):
            documents = range(start, min(start + _DOCUMENTS_AT_ONCE, entry["documents"]))
            sizes = tokens.sizes(split, documents) if entry["prefixes"] else None
            table.add_written(split, provenance.origin_records(split, documents), sizes)
    for duplicates in provenance.duplicates():
        table.add_duplicates(duplicates)
    for records, reasons in provenance.drops():
        fields = [("file", "<u4"), ("row", "<u8"), ("reason", reasons.dtype)]
        table.add_drops(np.rec.fromarrays([records["file"], records["row"], reasons], dtype=fields))
    with path.open("wb") as out:
        table.write(out, {}, None)
