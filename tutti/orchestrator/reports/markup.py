"""The results table for a document: Markdown, and LaTeX with booktabs."""

import re
from dataclasses import replace

from rich.cells import cell_len

from tutti.orchestrator.reports import escaping, findings
from tutti.orchestrator.reports.choice import USUAL, Choice
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.reports.table import FAVOURED, TUNED, Cell, Table, results_table, results_tables

LATEX_MARKS = str.maketrans({TUNED: r"\dagger", FAVOURED: r"\ddagger"})
ONE_COLUMN = 30
"""About how many digits of figures fit beside the names in one of a paper's two columns."""


def as_markdown(report: Report, choice: Choice = USUAL) -> str:
    tables = results_tables(report, choice)
    notes = [*findings.notes(report), *findings.signatures(report), *findings.origins(report)]
    blocks = [
        escaping.markdown(" ".join(findings.verdict(report))),
        *map(_markdown_table, tables),
        escaping.markdown(" ".join(line for table in tables for line in table.legend)),
        "\n".join(f"- {escaping.markdown(line)}" for line in notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(table: Table) -> str:
    columns = [["System", *(_bold(escaping.markdown(row.label), row.is_winner) for row in table.rows)]]
    for group, members in table.groups().items():
        for column in members:
            title = f"{group} {column.title}" if group and column is members[0] else column.title
            columns.append([escaping.markdown(title), *map(_markdown_cell, column.cells)])
    for index, items in enumerate(columns):
        width = max(3, *map(cell_len, items))
        spaces = [" " * (width - cell_len(item)) for item in items]
        items[:] = [space + item if index else item + space for item, space in zip(items, spaces, strict=True)]
        items.insert(1, "-" * (width - 1) + (":" if index else "-"))
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _markdown_cell(cell: Cell) -> str:
    spread = "" if cell.deviation is None else f" σ{cell.deviation:.2f}"
    return _bold(escaping.markdown(cell.text), cell.is_best) + escaping.markdown(cell.mark) + spread


def _bold(text: str, is_bold: bool) -> str:
    return f"**{text}**" if is_bold else text


def as_latex(report: Report, choice: Choice = USUAL) -> str:
    table = results_table(report, replace(choice, for_paper=True))
    has_spread = [any(cell.deviation is not None for cell in column.cells) for column in table.columns]
    environment = "table*" if 6 * (len(has_spread) + sum(has_spread)) > ONE_COLUMN else "table"
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        *(f"% {escaping.printable(line)}" for line in findings.signatures(report) + findings.origins(report)),
        rf"\begin{{{environment}}}",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"\toprule",
        *_latex_head(table),
        r"\midrule",
    ]
    for index, row in enumerate(table.rows):
        cells = (_latex_cell(one.cells[index], pads) for one, pads in zip(table.columns, has_spread, strict=True))
        lines.append(" & ".join([escaping.latex(row.label), *cells]) + r" \\")
    caption = rf"\caption{{{escaping.latex(' '.join(table.legend))}}}"
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", caption, rf"\end{{{environment}}}", ""])


def _latex_head(table: Table) -> list[str]:
    spans, rules, start = [""], "", 2
    for group, columns in table.groups().items():
        spans.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{escaping.latex(group)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + len(columns) - 1}}}" if group else ""
        start += len(columns)
    titles = ("$p$" if column.title == "p" else escaping.latex(column.title) for column in table.columns)
    heads = " & ".join(["System", *(rf"\multicolumn{{1}}{{c}}{{{title}}}" for title in titles)]) + r" \\"
    return [" & ".join(spans) + r" \\", rules, heads] if rules else [heads]


def _latex_cell(cell: Cell, column_has_spread: bool) -> str:
    """A score without a deviation leaves room for one, so that the digits of a column line up."""
    text = re.sub("^[-+]", r"$\g<0>$", escaping.latex(cell.text))
    text = rf"\textbf{{{text}}}" if cell.is_best else text
    mark = rf"\rlap{{$^{{{cell.mark.translate(LATEX_MARKS)}}}$}}" if cell.mark else ""
    if cell.deviation is not None:
        return rf"{text}\,$\pm$\,{cell.deviation:.2f}{mark}"
    return text + mark + (r"\phantom{\,$\pm$\,0.00}" if column_has_spread and text else "")
