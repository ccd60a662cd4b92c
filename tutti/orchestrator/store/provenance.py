"""What made a result: this Tutti, the libraries that shape its output, and the hardware."""

import hashlib
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[2]
LIBRARIES = (
    *("torch", "numpy", "numba", "llvmlite", "scipy", "scikit-learn", "optuna", "cmaes", "sacrebleu"),
    *("sentencepiece", "sacremoses", "icu4py", "babel", "kenlm", "sil-thot", "transformers", "tokenizers", "peft"),
)
INSTRUCTION_SETS = {"avx512f": "AVX-512", "avx2": "AVX2"}


@cache
def software() -> dict[str, Any]:
    libraries = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            libraries[name] = version(name)
    return {"tutti": version("tutti-mt"), "commit": commit(), "code": code_digest(), "libraries": libraries}


@cache
def code_digest() -> str:
    """Tells apart installations that have one version number."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        digest.update(b"%s\0%s\0" % (bytes(path.relative_to(PACKAGE)), path.read_bytes()))
    return digest.hexdigest()[:12]


def commit() -> str | None:
    """A wheel has it from its build. Uncommitted changes add `-dirty`."""
    with suppress(FileNotFoundError):
        return (PACKAGE / "COMMIT").read_text(encoding="utf-8")
    if (PACKAGE.parent / ".git").exists():
        with suppress(OSError, subprocess.SubprocessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
            return subprocess.check_output(command, cwd=PACKAGE, text=True, stderr=subprocess.DEVNULL).strip()
    return None


def hardware(has_gpu: bool) -> str:
    """The card, for a worker that has one and has loaded torch, and else the processor."""
    torch = sys.modules.get("torch")
    return str(torch.cuda.get_device_name()) if has_gpu and torch and torch.cuda.is_available() else _processor()


@cache
def _processor() -> str:
    with suppress(OSError):
        about = Path("/proc/cpuinfo").read_text(encoding="utf-8")
        if model := re.search(r"model name\s*: (.+)", about):
            flags = set(about.split())
            return ", ".join([model[1], *[name for flag, name in INSTRUCTION_SETS.items() if flag in flags][:1]])
    return platform.machine()
