"""`tutti ui`: MLflow's own pages on a store that is brought up to date first."""

import errno
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from tutti.jobs.errors import InputError
from tutti.orchestrator.store import records
from tutti.orchestrator.store.steps import Store
from tutti.orchestrator.tracking import views
from tutti.orchestrator.tracking.client import MlflowExperiment
from tutti.orchestrator.tracking.destination import Destination, TrackingState
from tutti.orchestrator.tracking.internals import ENTRANCE, web_app
from tutti.orchestrator.tracking.mirror import Mirror
from tutti.orchestrator.tracking.tuning import TUNING

USUAL_PORT = 5000


def serve(store: Store, name: str | None, host: str, port: int | None, announce: Callable[[str], None]) -> None:
    """Announces the address of an experiment's runs, and serves them until interrupted, unless a server has them."""
    destination = Destination.of(store)
    experiment = _caught_up(destination, name)
    if destination.is_server:
        announce(f"{destination.redacted(destination.uri).rstrip('/')}/{views.route(experiment.id)}")
        return
    with _listener(host, port) as listener:
        app = web_app(destination, views.route(experiment.id))
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        announce(f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}{ENTRANCE}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off")).run([listener])


def _caught_up(destination: Destination, name: str | None) -> MlflowExperiment:
    """The experiment of that name, or else the one that ran last."""
    names = [record.experiment for record in records.load_all(destination.store)]
    if not names and not TrackingState.load(destination.store).runs:
        raise InputError("Nothing has been run in this store yet. Start with: tutti run", destination.store.root)
    mirror = Mirror(destination)
    with mirror.writing():
        mirror.catch_up()
        return mirror.experiment(name if name and name in names else [TUNING, *names][-1])


def _listener(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listener(host, 0)
        raise InputError(f"Cannot listen there: {error.strerror}. Choose another --host or --port.") from None
