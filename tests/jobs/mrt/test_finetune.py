import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from pydantic import ValidationError

from tutti.jobs.errors import JobError
from tutti.jobs.files import read_json
from tutti.jobs.metrics.neural.recognition import recognise
from tutti.jobs.metrics.neural.specs import NeuralSettings
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.models.member import WEIGHTS
from tutti.jobs.mrt.dev_check import collapse
from tutti.jobs.mrt.finetune import choose_recipe, mrt
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.work import Group, Work, read_events


def curve(folder, name):
    events = read_events(folder)[0]
    return [event["metrics"][name] for event in events if name in event.get("metrics", {})]


def notes(folder):
    return "".join(event.get("message", "") for event in read_events(folder)[0])


def plugin(folder, expression):
    (folder / "mine.py").write_text(f"def loss(sources, translations, references):\n    return {expression}\n")
    return f"{folder / 'mine.py'}:loss"


@pytest.mark.parametrize(("loss", "gain"), [("bleu", 3), ("chrf", 3), ("ter", -2), ("nist", 0.1)])
def test_each_loss_moves_its_own_metric_and_the_risk_falls(toy, tmp_path, loss, gain):
    summary = toy.finetune(Work(tmp_path), loss=loss, validate_every=5)
    assert (summary[f"dev_{loss}"] - summary["start"][f"dev_{loss}"]) / gain > 1
    risks = curve(tmp_path, "risk")
    assert sum(risks[-10:]) < sum(risks[:10])
    assert 1 < curve(tmp_path, "distinct_samples")[0] <= 8
    assert not notes(tmp_path)
    assert 0.7 < curve(tmp_path, "length_ratio")[0] < 1.4


@pytest.mark.parametrize(
    "member", [("rnnsearch", "left-to-right"), ("transformer", "right-to-left"), ("transformer", "target-to-source")]
)
def test_any_member_improves(toy, tmp_path, member):
    summary = toy.finetune(Work(tmp_path), toy.member(*member), updates=40, validate_every=5)
    assert summary["dev_bleu"] > summary["start"]["dev_bleu"] + 2


def test_a_neural_metric_is_a_loss_and_chooses_the_weights(toy, tmp_path):
    function = plugin(
        tmp_path, "[sum(map(str.__eq__, t, r)) / len(s.split()) for s, t, r in zip(sources, translations, references)]"
    )
    metric = MetricSettings(language="zh", neural={"hits": recognise(NeuralSettings(function=function))})
    arguments = toy.arguments(updates=10)
    settings = arguments["settings"].model_copy(update={"loss": "hits"})
    mrt(Work(tmp_path), **arguments | {"settings": settings, "metric": metric})
    summary = read_json(tmp_path / "summary.json")
    assert -summary["dev_task_loss"] == summary["dev_hits"] > summary["start"]["dev_hits"]


def test_a_users_loss_is_what_the_model_learns(toy, tmp_path):
    loss = plugin(
        tmp_path, "[('three' in s and '三' in r) * t.count('三') for s, t, r in zip(sources, translations, references)]"
    )
    summary = toy.finetune(Work(tmp_path), loss=loss, updates=10, validate_every=2)
    assert summary["dev_task_loss"] < 0.8 * summary["start"]["dev_task_loss"]


@pytest.mark.parametrize(
    ("expression", "message"),
    [("0.5", "list of numbers"), ("[0.5]", "returned 1 numbers for"), ("[float('nan')] * len(sources)", "finite")],
)
def test_a_users_bad_losses_are_refused(toy, tmp_path, expression, message):
    with pytest.raises(JobError, match=f"mine.py:loss .*{message}"):
        toy.finetune(Work(tmp_path), loss=plugin(tmp_path, expression))


def test_a_collapse_stops_the_run_and_leaves_the_starting_model(toy, tmp_path):
    summary = toy.finetune(Work(tmp_path), learning_rate=1.0, validate_every=2)
    assert (summary["updates"], summary["chosen_update"]) == (2, 0)
    assert "collapsed" in summary["stopped"]
    assert "the result is the starting model" in notes(tmp_path)
    assert (tmp_path / WEIGHTS).read_bytes() == (toy.member() / WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("start", "now", "reason"),
    [
        ((30, 1.0), (28, 0.6), "length"),
        ((30, 1.0), (28, 1.6), "length"),
        ((30, 1.0), (14, 1.0), "BLEU"),
        ((10, 0.5), (30, 1.0), None),
        ((2, 1.0), (0.5, 1.0), None),
    ],
)
def test_what_counts_as_a_collapse(start, now, reason):
    found = collapse(*(dict(zip(["dev_bleu", "dev_length_ratio"], each, strict=True)) for each in (now, start)))
    assert reason in found if reason else found is None


@pytest.mark.parametrize("threads", [1, 4])
def test_a_resumed_run_ends_with_the_same_weights(toy, tmp_path, threads, request):
    toy.member()
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)

    class Crashing(Work):
        def progress(self, done, total, unit):
            if done == 7:
                raise KeyboardInterrupt

    settings = {"updates": 10, "validate_every": 10, "dropout": 0.05, "token_loss_weight": 0.1}
    whole = toy.finetune(Work(tmp_path / "whole"), **settings)
    with pytest.raises(KeyboardInterrupt):
        toy.finetune(Crashing(tmp_path / "crashed"), **settings)
    assert toy.finetune(Work(tmp_path / "crashed"), **settings) == whole
    assert whole["chosen_update"] == 10
    assert "Resumed" in notes(tmp_path / "crashed")
    assert (tmp_path / "whole" / WEIGHTS).read_bytes() == (tmp_path / "crashed" / WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("changes", "per_epoch", "expected"),
    [({}, 450, (700, 2.5e-4, 35, 140, 35)), ({"optimizer": "adam"}, 10, (50, 5e-5, 2, 50, 2))],
)
def test_what_auto_chooses_is_pinned(changes, per_epoch, expected):
    """A change to these changes what a key stands for: raise the version of the job `mrt` with it."""
    risk = SimpleNamespace(settings=MrtSettings(**changes), member=SimpleNamespace(width=512), pass_tokens=8192)
    recipe = choose_recipe(risk, per_epoch, dev_sentences=10_000)
    assert (
        recipe.updates,
        2 * recipe.learning_rate,
        recipe.warmup,
        recipe.validate_every,
        recipe.checkpoint_every,
    ) == expected


def test_two_workers_take_the_steps_of_one(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    works = [Work(tmp_path / "two", Group(rank, 2, tmp_path / "rendezvous")) for rank in range(2)]
    spawn, arguments = multiprocessing.get_context("spawn"), toy.arguments(updates=3)
    with ProcessPoolExecutor(2, spawn) as pool:
        list(pool.map(partial(mrt, **arguments), works))
        pool.submit(mrt, Work(tmp_path / "one"), **arguments).result()
    for name in ("risk", "gradient_norm", "distinct_samples"):
        assert curve(tmp_path / "two", name) == pytest.approx(curve(tmp_path / "one", name), rel=1e-3)
    assert len(curve(tmp_path / "two", "risk")) == 3


@pytest.mark.parametrize(
    ("architecture", "candidates"),
    [
        ("transformer", "sample"),
        pytest.param(
            "rnnsearch", "beam", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="slow on the stand-in")
        ),
    ],
)
def test_on_a_gpu_the_risk_falls_in_mixed_precision(toy, tmp_path, request, architecture, candidates):
    start = toy.member(architecture)
    request.getfixturevalue("booked")
    toy.finetune(Work(tmp_path), start, candidates=candidates, batch_sentences=600, updates=3)
    assert curve(tmp_path, "risk")[-1] < curve(tmp_path, "risk")[0]


@pytest.mark.parametrize(("loss", "fix"), [("blue", "Did you mean 'bleu'"), ("mine.py", "file.py:function")])
def test_an_unknown_loss_gets_one_message(loss, fix):
    with pytest.raises(ValidationError, match=fix) as error:
        MrtSettings(loss=loss)
    assert error.value.error_count() == 1
