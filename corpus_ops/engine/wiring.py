"""A plan's shape: how many units each stage has, what they are called, and which stage reads which.

The graph asks for a stage's `numbers` only once the receipts that `counted_from` names exist.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from corpus_ops.engine.phases import stages_of
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.records import Receipt
from corpus_ops.recipe import Dedup, Shuffle
from corpus_ops.stages import dedup

_UNITS = {"match": "partition", "merge": "split", "resolve": "all", "provenance": "all"}


class Pile(NamedTuple):
    split: str
    position: int
    of: int


class Wiring:
    def __init__(self, plan: Plan, receipt: Callable[[str, int], Receipt]) -> None:
        self.plan, self.recipe, self._receipt = plan, plan.recipe, receipt
        self.stages = [*stages_of(plan.recipe), "provenance"]
        self.read = [number for number, chunk in enumerate(plan.chunks) if not chunk.skipped]
        self.text = "clean" if "clean" in self.stages else "decompress"
        self.final = "preprocess" if "preprocess" in self.stages else "export"
        self._capped = any(source.cap for source in self.recipe.sources.values())

    def unit_of(self, stage: str) -> str:
        if stage == "gather" or (self.recipe.shuffle and stage in ("export", "preprocess")):
            return "pile"
        return _UNITS.get(stage, "chunk")

    def counted_from(self, stage: str) -> tuple[str, ...]:
        counted = {"pile": ("scatter",), "partition": ("sign",), "split": (self.final,)}
        return counted.get(self.unit_of(stage), ())

    def numbers(self, stage: str) -> Sequence[int]:
        match self.unit_of(stage):
            case "chunk":
                return [n for n in self.read if stage != "download" or self.plan.chunks[n].file.remote]
            case "pile":
                return range(len(self.piles))
            case "partition":
                return range(self._partitions)
            case "split":
                return [n for n, split in enumerate(self.recipe.splits) if self.parts(split)]
        return [0]

    def follows(self, stage: str, number: int) -> str | None:
        """The stage whose unit of the same number this one reads."""
        if stage == "decompress":
            # The number may be a pile's, when the graph asks every stage what it follows.
            is_remote = number < len(self.plan.chunks) and self.plan.chunks[number].file.remote
            return "download" if is_remote else None
        if stage == "clean":
            return "decompress"
        if stage in ("export", "preprocess") and self.recipe.shuffle:
            return "gather"
        return self.text if stage in ("sign", "scatter", "export", "preprocess") else None

    def gathers(self, stage: str) -> tuple[str, ...]:
        """The stages of which all units must be done first."""
        if stage == "scatter" or (stage in ("export", "preprocess") and not self.recipe.shuffle):
            return ("resolve",) if self.recipe.dedup else (self.text,) * self._capped
        whole = {
            "match": "sign",
            "resolve": "match",
            "gather": "scatter",
            "merge": "preprocess",
            "provenance": self.final,
        }
        return (whole[stage],) if stage in whole else ()

    def read_whole_by(self, stage: str) -> str | None:
        """The stage whose units each read bulky files of many units of this one."""
        return {"scatter": "gather", "preprocess": "merge" if self.recipe.merge else None}.get(stage)

    def label(self, stage: str, number: int) -> str:
        match self.unit_of(stage):
            case "chunk":
                return self.plan.chunks[number].name
            case "pile":
                pile = self.piles[number]
                return f"{pile.split} pile {pile.position + 1} of {pile.of}"
            case "partition":
                return f"partition {number + 1} of {self._partitions}"
            case "split":
                return self.recipe.splits[number]
        return "all chunks"

    def parts(self, split: str, stage: str | None = None) -> dict[int, Receipt]:
        """A split's chunks or piles that have documents, in order."""
        stage = stage or self.final
        splits = [part.split for part in (self.piles if self.recipe.shuffle else self.plan.chunks)]
        receipts = {n: self._receipt(stage, n) for n in self.numbers(stage) if splits[n] == split}
        return {number: receipt for number, receipt in receipts.items() if receipt.counts.written}

    @functools.cached_property
    def piles(self) -> list[Pile]:
        sizes: Counter[str] = Counter()
        for number in self.read:
            sizes.update(self._receipt("scatter", number).facts["bytes"])
        counts = {split: -(-sizes[split] // self._shuffle.pile_size) for split in self.recipe.splits}
        return [Pile(split, position, count) for split, count in counts.items() for position in range(count)]

    @property
    def _dedup(self) -> Dedup:
        return self.recipe.dedup or Dedup()

    @property
    def _shuffle(self) -> Shuffle:
        return self.recipe.shuffle or Shuffle()

    def _exact(self, number: int) -> bool:
        own = self.recipe.sources[self.plan.chunks[number].source].exact
        return self._dedup.exact if own is None else own

    @functools.cached_property
    def _signed(self) -> tuple[dedup.ChunkInfo, ...]:
        return tuple(
            dedup.ChunkInfo(
                number=number,
                source=self.plan.chunks[number].source,
                path=self.plan.chunks[number].file.path,
                documents=self._receipt(self.text, number).counts.written,
                exact=self._exact(number),
            )
            for number in self.read
        )

    @functools.cached_property
    def _partitions(self) -> int:
        exact_only = all(chunk.exact for chunk in self._signed)
        return dedup.partitions(
            self._dedup.threshold, exact_only, sum(chunk.documents for chunk in self._signed)
        )
