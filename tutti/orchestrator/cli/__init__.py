"""The `tutti` command. Its modules import their machinery inside each command, so that `--help` is quick."""

import gc
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from tutti.jobs.errors import DISK_FULL, InputError, JobError, is_disk_full
from tutti.orchestrator.cli import (
    doctor,
    evaluate,
    experiments,
    freeing,
    remote,
    reranking,
    review,
    starting,
    translate,
)

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Experiments": (starting.init, experiments.plan, experiments.run, freeing.gc, starting.schema),
    "Clusters": (remote.submit, remote.status, remote.logs, remote.cancel, doctor.doctor),
    "Results": (review.report, review.compare, review.ui),
    "Translating": (translate.translate, translate.export),
    "Files from any toolkit": (evaluate.evaluate, reranking.mbr, reranking.tune, reranking.rerank),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tutti-mt"))
        raise typer.Exit


@app.callback()
def _tutti(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Build the best translation system that a corpus allows, with evidence for what each step gained."""


def main() -> None:
    gc.set_threshold(100_000)  # Imports and long lists make many objects and little garbage.
    with reporting_errors():
        app(prog_name="tutti")


@contextmanager
def reporting_errors() -> Iterator[None]:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that clean-ups run.
    try:
        yield
    except (InputError, JobError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if is_disk_full(error):
            sys.exit(f"error: {DISK_FULL}")
        if error.filename is None:
            raise
        print(f"error: {error.filename}: {error.strerror}.", file=sys.stderr)
        sys.exit(2)
