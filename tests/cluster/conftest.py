"""Tutti on several hosts, with the real launcher, SSH, Slurm and MLflow. Run these with `make test-cluster`."""

import os
import shutil

import pytest

from tests.cluster.hosts import SYSTEM_PATH, empty_site, install

PROGRAMS = ("ip", "sshd", "rsync", "munged", "slurmctld", "slurmd", "sbatch", "fusermount3")


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    if os.geteuid():
        pytest.exit("These tests make namespaces and mounts, for which they must run as root.", 2)
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=SYSTEM_PATH)]:
        pytest.exit(f"These tests need {', '.join(missing)}. The Makefile names Debian's packages.", 2)
    return install(tmp_path_factory.mktemp("environment"))


@pytest.fixture
def site(environment, tmp_path, pytestconfig):
    """The logs of its hosts stay in the test's folder."""
    with empty_site(tmp_path, environment, pytestconfig.cache.mkdir("hosts")) as site:
        yield site
        assert site.packets_for_outside() == 0
