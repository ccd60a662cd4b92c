"""The arguments that all commands on an experiments file share."""

from pathlib import Path
from typing import Annotated

import typer

EXPERIMENTS = Path("experiments.yaml")

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The experiments file.")]
FileOption = Annotated[Path, typer.Option("--file", "-f", help="The experiments file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting: a dotted key and a YAML value."),
]
StoreOption = Annotated[
    Path | None, typer.Option("--store", metavar="DIR", help="The store. By default .tutti beside the file.")
]
