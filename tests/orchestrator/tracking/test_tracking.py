import math
import os
import shutil
import socket
import statistics
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.sketches import Sketch, pipeline
from tests.support.toy import wait_for
from tutti.jobs.errors import JobError
from tutti.jobs.lines import read_lines
from tutti.orchestrator.store import records
from tutti.orchestrator.store.steps import Store
from tutti.orchestrator.tracking.client import MlflowClient, connect
from tutti.orchestrator.tracking.destination import DATABASE, Destination, TrackingState, run_ids, sqlite_uri
from tutti.orchestrator.tracking.mirror import Mirror
from tutti.orchestrator.tracking.runs import REPORT_RUN
from tutti.orchestrator.tracking.tracker import tracked
from tutti.orchestrator.tracking.tuning import track_tuning

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:mlflow")


@pytest.fixture(autouse=True)
def _no_outside_server(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    root = tmp_path_factory.mktemp("template")
    connect(Destination.of(Store(root), sqlite_uri(root / DATABASE)))
    return root / DATABASE


@pytest.fixture
def root(tmp_path, empty_database):
    """Of a store whose database exists, since making one takes seconds."""
    Store(root := tmp_path / "我的 store").create()
    shutil.copy(empty_database, root)
    return root


class Seen:
    """What MLflow's own client finds."""

    def __init__(self, where, experiment="sketch"):
        self.client = MlflowClient(sqlite_uri(where / DATABASE) if isinstance(where, Path) else where)
        found = self.client.get_experiment_by_name(experiment)
        self.runs = self.client.search_runs([found.experiment_id]) if found else []
        self.statuses = {run.info.run_name: run.info.status for run in self.runs}

    def __getitem__(self, name):
        (run,) = (run for run in self.runs if run.info.run_name == name)
        return run

    def tagged(self, key):
        return [run.info.run_name for run in self.runs if key in run.data.tags]

    def history(self, name, key):
        return sorted((one.step, one.value) for one in self.client.get_metric_history(self[name].info.run_id, key))

    def files(self, name, folder=None):
        return {one.path for one in self.client.list_artifacts(self[name].info.run_id, folder)}


def mirrored(sketch, mirror=None, is_live=False, with_report=False):
    mirror = mirror or Mirror(Destination.of(sketch.store))
    with mirror.writing():
        mirror.write(sketch.record, is_live, with_report)
    return Seen(sketch.store.root)


def test_each_system_is_one_run_however_often_it_is_tracked(root):
    sketch = pipeline(root)
    seen, results = mirrored(sketch, with_report=True), sketch.report().results
    assert set(seen.statuses) == {*results, "twins", "risk", "sweep", REPORT_RUN}
    assert {name for name, status in seen.statuses.items() if status != "FINISHED"} == {"sweep/trial=2"}
    assert run_ids(sketch.store, sketch.record) == {name: seen[name].info.run_id for name in results}

    base, final = seen["base"].data, seen["final"].data
    assert base.params == {"kind": "train", "width": "128", "decode.beam": "4"}
    assert final.metrics["test/bleu"] == round(results["final"].score("test"), 4)
    assert final.metrics["test/gain"] == pytest.approx(final.metrics["test/bleu"] - base.metrics["test/bleu"], abs=1e-3)
    assert (final.tags["kind"], final.tags["parents"]) == ("rerank", "ensemble, reverse")
    assert (final.tags["step_key"], final.tags["code_version"]) == (results["final"].system.steps[0], "1.0")
    assert final.tags["data_digests"] == f"{'ab' * 32}  train.en"
    assert seen.tagged("verdict") == ["final"]
    assert "tok:13a" in final.tags["test/bleu_signature"]

    assert seen["sweep/trial=0"].data.tags["mlflow.parentRunId"] == seen["sweep"].info.run_id
    assert seen["sweep"].data.metrics["test/bleu"] == seen["sweep/trial=1"].data.metrics["test/bleu"]
    assert seen.files("final", "translations") == {"translations/dev.txt", "translations/test.txt"}
    assert seen.files(REPORT_RUN) == {"report.html", "report.md", "report.tex", "report.csv", "plots", "data"}
    assert seen.files("final") == {"translations", "tables", "summary.json", "weights.svg"}
    (path,) = (path for path in seen.files("base", "tables") if "test" in path)
    table = seen.client.load_table(seen["base"].info.experiment_id, path, [seen["base"].info.run_id])
    assert (list(table["source"]), list(table["reference"])) == (sketch.sources["test"], sketch.references["test"])
    assert list(table["translation"]) == read_lines(results["base"].outputs["test"].translations)

    twins, reverse = seen["twins"].data, seen["reverse"].data.metrics
    seeds = [results[f"twins/seed={seed}"].score("test", "chrf++") for seed in (2, 3)]
    assert twins.metrics["test/chrfpp"] == pytest.approx(statistics.mean(seeds), abs=1e-4)
    assert twins.metrics["test/chrfpp_deviation"] == pytest.approx(statistics.stdev(seeds), abs=1e-4)
    assert ("test/reverse_bleu" in reverse, "test/bleu" in reverse) == (True, False)
    assert [final.tags[key] for key in ("commit", "hardware", "threads")] == ["abc123", "Some CPU, AVX2", "2"]
    assert (final.tags["command"], final.tags["libraries"]) == ("tutti run experiments.yaml", "torch 2.13")

    before = (root / DATABASE).read_bytes()
    mirrored(sketch, with_report=True)
    assert (root / DATABASE).read_bytes() == before


def test_a_long_setting_and_a_loss_that_diverged_are_tracked(root):
    sketch = Sketch(root, lines=3)
    sketch.plan("base", long="x" * 9000)
    sketch.work("base").log(1, train_loss=float("inf"), risk=float("nan"))
    data = mirrored(sketch, is_live=True)["base"].data
    assert data.params["long"] == "x" * 5000
    assert data.metrics["curves/train_loss"] > 1e300
    assert math.isnan(data.metrics["curves/risk"])


def test_curves_grow_while_a_system_trains_and_survive_a_restart(root):
    sketch = Sketch(root, lines=3)
    sketch.plan("base", warmup="auto")
    sketch.plan("queued", begun=False)
    mirror = Mirror(Destination.of(sketch.store))
    for step in (1, 2):
        sketch.work("base").log(step, train_loss=9 - step)
        seen = mirrored(sketch, mirror, is_live=True)
        assert seen.statuses == {"base": "RUNNING"}
        assert seen["base"].data.metrics["curves/train_loss"] == 9 - step
    assert mirrored(sketch, mirror).statuses == {"base": "KILLED"}
    for step in range(3, 1200):
        sketch.work("base").log(step, train_loss=9 - step)
    sketch.finish("base", 0.3, {"recipe": {"warmup": 44}})
    seen = mirrored(sketch)
    assert seen["base"].data.params == {"kind": "train", "warmup": "auto", "resolved.warmup": "44"}
    assert seen.statuses == {"base": "FINISHED"}
    assert seen.history("base", "curves/train_loss") == [(step, 9 - step) for step in range(1, 1200)]


def test_a_new_set_adds_to_a_run_and_new_settings_make_another(root):
    first = mirrored(Sketch(root, sets=["dev"]).add("base", 0.4, width=64))["base"]
    seen = mirrored(Sketch(root, sets=["dev", "news (2024)"]).add("base", 0.4, width=64))
    assert seen["base"].info.run_id == first.info.run_id
    assert any(key.startswith("news _2024_") for key in seen["base"].data.metrics)
    for new, old in ((128, 64), (64, 128)):
        seen = mirrored(Sketch(root, sets=["dev"]).add("base", 0.4, width=new))
        widths = {run.info.run_name: int(run.data.params["width"]) for run in seen.runs}
        assert (len(seen.runs), widths) == (2, {"base": new, f"base (earlier: width={old})": old})
        assert seen.tagged("verdict") == ["base"]


def test_an_earlier_run_tells_what_differed_above_it_and_keeps_a_name_that_the_user_gave(root):
    def run(width):
        return mirrored(Sketch(root, lines=3).add("base", 0.4, width=width).add("final", 0.2, "rerank", ["base"]))

    seen = run(64)
    seen.client.update_run(seen["base"].info.run_id, name="mine")
    assert set(run(64).statuses) == {"mine", "final"}
    seen = run(128)
    assert set(seen.statuses) == {"base", "mine", "final", "final (earlier: base width=64)"}
    assert (seen["mine"].data.tags["latest"], seen["mine"].data.tags["differs"]) == ("false", "width=64")


def test_a_removed_system_is_not_current_and_has_no_gain_over_an_old_baseline(root):
    seen = mirrored(Sketch(root, lines=3).add("base", 0.5, width=1).add("gone", 0.2), with_report=True)
    assert "plots/quality-against-cost.svg" in seen.files(REPORT_RUN, "plots")
    first = seen[REPORT_RUN].info
    seen = mirrored(Sketch(root, lines=3).add("base", 0.4, width=2), with_report=True)
    gone = seen["gone (removed)"].data
    assert (gone.tags["latest"], math.isnan(gone.metrics["test/gain"]), gone.metrics["test/bleu"] > 0) == (
        "false",
        1,
        1,
    )
    assert (seen.files(REPORT_RUN, "plots"), seen.tagged("verdict")) == (set(), ["base"])
    assert seen[REPORT_RUN].info.start_time > first.start_time
    assert not list(root.glob(f"artifacts/own/{first.run_id}"))


def test_a_limited_run_leaves_the_winner_and_sets_aside_scores_on_a_set_that_changed(root):
    def only_base(test):
        sketch = Sketch(root, sets=["dev"], lines=5)
        sketch.add_set("test", lines=test)
        sketch.add("base", 0.5).record.only, sketch.record.names = ["base"], ["base", "final"]
        return mirrored(sketch)

    before = mirrored(Sketch(root, lines=5).add("base", 0.5).add("final", 0.1))
    seen = only_base(5)
    assert (seen.tagged("verdict"), seen["final"].data.metrics) == (["final"], before["final"].data.metrics)
    seen = only_base(6)
    now, then = seen["final"].data.metrics, before["final"].data.metrics
    assert (math.isnan(now["test/bleu"]), math.isnan(now["test/gain"]), now["dev/bleu"]) == (1, 1, then["dev/bleu"])
    assert now[f"earlier {before['final'].data.tags['test/digest'][:6]} test/bleu"] == then["test/bleu"]
    assert before["base"].data.metrics["test/bleu"] != seen["base"].data.metrics["test/bleu"] > 0
    assert len(seen.files("base", "tables")) == 3


def test_a_neural_metric_adds_to_a_run_and_scores_by_another_model_are_set_aside(root):
    def run(model, *names):
        sketch = Sketch(root, lines=5)
        sketch.neural, sketch.record.only = {"qe": model} if model else {}, list(names)
        for name in names:
            sketch.add(name, 0.5 if name == "base" else 0.1).record.systems[name].favours = ["qe"] * (name == "final")
        sketch.record.names = ["base", "final"]
        return mirrored(sketch)

    first, seen = run(None, "base", "final"), run("one", "base", "final")
    base, final = seen["base"].data, seen["final"].data
    assert (seen["final"].info.run_id, final.tags["favours"]) == (first["final"].info.run_id, "qe")
    assert final.metrics["test/qe_gain"] == pytest.approx(final.metrics["test/qe"] - base.metrics["test/qe"])
    assert {"test/qe_margin", "test/qe_p_value"} <= final.metrics.keys()
    seen = run("other", "base")
    now = seen["final"].data.metrics
    assert (math.isnan(now["test/qe"]), math.isnan(now["test/qe_gain"])) == (True, True)
    assert now["test/bleu"] == final.metrics["test/bleu"]
    assert seen["base"].data.metrics["test/qe"] == base.metrics["test/qe"]


@pytest.mark.parametrize("relocate", [shutil.copytree, shutil.move])
def test_a_store_that_was_copied_or_moved_keeps_its_runs_and_writes_only_into_itself(root, tmp_path, relocate):
    from mlflow.tracking._tracking_service import utils

    def files():
        return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}

    seen = mirrored(Sketch(root, lines=3).add("base", 0.4), with_report=True)
    seen.client.set_tag(seen["base"].info.run_id, "mine", "kept")
    relocate(root, other := tmp_path / "elsewhere")
    utils._artifact_repos_cache.clear()  # As in a new process.
    before, sketch = files(), Sketch(other, sets=["dev", "test", "more"], lines=3)
    seen = mirrored(sketch.add("base", 0.4).add("new", 0.2), with_report=True)
    assert (files(), seen["base"].data.tags["mine"]) == (before, "kept")
    assert all(run.info.artifact_uri.startswith(other.as_uri()) for run in seen.runs)
    assert len(seen.files("base", "translations")) == len(seen.files("new", "translations")) == 3
    path = min(seen.files("base", "tables"))
    assert len(seen.client.load_table(seen["base"].info.experiment_id, path, [seen["base"].info.run_id])) == 3


def test_a_failure_is_shown_until_it_is_mended(root):
    sketch = Sketch(root, lines=3)
    sketch.plan("base")
    sketch.record.failures = {sketch.record.systems["base"].steps[0]: "It diverged."}
    run = mirrored(sketch)["base"]
    assert (run.info.status, run.data.tags["failure"]) == ("FAILED", "base: train: It diverged.")
    sketch.finish("base", 0.3)
    run = mirrored(sketch)["base"]
    assert (run.info.status, "failure" in run.data.tags) == ("FINISHED", False)


def test_a_run_that_the_user_deleted_stays_deleted(root):
    sketch = Sketch(root, lines=3).add("base", 0.4).add("other", 0.3)
    seen = mirrored(sketch)
    seen.client.delete_run(seen["other"].info.run_id)
    sketch.record.baseline = "other"
    assert list(mirrored(sketch).statuses) == ["base"]


def test_two_writers_see_each_others_runs(root):
    sketch = Sketch(root, lines=3)
    mirrors = [Mirror(Destination.of(sketch.store)) for _ in range(2)]
    for count in range(1, 5):
        sketch.add(f"system{count}", 0.3)
        assert len(mirrored(sketch, mirrors[count % 2], is_live=True).runs) == count


def test_what_a_dead_host_left_running_is_ended_and_a_live_run_is_not(root):
    sketch = Sketch(root, lines=3)
    sketch.plan("grid/seed=1")
    sketch.save("running")
    mirrored(sketch, is_live=True)

    def statuses():
        with (mirror := Mirror(Destination.of(sketch.store))).writing():
            mirror.catch_up()
        return set(Seen(root).statuses.values())

    with records.live(sketch.store, sketch.record.id):
        assert statuses() == {"RUNNING"}
    assert statuses() == {"KILLED"}


def test_a_killed_driver_leaves_no_run_running(root):
    sketch = Sketch(root, lines=3)
    sketch.plan("base")
    sketch.save("running")
    script = f"""if True:
        from pathlib import Path
        from tutti.orchestrator.store import records
        from tutti.orchestrator.store import steps as store
        from tutti.orchestrator.tracking.tracker import tracked
        with tracked(store := store.Store(Path({str(root)!r})), None, print) as track:
            track(records.load_all(store)[0])
            input()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as driver:
        wait_for(lambda: Seen(root).statuses == {"base": "RUNNING"})
        driver.kill()
    wait_for(lambda: Seen(root).statuses == {"base": "KILLED"})


def test_two_runs_at_once_rebuild_a_missing_database(tmp_path):
    old = Sketch(tmp_path, lines=3, run="old").add("base", 0.4).add("gone", 0.3).save("interrupted")
    ours, theirs = (Sketch(tmp_path, lines=3, run=run).add("base", 0.4).add(run, 0.3) for run in ("ours", "theirs"))
    warnings = []
    with tracked(ours.store, None, warnings.append) as track, tracked(ours.store, None, warnings.append) as other:
        track(ours.save("interrupted"))
        other(theirs.save("interrupted"))
    assert warnings == []
    assert sorted(run.data.tags["system"] for run in Seen(tmp_path).runs) == ["base", "gone", "ours", "theirs"]
    assert len(run_ids(ours.store, old)) == 2


def test_a_run_that_changes_nothing_leaves_mlflow_alone(root):
    sketch, warnings = Sketch(root, lines=3).add("base", 0.4), []

    def writer():
        sketch.record.time += 1
        with tracked(sketch.store, None, warnings.append) as track:
            track(sketch.save("interrupted"))
        return TrackingState.load(sketch.store).writer

    assert writer() == writer() != ""
    destination = Destination.of(sketch.store)
    states = [TrackingState.load(sketch.store).settled]
    for change in (lambda: sketch.add("other", 0.3), (root / DATABASE).touch, Sketch(root, run="another").save):
        change()
        states.append(destination.state(sketch.record))
    (root / DATABASE).unlink()
    assert (warnings, len(set(states)), destination.state(sketch.record)) == ([], 4, None)


def test_a_damaged_database_says_how_to_mend_it(tmp_path):
    sketch = Sketch(tmp_path, lines=3).add("base", 0.4)
    (tmp_path / DATABASE).write_bytes(b"not a database" * 100)
    with pytest.raises(JobError, match=r"mlflow\.db is damaged, delete it"):
        mirrored(sketch)


def test_the_work_goes_on_without_the_server_and_is_filled_in_later(tmp_path, root):
    sketch, warnings = Sketch(tmp_path / "store", lines=3).add("base", 0.4), []
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        uri = f"http://me:secret@127.0.0.1:{port}"
        with tracked(sketch.store, uri, warnings.append) as track:
            track(sketch.save("interrupted"))
    (warning,) = warnings
    assert f"me:***@127.0.0.1:{port}" in warning
    assert "Connection refused" in warning
    assert "secret" not in warning + sketch.store.log("tracking").read_text()

    def is_up():
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health") as reply:
            return reply.status == 200

    command = [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1"]
    command += ["--backend-store-uri", sqlite_uri(root / DATABASE), "--artifacts-destination", tmp_path / "theirs"]
    # With no PATH, the server does not find a Docker to tidy up.
    alone = {"PATH": "", "HOME": str(tmp_path), "TMPDIR": str(tmp_path), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, env=os.environ | alone, cwd=tmp_path, start_new_session=True) as server:
        try:
            wait_for(is_up)
            later = Sketch(sketch.store.root, lines=3, run="later").add("other", 0.3)
            with tracked(sketch.store, uri, warnings.append) as track:
                track(later.save("interrupted"))
            seen = Seen(uri)
            assert (warnings, seen.statuses) == ([warning], {"base (removed)": "FINISHED", "other": "FINISHED"})
            assert len(list((tmp_path / "theirs").rglob("test.txt"))) == 2
            assert not (sketch.store.root / DATABASE).exists()
        finally:
            os.killpg(server.pid, 9)


def test_a_tuning_is_tracked_once(root, tmp_path):
    (weights := tmp_path / "weights.json").write_text("{}")
    summary = {"metric": "bleu", "tuned": 37.9, "cross_validated": None, "trials": [35.0, 37.9]}
    ids = {track_tuning(root, "dev.nbest", {"method": "optuna"}, summary, [weights]) for _ in range(2)}
    seen = Seen(root, "tuning")
    assert ids == {seen["dev.nbest"].info.run_id}
    assert seen["dev.nbest"].data.metrics["summary/tuned"] == 37.9
    assert seen.history("dev.nbest", "curves/trial") == [(1, 35.0), (2, 37.9)]
    assert seen.files("dev.nbest") == {"weights.json"}
