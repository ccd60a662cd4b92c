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
from tutti.orchestrator.store import garbage, records
from tutti.orchestrator.store import steps as stores
from tutti.orchestrator.store.steps import Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / ".tutti")
    store.create()
    return store


def publish(store, key):
    (Work(store.work(key)).scratch / "left").touch()
    (store.work(key) / "result").write_text("twelve bytes")
    store.publish(key, {})
    return store.folder(key) / "result"


def test_only_a_whole_published_folder_is_done(store):
    store.work("key").mkdir()
    assert not store.is_done("key")
    result = publish(store, "key")
    assert sorted(path.name for path in result.parent.iterdir()) == ["result", "step.json"]
    os.utime(result, (0, 0))
    assert store.is_done("key")
    result.write_text("twelve BYTES")
    assert store.damage("key") == "result is damaged"
    result.unlink()
    assert store.damage("key") == "result is missing"
    assert publish(store, "key").exists()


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
    for key in {*plain.steps, *changed.steps, "stray"}:
        publish(store, key)

    def kept():
        return {path.name for path in store.steps.iterdir()}

    assert "steps/stray" in toy.tutti("gc", stdin="n\n").stdout
    assert "stray" in kept()
    toy.tutti("gc", stdin="y\n")
    assert kept() == {*plain.steps, *changed.steps}
    with records.live(store, changed.id):
        assert "going on" in toy.tutti("gc", "--yes", "--forget", changed.id, status=2).stderr
    toy.tutti("gc", "--yes", "--forget", changed.id)
    assert kept() == set(plain.steps)


def test_gc_leaves_the_tracking_log(store):
    store.log("tracking").touch()
    assert garbage.find(store, None, ()) == []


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
    shown = garbage.find(store, None, ())
    assert shown == [result.parent]
    records.save(store, record)
    garbage.delete(store, shown, None, ())
    assert result.exists()
