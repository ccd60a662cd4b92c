import pytest
import torch

from tutti.jobs.models.devices import choice
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.devices.gpu.device import Gpu

if not torch.cuda.is_available():
    from tests.support import accelerator  # Torch must know of a device before its first backward pass.


class OldGpu(Gpu):
    """This card, kept to what a V100 without a C compiler can do."""

    has_triton = False

    def __init__(self):
        super().__init__()
        self.rough_dtype, self.has_flash = torch.float16, False


@pytest.fixture
def gpu(monkeypatch):
    """The card, or without one the stand-in."""
    if torch.cuda.is_available():
        return Gpu()
    accelerator.replace_kernels(monkeypatch)
    return accelerator.StandIn()


@pytest.fixture
def old_gpu():
    return OldGpu() if torch.cuda.is_available() else accelerator.StandIn(major=7)


@pytest.fixture
def booked(gpu, monkeypatch):
    """Jobs choose that GPU."""
    monkeypatch.setenv(choice.SHARE, "1")
    monkeypatch.setattr(choice, "require_gpu", lambda: None)
    monkeypatch.setattr(choice, "Gpu", lambda share: gpu)


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return Cpu() if request.param == "cpu" else request.getfixturevalue("gpu")
