"""What MRT gains with its default settings, beside a control, and the two studies of Shen et al. on RNNsearch."""

import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path

import torch

from benchmarks import members
from benchmarks.harness import CACHE
from benchmarks.mrt.speed import updater
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.decoding.settings import Decoder, DecodeSettings
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.scoring import score_systems
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import METRICS
from tutti.jobs.models.member import Member
from tutti.jobs.mrt.finetune import build_risk, choose_recipe, mrt
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.training.batches import Batches, Examples
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.settings import TrainSettings
from tutti.jobs.training.train import prepare, train
from tutti.jobs.work import Work

SEEDS = (1, 2, 3)
ALPHAS = (0.005, 0.05, 0.3, 1.0)
TIMED_UPDATES = 8


@dataclass(frozen=True)
class Run:
    """A member, trained further by MRT, by maximum likelihood, or not at all."""

    member: str
    settings: MrtSettings | TrainSettings | None = None

    @property
    def corpus(self) -> Path:
        return members.corpus(members.MEMBERS[self.member][0])

    @property
    def folder(self) -> Path:
        return CACHE / "mrt" / f"{self.member}-{sha256(repr(self.settings).encode()).hexdigest()[:12]}"

    def result(self, sets: tuple[str, ...] = ("dev", "test")) -> dict[str, float]:
        """Its scores, as `dev_bleu` and so on. A run that has finished before is not repeated."""
        if not (path := self.folder / "result.json").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            translator, scores = Decoder(members=(self._train(),)).load(), {}
            for name in sets:
                texts = translator.translate(read_lines(self.corpus / f"{name}.source"))
                (found,) = score_systems([texts], [read_lines(self.corpus / f"{name}.target")], self.scoring)
                scores |= {f"{name}_{metric}": found.corpus(metric) for metric in METRICS}
            write_json(path, scores)
        return read_json(path)

    @property
    def scoring(self) -> MetricSettings:
        return MetricSettings(language=members.CORPORA[members.MEMBERS[self.member][0]][1][1])

    def _train(self) -> Path:
        start, corpus = members.member(self.member), self.corpus
        if self.settings is None:
            return start
        dev = {"dev_source": corpus / "dev.source", "dev_references": (corpus / "dev.target",)}
        common = {"settings": self.settings, "start": start, "tokens": corpus / "tokens", "metric": self.scoring, **dev}
        if isinstance(self.settings, MrtSettings):
            mrt(Work(self.folder), decode=DecodeSettings(), **common)
        else:
            train(Work(self.folder), vocabulary=corpus / "vocabulary", **common)
        return self.folder


@cache
def control(name: str) -> TrainSettings:
    """The member's own training, continued for as many updates as take the time of MRT's on this machine."""
    member, run, settings = Member.load(members.member(name)), Run(name), MrtSettings()
    examples = Examples(Tokens.load(run.corpus / "tokens"), member.card.direction)
    risk = build_risk(member, settings, examples, run.scoring)
    batches = Batches(examples, member, sentences=settings.batch_sentences)
    recipe = choose_recipe(risk, batches.per_epoch, dev_sentences=1000)

    def seconds(objective, batches, recipe) -> float:
        update = updater(member, objective, batches, replace(recipe, learning_rate=0.0))
        return statistics.median([update(number) for number in range(2 + TIMED_UPDATES)][2:])

    budget = recipe.updates * seconds(risk, batches, recipe)
    own = members.MEMBERS[name][1].model_copy(update={"learning_rate": "auto", "epochs": "auto"})
    likelihood = Likelihood(member.network, own.label_smoothing)
    updates = round(budget / seconds(likelihood, *prepare(own, member, examples, dev_tokens=1, continues=True)))
    print(
        f"{name}: MRT's {recipe.updates} updates take {budget:.0f} s, as do {updates} ordinary ones.", file=sys.stderr
    )
    return own.model_copy(update={"updates": updates})


def against_control(name: str) -> dict[str, list[Run]]:
    return {
        "start": [Run(name)],
        "mrt": [Run(name, MrtSettings(seed=seed)) for seed in SEEDS],
        "control": [Run(name, control(name).model_copy(update={"seed": seed})) for seed in SEEDS],
    }


STUDIES = {
    "transformer": lambda: against_control("base"),
    "tatoeba": lambda: against_control("tatoeba"),
    "rnnsearch": lambda: against_control("rnnsearch"),
    "losses": lambda: {loss: [Run("rnnsearch", MrtSettings(loss=loss))] for loss in METRICS},
    "alpha": lambda: {str(alpha): [Run("rnnsearch", MrtSettings(alpha=alpha))] for alpha in ALPHAS},
}


def report(studies: list[str], processes: int) -> dict[str, float]:
    """Each row is the mean of its runs."""
    rows = {f"{study}_{row}": runs for study in studies for row, runs in STUDIES[study]().items()}
    distinct = list(dict.fromkeys(run for runs in rows.values() for run in runs))
    for name in {run.member for run in distinct}:
        members.member(name)
    threads = max(1, torch.get_num_threads() // processes)
    with ProcessPoolExecutor(
        processes, multiprocessing.get_context("spawn"), torch.set_num_threads, (threads,)
    ) as pool:
        results = dict(zip(distinct, pool.map(Run.result, distinct), strict=True))
    figures = {}
    for row, runs in rows.items():
        means = {key: statistics.mean(results[run][key] for run in runs) for key in results[runs[0]]}
        each = " ".join(f"{results[run]['test_bleu']:.2f}" for run in runs)
        print(f"{row:20}", *(f"{key} {value:5.2f} " for key, value in means.items()), f"({each})", file=sys.stderr)
        figures |= {f"{row}_{key}": value for key, value in means.items()}
    return figures
