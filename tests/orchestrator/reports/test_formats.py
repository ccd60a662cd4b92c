import io
import re

import lxml.html
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console

from tests.support.sketches import Sketch, pipeline
from tutti.orchestrator.reports import escaping
from tutti.orchestrator.reports.choice import Choice
from tutti.orchestrator.reports.markup import as_latex, as_markdown
from tutti.orchestrator.reports.page import as_html, as_html_table
from tutti.orchestrator.reports.plots import plots_of
from tutti.orchestrator.reports.terminal import show

HOSTILE = r"g/x=<script>[red]a|b*_c_*$\frac{$%&#:smile:"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return pipeline(tmp_path_factory.mktemp("store")).report()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    sketch = Sketch(tmp_path_factory.mktemp("store"), experiment="<b>实验</b>", sets=["dev", "测试"])
    sketch.add("基线", 0.4, notes=["\x1b[2Jgone\nsecond line"])
    return sketch.add(HOSTILE, 0.2, "ensemble", ["基线"], seconds=50).report()


def row_names(element):
    return [name.text_content() for name in element.xpath(".//tbody/tr/th")]


def printed(report, width=80, **options):
    console = Console(file=io.StringIO(), width=width)
    show(report, console, **options)
    return console.file.getvalue()


@pytest.mark.parametrize(("width", "panels"), [(80, 3), (170, 2)])
def test_the_table_fits_and_loses_no_figure(report, width, panels):
    output = printed(report, width)
    assert max(map(cell_len, output.splitlines())) <= width
    assert output.count("System ") == panels
    for result in (*report.contenders, *report.translators, report.reverse["reverse"]):
        assert result.name in output
        for part in result.outputs.values():
            assert all(f"{part.scores[name]:.2f}" in output for name in ("bleu", "ter", "chrf", "chrf++"))
            assert all(f"{part.deviations[name]:.2f}" in output for name in report.metrics if result.seeds)


def test_a_name_keeps_its_figures_on_its_line_at_any_usual_width(report):
    for width in range(80, 130):
        assert not set(printed(report, width).splitlines()) & set(report.results), width


def test_trials_that_lost_are_listed_on_request(report):
    assert "sweep/trial=0" not in printed(report)
    output = printed(report, 200, choice=Choice(all_trials=True))
    assert re.search(r"sweep/trial=2 +0\.1 .* pruned", output)
    assert re.search(r"sweep/trial=0 +0\.001 ", output)


def test_the_terminal_gets_text_in_columns_that_line_up(hostile):
    output = printed(hostile, 200)
    rule, head, first, second = output.splitlines()[:4]
    assert first.startswith(HOSTILE)
    assert cell_len(head) == cell_len(first) == cell_len(second)
    assert cell_len(rule) == cell_len(head.removesuffix("CPU").rstrip())
    assert "\x1b" not in output
    assert r"\x1b[2Jgone second line" in output


def test_markdown_renders_to_the_same_text(hostile):
    page = lxml.html.fromstring(MarkdownIt("commonmark").enable("table").render(as_markdown(hostile)))
    rows = [[cell.text_content() for cell in row] for row in page.xpath("//tbody/tr")]
    assert [row[0] for row in rows] == [HOSTILE, "基线"]
    assert rows[0][1] == f"{hostile.winner.score('dev'):.2f}"
    assert not page.xpath("//script | //em | //a")


def test_latex_has_whole_rows_and_no_command_of_the_users(hostile):
    source = as_latex(hostile)
    assert r"\textless{}script\textgreater{}{[}red{]}a\textbar{}b{*}\_c\_{*}\$\textbackslash{}frac\{\$\%\&\#" in source
    columns = len(re.search(r"\\begin\{tabular\}\{(\w+)\}", source)[1])
    rows = source.partition("\\midrule\n")[2].partition("\\bottomrule")[0].splitlines()
    assert [len(re.split(r"(?<!\\)&", row)) for row in rows] == [columns] * 2


def test_the_page_and_its_plots_hold_names_as_text(hostile):
    page = lxml.html.fromstring(as_html(hostile, plots_of(hostile)))
    assert page.findtext(".//h1") == "<b>实验</b>"
    assert row_names(page.find_class("side-by-side")[0]) == [
        HOSTILE,
        "基线",
    ]
    assert "基线" in page.xpath("//svg//text/text()")
    assert not page.xpath("//b | //*[@src]")
    assert len(page.xpath("//script[not(@class='set')]")) == 1
    table = lxml.html.fromstring(as_html_table(hostile))
    assert (row_names(table), table.xpath("//script")) == (
        [HOSTILE, "基线"],
        [],
    )


def test_each_stage_has_its_plot(report):
    plots = plots_of(report)
    assert [plot.name for plot in plots] == [
        "Gain of each stage",
        "Quality against cost",
        "BLEU by checkpoints averaged",
        "Ensembles side by side",
        "Rerankers side by side",
        "MRT by loss and alpha",
        "What the lists hold",
        "Feature weights of final",
        "Optuna's trials for final",
        "Optuna's trials for sweep",
    ]
    assert ">r2l.logprob<" in plots[7].svg
    assert ">base (baseline)<" in plots[1].svg
    page = lxml.html.fromstring(as_html(report, plots))
    assert page.xpath("//bdi/text()") == ["<img src=x>", "你好"]


def test_a_run_that_has_not_begun_has_a_table_and_no_plots(tmp_path):
    sketch = Sketch(tmp_path)
    sketch.plan("base", begun=False)
    report = sketch.report()
    assert plots_of(report) == []
    for rendering in (printed(report), as_markdown(report), as_latex(report), as_html(report, [])):
        assert "not run" in rendering


@pytest.mark.parametrize("cell", ["=1+1", " @SUM(A1)", "-2+3", "+x", "\t=cmd", "＝1", "1/2", "007"])
def test_a_spreadsheet_is_given_no_formula_or_date(cell):
    assert escaping.spreadsheet(cell) == "'" + escaping.printable(cell)
    assert escaping.spreadsheet(f"a {cell}").startswith("a ")
