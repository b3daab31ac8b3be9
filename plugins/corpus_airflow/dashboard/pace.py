"""Throughput and time left, for the phase that is being built."""

from collections.abc import Mapping
from typing import NamedTuple

from corpus_ops.engine.graph import Unit
from corpus_ops.engine.inventory import Inventory
from corpus_ops.engine.pipeline import Phase
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store.activity import Activity


class Pace(NamedTuple):
    stages: tuple[str, ...]
    bytes_a_second: float | None
    seconds_left: float
    is_last: bool


def pace_of(
    plan: Plan, inventory: Inventory, running: Mapping[Unit, Activity], since: float, now: float
) -> Pace | None:
    """The pace of the work that was done `since` the last plan, in wall time. None until there is such work.

    A chunk weighs what its source file does, in equal shares for its stages. Other units are of even size.
    """
    phase = _first_unfinished_phase(plan, inventory)
    if phase is None:
        return None
    by_chunk = phase.unit == "chunk"
    weight_done = 0.0
    weight_left = 0.0
    bytes_read = 0.0
    began = now
    for stage in phase.stages:
        for number, standing in (inventory.stages[stage] or {}).items():
            size = plan.chunks[number].file.size if by_chunk else None
            weight = (size or 1) / len(phase.stages)
            record = running.get(Unit(stage, number))
            if standing.is_built:
                if standing.finished >= since:
                    weight_done += weight
                    bytes_read += standing.input_size / len(phase.stages)
                    began = min(began, standing.finished - standing.seconds)
            elif record and record.total:
                share = min(1, record.done / record.total)
                weight_done += weight * share
                weight_left += weight * (1 - share)
                bytes_read += record.done / len(phase.stages)
                began = min(began, record.started)
            else:
                weight_left += weight
    seconds = now - began
    if not weight_done or seconds <= 0:
        return None
    rate = (weight_done if by_chunk else bytes_read) / seconds
    is_last = phase == plan.pipeline.phases[-1]
    return Pace(phase.stages, rate or None, weight_left / weight_done * seconds, is_last)


def _first_unfinished_phase(plan: Plan, inventory: Inventory) -> Phase | None:
    for phase in plan.pipeline.phases:
        if not all(inventory.is_complete(stage) for stage in phase.stages):
            return phase
    return None
