"""Why torch cannot use a card that is there. Ray counts cards by their driver, and so books them all the same."""

import os
import subprocess
import warnings
from typing import NamedTuple

import torch

CUDA_13_DRIVER, CUDA_12_DRIVER, CUDA_13_CAPABILITY = 580, 525, 7.5
"""The least that torch's builds need."""
INSTALL = "pip install --force-reinstall 'torch>=2.11' --index-url https://download.pytorch.org/whl/{}"


class Installed(NamedTuple):
    """What the driver says of its first card."""

    driver: str
    card: str
    capability: float


def installed() -> Installed | None:
    command = ["nvidia-smi", "--query-gpu=driver_version,name,compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout
        driver, card, capability = answer.splitlines()[0].split(", ")
        return Installed(driver, card, float(capability))
    except (OSError, subprocess.SubprocessError, IndexError, ValueError):
        return None


def gpu_problem() -> str | None:
    """The cause and its remedy, or None if the card computes. A card can be available and still have no kernels."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError) as error:  # A build without CUDA asserts.
        return explain(installed(), torch.version.cuda, str(error).strip().partition("\n")[0])
    return None


def explain(found: Installed | None, cuda: str | None, complaint: str) -> str:
    """`cuda` is the version that torch was built for."""
    if found is None:
        return (
            "nvidia-smi finds no card or no driver here. Install NVIDIA's driver, start the container with --gpus, "
            "or declare no GPU on this node."
        )
    driver = int(found.driver.partition(".")[0])
    if driver < CUDA_12_DRIVER:
        return f"Driver {found.driver} is too old for any build of torch that Tutti runs on. Install {CUDA_13_DRIVER}."
    remedy = INSTALL.format("cu130" if driver >= CUDA_13_DRIVER and found.capability >= CUDA_13_CAPABILITY else "cu126")
    if cuda is None:
        return f"torch {torch.__version__} was built without CUDA. Run: {remedy}"
    build, new = f"torch {torch.__version__} is built for CUDA {cuda}", int(cuda.partition(".")[0]) >= 13
    if new and found.capability < CUDA_13_CAPABILITY:
        return f"{build}, which has dropped the {found.card}. Run: {remedy}"
    if new and driver < CUDA_13_DRIVER:
        return f"{build}, which needs driver {CUDA_13_DRIVER}, and this one is {found.driver}. Run: {remedy}"
    if "no kernel image" in complaint:
        return f"{build}, without kernels for the {found.card}. Run: {remedy}"
    if os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES hides the {found.card}. Unset it."
    return f"{build} and the {found.card} has driver {found.driver}, but CUDA says: {complaint}"
