"""How MLflow's table of runs opens. Left alone it shows no metric, so the scores are chosen as its columns."""

from tutti.jobs.metrics.table import lower_is_better
from tutti.orchestrator.reports.results import Report
from tutti.orchestrator.reports.sets import DEV
from tutti.orchestrator.tracking.internals import DATE_COLUMN, NAME_COLUMN, saved_view
from tutti.orchestrator.tracking.runs import set_key

VIEW = "tutti"
CURRENT = "tags.latest = 'true'"


def view_tags(report: Report) -> dict[str, str]:
    """The entries of the menu "Views". MLflow nests runs only while they are sorted by time."""

    def metrics(set_name: str, *names: str) -> dict[str, int]:
        keys = (set_key(report.sets[set_name], name) for name in names)
        return {f"metrics.`{key}`": 40 + 7 * len(key) for key in keys}

    # What matters most fills the first 1,280 pixels. A set's unseen lines come before the whole.
    ranking = metrics(DEV, report.metric) if DEV in report.sets else {}
    judged = sorted(report.judged_sets, key=lambda name: not report.sets[name].whole)
    columns = {"tags.`verdict`": 100} | ranking | {"tags.`tuned_on`": 100}
    for name in judged:
        columns |= metrics(name, report.metric_on(name)) | {"tags.`baseline`": 100} | metrics(name, "gain", "p_value")
    # MLflow leaves out a column that no run has.
    columns |= {"tags.`favours`": 100, "tags.`failure`": 300, "tags.`seeds`": 80}
    for name in judged:
        columns |= {} if report.sets[name].whole else metrics(name, *report.metrics)
    columns |= {"tags.`kind`": 120, "metrics.`curves/train_loss`": 160, "metrics.`curves/dev_loss`": 150}
    ranked = {"orderByKey": next(iter(ranking)), "orderByAsc": lower_is_better(report.metric)} if ranking else {}
    by_rank = {NAME_COLUMN: 190} | columns | {DATE_COLUMN: 150}
    return (
        saved_view(VIEW, "Winner first", by_rank, ranked | {"searchFilter": f"{CURRENT} and tags.level = 'top'"})
        | saved_view(f"{VIEW}-ranked", "Best on dev first", by_rank, ranked | {"searchFilter": CURRENT})
        | saved_view(f"{VIEW}-history", "History", {NAME_COLUMN: 380, DATE_COLUMN: 150} | columns, {})
    )


def route(experiment_id: str) -> str:
    """What follows the server's address."""
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={VIEW}"
