import statistics

import numpy as np
import pytest

from tests.support.sketches import Sketch
from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.json_report import as_json
from tutti.orchestrator.reports.seeds import pairing
from tutti.orchestrator.reports.significance import Resampled, gain

ERRORS = {"base": [0.45, 0.3, 0.15], "risk": [0.6, 0.45, 0.05], "wide": [0.28, 0.29, 0.3]}


@pytest.fixture(scope="module")
def sketch(tmp_path_factory):
    sketch = Sketch(tmp_path_factory.mktemp("store"))
    for name, errors in ERRORS.items():
        for seed, share in enumerate(errors):
            sketch.add(f"{name}/seed={seed}", share, "train", [f"base/seed={seed}"] * (name == "risk"))
    sketch.record.baseline = "base"
    return sketch


def test_means_are_compared_with_means(sketch):
    report = sketch.report()
    described = as_json(report, {})
    base, risk = (described["seeds"][name]["sets"]["test"] for name in ("base", "risk"))
    for metric in ("bleu", "ter", "chrf", "chrf++"):
        scores = [described["systems"][f"risk/seed={seed}"]["sets"]["test"][metric] for seed in range(3)]
        assert risk[metric] == pytest.approx({"mean": statistics.mean(scores), "deviation": statistics.stdev(scores)})
    assert risk["gain"] == risk["parent_gain"] == pytest.approx(risk["bleu"]["mean"] - base["bleu"]["mean"])
    assert risk["gain"] < 0.05 < risk["p_value"]
    assert {base["gain"], *(system["sets"]["test"]["gain"] for system in described["systems"].values())} == {None}


def test_a_lucky_seed_does_not_win(sketch):
    report = sketch.report()
    assert next(iter(report.results)) == "risk/seed=2"
    assert report.winner.name != "risk"
    assert f"{report.winner.name}, as the mean of 3 seeds" in findings.verdict(report)[0]
    assert as_json(report, {})["best"].startswith(f"{report.winner.name}/seed=")


def test_a_grid_has_no_gain_over_one_of_its_own_seeds(sketch, monkeypatch):
    monkeypatch.setattr(sketch.record, "baseline", "base/seed=0")
    assert sketch.report()["base"].outputs["test"].over_baseline is None


def test_seeds_are_paired_only_where_one_continues_the_other(sketch):
    report = sketch.report()
    assert (
        pairing(report, report["risk"], report["base"]) == pairing(report, report["base"], report["risk"]) == [0, 1, 2]
    )
    assert pairing(report, report["wide"], report["base"]) is None


@pytest.mark.parametrize(("seeds", "is_paired"), [(2, False), (3, False), (3, True), (5, False)])
def test_the_luck_of_seeds_is_seldom_taken_for_a_gain_and_a_real_gain_is_found(seeds, is_paired):
    generator = np.random.default_rng(seeds)

    def share_found(effect):
        found = 0
        for _ in range(400):
            scores = generator.normal([[effect], [0]], 1, (2, seeds))
            ours, theirs = (Resampled(each, generator.normal(each.mean(), 0.1, 1000)) for each in scores)
            found += gain(ours, theirs, is_paired).p_value < 0.05
        return found / 400

    assert share_found(0) < 0.08
    assert share_found(8) > 0.9
