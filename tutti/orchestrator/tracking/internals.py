"""All that relies on more than MLflow's public interface. It is tested with MLflow 3.19, which pyproject.toml pins."""

import json
import os
import sqlite3
import warnings
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from tutti.orchestrator.tracking.destination import Destination, quieten_mlflow

PIN_COLUMN, NAME_COLUMN, DATE_COLUMN = "1", "attributes.`Run Name`", "runDateAndNestInfo"
ASSISTANT = "/ajax-api/3.0/mlflow/assistant"
ENTRANCE = "/tutti"
ENTRANCE_PAGE = """<script>
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = true;
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
location.replace("./{route}");
</script>"""
"""On a first visit MLflow covers the scores with its assistant, and shows its menus for chatbots.

Only the browser's own memory can tell it otherwise.
"""


def saved_view(key: str, title: str, columns: Mapping[str, int], state: Mapping[str, Any]) -> dict[str, str]:
    """The experiment's tag for an entry of the menu "Views", with each column's width in pixels.

    Only MLflow's page can save a view: there is no API for it.
    """
    selected = [name for name in columns if name not in (NAME_COLUMN, DATE_COLUMN)]
    layout = {"selectedColumns": selected, "columnOrder": [PIN_COLUMN, *columns], "columnWidths": columns}
    view = {"name": title, "createdAt": 0, "state": json.dumps({**layout, **state})}
    return {f"mlflow.sharedViewState.{key}": json.dumps(view)}


def relocate_artifacts(database: Path, folder: Path) -> None:
    """Point the database of a store that was moved or copied at the store's own `folder`.

    MLflow keeps each run's folder as an absolute address, and has no API to change it.
    """
    ending, address = f"/{folder.parent.name}/{folder.name}", folder.as_uri()
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        for (old,) in connection.execute("SELECT DISTINCT artifact_location FROM experiments").fetchall():
            if old != address and old.endswith(ending):
                names = {"old": old, "new": address}
                connection.execute(
                    "UPDATE experiments SET artifact_location = :new WHERE artifact_location = :old", names
                )
                connection.execute(
                    """UPDATE runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1)
                       WHERE instr(artifact_uri, :old || '/') = 1""",
                    names,
                )


def web_app(destination: Destination, route: str) -> Any:
    """MLflow's server as an ASGI application, whose `ENTRANCE` leads to `route`.

    The public `mlflow server` has no switch for its assistant, which looks for language models to call and runs
    commands on the host.
    """
    from starlette.responses import HTMLResponse
    from starlette.routing import Mount, Route

    quieten_mlflow()
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=destination.uri,
        _MLFLOW_SERVER_ARTIFACT_ROOT=str(destination.artifacts),
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_ENABLE_AI_GATEWAY="false",
    )
    with warnings.catch_warnings(action="ignore"):
        from mlflow.server.fastapi_app import app
    page = ENTRANCE_PAGE.format(route=route)
    app.router.routes[:0] = [Mount(ASSISTANT, routes=[]), Route(ENTRANCE, lambda _: HTMLResponse(page))]
    return app
