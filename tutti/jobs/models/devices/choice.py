"""The one place where a device is chosen."""

import torch

from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.devices.gpu.device import Gpu


def default_device() -> Device:
    """The GPU if torch sees one."""
    return Gpu() if torch.cuda.is_available() else Cpu()
