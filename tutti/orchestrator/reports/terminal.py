"""The report in a terminal or a pipe. Sets stand side by side as far as the width allows."""

from collections.abc import Iterator
from textwrap import TextWrapper

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.escaping import printable
from tutti.orchestrator.reports.results import Report, Reporter
from tutti.orchestrator.reports.table import Column, Row, Table, results_table
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.store.steps import Store

TONES = {"better": "green", "worse": "red", "": ""}
WIDEST_PROSE = 120
GAP = 2
"""Between sets, beyond the space between columns."""


def print_report(store: Store, record: RunRecord, console: Console) -> None:
    show(Reporter(store).report(record), console)


def show(report: Report, console: Console, all_trials: bool = False) -> None:
    table = results_table(report, all_trials)
    for panel in _panels(table, console.width) if table.rows else ():
        console.print(Text("\n").join(_lines(table.rows, panel, console.width)), end="\n\n", soft_wrap=True)
    paragraphs = [
        ("dim", [" ".join(table.legend)] if table.legend else []),
        ("", findings.notes(report)),
        ("bold", findings.verdict(report)),
    ]
    texts = [Text(_wrapped(lines, console.width), style) for style, lines in paragraphs if lines]
    console.print(Text("\n\n").join(texts), soft_wrap=True)


def _wrapped(lines: list[str], width: int) -> str:
    """Names, paths and equations stay whole."""
    wrapper = TextWrapper(
        min(width, WIDEST_PROSE), subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(printable(line).replace(" = ", "\0=\0")).replace("\0", " ") for line in lines)


def _panels(table: Table, width: int) -> list[list[list[Column]]]:
    """Each panel is some groups of columns. The compute ends the first, whose set has the fewest."""
    groups, room = table.groups(), width - max(len("System"), *(cell_len(printable(row.name)) for row in table.rows))
    panels = [[groups.pop("")] if "" in groups else []]
    for index, group in enumerate(groups.values()):
        if index and _width([*panels[-1], group]) > room:
            panels.append([])
        panels[-1].append(group)
    return [sorted(panel, key=lambda group: not group[0].group) for panel in panels]


def _lines(rows: list[Row], panel: list[list[Column]], width: int) -> Iterator[Text]:
    names = [printable(row.name) for row in rows]
    indent = max(len("System"), min(max(map(cell_len, names)), width - _width(panel)))
    heads = (f" {printable(group[0].group)} " if group[0].group else "" for group in panel)
    rules = (_ruled(head, _width([group]) - GAP - 1) for head, group in zip(heads, panel, strict=True))
    if top := (" " * indent + "".join(" " * (GAP + 1) + rule for rule in rules)).rstrip():
        yield Text(top, "bold")
    layout = [(column, *_widths(column, column is group[0])) for group in panel for column in group]
    titles = "".join(column.title.rjust(size) + " " * marks for column, size, marks in layout)
    yield Text(("System".ljust(indent) + titles).rstrip(), "bold")
    for index, (row, name) in enumerate(zip(rows, names, strict=True)):
        if row.starts_section:
            yield Text()
        line = Text(name, "bold" if row.is_winner else "")
        line.append(" " * (indent - cell_len(name)) if cell_len(name) <= indent else "\n" + " " * indent)
        for column, size, marks in layout:
            cell = column.cells[index]
            line.append(cell.text.rjust(size) + cell.mark.ljust(marks), TONES[cell.tone])
        line.rstrip()
        yield line


def _ruled(title: str, width: int) -> str:
    spare = max(width - cell_len(title), 0)
    return "─" * (spare // 2) + title + "─" * (spare - spare // 2) if title else " " * width


def _widths(column: Column, is_first: bool) -> tuple[int, int]:
    """Of its texts with the space before them, and of its marks."""
    size = max(len(column.title), *(len(cell.text) for cell in column.cells))
    return size + 1 + GAP * is_first, max(len(cell.mark) for cell in column.cells)


def _width(panel: list[list[Column]]) -> int:
    return sum(sum(_widths(column, column is group[0])) for group in panel for column in group)
