"""`tutti submit`, and the commands that follow a submitted run."""

import re
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutti.jobs.errors import InputError, suggestion
from tutti.orchestrator.cli.options import (
    EXPERIMENTS,
    FileArgument,
    MoreOnly,
    Only,
    Overrides,
    StoreOption,
    file_and_systems,
)

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

CLUSTER = Path("cluster.yaml")
CHECK_SECONDS = 30

ClusterOption = Annotated[Path, typer.Option(metavar="FILE", help="The cluster's launcher file.")]
JobArgument = Annotated[str | None, typer.Argument(help="What `submit` printed. By default your latest.")]


def submit(
    file: FileArgument = EXPERIMENTS,
    more: MoreOnly = None,
    cluster: ClusterOption = CLUSTER,
    only: Only = None,
    overrides: Overrides = None,
    store: StoreOption = None,
    wait: Annotated[bool, typer.Option(help="Stay a few seconds, to hear whether the cluster refuses it.")] = True,
) -> None:
    """Run an experiment as a detached job on a Ray cluster, and print the job's id."""
    from tutti.orchestrator.execution import submission
    from tutti.orchestrator.experiment.document import Document

    file, systems = file_and_systems(file, only, more)
    document = Document.read(file, overrides or ())
    settings = submission.ClusterSettings.read(cluster, store)
    arguments = [f"--only={name}" for name in systems] + [f"--set={override}" for override in overrides or ()]
    server = settings.server()
    job = submission.submit(server, settings, cluster, document, arguments)
    print(job, flush=True)
    if wait:
        _await_checks(server, job)
    print(f"Follow it with: tutti logs {job} --follow --cluster {cluster}", file=sys.stderr)


def _await_checks(server: "JobSubmissionClient", job: str) -> None:
    from tutti.orchestrator.execution.run import UNDER_WAY

    deadline = time.monotonic() + CHECK_SECONDS
    while time.monotonic() < deadline:
        details, text = server.get_job_info(job), server.get_job_logs(job)
        if UNDER_WAY in text:
            return
        if details.status.is_terminal():
            print(re.sub(r"\S*/uploads/\w+/", "", text or details.message or "").rstrip(), file=sys.stderr)
            raise typer.Exit(details.driver_exit_code or 1)
        time.sleep(0.3)
    print("The cluster is still checking the data. `tutti status` will tell how that ends.", file=sys.stderr)


def status(job: JobArgument = None, cluster: ClusterOption = CLUSTER) -> None:
    """List the runs submitted to a cluster, with the last word of each that is going on."""
    server = _server(cluster)
    for details in [_find(server, job)] if job else _jobs(server):
        started = datetime.fromtimestamp(details.start_time / 1000)
        state, metadata = details.status.value.lower(), details.metadata
        print(
            f"{details.submission_id}  {state:9}  {started:%Y-%m-%d %H:%M}  {metadata['sender']}  {metadata['tutti']}"
        )
        if job or not details.status.is_terminal():
            for line in server.get_job_logs(details.submission_id).splitlines()[-1:]:
                print(f"  {line}")


def logs(
    job: JobArgument = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends, and exit as it did.")] = False,
    cluster: ClusterOption = CLUSTER,
) -> None:
    """Print what a submitted run has printed."""
    import asyncio

    server = _server(cluster)
    job = _find(server, job).submission_id
    if not follow:
        print(server.get_job_logs(job), end="")
        return

    async def tail() -> None:
        async for text in server.tail_job_logs(job):
            print(text, end="", flush=True)

    asyncio.run(tail())
    details = server.get_job_info(job)
    raise typer.Exit(0 if details.status.value == "SUCCEEDED" else details.driver_exit_code or 1)


def cancel(job: JobArgument = None, cluster: ClusterOption = CLUSTER) -> None:
    """Stop a submitted run. Submitting it again continues it."""
    server = _server(cluster)
    job = _find(server, job).submission_id
    print(f"Stopping {job}." if server.stop_job(job) else f"{job} has ended already.")


def _server(cluster: Path) -> "JobSubmissionClient":
    from tutti.orchestrator.execution.submission import ClusterSettings

    return ClusterSettings.read(cluster, store=Path("/")).server()  # Following a run needs no store.


def _jobs(server: "JobSubmissionClient") -> list[Any]:
    return sorted(
        (job for job in server.list_jobs() if "tutti" in (job.metadata or {})), key=lambda job: job.start_time or 0
    )


def _find(server: "JobSubmissionClient", job: str | None) -> Any:
    from tutti.orchestrator.execution.submission import sender

    jobs = {details.submission_id: details for details in _jobs(server)}
    if job is None:  # Never a colleague's, which `cancel` would stop.
        job = next((name for name in reversed(jobs) if jobs[name].metadata["sender"] == sender()), None)
        if job is None:
            raise InputError("You have submitted nothing to this cluster from here. `tutti status` lists all runs.")
    if job not in jobs:
        raise InputError(f"There is no job '{job}'. {suggestion(job, jobs)}")
    return jobs[job]
