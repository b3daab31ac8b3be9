"""Export: a chunk's or a pile's text as evenly sized files."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import Docs
from corpus_ops.documents.feature import Feature, Zone
from corpus_ops.documents.groups import Grouping, count_valueless
from corpus_ops.documents.queries import DERIVED_COLUMNS, ChunkName, check_column, known_columns, stored
from corpus_ops.documents.sides import ORIGINS, ColumnKind
from corpus_ops.documents.source import keys_of
from corpus_ops.documents.table import storable
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import CHUNKS, Node, Same
from corpus_ops.engine.store.receipts import File
from corpus_ops.engine.store.records import Notice
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.notation import count_of
from corpus_ops.settings import Free, SettingError, Settings, Size, Strings, Text

# By suffix, the module that has the format's `renderer`, `extend`, `write` and `read`.
FORMATS = {"jsonl.zst": f"{__name__}.jsonl", "parquet": f"{__name__}.parquet"}


class ExportKeys(Settings):
    """The key of a source that the export reads."""

    meta: dict[str, Free] | None = None


class ExportParams(Params):
    format: str
    shard_size: int
    # The JSON that replaces a document's other fields: for a pile by chunk number, for a chunk just one.
    replacements: tuple[str | None, ...]
    names: tuple[str, ...] = ()  # for `origin`, the chunks' in the same order
    dtype: str | None = None  # for `input_ids`, that of the .bin
    has_labels: bool = False
    columns: tuple[tuple[str, ColumnKind], ...] = ()
    chunks: tuple[ChunkName, ...] = ()  # in the same order, if a column is derived from them


class Export(Feature):
    zone = Zone.OUTPUT
    writes_text = True

    format: Literal[*FORMATS] = "jsonl.zst"  # type: ignore[valid-type]
    shard_size: Size = 256_000_000
    layout: Literal["flat", "slimpajama"] = "flat"
    tokens: bool = False
    origin: bool = False
    columns: Strings = []
    by: Text | None = None

    def needs(self) -> Collection[str]:
        """The shuffle parts the documents by value. The sources are apart already."""
        return ("shuffle",) if self.by and self.by != "source" else ()

    def grouping(self) -> Grouping | None:
        if not self.by:
            return None
        by = None if self.by == "source" else self.by
        return Grouping(by, "export.by", frozenset(), "", is_interleaved=False)

    def wanted_columns(self) -> Collection[str]:
        return self.columns

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        self._check_by(pipeline, docs)
        columns = self._checked_columns(pipeline)
        if "labels" in columns and self.tokens and docs.tokens and docs.tokens.labels:
            raise SettingError("export.columns", "the export has labels of its own. Rename the column")
        has_derived = any(name in DERIVED_COLUMNS for name in columns)
        inputs = docs.inputs(stored(columns))
        ids = None
        if self.tokens:
            if not docs.tokens:
                raise SettingError(
                    "export.tokens", "it needs a tokenizer. Add `preprocess: {tokenizer: NAME}`"
                )
            ids = docs.tokens.ids
            inputs["ids"] = Same(docs.tokens.node, f"{ids.file}.bin")
            inputs["lengths"] = Same(docs.tokens.node, ORIGINS)
            if labels := docs.tokens.labels:
                inputs["labels"] = Same(docs.tokens.streams[labels], f"{labels.file}.bin")
        metas = {}
        for name, source in keys_of(pipeline.sources, ExportKeys).items():
            if source.meta is not None and pipeline.sources[name].turns:
                raise SettingError(
                    f"sources.{name}.meta", "it would replace the fields with the turns. Remove it"
                )
            if source.meta is not None:
                metas[name] = json.dumps({"meta": source.meta}, separators=(",", ":"))

        def params(graph: Graph, number: int) -> ExportParams:
            chunks = [graph.plan.chunks[number]] if docs.text.over is CHUNKS else graph.plan.chunks
            split = graph.cells(docs.text)[number].split
            derived_from = [ChunkName(chunk.source, chunk.file.path, split) for chunk in chunks]
            return ExportParams(
                format=self.format,
                shard_size=self.shard_size,
                replacements=tuple(metas.get(chunk.source) for chunk in chunks),
                names=tuple(storable(chunk.name) for chunk in chunks) if self.origin else (),
                dtype=ids.dtype(graph.plan) if ids else None,
                has_labels="labels" in inputs,
                columns=tuple(columns.items()),
                chunks=tuple(derived_from) if has_derived else (),
            )

        def pile_params(graph: Graph, number: int) -> ExportParams:
            """A pile's params name every chunk, so all piles of a split share one copy."""
            split = graph.cells(docs.text)[number].split
            return graph.once((params, split), lambda: params(graph, number), files_of=None)

        def size(graph: Graph, number: int) -> float:
            return docs.size(graph, number) * (0.73 if self.tokens else 0.33)

        node = Node(
            stage="export",
            version=4,
            over=docs.text.over,
            inputs=inputs,
            params=params if docs.text.over is CHUNKS else pile_params,
            run=f"{__name__}.work:export",
            size=size,
            libraries=("orjson", "pyarrow", "zstandard"),
            keys={
                "replacements": "sources.{}.meta",
                "names": "export.origin",
                "dtype": ("export.tokens",),
                "chunks": "export.columns",
            },
        )
        return replace(docs, exported=pipeline.add(node))

    def describe(self, pipeline: Assembly, graph: Graph, manifest: Manifest, files: dict[str, File]) -> None:
        node = graph.nodes["export"]
        cells = graph.cells(node)
        folders = _folder_names({cell.group for cell in cells})
        for split, entry in manifest["splits"].items():
            entry["text_documents"] = []
            if self.by:
                entry["text_folders"] = {}
            units: Counter[str] = Counter()  # by folder
            shards: Counter[str] = Counter()
            for number, receipt in pipeline.docs.published(graph, node, split).items():
                folder, value = split, cells[number].group
                if self.by:
                    folder = entry["text_folders"][value] = f"{split}/{folders[value]}"
                units[folder] += 1
                entry["text_documents"] += receipt.facts["documents"]
                for shard, file in enumerate(receipt.named("text")):
                    name = f"part-{shards[folder]:06}"
                    if self.layout == "slimpajama":
                        name = f"chunk{units[folder]}/example_{'train' if split == 'train' else 'holdout'}_{shard}"
                    path = f"{folder}/{name}.{self.format}"
                    entry["text"].append(path)
                    files[path] = file
                    shards[folder] += 1
        manifest["warnings"] += [notice.model_dump() for notice in self._valueless(pipeline.docs, graph)]

    def _checked_columns(self, pipeline: Assembly) -> dict[str, ColumnKind]:
        known, columns = known_columns(pipeline.unshuffled), {}
        for name in self.columns:
            if name in ("text", "input_ids") or (name == "meta" and self.format == "parquet"):
                raise SettingError("export.columns", f"the export has a {name} of its own. Rename the column")
            if name != "origin" or not self.origin:
                columns[name] = check_column(name, known, "export.columns")
        return columns

    def _check_by(self, pipeline: Assembly, docs: Docs) -> None:
        if not self.by:
            return
        group = docs.group
        assert group
        if group.by_setting != "export.by":
            # Document N is the same in the text and in the tokens, so both must be parted alike.
            if self.by != (group.by or "source"):
                raise SettingError(
                    "export.by",
                    f"the mix parts the documents by {group.by or 'source'}, and a release is parted in one way. "
                    f"Use the same here, or put {self.by} in export.columns",
                )
            return
        check_column(self.by, known_columns(pipeline.unshuffled), "export.by")
        if self.by in DERIVED_COLUMNS and self.by != "source":
            raise SettingError(
                "export.by", f"folders cannot be by {self.by}. Use source, or a column such as language"
            )

    def _valueless(self, docs: Docs, graph: Graph) -> list[Notice]:
        group, notices = docs.group, []
        if group and group.by_setting == "export.by" and group.parted_by:
            for source, count in count_valueless(group.parted_by, graph).items():
                documents = count_of(count, "document")
                message = f"export.by: {source} has {documents} without {self.by}, in the folder {source}."
                notices.append(Notice(kind="export_no_value", source=source, message=message))
        return notices


def _folder_names(values: Collection[str]) -> dict[str, str]:
    """A value may be any text. Names that would be alike, even on a disk that ignores case, get a hash."""
    plain = {}
    for value in values:
        # Readers of Parquet pass over a folder that starts with a dot or an underscore.
        name = re.sub(r"[^\w.-]+", "_", value).strip("._")
        plain[value] = name.encode()[:100].decode(errors="ignore")
    uses = Counter(name.casefold() for name in plain.values())
    names = {}
    for value, name in plain.items():
        if not name or uses[name.casefold()] > 1:
            name = f"{name}_{hashlib.sha256(value.encode()).hexdigest()[:8]}".lstrip("_")
        names[value] = name
    return names
