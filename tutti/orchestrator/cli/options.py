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
RunOption = Annotated[
    str | None, typer.Option("--run", metavar="ID", help="Take this recorded run, whatever the file says now.")
]
Only = Annotated[
    list[str] | None, typer.Option("--only", metavar="SYSTEM...", help="Only these systems, and what they need.")
]
MoreOnly = Annotated[list[str] | None, typer.Argument(hidden=True)]


def file_and_systems(file: Path, only: list[str] | None, more: list[str] | None) -> tuple[Path, list[str]]:
    """An option takes one value, so the further names of `--only A B C` arrive as arguments."""
    if not only:
        if more:
            raise typer.BadParameter(f"Give one file, not also {more[0]}. Systems are chosen with --only.")
        return file, []
    words = [str(file), *(more or ())]
    files = [word for word in words if word.endswith((".yaml", ".yml")) or Path(word).is_file()]
    if len(files) > 1:
        raise typer.BadParameter(f"Give one file, not {' and '.join(files)}.")
    return Path(files[0]) if files else EXPERIMENTS, only + [word for word in words if word not in files]
