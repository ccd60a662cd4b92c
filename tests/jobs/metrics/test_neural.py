import json
import sys
from fractions import Fraction
from types import ModuleType

import numpy as np
import pytest
import torch

from tests.support.hub import serving
from tests.support.lists import corrupted
from tests.support.neural_metrics import KINDS, TinyComet, TinyEmbedding
from tutti.jobs.errors import InputError, JobError
from tutti.jobs.metrics.neural.comet import Comet
from tutti.jobs.metrics.neural.metric import NeuralMetric
from tutti.jobs.metrics.neural.recognition import recognise
from tutti.jobs.metrics.neural.specs import NeuralSettings

SOURCES = ["a dog runs", "two men sit on a bench", "a cat", "x" * 70, "men"]
TEXTS = ["ein Hund läuft", "", "eine Katze", "lang", "y" * 61]
REFERENCES = ["ein Hund rennt", "zwei Männer sitzen", "eine Katze", "lang", "Männer"]
MAKERS = {kind: lambda folder, kind=kind: TinyComet(folder, kind) for kind in KINDS} | {
    "mean": TinyEmbedding,
    "labse": lambda folder: TinyEmbedding(folder, dense=True),
    "unpacked": lambda folder: TinyEmbedding(folder, "mpnet"),
}


def load(name, approximate=False, **options):
    return NeuralMetric(recognise(NeuralSettings(model=str(name), **options)), approximate)


def scores(measure, texts=TEXTS, references=(REFERENCES,), sources=SOURCES):
    return measure.sentence(measure.statistics(texts, references, None, sources))


@pytest.mark.parametrize("kind", MAKERS)
def test_scores_are_those_of_the_plain_model_and_long_text_is_counted(tmp_path, kind):
    tiny = MAKERS[kind](tmp_path / "model")
    measure, wanted = load(tiny.folder), list(map(tiny.score, SOURCES, TEXTS, REFERENCES))
    assert np.std(wanted) > 0.1
    assert scores(measure) == pytest.approx(wanted, abs=1e-3)
    segments, _ = measure.segments(TEXTS, [REFERENCES], None, SOURCES)
    assert measure.count_cut(segments) == (2 if kind in KINDS else 1)  # A cosine does not read the source.


def test_a_score_is_the_same_in_any_company_and_nearly_so_in_16_bits(tmp_path):
    tiny = TinyEmbedding(tmp_path / "model")
    fast = load(tiny.folder, fast=True)
    together = fast.scorer.embed(TEXTS + SOURCES)
    fast.scorer._memory._computed.clear()
    assert np.array_equal(together[:5], [fast.scorer.embed([text])[0] for text in TEXTS])
    assert 0 < np.abs(scores(fast) - scores(load(tiny.folder))).max() < 0.05
    assert fast.signature(1).endswith("|fast:yes")


def test_several_references_give_their_mean_and_none_gives_the_cosine_to_the_source(tmp_path):
    tiny = TinyEmbedding(tmp_path / "model")
    measure, second = load(tiny.folder), ["ein Köter", " ", "", "kurz", ""]
    first, other = scores(measure), scores(measure, references=[second])
    assert scores(measure, references=[REFERENCES, second]) == pytest.approx(
        np.where([1, 0, 0, 1, 0], (first + other) / 2, first)
    )
    to_source = pytest.approx(list(map(tiny.score, SOURCES, TEXTS)), abs=1e-3)
    assert scores(measure, references=[]) == to_source
    assert scores(load(tiny.folder, reference=False)) == to_source


@pytest.mark.parametrize("kind", ["reference", "referenceless", "unified", "mean"])
def test_expected_utility_is_the_weighted_mean_over_all_pairs(tmp_path, kind):
    measure = load(MAKERS[kind](tmp_path / "model").folder)
    texts = corrupted(1, 80)[0].texts[: 5 if kind == "unified" else 37]
    texts += texts[:2]
    size, weights = len(texts), np.random.default_rng(0).dirichlet(np.ones(len(texts)), 2).T
    pairs = scores(measure, np.repeat(texts, size).tolist(), [texts * size], ["a dog"] * size**2).reshape(size, size)
    [found] = measure.expected([texts], [weights], ["a dog"])
    assert found == pytest.approx(pairs @ weights, abs=1e-3)


def test_approximate_mbr_compares_few_pairs_and_its_winner_has_its_exact_score(tmp_path, monkeypatch):
    folder, texts = TinyComet(tmp_path / "model").folder, corrupted(1, 800)[0].texts[:400]
    weights, grid, pairs = np.full((400, 1), 1 / 400), Comet.grid, []
    [exact] = load(folder).expected([texts], [weights], ["a dog"])
    monkeypatch.setattr(Comet, "grid", lambda *given: pairs.append((found := grid(*given)).size) or found)
    [estimated] = load(folder, approximate=True).expected([texts], [weights], ["a dog"])
    assert sum(pairs) <= 49 * 400
    assert estimated.argmax() == exact.argmax()
    assert estimated.max() == pytest.approx(exact.max(), abs=1e-3)


@pytest.mark.parametrize("kind", ["reference", "kiwi", "labse"])
def test_on_a_gpu(tmp_path, kind, booked):
    tiny = MAKERS[kind](tmp_path / "model")
    measure, wanted = load(tiny.folder), list(map(tiny.score, SOURCES, TEXTS, REFERENCES))
    assert measure.scorer.encoder.device.place.type != "cpu"
    assert scores(measure) == pytest.approx(wanted, abs=1e-3)
    assert scores(load(tiny.folder, fast=True)) == pytest.approx(wanted, abs=0.5)
    [expected] = measure.expected([[TEXTS[0], REFERENCES[0]]], [np.array([[0], [1]])], SOURCES[:1])
    assert expected[0] == pytest.approx(wanted[0], abs=1e-3)


def test_a_hub_model_is_signed_with_its_commit(tmp_path, monkeypatch):
    tiny = TinyComet(tmp_path / "model", encoder_name="lab/encoder")
    with serving(monkeypatch, tmp_path / "cache") as hub:
        hub.models |= {"lab/comet": tiny.folder, "lab/encoder": tmp_path / "model-encoder"}
        measure = load("lab/comet")
        assert measure.signature(2) == f"nrefs:2|model:lab/comet|commit:{hub.commit('lab/comet')[:12]}"
        assert not any(path.endswith("safetensors") for _, path in hub.requests)
    assert scores(measure)[0] == pytest.approx(tiny.score(SOURCES[0], TEXTS[0], REFERENCES[0]), abs=1e-3)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("hparams.yaml", {"class_identifier": "xcomet_metric"}, "its class_identifier is xcomet_metric"),
        ("hparams.yaml", {"encoder_model": "RemBERT"}, "its encoder_model is RemBERT"),
        ("hparams.yaml", "[1, 2", "not valid YAML"),
        ("hparams.yaml", "{}", "description is damaged"),
        ("hparams.yaml", None, "has neither"),
        ("checkpoints/model.ckpt", "PK", "damaged or incomplete"),
        ("config.json", {"auto_map": {}}, "code of its own"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "pools by weightedmean"),
        ("modules.json", '[{"path": "", "type": "a.Router"}]', "its modules are Router"),
        ("model.safetensors", "cut short", "cannot be loaded"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_with_the_cause(tmp_path, file, change, message):
    tiny = (TinyComet if file.endswith(("yaml", "ckpt")) else TinyEmbedding)(tmp_path / "model")
    if (path := tiny.folder / file) and change is None:
        path.unlink()
    else:
        path.write_text(change if isinstance(change, str) else json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        scores(load(tiny.folder))


@pytest.mark.parametrize(("name", "title"), [("Unbabel/XCOMET-XL", "XCOMET"), ("google/metricx-23-xl-v2p0", "MetricX")])
def test_other_families_are_refused_by_name(name, title):
    with pytest.raises(InputError, match=f"cannot load {title}"):
        load(name)


def test_a_checkpoint_may_name_classes_of_lightning_and_no_others(tmp_path, monkeypatch):
    tiny = TinyComet(tmp_path / "model")
    saved = torch.load(path := tiny.folder / "checkpoints/model.ckpt")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pytorch_lightning", module := ModuleType("pytorch_lightning"))
        module.AttributeDict = type("AttributeDict", (dict,), {"__module__": "pytorch_lightning"})
        module.Callback = type("Callback", (), {"__module__": "pytorch_lightning"})
        extras = {
            "hyper_parameters": module.AttributeDict(saved["hyper_parameters"]),
            "callbacks": {module.Callback: {}},
        }
        torch.save(saved | extras, path)
    assert scores(load(tiny.folder))[0] == pytest.approx(tiny.score(SOURCES[0], TEXTS[0], REFERENCES[0]), abs=1e-3)
    torch.save(saved | {"object": Fraction(1, 3)}, path)
    with pytest.raises(InputError, match="not safe to load"):
        scores(load(tiny.folder))


def test_a_function_sees_each_segment_once_and_must_return_finite_numbers(tmp_path):
    (tmp_path / "own.py").write_text(
        "def batch(sources, texts, references):\n    return [len(texts) / 100] * len(texts)\n"
        "def broken(sources, texts):\n    return [float('nan')] * len(texts)\n"
    )
    measure = NeuralMetric(recognise(NeuralSettings(function=f"{tmp_path}/own.py:batch")))
    assert scores(measure, ["a", "a ", "b"], [["r"] * 3], ["s"] * 3).tolist() == [2, 2, 2]
    assert scores(measure, ["a", "c"], [["r"] * 2], ["s"] * 2).tolist() == [2, 1]
    with pytest.raises(InputError, match="needs a reference"):
        scores(measure, references=[])
    with pytest.raises(JobError, match="must be finite"):
        scores(NeuralMetric(recognise(NeuralSettings(function=f"{tmp_path}/own.py:broken", reference=False))))
