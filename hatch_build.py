"""Adds two things to a build: the checkout's commit, by which results name their code, and KenLM's Python module.

KenLM's release holds C++ from an old Cython, which compiles on no Python after 3.12. So it cannot be a dependency, and
is built here from that release with a current Cython.
"""

import hashlib
import io
import os
import runpy
import shlex
import subprocess
import sys
import sysconfig
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KENLM_URL = "https://files.pythonhosted.org/packages/02/6e/f4e159cef39ea4ef2244b4aa32857d447d60a5d0ee269e1b1f8d3723c03e/kenlm-0.3.0.tar.gz"
KENLM_SHA256 = "c4628bb9fb63c8a6f9240035b8b037385cfc404cb72e933cf48878291edac1e8"
COMPRESSIONS = {"HAVE_ZLIB": ("zlib.h", "z"), "HAVE_BZLIB": ("bzlib.h", "bz2"), "HAVE_XZLIB": ("lzma.h", "lzma")}
COMPILER = shlex.split(os.environ.get("CXX", "c++"))


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = TemporaryDirectory()
        folder, package = Path(self._scratch.name), Path(self.root, "tutti")
        included = build_data["force_include_editable" if version == "editable" else "force_include"]
        commit = runpy.run_path(str(package / "orchestrator/store/provenance.py"))["commit"]()
        if commit and version != "editable" and not (package / "COMMIT").exists():
            (folder / "COMMIT").write_text(commit, encoding="utf-8")
            included[str(folder / "COMMIT")] = "tutti/COMMIT"
        if self.target_name == "wheel":
            source = _kenlm_source(folder)
            module = _compile_kenlm(source)
            included[str(module)] = module.name
            build_data["extra_metadata"] |= {str(source / name): f"kenlm/{name}" for name in ("LICENSE", "COPYING")}
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _kenlm_source(folder: Path) -> Path:
    """TUTTI_KENLM_URL names a mirror, or a copy as `file:///...`."""
    with urlopen(url := os.environ.get("TUTTI_KENLM_URL", KENLM_URL), timeout=60) as response:
        release = response.read()
    if hashlib.sha256(release).hexdigest() != KENLM_SHA256:
        raise ValueError(f"{url} is not kenlm-0.3.0.tar.gz as it was released.")
    with tarfile.open(fileobj=io.BytesIO(release)) as archive:
        archive.extractall(folder, filter="data")
    return folder / "kenlm-0.3.0"


def _compile_kenlm(source: Path) -> Path:
    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=source, check=True)

    run(sys.executable, "-m", "cython", "-3", "--cplus", "python/kenlm.pyx")
    found = {macro: library for macro, (header, library) in COMPRESSIONS.items() if _has_header(header)}
    flags = ["-O2", "-w", "-fPIC", "-std=c++11", "-I.", f"-I{sysconfig.get_path('include')}"]
    flags += [f"-D{macro}" for macro in ("NDEBUG", "KENLM_MAX_ORDER=6", "HAVE_CLOCKGETTIME", *found)]
    files = [
        file for folder in ("python", "lm", "util", "util/double-conversion") for file in source.glob(f"{folder}/*.cc")
    ]
    files = [source / "python/kenlm.cpp", *(file for file in files if not file.stem.endswith(("main", "test")))]
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        list(pool.map(lambda file: run(*COMPILER, *flags, "-c", file, "-o", f"{file}.o"), files))
    module = source / f"kenlm{sysconfig.get_config_var('EXT_SUFFIX')}"
    run(*COMPILER, "-shared", "-o", module, *(f"{file}.o" for file in files), *(f"-l{name}" for name in found.values()))
    return module


def _has_header(name: str) -> bool:
    command = [*COMPILER, "-E", "-x", "c++", "-include", name, os.devnull]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
