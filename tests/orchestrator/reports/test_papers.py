import csv
import io
import re
import shutil
import subprocess

import pytest

from tests.support.sketches import pipeline
from tutti.jobs.errors import InputError
from tutti.orchestrator.reports.choice import Choice, labelled
from tutti.orchestrator.reports.markup import as_latex
from tutti.orchestrator.reports.plots import plots_of
from tutti.orchestrator.reports.table import results_table
from tutti.orchestrator.reports.tabular import as_csv, as_frame


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return pipeline(tmp_path_factory.mktemp("store")).report()


def latex_rows(source):
    rows = source.partition("\\midrule\n")[2].partition("\\bottomrule")[0].splitlines()
    return {name: cells for name, *cells in (row.removesuffix(r" \\").split(" & ") for row in rows)}


def test_the_usual_table_has_the_test_scores_with_seeds_as_one_row_and_the_best_in_bold(report):
    rows, twins = latex_rows(as_latex(report)), report["twins"].outputs["test"]
    assert list(rows) == [
        "base",
        "twins",
        "sweep",
        "averaged",
        "risk/alpha=0.005",
        "risk/alpha=0.3",
        "ensemble",
        "final",
    ]
    for cell, metric in zip(rows["twins"], ("bleu", "ter", "chrf", "chrf++"), strict=True):
        assert cell == rf"{twins.scores[metric]:.2f}\,$\pm$\,{twins.deviations[metric]:.2f}"
    assert [name for name, cells in rows.items() for cell in cells if "textbf" in cell] == ["final"] * 4
    assert all("$^{*}$" in cell for cell in rows["final"])


def test_rows_columns_and_labels_are_chosen(report):
    labels = ["twins/seed=2=Seed = 2", "test=WMT", "chrf=chrF2", "sweep=Tuned"]
    choice = Choice(rows=["sweep, twins/seed=2", "risk"], columns=["chrf,dev/ter", "test/gain,cpu_seconds"])
    table = results_table(labelled(report, labels), choice)
    assert [row.label for row in table.rows] == ["Tuned", "Seed = 2", "risk/alpha=0.005", "risk/alpha=0.3"]
    heads = [("WMT", "chrF2"), ("WMT", "Gain"), ("dev", "TER"), ("", "CPU")]
    assert [(column.group, column.title) for column in table.columns] == heads
    assert table.columns[0].cells[1].value == report["twins/seed=2"].score("test", "chrf")
    whole = results_table(report, Choice(columns=["dev"], for_paper=True))
    assert [column.title for column in whole.columns] == ["BLEU", "TER", "chrF", "chrF++"]


@pytest.mark.parametrize(
    ("choice", "labels", "message"),
    [
        (Choice(rows=["finale"]), [], "--rows: .* Did you mean 'final'"),
        (Choice(rows=["reverse"]), [], "No system 'reverse' translates"),
        (Choice(columns=["test/blue"]), [], "--columns: .* Did you mean 'test/bleu'"),
        (Choice(), ["finale=Ours"], "--label: .* Did you mean 'final'"),
        (Choice(), ["final"], "NAME=TEXT"),
    ],
)
def test_an_unknown_name_is_refused(report, choice, labels, message):
    with pytest.raises(InputError, match=message):
        results_table(labelled(report, labels), choice)


def test_the_csv_and_the_data_frame_have_the_figures_unrounded(report):
    rows = {row["system"]: row for row in csv.DictReader(io.StringIO(as_csv(labelled(report, ["base==1+1"]))))}
    frame, twins = as_frame(report), report["twins"].outputs["test"]
    assert float(rows["twins"]["test/chrf++"]) == frame.loc["twins", "test/chrf++"] == twins.scores["chrf++"]
    assert float(rows["twins"]["test/ter_deviation"]) == twins.deviations["ter"]
    assert (rows["final"]["dev/tuned"], rows["'=1+1"]["test/gain"], rows["twins"]["seeds"]) == ("True", "", "2")
    assert (frame.index[0], frame["test/gain"].dtype) == ("final", float)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_the_latex_and_a_plot_compile_and_fit_the_page(report, tmp_path):
    awkward = labelled(report, [r"final=[Größe] 50% & $x_1^2$ \input{none} <a|b> ~#", "test=a_b -- c", "bleu=#1"])
    tables = [
        as_latex(report),
        as_latex(awkward, Choice(all_trials=True, columns=["dev,test,gain,p_value,bleu_margin,cpu_seconds,state"])),
        as_latex(awkward, Choice(rows=["base,final"], columns=["bleu"])),
    ]
    plot = plots_of(report)[0]
    (tmp_path / f"{plot.file_name}.pdf").write_bytes(plot.pdf())
    head = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    figure = rf"\noindent\includegraphics[width=\linewidth]{{{plot.file_name}}}"
    (tmp_path / "paper.tex").write_text("\n".join([head, figure, *tables, r"\end{document}"]), encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|Missing character", (tmp_path / "paper.log").read_text(errors="replace"))
    assert b"/Type3" not in plot.pdf()
