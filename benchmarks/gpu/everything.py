"""`make test-gpu`: the GPU's tests, the self-check and the benchmarks, into the one JSON file that is named."""

import os
import subprocess
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from benchmarks.gpu import PARTS
from tutti.jobs.errors import JobError
from tutti.jobs.files import write_json
from tutti.jobs.models.devices.choice import release, require_gpu
from tutti.jobs.self_check import self_check

TESTS = [f"tests/jobs/{name}" for name in ("decoding", "models", "mrt", "training")]


def tests(folder: Path) -> dict:
    """Most of their time goes into compiling, which several processes share."""
    results, workers = folder / "tests.xml", min(8, len(os.sched_getaffinity(0)))
    command = [
        sys.executable,
        "-m",
        "pytest",
        *TESTS,
        "-qk",
        "gpu",
        "--tb=short",
        f"-n{workers}",
        "--junitxml",
        results,
    ]
    status = subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}).returncode
    cases = list(ElementTree.parse(results).iter("testcase"))
    outcomes = [(case.get("name"), {child.tag for child in case}) for case in cases]
    failed = [name for name, tags in outcomes if tags & {"failure", "error"}]
    skipped = [name for name, tags in outcomes if "skipped" in tags]
    problems = failed or ([f"pytest exited with {status}."] if status else [])
    return {"passed": len(cases) - len(failed) - len(skipped), "skipped": skipped, "problems": problems}


def main(path: Path) -> bool:
    """Whether all went well. A part that fails does not stop the others."""
    require_gpu()
    report = {}
    with TemporaryDirectory() as folder:
        checks = {"tests": lambda: tests(Path(folder)), "self_check": lambda: self_check(Path(folder))}
        for name, part in (checks | PARTS).items():
            start = time.monotonic()
            try:
                report[name] = part()
            except Exception:
                report[name] = {"problems": [traceback.format_exc()]}
            report[name]["seconds"] = time.monotonic() - start
            print(name, report[name], flush=True)
            write_json(path, report)
            release()
    return not any(part.get("problems") for part in report.values())


if __name__ == "__main__":
    try:
        sys.exit(not main(Path(sys.argv[1])))
    except JobError as error:
        sys.exit(str(error))
