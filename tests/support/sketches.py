"""Stores filled by hand, with real scores of made-up translations, for testing what reads them."""

import hashlib
import random
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from tutti.jobs.data.corpus import write_corpus
from tutti.jobs.data.segments import SEGMENTS
from tutti.jobs.files import write_json
from tutti.jobs.lines import write_lines
from tutti.jobs.metrics.scoring import score_systems
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.work import Work
from tutti.orchestrator.reports.reporter import Reporter
from tutti.orchestrator.store import records
from tutti.orchestrator.store.attempts import Attempt
from tutti.orchestrator.store.records import Evaluation, RunRecord, SetRecord, StepRecord, SystemRecord, TrialRecord
from tutti.orchestrator.store.steps import Store

WORDS = [f"{start}{end}" for start in ("ba", "ko", "li", "mu", "ne", "so") for end in ("dar", "fen", "gil", "ton")]

PROVENANCE = {"tutti": "1.0", "commit": "abc123", "code": "0f0f", "libraries": {"torch": "2.13"}}
PROVENANCE |= {"hardware": ["Some CPU, AVX2"], "threads": [2]}


class Sketch:
    """A run whose systems get a given share of the references' words wrong."""

    def __init__(self, root, experiment="sketch", sets=("dev", "test"), lines=40, run="first", languages=("en", "de")):
        self.store = Store(root)
        self.store.create()
        self.sources, self.references = {}, {}
        self.neural = {}
        """The models of neural metrics, by name."""
        self.record = RunRecord(
            id=run,
            experiment=experiment,
            file=Path("experiments.yaml"),
            overrides=[],
            version="1.0",
            time=time.time(),
            status="finished",
            languages=languages,
            command="tutti run experiments.yaml",
            content="settings",
            metric={},
            baseline=None,
            digests={"/data/train.en": "ab" * 32},
            data={},
            sets={},
            systems={},
            undecided=[],
            studies=[],
            steps={},
            failures={},
        )
        for name in sets:
            self.add_set(name, lines)

    def add_set(self, name, lines=40, sources=None, references=None, segments=()):
        generator = random.Random(name)
        self.references[name] = references or [" ".join(generator.choices(WORDS, k=10)) for _ in range(lines)]
        self.sources[name] = sources or [line.upper() for line in self.references[name]]
        key = self.step(f"data: {name}", salt=[self.sources[name], self.references[name]])
        write_lines(self.store.work(key) / "source", self.sources[name])
        if segments:
            write_lines(self.store.work(key) / SEGMENTS, map("\t".join, [segments[0]._fields, *segments]))
        write_lines(self.store.work(key) / "reference", self.references[name])
        self.publish(key, seconds=0)
        folder = Path("steps", key)
        self.record.sets[name] = SetRecord(source=folder / "source", references=[folder / "reference"], unseen=None)

    def see_in_training(self, name, count):
        """The first lines of a set."""
        lines = len(self.references[name])
        key = self.record.sets[name].unseen = self.step(f"data: overlap of {name}", salt=count)
        write_json(self.store.work(key) / "unseen.json", list(range(count, lines)))
        self.publish(key, {"lines": lines, "seen": count})

    def step(self, label, *needs, salt="", begun=True):
        key = hashlib.sha256(repr([label, needs, salt]).encode()).hexdigest()[:20]
        self.record.steps[key] = StepRecord(kind="sketch", label=label, needs=list(needs))
        if begun:
            self.store.work(key).mkdir(exist_ok=True)
        return key

    def work(self, name):
        return Work(self.store.work(self.record.systems[name].steps[0]))

    def publish(self, key, summary=None, seconds=1.0, notes=()):
        if summary is not None:
            write_json(self.store.work(key) / "summary.json", summary)
        manifest = {"kind": "sketch", "started": time.time() - seconds, "finished": time.time()}
        Attempt(self.store, key, self.store.work(key), replaces=True).publish(
            manifest | {"cpu_seconds": seconds, "gpu_seconds": 0.0, "notes": list(notes), "provenance": PROVENANCE}
        )

    def plan(self, name, kind="train", parents=(), sets=None, trial=None, begun=True, **settings):
        """A name with a slash is a grid's member or, given `trial` as (number, state, value, rank), a trial."""
        group, *parts = name.split("/")
        needs = [key for parent in parents for key in self.record.systems[parent].steps]
        build = self.step(f"{name}: {kind}", *needs, salt=repr(settings), begun=begun)
        evaluations = {}
        for set_name in self.record.sets if sets is None else sets:
            text = str(self.record.sets[set_name].source)
            decode = self.step(f"{name}: decode {set_name}", build, salt=text, begun=False)
            score = self.step(f"{name}: score {set_name}", decode, salt=self.neural, begun=False)
            evaluations[set_name] = Evaluation(translations=decode, score=score)
        is_reverse = settings.get("direction") == "target-to-source"
        fields = ("number", "state", "value", "rank")
        self.record.systems[name] = SystemRecord(
            kind=kind,
            group=group,
            parents=list(parents),
            settings=settings,
            steps=[build],
            sets={} if is_reverse else evaluations,
            reverse_sets=evaluations if is_reverse else {},
            point=settings if trial else dict(part.split("=") for part in parts),
            tuned_on="dev" if kind in ("rerank", "mbr") else None,
            feature_names={"f0": "r2l"},
            trial=trial and TrialRecord(search=group, metric="bleu", **dict(zip(fields, trial, strict=True))),
        )
        self.record.names = list(dict.fromkeys([*self.record.names, group]))
        self.record.baseline = self.record.baseline or name

    def finish(self, name, errors, summary=None, seconds=10.0, notes=()):
        """`errors` is the share of wrong words or the very lines: for all sets, or in a dictionary for each."""
        system = self.record.systems[name]
        self.publish(system.steps[0], summary, seconds, notes)
        for set_name, evaluation in (system.sets | system.reverse_sets).items():
            references = (self.sources if system.reverse_sets else self.references)[set_name]
            lines = errors[set_name] if isinstance(errors, dict) else errors
            if isinstance(lines, float):
                lines = spoilt(references, lines, random.Random(name + set_name))
            for key in (evaluation.translations, evaluation.score):
                self.store.work(key).mkdir(exist_ok=True)
            write_lines(self.store.work(evaluation.translations) / "translations.txt", lines)
            self.publish(evaluation.translations)
            (scores,) = score_systems([lines], [references], MetricSettings(language="de"))
            scores = scores if self.record.sets[set_name].references else replace(scores, statistics={})
            scores = with_neural(scores, lines, self.neural) if self.neural else scores
            scores.save(self.store.work(evaluation.score))
            self.publish(evaluation.score, seconds=0)

    def add(self, name, errors, *arguments, summary=None, seconds=10.0, notes=(), **settings):
        self.plan(name, *arguments, **settings)
        self.finish(name, errors, summary, seconds, notes)
        return self

    def save(self, status="finished"):
        self.record.status = status
        records.save(self.store, self.record)
        return self.record

    def report(self):
        return Reporter(self.store).report(self.record)


def with_neural(scores, lines, names):
    """Each stands in for a neural metric of that name. It scores a line by its length."""
    table = np.array([[len(line), 1.0] for line in lines])
    statistics, signatures = dict.fromkeys(names, table), {name: f"nrefs:0|{model}" for name, model in names.items()}
    return replace(scores, statistics=scores.statistics | statistics, signatures=signatures)


def spoilt(references, share, generator):
    return [" ".join("xx" if generator.random() < share else word for word in line.split()) for line in references]


def pipeline(root):
    """A run with every stage, a grid of seeds and a search."""
    sketch = Sketch(root)
    sketch.add("base", 0.4, seconds=60, notes=["The vocabulary is small."], width=128, decode={"beam": 4})
    sketch.add("twins/seed=2", 0.38, seconds=62).add("twins/seed=3", 0.42, seconds=58)
    sketch.add("reverse", 0.1, direction="target-to-source")
    sketch.add("sweep/trial=0", 0.5, sets=["dev"], trial=(0, "complete", 20.0, None), rate=0.001)
    sketch.add("sweep/trial=1", 0.35, trial=(1, "complete", 35.0, 1), rate=0.003, seconds=90)
    sketch.plan("sweep/trial=2", sets=["dev"], trial=(2, "pruned", None, None), rate=0.1)
    curve = {"window": 5, "curve": {"1": 30.0, "5": 31.0, "10": 30.5}}
    sketch.add("averaged", 0.36, "average", ["base"], summary=curve, by="bleu", best=None)
    for alpha in (0.005, 0.3):
        sketch.add(f"risk/alpha={alpha}", 0.33, "mrt", ["averaged"], loss="bleu", alpha=alpha)
    sketch.add("ensemble", 0.25, "ensemble", ["twins/seed=3", "twins/seed=2", "sweep/trial=1"])
    tuning = {"metric": "bleu", "first": 45.0, "tuned": 48.0, "cross_validated": 46.5, "oracle": 60.0}
    tuning |= {"kth_best": [60.0, 52.0, 47.0, 40.0], "trials": [45.0, 44.0, 47.0, 48.0]}
    tuning["features"] = {
        "decoder": {"contribution": 1.5, "weights": {"score": 0.8}},
        "f0": {"contribution": 0.5, "weights": {"f0.logprob": 0.4, "f0.per_token": -0.1}},
    }
    sketch.add("final", 0.15, "rerank", ["ensemble", "reverse"], summary=tuning)
    key = sketch.record.data["clean train"] = sketch.step("data: clean train")
    corpus = [(0, [b"a\n", f"{' '.join(WORDS[:20] + WORDS[:9] * 3)}\n".encode()])]
    write_corpus(sketch.store.work(key), {"source": "en", "target": "de"}, corpus)
    examples = {"min_words": [{"source": "<img src=x>", "target": "你好"}]}
    sketch.publish(key, {"read": 10, "kept": 9, "dropped": {"min_words": 1}, "examples": examples})
    sketch.save()
    return sketch
