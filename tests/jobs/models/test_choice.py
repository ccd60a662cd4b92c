import re
import weakref

import pytest
import torch

from tests.support.untrained import make_member
from tutti.jobs.decoding.specs import ModelScore
from tutti.jobs.errors import JobError
from tutti.jobs.models.devices import choice
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.devices.gpu import diagnosis
from tutti.jobs.self_check import self_check

without_a_card = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's card works")


@without_a_card
def test_a_booked_card_that_torch_cannot_use_is_refused_with_the_remedy(tmp_path, monkeypatch):
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '550.90.07, NVIDIA A100-SXM4-40GB, 8.0'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setenv(choice.SHARE, "0.5")
    with pytest.raises(JobError, match=r"needs driver 580, and this one is 550.90.07. Run: pip install .*/cu126$"):
        choice.default_device()
    report = self_check(tmp_path)
    assert (report["driver"], len(report["problems"])) == ("550.90.07", 1)
    monkeypatch.setenv(choice.SHARE, "0")
    assert isinstance(choice.default_device(), Cpu)


@pytest.mark.parametrize(
    ("found", "cuda", "complaint", "words"),
    [
        (None, "13.0", "", "no card or no driver"),
        (("470.1", "T4", 7.5), "12.6", "", "too old for any build"),
        (("580.1", "H100", 9.0), None, "", "without CUDA.*cu130"),
        (("580.1", "V100", 7.0), "13.2", "", "dropped the V100.*cu126"),
        (("590.1", "B200", 10.0), "12.6", "no kernel image is available", "without kernels for the B200.*cu130"),
        (("580.1", "H100", 9.0), "13.0", "device is busy", "CUDA says: device is busy"),
    ],
)
def test_each_cause_is_named(found, cuda, complaint, words, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert re.search(words, diagnosis.explain(found and diagnosis.Installed(*found), cuda, complaint))


def test_a_model_is_kept_between_shards_until_it_is_released(tmp_path):
    make_member().save(tmp_path)
    scorer = weakref.ref(ModelScore(member=tmp_path).load())
    assert ModelScore(member=tmp_path).load() is scorer()
    choice.release()
    assert scorer() is None
