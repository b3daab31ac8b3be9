"""The tables that benchmarks.dedup makes of its measurements."""

from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.harness import table
from corpus_ops.features.dedup import match
from corpus_ops.features.dedup.buckets import MEMBER

BUDGET = 250_000_000

# RedPajama-1T, by the constants in SlimPajama's scripts.
_DOCUMENTS = 931_361_530
_KEPT_BYTES = 2567.1e9
_BYTES = _KEPT_BYTES / (1 - 0.5016)
_STAGES = ("decompress", "sign", "match", "resolve", "scatter", "gather", "export")


class StageCost(NamedTuple):
    units: int
    cpu: float
    memory: int
    disk: int


@dataclass(frozen=True)
class Run:
    documents: int
    removed: int
    size: int  # bytes of text
    cpu: float
    wall: float
    stages: dict[str, StageCost]


class Peers(NamedTuple):
    """The rates are bytes of text per CPU-second."""

    words: float  # datatrove's signatures
    chars: float  # datasketch's signatures
    pipeline: float  # datatrove's whole run
    removed: float  # documents, in that run


@dataclass(frozen=True)
class Figures:
    rates: dict[str, float]  # bytes of text per CPU-second
    pipeline: Run
    peers: Peers
    small: Run
    large: Run


def tables(figures: Figures) -> str:
    return f"{_beside_peers(figures)}\n\n{_at_scale(figures.small, figures.large)}"


def _beside_peers(figures: Figures) -> str:
    rates, peers, pipeline = figures.rates, figures.peers, figures.pipeline
    rows = []
    for what, ours, peer, theirs in (
        ("A whole run", pipeline.size / pipeline.cpu, "datatrove", peers.pipeline),
        ("Word signatures", rates["words"], "datatrove", peers.words),
        ("Character signatures", rates["chars"], "datasketch", peers.chars),
        ("`normalize: ftfy`", rates["fix_text"], "ftfy", rates["ftfy"]),
    ):
        rows.append([what, f"{ours / 1e6:.1f}", peer, f"{theirs / 1e6:.2g}", f"{ours / theirs:.0f}"])
    return (
        f"{table(['MB per CPU-second', 'corpus-ops', 'Peer', 'Its speed', 'Ratio'], rows)}\n\n"
        f"Of the whole run's {pipeline.documents:,} documents, corpus-ops removed {pipeline.removed:,} "
        f"and datatrove {peers.removed:,}."
    )


def _at_scale(small: Run, large: Run) -> str:
    costs = [large.stages[name] for name in _STAGES]
    rows = [
        ["CPU, s", *(f"{cost.cpu:.1f}" for cost in costs)],
        ["Largest unit, MB", *(f"{cost.memory / 1e6:.0f}" for cost in costs)],
    ]
    head = [f"{large.documents:,} documents, {large.size / 1e6:,.0f} MB", *_STAGES]
    growth = (large.cpu / large.documents) / (small.cpu / small.documents)
    return (
        f"{table(head, rows)}\n\n"
        f"The command takes {large.cpu:.0f} s of CPU, and removes {large.removed / large.documents:.2%}. "
        f"Beside a run on {small.documents:,} documents, each takes {growth:.2f} times the CPU."
    )


def estimate(figures: Figures) -> str:
    """The large run, scaled by bytes or by documents, whichever a stage's work follows."""
    run, rates = figures.large, figures.rates
    by_bytes, by_documents = _BYTES / run.size, _DOCUMENTS / run.documents
    by_kept = _KEPT_BYTES / (run.size * (1 - run.removed / run.documents))
    partitions = match.partitions(0.8, False, _DOCUMENTS)
    stages = run.stages
    # Character shingles take the place of the words that this run signed.
    signing = stages["sign"].cpu * by_bytes + _BYTES / rates["chars"] - _BYTES / rates["words"]
    rows = [
        ("decompress", stages["decompress"].cpu * by_bytes, stages["decompress"].disk * by_bytes),
        (
            "clean",
            _BYTES / rates["fix_text"] + stages["decompress"].cpu * by_bytes,
            stages["decompress"].disk * by_bytes,
        ),
        ("sign", signing, stages["sign"].disk * by_documents),
        (
            "match",
            stages["match"].cpu / stages["match"].units * partitions * by_documents,
            stages["match"].disk * by_documents,
        ),
        ("resolve", stages["resolve"].cpu * by_documents, stages["resolve"].disk * by_documents),
        ("scatter", stages["scatter"].cpu * by_bytes, stages["scatter"].disk * by_kept),
        *((name, stages[name].cpu * by_kept, stages[name].disk * by_kept) for name in ("gather", "export")),
    ]
    hours, disk = sum(row[1] for row in rows) / 3600, sum(row[2] for row in rows)
    return (
        f"Dedup, shuffle and export take {hours:,.0f} CPU-hours, of which signing takes {signing / 3600:,.0f}, "
        f"and write {disk / 1e12:.1f} TB, not all at once.\n"
        f"Each of the {partitions} partitions needs up to {MEMBER.itemsize * _DOCUMENTS / 1e9:.0f} GB of "
        "scratch disk, if every document\nshares a bucket, and room for its links."
    )
