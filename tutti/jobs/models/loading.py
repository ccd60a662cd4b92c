"""Reading a member's folder, whatever its make."""

from pathlib import Path
from pkgutil import resolve_name

from tutti.jobs.files import read_json
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.choice import default_device
from tutti.jobs.models.member import Member
from tutti.jobs.models.settings import CARD

MAKES = {
    "native": "tutti.jobs.models.native.member:NativeMember",
    "encoder-decoder": "tutti.jobs.models.pretrained.member:EncoderDecoderMember",
    "decoder-only": "tutti.jobs.models.pretrained.member:DecoderOnlyMember",
}
"""By name, so that a make's libraries are imported only when it is used."""


def load_member(folder: Path, device: Device | None = None) -> Member:
    """Ready to translate, on the GPU if there is one."""
    make: type[Member] = resolve_name(MAKES[read_json(folder / CARD).get("make", "native")])
    return make.load(folder, device or default_device())
