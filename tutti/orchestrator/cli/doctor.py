"""`tutti doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tutti.orchestrator.execution.diagnosis import Diagnosis, Facts


def doctor(
    address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Check every node of this Ray cluster, or `auto` for the one here."),
    ] = None,
    store: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the store is, or will be. Nothing is left there.")
    ] = Path(".tutti"),
    as_json: Annotated[bool, typer.Option("--json", help="Print all that a bug report needs, as JSON.")] = False,
) -> None:
    """Check that this machine or cluster can run an experiment, and how fast. Exits with 1 on a problem."""
    import json
    from dataclasses import asdict

    from tutti.orchestrator.execution.diagnosis import diagnose

    typer.echo("Checking. This takes about a minute.", err=True)
    found = diagnose(address, store)
    typer.echo(json.dumps(asdict(found), indent=1, ensure_ascii=False) if as_json else "\n".join(_lines(found)))
    raise typer.Exit(int(bool(found.problems)))


def _lines(found: Diagnosis) -> Iterator[str]:
    for node in found.nodes:
        yield f"{node['name']} ({node['address']}): {node['cpus']:g} cores, {node['gpus']:g} GPUs"
        yield from (f"  {title:11}{text}" for title, text in _findings(node))
    if found.store:
        yield f"Store: renames and leases work at {found.store['path']}."
    if reduced := found.all_reduce:
        yield "All-reduce: {megabytes_per_second:,} MB/s among {ranks} ranks, with {backend}.".format_map(reduced)
    yield from (f"{typer.style('problem:', fg='red')} {problem}" for problem in found.problems)
    if not found.problems:
        yield typer.style("No problems.", fg="green")


def _findings(node: Facts) -> Iterator[tuple[str, str]]:
    """As far as the node's check came."""
    if "torch" in node:
        build = f"for CUDA {node['cuda']}" if node["cuda"] else "without CUDA"
        yield "torch", f"{node['torch']}, {build}"
        yield "driver", node["driver"] or "none"
    if "device" in node:
        yield "device", node["device"] if node["gpus"] else node["processor"]
        yield "precision", node["precision"]
        yield "attention", node["attention"]
    if differences := node.get("differences"):
        yield "agreement", f"within {max(differences.values()):.1g} nats a token of plain torch on the CPU"
    if "tokens_per_second" in node:
        yield "training", f"{node['tokens_per_second']:,} target tokens a second (preset {node['model']})"
