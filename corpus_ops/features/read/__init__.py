"""Reading: the stage `download` fetches a remote file, and `decompress` cuts any file into shards of documents.

The shards are of even size, so `decompress` is also what reshards a corpus.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import Field

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import EMPTY, STORED_PER_BYTE, TEXT, Docs
from corpus_ops.documents.feature import FirstFeature, Quoting
from corpus_ops.documents.planning import Planning
from corpus_ops.documents.references import REFERENCE, REFERENCES
from corpus_ops.documents.source import keys_of
from corpus_ops.engine.chunks import Chunk
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.nodes import CHUNKS, Bulky, Link, Node, Same
from corpus_ops.engine.space import disk
from corpus_ops.errors import DataError
from corpus_ops.features.read import crawl_columns, releases
from corpus_ops.features.read.download import DOWNLOAD
from corpus_ops.features.read.keys import ReadKeys
from corpus_ops.features.read.releases.nodes import inheriting
from corpus_ops.formats.turns import Turns
from corpus_ops.notation import count_of
from corpus_ops.settings import SettingError, Share, Size
from corpus_ops.sources import SourceFile

_TEXT_PER_COMPRESSED_BYTE = 3.0
# By the ending of a file's name, roughly the bytes of text that one of its bytes gives.
_TEXT_PER_BYTE = {
    (".warc",): 0.02,  # A page is mostly markup.
    (".warc.gz",): 0.1,
    (".zst", ".zstd", ".gz", ".bz2", ".xz", ".zip", ".parquet"): _TEXT_PER_COMPRESSED_BYTE,
}


class DecompressParams(Params):
    source: str
    path: str
    version: tuple[str, str] | None  # a local file's place and pin; a remote file is the input `data`
    file: SourceFile = Field(exclude=True)
    text: str
    encoding: str
    kind: str
    meta: dict[str, str] = {}
    shard_size: int
    # This limit shapes no byte, so raising it for one file must not read the others again. See `check_full`.
    max_bad_rows: float = Field(exclude=True)
    max_row_size: int
    template: str | None = None
    turns: Turns | None = None
    records: str | None = None
    separator: str | None = None
    quoted: bool | None = None
    extract: str = "resiliparse"
    # A sound file reads the same whatever is allowed, so this is in no key either. See `check`.
    allow: tuple[str, ...] = Field(default=(), exclude=True)
    rows: int | None = None
    may_quote: bool = True  # whether the mask and the log may quote a bad row
    # Shards count in later keys by their content, so this changes no key.
    compress: bool = Field(default=True, exclude=True)

    @property
    def name(self) -> str:
        return f"{self.source}/{self.path}"

    def setting(self, key: str) -> str:
        """The recipe's full key for one of these params."""
        return f"decompress.{key}" if key.startswith("max_") else f"sources.{self.source}.{key}"


class ReferenceParams(DecompressParams):
    """Every month's recipe may give a reference another name, and must not have to read it again."""

    source: str = Field(exclude=True)
    path: str = Field(exclude=True)


class Decompress(FirstFeature):
    shard_size: Size = 256_000_000
    max_bad_rows: Share = 0.001
    max_row_size: Size = 1_000_000_000

    def start(self, pipeline: Assembly) -> Docs:
        sources = keys_of(pipeline.sources, ReadKeys)
        may_quote = pipeline.quoting > Quoting.NOTHING

        def params(graph: Graph, number: int) -> DecompressParams:
            chunk = graph.plan.chunks[number]
            return self._params(chunk, sources[chunk.source], may_quote, _is_compressed(graph))

        data: list[Link] = []
        if any(source.is_remote for source in sources.values()):
            data.append(Same(pipeline.add(DOWNLOAD), "data"))
        reasons = {"bad_row": "it could not be read", **EMPTY}
        splits: dict[str, None] = {}
        for source in sources.values():
            reasons.update(source.rules.reasons)
            splits.update(dict.fromkeys(source.splits))

        node = Node(
            stage="decompress",
            version=3,
            over=CHUNKS,
            inputs={"data": data},
            params=params,
            run=f"{__name__}.work:decompress",
            bulky=Bulky(TEXT, "decompress"),
            size=_stored_size,
            reasons=reasons,
            libraries=("orjson", "pyarrow", "zstandard"),
            keys={
                "may_quote": "exclude",
                "meta": (),
                "turns": ("sources.{}.messages", "sources.{}.prompt", "sources.{}.loss"),
            },
        )
        pipeline.add(node)
        docs = Docs(as_read=node, as_cleaned=node, text=node, size=_text_size, splits=tuple(splits))
        if pipeline.pins is None or pipeline.pins.get(crawl_columns.PIN):
            docs = docs.with_columns(node, crawl_columns.KINDS)
        return _with_releases(pipeline, docs.with_columns(node, {"bytes": "integer"}), sources)

    def pin_chunks(self, planning: Planning, chunks: Sequence[Chunk]) -> None:
        if any(crawl_columns.is_crawl(chunk.file.path) for chunk in chunks):
            planning.pins[crawl_columns.PIN] = True

    def check(self, pipeline: Assembly, graph: Graph) -> None:
        """A cut or empty file may have been read while its source allowed that, or by another recipe."""
        sources = keys_of(pipeline.sources, ReadKeys)
        for unit in graph.units("decompress") or ():
            receipt = graph.receipt(unit)
            if not receipt:
                continue
            chunk = graph.plan.chunks[unit.number]
            for fault in receipt.facts.get("allowed", ()):
                if fault not in sources[chunk.source].allow:
                    what = "is cut short" if fault == "cut" else "is empty, or has an empty member"
                    raise DataError(
                        f"{chunk.name} {what}. Replace it, leave it out, or add {fault} to "
                        f"sources.{chunk.source}.allow."
                    )

    def check_full(self, pipeline: Assembly, graph: Graph) -> None:
        """A file may have been read while `max_bad_rows` was higher than it is now."""
        if not graph.is_complete("decompress"):
            return
        for number, receipt in graph.receipts(graph.nodes["decompress"]).items():
            bad = receipt.counts.dropped.get("bad_row", 0)
            if bad and receipt.facts["bad_share"] > self.max_bad_rows:
                raise DataError(
                    f"{graph.plan.chunks[number].name} has {count_of(bad, 'bad row')} in "
                    f"{receipt.counts.read:,}, more than the share of {self.max_bad_rows:g} that is allowed. "
                    "Fix the file, or raise decompress.max_bad_rows to set such rows aside."
                )

    def contents(self, graph: Graph) -> Mapping[str, Sequence[str]]:
        """A recipe that reads the latest release of another stays the same when that release changes."""
        pinned = graph.plan.pins.get(releases.PIN, {})
        return {f"sources.{name}.release": [release["id"]] for name, release in pinned.items()}

    def _params(self, chunk: Chunk, source: ReadKeys, may_quote: bool, compress: bool) -> DecompressParams:
        version: tuple[str, str] | None = (chunk.file.identity, chunk.file.pin)
        if source.release:
            # The pin is the file's digest, so the next release need not read the same file again.
            version = ("release", chunk.file.pin)
        elif chunk.is_fetched:
            version = None
        kind = ReferenceParams if source.reference else DecompressParams
        return kind(
            source=chunk.source,
            path=chunk.file.path,
            version=version,
            file=chunk.file,
            text=source.text,
            encoding=source.encoding,
            kind=source.kind_in_use,
            meta=source.rules.meta_of(chunk.file.path),
            shard_size=self.shard_size,
            max_bad_rows=self.max_bad_rows,
            max_row_size=self.max_row_size,
            template=source.template,
            turns=None if source.release else source.turns,  # A release has the text already.
            records=source.records,
            separator=source.separator,
            quoted=source.quoted,
            extract=source.extract,
            allow=tuple(sorted(set(source.allow))),
            rows=chunk.rows,
            may_quote=may_quote or source.reference,
            compress=compress,
        )


def _with_releases(pipeline: Assembly, docs: Docs, sources: Mapping[str, ReadKeys]) -> Docs:
    """With the columns of the releases that are read, and with the references."""
    read, references = {}, {}
    for name, source in sources.items():
        if source.reference:
            references[name] = source.pinned_release
        elif source.release:
            read[name] = source.pinned_release
    if read:
        docs, nodes = inheriting(docs, read)
        for node in nodes:
            pipeline.add(node)
    if not references:
        return docs

    setting = f"sources.{next(iter(references))}.reference"
    if len(references) == len(sources):
        raise SettingError(setting, "every source is a reference, so nothing would be written. Add a source")
    if not {"dedup", "dedup_lines"} & pipeline.features.keys():
        raise SettingError(setting, "nothing is compared with it. Add `dedup: {}`")
    reader = replace(
        docs.as_read,
        stage=f"read_{REFERENCE}",
        over=REFERENCES,
        inputs={},
        bulky=Bulky(TEXT, keep=""),
        size=lambda graph, number: STORED_PER_BYTE * _references_share(graph, number),
        reasons={},
    )
    reference = Docs(as_read=reader, as_cleaned=reader, text=reader, size=_references_share, splits=())
    reference = reference.with_columns(reader, {"bytes": "integer"})
    reference, _ = inheriting(reference, references, f"_{REFERENCE}")
    return replace(docs, reference=reference)


def _references_share(graph: Graph, number: int) -> float:
    """A stage's size is summed over the chunks that are read, so each bears an equal share of the references."""

    def share() -> float:
        chunks = graph.plan.chunks
        size = sum(chunk.file.size or 0 for chunk in chunks if chunk.skipped == REFERENCE)
        return size * _TEXT_PER_COMPRESSED_BYTE / sum(not chunk.skipped for chunk in chunks)

    return graph.once(_references_share, share, files_of=None)


def _is_compressed(graph: Graph) -> bool:
    """Compressing and decompressing are a fifth of the work of tokenizing a file, so they must save lasting space."""
    return not disk.is_short_lived(graph, "decompress")


def _stored_size(graph: Graph, number: int) -> float:
    share = STORED_PER_BYTE if _is_compressed(graph) else 1
    return share * _text_size(graph, number)


def _text_size(graph: Graph, number: int) -> float:
    """Measured if the chunk has been read, else guessed from its file."""
    if receipt := graph.receipt(Unit("decompress", number)):
        return float(receipt.facts["text_bytes"])
    chunk = graph.plan.chunks[number]
    if chunk.rows:
        return 0
    for endings, ratio in _TEXT_PER_BYTE.items():
        if chunk.file.path.lower().endswith(endings):
            return graph.plan.size_of(number) * ratio
    return graph.plan.size_of(number)
