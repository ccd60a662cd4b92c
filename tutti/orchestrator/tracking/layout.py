"""How MLflow's table of runs opens. Left alone it shows no metric, so the scores are chosen as its columns."""

import json
from collections.abc import Mapping

from tutti.orchestrator.reports.results import DEV, Report
from tutti.orchestrator.tracking.runs import key_part

NESTED, RANKED = "mlflow.sharedViewState.tutti", "mlflow.sharedViewState.tutti-ranked"
NAME_COLUMN = "attributes.`Run Name`"


def view_tags(report: Report) -> dict[str, str]:
    """Two entries for the menu "Views". MLflow nests runs only while they are sorted by time."""
    tests = [key_part(name) for name in report.test_sets]
    metrics = [f"{DEV}/bleu"] if tests else []
    metrics += [f"{name}/{score}" for name in tests or [DEV] for score in ("bleu", "gain", "p_value", "ter", "chrf")]
    shown = [*(f"metrics.`{name}`" for name in metrics), "tags.`kind`", "tags.`verdict`"]
    order = ["1", NAME_COLUMN, "runDateAndNestInfo", *shown]  # The first is MLflow's column of pins.
    columns = {"selectedColumns": shown, "columnOrder": order, "columnWidths": {NAME_COLUMN: 270}}
    ranked = {"orderByKey": f"metrics.`{DEV}/bleu`", "orderByAsc": False, "searchFilter": "tags.latest = 'true'"}
    views = {NESTED: ("Scores", columns), RANKED: ("Best on dev first", columns | ranked)}
    return {
        tag: json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})
        for tag, (name, state) in views.items()
    }


def route(experiment_id: str) -> str:
    """What follows the server's address."""
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def shared_route(experiment_id: str) -> str:
    """For a server that is not ours, where the columns can only be chosen by naming a view."""
    return f"{route(experiment_id)}&viewStateShareKey={NESTED.rpartition('.')[2]}"


def landing_script(experiment_id: str, tags: Mapping[str, str]) -> str:
    """Leads the bare address to the runs. The columns are set once, so that those a user then chooses are kept."""
    state = json.loads(tags[NESTED])["state"] if NESTED in tags else "{}"
    memory = f'MLflowLocalStorage-1.1-ExperimentPage-["{experiment_id}"]-ReactComponentState'
    return f"""
        const [memory, state, route] = {json.dumps([memory, state, route(experiment_id)])};
        location.hash || location.replace(route);
        localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
        localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = true;
        if (localStorage["tutti" + memory] !== state) localStorage["tutti" + memory] = localStorage[memory] = state;
    """
