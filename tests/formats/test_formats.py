"""What a release stored opens in every later one. Once released, an archive here is never made again."""

import re
import shutil
from pathlib import Path

import pytest

from tests.formats.make import outputs
from tests.support.toy import Toy, guarded_environment
from tutti.jobs.systems import description
from tutti.orchestrator.planning.built import Built
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.snapshot import record_of
from tutti.orchestrator.store import migration, records
from tutti.orchestrator.store import steps as store
from tutti.orchestrator.store.garbage import Garbage
from tutti.orchestrator.store.inventory import Inventory

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
LOOP = re.compile(r"( \w+)\1\1")
"""The first release let these through."""


def test_the_current_formats_have_an_archive():
    assert f"store-{store.FORMAT}-export-{description.FORMAT}.tar.xz" in [path.name for path in ARCHIVES]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_store_an_export_and_weights_give_what_they_gave(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    toy = Toy(tmp_path, guarded_environment(tmp_path / "network.log"))
    for name, text in outputs(toy).items():
        for now, then in zip(text.splitlines(), (tmp_path / "expected" / name).read_text().splitlines(), strict=True):
            assert now == then or (LOOP.search(then) and not LOOP.search(now)), name
    reruns = [line for line in toy.tutti("plan").stdout.splitlines() if line.startswith("run ")]
    assert all(re.match(r"run +\S.*\S  +\S", line) for line in reruns), "A step would rerun, and no reason is given."


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_an_upgrade_and_gc_keep_every_result_and_retrain_nothing(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    file, opened = tmp_path / "experiments.yaml", store.Store(tmp_path / ".tutti")
    opened.create()
    migration.upgrade(opened)
    plan = open_plan(file, (), None)
    garbage = Garbage(opened, record_of(plan), checkpoints=True)
    garbage.delete(garbage.find())
    (record,) = records.load_all(opened)
    assert opened.format() == store.FORMAT
    assert all(map(Inventory(opened).is_done, record.steps))
    assert [step.key in plan.outstanding() for step in plan.steps() if step.job.grouped] == [False, False]
    built = Built(file, (), opened, print, run=record.id)
    assert all(built.spec(name).load().nbest(["A dog."], 1).texts for name in ("base", "rnn", "averaged", "sweep"))
