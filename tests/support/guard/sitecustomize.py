"""Loaded into every Python process of a test's run. It logs and blocks whatever would leave this machine."""

import ipaddress
import os
import socket
import sys
from pathlib import Path

LOG = Path(os.environ["TUTTI_TEST_NETWORK_LOG"])


def note(line):
    with LOG.open("a") as file:
        file.write(f"{line}\n")


def is_local(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost", socket.gethostname())


def guard(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not is_local(host.decode() if isinstance(host, bytes) else host):
        note(f"blocked {event} {host} in {sys.argv}")
        raise PermissionError(f"Tests stay on loopback, and {host} is not.")


note(f"guarding {os.getpid()}")
sys.addaudithook(guard)
