"""Each of these fails if MLflow changes something that `tracking/internals.py` relies on.

The saved views and the entrance are tested in a browser, in `cli/test_review.py`, and a moved store in
`test_tracking.py`.
"""

from pathlib import Path

from tutti.orchestrator.tracking import internals
from tutti.orchestrator.tracking.destination import quieten_mlflow

quieten_mlflow()


def test_the_server_is_told_of_its_store_by_the_variables_that_we_set():
    from mlflow.server import constants

    source = Path(internals.__file__).read_text()
    assert f"{constants.BACKEND_STORE_URI_ENV_VAR}=" in source
    assert f"{constants.ARTIFACT_ROOT_ENV_VAR}=" in source


def test_the_assistant_is_where_we_shut_it_off():
    from mlflow.server.assistant.api import assistant_router

    assert assistant_router.prefix == internals.ASSISTANT
