"""`corpus-ops run`, which builds a recipe here or on Slurm, or with --dry-run says what it would build."""

import shlex
import signal
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from corpus_ops.cli.options import Chunks, Force, Json, Memory, RecipeName, Root, Workers
from corpus_ops.cli.output import note, numbered, show, show_json
from corpus_ops.errors import RecipeError
from corpus_ops.notation import count_of, show_ranges, show_size, some

if TYPE_CHECKING:
    from corpus_ops.engine.execute.observer import Observer
    from corpus_ops.engine.plan import Plan
    from corpus_ops.engine.store import Store
    from corpus_ops.recipe.loading import RecipeFile
    from corpus_ops.runs.request import Request


def run(
    recipe: RecipeName,
    chunks: Chunks = None,
    force: Force = False,
    workers: Workers = None,
    memory: Memory = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe key, such as dedup.threshold=0.9."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Publish under another name.")] = None,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Try about N rows of each source, as RECIPE+sample."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be built and why; write nothing.")
    ] = False,
    global_batch_size: Annotated[
        int | None, typer.Option(metavar="G", min=1, help="The trainer's, for the iterations of mix.phases.")
    ] = None,
    seq_length: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The trainer's, likewise.")
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Build on this machine, even if the recipe asks for Slurm.")
    ] = False,
    as_json: Json = False,
    root: Root = None,
) -> None:
    """Build a recipe, and publish it."""
    from corpus_ops.engine.store import open_store
    from corpus_ops.recipe.loading import load_recipe
    from corpus_ops.runs.request import make_request

    loaded = load_recipe(recipe, changes or (), name).sampled(sample)
    if sample and chunks:
        raise RecipeError("a sample chooses its own files. Leave out --chunks.")
    if bool(global_batch_size) != bool(seq_length):
        raise RecipeError("give both --global-batch-size and --seq-length, or neither.")
    if seq_length and not (loaded.recipe.mix and loaded.recipe.mix.phases):
        raise RecipeError(
            "--global-batch-size and --seq-length are for a recipe with mix.phases. Leave them out."
        )

    store = open_store(root)
    request = make_request(chunks, force, workers, memory)
    if dry_run:
        _dry_run(store, loaded, request, as_json, local)
        return

    from corpus_ops.documents.sampling.forecast import describe_full_build, full_build
    from corpus_ops.release.ending import describe_release, describe_warnings
    from corpus_ops.release.training.phases import BatchShape
    from corpus_ops.runs.drivers import driver_for
    from corpus_ops.runs.run import start
    from corpus_ops.runs.slurm.driver import SlurmDriver

    with _observer() as observer:
        running = start(store, loaded, request, observer)
        driver = driver_for(running, local=local)
        if isinstance(driver, SlurmDriver):
            # A lost connection to the login node must not cancel the jobs, so it only ends this process.
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
                signal.signal(signal.SIGHUP, signal.SIG_DFL)
        elif not running.ticket.is_unchanged:
            # Only the command forks early. A program that calls `corpus_ops.run` may not be safe to fork.
            at_once = min(running.concurrency, len(running.plan.chunks))
            running.builder.fork_now(at_once, running.first_try(at_once).memory)
        try:
            ending = driver.drive()
        except KeyboardInterrupt:
            with suppress(OSError):  # The cause may be that the terminal was closed.
                observer.say("Stopped. Finished work is kept: run the same command to go on.")
            raise
    result: dict[str, object] = {
        "release": ending.release.location if ending.release else None,
        "built": ending.built,
        "missing": ending.missing,
        "warnings": [notice.model_dump() for notice in ending.warnings],
    }
    if ending.release and sample:
        forecast = full_build(running.plan.pipeline, running.graph, ending.release.manifest)
        result["forecast"] = forecast
        lines = [
            describe_release(ending.release, ending.warnings, running.tally(), arguments=False),
            *describe_full_build(forecast, loaded.recipe.drops_copies),
            f"To read its documents and move its cut-offs: corpus-ops explore {shlex.quote(ending.release.location)}",
            f"Rejected examples and each rule's values: {ending.release.location}/report.html",
        ]
    elif ending.release:
        batch = BatchShape(global_batch_size, seq_length) if global_batch_size and seq_length else None
        lines = [describe_release(ending.release, ending.warnings, running.tally(), batch=batch)]
    else:
        missing = show_ranges(ending.missing)
        lines = [
            f"No release yet: chunks {missing} are missing. Build them with --chunks {missing}.",
            f"  {running.tally()}",
            *describe_warnings(ending.warnings),
        ]
    if as_json:
        note("\n".join(lines))
        show_json(result)
    else:
        show("\n".join(lines))


def _observer() -> "AbstractContextManager[Observer]":
    """Bars on a terminal, and plain lines anywhere else."""
    if sys.stderr.isatty():
        from corpus_ops.cli.bars import Bars

        return Bars()
    from corpus_ops.engine.execute.observer import Observer

    return nullcontext(Observer(note))


def _is_latest(store: "Store", plan: "Plan") -> bool:
    from corpus_ops.engine.store.releases import has_manifest, history, latest_id

    latest = latest_id(store, plan.name) or ""
    published = history(store, plan.name).get(latest)
    return published is not None and published.plan == plan.id and has_manifest(store, plan.name, latest)


def _dry_run(store: "Store", loaded: "RecipeFile", request: "Request", as_json: bool, local: bool) -> None:
    """Show what a run would build and why, and stop if the disk is too small for that."""
    from corpus_ops.engine.execute.observer import Observer
    from corpus_ops.engine.forecast import Forecast, forecast
    from corpus_ops.engine.graph import Graph, Unit
    from corpus_ops.engine.needs import Needs
    from corpus_ops.engine.space import disk
    from corpus_ops.runs import guards
    from corpus_ops.runs.planner import make_plan
    from corpus_ops.runs.slurm.commands import rehearse
    from corpus_ops.runs.unchanged import sealed_inventory

    observer = Observer(note)
    with observer.busy("listing the sources"):
        plan, _ = make_plan(loaded, store, observer)
    with observer.busy(f"looking for what is built of {count_of(len(plan.chunks), 'chunk')}"):
        graph = Graph(store, plan)
        needs = Needs(graph, request.chunks, request.force)
        outlook = Forecast()
        if request.force or not sealed_inventory(store, plan):
            guards.check_shrink(store, plan)
            outlook = forecast(needs)
        free = disk.free_space(store)
    if outlook.builds:
        from corpus_ops.features.read.reading import look_at_sources

        look_at_sources(graph)
        if not local:
            resources = plan.recipe.resources
            rehearse([resources.submission(phase.placement) for phase in plan.pipeline.phases], observer.warn)
    if as_json:
        show_json(
            {"would_build": outlook.builds, "download": outlook.download, "disk": outlook.disk, "free": free}
        )
    else:
        show(f"{plan.name}: {count_of(len(plan.chunks), 'chunk')}; {outlook.summary}")
        width = max([10, *map(len, outlook.builds)])
        for stage, reasons in outlook.builds.items():
            for reason, numbers in reasons.items():
                labels = some([graph.label(Unit(stage, number)) for number in numbers or ()])
                if numbers and graph.nodes[stage].over.name == "chunk":
                    labels = f"{numbered('chunk', numbers)}: {labels}"
                show(f"  {stage:<{width}}  {reason}" + (f" ({labels})" if labels else ""))
        if not outlook.builds and not _is_latest(store, plan):
            show("The latest release is gone or is another plan's, so the run would publish this one.")
        show(
            f"Download: {show_size(outlook.download)}. "
            f"Disk: about {show_size(outlook.disk)}, of {show_size(free)} free."
        )
    if outlook.disk:
        disk.require(store, outlook.disk, outlook.download)
