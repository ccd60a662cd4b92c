"""An experiment with neural metrics, whose steps run in this process."""

import shutil
from pkgutil import resolve_name

import numpy as np
import pytest

from tests.support.lists import corrupted
from tests.support.neural_metrics import TinyComet, TinyEmbedding
from tests.support.untrained import SOURCES, TARGETS, make_member
from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.metrics.neural import steps
from tutti.jobs.metrics.neural.encoder import Encoder
from tutti.jobs.metrics.neural.metric import _scores_of
from tutti.jobs.metrics.scoring import Scores
from tutti.jobs.reranking import neural
from tutti.jobs.reranking.formats import moses_lines
from tutti.jobs.systems.description import read_export
from tutti.jobs.systems.export import export
from tutti.jobs.work import Work
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.snapshot import record_of

HEAD = """\
data:
  languages: [en, de]
  train: {source: en, target: de}
  dev: {source: dev.en, target: dev.de}
  test: {blind: {source: dev.de}}
systems:
  marian: {kind: external, nbest: {dev: dev.nbest, blind: dev.nbest}}
"""
SCORING = "scoring: {neural: {comet: comet, meaning: labse}}"
BASE = "base: {kind: train}"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return TinyComet(folder / "comet"), TinyEmbedding(folder / "labse")


@pytest.fixture
def plan(tmp_path, models):
    shutil.copytree(models[0].folder.parent, tmp_path, dirs_exist_ok=True)
    lists, [references] = corrupted(sentences=6, size=6)
    files = {"en": SOURCES[:4], "de": TARGETS, "dev.de": references, "dev.nbest": moses_lines(lists)}
    for name, lines in (files | {"dev.en": [line.replace("w", "v") for line in references]}).items():
        write_lines(tmp_path / name, lines)

    def plan(*systems, scoring=SCORING, overrides=()):
        (tmp_path / "experiments.yaml").write_text(HEAD + "".join(f"  {each}\n" for each in systems) + scoring)
        return open_plan(tmp_path / "experiments.yaml", overrides, None)

    return plan


def build(plan, before=lambda step: None):
    """With untrained members in place of training."""
    for number, step in enumerate(plan.steps()):
        if (folder := plan.store.folder(step.key)).exists():
            continue
        folder.mkdir(parents=True)
        before(step)
        if step.job.kind == "train":
            make_member(number).save(folder)
        elif step.job.kind not in ("vocabulary", "tokens"):
            resolve_name(step.job.function)(Work(folder), **step.arguments)
    return plan.planner.find_one


def kinds(after, before):
    return {step.job.kind for step in after.steps() if step.key not in {old.key for old in before.steps()}}


def test_sets_are_scored_in_shards_and_a_blind_one_without_references(plan, models, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "SHARD_SEGMENTS", 4)
    sets = build(plan())("marian").sets
    texts = [
        read_lines(path) for path in (tmp_path / "dev.en", sets["dev"][0] / "translations.txt", tmp_path / "dev.de")
    ]
    scores, blind = Scores.load(sets["dev"][1]), Scores.load(sets["blind"][1])
    assert scores.sentence("comet") == pytest.approx(list(map(models[0].score, *texts)), abs=1e-3)
    assert scores.summary().items() <= (summary := read_json(sets["dev"][1] / "summary.json")).items()
    assert {"bleu", "comet_margin", "comet_cut", "meaning_signature"} <= summary.keys()
    assert list(blind.statistics) == ["meaning"]
    assert blind.sentence("meaning") == pytest.approx(list(map(models[1].score, texts[2], texts[1])), abs=1e-3)


def test_tuning_and_mbr_rest_on_steps_that_may_take_a_gpu_and_load_no_model_themselves(plan, monkeypatch):
    monkeypatch.setattr(neural, "SHARD_CHARACTERS", 300)
    planned = plan(
        "final: {kind: rerank, of: marian, features: [meaning, comet], metric: comet+bleu, trials: 20, folds: 0}",
        "consensus: {kind: mbr, of: marian, utility: comet}",
    )
    encode, running = Encoder.vectors, []

    def vectors(*given):
        assert running[-1].job.neural
        return encode(*given)

    monkeypatch.setattr(Encoder, "vectors", vectors)
    find = build(planned, lambda step: running.append(step) or _scores_of.cache_clear())
    assert [step.job.kind for step in running].count("score-candidates") == 1
    for name, weight in (("final", 1), ("consensus", 0)):
        tuned, scores = (
            read_json(each / "summary.json") for each in (*find(name).product.steps, find(name).sets["dev"][1])
        )
        assert tuned["tuned"] == pytest.approx(scores["comet"] + weight * scores["bleu"], abs=1e-3)


def test_an_export_holds_its_metric_and_an_ensemble_is_selected_by_one(plan, tmp_path):
    planned = plan(
        "twins: {kind: train, grid: {seed: [1, 2]}}",
        "ensemble: {kind: ensemble, of: twins, members: auto, by: meaning, decode: {beam: 1}}",
        "final: {kind: mbr, of: twins/seed=1, utility: comet, candidates: 3}",
    )
    find = build(planned)
    chosen, scores = (
        read_json(each / "summary.json") for each in (*find("ensemble").product.steps, find("ensemble").sets["dev"][1])
    )
    assert chosen["dev_meaning"] == pytest.approx(scores["meaning"], abs=1e-3)
    wanted = read_lines(find("final").sets["dev"][0] / "translations.txt")
    export(find("final").product.translator, tmp_path / "shipped")
    for folder in (planned.store.root, tmp_path / "comet", tmp_path / "comet-encoder"):
        shutil.rmtree(folder)
    assert read_export(tmp_path / "shipped").load().nbest(read_lines(tmp_path / "dev.en"), 1).translations() == wanted


def test_the_filter_drops_pairs_under_its_score(plan, models):
    scores = list(map(models[1].score, SOURCES, TARGETS))
    least = float(np.median(scores))
    planned = plan(BASE, overrides=[f"data.filter.min_score.meaning={least}"])
    [step] = (step for step in planned.steps() if step.job.kind == "clean")
    planned.steps = lambda: planned.planner.graph.closure([planned.store.folder(step.key)])
    build(planned)
    folder = planned.planner.data.summaries()["clean train"]
    assert read_lines(folder / "target.txt") == [
        text for text, score in zip(TARGETS, scores, strict=True) if score > least
    ]
    assert (step.job.neural, read_json(folder / "summary.json")["dropped"]) == (True, {"min_score": 2})


def test_adding_or_renaming_a_metric_reruns_no_other_step_and_keeps_a_study(plan):
    systems = BASE, "risk: {kind: mrt, of: base}", "s: {kind: mbr, of: base, search: {space: {candidates: [4, 8]}}}"
    without, added = plan(*systems, scoring=""), plan(*systems)
    assert kinds(added, without) == {"model", "embed", "neural-score", "all-scores"}
    assert added.planner.searches["s"].key == without.planner.searches["s"].key
    assert kinds(plan(*systems, scoring=SCORING.replace("comet:", "c22:")), added) == {"all-scores"}


def test_the_record_marks_what_pursued_a_metric_and_all_that_rests_on_it(plan):
    planned = plan(
        BASE,
        "risk: {kind: mrt, of: base, loss: comet}",
        "mean: {kind: average, of: base, by: meaning+bleu}",
        "both: {kind: ensemble, of: [risk, mean]}",
        "qe: {kind: rerank, of: base, features: meaning}",
        "s: {kind: mbr, of: base, search: {metric: comet+bleu, space: {candidates: [4, 8]}}}",
        scoring="scoring: {rank_by: comet, neural: {comet: comet, meaning: labse, quick: {model: comet, fast: true}}}",
    )
    record = record_of(planned)
    assert record.metric["rank_by"] == "comet"
    assert {name: system.favours for name, system in record.systems.items() if system.favours} == {
        "risk": ["comet", "quick"],
        "mean": ["meaning"],
        "both": ["comet", "meaning", "quick"],
        "qe": ["meaning"],
    }
    [trial] = planned.planner.searches["s"].stand_ins()
    assert (trial.favours, planned.planner.graph.step_of(trial.objective).job.kind) == (
        ["comet", "quick"],
        "all-scores",
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("scoring.rank_by=commet", "Did you mean 'comet'"),
        ("scoring.neural.bleu=labse", "already means something else"),
        ("scoring.neural.raw=comet-encoder", "scoring.neural.raw: Tutti cannot score with"),
        ("scoring.neural.x=Unbabel/XCOMET-XL", "cannot load XCOMET"),
        ("data.filter.min_score.comet=50", "no neural metric that scores without a reference"),
        ("systems.x={kind: mrt, of: marian, loss: commet}", "Did you mean 'comet'"),
        ("systems.x={kind: average, of: marian, by: commet}", "Did you mean 'comet'"),
        ("systems.x={kind: rerank, of: marian, metric: 0*comet+bleu}", "must be above zero"),
        ("systems.x={kind: rerank, of: marian, features: meanin}", "Did you mean 'meaning'"),
    ],
)
def test_mistakes(plan, override, message):
    with pytest.raises(InputError, match=message):
        plan(overrides=[override])
