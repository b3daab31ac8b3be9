"""What a complete graph's release consists of: its files by path, and its manifest."""

import time
from collections import Counter
from dataclasses import asdict
from importlib import metadata
from typing import Any

from corpus_ops.engine import records
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.release import Manifest, release_id
from corpus_ops.errors import CorpusError
from corpus_ops.recipe import Recipe
from corpus_ops.sources import redact
from corpus_ops.stages.base import File

# Those whose version can change a byte of the output.
_LIBRARIES = ("corpus-ops", "ftfy", "numpy", "pyarrow", "tokenizers", "zstandard")


def describe(graph: Graph) -> tuple[Manifest, dict[str, File]]:
    plan = graph.plan
    audit = graph.require("provenance", 0)
    files = {f"provenance/{name}": file for name, file in audit.files.items()}
    files |= {f"tokenizer/{file.name}": file for role, file in plan.assets.items() if role != "punkt"}
    splits = {split: _split(graph, split, files) for split in plan.recipe.splits}
    files = dict(sorted(files.items()))
    settings = plan.recipe.preprocess
    manifest = {
        "format": records.FORMAT,
        "id": release_id({path: file.sha256 for path, file in files.items()}),
        "name": plan.name,
        "created": records.timestamp(time.time()),
        "documents": audit.counts.model_dump(),
        "splits": splits,
        "files": {path: {"size": file.size, "sha256": file.sha256} for path, file in files.items()},
        "tokenizer": settings and plan.tokenizer and {"name": settings.tokenizer, **asdict(plan.tokenizer)},
        "sources": {
            name: {**counts, **_pins(graph, name)} for name, counts in audit.facts["sources"].items()
        },
        "excluded": [
            {"file": chunk.name, "row": row or None, "reason": reason}
            for chunk in plan.chunks
            for row, reason in chunk.exclusions.items()
        ],
        "unread": [chunk.name for chunk in plan.chunks if chunk.skipped == "unread"],
        "datasets": _datasets(graph),
        "recipe": public_recipe(plan.recipe),
        "versions": {name: metadata.version(name) for name in _LIBRARIES},
    }
    return manifest, files


def public_recipe(recipe: Recipe) -> dict[str, Any]:
    content = recipe.model_dump(mode="json")
    for source in content["sources"].values():
        source["url_list"] = source["url_list"] and redact(source["url_list"])
        for key in ("url", "checksums"):
            source[key] = [redact(url) for url in source[key]]
    return content


def _split(graph: Graph, split: str, files: dict[str, File]) -> dict[str, Any]:
    """The split's entry in the manifest. Its files are added to `files`."""
    recipe, parts = graph.plan.recipe, graph.wiring.parts(split)
    documents = sum(receipt.counts.written for receipt in parts.values())
    entry: dict[str, Any] = {"documents": documents, "tokens": 0, "prefixes": [], "text": []}
    if recipe.preprocess:
        kind = "text_sentence" if recipe.preprocess.split_sentences else "text_document"
        tokens = [receipt.facts["tokens"] for receipt in parts.values()]
        if recipe.merge and parts:
            pairs = {f"{split}_{kind}": graph.require("merge", recipe.splits.index(split))}
            tokens = [sum(tokens)]
        else:
            pairs = {f"{split}_{number:05}_{kind}": receipt for number, receipt in parts.items()}
        files |= {
            f"{p}.{end}": receipt.files[f"tokens.{end}"]
            for p, receipt in pairs.items()
            for end in ("bin", "idx")
        }
        sequences = sum(receipt.facts["sequences"] for receipt in parts.values())
        entry |= {
            "tokens": sum(tokens),
            "prefixes": list(pairs),
            "prefix_tokens": tokens,
            "prefix_documents": [receipt.counts.written for receipt in pairs.values()],
            "sequences": sequences,
        }
        if recipe.preprocess.split_sentences:
            skips = [Counter(receipt.facts["sampler_skips"]) for receipt in parts.values()]
            entry["sampler_skips"] = {
                cause: sum(s[cause] for s in skips) for cause in ("long_sentence", "one_sentence")
            }
    if recipe.export:
        entry["text_documents"] = []
        for position, receipt in enumerate(graph.wiring.parts(split, "export").values(), 1):
            entry["text_documents"] += receipt.facts["documents"]
            for shard, file in enumerate(receipt.named("text")):
                if recipe.export.layout == "slimpajama":
                    name = f"chunk{position}/example_{'train' if split == 'train' else 'holdout'}_{shard}"
                else:
                    name = f"part-{len(entry['text']):06}"
                entry["text"].append(path := f"{split}/{name}.{recipe.export.format}")
                files[path] = file
        if sum(entry["text_documents"]) != documents:
            raise CorpusError(
                f"the text and the tokens of {split} differ in number. This is a fault in corpus-ops."
            )
    return entry


def _pins(graph: Graph, source: str) -> dict[str, Any]:
    plan, files = graph.plan, []
    for number, chunk in enumerate(plan.chunks):
        if chunk.source == source and not chunk.skipped:
            receipt = graph.require("decompress", number)
            file = {
                "path": chunk.file.path,
                "url": chunk.file.identity,
                "pin": chunk.file.pin,
                "size": chunk.file.size,
            }
            facts = {"sha256": receipt.facts["sha256"], "repaired": receipt.facts["repaired"]}
            files.append({**file, **facts, "rows": receipt.counts.read})
    return {"revision": plan.revisions.get(source), "files": files, "ignored": plan.ignored.get(source, [])}


def _datasets(graph: Graph) -> dict[str, dict[str, int]]:
    """P3's written rows per data set and split."""
    found: dict[str, Counter[str]] = {}
    for number, chunk in enumerate(graph.plan.chunks):
        if chunk.p3 and not chunk.skipped:
            if graph.plan.recipe.shuffle:
                rows = graph.require("scatter", number).facts["documents"]
            else:
                rows = {chunk.split: graph.require(graph.wiring.final, number).counts.written}
            found.setdefault(chunk.p3[1], Counter()).update(rows)
    return {dataset: dict(rows) for dataset, rows in sorted(found.items())}
