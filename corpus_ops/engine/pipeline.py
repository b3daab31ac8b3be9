"""A recipe's nodes in order, and their phases. All drivers follow these, and DAG files import them.

The stages of a phase share an axis, and each unit passes through all of them on its own.
A phase starts when the one before it is complete.
"""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from corpus_ops.engine.nodes import Node
from corpus_ops.resources import Placement


@dataclass(frozen=True)
class Phase:
    """Stages that share an axis, and that each unit passes through without waiting for other units."""

    name: str
    unit: str  # the name of its axis
    stages: tuple[str, ...]
    fans_out: bool
    # It is left out of comparisons, so that a partition can be corrected while a DAG runs.
    placement: Placement | None = field(default=None, compare=False)


class Pipeline:
    def __init__(self, keep: Collection[str]) -> None:
        """`keep` names the bulky files that stay in the store after they have been read."""
        self.nodes: dict[str, Node] = {}
        self.sections: dict[str, str] = {}  # by stage, the recipe's key of the feature that added it
        self._keep = keep

    def add(self, node: Node, *, early: bool = False) -> Node:
        """Append a node. An `early` one goes right after the nodes that it follows, while their files are there."""
        if node.stage in self.nodes:
            raise ValueError(f"two nodes have the stage {node.stage}")
        for earlier in node.follows:
            if earlier.over is not node.over:
                raise ValueError(
                    f"{node.stage} has a unit for each {node.over.name}, so it cannot read the same unit of "
                    f"{earlier.stage}, which has one for each {earlier.over.name}"
                )
        order = list(self.nodes.values())
        place = len(order)
        if early:
            place = max(order.index(earlier) for earlier in node.follows) + 1
        order.insert(place, node)
        self.nodes = {each.stage: each for each in order}
        return node

    @property
    def audit(self) -> Node:
        """The last node. It is in no phase, since publishing builds it."""
        return next(reversed(self.nodes.values()))

    @property
    def stages(self) -> list[str]:
        return list(self.nodes)[:-1]

    def is_evicted(self, node: Node) -> bool:
        return node.bulky is not None and node.bulky.keep not in self._keep

    def followers(self, node: Node) -> list[Node]:
        """The nodes that read the bulky files of its unit of the same number."""
        return self._followers[node]

    def gatherers(self, node: Node) -> list[Node]:
        """The nodes that read the bulky files of all its units."""
        return self._gatherers[node]

    def ahead(self, position: int) -> set[str]:
        """The stages that begin in the phase at this position, or after it."""
        return set(self.nodes) - {stage for phase in self.phases[:position] for stage in phase.stages}

    def behind(self, position: int) -> set[str]:
        """The stages that have no more to do when that phase begins."""
        return set(self.stages) - {stage for phase in self.phases[position:] for stage in phase.stages}

    @functools.cached_property
    def evicted_at_once(self) -> set[str]:
        """The stages whose bulky files are evicted, and are read only in the phase that writes them."""
        found = set()
        for stage, node in self.nodes.items():
            if self.is_evicted(node) and not self.gatherers(node):
                own_phase = next(phase for phase in self.phases if stage in phase.stages)
                if all(reader.stage in own_phase.stages for reader in self.followers(node)):
                    found.add(stage)
        return found

    @functools.cached_property
    def _followers(self) -> dict[Node, list[Node]]:
        nodes = self.nodes.values()
        return {node: [other for other in nodes if node in other.consumes] for node in nodes}

    @functools.cached_property
    def _gatherers(self) -> dict[Node, list[Node]]:
        nodes = self.nodes.values()
        return {node: [other for other in nodes if node in other.gathers] for node in nodes}

    @functools.cached_property
    def phases(self) -> list[Phase]:
        """Their names are Airflow's task ids, and are in the plan's id."""
        phases: list[Phase] = []
        current: list[Node] = []  # the nodes of the last phase
        for stage in self.stages:
            node = self.nodes[stage]
            if _can_join(node, current):
                phases[-1] = replace(phases[-1], stages=(*phases[-1].stages, stage))
                current.append(node)
                continue
            # Files that are read from every unit may have been evicted since the last release. One task would
            # then rebuild them all, so a phase of their own rebuilds them side by side.
            for read in node.gathers:
                # An optional node reads them in place of the next node, so the two share that phase.
                is_shared = any(each.optional and read in each.gathers for each in current)
                if read.bulky and read.bulky.noun and self.is_evicted(read) and not is_shared:
                    phases.append(_new_phase(f"restored_{read.bulky.noun}", read, phases))
            phases.append(_new_phase(node.over.name if node.over.fans_out else stage, node, phases))
            current = [node]
        return phases


def _can_join(node: Node, phase: list[Node]) -> bool:
    if not phase or node.over is not phase[0].over or not node.over.fans_out:
        return False
    if node.placement or phase[0].placement:
        return False
    return set(node.awaits).isdisjoint(phase)


def _new_phase(name: str, node: Node, earlier: list[Phase]) -> Phase:
    taken = {phase.name for phase in earlier}
    if node.placement:
        name = f"{node.stage}_{name}"
    elif name in taken and earlier[-1].placement:
        name = f"after_{earlier[-1].name}"
    elif name == "chunk" and name in taken and "survivor" not in taken:
        name = "survivor"  # The chunks come round again once a stage over the whole corpus has judged them.
    elif name in taken:
        name = f"{name}_{len(earlier)}"
    return Phase(name, node.over.name, (node.stage,), node.over.fans_out, node.placement)
