"""Stores of the first release in states that its archive does not show."""

import shutil
from pathlib import Path

import pytest

from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.systems.description import read_export
from tutti.jobs.systems.specs import map_decoders
from tutti.jobs.systems.system import System
from tutti.orchestrator.api import Results, open_built
from tutti.orchestrator.planning.built import Built
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.reasons import Reasons
from tutti.orchestrator.reports.steps import ancestry
from tutti.orchestrator.store import inventory, migration, records
from tutti.orchestrator.store.garbage import Garbage
from tutti.orchestrator.store.steps import Store, step_key


@pytest.fixture
def file(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("store-1-export-1.tar.xz"), tmp_path, filter="data")
    return tmp_path / "experiments.yaml"


@pytest.fixture
def store(file):
    (store := Store(file.parent / ".tutti")).create()
    return store


@pytest.fixture
def record(store):
    return records.load_all(store)[0]


def member(file, *overrides):
    plan = open_plan(file, overrides, None)
    step = plan.planner.graph.step_of(plan.planner.find_one("base").product.member.folder)
    return step.key, *Reasons(plan).verdict(step)


def test_of_members_that_differ_in_keep_checkpoints_the_last_runs_stands(file, store, record):
    (key,) = record.systems["base"].steps
    for count in (None, *range(3, 12)):
        manifest = store.manifest(key)
        del manifest["identity"]["settings"]["keep_checkpoints"]
        manifest["identity"] = migration.keeping(manifest["identity"], count)
        other = store.folder(step_key("train", manifest["version"], manifest["identity"]))
        write_json(shutil.copytree(store.folder(key), other) / "step.json", manifest)
    assert member(file) == (key, "cached", "")
    migration.upgrade(store)
    assert member(file, "systems.base.keep_checkpoints=auto") == (key, "cached", "")


def test_an_interrupted_member_with_keep_checkpoints_goes_on(file, store, record):
    (key,) = record.systems["base"].steps
    (store.folder(key).rename(store.work(key)) / "step.json").unlink()
    migration.upgrade(store)
    assert member(file) == (key, "run", "unfinished, and goes on where it stopped")


def test_a_released_member_keeps_its_defaults_unless_todays_are_asked_for(file):
    def settings(*overrides):
        return next(step for step in open_plan(file, overrides, None).steps() if step.label == "base: train").arguments[
            "settings"
        ]

    assert (settings().rotary, settings().weight_decay) == (False, 0.05)
    assert settings().dropout != "auto"
    assert (settings("systems.base.rotary=true").rotary, settings("systems.base.seed=2").rotary) == (True, "auto")


@pytest.mark.parametrize(
    ("kind", "released"), [("train", "67ad9cabe5a6fae33665"), ("neural-lm", "436abf57eeb05cbcb71a")]
)
def test_a_search_of_members_with_keep_checkpoints_keeps_its_study(file, store, kind, released):
    store.study(released).touch()
    system = f"systems.tried={{kind: {kind}, search: {{space: {{dropout: [0.1, 0.2]}}}}}}"
    assert open_plan(file, [system], None).planner.searches["tried"].key == released


def test_with_its_loops_allowed_an_export_gives_every_line_that_it_gave(file):
    spec = map_decoders(read_export(file.parent / "exported"), lambda one: one.searching(avoid_loops=False))
    found = System(spec.load()).translate(read_lines(file.parent / "test.en"))
    assert found == read_lines(file.parent / "expected/from-export.de")


def test_a_winner_that_is_scored_again_is_not_ranked_against_old_scores(file, store, record):
    (winner,) = open_plan(file, (), None).planner.find("sweep")
    shutil.copytree(store.folder(record.systems[winner.name].sets["dev"].score), winner.objective)
    write_json(winner.objective / "summary.json", {"bleu": -1})
    write_json(winner.objective / "step.json", read_json(winner.objective / "step.json") | {"files": {}})
    assert open_plan(file, (), None).planner.find_one("sweep").name == winner.name


@pytest.mark.parametrize("is_same_base", [True, False])
def test_a_last_run_with_only_hides_no_system_that_agrees_with_it(file, store, record, is_same_base):
    base, notes = record.systems["base" if is_same_base else "averaged"], []
    keys = ancestry([on.score for on in base.sets.values()], lambda key: record.steps[key].needs)
    only = {"systems": {"base": base}, "steps": {key: record.steps[key] for key in keys}}
    records.save(store, record.model_copy(update={"id": "later", "time": record.time + 1} | only))
    file.write_text(file.read_text().replace("  words:    {kind: smt}\n", ""))
    found = Built(file, (), store, notes.append).record().systems.keys()
    assert found == (record.systems.keys() - {"words"} if is_same_base else {"base"})
    assert ("from earlier ones" in notes[0]) == is_same_base


def test_planning_reads_no_checkpoint_that_nothing_needs(file, store, monkeypatch):
    read, checksum = [], inventory.checksum
    monkeypatch.setattr(inventory, "checksum", lambda path: read.append(path.parent.name) or checksum(path))
    open_plan(file, (), None).outstanding()  # Unpacking has changed every file's time.
    assert read
    assert "checkpoints" not in read


def test_gc_keeps_the_uploads_of_a_store_that_has_moved(store, record):
    for name in "ab":
        (store.root / "uploads" / (name * 20)).mkdir(parents=True)
    records.save(store, record.model_copy(update={"file": Path("/before/uploads", "a" * 20, "experiments.yaml")}))
    assert Garbage(store).find() == [store.root / "uploads" / ("b" * 20)]


def test_the_results_of_a_run_keep_its_systems_when_the_file_is_edited(file, record):
    results = Results(open_built(file, None, None), record)
    file.write_text(file.read_text().replace("{kind: average, of: base, last: 2}", "{kind: ngram-lm}"))
    file.write_text(file.read_text().replace("[base, averaged]", "[base]"))
    assert results.system("averaged").translate(["A dog."])
