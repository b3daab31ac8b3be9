"""Joining the masks and the origins, and checking that every source file's documents add up."""

import functools
import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus_ops.documents.ledger import ORIGIN, read_raw_records
from corpus_ops.documents.side_files import read_side_files
from corpus_ops.documents.signatures import DUPLICATE
from corpus_ops.documents.splits import phases_of
from corpus_ops.documents.table import OWN_COLUMNS, TABLE_FILE
from corpus_ops.documents.table.reading import TableReader
from corpus_ops.documents.table.writing import TableWriter
from corpus_ops.engine.execute.tasks import workers_within
from corpus_ops.engine.execute.work import Outcome, Work
from corpus_ops.engine.store.receipts import Counts
from corpus_ops.errors import CorpusError
from corpus_ops.features.provenance import COPY_OF, MANY_CHUNKS, ProvenanceParams
from corpus_ops.features.provenance.columns import ChunkSides, join_columns
from corpus_ops.features.provenance.drops import DROP, Drops, write_drops
from corpus_ops.features.provenance.quotations import blank_clusters, blanked_reports
from corpus_ops.features.provenance.texts import write_texts

_LENGTH_BINS = 40
_MOST_SORTED_AT_ONCE = 200_000_000  # bytes
_PROCESS = 300_000_000  # bytes for the parent or a worker, with a sort and a row group
_LARGE_TABLE = 1_000_000  # rows; the explorer counts the groups of a smaller table quickly enough itself
_CLUSTERS = "clusters.json"


class _SplitTally(NamedTuple):
    documents: NDArray[np.int64]  # by file
    sizes: NDArray[np.int64]  # by file, in tokens or bytes
    lengths: NDArray[np.int64]  # the documents for each power of two of their size


def provenance(params: ProvenanceParams, work: Work) -> Outcome:
    names = [(entry.source, entry.path, entry.read) for entry in params.files]
    workers = workers_within(work, _PROCESS)
    memory = min(work.memory // (8 * workers), _MOST_SORTED_AT_ONCE)
    table = TableWriter(names, params.splits, params.reasons, work.scratch, memory, phases_of(params.reports))
    tallies = {split: _write_origins(split, params, table, work) for split in params.splits}
    _add_duplicates(table, work)
    drops = write_drops(params, table, workers, work)
    _write_index(params, tallies, drops, work)

    by_source = _audit(params, tallies, drops.counts)
    path = _write_table(params, table, workers, work)
    fates = TableReader(lambda: path.open("rb"), ["fate"])
    _copy_evidence(params, fates, work)
    blanked = blanked_reports(params, fates) if params.scales is None else {}
    for name, report in (params.reports | blanked).items():
        with work.create(f"{name}.json") as out:
            out.write(json.dumps(report).encode() + b"\n")
    total, sources = Counts(), {}
    for name, counts in by_source.items():
        total = _add(total, counts)
        sources[name] = {"documents": counts.model_dump(), "splits": _splits_of(name, params, tallies)}
    facts: dict[str, Any] = {"sources": sources, "datasets": _datasets(params, tallies)}
    if blanked:
        facts["reports"] = blanked  # In the manifest, they take the place of the features' own.
    if params.scales is not None:
        # A sample's forecast scales each file's result, and takes its margin from how those results differ.
        facts["by_file"] = {
            split: {"documents": tally.documents.tolist(), "size": tally.sizes.tolist()}
            for split, tally in tallies.items()
        }
    return Outcome(counts=total, facts=facts)


def _write_origins(split: str, params: ProvenanceParams, table: TableWriter, work: Work) -> _SplitTally:
    documents, sizes = np.zeros((2, len(params.files)), np.int64)
    lengths = np.zeros(_LENGTH_BINS, np.int64)
    owned = zip(params.origins, work.inputs["origins"], strict=True)
    files = [(owner.chunk, file) for owner, file in owned if owner.split == split]
    with work.create(f"{split}.origins") as out:
        for chunks, written in read_side_files(work, files):
            origins = np.zeros(len(written), ORIGIN)
            origins["file"] = np.where(chunks == MANY_CHUNKS, written["file"].to_numpy(), chunks)
            origins["row"] = written["row"].to_numpy()
            size = written["size"].to_numpy()
            out.write(origins.tobytes())
            table.add_written(split, origins, size if params.has_tokens else None)
            np.add.at(documents, origins["file"], 1)
            np.add.at(sizes, origins["file"], size.astype(np.int64))
            np.add.at(lengths, np.log2(np.maximum(size, 1)).astype(np.intp), 1)
    return _SplitTally(documents, sizes, lengths)


def _add_duplicates(table: TableWriter, work: Work) -> None:
    for file in work.inputs.get(COPY_OF + "duplicates", ()):
        with work.stream(file) as stream:
            for duplicates in read_raw_records(stream, DUPLICATE):
                table.add_duplicates(duplicates)


def _copy_evidence(params: ProvenanceParams, fates: TableReader, work: Work) -> None:
    for role, files in work.inputs.items():
        if role == COPY_OF + _CLUSTERS and params.scales is None:
            with work.stream(files[0]) as stream:
                clusters = json.loads(stream.read())
            blank_clusters(clusters, fates)
            with work.create(_CLUSTERS) as out:
                out.write(json.dumps(clusters).encode())
        elif role.startswith(COPY_OF):
            work.join(files, role.removeprefix(COPY_OF))


def _write_table(params: ProvenanceParams, table: TableWriter, workers: int, work: Work) -> Path:
    """Returns a copy of the table on this machine."""
    path = work.scratch / TABLE_FILE
    with ExitStack() as files:
        sides = ChunkSides(params, work, files)
        kinds = {column.name: column.kind for column in params.columns}
        with path.open("wb") as out:
            counts = table.write(out, kinds, functools.partial(join_columns, params, sides), workers)
        if params.scales is not None:
            write_texts(params, sides, work)
    # The audit has compared sums. This also finds a row that is counted twice while another is lost.
    for entry, count in zip(params.files, counts, strict=True):
        if count != entry.read:
            raise CorpusError(
                f"{entry.source}/{entry.path} has {entry.read:,} rows, but {count:,} have a fate, so nothing is "
                "published. This is a fault in corpus-ops: please report it."
            )
    with path.open("rb") as written, work.create(TABLE_FILE) as out:
        shutil.copyfileobj(written, out, 8 << 20)
    if sum(counts) >= _LARGE_TABLE:
        from corpus_ops.features.provenance.largest import write_largest

        write_largest(path, [*OWN_COLUMNS, *kinds], params.has_tokens, work)
    return path


def _write_index(
    params: ProvenanceParams, tallies: Mapping[str, _SplitTally], drops: Drops, work: Work
) -> None:
    files = params.model_dump(include={"files"})["files"]
    for entry in files:
        del entry["dataset"]
    index = {
        "format": 1,
        "files": files,
        "lengths": {split: np.trim_zeros(tally.lengths, "b").tolist() for split, tally in tallies.items()},
        # With the layouts and the names of the codes, a release can be read without this code.
        "records": {"origins": ORIGIN.descr, "drops": DROP.descr, "duplicates": DUPLICATE.descr},
        "reasons": params.reasons,
        "stages": drops.stages,
    }
    if params.scales is not None:
        index["scales"] = params.scales
    if drops.detail_frames:
        index["details"] = drops.detail_frames
    with work.create("index.json") as out:
        out.write(json.dumps(index).encode())


def _audit(
    params: ProvenanceParams, tallies: Mapping[str, _SplitTally], drops: NDArray[np.int64]
) -> dict[str, Counts]:
    """Check each file, and return the counts by source."""
    read = np.array([entry.read for entry in params.files], np.int64)
    repeated = np.array([entry.repeated for entry in params.files], np.int64)
    written = np.sum([tally.documents for tally in tallies.values()], axis=0)

    def counts_of(numbers: list[int]) -> Counts:
        dropped = zip(params.reasons, drops[numbers].sum(axis=0).tolist(), strict=True)
        return Counts(
            read=int(read[numbers].sum()),
            repeated=int(repeated[numbers].sum()),
            written=int(written[numbers].sum()),
            dropped={reason: count for reason, count in dropped if count},
        )

    is_wrong = read + repeated != written + drops.sum(axis=1)
    if is_wrong.any():
        number = int(is_wrong.argmax())
        entry = params.files[number]
        raise CorpusError(
            f"the documents of {entry.source}/{entry.path} do not add up ({counts_of([number])}), so nothing is "
            "published. This is a fault in corpus-ops: please report it."
        )
    by_source = defaultdict(list)
    for number, entry in enumerate(params.files):
        by_source[entry.source].append(number)
    return {source: counts_of(numbers) for source, numbers in by_source.items()}


def _add(a: Counts, b: Counts) -> Counts:
    dropped = dict(sorted((Counter(a.dropped) + Counter(b.dropped)).items()))
    return Counts(
        read=a.read + b.read, repeated=a.repeated + b.repeated, written=a.written + b.written, dropped=dropped
    )


def _splits_of(source: str, params: ProvenanceParams, tallies: Mapping[str, _SplitTally]) -> dict[str, Any]:
    own = np.array([entry.source == source for entry in params.files])
    splits = {}
    for split, tally in tallies.items():
        if documents := int(tally.documents[own].sum()):
            splits[split] = {"documents": documents, "size": int(tally.sizes[own].sum())}
    return splits


def _datasets(params: ProvenanceParams, tallies: Mapping[str, _SplitTally]) -> dict[str, dict[str, int]]:
    """The written documents by data set and split, for sources that are collections of data sets."""
    datasets: dict[str, dict[str, int]] = {}
    for number, entry in enumerate(params.files):
        if not entry.dataset:
            continue
        own = datasets.setdefault(entry.dataset, {})
        for split, tally in tallies.items():
            if documents := int(tally.documents[number]):
                own[split] = own.get(split, 0) + documents
    return dict(sorted(datasets.items()))
