"""Each unit's parameters and inputs, from the plan and earlier receipts. They are all that its key hashes.

The graph asks for a `spec` only once the receipts that `follows` and `gathers` name exist.
"""

import functools
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from corpus_ops.engine.plan import Plan
from corpus_ops.engine.records import Receipt
from corpus_ops.engine.wiring import Wiring
from corpus_ops.recipe import Clean, Export, Preprocess
from corpus_ops.stages import (
    clean,
    decompress,
    dedup,
    download,
    export,
    merge,
    preprocess,
    provenance,
    shuffle,
)
from corpus_ops.stages.base import File, Params, Stage

_ALL: tuple[Stage[Any], ...] = (
    download.DOWNLOAD,
    decompress.DECOMPRESS,
    clean.CLEAN,
    dedup.SIGN,
    dedup.MATCH,
    dedup.RESOLVE,
    shuffle.SCATTER,
    shuffle.GATHER,
    export.EXPORT,
    preprocess.PREPROCESS,
    merge.MERGE,
    provenance.PROVENANCE,
)
STAGES = {stage.name: stage for stage in _ALL}

Inputs = Mapping[str, Sequence[File]]
Spec = tuple[Params, Inputs]


class Specs(Wiring):
    def __init__(self, plan: Plan, receipt: Callable[[str, int], Receipt]) -> None:
        super().__init__(plan, receipt)
        self._shared: dict[object, Any] = {}

    def spec(self, stage: str, number: int) -> Spec:
        """From the method that is named after the stage."""
        spec: Spec = getattr(self, f"_{stage}")(number)
        return spec

    def forget_files(self) -> None:
        self._shared = {}

    def _once(self, name: object, compute: Callable[[], Any]) -> Any:
        """For lists over all chunks, which thousands of units may share."""
        shared = self._shared
        if name not in shared:
            shared[name] = compute()
        return shared[name]

    def _download(self, number: int) -> Spec:
        file = self.plan.chunks[number].file
        return download.DownloadParams(identity=file.identity, pin=file.pin, file=file), {}

    def _decompress(self, number: int) -> Spec:
        chunk = self.plan.chunks[number]
        source = self.recipe.sources[chunk.source]
        params = decompress.DecompressParams(
            source=chunk.source,
            path=chunk.file.path,
            version=None if chunk.file.remote else (chunk.file.identity, chunk.file.pin),
            file=chunk.file,
            text=source.text,
            encoding=source.encoding,
            p3=chunk.p3,
            **self.recipe.decompress.model_dump(),
        )
        return params, {"data": self._receipt("download", number).named("data") if chunk.file.remote else []}

    def _clean(self, number: int) -> Spec:
        chunk, settings = self.plan.chunks[number], self.recipe.clean or Clean()
        own = self.recipe.sources[chunk.source].min_chars
        params = clean.CleanParams(
            name=chunk.name,
            normalize=settings.normalize,
            min_chars=settings.min_chars if own is None else own,
            filters=self.plan.filters,
        )
        listed = [chunk.drop_list] if chunk.drop_list else []
        return params, {"docs": self._receipt("decompress", number).named("docs"), "drop_list": listed}

    def _sign(self, number: int) -> Spec:
        params = dedup.SignParams(
            shingle=self._dedup.shingle, ngram=self._dedup.ngram, exact=self._exact(number)
        )
        return params, {"docs": self._receipt(self.text, number).named("docs")}

    def _signatures(self) -> Inputs:
        receipts = [self._receipt("sign", number) for number in self.read]
        return {name: [receipt.files[name] for receipt in receipts] for name in receipts[0].files}

    def _match(self, number: int) -> Spec:
        params = dedup.MatchParams(
            threshold=self._dedup.threshold,
            partition=number,
            partitions=self._partitions,
            documents=tuple(chunk.documents for chunk in self._signed),
            exact=tuple(chunk.exact for chunk in self._signed),
        )
        return params, self._once("signatures", self._signatures)

    def _resolve(self, _: int) -> Spec:
        sources = self.recipe.sources.items()
        limits = {name: self._dedup.max_loss if s.max_loss is None else s.max_loss for name, s in sources}
        params = dedup.ResolveParams(threshold=self._dedup.threshold, chunks=self._signed, max_loss=limits)
        matches = [file for n in range(self._partitions) for file in self._receipt("match", n).files.values()]
        return params, {**self._signatures(), "matches": matches}

    def _surviving(self, stage: str, number: int) -> tuple[tuple[int, ...], Inputs]:
        """The excluded rows and the inputs of a stage that reads documents after dedup."""
        if self.unit_of(stage) == "pile":
            return (), {"docs": self._receipt("gather", number).named("docs")}
        duplicates = self._receipt("resolve", 0).optional(f"drop-{number}") if self.recipe.dedup else []
        inputs = {"docs": self._receipt(self.text, number).named("docs"), "duplicates": duplicates}
        return tuple(sorted(self.plan.chunks[number].exclusions)), inputs

    @functools.cached_property
    def _train_rows(self) -> Counter[tuple[str, str]]:
        rows: Counter[tuple[str, str]] = Counter()
        for number in self.read:
            if (chunk := self.plan.chunks[number]).p3 and chunk.split == "train":
                rows[chunk.source, chunk.p3[1]] += self._receipt(self.text, number).counts.written
        return rows

    def _scatter(self, number: int) -> Spec:
        chunk = self.plan.chunks[number]
        source = self.recipe.sources[chunk.source]
        weight = source.weight
        if source.cap and chunk.p3 and chunk.split == "train":
            weight *= source.cap / max(source.cap, self._train_rows[chunk.source, chunk.p3[1]])
        excluded, inputs = self._surviving("scatter", number)
        params = shuffle.ScatterParams(
            excluded=excluded,
            source=chunk.source,
            path=chunk.file.path,
            split=chunk.split,
            seed=self._shuffle.seed,
            weight=weight,
            holdout=tuple(sorted(self._shuffle.holdout.items())) if chunk.split == "train" else (),
        )
        return params, inputs

    def _gather(self, number: int) -> Spec:
        pile = self.piles[number]

        def scattered() -> tuple[tuple[int, ...], Inputs]:
            files = {n: self._receipt("scatter", n).files for n in self.read}
            chunks = tuple(n for n in self.read if f"docs-{pile.split}" in files[n])
            return chunks, {
                role: [files[n][f"{role}-{pile.split}"] for n in chunks] for role in ("docs", "index")
            }

        chunks, inputs = self._once(("scattered", pile.split), scattered)
        return shuffle.GatherParams(pile=pile.position, piles=pile.of, chunks=chunks), inputs

    @functools.cached_property
    def _replacements(self) -> tuple[str | None, ...]:
        metas = (self.recipe.sources[chunk.source].meta for chunk in self.plan.chunks)
        return tuple(
            None if meta is None else json.dumps({"meta": meta}, separators=(",", ":")) for meta in metas
        )

    def _export(self, number: int) -> Spec:
        settings = self.recipe.export or Export()
        excluded, inputs = self._surviving("export", number)
        params = export.ExportParams(
            excluded=excluded,
            format=settings.format,
            shard_size=settings.shard_size,
            replacements=self._replacements if self.recipe.shuffle else (self._replacements[number],),
        )
        return params, inputs

    def _preprocess(self, number: int) -> Spec:
        settings: Preprocess | None = self.recipe.preprocess
        assert settings and self.plan.tokenizer
        excluded, inputs = self._surviving("preprocess", number)
        params = preprocess.PreprocessParams(
            excluded=excluded,
            tokenizer=self.plan.tokenizer,
            append_eod=settings.ends_with_eod,
            prepend_bos=settings.prepend_bos,
            keep_empty=self.recipe.export is not None,
        )
        return params, {**inputs, **{role: [file] for role, file in self.plan.assets.items()}}

    def _merge(self, number: int) -> Spec:
        parts = self.parts(self.recipe.splits[number]).values()
        inputs = {kind: [part.files[f"tokens.{kind}"] for part in parts] for kind in ("bin", "idx")}
        return merge.MergeParams(documents=sum(part.counts.written for part in parts)), inputs

    def _provenance(self, _: int) -> Spec:
        def side(of: str, stage: str, number: int) -> provenance.Side:
            return provenance.Side(of=of, chunk=number if self.unit_of(stage) == "chunk" else None)

        origins = [
            (side(split, self.final, number), receipt.files["origins"])
            for split in self.recipe.splits
            for number, receipt in self.parts(split).items()
        ]
        drops = [
            (side("shuffle" if stage == "scatter" else stage, stage, number), file)
            for stage in ("decompress", "clean", "scatter", self.final)
            for number in (self.numbers(stage) if stage in self.stages else ())
            for file in self._receipt(stage, number).optional("drops")
        ]
        bad = [(n, file) for n in self.read for file in self._receipt("decompress", n).optional("bad_rows")]
        resolved = [self._receipt("resolve", 0)] if self.recipe.dedup else []
        params = provenance.ProvenanceParams(
            files=tuple(map(self._file_entry, range(len(self.plan.chunks)))),
            splits=tuple(self.recipe.splits),
            origins=tuple(owner for owner, _ in origins),
            drops=tuple(owner for owner, _ in drops),
            bad_rows=tuple(number for number, _ in bad),
        )
        return params, {
            "origins": [file for _, file in origins],
            "drops": [file for _, file in drops],
            "bad_rows": [file for _, file in bad],
            "duplicates": [receipt.files["duplicates"] for receipt in resolved],
            "clusters": [receipt.files["clusters.json"] for receipt in resolved],
        }

    def _file_entry(self, number: int) -> provenance.FileEntry:
        chunk = self.plan.chunks[number]
        first = None if chunk.skipped else self._receipt("decompress", number)
        return provenance.FileEntry(
            source=chunk.source,
            path=chunk.file.path,
            read=first.counts.read if first else 0,
            repeated=self._receipt("scatter", number).counts.repeated if first and self.recipe.shuffle else 0,
            last_row=first.facts["last_row"] if first else 0,
            skipped=chunk.skipped,
            exclusions=dict(sorted(chunk.exclusions.items())),
        )
