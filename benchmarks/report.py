"""How the time of `tutti report` grows with the number of systems, and how soon `tutti --help` answers.

The systems are Multi30k's references with a share of their words replaced, brought in as `external`.
"""

import io
import json
import random
from functools import partial
from pathlib import Path

from rich.console import Console

from benchmarks.harness import CACHE, data, seconds, tutti
from tutti.jobs.lines import read_lines, write_lines
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.snapshot import current_record
from tutti.orchestrator.reports.reporter import Reporter
from tutti.orchestrator.reports.terminal import show

FOLDER = CACHE / "report"
SETS = {"dev": "val", "test": "test_2016_flickr"}
FEW, MANY = 20, 200


def main(arguments: list[str]) -> dict[str, float]:
    files = {count: _experiment(count) for count in (FEW, MANY)}
    tutti("run", files[MANY])
    ways = {
        "table": lambda file: tutti("report", file),
        "html": lambda file: tutti("report", file, "--html", FOLDER / "report.html"),
        "table_without_start_up": _report,
    }
    figures = {"help_seconds": seconds(partial(tutti, "--help"), repeats=5)}
    for way, report in ways.items():
        few, many = (seconds(partial(report, file)) for file in files.values())
        figures |= {f"{way}_{FEW}_seconds": few, f"{way}_{MANY}_seconds": many, f"{way}_ratio": many / few}
    return figures


def _report(file: Path) -> None:
    plan = open_plan(file, None, None)
    show(Reporter(plan.store).report(current_record(plan)), Console(file=io.StringIO()))


def _experiment(count: int) -> Path:
    FOLDER.mkdir(parents=True, exist_ok=True)
    sets = {
        name: {side: str(data("multi30k") / f"{stem}.{code}.gz") for side, code in (("source", "en"), ("target", "de"))}
        for name, stem in SETS.items()
    }
    systems = {
        f"system{seed}": {
            "kind": "external",
            "translations": {name: _spoilt(name, Path(sets[name]["target"]), seed) for name in SETS},
        }
        for seed in range(count)
    }
    file = FOLDER / f"{count}.yaml"
    file.write_text(json.dumps({"data": {"languages": ["en", "de"], **sets}, "systems": systems}))
    return file


def _spoilt(name: str, references: Path, seed: int) -> str:
    if not (path := FOLDER / f"{name}.{seed}.txt").exists():
        generator, lines = random.Random(seed), map(str.split, read_lines(references))
        share = generator.uniform(0.2, 0.4)
        write_lines(path, (" ".join("und" if generator.random() < share else word for word in line) for line in lines))
    return path.name
