"""All that relies on more than MLflow's public interface. It is tested with MLflow 3.19, which pyproject.toml pins."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.routing import Mount

from tutti.orchestrator.tracking.destination import Destination, quieten_mlflow

NAME_COLUMN = "attributes.`Run Name`"
ASSISTANT = "/ajax-api/3.0/mlflow/assistant"


def saved_view(key: str, title: str, columns: Sequence[str], state: Mapping[str, Any]) -> dict[str, str]:
    """The experiment's tag for an entry of the menu "Views". Only MLflow's page can save one, and has no API for it."""
    order = ["1", NAME_COLUMN, "runDateAndNestInfo", *columns]  # The first is the column of pins.
    layout = {"selectedColumns": columns, "columnOrder": order, "columnWidths": {NAME_COLUMN: 270}}
    view = {"name": title, "createdAt": 0, "state": json.dumps({**layout, **state})}
    return {f"mlflow.sharedViewState.{key}": json.dumps(view)}


def web_app(destination: Destination) -> Any:
    """MLflow's server as an ASGI application.

    The public `mlflow server` has no switch for its assistant, which looks for language models to call and runs
    commands on the host.
    """
    quieten_mlflow()
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=destination.uri,
        _MLFLOW_SERVER_ARTIFACT_ROOT=str(destination.artifacts),
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_ENABLE_AI_GATEWAY="false",
    )
    with warnings.catch_warnings(action="ignore"):
        from mlflow.server.fastapi_app import app
    app.router.routes.insert(0, Mount(ASSISTANT, routes=[]))
    return app
