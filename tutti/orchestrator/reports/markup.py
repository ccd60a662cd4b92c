"""The results table for a document: Markdown, and LaTeX with booktabs."""

import re

from rich.cells import cell_len

from tutti.orchestrator.reports import escaping, findings
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.reports.table import REAL, TUNED, Cell, Table, results_table

LATEX_MARKS = {"": "", REAL: r"\rlap{$^*$}", TUNED: r"\rlap{$^\dagger$}"}


def as_markdown(report: Report, all_trials: bool = False) -> str:
    table = results_table(report, all_trials)
    blocks = [
        escaping.markdown(" ".join(findings.verdict(report))),
        _markdown_table(table),
        escaping.markdown(" ".join(table.legend)),
        "\n".join(f"- {escaping.markdown(line)}" for line in findings.notes(report) + findings.signatures(report)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(table: Table) -> str:
    names = [
        f"**{escaping.markdown(row.name)}**" if row.is_winner else escaping.markdown(row.name) for row in table.rows
    ]
    columns = [["System", *names]]
    for group, members in table.groups().items():
        for column in members:
            title = f"{group} {column.title}" if group and column is members[0] else column.title
            columns.append(
                [escaping.markdown(item) for item in (title, *(cell.text + cell.mark for cell in column.cells))]
            )
    for index, items in enumerate(columns):
        width = max(3, *map(cell_len, items))
        spaces = [" " * (width - cell_len(item)) for item in items]
        items[:] = [space + item if index else item + space for item, space in zip(items, spaces, strict=True)]
        items.insert(1, "-" * (width - 1) + (":" if index else "-"))
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def as_latex(report: Report, all_trials: bool = False) -> str:
    table = results_table(report, all_trials)
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        *(f"% {escaping.printable(line)}" for line in findings.signatures(report)),
        r"\begin{table*}",
        r"\centering",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"\toprule",
        *_latex_head(table),
        r"\midrule",
    ]
    for index, row in enumerate(table.rows):
        name = rf"\textbf{{{escaping.latex(row.name)}}}" if row.is_winner else escaping.latex(row.name)
        lines += [r"\midrule"] * row.starts_section
        lines.append(" & ".join([name, *(_latex_cell(column.cells[index]) for column in table.columns)]) + r" \\")
    caption = rf"\caption{{{escaping.latex(' '.join(table.legend))}}}"
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", caption, r"\end{table*}", ""])


def _latex_head(table: Table) -> list[str]:
    spans, rules, start = [""], "", 2
    for group, columns in table.groups().items():
        spans.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{escaping.latex(group)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + len(columns) - 1}}}" if group else ""
        start += len(columns)
    titles = ["System", *("$p$" if column.title == "p" else column.title for column in table.columns)]
    return [" & ".join(spans) + r" \\", rules, " & ".join(titles) + r" \\"]


def _latex_cell(cell: Cell) -> str:
    return re.sub("^[-+]", r"$\g<0>$", escaping.latex(cell.text)) + LATEX_MARKS[cell.mark]
