"""What is found out before any work."""

import json
import shutil

import pytest

from tests.support.toy import Toy
from tutti.orchestrator.cli.doctor import _lines
from tutti.orchestrator.execution.diagnosis import Diagnosis


def test_a_sound_machine_has_no_problems_and_keeps_no_traces(tmp_path):
    toy = Toy.create(tmp_path, "base: {kind: train}")
    found = json.loads(toy.tutti("doctor", "--json").stdout)
    (node,) = found["nodes"]
    assert node["tokens_per_second"] > 0
    assert found["store"] == {"path": str(toy.store), "nodes": 1}
    assert f"{node['tokens_per_second']:,} target tokens a second" in "\n".join(_lines(Diagnosis(**found)))
    assert not list(tmp_path.glob(".*"))
    assert toy.blocked() == []


def test_a_cluster_that_cannot_be_reached_is_a_problem(tmp_path):
    report = Toy.create(tmp_path, "base: {kind: train}").tutti("doctor", "--address", "127.0.0.1", status=1)
    assert "problem: 127.0.0.1: Cannot join" in report.stdout


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="The declared GPU may be real here.")
def test_a_declared_gpu_that_torch_cannot_use_is_refused_before_any_work(tmp_path):
    toy = Toy.create(tmp_path, "base: {kind: train}")
    toy.environment["RAY_OVERRIDE_RESOURCES"] = '{"GPU": 1}'
    assert "declares a GPU to Ray. The GPU cannot be used. nvidia-smi" in toy.tutti("run", status=2).stderr
    assert not [*toy.store.glob("steps/*"), *toy.store.glob("work/*")]
