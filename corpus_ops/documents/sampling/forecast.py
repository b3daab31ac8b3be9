"""What a sample says of the full build: its documents, tokens, disk and CPU time."""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import AS_READ, VERSIONS
from corpus_ops.documents.sampling import PIN, chunk_scales
from corpus_ops.documents.sampling.margins import is_read_whole, relative_margin
from corpus_ops.engine.forecast import peak_disk
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import CHUNKS, Node
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.notation import show_duration, show_size


class _Estimate(NamedTuple):
    total: float
    margin: float | None  # as a share of the total


class _Scales:
    """How many times larger each part of the full build is than that part of the sample."""

    def __init__(self, pipeline: Assembly, graph: Graph) -> None:
        self._graph, self._docs = graph, pipeline.docs
        self._by_chunk = chunk_scales(graph, pipeline.docs.as_read)
        self.is_whole = all(is_read_whole(scale) for scale in self._by_chunk.values())
        self._by_features: dict[tuple[str, str], float] = {}
        for feature in pipeline.features.values():
            self._by_features.update(feature.sample_scales(pipeline, graph))

        in_sample, in_full = 0, 0.0
        for number, receipt in graph.receipts(pipeline.docs.as_read).items():
            in_sample += receipt.facts["text_bytes"]
            in_full += receipt.facts["text_bytes"] * self._by_chunk[number]
        self._overall = in_full / (in_sample or 1)

    def of_unit(self, node: Node, number: int) -> float:
        if node.over is CHUNKS:
            return self._by_chunk[number]
        split = self._graph.cells(node)[number].split
        return self._by_features.get((node.stage, split), self._overall)

    def of_output(self, measure: str) -> _Estimate:
        """The full build's `documents`, or its `size` in tokens or bytes."""
        by_file = self._graph.require(self._graph.pipeline.audit).facts["by_file"]
        fixed, by_chunk = 0.0, dict.fromkeys(self._by_chunk, 0.0)
        for split, written in by_file.items():
            if scale := self._by_features.get((self._docs.outputs[-1].stage, split)):
                fixed += scale * sum(written[measure])
                continue
            for number, scale in self._by_chunk.items():
                by_chunk[number] += scale * written[measure][number]
        return self._estimate(by_chunk, fixed)

    def of_input(self) -> _Estimate:
        """The bytes of text that the full build reads."""
        receipts = self._graph.receipts(self._docs.as_read)
        return self._estimate(
            {number: scale * receipts[number].facts["text_bytes"] for number, scale in self._by_chunk.items()}
        )

    def _estimate(self, by_chunk: dict[int, float], fixed: float = 0) -> _Estimate:
        varying = sum(by_chunk.values())
        margin = relative_margin(self._graph.plan, by_chunk, self._by_chunk)
        if margin is not None and fixed:
            margin *= varying / (varying + fixed)
        return _Estimate(varying + fixed, margin)


def full_build(pipeline: Assembly, graph: Graph, manifest: Manifest) -> dict[str, Any]:
    """Each file's figures, scaled to the bytes that it stands for. `margins` is None if they cannot be told."""
    scales = _Scales(pipeline, graph)
    documents, size = scales.of_output("documents"), scales.of_output("size")

    files = sum(source["files"] for source in graph.plan.pins[PIN].values())
    sizes, seconds = {}, 0.0
    for stage in pipeline.stages:
        node = pipeline.nodes[stage]
        sizes[stage] = [_disk(node, graph, scales) / files] * files
        seconds += _cpu_seconds(node, graph, scales)
    disk = peak_disk(graph, sizes)

    margins = None
    read = scales.of_input()
    if documents.margin is not None and size.margin is not None and read.margin is not None:
        # Some stages follow what is read and others what is written, so the wider margin serves for all.
        of_work = max(read.margin, size.margin)
        margins = {
            "documents": round(documents.total * documents.margin),
            "tokens": round(size.total * size.margin) if manifest["tokenizer"] else None,
            "disk": round(disk * of_work),
            "cpu_seconds": round(seconds * of_work),
        }
    return {
        "documents": round(documents.total),
        "tokens": round(size.total) if manifest["tokenizer"] else None,
        "disk": round(disk),
        "cpu_seconds": round(seconds),
        "margins": margins,
        "is_whole": scales.is_whole,
    }


def _disk(node: Node, graph: Graph, scales: _Scales) -> float:
    if node.fetches:
        return float(sum(source["size"] for source in graph.plan.pins[PIN].values() if source["remote"]))
    size = 0.0
    for number, receipt in graph.receipts(node).items():
        # Only a sample writes these two copies of its texts.
        files = [file for name, file in receipt.files.items() if name not in (AS_READ, VERSIONS)]
        size += scales.of_unit(node, number) * sum(file.size for file in files)
    return size


def _cpu_seconds(node: Node, graph: Graph, scales: _Scales) -> float:
    """It takes each source's median document, since the first unit of each process also warms its caches."""
    # By source: a unit's seconds for a document, and the documents that it stands for.
    paces = defaultdict(list)
    for number, receipt in graph.receipts(node).items():
        source = graph.plan.chunks[number].source if node.over is CHUNKS else ""
        read = receipt.counts.read or 1
        paces[source].append(
            (receipt.facts.get("busy_seconds", 0) / read, scales.of_unit(node, number) * read)
        )

    seconds = 0.0
    for own in paces.values():
        own.sort()
        ends = list(itertools.accumulate(documents for _, documents in own))
        median, _ = own[bisect_left(ends, ends[-1] / 2)]
        seconds += median * ends[-1]
    return seconds


def describe_full_build(forecast: dict[str, Any], deduplicates: bool) -> list[str]:
    margins = forecast["margins"]

    def with_margin(name: str, show: Callable[[int], str]) -> str:
        if margins and margins[name] and margins[name] >= forecast[name]:
            return f"{show(forecast[name])} (up to {show(forecast[name] + margins[name])})"
        if margins and margins[name]:
            return f"{show(forecast[name])} ± {show(margins[name])}"
        return show(forecast[name])

    amount = f"{with_margin('documents', '{:,}'.format)} documents"
    if forecast["tokens"] is not None:
        amount += f", {with_margin('tokens', '{:,}'.format)} tokens"
    disk, time = with_margin("disk", show_size), with_margin("cpu_seconds", show_duration)
    lines = [
        "Forecast for the full build, from the first rows of a few files:",
        f"  about {amount}",
        f"  about {disk} of disk, and {time} of CPU time",
    ]
    if margins is None:
        lines.append(
            "  There is no margin: it comes from the spread between files, and a source gave only one file."
        )
    elif any(margins.values()):
        lines.append("  The margins are for 95%, from the spread between the files that were read.")
    if not forecast["is_whole"]:
        lines.append(
            "  The forecast cannot allow for later rows that differ from a file's first, or for a few odd files."
        )
    if deduplicates:
        lines.append("  A sample underestimates duplicates, and the forecast does not allow for that.")
    return lines
