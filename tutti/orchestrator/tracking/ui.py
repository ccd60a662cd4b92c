"""`tutti ui`: MLflow's own pages on a store that is brought up to date first."""

import errno
import socket
from collections.abc import Callable

import uvicorn

from tutti.jobs.errors import InputError
from tutti.orchestrator import records
from tutti.orchestrator.tracking import layout
from tutti.orchestrator.tracking.client import web_app
from tutti.orchestrator.tracking.destination import DATABASE, Destination
from tutti.orchestrator.tracking.mirror import Mirror
from tutti.orchestrator.tracking.tuning import TUNING

USUAL_PORT = 5000


def landing_route(destination: Destination, experiment: str | None) -> str:
    """Fills in what MLflow lacks, and returns the page of that experiment, or else of the one that ran last."""
    names = [record.experiment for record in records.load_all(destination.store)]
    if not names and not (destination.store.root / DATABASE).exists():
        raise InputError("Nothing has been run in this store yet. Start with: tutti run", destination.store.root)
    mirror = Mirror(destination)
    with mirror.writing():
        mirror.catch_up()
        return layout.route(mirror.experiment(experiment if experiment in names else [TUNING, *names][-1]).id)


def serve(destination: Destination, route: str, host: str, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Until the process is interrupted. `on_ready` gets the server's address."""
    with _listener(host, port) as listener:
        config = uvicorn.Config(web_app(destination, route), log_level="error", lifespan="off")
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        on_ready(f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _listener(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listener(host, 0)
        raise InputError(f"Cannot listen there: {error.strerror}. Choose another --host or --port.") from None
