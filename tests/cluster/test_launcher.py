"""cluster.yaml as a team uses it: `ray up` from a laptop over SSH, and a shared MLflow server."""

import json
import re
import shutil
import subprocess

from tests.cluster.hosts import HOME, ROOT
from tests.cluster.watching import Training, eventually
from tests.support.toy import Toy

NODES = ("gpu1", "gpu2", "gpu3")
PROJECT = f"{HOME}/project"
MLFLOW = "http://gpu1:5000"
SYSTEMS = """
    base: {kind: train}
    sweep: {kind: train, search: {trials: 3, parallel: 2, space: {learning_rate: {low: 0.004, high: 0.012}}}}
    both: {kind: ensemble, of: [base, sweep]}
"""
READ_MLFLOW = """
import json, mlflow
runs = mlflow.search_runs(search_all_experiments=True, output_format="list")
print(json.dumps({run.info.run_name: run.info.status for run in runs}))
both = next(run for run in runs if run.info.run_name == "both")
mlflow.artifacts.download_artifacts(run_id=both.info.run_id, dst_path="artifacts")
"""


def launched(site, project):
    """The laptop of a running cluster. It alone has the SSH key and the project, and it does not use /shared."""
    key = site.folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    site.write(f"{HOME}/.ssh/authorized_keys", key.with_suffix(".pub").read_text(), 0o600)
    site.write(f"{HOME}/.bashrc", """export RAY_OVERRIDE_RESOURCES='{"CPU": 1}'\n""")
    site.write("/etc/ssh/sshd_config", "")
    nodes = [site.host(name) for name in NODES]
    for node in nodes:
        node.run("ssh-keygen -A && /usr/sbin/sshd")
    alone = "MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false PATH="
    server = "-m mlflow server --host=0.0.0.0 --allowed-hosts=gpu1:5000 --workers=1"
    nodes[0].start(f"{alone} exec /shared/tutti/.venv/bin/python {server}", "mlflow", HOME)

    launcher = (ROOT / "cluster.yaml").read_text().replace("# tracking_uri: https://mlflow", f"tracking_uri: {MLFLOW}")
    (project / "cluster.yaml").write_text(launcher.replace(".example.org", ""))
    shutil.copytree(project, site.folder / f"root{PROJECT}")
    site.write(f"{HOME}/.ssh/tutti", key.read_text(), 0o600)
    laptop = site.host("laptop")
    laptop.run("ray up --yes cluster.yaml", PROJECT)
    eventually(lambda: all(node.processes("ray::DashboardAgent") for node in nodes))
    laptop.start("ray dashboard cluster.yaml", "dashboard", PROJECT)
    eventually(lambda: laptop.run("ss -Hltn sport = 8265") and "startup complete" in site.log("mlflow"))
    return laptop


def test_a_sweep_is_submitted_followed_and_tracked_and_a_cancelled_run_goes_on(site, tmp_path_factory):
    toy = Toy.create(tmp_path_factory.mktemp("project"), SYSTEMS)
    laptop = launched(site, toy.folder)
    job = re.search(r"raysubmit_\w+", laptop.run("tutti submit", PROJECT))[0]
    log = laptop.run("tutti logs --follow", PROJECT)
    assert f"on {len(NODES)} cores" in log
    assert "warning" not in log
    assert re.search(rf"{job} +succeeded .* researcher@laptop", laptop.run("tutti status", PROJECT))

    site.shared.joinpath("read.py").write_text(READ_MLFLOW)
    quiet = f"MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_TRACKING_URI={MLFLOW}"
    runs = json.loads(laptop.run(f"{quiet} python /shared/read.py 2>/dev/null", PROJECT))
    assert {"base", "both", "sweep/trial=2"} <= set(runs)
    assert set(runs.values()) == {"FINISHED"}
    assert len(laptop.run("cat artifacts/translations/test.txt", PROJECT).splitlines()) == 30
    assert not (site.shared / "tutti/store/mlflow.db").exists()

    endless = "tutti submit --set 'systems.endless={kind: train, updates: 1000000}' --only endless"
    training = Training(site.shared / "tutti/store", 1000000)
    laptop.run(endless, PROJECT)
    done = training.passes(20)
    laptop.run("tutti cancel", PROJECT)
    assert "warning" not in laptop.run("tutti logs --follow", PROJECT, status=1)
    assert "stopped" in laptop.run("tutti status", PROJECT)
    laptop.run(endless, PROJECT)
    assert training.resumes_at() > done
    laptop.run("tutti cancel", PROJECT)


def test_the_quickstart_runs_and_the_cluster_stops(site, tmp_path_factory):
    project = tmp_path_factory.mktemp("quickstart")
    shutil.copy(ROOT / "experiments.yaml", project)
    laptop = launched(site, project)
    laptop.run("tutti submit", PROJECT)
    log = laptop.run("tutti logs --follow", PROJECT, seconds=7200)
    assert "done    final: score test" in log
    assert "warning" not in log

    laptop.run("ray exec cluster.yaml '/shared/tutti/.venv/bin/ray stop' && ray down --yes cluster.yaml", PROJECT)
    eventually(lambda: not any(host.processes("ray::") for host in site.hosts), seconds=300)
