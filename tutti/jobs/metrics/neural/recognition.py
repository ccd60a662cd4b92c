"""Tells from a model's small files what kind of metric it is, and refuses any other before its weights are fetched."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

from tutti.jobs import hub
from tutti.jobs.errors import InputError
from tutti.jobs.files import checksum, read_json
from tutti.jobs.metrics.neural.specs import NeuralModel, NeuralSettings
from tutti.jobs.plugins import Plugin

HPARAMS, CHECKPOINT, MODULES = "hparams.yaml", "checkpoints/model.ckpt", "modules.json"
ENCODERS = ("XLM-RoBERTa", "XLM-RoBERTa-XL")
UNSUPPORTED = {"xcomet": "XCOMET", "metricx": "MetricX"}
OWN_FUNCTION = "A function of your own can call it: name that as file.py:function."
POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "lasttoken"}
"""sentence-transformers' older names, and its present ones."""


class Located(Protocol):
    @property
    def model(self) -> hub.Model: ...

    @property
    def folder(self) -> Path:
        """Where all its files are, or will be."""

    def file(self, name: str) -> Path:
        """One of them, now."""


@dataclass
class Downloaded:
    """For a command that has no store."""

    model: hub.Model

    @cached_property
    def folder(self) -> Path:
        return hub.local_folder(self.model)

    def file(self, name: str) -> Path:
        return self.model.file(name)


def download(name: str, weights: bool) -> Located:
    return Downloaded(hub.resolve(name, weights=weights))


def recognise(
    settings: NeuralSettings,
    locate: Callable[[str, bool], Located] = download,
    place: Callable[[Plugin], Plugin] = lambda plugin: plugin,
    digest: Callable[[Path], str] = checksum,
) -> NeuralModel:
    """`locate(name, with_weights)` and `place(function)` say where their files lie."""
    if plugin := settings.function:
        origin = f"function:{plugin.label}|files:{_hash(plugin.originals, digest)}"
        reference: Literal["needed", "unused"] = "needed" if settings.reference else "unused"
        return NeuralModel(kind="function", reference=reference, function=place(plugin), origin=origin)
    name = str(settings.model)
    for word, title in UNSUPPORTED.items():
        if word in Path(name).name.lower():
            raise InputError(f"Tutti cannot load {title} models such as '{name}'. {OWN_FUNCTION}")
    found = locate(name, True)
    model = found.model
    try:
        if HPARAMS not in model.sizes and MODULES not in model.sizes:
            raise InputError(f"it has neither COMET's {HPARAMS} nor sentence-transformers' {MODULES}")
        values = _comet(found) if HPARAMS in model.sizes else _embedding(found)
    except (InputError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, InputError) else f"its description is damaged ({error!r})"
        raise InputError(f"Tutti cannot score with '{name}': {str(cause).rstrip('.')}.") from None
    if not settings.reference:
        if values["reference"] == "needed":
            raise InputError(f"'{name}' cannot score without a reference. Leave `reference: false` out.")
        values["reference"] = "unused"
    if "encoder" in values:
        values["encoder"] = locate(hub.locate(values["encoder"], Path(name)), False).folder
    version = f"commit:{model.commit:.12}" if model.commit else f"files:{_hash(model.paths, digest)}"
    origin = f"model:{model.repository or Path(name).name}|{version}" + "|fast:yes" * settings.fast
    return NeuralModel(**values, folder=found.folder, fast=settings.fast, origin=origin)


def read_hparams(path: Path) -> dict[str, Any]:
    """With every value as text, so that no tag in the file makes an object."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return dict(YAML(typ="base", pure=True).load(path))
    except YAMLError as error:
        raise InputError(f"its {HPARAMS} is not valid YAML ({type(error).__name__})") from None


def _comet(found: Located) -> dict[str, Any]:
    hparams = read_hparams(found.file(HPARAMS))
    segments = hparams.get("input_segments", ["src", "ref"])
    joint = "unused" if "ref" not in segments else "optional" if "src" in segments else "needed"
    kinds = {
        "regression_metric": ("comet", "needed"),
        "referenceless_regression_metric": ("comet", "unused"),
        "unified_metric": ("joint", joint),
    }
    for key, known in (("class_identifier", kinds), ("encoder_model", ENCODERS)):
        if hparams[key] not in known:
            raise InputError(f"its {key} is {hparams[key]}, and Tutti loads {', '.join(known)}. {OWN_FUNCTION}")
    if CHECKPOINT not in found.model.sizes:
        raise InputError(f"it has no {CHECKPOINT}")
    kind, reference = kinds[hparams["class_identifier"]]
    return {"kind": kind, "reference": reference, "encoder": str(hparams["pretrained_model"])}


def _embedding(found: Located) -> dict[str, Any]:
    def read(name: str) -> Any:
        return read_json(found.file(name)) if name in found.model.sizes else {}

    modules, config = read(MODULES), read("config.json")
    kinds = " ".join(module["type"].rpartition(".")[2] for module in modules)
    folders = [module["path"] for module in modules]
    if not re.fullmatch(r"Transformer Pooling( Dense| Normalize)*", kinds) or folders[0] or not config:
        raise InputError(f"its modules are {kinds}, and Tutti loads a Transformer, Pooling, Dense and Normalize")
    if not all(re.fullmatch(r"\d+_\w+", folder) for folder in folders[1:]):
        raise InputError(f"its {MODULES} names folders that are no part of it")
    if "auto_map" in config:
        raise InputError("it comes with code of its own, which Tutti never runs")
    if config.get("is_encoder_decoder") or read("config_sentence_transformers.json").get("default_prompt_name"):
        raise InputError(f"it needs a prompt or has a decoder. {OWN_FUNCTION}")
    pooling_mode(read(f"{folders[1]}/config.json"))
    return {"kind": "embedding", "reference": "optional"}


def pooling_mode(config: dict[str, Any]) -> str:
    older = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = config.get("pooling_mode") or " and ".join(POOLINGS.get(key, key) for key in older)
    if mode not in POOLINGS.values():
        raise InputError(f"it pools by {mode or 'no known rule'}, and Tutti by one of {', '.join(POOLINGS.values())}")
    return str(mode)


def _hash(files: Mapping[str, Path], digest: Callable[[Path], str]) -> str:
    return hashlib.sha256(" ".join(sorted(map(digest, files.values()))).encode()).hexdigest()[:12]
