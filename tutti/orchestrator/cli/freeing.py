"""`tutti gc`."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutti.jobs.errors import InputError
from tutti.orchestrator.api import open_built
from tutti.orchestrator.cli.options import EXPERIMENTS, FileArgument, Overrides, StoreOption

if TYPE_CHECKING:
    from tutti.orchestrator.store.garbage import Garbage


def gc(
    file: FileArgument = EXPERIMENTS,
    forget: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="Also delete this recorded run, and what only it uses.")
    ] = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Also delete the checkpoints that no unfinished system needs.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    overrides: Overrides = None,
    store: StoreOption = None,
) -> None:
    """Show, and on confirmation delete, what no experiment or recorded run refers to."""
    from rich.filesize import decimal

    from tutti.orchestrator.store.garbage import Garbage

    built = open_built(file, overrides, store)
    if built.store.format() is None:
        raise InputError("There is no store here.", built.store.root)
    current = built.current if file.exists() else None
    if isinstance(current, InputError):
        built.note(f"Only the recorded runs count, since the file cannot be planned now ({str(current).rstrip('.')}).")
        current = None
    garbage = Garbage(built.store, current, forget or (), checkpoints)
    found = garbage.find()
    _list_runs(garbage)
    _list_kept_checkpoints(garbage)
    if not found:
        print("Nothing to delete.")
        return
    print("Needed by nothing that is kept:")
    for path in found:
        print(f"  {_size([path]):>9}  {_described(garbage, path)}")
    if yes or typer.confirm(f"Delete these {_size(found)}?", err=True):
        print(f"Freed {decimal(garbage.delete(found))}.")


def _list_runs(garbage: "Garbage") -> None:
    from tutti.orchestrator.store import records

    store, recorded = garbage.store, records.load_all(garbage.store)
    uses = Counter(key for record in (*recorded, garbage.current) if record for key in record.steps)
    print("Recorded runs, with what --forget would free:")
    for record in recorded:
        own = [folder for key in record.steps if uses[key] == 1 for folder in (store.folder(key), store.work(key))]
        changes = "".join(f" --set {override}" for override in record.overrides)
        when = datetime.fromtimestamp(record.time)
        print(f"  {record.id}  {when:%Y-%m-%d %H:%M}  {_size(own):>9}  {record.experiment}{changes}")


def _list_kept_checkpoints(garbage: "Garbage") -> None:
    users = garbage.checkpoint_users()
    if garbage.checkpoints:
        for path, steps in users.items():
            if steps:
                print(f"Kept for {steps[0]}: {_size([path])}  {_described(garbage, path)}")
    elif spare := [path for path, steps in users.items() if not steps]:
        print(f"--checkpoints would free {_size(spare)} more.")


def _described(garbage: "Garbage", path: Path) -> str:
    label = (garbage.store.manifest(garbage.store.key_of(path) or path.name) or {}).get("label", "")
    return f"{path.relative_to(garbage.store.root)}  {label}".rstrip()


def _size(paths: list[Path]) -> str:
    from rich.filesize import decimal

    from tutti.orchestrator.store.garbage import size

    return decimal(size(paths))
