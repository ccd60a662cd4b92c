"""The results table as unrounded numbers under plain keys: for a spreadsheet, and for pandas."""

import csv
import io
from typing import TYPE_CHECKING, Any

from tutti.orchestrator.reports.choice import USUAL, Choice
from tutti.orchestrator.reports.escaping import spreadsheet
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.reports.table import FAVOURED, TUNED, results_table

if TYPE_CHECKING:
    import pandas


def as_columns(report: Report, choice: Choice = USUAL) -> dict[str, list[Any]]:
    """What a table shows by marks and beside a score gets columns of its own."""
    table = results_table(report, choice)
    results = [row.result for row in table.rows]
    columns: dict[str, list[Any]] = {"system": [report.label(result.name) for result in results]}
    if not choice.columns:
        columns["kind"] = [result.system.kind for result in results]
    if any(result.seeds for result in results):
        columns["seeds"] = [len(result.seeds) or 1 for result in results]
    for column in table.columns:
        key = report.label(column.key)
        columns[key] = [cell.value for cell in column.cells]
        if any(cell.deviation is not None for cell in column.cells):
            columns[f"{key}_deviation"] = [cell.deviation for cell in column.cells]
        if any(FAVOURED in cell.mark for cell in column.cells):
            columns[f"{key}_favoured"] = [FAVOURED in cell.mark for cell in column.cells]
        if any(TUNED in cell.mark for cell in column.cells):
            outputs = (result.outputs.get(column.set_name) for result in results)
            columns[f"{column.key.rpartition('/')[0]}/tuned"] = [bool(one and one.is_tuned) for one in outputs]
    return columns


def as_csv(report: Report, choice: Choice = USUAL) -> str:
    columns, text = as_columns(report, choice), io.StringIO()
    rows = (columns, *zip(*columns.values(), strict=True))
    cells = ([spreadsheet(value) if isinstance(value, str) else value for value in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def as_frame(report: Report, choice: Choice = USUAL) -> "pandas.DataFrame":
    """A row for each system, by its name."""
    import pandas

    return pandas.DataFrame(as_columns(report, choice)).set_index("system")
