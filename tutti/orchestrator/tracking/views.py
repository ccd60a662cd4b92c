"""How MLflow's table of runs opens. Left alone it shows no metric, so the scores are chosen as its columns."""

from tutti.orchestrator.reports.results import DEV, Report
from tutti.orchestrator.tracking.internals import saved_view
from tutti.orchestrator.tracking.runs import key_part

VIEW = "tutti"


def view_tags(report: Report) -> dict[str, str]:
    """Two entries for the menu "Views". MLflow nests runs only while they are sorted by time."""
    tests = [key_part(name) for name in report.test_sets]
    metrics = [f"{DEV}/bleu"] if tests else []
    metrics += [f"{name}/{score}" for name in tests or [DEV] for score in ("bleu", "gain", "p_value", "ter", "chrf")]
    shown = [*(f"metrics.`{name}`" for name in metrics), "tags.`kind`", "tags.`verdict`"]
    ranked = {"orderByKey": f"metrics.`{DEV}/bleu`", "orderByAsc": False, "searchFilter": "tags.latest = 'true'"}
    return saved_view(VIEW, "Scores", shown, {}) | saved_view(f"{VIEW}-ranked", "Best on dev first", shown, ranked)


def route(experiment_id: str) -> str:
    """What follows the server's address."""
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={VIEW}"
