"""These fail when Ray moves what Tutti reaches for. Run them before widening its range in pyproject.toml."""

import re
from importlib.util import find_spec
from pathlib import Path

RAY = Path(find_spec("ray").origin).parent


def test_the_metadata_probe_runs_only_in_the_api_server():
    sources = [path for folder in ("_private", "_common", "dashboard") for path in (RAY / folder).rglob("*.py")]
    callers = {
        path.relative_to(RAY).as_posix()
        for path in sources
        if re.search(r"(?<!def )\b(get_cluster_config_to_report|get_cloud_from_metadata_requests)\(", path.read_text())
    }
    assert callers == {"_common/usage/usage_lib.py", "dashboard/modules/usage_stats/usage_stats_head.py"}
    node = (RAY / "_private/node.py").read_text()
    assert "def start_api_server(" in node
    assert node.count("services.start_api_server(") == 1


def test_reports_of_workers_have_their_switch():
    assert "if not _worker_logs_enabled:" in (RAY / "_private/worker.py").read_text()
