"""recipes/slurm.sbatch under real Slurm."""

import re
import secrets
import shutil

import pytest

from tests.cluster.hosts import ADDRESSES, ROOT
from tests.cluster.watching import Training, eventually

SLURM = f"""
ClusterName=test
SlurmctldHost=gpu1({ADDRESSES["gpu1"]})
SlurmUser=root
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
AuthInfo=cred_expire=30
MessageTimeout=60
KillWait=120
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=gpu1 NodeAddr={ADDRESSES["gpu1"]} CPUs=2 RealMemory=16000 Gres=gpu:2
NodeName=gpu2 NodeAddr={ADDRESSES["gpu2"]} CPUs=2 RealMemory=16000 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES
"""
CARDS = "NodeName=gpu1 Name=gpu File=/dev/zero,/dev/full\nNodeName=gpu2 Name=gpu File=/dev/zero\n"
"""Slurm takes any device for a card."""
SBATCH = "sbatch --parsable --cpus-per-task=1 --mem=4000 --output=log"


@pytest.fixture
def login(site):
    site.write("/etc/slurm/slurm.conf", SLURM)
    site.write("/etc/slurm/gres.conf", CARDS)
    site.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")  # It is loaded, and never used.
    site.write("/etc/test.key", secrets.token_hex(), 0o600)
    shutil.copy(ROOT / "recipes/slurm.sbatch", site.shared)
    hosts = [site.host("gpu1"), site.host("gpu2")]
    for host in hosts:
        host.run("munged --force --key-file=/etc/test.key && mkdir /run/slurmctld /run/slurmd")
    hosts[0].start("exec slurmctld -D", "slurmctld")
    for host in hosts:
        host.start("exec slurmd -D", f"slurmd-{host.name}")
    eventually(lambda: hosts[0].run("sinfo --noheader --format='%D %T'", status=None) == "2 idle\n", seconds=120)
    return hosts[0]


def await_end(site, login):
    eventually(lambda: not login.run("squeue --noheader"))
    eventually(lambda: not any(host.processes("ray::") for host in site.hosts), seconds=120)


def test_a_sweep_keeps_to_unequal_nodes_and_goes_on_after_a_requeue(site, login):
    systems = """
        long: {kind: train, updates: 800, batch_tokens: 100, checkpoint_every: 800}
        sweep: {kind: train, grid: {seed: [2, 3]}}
    """
    toy = site.toy(systems)
    options = "--nodes=2 --gpus=3 ../slurm.sbatch experiments.yaml --set defaults.train.resources.gpus=0"
    job = login.run(f"{SBATCH} {options}", "/shared/toy").strip()
    training = Training(toy.store, 800)
    done = training.passes(20)
    login.run(f"scancel --batch --signal=USR1 {job}")  # As Slurm does before the time limit.
    assert training.resumes_at() > done
    await_end(site, login)

    log = (toy.folder / "log").read_text()
    assert log.count("on 2 cores, 3 GPUs and 7.2 GB") == 2
    assert re.search(r"JobState=COMPLETED.*Restarts=1", login.run(f"scontrol --oneliner show job {job}"))
    assert "Traceback" not in log
    assert "0 to run" in login.run("tutti plan", "/shared/toy")
    for host in site.hosts:
        host.run("! ls -d /tmp/tutti-*")


def test_two_jobs_share_a_node_and_one_goes_on_after_pre_emption(site, login):
    jobs, trainings = [], []
    for name in ("one", "other"):
        toy = site.toy("endless: {kind: train, updates: 1000000, checkpoint_every: 20}", name)
        trainings.append(Training(toy.store, 1000000))
        jobs.append(login.run(f"{SBATCH} --nodelist=gpu2 ../slurm.sbatch", f"/shared/{name}").strip())
    done = [training.passes(40) for training in trainings]
    assert login.run("squeue --noheader --format='%T %N'") == "RUNNING gpu2\n" * 2

    login.run(f"scontrol requeue {jobs[0]}")  # Every process of the job gets SIGTERM at once.
    trainings[1].passes(trainings[1].attempts()[0][-1] + 50)
    login.run(f"scancel {jobs[1]}")
    assert trainings[0].resumes_at() > done[0] - 20
    login.run(f"scancel {jobs[0]}")
    await_end(site, login)
    assert len(trainings[1].attempts()) == 1
    for name in ("one", "other"):
        assert "on 1 cores, 0 GPUs and 3.6 GB" in (site.shared / name / "log").read_text()
