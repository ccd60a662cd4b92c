import re

import pytest

from tests.support.toy import Toy
from tutti.jobs.files import write_json
from tutti.orchestrator.planning.estimates import CORE_FLOPS, Estimates, spoken
from tutti.orchestrator.planning.plan import open_plan

SYSTEMS = """
base:    {kind: train, updates: null, epochs: 10}
longer:  {like: base, epochs: 20}
twice:   {like: base, consistency: 1}
timed:   {kind: train, minutes: 3, updates: null}
brief:   {kind: train, minutes: 3}
reverse: {like: base, direction: target-to-source}
more:    {like: base, corpora: [train, synthetic]}
further: {like: base, from: base, corpora: synthetic}
"""


@pytest.fixture
def toy(tmp_path):
    return Toy.create(tmp_path, SYSTEMS)


def estimates(toy):
    plan = open_plan(toy.file, (), None)
    plan.planner.data.inputs.check()
    return {step.group: found for step in plan.steps() if (found := Estimates(plan).of(step))}


def test_an_estimate_follows_the_work_before_any_step_has_run(toy):
    found = estimates(toy)
    seconds = {name: each / found["base"][0] for name, (each, _) in found.items()}
    assert found["timed"] == (180, "the clock")
    assert found["brief"][0] < 1
    assert [seconds[name] for name in ("longer", "twice")] == [2, 2]
    assert seconds["more"] == pytest.approx(640 / 600, abs=0.04)
    assert seconds["further"] == pytest.approx(4 * 40 / 600, abs=0.06)


@pytest.mark.parametrize(("gpu_seconds", "unit"), [(0, "a core"), (60, "a GPU")])
def test_the_speed_is_that_of_the_stores_own_members(toy, gpu_seconds, unit):
    usual = estimates(toy)["base"][0]
    (folder := toy.store / "steps" / ("a" * 20)).mkdir(parents=True)
    write_json(toy.store / "store.json", {"format": 2})
    shape = {
        "encoder_layers": 0,
        "decoder_layers": 0,
        "width": 1000,
        "heads": 1,
        "feed_forward": 0,
        "target_size": 1000,
    }
    write_json(folder / "summary.json", {"shape": shape, "updates": 1000, "batch_tokens": 3 * CORE_FLOPS // 10**8})
    write_json(folder / "step.json", {"kind": "train", "cpu_seconds": 60, "gpu_seconds": gpu_seconds, "files": {}})
    (folder / "member.json").touch()
    assert estimates(toy)["base"] == (pytest.approx(usual / 3), unit)


def test_plan_prints_each_estimate_and_their_sum(toy):
    printed = toy.tutti("plan").stdout
    assert re.search(r"timed: train +new \(about 3 min\)", printed)
    assert re.search(r"Training adds up to about \d+(\.\d)? s of a core and 3 min\.", printed)
    assert [spoken(seconds, "a core") for seconds in (0.1, 1234, 9e7)] == [
        f"{amount} of a core" for amount in ("1 s", "21 min", "25,000 h")
    ]
