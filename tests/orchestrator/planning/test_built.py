"""What has been built stays usable, and stays true, whatever happens round it."""

import re
import shutil

import pytest

from tests.support.toy import Toy
from tutti.jobs.errors import InputError
from tutti.jobs.files import checksum, read_json, write_json
from tutti.orchestrator.api import open_built
from tutti.orchestrator.experiment.document import Document
from tutti.orchestrator.planning.built import Built
from tutti.orchestrator.planning.changed_sets import changed_sets
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.reasons import Reasons
from tutti.orchestrator.planning.snapshot import record_of
from tutti.orchestrator.store import records
from tutti.orchestrator.store.garbage import Garbage
from tutti.orchestrator.store.provenance import code_digest
from tutti.orchestrator.store.steps import Store


@pytest.fixture
def toy(finished, tmp_path):
    return Toy(shutil.copytree(finished.folder, tmp_path / "copy"), finished.environment)


def outstanding(toy, *overrides):
    plan = open_plan(toy.file, overrides, None)
    reasons = Reasons(plan)
    return {step.label: verdict for step in plan.steps() if (verdict := reasons.verdict(step))[0] != "cached"}


def member(toy, name):
    return open_plan(toy.file, (), None).planner.find_one(name).product.member.folder


def built(toy, notes, **options):
    return Built(toy.file, (), Store(toy.store), notes.append, **options)


def test_checkpoints_are_no_part_of_the_result(toy):
    min(member(toy, "base").glob("checkpoints/*")).unlink()
    assert not outstanding(toy, "systems.base.keep_checkpoints=3")
    shown = toy.tutti("gc", "--checkpoints", stdin="y\n").stdout
    assert re.search(r"\d [kM]B  steps/\w+/checkpoints  base: train\n.*Freed", shown, re.DOTALL)
    assert not list(toy.store.glob("steps/*/checkpoints"))
    assert not outstanding(toy)
    needed = outstanding(toy, "systems.mean={kind: average, of: base, last: 3}")
    assert needed["base: train"] == ("run", "'mean: average' needs 3 of its checkpoints, and 0 are left")
    assert "so 'base: train' must run again" in needed["mean: average"][1]
    assert needed["final: tune"][0] == "maybe"
    assert "deep: train" not in needed


@pytest.mark.parametrize("setting", ["last: 3", "search: {space: {last: [2, 3]}}"])
def test_gc_keeps_the_checkpoints_that_an_unfinished_system_needs(toy, setting):
    plan = open_plan(toy.file, [f"systems.mean={{kind: average, of: deep, {setting}}}"], None)
    freed = Garbage(plan.store, record_of(plan), checkpoints=True).find()
    assert member(toy, "base") / "checkpoints" in freed
    assert member(toy, "deep") / "checkpoints" not in freed


def test_nothing_stands_on_a_member_that_was_rebuilt_with_other_bytes(toy):
    weights = shutil.copy(member(toy, "twins/seed=3") / "weights.safetensors", member(toy, "twins/seed=2"))
    manifest = read_json(path := member(toy, "twins/seed=2") / "step.json")
    manifest["files"]["weights.safetensors"]["sha256"] = checksum(type(path)(weights))
    write_json(path, manifest)
    stale = outstanding(toy)
    assert stale["ensemble: decode test"] == ("run", "its input was rebuilt with other bytes (twins/seed=2: train)")
    assert "sweep" in open_plan(toy.file, (), None).planner.undecided
    with pytest.raises(InputError, match="not built"):
        built(toy, []).spec("final")
    systems = toy.report()["systems"]
    assert "test" in systems["base"]["sets"]
    assert "test" not in systems["final"].get("sets", ())


def test_built_systems_need_only_the_store(toy):
    source, scores = (toy.folder / "test.en").read_text(), toy.report()["systems"]["final"]["sets"]["test"]
    (toy.folder / "train.en").unlink()
    result = toy.tutti("translate", "final", stdin=source)
    assert result.stdout == (toy.folder / scores["translations"]).read_text()
    assert re.match(r"note: This comes from run \w+ of .*There is no file .*train\.en", result.stderr)
    assert toy.report()["systems"]["final"]["sets"]["test"] == scores
    assert "Nothing to delete" in toy.tutti("gc").stdout
    toy.file.unlink()
    toy.tutti("export", "ensemble", "exported", "--store", ".tutti")
    with pytest.raises(InputError, match="Did you mean 'final'"):
        built(toy, []).spec("finla")


def test_an_edited_file_is_noted_only_where_it_no_longer_leads_to_what_was_built(toy):
    notes, (recorded,) = [], records.load_all(Store(toy.store))
    spec = built(toy, notes).spec("deep")
    toy.file.write_text(toy.file.read_text() + "  new: {kind: train, seed: 77}\n")
    assert "new" in built(toy, notes).record().systems
    toy.file.write_text(toy.file.read_text().replace("seed: 4}", "seed: 44}"))
    assert built(toy, notes).spec("base")
    assert built(toy, notes, run=recorded.id).spec("deep") == spec
    assert not notes
    assert built(toy, notes).spec("deep") == spec
    assert built(toy, notes).record().id == recorded.id
    assert ["experiments.yaml has changed since" in note for note in notes] == [True, True]
    with pytest.raises(InputError, match="'new' is not built yet"):
        built(toy, notes).spec("new")


def test_one_dictionarys_run_never_stands_in_for_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = Document.read(Toy.create(tmp_path, "base: {kind: train}").file).content
    (ran := open_built(first, None, None)).store.create()
    records.save(ran.store, ran.current)
    (tmp_path / "train.en").unlink()
    assert open_built(first, None, None).record().id == ran.current.id
    with pytest.raises(InputError, match=r"train\.en"):
        open_built(first | {"systems": {"base": {"kind": "train", "seed": 2}}}, None, None).record()


def test_plan_counts_the_lines_of_a_set_that_have_changed(toy):
    def changes(*overrides):
        return list(changed_sets(open_plan(toy.file, overrides, None)))

    (toy.folder / "test.de").write_bytes((toy.folder / "test.de").read_bytes().replace(b"\n", b"\r\n"))
    assert not changes()
    (toy.folder / "test.en").write_text((toy.folder / "test.en").read_text().replace("A ", "The ", 1))
    assert "note: The set 'test' has changed: 1 of its 30 lines are new, and 1 are gone." in toy.tutti("plan").stdout
    assert "20 of its 20 lines are new, and 30 are gone" in changes("data.test={holdout: 20}")[0]


def test_a_step_and_a_run_say_what_made_them(finished):
    provenance = read_json(member(finished, "base") / "step.json")["provenance"]
    assert (provenance["code"], provenance["threads"], len(provenance["hardware"])) == (code_digest(), [1], 1)
    assert {"python", "torch", "sentencepiece"} <= provenance["libraries"].keys()
    assert records.load_all(Store(finished.store))[0].command == "tutti run experiments.yaml --cpus=2"
