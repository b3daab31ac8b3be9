"""The life of one run of one plan: how it starts, how other processes join it, and the gates between its phases.

Every driver takes the same steps:

    run = start(...)                          plan, check and save; the ticket lets other processes join
    for phase in run.phases:
        run.needs.stale(phase)                which units to build
        build_batch(run, phase, numbers)      in any order and on any machine; see `batches`
        run.needs.missing(phase)              whether other runs still have units to build
        run.pass_gate()
    publish_run(run, tries)                   see `publishing`

Every step looks at the receipts first, so a step can be repeated, and two processes can take it at once.
"""

import time
import uuid
from collections import Counter
from dataclasses import replace
from typing import Self

from corpus_ops import machine
from corpus_ops.engine import secrets
from corpus_ops.engine.builder import Builder
from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.execute.retry import Tries
from corpus_ops.engine.forecast import Forecast, forecast
from corpus_ops.engine.graph import Graph
from corpus_ops.engine.inventory import inventory_path, save_inventory, take_inventory
from corpus_ops.engine.needs import Needs
from corpus_ops.engine.pipeline import Phase
from corpus_ops.engine.plan import last_plan_id
from corpus_ops.engine.space import disk
from corpus_ops.engine.space.eviction import Evictor
from corpus_ops.engine.store import Store
from corpus_ops.errors import CorpusError
from corpus_ops.notation import count_of, show_size
from corpus_ops.recipe.loading import RecipeFile
from corpus_ops.recipe.plan import RecipePlan
from corpus_ops.release.ending import UnitCounts
from corpus_ops.runs import guards
from corpus_ops.runs.losses import check_sources
from corpus_ops.runs.planner import make_plan
from corpus_ops.runs.ranges import range_in
from corpus_ops.runs.request import Request, Ticket
from corpus_ops.runs.unchanged import sealed_inventory

# Units that are not chunks are of even size, which is about this.
_TYPICAL_UNIT_BYTES = 1_000_000_000


def start(store: Store, loaded: RecipeFile, request: Request, observer: Observer) -> "Run":
    """Plan a run, stop if it cannot succeed, and save the plan for the processes that will join it."""
    planned = time.time()
    token = uuid.uuid4().hex[:16]
    with observer.busy("listing the sources"):
        plan, planning = make_plan(loaded, store, observer)
    with observer.busy(f"looking for what is built of {count_of(len(plan.chunks), 'chunk')}"):
        request = request.model_copy(update={"chunks": range_in(plan, request, store), "numbered_by": None})
        graph = Graph(store, plan)
        is_unchanged = not request.force and sealed_inventory(store, plan) is not None
        outlook = Forecast()
        if not is_unchanged:
            guards.check_shrink(store, plan)
            outlook = forecast(Needs(graph, request.chunks, request.force, token), explain=False)
            graph.forget_shared_lists()
    size = show_size(sum(plan.size_of(number) for number in disk.chunks_of(graph)))
    observer.say(f"{plan.name}: {count_of(len(plan.chunks), 'chunk')}, {size}; {outlook.summary}")
    if outlook.disk:
        disk.require(store, outlook.disk, outlook.download)
    if not is_unchanged:
        store.remove(inventory_path(plan.name))  # Its seal must not outlive a run that stops half way.
    # The plan is saved before its assets, since `gc` spares only the assets that a saved plan names.
    plan.save(store, planned)
    planning.save()
    ticket = Ticket(
        recipe=plan.name,
        plan=plan.id,
        planned=planned,
        token=token,
        max_moved=loaded.max_moved,
        is_unchanged=is_unchanged,
        **request.model_dump(),
    )
    return Run(store, ticket, observer, graph=graph)


def _load_plan(store: Store, ticket: Ticket) -> RecipePlan:
    plan = RecipePlan.open(store, ticket.recipe, ticket.plan)
    if plan is None:
        raise CorpusError(
            f"the plan of this run is not in {store.root}/{ticket.recipe}/plans. Check that every machine has "
            "the same CORPUS_OPS_ROOT, then start a new run."
        )
    if plan.is_outdated:
        raise CorpusError("corpus-ops was upgraded while this run went on. Start a new run.")
    secrets.restore(store, plan, ticket.token)
    return plan


class Run:
    """One process's hold on a run. Leaving its `with` block ends the child processes that built its units.

    A process joins a run with its ticket. If it works on one phase, it gives that phase's `position`, and then
    starts from the snapshots that the gate before the phase saved. Only `start` gives a `graph`.
    """

    def __init__(
        self,
        store: Store,
        ticket: Ticket,
        observer: Observer,
        *,
        position: int | None = None,
        graph: Graph | None = None,
    ) -> None:
        if graph is None:
            plan = _load_plan(store, ticket)
            finished = None if position is None else plan.pipeline.behind(position)
            graph = Graph(store, plan, finished=finished)
        assert isinstance(graph.plan, RecipePlan)
        self.store = store
        self.ticket = ticket
        self.observer = observer
        self.plan: RecipePlan = graph.plan
        self.phases = graph.pipeline.phases
        self._work_on(graph)

    def _work_on(self, graph: Graph) -> None:
        ticket = self.ticket
        self.graph = graph
        self.needs = Needs(graph, ticket.chunks, ticket.force, ticket.token)
        self.builder = Builder(graph, ticket.token, self.observer)
        self.evictor = Evictor(self.needs)

    def rejoin(self) -> None:
        """Forget the receipts that this process has read, since other processes have built units again."""
        self.builder.close()
        self._work_on(Graph(self.store, self.plan))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.builder.close()

    @property
    def concurrency(self) -> int:
        """How many of this run's units may run at once on this machine."""
        return machine.concurrency(*self.ticket.resources(self.plan))

    def invite(self) -> Ticket:
        """Let other processes join this run. Call `end` if the run then stops without publishing."""
        secrets.share(self.store, self.plan, self.ticket.token)
        return self.ticket

    def end(self) -> None:
        """Remove what only this run's tasks needed."""
        secrets.forget(self.store, self.plan, self.ticket.token)

    def hand_on(self, position: int) -> dict[int, int]:
        """Save what is built for the tasks of the phase at this position, and give its stale units with their sizes."""
        phase = self.phases[position]
        with self.graph.surveying():
            self.save_findings()
            return {number: self.size_of(phase, number) for number in self.needs.stale(phase)}

    def save_findings(self, seal: str = "") -> None:
        """Save the snapshots and the inventory, which spare other processes the search for what is built."""
        with self.observer.busy("noting what is built"), self.graph.surveying():
            self.graph.save_snapshots()
            save_inventory(self.store, self.plan, replace(take_inventory(self.graph), seal=seal))

    def first_try(self, at_once: int, phase: Phase | None = None) -> Tries:
        """The workers and memory of one unit's first try, if up to `at_once` units are there to share the machine."""
        return self.ticket.share(self.plan, max(1, min(self.concurrency, at_once)), phase)

    def size_of(self, phase: Phase, number: int) -> int:
        """About how many bytes a unit reads, to weigh it against the others of its phase."""
        if phase.unit == "chunk":
            return self.plan.size_of(number) or 1
        return _TYPICAL_UNIT_BYTES

    def tally(self) -> UnitCounts:
        """How many units this run built and reused. The receipts tell, so it covers the work of all tasks."""
        tally = UnitCounts(Counter(), Counter())
        inventory = sealed_inventory(self.store, self.plan) if self.ticket.is_unchanged else None
        # Even a run with no change builds units if the release needs repair.
        if inventory and all(each.finished < self.ticket.planned for _, _, each in inventory.units()):
            for stage in self.plan.pipeline.stages:
                if standings := inventory.stages[stage]:
                    tally.reused[stage] = len(standings)
            return tally
        seen = set()
        for stage in self.plan.pipeline.stages:
            for unit in self.graph.units(stage) or ():
                receipt = self.graph.receipt(unit)
                if not receipt:
                    continue
                # Files with equal content share a key, and only the first of their units counts as built.
                if receipt.run == self.ticket.token and receipt.key not in seen:
                    tally.built[stage] += 1
                else:
                    tally.reused[stage] += 1
                seen.add(receipt.key)
        return tally

    def is_superseded(self) -> bool:
        """Whether a later run of the recipe has saved another plan."""
        last = last_plan_id(self.store, self.plan.name)
        return last is not None and last.plan != self.plan.id

    def pass_gate(self) -> None:
        """Between phases: stop early for what would stop the release, and free the files that have been read."""
        with self.observer.busy("checking what is built"), self.graph.surveying():
            self.check()
            self.evictor.evict_all()
        self.graph.forget_shared_lists()

    def check(self) -> guards.Contents | None:
        """Raise if what is built so far must not be published. Returns what to record about a release of it."""
        check_sources(self.graph, self.plan, self.ticket.planned)
        for feature in self.plan.recipe.features.values():
            feature.check(self.plan.pipeline, self.graph)
            if not self.plan.is_sample:
                feature.check_full(self.plan.pipeline, self.graph)
        return None if self.plan.is_sample else guards.checked_contents(self.graph, self.plan)
