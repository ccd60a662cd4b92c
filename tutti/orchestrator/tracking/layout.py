"""How MLflow's table of runs opens: scores as its columns, best on dev first."""

import json
from urllib.parse import urlencode

from tutti.orchestrator.reports.results import DEV, Report
from tutti.orchestrator.tracking.runs import key_part

VIEW = "tutti"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW}"
ORDER = {"orderByKey": f"metrics.`{DEV}/bleu`", "orderByAsc": False}


def view_state(report: Report) -> str:
    """In the form in which the UI saves a view."""
    tests = [key_part(name) for name in report.test_sets]
    metrics = [f"{DEV}/bleu"] if tests else []
    metrics += [f"{name}/{score}" for name in tests or [DEV] for score in ("bleu", "gain", "p_value", "ter", "chrf")]
    columns = [f"metrics.`{name}`" for name in metrics] + ["tags.`kind`"]
    return json.dumps({"selectedColumns": columns, "columnOrder": columns, **ORDER})


def route(experiment_id: str) -> str:
    """What follows the server's address."""
    query = urlencode({"workflowType": "machine_learning", "viewStateShareKey": VIEW})
    return f"#/experiments/{experiment_id}/runs?{query}"
