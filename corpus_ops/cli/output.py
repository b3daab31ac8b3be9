"""How commands print."""

import json
import sys

from corpus_ops.notation import printable


def show(text: str) -> None:
    """A result. File names and corpus text in it cannot steer the terminal."""
    print(printable(text), flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def note(text: str) -> None:
    """Progress, which stays out of the result's way."""
    print(printable(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"warning: {text}")
