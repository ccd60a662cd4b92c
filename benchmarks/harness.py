"""What the benchmarks share: where the data is, the peers' environments, and a clock."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

CACHE = Path(__file__).resolve().parent.parent / ".benchmarks"


def data(name: str) -> Path:
    """A corpus in the folder that TUTTI_DATA names."""
    if "TUTTI_DATA" not in os.environ or not (path := Path(os.environ["TUTTI_DATA"], name)).exists():
        sys.exit(f"Set TUTTI_DATA to a folder that holds {name}. docs/benchmarks.md says where to get it.")
    return path.resolve()


def peer(name: str, packages: Sequence[str], without_dependencies: Sequence[str] = (), python: str = "") -> Path:
    """The Python of an environment that holds a peer. It borrows our packages, so that both sides run one torch.

    A peer that needs another `python` than ours borrows nothing.
    """
    folder = CACHE / name
    interpreter, receipt = folder / "bin" / "python", folder / "installed.txt"
    wanted = repr([*packages, *without_dependencies])
    if not receipt.exists() or receipt.read_text() != wanted:
        subprocess.run([python or sys.executable, "-m", "venv", folder], check=True)
        ours = [path for path in sys.path if path.endswith("site-packages") and not python]
        (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(ours))
        for options, names in (([], packages), (["--no-deps"], without_dependencies)):
            if names:
                subprocess.run(
                    [interpreter, "-m", "pip", "install", "-q", *options, *names], check=True, stdout=sys.stderr
                )
        receipt.write_text(wanted)
    return interpreter


def tutti(*arguments: object, stdin: str = "") -> str:
    """What the command prints."""
    command = [Path(sys.executable).with_name("tutti"), *map(str, arguments)]
    return subprocess.run(command, input=stdin, check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
