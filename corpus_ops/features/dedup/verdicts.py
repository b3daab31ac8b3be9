"""Every document's fate, and what there is to say about it: the largest clusters, and losses too great."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from corpus_ops.documents.docs import DIGESTS
from corpus_ops.documents.signatures import DIGEST
from corpus_ops.documents.sorts.records import Records, join, read_records
from corpus_ops.engine.execute.work import Work
from corpus_ops.errors import DataError
from corpus_ops.features.dedup.files import SAME, read_excerpts
from corpus_ops.features.dedup.follow import DROP
from corpus_ops.features.dedup.params import EXCERPTS, ChunkInfo
from corpus_ops.features.dedup.tables import Table, Windows
from corpus_ops.notation import one_line

_STEP = 1 << 17  # documents looked at together
_EXAMPLES = 3
_CLUSTERS_IN_AN_ERROR = 5
_CHARS_IN_AN_ERROR = 100


@dataclass
class Cluster:
    keeper: int
    lost: int
    examples: list[tuple[int, float]]  # the first that are dropped, each with its score


class Verdicts:
    """The dropped documents with their keepers, and the documents' rows. All go by position."""

    def __init__(
        self, chunks: Sequence[ChunkInfo], drops: Iterable[Records], windows: Windows, work: Work
    ) -> None:
        self.chunks, self.windows, self._work = chunks, windows, work
        self.numbers = np.array([chunk.number for chunk in chunks], np.uint32)
        self.starts = np.array([0, *accumulate(chunk.documents for chunk in chunks)])
        self.losses = np.zeros(len(chunks), np.int64)
        self.has_keeper = np.zeros(len(chunks), np.bool_)
        self._drops = windows.bins(DROP)
        for block in drops:
            self._drops.add(block)
            np.add.at(self.losses, self.chunk_of(block["key"]), 1)
            self.has_keeper[self.chunk_of(block["keeper"])] = True
        self.rows = Table(windows)
        self._has_rows: set[int] = set()
        for index in np.flatnonzero(self.has_keeper | (self.losses > 0)).tolist():
            self.read_rows(index)

    def read_rows(self, index: int) -> None:
        """Put a chunk's rows into `rows`. At first it has only those of the chunks with a part in some cluster."""
        if index in self._has_rows:
            return
        self._has_rows.add(index)
        position = int(self.starts[index])
        for block in read_records(self._work, [self._work.inputs[DIGESTS][index]], DIGEST):
            self.rows.write(position, block["row"])
            position += len(block)
        if position != self.starts[index + 1]:
            raise ValueError(f"{self.chunks[index]} has {position - self.starts[index]} signed documents")

    def chunk_of(self, positions: Any) -> Any:
        return np.searchsorted(self.starts, positions, "right") - 1

    def row_of(self, position: int) -> int:
        return int(self.rows.read(position, position + 1)[0])

    def drops(self, source: str | None = None) -> Iterator[Records]:
        """Those of one source, or of all, in no order."""
        is_wanted = np.array([chunk.source == source for chunk in self.chunks])
        for block in self._drops.read():
            yield block if source is None else block.compress(is_wanted[self.chunk_of(block["key"])])

    def largest_clusters(self, count: int, source: str | None = None) -> list[Cluster]:
        """The keepers for which one source, or all, lose the most."""
        losses = Table(self.windows)
        keepers, lost = np.empty(0, np.int64), np.empty(0, np.int64)
        for number in losses.update(np.add, ((block["keeper"], 1) for block in self.drops(source))):
            start, end = self.windows.bounds(number)
            for low in range(start, end, _STEP):
                own = losses.read(low, min(low + _STEP, end))
                places = np.flatnonzero(own > (lost[-1] if len(lost) == count else 0))
                keepers, lost = np.append(keepers, low + places), np.append(lost, own[places])
                largest = np.argsort(-lost, kind="stable")[:count]
                keepers, lost = keepers[largest], lost[largest]

        firsts = {keeper: np.empty(0, DROP) for keeper in keepers.tolist()}
        for block in self.drops(source):
            block = block.compress(np.isin(block["keeper"], keepers))
            for keeper in np.unique(block["keeper"]).tolist():
                found = join([firsts[keeper], block.compress(block["keeper"] == keeper)])
                firsts[keeper] = found.take(found["key"].argsort()[:_EXAMPLES])
        clusters = []
        for (keeper, found), size in zip(firsts.items(), lost.tolist(), strict=True):
            examples = zip(found["key"].tolist(), (found["score"] / SAME).tolist(), strict=True)
            clusters.append(Cluster(keeper, size, list(examples)))
        return clusters

    def excerpts(self, clusters: Sequence[Cluster]) -> dict[int, str]:
        """By position, the start of each text that the clusters name. Empty if nothing may be quoted."""
        files = self._work.inputs.get(EXCERPTS)
        if not files:
            return {}
        wanted: dict[int, set[int]] = {}
        for cluster in clusters:
            for position in [cluster.keeper, *dict(cluster.examples)]:
                index = int(self.chunk_of(position))
                wanted.setdefault(index, set()).add(position - int(self.starts[index]))
        excerpts = {}
        for index, places in wanted.items():
            for place, excerpt in read_excerpts(self._work, files[index], places).items():
                excerpts[int(self.starts[index]) + place] = excerpt
        return excerpts


def describe_clusters(verdicts: Verdicts, count: int) -> list[dict[str, Any]]:
    clusters = verdicts.largest_clusters(count)
    excerpts = verdicts.excerpts(clusters)

    def entry(position: int) -> dict[str, Any]:
        chunk = verdicts.chunks[verdicts.chunk_of(position)]
        return {
            "file": chunk.number,
            "row": verdicts.row_of(position),
            "excerpt": excerpts.get(position, ""),
        }

    described = []
    for cluster in clusters:
        examples = [{**entry(position), "score": score} for position, score in cluster.examples]
        described.append({"size": cluster.lost + 1, "keeper": entry(cluster.keeper), "examples": examples})
    return described


def check_losses(verdicts: Verdicts, max_loss: Mapping[str, float]) -> None:
    """Stop if any source loses more than it may."""
    complaints = []
    for source, limit in max_loss.items():
        indexes = [index for index, chunk in enumerate(verdicts.chunks) if chunk.source == source]
        documents = sum(verdicts.chunks[index].documents for index in indexes)
        lost = int(verdicts.losses[indexes].sum())
        if lost and lost / documents > limit:
            enough = math.ceil(100 * lost / documents) / 100
            complaints += [
                f"dedup would remove {lost:,} of the {documents:,} documents of source {source} "
                f"({lost / documents:.1%}), and max_loss is {limit:g}. Its largest clusters:",
                *_cluster_lines(verdicts, source),
                f"If these are duplicates, set sources.{source}.max_loss to {enough:g} "
                f"or more. If not, raise dedup.threshold, or set sources.{source}.exact to true.",
            ]
    if complaints:
        raise DataError("\n".join(map(one_line, complaints)))


def _cluster_lines(verdicts: Verdicts, source: str) -> Iterator[str]:
    clusters = verdicts.largest_clusters(_CLUSTERS_IN_AN_ERROR, source)
    excerpts = verdicts.excerpts(clusters)

    def show(position: int) -> str:
        chunk = verdicts.chunks[verdicts.chunk_of(position)]
        excerpt = " ".join(excerpts.get(position, "").split())[:_CHARS_IN_AN_ERROR]
        origin = f"{chunk.source}/{chunk.path}:{verdicts.row_of(position)}"
        return f'{origin} "{excerpt}"' if excerpt else origin

    for cluster in clusters:
        yield f"  {cluster.lost:,} like {show(cluster.keeper)}"
        for position, score in cluster.examples:
            yield f"    {score:.2f} {show(position)}"
