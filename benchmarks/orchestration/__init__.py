"""What the orchestrator costs and how well it fills a cluster. Name parts to run only those."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from rich.console import Console

from benchmarks import harness
from benchmarks.orchestration.stand_ins import HOLD
from tutti.jobs.files import read_json
from tutti.orchestrator.execution import privacy
from tutti.orchestrator.execution.progress import Progress
from tutti.orchestrator.planning.graph import Graph, Resources
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.reasons import Reasons
from tutti.orchestrator.store.steps import Store

DATA = {
    "languages": ["en", "zh"],
    "train": {"file": "package:jupyterlab_language_pack_zh_CN/**/*.mo"},
    "dev": {"holdout": 100},
}
TRIALS = 200


def experiment(folder: str, systems: dict) -> Path:
    path = Path(folder, "experiments.yaml")
    path.write_text(json.dumps({"data": DATA, "systems": systems}))
    return path


def command_seconds(*command: object) -> float:
    return harness.seconds(lambda: subprocess.run([*map(str, command)], check=True, capture_output=True), repeats=1)


def members() -> dict[str, float]:
    """`tutti run` from start to end, held to one core and then to two."""
    shape = {"encoder_layers": 2, "decoder_layers": 1, "width": 128, "epochs": 15}
    cores, seconds = sorted(os.sched_getaffinity(0)), {}
    for count in (1, 2):
        with TemporaryDirectory() as folder:
            file = experiment(folder, {"members": {"kind": "train", **shape, "grid": {"seed": [1, 2, 3, 4]}}})
            allowed = ",".join(map(str, cores[:count]))
            seconds[count] = command_seconds("taskset", "-c", allowed, sys.executable, "-m", "tutti", "run", file)
    print(f"Four members: {seconds[1]:.0f} s on one core, {seconds[2]:.0f} s on two")
    return {"two_cores": seconds[1] / seconds[2]}


def sweep() -> dict[str, float]:
    """Trials that only log a number, from a cold start, each side with its own Ray and a new MLflow database."""
    python = harness.peer("tune", ["tensorboardX"])
    with TemporaryDirectory() as folder:
        file = experiment(folder, {"trial": {"kind": "stand-in", "grid": {"number": list(range(TRIALS))}}})
        ours = command_seconds(sys.executable, "-m", "benchmarks.orchestration.stand_ins", "run", file)
        _check_tracked(Path(folder, ".tutti", "mlflow.db"))
        theirs = command_seconds(python, "-m", "benchmarks.orchestration.ray_tune", folder, TRIALS)
        _check_tracked(Path(folder, "mlflow.db"))
    print(f"A trial of {TRIALS}: {1000 * ours / TRIALS:.0f} ms, and {1000 * theirs / TRIALS:.0f} ms in Ray Tune")
    return {"sweep_cost": ours / theirs}


def _check_tracked(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database:
        (count,) = database.execute(
            "select count(distinct run_uuid) from metrics where key like '%train_loss'"
        ).fetchone()
    assert count == TRIALS, f"{path} has the curves of {count} trials."


def search() -> dict[str, float]:
    """`tutti run` of a search whose trials do no work, with Ray's start and MLflow's last write."""
    seconds = {}
    for trials in (TRIALS, 10 * TRIALS):
        with TemporaryDirectory() as folder:
            settings = {"trials": trials, "parallel": 2, "space": {"number": {"low": 0.0, "high": 1.0}}}
            file = experiment(folder, {"trial": {"kind": "stand-in", "search": settings}})
            seconds[trials] = command_seconds(sys.executable, "-m", "benchmarks.orchestration.stand_ins", "run", file)
    print(", ".join(f"A search of {trials:,} trials: {taken:.0f} s" for trials, taken in seconds.items()))
    return {"search_growth": seconds[10 * TRIALS] / seconds[TRIALS]}


def driver_memory() -> dict[str, float]:
    """The peak of the process that plans and schedules, while workers rerank a test set's 50-best lists."""
    peaks = {}
    for sentences in (2_000, 20_000):
        with TemporaryDirectory() as name:
            folder = Path(name)
            size = [_write_lists(folder / each, count) for each, count in (("dev", 50), ("test", sentences))][1]
            sets = {each: {"source": f"{each}.en", "target": f"{each}.de"} for each in ("dev", "test")}
            systems = {
                "theirs": {"kind": "external", "nbest": {each: f"{each}.nbest" for each in sets}},
                "final": {"kind": "rerank", "of": "theirs", "features": ["length"], "method": "regression"},
            }
            file = folder / "experiments.yaml"
            file.write_text(json.dumps({"data": {"languages": ["en", "de"], **sets}, "systems": systems}))
            # The table of results comes after the run, and reads the sets.
            code = "import sys, resource, tutti; tutti.run(sys.argv[1]); print(resource.getrusage(0).ru_maxrss)"
            printed = subprocess.run([sys.executable, "-c", code, file], check=True, capture_output=True).stdout
            peaks[sentences] = int(printed) / 1000
            print(f"The driver, with {size / 1e6:.0f} MB of lists: {peaks[sentences]:.0f} MB")
    return {"driver_memory_growth": peaks[20_000] / peaks[2_000]}


def _write_lists(stem: Path, sentences: int) -> int:
    """Made-up sentences, each with 50 candidates. Returns the size of the lists."""
    generator, words = random.Random(0), [f"w{number}" for number in range(500)]
    texts = [generator.choices(words, k=8) for _ in range(sentences)]
    stem.with_suffix(".en").write_text("".join(f"{stem.name} {' '.join(text).upper()}\n" for text in texts))
    stem.with_suffix(".de").write_text("".join(f"{' '.join(text)}\n" for text in texts))
    with stem.with_suffix(".nbest").open("w") as file:
        for index, text in enumerate(texts):
            for rank in range(50):
                file.write(f"{index} ||| {' '.join(text[rank % 4 :])} {words[rank]} ||| F0= -{rank} ||| -{rank}\n")
        return file.tell()


def planning() -> dict[str, float]:
    """What `tutti plan` does once it has started. Each member and its average are six steps."""

    def plan(file: Path) -> None:
        planned = open_plan(file, (), None)
        reasons = Reasons(planned)
        for step in planned.steps():
            reasons.verdict(step)

    seconds = {}
    for steps in (1000, 10_000):
        with TemporaryDirectory() as folder:
            members = {"kind": "train", "grid": {"seed": list(range(steps // 6))}}
            file = experiment(folder, {"members": members, "means": {"kind": "average", "of": "members"}})
            seconds[steps] = harness.seconds(lambda file=file: plan(file), repeats=5)
    print(f"Planning: {seconds[1000]:.2f} s for 1,000 steps, {seconds[10_000]:.2f} s for 10,000")
    return {"planning_growth": seconds[10_000] / seconds[1000]}


def packing() -> dict[str, float]:
    """Chains of steps that sleep, on 16 declared GPUs. The clock starts before the first actor does."""
    generator = random.Random(0)
    with TemporaryDirectory() as folder, patch.dict(os.environ, RAY_OVERRIDE_RESOURCES='{"GPU": 16}'):
        graph = Graph(Store(Path(folder)))
        graph.store.create()
        for chain in range(40):
            before = []
            for link, longest in enumerate((60, 30, 10)):
                seconds = generator.uniform(longest / 4, longest)
                arguments = {"seconds": seconds, "after": before, "resources": Resources(gpus=1), "cost": seconds}
                before = [graph.add(HOLD, f"{chain}.{link}", **arguments)]
        taken = _run(graph)
        bookings = [read_json(graph.store.folder(key) / "booking.json") for key in graph.steps]
    # No schedule is shorter than the work shared equally, which here is longer than any chain.
    bound = sum(step.cost for step in graph.steps.values()) / 16
    twice = sum(
        one["gpu"] == other["gpu"] and one["start"] < other["end"] and other["start"] < one["end"]
        for one, other in combinations(bookings, 2)
    )
    print(f"{len(bookings)} steps on {len({one['gpu'] for one in bookings})} GPUs: {taken:.0f} s; bound {bound:.0f} s")
    return {"schedule_length": taken / bound, "double_bookings": twice}


def _run(graph: Graph) -> float:
    privacy.confine_ray()
    from tutti.orchestrator.execution import cluster
    from tutti.orchestrator.execution.pool import Pool
    from tutti.orchestrator.execution.scheduler import Scheduler

    with cluster.embedded(cpus=16):
        start = time.perf_counter()
        with closing(Scheduler(graph.store, Pool(graph.store.root), 1, Progress(Console(quiet=True)))) as scheduler:
            scheduler.add(list(graph.steps.values()))
            while scheduler.open:
                scheduler.advance()
            return time.perf_counter() - start


def main(arguments: list[str]) -> dict[str, float]:
    parts = {part.__name__: part for part in (members, sweep, search, driver_memory, planning, packing)}
    if unknown := set(arguments) - set(parts):
        sys.exit(f"There is no part {unknown.pop()}. Choose from: {', '.join(parts)}.")
    return {name: value for part in arguments or parts for name, value in parts[part]().items()}
