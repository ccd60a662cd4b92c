"""Hosts made of namespaces: each has its own name, address, processes and disk, and a bridge is all that joins them.

The bridge stands in a namespace that has no other interface, so nothing can leave.
"""

import re
import shutil
import site
import subprocess
import sys
import venv
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from tests.support.toy import Toy

ROOT = Path(__file__).parents[2]
ADDRESSES = {name: f"10.77.0.{index}" for index, name in enumerate(("gateway", "laptop", "gpu1", "gpu2", "gpu3"), 1)}
ENVIRONMENT = "/shared/tutti/.venv"
"""Where cluster.yaml expects it."""
HOME = "/home/researcher"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
VARIABLES = {
    "HOME": HOME,
    "PATH": f"{ENVIRONMENT}/bin:{SYSTEM_PATH}",
    "LANG": "C.UTF-8",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "file:///dev/null",
}
LIBRARIES = [folder for folder in sys.path if Path(folder).name == "site-packages" and Path(folder).is_dir()]


def install(folder):
    """An environment with a copy of this checkout, which hosts mount read-only. The libraries are the test's own."""
    venv.create(folder, symlinks=True)
    activate = folder / "bin/activate"
    activate.write_text(activate.read_text().replace(str(folder), ENVIRONMENT))
    packages = Path(site.getsitepackages([str(folder)])[0])
    for name in ("tutti", "tests/cluster", "tests/support"):
        shutil.copytree(ROOT / name, packages / name, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run([sys.executable, "-m", "compileall", "-q", packages], check=True)
    (packages / "libraries.pth").write_text("\n".join(LIBRARIES))
    for name, module in {"tutti": "tutti.orchestrator.cli", "ray": "ray.scripts.scripts"}.items():
        (folder / "bin" / name).write_text(f"#!{ENVIRONMENT}/bin/python\nfrom {module} import main\nmain()\n")
        (folder / "bin" / name).chmod(0o755)
    return folder


@dataclass
class Host:
    name: str
    site: "Site"
    init: psutil.Process

    @property
    def address(self):
        return ADDRESSES[self.name]

    def start(self, script, log=None, folder="/"):
        """Commands run only here, in the host's process namespace, where `ray stop` can find nobody else's Ray."""
        command = ["nsenter", f"--target={self.init.pid}", "--mount", "--uts", "--ipc", "--net", "--pid"]
        command += ["bash", "-c", f"cd {folder} && {script}"]
        with (self.site.folder / f"{log or self.name}.log").open("a") as file:
            output = file if log else subprocess.PIPE
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
            process = subprocess.Popen(command, env=VARIABLES, text=True, **streams)
        self.site.cleanup.callback(process.wait)
        return process

    def run(self, script, folder="/", status=0, seconds=900):
        """What it printed. A `status` of None allows any."""
        process = self.start(script, folder=folder)
        output = process.communicate(timeout=seconds)[0]
        with (self.site.folder / f"{self.name}.log").open("a") as file:
            file.write(f"$ {script}\n{output}\n")
        assert status in (None, process.returncode), output
        return output

    def processes(self, title):
        """Those whose command line starts so."""
        found, namespace = [], Path(f"/proc/{self.init.pid}/ns/pid").readlink()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_here = Path(f"/proc/{process.pid}/ns/pid").readlink() == namespace
                found += [process] if is_here and " ".join(process.cmdline()).startswith(title) else []
        return found

    def lose(self):
        """As in a power cut: its connections are not closed, and just fall silent."""
        self.site.switch(f"ip link set {self.name} down")
        self.init.kill()


@dataclass
class Site:
    folder: Path
    cleanup: ExitStack

    def __post_init__(self):
        self.hosts = []

    @property
    def shared(self):
        """/shared, as the server has it."""
        return self.folder / "shared"

    def write(self, path, text, mode=0o644):
        """A file for the disk of each host that is yet to boot."""
        file = self.folder / "root" / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def toy(self, systems, name="toy"):
        (self.shared / name).mkdir()
        return Toy.create(self.shared / name, systems)

    def _unshared(self, *command):
        process = subprocess.Popen(["unshare", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=VARIABLES)
        self.cleanup.enter_context(process)
        assert process.stdout.readline() == b"up\n", "The kernel refused a namespace or a mount."
        return psutil.Process(process.pid)

    @cached_property
    def _switch(self):
        script = f"""
            ip link add bridge0 type bridge && ip address add {ADDRESSES["gateway"]}/24 dev bridge0
            ip link set bridge0 up && echo 1 >/proc/sys/net/ipv4/ip_forward && echo up && exec cat
        """
        return self._unshared("--net", "sh", "-ec", script)

    def switch(self, script):
        return subprocess.check_output(["nsenter", f"--target={self._switch.pid}", "--net", "sh", "-ec", script])

    def host(self, name):
        namespaces = ["--mount", "--uts", "--ipc", "--net", "--pid", "--fork", "--kill-child"]
        boot = [Path(__file__).with_name("boot.sh"), name, self.folder, sys.base_prefix, *LIBRARIES]
        host = Host(name, self, self._unshared(*namespaces, *boot).children()[0])
        self.hosts.append(host)
        self.switch(f"ip link add {name} up master bridge0 type veth peer name eth0 netns {host.init.pid}")
        host.run(f"ip address add {host.address}/24 dev eth0 && ip link set eth0 up")
        host.run(f"ip route add default via {ADDRESSES['gateway']}")
        return host

    def packets_for_outside(self):
        """Hosts send them to the gateway, which has nowhere to pass them."""
        names, counts = re.findall(r"^IpExt: (.*)", self.switch("cat /proc/net/netstat").decode(), re.MULTILINE)
        return int(counts.split()[names.split().index("InNoRoutes")])


@contextmanager
def empty_site(folder, environment, cache):
    """`cache` is each host's ~/.cache, so that the kernels are compiled once."""
    for name in ("disk", "shared/tutti/.venv"):
        (folder / name).mkdir(parents=True)
    (folder / "environment").symlink_to(environment)
    (folder / "cache").symlink_to(cache)
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in ADDRESSES.items()))
    with ExitStack() as cleanup:
        made = Site(folder, cleanup)
        made.write(f"{HOME}/ray_bootstrap_config.yaml", "{}")  # Ray then skips its cloud metadata probe.
        try:
            yield made
        finally:
            for host in made.hosts:
                with suppress(psutil.NoSuchProcess):
                    host.init.kill()
