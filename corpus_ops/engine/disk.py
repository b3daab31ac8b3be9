"""How much disk the work will take, so that too little is refused before it is filled.

The ratios are typical of English text and code, and err a little low: a build that would have fitted
must not be refused, while one that runs out later loses only the unit in flight.
"""

import shutil
from pathlib import Path

from corpus_ops.engine.graph import Graph, Job, Unit
from corpus_ops.engine.store import LocalStore, Store
from corpus_ops.errors import CorpusError
from corpus_ops.notation import show_size

_PACKED = (".zst", ".zstd", ".gz", ".bz2", ".xz", ".zip", ".parquet")
_TEXT_PER_PACKED_BYTE = 3.0
# Bytes written for a byte of text. Tokens take twice as much as int32.
_PER_TEXT_BYTE = {
    **dict.fromkeys(("decompress", "clean", "scatter", "gather", "preprocess", "merge"), 0.45),
    "export": 0.3,
    "sign": 0.1,
}
_SPARE = 16_000_000


def text_size(graph: Graph, number: int) -> float:
    """A chunk's text, measured if it has been read, else guessed from the file."""
    if receipt := graph.receipt(Unit("decompress", number)):
        return float(receipt.facts["text_bytes"])
    file = graph.plan.chunks[number].file
    return (file.size or 0) * (_TEXT_PER_PACKED_BYTE if file.path.lower().endswith(_PACKED) else 1)


def output_size(graph: Graph, stage: str, text: float) -> float:
    tokenizer = graph.plan.tokenizer
    wide = stage in ("preprocess", "merge") and tokenizer and tokenizer.dtype == "int32"
    return text * _PER_TEXT_BYTE.get(stage, 0) * (2 if wide else 1)


def input_size(graph: Graph, unit: Unit, job: Job) -> int:
    if unit.stage in ("download", "decompress"):
        return graph.plan.chunks[unit.number].file.size or 0
    size = sum(
        file.size for role, files in job.inputs.items() if role not in graph.plan.assets for file in files
    )
    return size // graph.wiring.piles[unit.number].of if unit.stage == "gather" else size


def free_space(store: Store) -> int:
    """On the store's disk; for a bucket, on this machine's scratch disk."""
    return shutil.disk_usage(next(filter(Path.exists, (store.scratch, *store.scratch.parents)))).free


def check_unit(graph: Graph, unit: Unit, job: Job) -> None:
    size = input_size(graph, unit, job)
    if unit.stage == "download":
        partial = graph.store.scratch / "partial" / job.key
        needed = size - sum(path.stat().st_size for path in partial.parent.glob(partial.name))
    elif not isinstance(graph.store, LocalStore):
        needed = size if unit.stage == "decompress" and job.files else 0
    elif receipt := graph.receipt(unit):
        needed = sum(file.size for file in receipt.files.values())
    elif unit.stage == "decompress":
        needed = int(output_size(graph, unit.stage, text_size(graph, unit.number)))
    elif "docs" in job.inputs:
        needed = int(output_size(graph, unit.stage, size / _PER_TEXT_BYTE["decompress"]))
    else:
        needed = size if unit.stage == "merge" else 0
    require(graph.store, needed)


def require(store: Store, needed: int) -> None:
    if needed + _SPARE > (free := free_space(store)):
        place = store.root if isinstance(store, LocalStore) else f"{store.scratch} (CORPUS_OPS_SCRATCH)"
        raise CorpusError(
            f"not enough disk: this needs about {show_size(needed + _SPARE)}, and {place} has {show_size(free)} free. "
            "Free some space with `corpus-ops gc`, keep less (`keep: []`), or use a larger disk."
        )
