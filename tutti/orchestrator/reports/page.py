"""The report as one page that needs no other file, no network and no script."""

from collections.abc import Sequence
from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.drawing import Plot
from tutti.orchestrator.reports.escaping import printable
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.reports.table import results_table


def as_html(report: Report, plots: Sequence[Plot], all_trials: bool = False) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    summaries = {title: report.steps.summary(key) for title, key in report.record.data.items()}
    return environment.get_template("page.html").render(
        record=report.record,
        date=datetime.fromtimestamp(report.record.time).strftime("%Y-%m-%d %H:%M"),
        verdict=findings.verdict(report),
        table=results_table(report, all_trials),
        results=report.results,
        notes=findings.notes(report),
        signatures=findings.signatures(report),
        plots=plots,
        searches=report.searches,
        point=findings.point,
        filters={title: summary for title, summary in summaries.items() if summary.get("dropped")},
    )
