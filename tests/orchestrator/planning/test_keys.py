"""Keys are what lets a store outlive an upgrade, so they change only on purpose."""

import hashlib
from pathlib import Path

from tests.conftest import EVERY_KIND
from tests.support.toy import Toy
from tutti.jobs.settings import map_paths
from tutti.orchestrator.planning.plan import open_plan

PINNED = Path(__file__).with_name("keys.txt")


def fingerprint(step):
    """Of the arguments with their defaults, which a key leaves out."""
    arguments = map_paths({name: value for name, value in step.arguments.items() if name != "study"}, lambda _: Path())
    return hashlib.sha256(repr(arguments).encode()).hexdigest()[:8]


def test_keys_and_defaults_are_as_pinned(tmp_path):
    """If a default or a job's output has changed, raise the job's version. Then copy the new lines to keys.txt."""
    first = {}
    for step in open_plan(Toy.create(tmp_path, EVERY_KIND).file, (), None).rehearsed:
        first.setdefault(step.job.kind, f"{step.job.kind} {step.job.version} {step.key} {fingerprint(step)}")
    print(*first.values(), sep="\n")
    assert list(first.values()) == PINNED.read_text().splitlines()
