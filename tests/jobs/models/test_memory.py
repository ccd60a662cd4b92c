"""Work that does not fit in memory is taken in smaller batches, with the same result."""

import numpy as np
import pytest
import torch

from tests.support.untrained import SOURCES, TARGETS, make_member
from tutti.jobs.decoding.scoring import Scorer
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.errors import JobError
from tutti.jobs.lines import write_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.models.device import Device
from tutti.jobs.models.memory import in_halves
from tutti.jobs.models.native.member import NativeMember
from tutti.jobs.training.validation import Validation


def search(member, _):
    return Translator([member], DecodeSettings(max_length_ratio=0.3)).nbest(SOURCES, 2).features["logprob"]


def score(member, _):
    return Scorer(member).score([[270], [271]], [member.target_ids(TARGETS), [[280]]])


def validate(member, folder):
    write_lines(folder / "dev", TARGETS)
    return Validation(member, folder / "dev", (folder / "dev",), MetricSettings(language="de")).loss()


@pytest.mark.parametrize(
    ("job", "method", "size"),
    [
        (search, "start", lambda sources, *_: len(sources)),
        (score, "log_probabilities", lambda _, lists: sum(map(len, lists))),
        (validate, "loss", lambda _, targets, __: len(targets)),
    ],
)
def test_it_recovers(tmp_path, monkeypatch, job, method, size):
    def cramped(member, *arguments, real=getattr(NativeMember, method)):  # noqa: B008
        if size(*arguments) > room:
            raise torch.OutOfMemoryError
        return real(member, *arguments)

    member = make_member(device=Device())
    expected, room = job(member, tmp_path), 2
    monkeypatch.setattr(NativeMember, method, cramped)
    np.testing.assert_allclose(job(member, tmp_path), expected, rtol=1e-4)
    room = 0
    with pytest.raises(JobError, match="Even one sentence"):
        job(member, tmp_path)


def test_other_errors_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="must match"):
        in_halves(lambda items: torch.ones(len(items)) + torch.ones(3), range(2))
