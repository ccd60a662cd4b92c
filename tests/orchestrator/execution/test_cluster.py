"""Submitting, sweeping and dying, with real processes on a cluster of several nodes."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

from tests.support.nodes import running_nodes
from tests.support.toy import Toy, marked_processes, wait_for
from tutti.jobs.work import read_events
from tutti.orchestrator.execution.preflight import complaint
from tutti.orchestrator.execution.submission import ClusterSettings
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.snapshot import record_of
from tutti.orchestrator.planning.study import Study
from tutti.orchestrator.store.provenance import code_digest

ROOT = Path(__file__).parents[3]
INTERVAL = 20
LONG = f"long: {{kind: train, updates: 1000, batch_tokens: 100, dropout: 0.1, checkpoint_every: {INTERVAL}}}"


@pytest.fixture(scope="module")
def nodes():
    with running_nodes(2) as nodes:
        yield nodes


def project(folder, nodes, systems):
    folder.mkdir()
    toy = Toy.create(folder, systems)
    toy.environment |= nodes.client_environment
    store = folder.with_name(f"{folder.name} store")
    (folder / "cluster.yaml").write_text(f"metadata: {{store: {store}, address: 'http://127.0.0.1:{nodes.job_port}'}}")
    return toy, store


@pytest.fixture(scope="module")
def submitted(nodes, tmp_path_factory):
    """An undisturbed run. The files that it was sent from are hidden while it runs."""
    systems = f"""
        {LONG}
        pair: {{kind: train, updates: 10, resources: {{workers: 2}}}}
        final: {{kind: rerank, of: pair, candidates: 4, method: regression,
                features: [{{function: 'code/mine.py:score'}}]}}
    """
    toy, store = project(tmp_path_factory.mktemp("submitted") / "it's $HOME", nodes, systems)
    (toy.folder / "code").mkdir()
    (toy.folder / "code/mine.py").write_text("def score(sources, texts):\n    return [len(text) for text in texts]\n")
    job = toy.tutti("submit").stdout.strip()
    sent = [toy.folder / "code", toy.folder / "train.en"]
    for path in sent:
        path.rename(f"{path}.hidden")
    log = toy.tutti("logs", "--follow").stdout
    for path in sent:
        Path(f"{path}.hidden").rename(path)
    return toy, store, job, log


def weights(toy, store, name):
    plan = open_plan(toy.file, (), store)
    return (plan.planner.find_one(name).product.member.folder / "weights.safetensors").read_bytes()


def test_a_submitted_run_takes_its_data_and_code_along(submitted):
    toy, store, job, log = submitted
    assert re.search(rf"{job} +succeeded .* toy", toy.tutti("status").stdout)
    assert "done    final: score test" in log
    systems = toy.report("--store", str(store))["systems"]
    assert len(Path(systems["pair"]["sets"]["test"]["translations"]).read_text().splitlines()) == 30
    assert systems["final"]["mlflow_run_id"]


def test_submit_hears_of_data_that_the_cluster_cannot_see(nodes, tmp_path):
    toy, _ = project(tmp_path / "toy", nodes, LONG)
    stderr = toy.tutti("submit", "--set", "data.dev.source=/no/such/dev.en", status=2).stderr
    assert "There is no file /no/such/dev.en" in stderr
    with (toy.folder / "train.en").open("ab") as file:
        file.truncate(200 * 2**20)
    assert re.search(r"over the limit.*train\.en", toy.tutti("submit", status=2).stderr)


def test_a_run_is_tracked_where_the_cluster_file_says_and_cancel_ends_it(nodes, tmp_path):
    toy, store = project(tmp_path / "toy", nodes, "endless: {kind: train, updates: 1000000}")
    launcher, team = toy.folder / "cluster.yaml", tmp_path / "team.db"
    launcher.write_text(launcher.read_text().replace("{store", f"{{tracking_uri: 'sqlite:///{team}', store"))
    job = toy.tutti("submit").stdout.strip()
    wait_for(lambda: any(updates_done(folder) for folder in store.glob("work/*/*")))
    assert job in toy.tutti("cancel").stdout
    assert "warning" not in toy.tutti("logs", job, "--follow", status=1).stdout
    assert "stopped" in toy.tutti("status", job).stdout
    wait_for(lambda: not workers(nodes.home))
    assert team.exists()
    assert not (store / "mlflow.db").exists()


def updates_done(folder):
    events = read_events(folder)[0]
    return next((event["done"] for event in reversed(events) if event.get("unit") == "updates"), 0)


def attempts(folder):
    return sum(event["event"] == "start" for event in read_events(folder)[0])


def await_new_attempt(store, key, run):
    """Until it has passed a checkpoint."""
    starts, done = attempts(store.latest(key)), updates_done(store.latest(key))

    def has_advanced():
        return attempts(folder := store.latest(key)) > starts and updates_done(folder) > done + INTERVAL

    wait_for(lambda: has_advanced() or run.poll() is not None)
    assert run.poll() is None, run.communicate()


def hear_ctrl_c():
    """A test run in the background inherits a deaf ear."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def workers(folder):
    found = []
    for process in marked_processes(folder / "network.log"):
        with suppress(psutil.Error):
            found += [process] if process.cmdline()[0].startswith("ray::_Actor.run") else []
    return found


def test_nothing_is_lost_when_things_die(nodes, submitted, tmp_path):
    toy, _ = project(tmp_path / "toy", nodes, LONG)
    plan = open_plan(toy.file, (), None)
    key = plan.planner.find_one("long").product.member.folder.name
    advance = partial(await_new_attempt, plan.store, key)

    run = toy.start("run", "--cpus", "1")
    advance(run)
    run.kill()
    run.communicate()
    wait_for(lambda: not toy.processes(), 60)

    run = toy.start("run", "--cpus", "1", start_new_session=True, preexec_fn=hear_ctrl_c)
    advance(run)
    os.killpg(run.pid, signal.SIGINT)
    assert "Traceback" not in run.communicate()[1]
    assert run.returncode == 130
    wait_for(lambda: not toy.processes(), 60)
    assert ("RUNNING",) not in toy.mlflow("select status from runs")

    run = toy.start("run", "--address", nodes.address)
    advance(run)
    (worker,) = workers(nodes.home)
    worker.kill()
    advance(run)
    (worker,) = workers(nodes.home)
    nodes.lose_node_of(worker)
    second = toy.start("run", "--address", nodes.address)
    logs = "".join(process.communicate()[1] for process in (run, second))
    nodes.add()

    assert (run.returncode, second.returncode) == (0, 0), logs
    started = re.findall(r"started (.*)", logs)
    assert len(started) == len(set(started))
    assert {"long: train", "long: score test"} <= set(started)
    assert weights(toy, None, "long") == weights(*submitted[:2], "long")
    ours, theirs = toy.report(), submitted[0].report("--store", str(submitted[1]))
    texts = {Path(report["systems"]["long"]["sets"]["test"]["translations"]).read_text() for report in (ours, theirs)}
    assert len(texts) == 1
    counts = [event["done"] for event in read_events(plan.store.folder(key))[0] if event.get("unit") == "updates"]
    assert max(before - after for before, after in pairwise(counts)) <= INTERVAL
    assert {status for (status,) in toy.mlflow("select status from runs")} == {"FINISHED"}
    assert toy.blocked() == []


def test_a_run_that_lost_its_lease_writes_nothing_and_a_finished_step_stays(nodes, submitted, tmp_path):
    toy, _ = project(tmp_path / "toy", nodes, LONG)
    plan = open_plan(toy.file, (), None)
    folder = plan.planner.find_one("long").product.member.folder
    code = "from tutti.orchestrator import cli; from tutti.orchestrator.store import steps; steps.LEASE_SECONDS = 6"

    def start(*options):
        command = [sys.executable, "-c", f"{code}; cli.main()", "run", *options]
        return subprocess.Popen(command, cwd=toy.folder, env=toy.environment, stderr=subprocess.PIPE, text=True)

    first = start("--address", nodes.address)
    await_new_attempt(plan.store, folder.name, first)
    (worker,) = workers(nodes.home)
    first.send_signal(signal.SIGSTOP)
    worker.suspend()  # Or it might finish before the second run has started.
    try:
        second = start("--cpus", "1")  # The stopped run still holds the cluster's cores.
        await_new_attempt(plan.store, folder.name, second)
        worker.resume()
        wait_for(folder.exists)
        published = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    finally:
        first.send_signal(signal.SIGCONT)
    logs = "".join(process.communicate()[1] for process in (first, second))

    assert (first.returncode, second.returncode) == (0, 0), logs
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == published
    assert weights(toy, None, "long") == weights(*submitted[:2], "long")
    assert len(list(folder.glob("checkpoints/*"))) == 1000 // INTERVAL
    assert attempts(folder) == 2
    assert not [*plan.store.root.glob("work/*"), *plan.store.root.glob("replaced/*")]


def test_freed_checkpoints_are_made_again_for_a_system_that_needs_them(nodes, tmp_path):
    toy, _ = project(tmp_path / "toy", nodes, "base: {kind: train, updates: 6, checkpoint_every: 1}")
    toy.tutti("run", "--address", nodes.address)
    toy.tutti("gc", "--checkpoints", "--yes")
    log = toy.tutti(
        "run", "--address", nodes.address, "--set", "systems.mean={kind: average, of: base, last: 3}"
    ).stderr
    started = re.findall(r"started (.*)", log)
    assert [label for label in started if label.startswith("base")] == ["base: train"]  # It came out the same.
    assert "mean: score test" in started


def test_a_search_prunes_weak_trials_and_its_name_stands_for_the_best(nodes, tmp_path):
    """With this seed, trial 1 draws five heads for a width of 32, and trial 5 the hopeless rate."""
    systems = """
        sweep:
          kind: train
          updates: 200
          batch_tokens: 100
          validate_every: 25
          search: {trials: 6, parallel: 2, keep: 2, seed: 158,
                   space: {learning_rate: [1e-6, 0.008, 0.01, 0.012], heads: [2, 4, 5], width: [32, 40]}}
        best: {kind: ensemble, of: sweep}
    """
    toy, _ = project(tmp_path / "toy", nodes, systems)
    plan = open_plan(toy.file, (), None)
    plan.store.create()
    journal = plan.store.study(plan.planner.searches["sweep"].key)
    Study(journal, plan.planner.searches["sweep"].settings).ask(0, defaults_first=True)
    with journal.open("a") as file:  # As a run leaves it that is killed in its first trial.
        file.write('{"op_code": 5, "wor')
    stderr = toy.tutti("run", "--address", nodes.address).stderr
    assert re.search(r"trial=1 .* failed: .*5 heads do not divide", stderr)
    record = record_of(open_plan(toy.file, (), None))
    trials = {name: system for name, system in record.systems.items() if system.trial}
    values = {name: system.trial.value for name, system in trials.items() if system.trial.state == "complete"}
    assert record.systems["best"].parents == sorted(values, key=values.get, reverse=True)[:2]
    assert {name for name, system in trials.items() if "test" in system.sets} == set(record.systems["best"].parents)
    assert (trials["sweep/trial=0"].point, trials["sweep/trial=0"].trial.state) == ({}, "complete")
    like = record_of(open_plan(toy.file, ["systems.again={like: sweep, seed: 9}"], None)).systems["again"].settings
    assert like == record.systems[record.find("sweep")[0]].settings | {"seed": 9}
    assert trials["sweep/trial=5"].trial.state == "pruned"
    assert "0 to run" in toy.tutti("plan").stdout


def test_a_full_disk_is_named_and_nothing_half_written_counts(tmp_path):
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", tmp_path], capture_output=True).returncode:
        pytest.skip("This machine lets no user mount a small disk.")
    toy = Toy.create(tmp_path, "base: {kind: train, width: 256, checkpoint_every: 1}")
    (tmp_path / "small").mkdir()
    script = "mount -t tmpfs -o size=12m none small; tutti run --store small; echo $?; tutti plan --store small"
    script += "; cat /dev/zero > small/logs/00000000000000000000.log; tutti gc --yes --store small"
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, env=toy.environment, capture_output=True, text=True
    )
    assert result.stdout.count("\n1\n") + result.stdout.startswith("1\n") == 1
    assert "The disk is full" in result.stderr
    assert "Traceback" not in result.stderr
    assert re.search(r"run +base: train", result.stdout)
    assert re.search(r"cached +data: vocabulary", result.stdout)
    assert "Freed " in result.stdout


def test_a_node_is_refused_for_its_code_its_store_or_its_data(tmp_path):
    data, ours = tmp_path / "data", code_digest()
    data.write_text("four")
    assert complaint(ours, data, {data: 4}) is None
    assert "same version" in complaint("0123456789ab", data, {})
    assert "does not see the store" in complaint(ours, tmp_path / "locks/token", {})
    assert f"does not see {data}" in complaint(ours, data, {data: 5})


def test_the_launcher_file_is_valid_for_ray_and_for_tutti():
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(prepare_config(YAML(typ="safe").load(ROOT / "cluster.yaml")))
    assert ClusterSettings.read(ROOT / "cluster.yaml").store == "/shared/tutti/store"
