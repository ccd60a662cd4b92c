"""A Ray cluster of several nodes on loopback. It lives in a process of its own, which is this file run as a script."""

import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.toy import guarded_environment, marked_processes


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Nodes:
    """The head runs no steps. Each other node has one core."""

    def __init__(self, home):
        self.home, self.job_port, self.raylets = home, free_port(), []
        self.client_environment = {"RAY_AUTH_TOKEN": secrets.token_hex(), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # Ray then skips its cloud metadata probe.
        environment = guarded_environment(home / "network.log") | self.client_environment
        environment |= {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "GLOO_SOCKET_IFNAME": "lo",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "file:///dev/null",
            "RAY_health_check_period_ms": "500",
        }
        command = [sys.executable, "-u", "-m", __name__, str(self.job_port)]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment, text=True, **streams)
        self.address = self._answer()

    def _answer(self):
        return next(line for line in self.process.stdout if line.startswith("ready ")).split()[1]

    def add(self):
        print(file=self.process.stdin, flush=True)
        self.raylets.append(psutil.Process(int(self._answer())))

    def lose_node_of(self, worker):
        raylet = next(raylet for raylet in self.raylets if raylet in worker.parents())
        kill([raylet, *raylet.children(recursive=True)])


@contextmanager
def running_nodes(count):
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        try:
            nodes = Nodes(Path(folder))
            for _ in range(count):
                nodes.add()
            yield nodes
        finally:
            kill(marked_processes(Path(folder, "network.log")))
        nodes.process.communicate()


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    cluster.add_node(num_cpus=0, include_dashboard=True, dashboard_port=int(sys.argv[1]), dashboard_agent_listen_port=0)
    print("ready", cluster.address)
    for _ in sys.stdin:
        node = cluster.add_node(num_cpus=1, wait=False, dashboard_agent_listen_port=0)
        print("ready", node.all_processes["raylet"][0].process.pid)
