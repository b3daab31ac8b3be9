"""The arguments that several commands share."""

from typing import Annotated

import typer

RecipeName = Annotated[
    str,
    typer.Argument(metavar="RECIPE", help="A built-in's name, a name in CORPUS_OPS_RECIPES, or a YAML file."),
]
Root = Annotated[
    str | None,
    typer.Option(
        metavar="STORE", help="A folder or s3://BUCKET/PREFIX. Default: CORPUS_OPS_ROOT, else ./corpus-data."
    ),
]
Chunks = Annotated[str | None, typer.Option(metavar="RANGE", help="Only these chunks, such as 5-12,20.")]
Force = Annotated[
    bool, typer.Option("--force", help="Rebuild from decompress on, and restore a damaged release.")
]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Processes per running unit.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="Budget per running unit, such as 8GB.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
