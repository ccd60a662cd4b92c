import random

import pytest
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.significance import PairedTest

from tutti.jobs.files import read_json
from tutti.jobs.lines import write_lines
from tutti.jobs.metrics import bootstrap as resampling
from tutti.jobs.metrics.scoring import Scores, bootstrap, score, score_systems
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.work import Work

GERMAN = MetricSettings(language="de")


def noisy(rate, seed):
    clean, noise = random.Random(0), random.Random(seed)
    lines = [clean.choices("abcdefghijkl", k=clean.randint(4, 12)) for _ in range(60)]
    return [" ".join("x" if noise.random() < rate else word for word in line) for line in lines]


REFERENCE = noisy(0, 0)


def scored(folder, lines):
    folder.mkdir()
    write_lines(folder / "hyp", lines)
    write_lines(folder / "ref", REFERENCE)
    score(Work(folder), translations=folder / "hyp", references=(folder / "ref",), settings=GERMAN)
    return folder


def test_p_values_and_intervals_are_sacrebleus(monkeypatch):
    monkeypatch.setattr(resampling, "DRAWS_AT_ONCE", 1000)
    systems = [noisy(0.2, 1), noisy(0.21, 2), noisy(0.4, 3)]
    ours = bootstrap(score_systems(systems, [REFERENCE], GERMAN), 200)
    metrics = {"bleu": BLEU(), "chrf": CHRF(), "ter": TER()}
    _, theirs = PairedTest(list(zip("abc", systems, strict=True)), metrics, [REFERENCE], "bs", 200)()
    for name, title in [("bleu", "BLEU"), ("chrf", "chrF2"), ("ter", "TER")]:
        assert [row[f"{name}_p_value"] for row in ours[1:]] == [result.p_value for result in theirs[title][1:]]
        assert [row[f"{name}_margin"] for row in ours] == pytest.approx([each.ci for each in theirs[title]], abs=1e-3)
    assert ours[1]["p_value"] > 0.05 > ours[2]["p_value"]


def test_the_job_reports_scores_and_identical_outputs_never_differ(tmp_path):
    first, same = scored(tmp_path / "first", noisy(0.2, 1)), scored(tmp_path / "same", noisy(0.2, 1))
    assert read_json(first / "summary.json")["bleu"] == BLEU().corpus_score(noisy(0.2, 1), [REFERENCE]).score
    assert len(Scores.load(first).sentence("chrf")) == len(REFERENCE)
    rows = bootstrap([*map(Scores.load, (first, same, scored(tmp_path / "worse", noisy(0.5, 2))))])
    equal, worse = ({value for key, value in row.items() if key.endswith("p_value")} for row in rows[1:])
    assert equal == {1}
    assert max(worse) < 0.01
