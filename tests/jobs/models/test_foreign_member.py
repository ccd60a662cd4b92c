"""The jobs know a member only by the protocol, so one of a foreign make goes through all of them."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.support.foreign import MAKE, ForeignMember
from tests.support.lessons import Lesson
from tests.support.toy import pairs
from tests.support.untrained import SOURCES, joint_vocabulary
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.specs import Decoder, ModelScore
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.files import read_json
from tutti.jobs.models import loading
from tutti.jobs.models.devices.choice import default_device
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.member import WEIGHTS
from tutti.jobs.mrt.finetune import mrt
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.systems.description import read_export
from tutti.jobs.systems.export import export
from tutti.jobs.training.averaging import average
from tutti.jobs.training.settings import AverageSettings
from tutti.jobs.work import SUMMARY, Work


@pytest.fixture(scope="module", autouse=True)
def _known():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(loading.MAKES, "foreign", MAKE)
        yield


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """Its `run` has half learnt the toy language."""
    lesson = Lesson.create(folder := tmp_path_factory.mktemp("foreign"))
    member = ForeignMember(Vocabulary.load(folder / "vocabulary"), default_device())
    (folder / "start").mkdir()
    member.save(folder / "start")
    Tokens.of(*zip(*pairs(420)[20:], strict=True), Vocabulary(member.source, member.target)).save(folder / "tokens")
    lesson.train(folder / "run", start=folder / "start", updates=50, learning_rate=0.02, keep_checkpoints=2)
    return lesson


def test_it_trains_and_only_what_was_trained_is_saved(lesson):
    assert read_json(lesson.folder / "run" / SUMMARY)["dev_bleu"] > 20
    assert {name.split(".")[0] for name in load_file(lesson.folder / "run" / WEIGHTS)} == {
        "recurrence",
        "prompt",
        "head",
    }
    member = loading.load_member(lesson.folder / "run")
    groups, network = member.parameters(), member.network
    weights = network.prompt.weight, network.head.weight, network.head.bias
    assert [groups[weight] for weight in weights] == ["matrices", "embeddings", "vectors"]


@pytest.mark.parametrize("options", [{}, {"fast": True}, {"search": "sample"}])
def test_an_ensemble_of_them_is_averaged_exported_and_scored_as_it_searched(lesson, tmp_path, options):
    (mean := tmp_path / "mean").mkdir()
    average(Work(mean), member=lesson.folder / "run", settings=AverageSettings(last=2), **lesson.dev)
    members = lesson.folder / "run", mean
    export(Decoder(members=members, decode=DecodeSettings(bf16=False, **options)), tmp_path / "export")
    lists = read_export(tmp_path / "export").load().nbest([source for source, _ in pairs(10)], 3).top(1)
    assert not lists.features["truncated"].any()
    for index, folder in enumerate(members):
        forced = ModelScore(member=folder).load()(lists)["logprob"]
        assert np.median(abs(forced - lists.features[f"member{index}"])) < 0.03


def test_mrt_improves_it(lesson, tmp_path):
    settings = MrtSettings(updates=10, batch_sentences=48, samples=8, learning_rate=3e-3, validate_every=5)
    start, tokens = lesson.folder / "run", lesson.folder / "tokens"
    mrt(Work(tmp_path), settings=settings, start=start, tokens=tokens, decode=DecodeSettings(beam=1), **lesson.dev)
    summary = read_json(tmp_path / SUMMARY)
    assert summary["dev_bleu"] > summary["start"]["dev_bleu"] + 1


def test_the_temperature_divides_its_bias_too_and_an_end_at_the_limit_is_free():
    member, lists = ForeignMember(joint_vocabulary(), Cpu()), [[[7, 8], [9]], [[]]]
    with torch.no_grad():
        member.output.weight.zero_()
        each, eos = (member.output.bias.normal_() / 0.5).log_softmax(0), member.target.eos
    found = member.log_probabilities([[5], [6]], lists, temperature=0.5, limits=np.array([2, 2]))
    torch.testing.assert_close(found, torch.stack([each[7] + each[8], each[9] + each[eos], each[eos]]))


def test_its_own_forbidden_tokens_never_come():
    member = ForeignMember(joint_vocabulary(), Cpu())
    with torch.no_grad():
        member.output.bias[member.target.forbidden] = 20
    found = Translator([member], DecodeSettings()).candidates(member.source.encode(SOURCES), 3)
    assert not {token for each in found for ids in each for token in ids} & {
        *member.target.forbidden,
        member.target.eos,
    }
