"""What stops a mix, each as early as it can be known."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from corpus_ops.documents.docs import Docs
from corpus_ops.documents.groups import MOST_GROUPS, count_valueless, group_sizes
from corpus_ops.documents.sampling import is_sample
from corpus_ops.documents.source import Source
from corpus_ops.engine.chunks import Chunk, mean_size
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.nodes import CHUNKS, Node
from corpus_ops.engine.store.releases import Manifest
from corpus_ops.errors import DataError, RecipeError
from corpus_ops.features.mix.budget import Budget, exact
from corpus_ops.notation import count_of, one_line, show_count, show_share, show_size, some

if TYPE_CHECKING:
    from corpus_ops.features.mix import Mix

SHOWN_GROUPS = 50  # in a message. The report has them all.


def check_sources(mix: "Mix", sources: Mapping[str, Source], chunks: Sequence[Chunk]) -> None:
    """Every source for train needs a share."""
    names = [name for name, source in sources.items() if "train" in source.splits]
    shares = mix.stated_shares
    missing = [name for name in names if name not in shares]
    if not missing:
        return
    files = Counter[str]()
    sizes = Counter(dict.fromkeys(names, 0))
    mean = mean_size(chunks)
    for chunk in chunks:
        if chunk.split == "train" and not chunk.skipped:
            files[chunk.source] += 1
            sizes[chunk.source] += mean if chunk.file.size is None else chunk.file.size
    counts = {name: count_of(files[name], "file") for name in names}
    raise RecipeError(_without_share(mix, missing, "The sources for train", counts, sizes))


def parted_by(docs: Docs) -> Node:
    """The node that parts the documents by the value of `mix.by`. Such a mix always has one."""
    assert docs.group and docs.group.parted_by
    return docs.group.parted_by


def check_values(mix: "Mix", docs: Docs, graph: Graph) -> None:
    """Every value of `mix.by` in train needs a share."""
    documents, sizes = Counter[str](), Counter[str]()
    for own in group_sizes(parted_by(docs), graph):
        if own.split == "train":
            documents[own.group] += own.documents
            sizes[own.group] += own.size
    shares = mix.stated_shares
    if missing := [value for value, _ in sizes.most_common() if value not in shares]:
        counts = {value: count_of(count, "document") for value, count in documents.items()}
        title = f"The values of {mix.by} in {'this sample' if is_sample(graph.plan) else 'train'}"
        lines = [_without_share(mix, missing, title, counts, sizes), *valueless(mix, docs, graph).values()]
        raise DataError("\n".join(lines))


def valueless(mix: "Mix", docs: Docs, graph: Graph) -> dict[str, str]:
    """By source, what to say of its documents that have no value of `mix.by`."""
    if not mix.by:
        return {}
    return {
        source: f"mix.by: {source} has {count_of(count, 'document')} without {mix.by}, counted as the value {source}."
        for source, count in count_valueless(parted_by(docs), graph).items()
    }


def absent(mix: "Mix", present: Collection[str]) -> str | None:
    """What to say of the groups that have a share but no tokens, if there are any."""
    names = [_key(name) for name, share in mix.stated_shares.items() if share and name not in present]
    if not names:
        return None
    message = f"{mix.shares_setting}: train has no tokens of {some(names, 20)}."
    if present:
        message += f" Those with tokens: {some([_key(name) for name in present], MOST_GROUPS)}."
    return message


def advice_for_absent(mix: "Mix", graph: Graph, present: Collection[str]) -> str:
    """A value may be misspelt. A source's name has been checked, so its documents were dropped."""
    if mix.by:
        return "Correct the name, or set the share to 0."
    lost = {name for name, share in mix.stated_shares.items() if share and name not in present}
    drops: Counter[str] = Counter()
    for node in graph.nodes.values():
        if node.over is CHUNKS:
            for number, receipt in graph.receipts(node).items():
                if graph.plan.chunks[number].source in lost:
                    drops.update(receipt.counts.dropped)
    advice = "Change what takes the documents out of train, or set the share to 0."
    if not drops:
        return advice
    causes = some([f"{count:,} as {reason}" for reason, count in drops.most_common()])
    return f"Dropped: {causes}. {advice}"


def not_held_out(manifest: Manifest) -> Iterator[str]:
    """For a blend, whose printed weights would leave a group out of a split in silence."""
    for split in (manifest["recipe"]["shuffle"] or {}).get("holdout", ()):
        members = manifest["mix"].items()
        names = [_key(name) for name, own in members if own["share"] and split not in own["prefixes"]]
        if names and manifest["splits"][split]["documents"]:
            yield (
                f"mix: {split} has no document of {some(names, 20)}, so its blend differs from train's. "
                f"Raise shuffle.holdout.{split}."
            )


def check_epochs(mix: "Mix", budget: Budget, is_estimate: bool) -> None:
    """No group may be repeated more than `max_epochs` times. The error gives each way out."""
    limit, portions = mix.max_epochs, budget.portions
    over = [_key(name) for name in budget.over(limit)]
    if not over:
        return
    most = budget.most(limit)
    step = 10 ** max(len(str(most)) - 3, 0)
    ways = [f"mix.tokens to {show_count(most // step * step)} or less"]
    if mix.phases:
        limits = [
            f"{int(exact(limit) * portions[name].full):,} of {_key(name)}" for name in budget.over(limit)
        ]
        ways = [f"the phases' tokens and shares so that together they take at most {some(limits)}"]
    if mix.shares and (shares := budget.fitting_shares(limit)):
        pairs = (f"{_key(name)}: {Decimal(str(share)):f}" for name, share in shares.items())
        ways.append(f"mix.shares to {{{', '.join(pairs)}}}")
    enough = math.ceil(10 * max(own.epochs for own in portions.values())) / 10
    ways.append(f"mix.max_epochs to {enough} or more")

    basis, about = (", going by this sample", "about ") if is_estimate else ("", "")
    lines = [
        f"a budget of {count_of(round(budget.full), 'token')} repeats {some(over)} more than mix.max_epochs "
        f"({limit:g}) allows{basis}:"
    ]
    for name, own in list(portions.items())[:SHOWN_GROUPS]:
        lines.append(
            f"  {_key(name)}: {show_share(float(own.share))} wanted, {about}"
            f"{count_of(round(own.full), 'token')}, {show_epochs(float(own.epochs))}"
        )
    if len(portions) > SHOWN_GROUPS:
        lines.append(f"  and {len(portions) - SHOWN_GROUPS:,} more")
    lines.append(f"Set {', or '.join(ways)}.")
    raise DataError("\n".join(lines))


def show_epochs(epochs: float) -> str:
    return f"{epochs:.2g} epochs" if epochs < 0.1 else f"{epochs:,.2f} epochs"


def _without_share(
    mix: "Mix", missing: list[str], title: str, counts: Mapping[str, str], sizes: Counter[str]
) -> str:
    total, shares = sizes.total(), mix.stated_shares
    lines = []
    for name, size in sizes.most_common(MOST_GROUPS):
        share = f"share {shares[name]:g}" if name in shares else "no share"
        lines.append(
            f"  {_key(name)}: {counts[name]}, {show_size(size)} ({show_share(size, total)}); {share}"
        )
    if len(sizes) > len(lines):
        lines.append(f"  and {len(sizes) - len(lines):,} more")
    names = some([*map(_key, missing)])
    advice = f"{mix.shares_setting} has no share for {names}. Give each one, or 0 to leave it out."
    return "\n".join([f"{advice} {title}:", *lines])


def _key(name: str) -> str:
    """A group's name in a form that can be pasted into a recipe."""
    is_plain = re.fullmatch(r"\w[\w ().+-]*", name)
    return name if is_plain else json.dumps(name, ensure_ascii=one_line(name) != name)
