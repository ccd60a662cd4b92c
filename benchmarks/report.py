"""How `tutti report` grows with the number of systems, how quickly its page answers, and how soon `--help` does.

The systems are Multi30k's references with a share of their words replaced, brought in as `external`.
"""

import json
import random
from functools import partial
from pathlib import Path

from benchmarks.harness import CACHE, data, seconds, tutti
from tests.support.browser import browser_page
from tutti.jobs.lines import read_lines, write_lines

FOLDER = CACHE / "report"
PAGE = FOLDER / "report.html"
SETS = {"dev": ("val", 1000), "test": ("train", 3000)}
FEW, MANY = 5, 50
CHANGE = """([name, value]) => {
  const control = document.querySelector(`[name=${name}]`);
  control.value = value;
  control.dispatchEvent(new Event("input", {bubbles: true}));
  return document.body.offsetHeight;  // Makes the browser lay the page out.
}"""


def main(arguments: list[str]) -> dict[str, float]:
    files = {count: _experiment(count) for count in (FEW, MANY)}
    tutti("run", files[MANY])
    figures = {"help_seconds": seconds(partial(tutti, "--help"))}
    for count, file in files.items():
        figures[f"table_{count}_seconds"] = seconds(partial(tutti, "report", file))
        figures[f"html_{count}_seconds"] = seconds(partial(tutti, "report", file, "--html", PAGE))
        figures |= {f"page_{count}_{name}": value for name, value in _page().items()}
    return figures


def _page() -> dict[str, float]:
    with browser_page() as page:

        def load() -> None:
            page.goto(PAGE.resolve().as_uri())
            page.wait_for_selector("article")

        return {
            "megabytes": PAGE.stat().st_size / 1e6,
            "open_seconds": seconds(load),
            "other_system_seconds": seconds(partial(page.evaluate, CHANGE, ["second", "3"])),
            "search_seconds": seconds(partial(page.evaluate, CHANGE, ["search", "Hund"])),
        }


def _experiment(count: int) -> Path:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, (stem, lines) in SETS.items():
        for code in ("en", "de"):
            write_lines(FOLDER / f"{name}.{code}", read_lines(data("multi30k") / f"{stem}.{code}.gz")[:lines])
    sets = {name: {"source": f"{name}.en", "target": f"{name}.de"} for name in SETS}
    systems = {
        f"system{seed}": {"kind": "external", "translations": {name: _spoilt(name, seed) for name in SETS}}
        for seed in range(count)
    }
    file = FOLDER / f"{count}.yaml"
    file.write_text(json.dumps({"data": {"languages": ["en", "de"], **sets}, "systems": systems}))
    return file


def _spoilt(name: str, seed: int) -> str:
    if not (path := FOLDER / f"{name}.system{seed}.txt").exists():
        generator, lines = random.Random(seed), map(str.split, read_lines(FOLDER / f"{name}.de"))
        share = generator.uniform(0.2, 0.4)
        write_lines(path, (" ".join("und" if generator.random() < share else word for word in line) for line in lines))
    return path.name
