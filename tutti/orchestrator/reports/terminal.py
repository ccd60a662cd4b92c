"""The report in a terminal or a pipe. Sets stand side by side as far as the width allows."""

from collections.abc import Iterator
from textwrap import TextWrapper

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.choice import USUAL, Choice
from tutti.orchestrator.reports.escaping import printable
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.reports.table import Column, Row, results_tables

TONES = {"better": "green", "worse": "red", "": ""}
WIDEST_PROSE = 120
GAP = 2
"""Between sets, beyond the space between columns."""


def show(report: Report, console: Console, choice: Choice = USUAL) -> None:
    tables = [table for table in results_tables(report, choice) if table.rows]
    for table in tables:
        room = console.width - max(len("System"), *(cell_len(_name(row)) for row in table.rows))
        for panel in table.panels(lambda group: _width([group]), room):
            console.print(Text("\n").join(_lines(table.rows, panel, console.width)), end="\n\n", soft_wrap=True)
    legend = " ".join(line for table in tables for line in table.legend)
    paragraphs = [
        ("dim", _wrapped([legend], console.width)),
        ("dim", "\n".join(map(printable, findings.origins(report)))),  # Unwrapped, so that the command can be copied.
        ("", _wrapped(findings.notes(report), console.width)),
        ("bold", _wrapped(findings.verdict(report), console.width)),
    ]
    console.print(Text("\n\n").join(Text(text, style) for style, text in paragraphs if text), soft_wrap=True)


def _wrapped(lines: list[str], width: int) -> str:
    """Names, paths and equations stay whole."""
    wrapper = TextWrapper(
        min(width, WIDEST_PROSE), subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(printable(line).replace(" = ", "\0=\0")).replace("\0", " ") for line in lines)


def _lines(rows: list[Row], panel: list[list[Column]], width: int) -> Iterator[Text]:
    names = list(map(_name, rows))
    indent = max(len("System"), min(max(map(cell_len, names)), width - _width(panel)))
    heads = (f" {printable(group[0].group)} " if group[0].group else "" for group in panel)
    rules = (_ruled(head, _width([group]) - GAP - 1) for head, group in zip(heads, panel, strict=True))
    if top := (" " * indent + "".join(" " * (GAP + 1) + rule for rule in rules)).rstrip():
        yield Text(top, "bold")
    layout = [(column, *_widths(column, column is group[0])) for group in panel for column in group]
    titles = "".join(_flush_right(column.title, size) + " " * marks for column, size, marks in layout)
    yield Text(("System".ljust(indent) + titles).rstrip(), "bold")
    for index, (row, name) in enumerate(zip(rows, names, strict=True)):
        if not any(column.cells[index].text for column, _, _ in layout):
            continue
        line = Text(name, "bold" if row.is_winner else "dim" if row.is_seed else "")
        line.append(" " * (indent - cell_len(name)) if cell_len(name) <= indent else "\n" + " " * indent)
        spreads = ""
        for column, size, marks in layout:
            cell = column.cells[index]
            line.append(_flush_right(cell.text, size) + cell.mark.ljust(marks), TONES[cell.tone])
            spreads += ("" if cell.deviation is None else f"{cell.deviation:.2f}").rjust(size) + " " * marks
        line.rstrip()
        yield line
        if spreads.strip():
            yield Text("  σ".ljust(indent) + spreads.rstrip())


def _name(row: Row) -> str:
    return "  " * row.is_seed + printable(row.label)


def _flush_right(text: str, width: int) -> str:
    return " " * (width - cell_len(printable(text))) + printable(text)


def _ruled(title: str, width: int) -> str:
    spare = max(width - cell_len(title), 0)
    return "─" * (spare // 2) + title + "─" * (spare - spare // 2) if title else " " * width


def _widths(column: Column, is_first: bool) -> tuple[int, int]:
    """Of its texts with the space before them, and of its marks."""
    size = max(cell_len(printable(text)) for text in (column.title, *(cell.text for cell in column.cells)))
    return size + 1 + GAP * is_first, max(len(cell.mark) for cell in column.cells)


def _width(panel: list[list[Column]]) -> int:
    return sum(sum(_widths(column, column is group[0])) for group in panel for column in group)
