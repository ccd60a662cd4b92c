import pytest
import torch

from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.devices.gpu.device import Gpu

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    return Cpu() if request.param == "cpu" else Gpu()
