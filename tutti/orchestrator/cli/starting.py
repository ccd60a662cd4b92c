"""`tutti init` and `tutti schema`."""

from pathlib import Path
from typing import Annotated

import typer

from tutti.jobs.errors import InputError
from tutti.jobs.files import json_text


def init(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write the quickstart's experiments.yaml and a cluster.yaml to start from."""
    from importlib.resources import files

    starters = {folder / starter.name: starter for starter in files("tutti").joinpath("starter").iterdir()}
    for path in starters:
        if path.exists():
            raise InputError("This file is there already, so nothing was written. Name another folder.", path)
    folder.mkdir(parents=True, exist_ok=True)
    for path, starter in sorted(starters.items()):
        path.write_bytes(starter.read_bytes())
        print(path)


def schema(markdown: Annotated[bool, typer.Option("--markdown", help="As a page to read.")] = False) -> None:
    """Print the JSON Schema of experiments.yaml, for an editor to check and complete it with."""
    from tutti.orchestrator.experiment.schema import json_schema
    from tutti.orchestrator.experiment.schema import markdown as as_markdown
    from tutti.orchestrator.planning.kinds.table import KINDS

    print(as_markdown(KINDS) if markdown else json_text(json_schema(KINDS)))
