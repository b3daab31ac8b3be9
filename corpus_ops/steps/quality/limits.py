"""What the quality steps share: thresholds that null switches off, and ways to measure."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from corpus_ops.steps.base import Check, Step

Count = Annotated[int, Field(ge=0)] | None
Ratio = Annotated[float, Field(ge=0)] | None
Share = Annotated[float, Field(ge=0, le=1)] | None


class WordStep(Step):
    """One that counts words, which compiled code finds by spaCy's rules."""

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("numba", "spacy")


def at_most(rule: str, value: float, limit: float | None) -> Check:
    return Check(rule, value, limit, limit is None or value <= limit)


def at_least(rule: str, value: float, limit: float | None) -> Check:
    return Check(rule, value, limit, limit is None or value >= limit)


def ratio(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


def duplicates(pieces: Sequence[str]) -> tuple[int, int]:
    """How many pieces equal an earlier one, and their characters."""
    distinct = set(pieces)
    if len(distinct) == len(pieces):
        return 0, 0
    return len(pieces) - len(distinct), sum(map(len, pieces)) - sum(map(len, distinct))
