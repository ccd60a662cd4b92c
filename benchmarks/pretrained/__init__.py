"""t5-small on Multi30k, beside transformers and CTranslate2: beam search, scoring of 50-best lists, and fine-tuning.

Each engine runs in a process of its own, on the same weights and threads. Loading and a first call are not timed.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np

from benchmarks.harness import CACHE, data, peer
from benchmarks.pretrained import engines
from benchmarks.pretrained.engines import Case
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import metric

MODEL = "google-t5/t5-small"
FOLDER = CACHE / "pretrained"
PAIRS_AN_UPDATE = 32


def main(arguments: list[str]) -> dict[str, float]:
    parts = {part.__name__: part for part in (search, scoring, training)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks pretrained", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))))
    parser.add_argument("--lines", type=int, default=256, help="to translate; the other parts grow in proportion")
    options = parser.parse_args(arguments)
    sources, targets = (read_lines(data("multi30k") / f"val.{code}.gz")[: options.lines] for code in ("en", "de"))
    case = Case(str(_member()), options.threads, sources, targets)
    return {name: value for part in options.only for name, value in parts[part](case).items()}


def search(case: Case) -> dict[str, float]:
    """Beam 4. The peers take the better of two batch sizes."""
    bleu, found = metric("bleu", MetricSettings(language="de")), {}
    for name, engine, fast in (
        ("tutti", "tutti_search", False),
        ("tutti_fast", "tutti_search", True),
        ("generate", "generate", False),
        ("ctranslate2", "ctranslate2", False),
        ("ctranslate2_int8", "ctranslate2", True),
    ):
        result = found[name] = run(engine, replace(case, fast=fast))
        result["bleu"] = bleu.score(bleu.statistics(result["output"], [case.targets]))
        print(
            f"{name:17} {result['seconds']:6.1f} s {result['mb']:6.0f} MB {result['bleu']:5.1f} BLEU", file=sys.stderr
        )
    ratios = [
        ("tutti", "generate"),
        ("tutti_fast", "generate"),
        ("tutti", "ctranslate2"),
        ("tutti_fast", "ctranslate2_int8"),
    ]
    figures = {f"{ours}_over_{theirs}": found[theirs]["seconds"] / found[ours]["seconds"] for ours, theirs in ratios}
    return figures | {f"search_{name}_{key}": result[key] for name, result in found.items() for key in ("bleu", "mb")}


def scoring(case: Case) -> dict[str, float]:
    """Both sides compute in float32, and must agree."""
    case = replace(case, sources=case.sources[: max(2, len(case.sources) // 8)])
    case = replace(case, lists=run("tutti_lists", case)["output"])
    ours, theirs = run("tutti_scores", case), run("forward", case)
    np.testing.assert_allclose(ours["output"], theirs["output"], atol=2e-3)
    return _compared("scoring", ours, theirs)


def training(case: Case) -> dict[str, float]:
    """All the weights, with AdamW and no dropout. The loss is that of 32 lines of dev afterwards."""
    count = PAIRS_AN_UPDATE * (1 + max(2, len(case.sources) // 16))
    pairs = list(
        zip(*(read_lines(data("multi30k") / f"train.{code}.gz")[:count] for code in ("en", "de")), strict=True)
    )
    case = replace(case, pairs=pairs, sources=case.sources[:32], targets=case.targets[:32], batch=PAIRS_AN_UPDATE)
    ours, theirs = run("tutti_training", case), run("trainer", case)
    losses = {"training_tutti_loss": ours["output"], "training_peer_loss": theirs["output"]}
    return _compared("training", ours, theirs) | losses


def run(engine: str, case: Case) -> dict:
    python = peer("ctranslate2", ["ctranslate2"]) if engine == "ctranslate2" else sys.executable
    command = [python, engines.__file__, engine]  # As a script, so that a peer imports nothing of ours.
    environment = os.environ | {"OMP_NUM_THREADS": str(case.threads), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        command, input=json.dumps(asdict(case)), env=environment, text=True, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def _compared(task: str, ours: dict, theirs: dict) -> dict[str, float]:
    for name, result in {"tutti": ours, "transformers": theirs}.items():
        print(f"{task}, {name:12} {result['seconds']:6.1f} s {result['mb']:6.0f} MB", file=sys.stderr)
    return {task: theirs["seconds"] / ours["seconds"], f"{task}_tutti_mb": ours["mb"], f"{task}_peer_mb": theirs["mb"]}


def _member():
    """By the steps of `kind: pretrained`."""
    if not (FOLDER / "member" / "member.json").exists():
        from tutti.jobs import hub
        from tutti.jobs.models.pretrained.adoption import adopt
        from tutti.jobs.models.pretrained.settings import Task
        from tutti.jobs.work import Work

        for name in ("fetched", "member"):
            (FOLDER / name).mkdir(parents=True, exist_ok=True)
        hub.fetch_model(Work(FOLDER / "fetched"), hub.resolve(MODEL))
        task = Task(make="encoder-decoder", languages=("en", "de"), prompt=f"{Case.PREFIX}{{source}}")
        adopt(Work(FOLDER / "member"), model=FOLDER / "fetched", task=task)
    return FOLDER / "member"
