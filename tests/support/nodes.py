"""A Ray cluster of several nodes on loopback, started as users start theirs."""

import secrets
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests.support.toy import guarded_environment, marked_processes, wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass
class Nodes:
    home: Path
    port: int = field(default_factory=free_port)
    job_port: int = field(default_factory=free_port)
    token: str = field(default_factory=secrets.token_hex)
    started: list = field(default_factory=list)

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def client_environment(self):
        return {"RAY_AUTH_TOKEN": self.token, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_TMPDIR": str(self.home)}

    def add(self):
        """The first is the head, which runs no steps. Each other has one core."""
        head = ["--head", f"--port={self.port}", f"--dashboard-port={self.job_port}"]
        role = [f"--address={self.address}"] if self.started else head
        ports = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
        command = [
            "ray",
            "start",
            "--block",
            *role,
            *ports,
            f"--num-cpus={min(len(self.started), 1)}",
            "--object-store-memory=100000000",
        ]
        environment = guarded_environment(self.home / "network.log") | self.client_environment
        environment |= {
            "HOME": str(self.home),
            "GLOO_SOCKET_IFNAME": "lo",
            "PYTHONUNBUFFERED": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "file:///dev/null",
            "RAY_health_check_period_ms": "500",
        }
        log = self.home / f"node{len(self.started)}.log"
        with log.open("w") as output:
            node = psutil.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
        self.started.append(node)
        wait_for(lambda: "--block" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node

    def lose(self, node):
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        node.wait()


@contextmanager
def running_nodes(count):
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        nodes = Nodes(Path(folder))
        (nodes.home / "ray_bootstrap_config.yaml").write_text("{}")  # Ray then skips its cloud metadata probe.
        try:
            for _ in range(1 + count):
                nodes.add()
            yield nodes
        finally:
            for process in marked_processes(nodes.home / "network.log"):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            for node in nodes.started:
                node.wait()
