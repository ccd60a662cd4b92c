"""What a release stored opens in every later one. Once released, an archive here is never made again."""

import shutil
from pathlib import Path

import pytest

from tests.formats.make import outputs
from tests.support.toy import Toy, guarded_environment
from tutti.jobs.systems import export
from tutti.orchestrator.store import steps as store

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def test_the_current_formats_have_an_archive():
    assert f"store-{store.FORMAT}-export-{export.FORMAT}.tar.xz" in [path.name for path in ARCHIVES]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_store_an_export_and_weights_give_what_they_gave(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    toy = Toy(tmp_path, guarded_environment(tmp_path / "network.log"))
    assert outputs(toy) == {path.name: path.read_text() for path in (tmp_path / "expected").iterdir()}
    *steps, _ = toy.tutti("plan").stdout.splitlines()
    assert [step for step in steps if not step.startswith("cached") and ": score " not in step] == []  # New metrics.
