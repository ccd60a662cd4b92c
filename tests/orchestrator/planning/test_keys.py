"""Keys are what lets a store outlive an upgrade, so they change only on purpose."""

import hashlib
import re
import sys
from pathlib import Path

from tests.conftest import EVERY_KIND
from tests.support.neural_metrics import TinyComet
from tests.support.toy import Toy
from tests.support.untrained import make_member
from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.settings import map_paths
from tutti.jobs.systems.export import export
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.plan import open_plan

PINNED = Path(__file__).with_name("keys.txt")


OTHER_JOBS = """
later:  {kind: ensemble, of: base, checkpoints: 2}
chosen: {kind: ensemble, of: twins, members: auto}
theirs: {kind: external, translations: {dev: dev.de, test: test.de}}
own:    {kind: ngram-lm, model: more.de}
likely: {kind: ngram-lm, search: {space: {order: [2, 3]}}}
pooled: {kind: rerank, of: [base, deep], features: [{function: "mine.py:score"}, {scores: {dev: dev.de, test: dev.de}}]}
domain: {kind: train, from: base, corpora: synthetic}
"""


def fingerprint(step):
    """Of the arguments with their defaults, which a key leaves out."""
    shown = re.sub(r"'/[^']*'", "PATH", repr(map_paths(step.arguments, lambda _: Path())))
    return hashlib.sha256(shown.encode()).hexdigest()[:8]


def every_kind_of_job():
    modules = [module for name, module in sys.modules.items() if name.startswith("tutti.orchestrator.planning")]
    return {value.kind for module in modules for value in vars(module).values() if isinstance(value, Job)}


def test_keys_and_defaults_are_as_pinned(tmp_path, model_of):
    """If a default or a job's output has changed, raise the job's version. Then copy the new lines to keys.txt."""
    toy, first = Toy.create(tmp_path, EVERY_KIND + OTHER_JOBS), {}
    (tmp_path / "mine.py").write_text("def score(sources, candidates): ...")
    plans = [open_plan(toy.file, (), None), open_plan(toy.file, ["data.test={holdout: 5}"], None, ["base"])]
    for step in (step for plan in plans for step in plan.rehearsed):
        first.setdefault(step.job.kind, f"{step.job.kind} {step.job.version} {step.key} {fingerprint(step)}")
    (tmp_path / "member").mkdir()
    make_member().save(tmp_path / "member")
    export(Decoder(members=(tmp_path / "member",)), tmp_path / "exported")
    models = [
        f"systems.t5={{kind: pretrained, model: {model_of('t5')}}}",
        f"scoring.neural={{comet: {TinyComet(tmp_path / 'comet').folder}}}",
        "systems.lora={kind: train, from: t5, lora: 2}",
        "systems.final.metric=comet",
        "systems.again={kind: train, from: ./exported}",
    ]
    for step in open_plan(
        toy.file, models, None
    ).rehearsed:  # Their keys depend on the libraries that saved the models.
        first.setdefault(step.job.kind, f"{step.job.kind} {step.job.version} unpinned {fingerprint(step)}")
    print(*first.values(), sep="\n")
    assert list(first.values()) == PINNED.read_text().splitlines()
    assert every_kind_of_job() == first.keys(), "Add a system that needs the new job to OTHER_JOBS."
