"""The batch script with real Ray, and with stand-ins for Slurm's two commands."""

import signal
import subprocess
from pathlib import Path

from tests.support.toy import Toy, wait_for

SCRIPT = Path(__file__).parents[3] / "recipes/slurm.sbatch"
COMMANDS = {
    "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "scontrol": 'if [[ $1 == show ]]; then echo 127.0.0.1; else echo "$@" >requeued; fi',
}


def has_started(toy):
    return any("train_loss" in path.read_text() for path in toy.store.glob("work/*/events.jsonl"))


def test_it_keeps_to_the_allocation_and_saves_before_it_is_requeued(tmp_path):
    toy = Toy.create(tmp_path, "base: {kind: train, updates: 1000000}")
    for name, body in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    job = f"{hash(tmp_path) % 10**8}"
    environment = toy.environment | {
        "PATH": f"{tmp_path}:{toy.environment['PATH']}",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "SLURM_JOB_ID": job,
        "SLURM_JOB_NODELIST": "here",
        "SLURM_CPUS_PER_TASK": "1",
        "SLURM_MEM_PER_NODE": "4000",
    }
    log = tmp_path / "log"
    with log.open("w") as output:
        script = subprocess.Popen(["bash", SCRIPT], cwd=tmp_path, env=environment, stdout=output, stderr=output)
    try:
        wait_for(lambda: has_started(toy) or script.poll() is not None)
    finally:
        script.send_signal(signal.SIGUSR1)
        script.wait(120)
    assert "on 1 cores, 0 GPUs and 3.6 GB" in log.read_text()
    assert (tmp_path / "requeued").read_text() == f"requeue {job}\n"
    assert list(toy.store.glob("work/*/scratch/state.safetensors"))
    wait_for(lambda: not toy.processes(), 60)
    assert toy.blocked() == []
