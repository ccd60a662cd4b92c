"""`tutti export --format ctranslate2`: a folder that CTranslate2 opens as it is, and `tutti translate` too."""

from pathlib import Path

from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.errors import InputError
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.loading import load_member
from tutti.jobs.shipping.settings import long_source
from tutti.jobs.shipping.splitting import PATIENCE
from tutti.jobs.systems.description import describe
from tutti.jobs.systems.export import new_folder
from tutti.jobs.systems.serving.card import Origin, model_card
from tutti.jobs.systems.serving.check import Agreement, check
from tutti.jobs.systems.serving.folder import POSITIONS
from tutti.jobs.systems.serving.spec import Converted, Quantization
from tutti.jobs.systems.serving.weights import DISTIL, convert
from tutti.jobs.systems.specs import SystemSpec


def export_ctranslate2(spec: SystemSpec, folder: Path, quantization: Quantization | None, origin: Origin) -> Agreement:
    """The folder appears only if the converted model agrees with the member."""
    if not isinstance(spec, Decoder) or len((spec := spec.selected()).members) > 1:
        what = "an ensemble" if isinstance(spec, Decoder) else "a reranker"
        raise InputError(f"CTranslate2 runs one model, and '{origin.name}' is {what}. {DISTIL}")
    if spec.decode.search == "sample":
        raise InputError(f"'{origin.name}' samples, which CTranslate2 would do otherwise. Export its member instead.")
    member, above = load_member(spec.members[0], Cpu()), spec.decode.split_above
    if PATIENCE * (long_source(member.source_length) if above == "auto" else above) >= POSITIONS:
        spec = spec.searching(split_above=(POSITIONS - 1) // PATIENCE)
    with new_folder(folder) as draft:
        convert(member, draft, quantization)
        decode = spec.decode.model_copy(update={"fast": False, "shortlist": False})
        converted = Converted(
            folder=draft, direction=member.direction, source_length=member.source_length, decode=decode
        )
        agreement = check(member, converted, quantization, origin.dev_sources)
        describe(converted.model_copy(update={"folder": Path()}), draft)  # Before the card, which users may edit.
        (draft / "README.md").write_text(model_card(converted, quantization, origin, agreement), encoding="utf-8")
    return agreement
