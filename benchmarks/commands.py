"""Every local command from start to end, on an experiment that has been run and has the systems `base` and `final`."""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import tutti

FEW_LINES = 100


def main(arguments: list[str]) -> dict[str, float]:
    parser = argparse.ArgumentParser("python -m benchmarks commands", description=__doc__)
    parser.add_argument("file", type=Path)
    file, figures = parser.parse_args(arguments).file, {}

    def timed(name: str, *words: object, stdin: str = "") -> str:
        started = time.perf_counter()
        output = tutti(*words, stdin=stdin)
        figures[name] = time.perf_counter() - started
        print(f"{name}: {figures[name]:.2f} s", file=sys.stderr)
        return output

    tutti("run", file)
    report = json.loads(tutti("report", file, "--json"))
    scored = [system["sets"]["dev"] for system in report["systems"].values() if "dev" in system.get("sets", ())]
    source, language = Path(scored[0]["source"]), ["--language", report["languages"][1]]
    against, lines = ["--reference", scored[0]["references"][0], *language], source.read_text().splitlines(True)
    with TemporaryDirectory() as temporary:
        page, lists, weights, exported = (Path(temporary, name) for name in ("page.html", "lists", "w.json", "system"))
        timed("init", "init", Path(temporary, "new"))
        timed("schema", "schema")
        for command in ("plan", "run", "report"):
            timed(command, command, file)
        timed("report_html", "report", file, "--html", page)
        timed("compare", "compare", "base", "final", "--file", file)
        timed("export", "export", "final", exported, "--file", file)
        timed("translate_base_one", "translate", "base", "--file", file, stdin=lines[0])
        timed("translate_base", "translate", "base", "--file", file, stdin="".join(lines))
        timed("translate_final_one", "translate", exported, stdin=lines[0])
        timed("translate_final", "translate", exported, stdin="".join(lines[:FEW_LINES]))
        timed("translate_final_fast", "translate", exported, "--fast", stdin="".join(lines[:FEW_LINES]))
        lists.write_text(timed("nbest", "translate", "base", "--file", file, "--nbest", 50, stdin="".join(lines)))
        timed("evaluate", "evaluate", *(each["translations"] for each in scored), *against)
        timed("mbr", "mbr", lists, *language)
        timed("tune", "tune", lists, *against, "--output", weights)
        timed("rerank", "rerank", lists, "--weights", weights)
    return figures
