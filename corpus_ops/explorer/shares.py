"""A column's histogram, and the share of the documents that a cut-off would keep.

In a sample, a row counts for as many rows of its source as it stands for. So a share is that of the full build,
although a small source gives the sample as many rows as a large one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from corpus_ops.documents.table import WRITTEN
from corpus_ops.documents.table.groups import PLACE
from corpus_ops.errors import RecipeError
from corpus_ops.explorer.cutoffs import NEW, Chosen, Cutoff
from corpus_ops.explorer.explored import Explored, rows_at
from corpus_ops.explorer.reading import cards

_BINS = 60
_VALUES_FOR_THE_AXIS = 100_000
_OUTLIERS = 0.005  # This share at each end goes into the end bin, so that it does not squeeze the rest.
_LOGARITHMIC_FROM = 200  # the ratio of the axis's ends
_NEIGHBOURS = 5
_Z = 1.96  # for 95% confidence


class _Axis(NamedTuple):
    edges: list[float]  # of the bins
    is_logarithmic: bool


def histogram(explored: Explored, cutoff: Cutoff) -> dict[str, Any]:
    """The documents that reach the cut-off, by their value."""
    rows, weight = _rows(explored, cutoff)
    read = explored.manifest["documents"]["read"]
    with explored.connected() as connection:
        values = np.empty(0)
        # A part of a large table is enough to choose the axis, unless few rows reach the cut-off.
        for step in dict.fromkeys([read // _VALUES_FOR_THE_AXIS + 1, 1]):
            query = f"select {cutoff.value}::double as value {rows} and isfinite({cutoff.value}::double)"
            values = connection.execute(f"{query} and hash({PLACE}) % {step} = 0").fetchnumpy()["value"]
            if len(values) >= 100:
                break
        if not len(values):
            return {"edges": [], "counts": []}
        axis = _axis(np.asarray(values), cutoff)
        low, high, bins = axis.edges[0], axis.edges[-1], len(axis.edges) - 1
        position = f"(greatest({cutoff.value}::double, $low) - $low) / ($high - $low)"
        if axis.is_logarithmic:
            position = f"ln(greatest({cutoff.value}::double, $low) / $low) / ln($high / $low)"
        query = f"""
            select least(floor({position} * {bins} + 1e-9), {bins - 1})::int, sum({weight}),
                min({cutoff.value}), max({cutoff.value})
            {rows} and {cutoff.value} is not null group by all
        """
        found = connection.execute(query, {"low": low, "high": high}).fetchall()
    counts = [0] * bins
    for number, count, _, _ in found:
        counts[number] = round(count)
    return {
        "edges": axis.edges,
        "counts": counts,
        "is_logarithmic": axis.is_logarithmic,
        "lowest": min(lowest for _, _, lowest, _ in found),
        "highest": max(highest for _, _, _, highest in found),
        "median": float(np.quantile(values, 0.5, method="nearest")),
    }


def _axis(values: np.ndarray[Any, Any], cutoff: Cutoff) -> _Axis:
    low, high = np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS], method="nearest").tolist()
    present = [limit for limit in cutoff.present if math.isfinite(limit)]
    low, high = min([low, *present]), max([high, *present])
    if low > 0 and high / low >= _LOGARITHMIC_FROM:
        return _Axis(np.geomspace(low / 1.1, high * 1.1, _BINS + 1).tolist(), is_logarithmic=True)
    # The width is a round number, and a whole one for whole values, so that all bins can hold equally many.
    width = _round_up((high - low) / _BINS or abs(low) / 10 or 0.1)
    if cutoff.is_whole:
        width = max(math.ceil(width), 1)
    first = math.floor(low / width + 1e-9)
    last = math.floor(high / width + 1e-9) + 1
    if first != 0:
        first -= 1  # This leaves room to drag the cut-off past the lowest value.
    return _Axis([float(f"{number * width:.15g}") for number in range(first, last + 1)], is_logarithmic=False)


def _round_up(width: float) -> float:
    power = 10.0 ** math.floor(math.log10(width))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= width)


def outcome(explored: Explored, cutoff: Cutoff, test: str, value: float) -> dict[str, Any]:
    """What would stay with this value, the documents nearest to it on each side, and the recipe line."""
    if test not in ((">=", "<=") if cutoff.key == NEW else (cutoff.test,)):
        raise RecipeError(f"this cut-off has no test {test}.")
    rows, weight = _rows(explored, cutoff)
    spread = "weight * (weight - 1)" if explored.is_sample else "0"
    query = f"""
        select value {test} $value and meets_other as stays,
            count(*) as rows,
            count_if(fate <> '{WRITTEN}') as dropped,
            count_if(not meets_other) as beyond_other,
            sum(weight) as documents,
            sum(weight * size) as size,
            sum({spread}) as documents_spread,
            sum({spread} * size * size) as size_spread,
            coalesce(arg_min(place, if(meets_other, abs(value - $value), null), {_NEIGHBOURS}), []) as nearest
        from (
            select {cutoff.value} as value, {weight} as weight, coalesce({explored.size}, 0)::double as size,
                {cutoff.other_limit} as meets_other, fate, {PLACE} as place
            {rows}
        ) group by all
    """
    with explored.connected() as connection:
        result = connection.execute(query, {"value": value})
        names = [name for name, *_ in result.description]
        sides = {}  # by whether its documents stay, and None for those without a value
        for row in result.fetchall():
            side = dict(zip(names, row, strict=True))
            stays = side.pop("stays")
            sides[stays] = _CutoffSide(**side)
        staying, going, missing = (sides.get(stays, _CutoffSide()) for stays in (True, False, None))
        neighbours = rows_at(connection, [*staying.nearest, *going.nearest])
    kept, lost = ([staying, missing], [going]) if cutoff.keeps_missing else ([staying], [going, missing])
    with_value = staying.documents + going.documents
    chosen = Chosen(test, value, staying.documents / with_value if with_value else 0)
    shown = cards(explored, neighbours)
    return {
        "reaching": staying.rows + going.rows + missing.rows,
        "missing": missing.rows,
        "beyond_other": going.beyond_other,
        "now_dropped": staying.dropped,
        "documents": estimate(
            [(side.documents, side.documents_spread) for side in kept],
            [(side.documents, side.documents_spread) for side in lost],
        ),
        "size": estimate(
            [(side.size, side.size_spread) for side in kept], [(side.size, side.size_spread) for side in lost]
        ),
        "staying": shown[: len(staying.nearest)],
        "going": shown[len(staying.nearest) :],
        "advice": cutoff.advise(chosen)._asdict(),
    }


class _CutoffSide(NamedTuple):
    """The documents on one side of a cut-off. A *spread* is the variance that sampling gives a sum."""

    rows: int = 0
    dropped: int = 0
    beyond_other: int = 0  # the rows that fail the rule's other limit
    documents: float = 0
    size: float = 0
    documents_spread: float = 0
    size_spread: float = 0
    nearest: tuple[int, ...] = ()  # the places of those nearest to the cut-off


def estimate(kept: list[tuple[float, float]], lost: list[tuple[float, float]]) -> dict[str, float] | None:
    """The share that stays, with its margin, from each side's sum and spread. The margin is 0 if all was read."""
    amount, spread = map(sum, zip(*kept, strict=True))
    lost_amount, lost_spread = map(sum, zip(*lost, strict=True))
    total = amount + lost_amount
    if not total:
        return None
    share = amount / total
    variance = (spread * (1 - share) ** 2 + lost_spread * share**2) / total**2
    # That variance is 0 where the sample has no row on one side. Wilson's interval, for as many rows of equal
    # weight as the sample is worth, still has a width there.
    inverse_rows = (spread + lost_spread) / total**2
    pull = _Z**2 * inverse_rows
    wilson = (abs(0.5 - share) * pull + math.sqrt(pull * share * (1 - share) + pull**2 / 4)) / (1 + pull)
    return {"kept": amount, "total": total, "share": share, "margin": max(_Z * math.sqrt(variance), wilson)}


def _rows(explored: Explored, cutoff: Cutoff) -> tuple[str, str]:
    """The FROM and WHERE of the documents that reach the cut-off, and SQL for the weight of each."""
    if explored.is_sample:
        return f"from documents join weights using (source, file) where ({cutoff.reaches})", "__weight"
    return f"from documents where ({cutoff.reaches})", "1"
