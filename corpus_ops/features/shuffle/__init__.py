"""The two-pass shuffle. A split's order is that of a 128-bit hash of (seed, origin, copy number).

Scatter draws the holdout, applies the weight and sorts one chunk by that hash, with an index. Gather
reads one range of the hash, a pile, out of every chunk and sorts it. So there is no file per chunk and
pile, and the order does not depend on how many piles there are.
"""

from collections import Counter
from dataclasses import replace
from typing import Self

from pydantic import model_validator

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import ANY_COLUMN, STORED_PER_BYTE, TEXT, Docs
from corpus_ops.documents.feature import Feature, Zone
from corpus_ops.documents.groups import GroupKey
from corpus_ops.documents.sides import ColumnKind
from corpus_ops.documents.splits import held_out_of, held_out_splits
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.graph import Graph, Unit
from corpus_ops.engine.nodes import CHUNKS, Bulky, Node
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.features.shuffle.piles import Piles
from corpus_ops.notation import show_share
from corpus_ops.settings import Name, SettingError, Share, Size

HOLDOUT_SEED = 42
CUTS = "cuts"  # the role of the edits, which scatter applies itself once it has drawn the holdout


class ScatterParams(Params):
    source: str
    path: str
    split: str
    seed: int
    weight: float
    holdout: tuple[tuple[str, float], ...] = ()  # in the order in which the splits are drawn
    holdout_seed: int = HOLDOUT_SEED
    by: GroupKey | None = None
    columns: dict[str, ColumnKind] = {}  # those that are carried through the shuffle
    repeats: str | None = None  # the column that multiplies the weight


class Shuffle(Feature):
    zone = Zone.SHUFFLE
    source_keys = ("weight", "cap")

    seed: int = 42
    holdout: dict[Name, Share] = {}  # drawn in the order written, so a split added at the end moves no other
    holdout_seed: int = HOLDOUT_SEED
    max_moved: Share = 0.0  # see `runs.moves`
    pile_size: Size = 1_000_000_000

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "train" in self.holdout:
            raise SettingError("holdout.train", "the holdout is drawn from train. Name it validation or test")
        if sum(self.holdout.values()) >= 1:
            raise SettingError("holdout", "the shares leave nothing to train on. Keep their sum below 1")
        return self

    def add(self, pipeline: Assembly, docs: Docs) -> Docs:
        if self.holdout and "train" not in docs.splits:
            raise SettingError("shuffle.holdout", "it is drawn from train, and no source has `split: train`")
        carried = {name for name in (*pipeline.wanted_columns, ANY_COLUMN) if name in docs.columns}
        if key := docs.group_key:
            carried.update(key.columns)
        columns = docs.kinds(sorted(carried))

        def size(graph: Graph, number: int) -> float:
            if receipt := graph.receipt(Unit("scatter", number)):
                return float(sum(receipt.facts["bytes"].values()))
            return docs.size(graph, number) * pipeline.source(graph, number).weight

        keys: dict[str, str | tuple[str, ...]] = {
            "weight": ("sources.{}.weight", "sources.{}.cap", "sources.{}.mixture"),
            "split": ("sources.{}.split", "sources.{}.mixture"),
        }
        if docs.group:
            keys["by"] = docs.group.by_setting
        is_capped = any(source.dataset_cap for source in pipeline.sources.values())
        causes = "`repeat`, or its source's weight or cap," if docs.repeats else "its source's weight or cap"
        inputs = docs.unedited().inputs([*columns, docs.repeats.column] if docs.repeats else columns)
        if docs.edits:
            inputs[CUTS] = docs.edits.own
        scatter = Node(
            stage="scatter",
            version=3,
            over=CHUNKS,
            inputs=inputs,
            params=lambda graph, number: self._scatter_params(pipeline, docs, columns, graph, number),
            run=f"{__name__}.work:scatter",
            # A cap is a share of a data set's rows, so all of them must be counted first.
            after=(docs.text,) if is_capped else (),
            bulky=Bulky(TEXT, "shuffle"),
            size=lambda graph, number: STORED_PER_BYTE * size(graph, number),
            reasons={"sampled_out": f"{causes} left it out"},
            libraries=("pyarrow", "zstandard"),
            keys=keys,
        )
        pipeline.add(scatter)

        # From here on, the masks and the edits have been applied, and the columns lie in the piles.
        shuffled = replace(
            docs,
            size=size,
            splits=tuple(dict.fromkeys([*docs.splits, *self.holdout])),
            masks=(),
            edits=None,
            columns={name: replace(docs.columns[name], file=None) for name in columns},
            repeats=replace(docs.repeats, drawn_by=scatter) if docs.repeats else None,
            group=replace(docs.group, parted_by=scatter) if docs.group else None,
        )
        return replace(shuffled, text=Piles(pipeline, scatter, shuffled, self.pile_size).gather)

    def summary(self, manifest: Manifest) -> list[str]:
        """A weight is a sampling rate, but is easily taken for a share. So the shares that result are shown."""
        if all(source["weight"] == 1 for source in manifest["recipe"]["sources"].values()):
            return []
        held_out = held_out_of(manifest)
        sizes = {}
        for name, source in manifest["sources"].items():
            sizes[name] = sum(own["size"] for split, own in source["splits"].items() if split not in held_out)
        shares = ", ".join(f"{name} {show_share(size, sum(sizes.values()))}" for name, size in sizes.items())
        if not manifest["tokenizer"]:
            return [f"shares of the training text: {shares}"]
        return [f"shares of the training tokens: {shares}. To choose them, use mix in place of weight."]

    def _scatter_params(
        self, pipeline: Assembly, docs: Docs, columns: dict[str, ColumnKind], graph: Graph, number: int
    ) -> ScatterParams:
        chunk, source = graph.plan.chunks[number], pipeline.source(graph, number)
        weight = source.weight
        if source.dataset_cap and chunk.split == "train":
            counts = graph.once(_train_rows, lambda: _train_rows(pipeline, docs, graph), files_of=None)
            rows = counts[chunk.source, source.dataset_of(chunk.file.path)]
            weight *= source.dataset_cap / max(source.dataset_cap, rows)
        is_drawn_from = bool(self.holdout) and chunk.split == "train"
        is_repeated = chunk.split not in held_out_splits(docs.splits)
        return ScatterParams(
            source=chunk.source,
            path=chunk.file.path,
            split=chunk.split,
            seed=self.seed,
            weight=weight,
            holdout=tuple(self.holdout.items()) if is_drawn_from else (),
            holdout_seed=self.holdout_seed if is_drawn_from else HOLDOUT_SEED,
            by=docs.group_key,
            columns=columns,
            repeats=docs.repeats.column if is_repeated and docs.repeats else None,
        )


def _train_rows(pipeline: Assembly, docs: Docs, graph: Graph) -> Counter[tuple[str, str | None]]:
    """By source and data set, the documents for train."""
    rows: Counter[tuple[str, str | None]] = Counter()
    for number, receipt in graph.receipts(docs.text).items():
        chunk = graph.plan.chunks[number]
        if chunk.split == "train":
            dataset = pipeline.sources[chunk.source].dataset_of(chunk.file.path)
            rows[chunk.source, dataset] += receipt.counts.written
    return rows
