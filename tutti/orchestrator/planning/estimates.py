"""How long training will take: its arithmetic, over the speed at which the store's latest members were trained."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

from tutti.jobs.data.corpus import shards_of
from tutti.jobs.data.vocabulary import usual_size
from tutti.jobs.files import read_json
from tutti.jobs.models.settings import CARD, Shape
from tutti.jobs.training import defaults
from tutti.jobs.training.defaults import flops
from tutti.jobs.work import SUMMARY
from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.planning.kinds.data import CLEAN, READ
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.store.migration import TRAINING

BYTES_A_TOKEN = 4.5
TOKENS_A_LINE = 15
CORE_FLOPS = 6e10
"""Of a core with AVX2, until the store knows better."""
LATEST, LEAST_SECONDS = 5, 10
"""The runs that tell the speed. A shorter one is mostly its start."""


class Estimates:
    """The plan's data must have been checked."""

    def __init__(self, plan: Plan) -> None:
        self._store, self._graph, self._sizes = plan.store, plan.planner.graph, plan.planner.data.inputs.sizes

    def of(self, step: Step) -> tuple[float, str] | None:
        """For a training step: its seconds, and whether those are of a core, of a GPU, or of the clock."""
        if step.job.kind not in TRAINING:
            return None
        settings, continues = step.arguments["settings"], step.arguments["start"] is not None
        budget = 60 * (settings.minutes or math.inf), "the clock"
        if settings.minutes and settings.epochs == "auto" and not settings.updates:
            return budget
        corpus, weights, (speed, unit) = self._tokens(step), self._weights(step), self._speed
        epochs = defaults.foreseen_epochs(settings, corpus, continues)
        consistency = defaults.choose_consistency(settings, epochs, corpus, weights, continues)
        return min((flops(weights, epochs * corpus, consistency) / speed, unit), budget)

    def _tokens(self, step: Step) -> int:
        """In an epoch."""
        tokens = self._step(step.arguments["tokens"])
        if "corpora" not in tokens.arguments:  # It replays a share of other corpora.
            return int(self._tokens(tokens) * (1 + tokens.arguments["ratio"]))
        sizes = (self._bytes(each.folder) * max(each.weights) for each in tokens.arguments["corpora"])
        return max(1, round(sum(sizes) / BYTES_A_TOKEN))

    def _bytes(self, corpus: Path) -> float:
        """On one side. What is yet to be cleaned or translated is taken to keep its size."""
        if self._store.manifest(corpus.name):
            return sum(shard.size / len(shard.languages) for shard in shards_of(corpus))
        origins = [need for need in self._step(corpus).needs if need.job.kind in (READ.kind, CLEAN.kind)]
        return self._sizes[corpus] + sum(self._bytes(self._store.folder(need.key)) for need in origins)

    def _weights(self, step: Step) -> int:
        if step.gigabytes:
            return round(step.gigabytes * 1e9 / 4)
        if parent := step.arguments.get("start") or step.arguments.get("member"):
            return self._weights(self._step(parent))
        if step.job.kind not in TRAINING:  # An exported member.
            return sum(path.stat().st_size for path in step.arguments["files"].values()) // 4
        size = self._step(step.arguments["vocabulary"]).arguments["settings"].size
        tokens = self._tokens(step)
        pieces = defaults.given(size, usual_size(2 * tokens // TOKENS_A_LINE, characters=100))
        return defaults.choose_shape(step.arguments["settings"], tokens, None, pieces).weights

    def _step(self, path: Path) -> Step:
        step = self._graph.step_of(path)
        assert step is not None
        return step

    @cached_property
    def _speed(self) -> tuple[float, str]:
        runs: list[tuple[dict[str, Any], dict[str, Any]]] = []
        for path in sorted(self._store.steps.glob(f"*/{CARD}"), key=lambda path: -path.stat().st_mtime):
            manifest = self._store.manifest(path.parent.name) or {}
            seconds = manifest.get("gpu_seconds") or manifest.get("cpu_seconds", 0)
            is_telling = manifest.get("kind") in TRAINING and seconds >= LEAST_SECONDS
            if is_telling and "shape" in (summary := read_json(path.with_name(SUMMARY))):
                runs.append((manifest, summary))
            if len(runs) == LATEST:
                break
        if not runs:
            return CORE_FLOPS, "a core"
        held, unit = ("gpu_seconds", "a GPU") if runs[0][0]["gpu_seconds"] else ("cpu_seconds", "a core")
        runs = [run for run in runs if bool(run[0]["gpu_seconds"]) == (held == "gpu_seconds")]
        work = sum(
            flops(Shape(**run["shape"]).weights, run["updates"] * run["batch_tokens"], run.get("consistency", 0))
            for _, run in runs
        )
        return work / sum(manifest[held] for manifest, _ in runs), unit


def spoken(seconds: float, unit: str) -> str:
    """To two digits at most."""
    size, name = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    amount = f"{max(float(f'{seconds / size:.2g}'), 1):,g} {name}"
    return amount if unit == "the clock" else f"{amount} of {unit}"
