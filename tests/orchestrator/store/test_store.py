import os
import subprocess
import sys

import pytest
from filelock import Timeout

from tests.support.toy import Toy
from tutti.jobs.errors import InputError
from tutti.jobs.work import Work, read_events
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.snapshot import record_of
from tutti.orchestrator.store import records
from tutti.orchestrator.store import steps as stores
from tutti.orchestrator.store.attempts import Attempt
from tutti.orchestrator.store.garbage import Garbage, size
from tutti.orchestrator.store.inventory import Inventory
from tutti.orchestrator.store.steps import Store

STRAY = "0" * 20


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / ".tutti")
    store.create()
    return store


def begin(store, key, *needs):
    inventory = Inventory(store)
    return Attempt.begin(inventory, key, inventory.digests(map(store.folder, needs)))


def publish(store, key, *needs, text="twelve bytes"):
    attempt = begin(store, key, *needs)
    (Work(attempt.folder).scratch / "left").touch()
    (attempt.folder / "result").write_text(text)
    attempt.publish({"needs": needs})
    return store.folder(key) / "result"


def test_only_a_whole_published_folder_is_done(store):
    begin(store, "key")
    assert not Inventory(store).is_done("key")
    result = publish(store, "key")
    assert sorted(path.name for path in result.parent.iterdir()) == ["events.jsonl", "result", "step.json"]
    os.utime(result, (0, 0))
    assert Inventory(store).is_done("key")
    result.write_text("twelve BYTES")
    assert Inventory(store).damage("key") == "result is damaged"
    result.unlink()
    assert Inventory(store).damage("key") == "result is missing"
    assert publish(store, "key").exists()


def test_a_step_rests_on_the_bytes_that_it_read(store):
    publish(store, "member")
    publish(store, "decode", "member")
    publish(store, "score", "decode")
    publish(store, "member")
    assert Inventory(store).is_done("score")
    assert not list(store.root.glob("replaced/*"))
    publish(store, "member", text="other weights")
    assert [Inventory(store).is_done(key) for key in ("member", "decode", "score")] == [True, False, False]
    assert [path.read_text() for path in store.root.glob("replaced/member.*/result")] == ["twelve bytes"]
    publish(store, "decode", "member")
    assert Inventory(store).is_done("score")


def test_progress_is_kept_only_while_the_inputs_are_the_same(store):
    publish(store, "member")
    (Work(begin(store, "decode", "member").folder).scratch / "shard").touch()
    assert (begin(store, "decode", "member").folder / "scratch/shard").exists()
    publish(store, "member", text="other weights")
    assert not (begin(store, "decode", "member").folder / "scratch").exists()


def test_an_attempt_that_was_taken_over_can_neither_write_nor_publish(store):
    lost = begin(store, "key")
    work = Work(lost.folder)
    result = publish(store, "key")
    for act in (lambda: work.note("still here"), lambda: work.scratch, lambda: lost.publish({})):
        with pytest.raises(FileNotFoundError):
            act()
    assert result.read_text() == "twelve bytes"
    assert not list(store.root.glob("work/*"))


@pytest.mark.parametrize("name", ["work/marian-run/model.npz", "logs/slurm-123.out"])
def test_a_folder_with_someone_elses_files_is_not_adopted(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="is not a store"):
        Store(tmp_path).create()
    assert not (tmp_path / "store.json").exists()


def test_an_edit_that_keeps_size_and_time_is_noticed(store, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "LARGE_FILE", 0)
    path = tmp_path / "corpus"
    path.write_text("one")
    before, status = store.digest(path), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_text("two")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert Store(store.root).digest(path) != before


def test_a_store_from_a_later_version_is_refused(store):
    (store.root / "store.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        Store(store.root)


def test_an_event_cut_short_by_a_crash_spoils_no_other(tmp_path):
    Work(tmp_path).note("before")
    with (tmp_path / "events.jsonl").open("a") as file:
        file.write('{"event": "no')
    events, position = read_events(tmp_path)
    Work(tmp_path).note("after")
    assert [event["message"] for event in events + read_events(tmp_path, position)[0]] == ["before", "after"]


def hold_and_die(store, host):
    code = f"""
import os, pathlib, socket
socket.gethostname = lambda: {host!r} or os.uname().nodename
from tutti.orchestrator.store import steps as store
store.LEASE_SECONDS = 1
held = store.Store(pathlib.Path({str(store.root)!r})).lease("step").acquire()
os._exit(0)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_dead_holders_lease_is_taken_at_once_here_and_on_expiry_elsewhere(store, monkeypatch):
    monkeypatch.setattr(stores, "LEASE_SECONDS", 1)
    hold_and_die(store, host="")
    with store.lease("step").acquire(timeout=0.5), pytest.raises(Timeout):
        store.lease("step").acquire(timeout=1.5)
    hold_and_die(store, host="elsewhere")
    with pytest.raises(Timeout):
        store.lease("step").acquire(timeout=0.3)
    with store.lease("step").acquire(timeout=30) as lease:
        assert lease.is_locked


def test_gc_keeps_what_any_recorded_run_refers_to_unless_that_run_is_named(store, tmp_path):
    toy = Toy.create(tmp_path, "base: {kind: train}")
    plain, changed = (record_of(open_plan(toy.file, sets, None)) for sets in ([], ["systems.base.seed=2"]))
    for record in (plain, changed):
        records.save(store, record)
    for key in {*plain.steps, *changed.steps, STRAY}:
        publish(store, key)

    def kept():
        return {path.name for path in store.steps.iterdir()}

    assert f"steps/{STRAY}" in toy.tutti("gc", stdin="n\n").stdout
    assert STRAY in kept()
    toy.tutti("gc", stdin="y\n")
    assert kept() == {*plain.steps, *changed.steps}
    with records.live(store, changed.id):
        assert "going on" in toy.tutti("gc", "--yes", "--forget", changed.id, status=2).stderr
    toy.tutti("gc", "--yes", "--forget", changed.id)
    assert kept() == set(plain.steps)


def test_gc_leaves_what_is_no_step(store):
    for name in (
        "logs/tracking.log",
        "logs/slurm-123.out",
        "work/marian-run/model.npz",
        "steps/notes",
        "studies/mine.db",
    ):
        (store.root / name).parent.mkdir(exist_ok=True)
        (store.root / name).touch()
    assert Garbage(store).find() == []


def test_a_trial_is_appended_to_the_record_and_a_torn_one_is_ignored(store, tmp_path):
    record = record_of(open_plan(Toy.create(tmp_path, "base: {kind: train}").file, (), None))
    records.save(store, record)
    with (path := records.path_of(store, record.id)).open("a") as file:
        file.write('\n{"systems": {"to')
    records.append(store, record.id, records.Addition(systems={"new": record.systems["base"]}, steps={}))
    assert list(records.load(path).systems) == ["base", "new"]


def test_gc_frees_an_abandoned_rebuild_but_not_a_first_attempt(store, tmp_path):
    record = record_of(open_plan(Toy.create(tmp_path, "base: {kind: train}").file, (), None))
    done, unfinished, *_ = record.steps
    publish(store, done)
    for key in (done, unfinished):
        begin(store, key)
    assert Garbage(store, record).find() == [store.work(done)]


def test_a_shared_file_is_freed_only_with_its_last_link(store):
    one = publish(store, "one")
    (other := store.folder("other")).mkdir()
    (other / "result").hardlink_to(one)
    assert [size(paths) for paths in ([one], [one, other])] == [0, len("twelve bytes")]


def test_the_lock_of_a_killed_run_is_no_live_run(store):
    with records.live(store, "abc"):
        assert records.any_is_live(store)
    stale = store.root / "locks/run-abc-0.lock"
    stale.touch()
    os.utime(stale, (0, 0))
    assert not records.any_is_live(store)


def test_gc_spares_what_a_run_took_up_while_the_user_was_asked(store, tmp_path):
    record = record_of(open_plan(Toy.create(tmp_path, "base: {kind: train}").file, (), None))
    result = publish(store, next(iter(record.steps)))
    shown = Garbage(store).find()
    assert shown == [result.parent]
    records.save(store, record)
    Garbage(store).delete(shown)
    assert result.exists()
