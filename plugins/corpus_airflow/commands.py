"""`up`, `backfill` and `demo`. They join the `corpus-ops` command by entry point, so this module stays light."""

import os
from typing import Annotated

import typer

from corpus_ops.cli.options import Chunks, Force, Memory, RecipeName, Root, Workers
from corpus_ops.cli.output import note, show
from corpus_ops.errors import RecipeError
from corpus_ops.notation import range_ends, recipe_name

Port = Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")]


def up(port: Port = 8080, root: Root = None) -> None:
    """Run a local Airflow.

    It stays in the foreground, uses SQLite and the LocalExecutor, and listens on loopback only.
    """
    from corpus_airflow.local.launcher import LocalAirflow
    from corpus_ops.engine.store import open_store

    try:
        with LocalAirflow(open_store(root), port, note) as airflow:
            show(f"Airflow is up at {airflow.url}\n  user: {airflow.user}\n  password: {airflow.password}")
            show(
                f"  store: {airflow.store.root}\n  your recipes: {airflow.recipes}\nPress Ctrl-C to stop it."
            )
            airflow.watch()
    except KeyboardInterrupt:
        note("Stopped.")


def backfill(
    recipe: RecipeName,
    chunks: Chunks = None,
    numbered_by: Annotated[
        str | None, typer.Option(metavar="PLAN", help="Build the files that had these numbers in this plan.")
    ] = None,
    force: Force = False,
    workers: Workers = None,
    memory: Memory = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a limit for this run, such as max_shrink=1."),
    ] = None,
    wait_for_chunks: Annotated[
        bool, typer.Option(help="Wait for other runs to build the chunks outside the range.")
    ] = True,
    detach: Annotated[bool, typer.Option("--detach", help="Trigger the run, and do not follow it.")] = False,
    url: Annotated[
        str | None,
        typer.Option(metavar="AIRFLOW", help="Another Airflow; its token goes in CORPUS_OPS_AIRFLOW_TOKEN."),
    ] = None,
    root: Root = None,
) -> None:
    """Trigger a recipe's DAG, and follow the run.

    It unpauses the DAG, and builds all chunks or a range.
    """
    from corpus_airflow.local.client import Client
    from corpus_airflow.local.follow import follow
    from corpus_airflow.local.home import Home
    from corpus_airflow.params import limits_in
    from corpus_ops.engine.store import open_store

    if chunks:
        range_ends(chunks)  # A wrong range is refused here, so that it leaves no failed run.
    limits = limits_in(changes)
    if url:
        token = os.environ.get("CORPUS_OPS_AIRFLOW_TOKEN", "").strip()
        if not token:
            raise RecipeError(
                "--url needs a token in CORPUS_OPS_AIRFLOW_TOKEN. Get one with POST /auth/token."
            )
        client = Client(url, token=token)
    else:
        client = Home(open_store(root)).client()
    dag_id = recipe_name(recipe)
    settings = {
        "chunks": chunks,
        "numbered_by": numbered_by,
        "force": force,
        "workers": workers,
        "memory": memory,
        "wait_for_chunks": wait_for_chunks,
        "set": " ".join(limits) or None,
    }
    run_id = client.trigger(dag_id, settings)
    triggered = f"Triggered {client.run_page(dag_id, run_id)}"
    if detach:
        show(triggered)
    else:
        note(triggered)
        show(follow(client, dag_id, run_id, note))


def demo(port: Port = 8080, root: Root = None) -> None:
    """Build a small corpus on a local Airflow.

    It scores, deduplicates, selects and mixes Python's own documentation and sources, as 30 chunks, and then stops.
    """
    from corpus_airflow.local.demo import run_demo
    from corpus_ops.engine.store import open_store

    show(run_demo(open_store(root), port, note))
