import json
import shutil

import pytest

import tutti
from tests.support.untrained import SOURCES, make_member
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.specs import Decoder, ModelScore
from tutti.jobs.errors import InputError
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.plugins import Plugin
from tutti.jobs.reranking.specs import FunctionFeature, Proposer, Reranker
from tutti.jobs.reranking.weights import Weights
from tutti.jobs.systems import system as streaming
from tutti.jobs.systems.export import export
from tutti.jobs.systems.specs import map_decoders
from tutti.jobs.systems.system import System


@pytest.fixture
def decoder(tmp_path):
    members = tuple(tmp_path / "store" / name for name in "abc")
    for seed, folder in enumerate(members):
        folder.mkdir(parents=True)
        make_member(seed).save(folder)
        (folder / "checkpoints").mkdir()
        (folder / "checkpoints/1.safetensors").touch()
    (selection := tmp_path / "store/summary.json").write_text('{"members": [0, 2]}')
    return Decoder(members=members, weights=(1, 2, 3), selection=selection, decode=DecodeSettings(beam=3))


@pytest.fixture
def exported(decoder, tmp_path):
    export(decoder, tmp_path / "out")
    return tmp_path / "out"


def test_a_reranked_ensemble_translates_elsewhere_without_its_store(decoder, tmp_path):
    store = tmp_path / "store"
    (store / "r2l").mkdir()
    make_member(5, direction="right-to-left").save(store / "r2l")
    (store / "own.py").write_text("def size(sources, texts):\n    return [len(text) for text in texts]\n")
    weights = Weights(weights={"f0.logprob": 0.1, "f1.value": 1}, metric=MetricSettings(language="de"))
    (store / "weights.json").write_text(weights.model_dump_json())
    features = (
        ModelScore(member=store / "r2l"),
        FunctionFeature(function=Plugin(path=store / "own.py", function="size")),
    )
    spec = Reranker(systems=((Proposer(system=decoder, count=8),),), features=features, weights=store / "weights.json")
    lines = [*SOURCES, "", "A dog runs. " * 12]
    expected = System(spec.load()).nbest(lines, 3)
    assert expected.lists() != System(decoder.load()).nbest(lines, 8).top(3).lists()

    export(spec, tmp_path / "out")
    shutil.rmtree(store)
    moved = (tmp_path / "out").rename(tmp_path / "another place")
    assert tutti.load(str(moved)).nbest(lines, 3).lists() == expected.lists()
    assert len(list(moved.rglob("*.safetensors"))) == 3  # No checkpoint, and not the member that dev left out.


def test_fast_scores_reach_nested_rerankers_and_are_nearly_exact(decoder, tmp_path):
    weights = Weights(weights={"f0.logprob": 1}, metric=MetricSettings(language="de"))
    (tmp_path / "weights.json").write_text(weights.model_dump_json())
    spec = decoder
    for _ in range(2):
        features, systems = (ModelScore(member=decoder.members[1]),), ((Proposer(system=spec, count=4),),)
        spec = Reranker(systems=systems, features=features, weights=tmp_path / "weights.json")
    inner = map_decoders(spec, lambda each: each, fast_scores=True).systems[0][0].system
    lists = decoder.load().nbest(SOURCES, 4)
    exact, fast = (each.features[0].load()(lists)["logprob"] for each in (spec, inner))
    assert 0 < abs(fast / exact - 1).max() < 0.01


def test_a_stream_reads_no_further_than_it_must(exported, monkeypatch):
    system = tutti.load(exported)
    whole = system.translate(SOURCES * 4)
    monkeypatch.setattr(streaming, "CHUNK_CHARACTERS", 100)
    lines = iter(SOURCES * 4)
    first = next(system.stream(lines)).texts
    assert len(first) < 6
    assert first + system.translate(lines) == whole
    with pytest.raises(TypeError, match="list of lines"):
        system.translate("one line")


def test_nothing_is_overwritten_and_nothing_half_written(decoder, exported, tmp_path):
    with pytest.raises(InputError, match="exists already"):
        export(decoder.subset([0]), exported)
    shutil.rmtree(decoder.members[2])
    with pytest.raises(InputError, match="Cannot write"):
        export(decoder, tmp_path / "second")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "store"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda description: description.update(format=99), "format 99"),
        (lambda description: description.pop("files"), "damaged"),
        (lambda description: description["system"]["decode"].update(beam=0), "decode.beam"),
        (lambda description: description["system"].update(members=["0", "../store/a"]), "no part of this folder"),
        (lambda description: description["files"].update({"0/weights.safetensors": 1}), "incomplete"),
    ],
)
def test_a_broken_export_is_refused(exported, change, message):
    description = json.loads((exported / "system.json").read_text())
    change(description)
    (exported / "system.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match=message):
        tutti.load(exported)
