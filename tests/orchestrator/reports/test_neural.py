"""Neural metrics, which a report knows only by the names and statistics that it finds in the store."""

import io
from statistics import fmean

import pytest
from rich.console import Console

from tests.support.sketches import Sketch
from tutti.jobs.errors import InputError
from tutti.jobs.lines import read_lines
from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.choice import Choice
from tutti.orchestrator.reports.comparison import print_comparison
from tutti.orchestrator.reports.joining import joined
from tutti.orchestrator.reports.json_report import as_json
from tutti.orchestrator.reports.markup import as_latex, as_markdown
from tutti.orchestrator.reports.page import as_html
from tutti.orchestrator.reports.pair import Pair
from tutti.orchestrator.reports.plots import plots_of
from tutti.orchestrator.reports.table import results_table
from tutti.orchestrator.reports.tabular import as_columns


def sketched(root, model="a/b@1", experiment="sketch"):
    """`wordy` is the worse by BLEU, and the better by a metric that rewards length."""
    sketch = Sketch(root, experiment, sets=["dev", "test", "blind"], lines=20)
    sketch.neural, sketch.record.sets["blind"].references = {"qe": model}, []
    sketch.add("base/seed=1", 0.1).add("base/seed=2", 0.12).record.baseline = "base"
    padded = {name: [line + " xx" * 9 for line in lines] for name, lines in sketch.references.items()}
    sketch.add("wordy", padded, "ensemble", ["base/seed=1"]).record.systems["wordy"].favours = ["qe"]
    return sketch


@pytest.fixture(scope="module")
def sketch(tmp_path_factory):
    return sketched(tmp_path_factory.mktemp("store"))


def test_it_has_a_column_with_its_interval_and_p_value_and_is_marked_where_it_flatters(sketch):
    report = sketch.report()
    columns = as_columns(report, Choice(rows=["base,wordy"]))
    lines = read_lines(report["wordy"].outputs["test"].translations)
    assert (report.winner.name, columns["test/qe"][1]) == ("base", pytest.approx(fmean(map(len, lines))))
    assert columns["test/qe_gain"][1] == pytest.approx(columns["test/qe"][1] - columns["test/qe"][0])
    assert columns["test/gain"][1] < 0 < columns["test/qe_p_value"][1] < 0.05 < columns["test/qe_margin"][0]
    marked = {column.key for column in results_table(report).columns if any("‡" in one.mark for one in column.cells)}
    assert marked == {"dev/qe", "test/qe", "blind/qe"}
    assert r"$^{*\ddagger}$" in as_latex(report)
    assert "‡: tuned, selected or decoded with this metric" in as_markdown(report)


def test_it_can_rank_and_the_verdict_then_adds_a_metric_that_was_not_tuned_for(sketch, monkeypatch):
    monkeypatch.setattr(sketch.record, "metric", {"rank_by": "qe"})
    report = sketch.report()
    best, on_test, _ = findings.verdict(report)
    bleu = report["wordy"].score("test")
    assert best == "Best on dev: wordy."
    assert on_test.startswith(f"On test: {report['wordy'].score('test', 'qe'):.2f} qe, +")
    assert f"which flatters it. In BLEU: {bleu:.2f}, {bleu - report['base'].score('test'):+.2f}" in on_test
    assert "qe on dev" in as_html(report, plots_of(report))


def test_a_set_without_references_is_judged_by_a_metric_that_needs_none(sketch):
    report, console = sketch.report(), Console(file=io.StringIO())
    blind = as_json(report, {})["systems"]["wordy"]["sets"]["blind"]
    assert ("bleu" in blind, blind["gain"]) == (False, pytest.approx(blind["qe"] - report["base"].score("blind", "qe")))
    assert Pair.of(report, "base", "wordy").set_name == "test"
    print_comparison(Pair.of(report, "base", "wordy", "blind"), report.metric_on("blind"), 1, console)
    assert f"→ {blind['qe']:.2f}‡" in console.file.getvalue()


def test_experiments_that_give_one_name_to_two_models_are_not_joined(sketch, tmp_path):
    with pytest.raises(InputError, match="'qe' is one metric in sketch and another in other"):
        joined([sketch.report(), sketched(tmp_path, "a/b@2", "other").report()])
