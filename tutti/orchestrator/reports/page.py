"""The report in HTML: as one page that needs no other file and no network, and as a table for a notebook."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import datetime
from importlib.resources import files
from itertools import batched
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.choice import USUAL, Choice
from tutti.orchestrator.reports.drawing import Plot
from tutti.orchestrator.reports.escaping import printable
from tutti.orchestrator.reports.provenance import described, provenance, system_provenance
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.reports.sentences import packed_sets
from tutti.orchestrator.reports.table import Column, Table, results_tables

NARROW, WIDE = 5, 15
"""How many columns of figures stand beside the names on a phone, and on a desktop."""
TEMPLATES = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)


def as_html_table(report: Report, choice: Choice = USUAL) -> str:
    """The verdict and the table, to stand in another page."""
    return TEMPLATES.get_template("table.html").render(
        verdict=findings.verdict(report), tables=results_tables(report, choice)
    )


def as_html(report: Report, plots: Sequence[Plot], choice: Choice = USUAL) -> str:
    script = files(__package__).joinpath("sentences.js").read_text(encoding="utf-8")
    filters = {
        prefix + title: summary | {"languages": part.record.languages}
        for prefix, part in report.experiments.items()
        for title, key in part.record.data.items()
        if (summary := part.steps.summary(key)).get("dropped")
    }
    return TEMPLATES.get_template("page.html").render(
        title=", ".join(report.joined) or report.record.experiment,
        runs=list(map(_run, report.experiments.values())),
        verdict=findings.verdict(report),
        tables=[
            (table, table.panels(len, WIDE), _narrow_panels(report, table)) for table in results_tables(report, choice)
        ],
        notes=findings.notes(report),
        signatures=findings.signatures(report),
        plots=plots,
        sets=list(packed_sets(report)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # No other script may run.
        searches=report.searches,
        point=findings.point,
        described=described,
        filters=filters,
    )


def _run(report: Report) -> dict[str, Any]:
    systems = {name: result for name, result in report.results.items() if not result.is_losing_trial}
    return {
        "record": report.record,
        "date": datetime.fromtimestamp(report.record.time).strftime("%Y-%m-%d %H:%M"),
        "libraries": provenance(report.steps, report.record.steps).get("libraries"),
        "systems": {name: system_provenance(report.steps, result.system) for name, result in systems.items()},
    }


def _narrow_panels(report: Report, table: Table) -> list[list[list[Column]]]:
    """Tables of a few columns each, test sets first, and unseen lines before their whole."""
    order = sorted(report.test_sets, key=lambda name: not report.sets[name].whole)
    places = {name: place for place, name in enumerate(order)}
    groups = sorted(table.groups().values(), key=lambda group: places.get(group[0].set_name, len(order)))
    panels: list[list[list[Column]]] = []
    for columns in (list(part) for group in groups for part in batched(group, NARROW)):
        if not panels or sum(map(len, panels[-1])) + len(columns) > NARROW or columns[0].set_name:
            panels.append([])
        panels[-1].append(columns)
    return panels
