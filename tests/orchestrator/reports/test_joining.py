import pytest

from tests.support.sketches import Sketch
from tutti.jobs.errors import InputError
from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.joining import joined
from tutti.orchestrator.reports.json_report import as_json
from tutti.orchestrator.reports.markup import as_latex
from tutti.orchestrator.reports.page import as_html
from tutti.orchestrator.reports.pair import Pair
from tutti.orchestrator.reports.plots import plots_of
from tutti.orchestrator.reports.tabular import as_columns


@pytest.fixture
def first(tmp_path):
    return Sketch(tmp_path / "a", "old", lines=20).add("base", 0.4).add("wide", 0.3)


def test_experiments_on_the_same_sets_are_ranked_and_tested_together(first, tmp_path):
    second = Sketch(tmp_path / "b", "new", lines=20).add("base", 0.1).add("twins/seed=1", 0.5).add("twins/seed=2", 0.6)
    report = joined([first.report(), second.report()])
    assert [one.name for one in report.contenders] == ["new:base", "old:wide", "old:base", "new:twins"]
    scores = as_json(report, {})["systems"]["new:base"]["sets"]["test"]
    lines = Pair.of(report, "old:base", "new:base").second
    alone = first.add("same", {"dev": 0.1, "test": lines}).report()["same"].outputs["test"].over_baseline
    assert (scores["gain"], scores["p_value"]) == (alone.gain, alone.p_value)
    assert "over old:base" in findings.verdict(report)[1]
    assert as_latex(report).index("old:base &") < as_latex(report).index("new:twins &")


@pytest.mark.parametrize("change", ["text", "scoring"])
def test_sets_that_differ_never_share_a_column(first, tmp_path, change):
    second = Sketch(tmp_path / "b", "new", lines=21 if change == "text" else 20)
    second.record.metric = {"lowercase": True} if change == "scoring" else {}
    report = joined([first.report(), second.add("base", 0.1).add("deep", 0.2).report()])
    columns = as_columns(report)
    assert columns["system"] == ["old:wide", "old:base", "new:base", "new:deep"]
    assert [value is None for value in columns["test (old)/bleu"]] == [False, False, True, True]
    assert columns["test (new)/gain"][3] == second.report()["deep"].outputs["test"].over_baseline.gain
    assert (report.winner, findings.verdict(report)[1]) == (None, "old: Best on dev: wide.")
    assert "dev, test, so those scores stand apart" in as_html(report, plots_of(report))
    with pytest.raises(InputError, match="no set with the same text"):
        Pair.of(report, "old:base", "new:base")


def test_a_set_is_known_by_its_text_and_not_by_its_name(first, tmp_path):
    second = Sketch(tmp_path / "b", "old", sets=["dev"], lines=7)
    second.record.file = tmp_path / "other.yaml"
    second.add_set("wmt", references=first.references["test"])
    second.see_in_training("wmt", 5)
    report = joined([first.report(), second.add("base", 0.1).report()])
    assert list(report.sets) == ["dev (experiments)", "dev (other)", "test", "test, unseen"]
    assert report["other:base"].outputs["test"].over_baseline.over == "experiments:base"
    with pytest.raises(InputError, match="once"):
        joined([first.report(), first.report()])
