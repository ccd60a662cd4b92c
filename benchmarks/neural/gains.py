"""What the multilingual MiniLM does on real data."""

import json
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import data, tutti
from benchmarks.neural.inputs import MINILM, beams, captions, load
from tutti.jobs.alignment.aligner import Aligner
from tutti.jobs.alignment.training import train_aligner
from tutti.jobs.lines import iter_lines, write_lines
from tutti.jobs.work import Work

SENTENCES, CANDIDATES = 300, 8
EXPERIMENT = f"""
data:
  languages: [en, de]
  dev: {{source: dev.en, target: dev.de}}
  test: {{source: test.en, target: test.de}}
scoring:
  neural: {{meaning: {{model: {MINILM}, fast: true}}}}
baseline: usual
systems:
  t5: {{kind: external, nbest: {{dev: dev.nbest, test: test.nbest}}}}
  usual: {{kind: rerank, of: t5, folds: 0}}
  neural: {{kind: rerank, of: t5, folds: 0, features: [length, mbr, repetition, numbers, meaning]}}
"""
PAIRS, JUDGED, MISMATCHED_EVERY = 50_000, 3000, 10


def feature() -> dict[str, float]:
    """Through `tutti run`, on t5-small's n-best lists of Multi30k."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, part in (("dev", "val"), ("test", "test_2016_flickr")):
            for language, lines in zip(("en", "de"), captions(part, SENTENCES), strict=True):
                write_lines(folder / f"{name}.{language}", lines)
            lists = enumerate(beams(part, SENTENCES, CANDIDATES))
            lines = [f"{index} ||| {text} ||| t5= {score} ||| {score}" for index, one in lists for text, score in one]
            write_lines(folder / f"{name}.nbest", lines)
        (file := folder / "experiments.yaml").write_text(EXPERIMENT)
        print(tutti("run", file, "--cpus", "1"))
        systems = json.loads(tutti("report", file, "--json"))["systems"]
    tests = {name: system["sets"]["test"] for name, system in systems.items()}
    figures = {f"{name}_{key}": test[key] for name, test in tests.items() for key in ("bleu", "chrf")}
    return figures | {key: tests["neural"][key] for key in ("bleu_p_value", "chrf_p_value")}


def mismatches() -> dict[str, float]:
    """Every tenth TVsub pair gets another's target. The aligner learns from all pairs, and both judge a sample."""
    sources, targets = (list(islice(iter_lines(data("tvsub") / f"train.{side}.xz"), PAIRS)) for side in ("en", "zh"))
    generator, is_bad = np.random.default_rng(0), np.arange(PAIRS) % MISMATCHED_EVERY == 0
    targets = [targets[row] for row in np.where(is_bad, generator.integers(PAIRS, size=PAIRS), np.arange(PAIRS))]
    with TemporaryDirectory() as folder:
        text, languages = {"source": sources, "target": targets}, {"source": "en", "target": "zh"}
        aligner = Aligner.load(train_aligner(Work(Path(folder)), lambda: text, languages, min_count=2))
    rows = generator.permutation([row for row in range(PAIRS) if sources[row].strip() and targets[row].strip()])[
        :JUDGED
    ]
    sources, targets, is_bad = [sources[row] for row in rows], [targets[row] for row in rows], is_bad[rows]
    aligned = aligner.align(sources, targets).aligned_ratio
    meaning = load(MINILM, fast=True).statistics(targets, (), None, sources)[:, 0]
    figures = {"mismatched_pairs": float(is_bad.sum())}
    for least in (0.1, 0.3, 0.5):
        lost = np.mean(aligned[~is_bad] < least)
        threshold = np.quantile(meaning[~is_bad], lost)
        found = {"lost": lost, "caught": np.mean(aligned[is_bad] < least), "min_score": threshold}
        found["caught_by_min_score"] = np.mean(meaning[is_bad] < threshold)
        figures |= {f"min_aligned_{least}_{name}": float(value) for name, value in found.items()}
    return figures
