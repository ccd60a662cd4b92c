"""Jobs that do nothing but leave traces, for testing what runs them."""

import json
import os
import signal
import time
from functools import cache, partial
from pathlib import Path

from tutti.jobs.errors import JobError
from tutti.orchestrator.planning.graph import Job

SLEEP = Job("sleep", f"{__name__}:sleep", neural=True)
RANKS = Job("ranks", f"{__name__}:ranks", neural=True, grouped=True)
SQUARES = Job("squares", f"{__name__}:squares")
RAISE = Job("raise", f"{__name__}:fail")
FREEZE = Job("freeze", f"{__name__}:freeze")
COPY = Job("copy", f"{__name__}:copy")
QUARREL = Job("quarrel", f"{__name__}:quarrel", grouped=True)
LOAD = Job("load", f"{__name__}:load")
DIE = Job("die", f"{__name__}:die")


def trace(path, line):
    with Path(path).open("a") as file:
        file.write(f"{line}\n")


def sleep(work, *, name, seconds=0.0, after=()):
    start = time.time()
    time.sleep(seconds)
    seen = {"gpus": os.environ.get("CUDA_VISIBLE_DEVICES"), "threads": os.environ["OMP_NUM_THREADS"]}
    seen["share"] = float(os.environ["TUTTI_GPU_SHARE"])
    assert all((folder / "trace.json").exists() for folder in after)
    (work.folder / "trace.json").write_text(
        json.dumps({"start": start, "end": time.time(), "pid": os.getpid(), **seen})
    )


def ranks(work, *, calls):
    trace(calls, f"{work.group.rank} {work.group.size} {work.group.rendezvous}")
    while len(Path(calls).read_text().splitlines()) < work.group.size:
        time.sleep(0.05)


def quarrel(work, *, calls, first):
    """Rank 1 has a bug. Rank 0 waits for it, or says that it is gone before its own error comes."""
    trace(calls, os.getpid())
    while len(Path(calls).read_text().splitlines()) < work.group.size:
        time.sleep(0.05)
    if work.group.rank == 1:
        time.sleep(0.5)
        raise ZeroDivisionError("a bug")
    if first == "waits":
        time.sleep(600)
    raise RuntimeError("[gloo/transport/tcp/pair.cc] Connection closed by peer")


@cache
def loader():
    from tutti.jobs.models.devices.choice import resident

    return resident(trace)


def use_model(calls, folder, _):
    loader()(calls, os.getpid())


def load(work, *, calls, shards):
    work.map("shards", partial(use_model, calls), range(shards))


def square(calls, poison, folder, number):
    trace(calls, number)
    if number == 3 and Path(poison).exists():
        raise RuntimeError("three is poisoned")
    (folder / "square").write_text(str(number**2))


def squares(work, *, count, calls, poison=""):
    folders = work.map("squares", partial(square, calls, poison or "/no/such/file"), range(count))
    (work.folder / "sum").write_text(str(sum(int((folder / "square").read_text()) for folder in folders)))


def fail(work, *, calls, known=False):
    trace(calls, "called")
    print("about to fail")
    raise JobError("it gave up") if known else ZeroDivisionError("a bug")


def die(work, *, calls, times):
    trace(calls, "called")
    if len(Path(calls).read_text().splitlines()) <= times:
        os.kill(os.getpid(), signal.SIGKILL)


def freeze(work, *, calls, how):
    """The first call stops, waits for a pipe that nobody opens, or works for long without a word."""
    trace(calls, os.getpid())
    if len(Path(calls).read_text().splitlines()) > 1:
        return
    if how == "stops":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif how == "hangs":
        os.mkfifo(work.scratch / "pipe")
        (work.scratch / "pipe").read_text()
    deadline = time.monotonic() + 7
    while time.monotonic() < deadline:
        sum(range(100_000))
        time.sleep(0.01)


def copy(work, *, calls, origin, letters=None):
    """`origin` is a step's folder, or the name of a file that no key knows of."""
    trace(calls, work.folder.parent.name)
    text = (origin / "text" if isinstance(origin, Path) else Path(origin)).read_text()
    (work.folder / "text").write_text(text[:letters])
