"""Data preparation on TVsub and on ten times as many pairs, and the length filters beside OpusFilter's."""

import argparse
import json
import multiprocessing
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from rich.console import Console

from benchmarks import harness
from tutti.jobs.cleaning.job import clean
from tutti.jobs.data.reading import read_corpus
from tutti.jobs.data.settings import FilterSettings, TextSettings
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.work import Work
from tutti.orchestrator.execution.run import Run
from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.planning.plan import Plan, open_plan

LENGTHS = {"min_words": 3, "max_words": 100, "max_ratio": 3}
EXPERIMENT = {
    "data": {
        "languages": ["en", "zh"],
        "train": {"source": "train.en", "target": "train.zh"},
        "dev": {"holdout": 1000},
        "filter": LENGTHS | {"min_aligned": 0.3, "drop_worst_perplexity": 0.05},
        "vocabulary": {"size": 16000},
    },
    "systems": {"ngrams": {"kind": "ngram-lm", "order": 5}},
}

OPUSFILTER = """
import json, sys, time
from opusfilter.opusfilter import OpusFilter
configuration = json.load(sys.stdin)
started = time.perf_counter()
OpusFilter(configuration).execute_steps(overwrite=True)
print(time.perf_counter() - started)
"""

Pairs = list[tuple[str, str]]


def main(arguments: list[str]) -> dict[str, float]:
    parser = argparse.ArgumentParser("python -m benchmarks data", description=__doc__)
    parser.add_argument("--pairs", type=int, default=400_000, help="the smaller size; by default all of TVsub")
    parser.add_argument("--times", type=int, default=10, help="how many times as many pairs the larger size has")
    parser.add_argument("--only", choices=["filters", "scale"])
    options = parser.parse_args(arguments)
    sides = (read_lines(harness.data("tvsub") / f"train.{language}.xz") for language in ("en", "zh"))
    pairs = list(zip(*sides, strict=True))[: options.pairs]
    harness.CACHE.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=harness.CACHE) as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        write_experiment(small, pairs, 1)
        figures = {} if options.only == "scale" else filters(small)
        if options.only != "filters":
            write_experiment(large, pairs, options.times)
            figures |= {f"{size.name}_{name}": value for size in (small, large) for name, value in scale(size).items()}
            figures["time_growth"] = figures["large_seconds"] / figures["small_seconds"]
    return figures


def write_experiment(folder: Path, pairs: Pairs, times: int) -> None:
    """Each added pair joins two of the shorter real ones, so it is new, a true translation, and about as long."""
    short = sorted(set(pairs), key=lambda pair: (len(pair[0]), pair))[: len(pairs) // 4]
    drawn = np.random.default_rng(0).choice(len(short) ** 2, (times - 1) * len(pairs), replace=False)
    firsts, seconds = (rows.tolist() for rows in np.divmod(drawn, len(short)))
    folder.mkdir()
    for side, language in enumerate(("en", "zh")):
        joined = (f"{short[a][side]} {short[b][side]}" for a, b in zip(firsts, seconds, strict=True))
        write_lines(folder / f"train.{language}", [*(pair[side] for pair in pairs), *joined])
    write_json(folder / "experiments.yaml", EXPERIMENT)


def scale(folder: Path) -> dict[str, float]:
    """Reading, a holdout, every filter, the vocabulary and the token arrays; then a 5-gram model of the Chinese."""
    seconds, gigabytes = watched(folder, tokens=True)
    lm_seconds, lm_gigabytes = watched(folder, tokens=False)
    planner = open_plan(folder / "experiments.yaml", [], None).planner
    [cleaned], [lm] = planner.data.text(["train"]), planner.find_one("ngrams").product.steps
    summary = read_json(cleaned / "summary.json")
    print(f"{folder.name}: kept {summary['kept']:,}, dropped {summary['dropped']}", file=sys.stderr)
    return {
        "pairs": summary["read"],
        "megabytes": sum(path.stat().st_size for path in folder.glob("train.*")) / 1e6,
        "seconds": seconds,
        "memory_gb": gigabytes,
        "lm_ngrams": sum(read_json(lm / "summary.json")["ngrams"]),
        "lm_seconds": lm_seconds,
        "lm_memory_gb": lm_gigabytes,
    }


def watched(folder: Path, tokens: bool) -> tuple[float, float]:
    """A run's seconds, and the peak of the memory of all its processes together, Ray's own included."""
    process = multiprocessing.get_context("spawn").Process(target=run, args=(folder, tokens))
    started, peak = time.perf_counter(), 0
    process.start()
    while process.is_alive():
        with suppress(psutil.Error):
            driver = psutil.Process(process.pid)
            peak = max(peak, sum(one.memory_full_info().pss for one in [driver, *driver.children(recursive=True)]))
        process.join(0.5)
    if process.exitcode:
        sys.exit("A step failed.")
    return time.perf_counter() - started, peak / 1e9


class TokensOnly(Plan):
    """All that a member would need before it starts to train."""

    def steps(self) -> list[Step]:
        data = self.planner.data
        return self.planner.graph.closure([data.tokens(["train"], data.vocabulary())])


def run(folder: Path, tokens: bool) -> None:
    plan = open_plan(folder / "experiments.yaml", [], None)
    plan = TokensOnly(plan.file, plan.store) if tokens else plan
    plan.planner.data.inputs.check()
    plan.store.create()
    sys.exit(Run(plan, Console(stderr=True), lambda record: None).execute().status != "finished")


def filters(folder: Path) -> dict[str, float]:
    """From files to filtered files, one process each. A figure is OpusFilter's time over ours."""
    spaces, words = (harness.seconds(lambda language=language: ours(folder, language)) for language in ("en", "zh"))
    by_spaces, by_characters = (np.median([opusfilter(folder, unit) for _ in range(3)]) for unit in ("word", "char"))
    figures = {
        "filter_words": opusfilter(folder, "word", jieba=True) / words,
        "filter_spaces": by_spaces / spaces,
        "filter_words_against_characters": by_characters / words,
        "filter_pairs_per_second": len(read_lines(folder / "train.en")) / words,
    }
    ours(folder, "en")
    opusfilter(folder, "word")
    kept = [[line.strip() for line in read_lines(folder / name)] for name in ("clean/target.txt", "kept.zh")]
    assert kept[0] == kept[1], "Counting the same way, both must keep the same lines."
    return figures


def ours(folder: Path, language: str) -> None:
    """With English as the target's language, its words are runs between spaces."""
    read, cleaned = folder / "read", folder / "clean"
    for step in (read, cleaned):
        shutil.rmtree(step, ignore_errors=True)
        step.mkdir()
    text = TextSettings(source=folder / "train.en", target=folder / "train.zh")
    read_corpus(Work(read), parts=(text,), languages={"source": "en", "target": language})
    clean(Work(cleaned), corpus=read, settings=FilterSettings(**LENGTHS, duplicates=False), held_out=())


def opusfilter(folder: Path, unit: str, jieba: bool = False) -> float:
    """Its seconds, without its imports. `unit` is how it measures Chinese, after jieba has found the words if asked."""
    units, files, steps = ["word", unit], ["train.en", "train.zh"], []
    if jieba:
        tokenizer = {"Tokenizer": {"tokenizer": "jieba", "languages": ["zh"], "options": {"HMM": False}}}
        parameters = {"inputs": ["train.zh"], "outputs": ["words.zh"], "preprocessors": [tokenizer]}
        files, steps = ["train.en", "words.zh"], [{"type": "preprocess", "parameters": parameters}]
    rules = [
        {"LengthFilter": {"unit": units, "min_length": LENGTHS["min_words"], "max_length": LENGTHS["max_words"]}},
        {"LengthRatioFilter": {"unit": units, "threshold": LENGTHS["max_ratio"] + 1e-6}},
    ]
    steps.append(
        {"type": "filter", "parameters": {"inputs": files, "outputs": ["kept.en", "kept.zh"], "filters": rules}}
    )
    configuration = json.dumps({"common": {"output_directory": str(folder)}, "steps": steps})
    command = [harness.peer("opusfilter", ["opusfilter==3.3.1", "jieba"]), "-c", OPUSFILTER]
    return float(subprocess.run(command, input=configuration, capture_output=True, text=True, check=True).stdout)
