"""The `corpus-ops` command. Commands import what they need when they run, so that `--help` is quick."""

import signal
import sys
from importlib import metadata
from typing import Annotated

import typer

from corpus_ops.cli import build, dropin, lookup, upkeep
from corpus_ops.cli.options import note, show
from corpus_ops.errors import CorpusError, explain


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"corpus-ops {metadata.version('corpus-ops')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turn raw text corpora into training data for Megatron-family trainers."""


def make_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_options)
    app.command()(build.run)
    app.command()(upkeep.status)
    for entry in metadata.distribution("corpus-ops").entry_points.select(group="corpus_ops.commands"):
        app.command(entry.name)(entry.load())
    app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
        dropin.preprocess
    )
    app.command(context_settings={"allow_extra_args": True})(dropin.merge)
    app.command()(dropin.verify)
    app.command()(lookup.trace)
    app.command()(lookup.why)
    app.command()(upkeep.gc)
    return app


def main() -> None:
    # So that `kill` and a job scheduler's time limit clean up as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # and a closed terminal, unless under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        make_app()(prog_name="corpus-ops")
    except (CorpusError, OSError) as error:
        failure = explain(error)
        note(f"error: {failure}")
        sys.exit(failure.exit_code)
