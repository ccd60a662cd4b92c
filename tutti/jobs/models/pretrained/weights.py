"""Loading a model through transformers, and giving it a LoRA adapter (Hu et al. 2022) through peft."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from tutti.jobs.errors import JobError
from tutti.jobs.hub import require_extra
from tutti.jobs.models.device import Device
from tutti.jobs.models.pretrained.settings import Make


def load_model(folder: Path, make: Make, device: Device) -> Any:
    """With no network and none of the model's own code. Pickled weights are read as tensors and nothing else."""
    require_extra("A pretrained member")
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    loader: Any = AutoModelForCausalLM if make == "decoder-only" else AutoModelForSeq2SeqLM
    keeps_16_bits = make == "decoder-only" and device.rough_dtype == torch.bfloat16
    safely = {"local_files_only": True, "trust_remote_code": False, "weights_only": True}
    dtype = "auto" if keeps_16_bits else torch.float32
    model, report = loader.from_pretrained(folder, dtype=dtype, output_loading_info=True, **safely)
    if missing := sorted(report["missing_keys"]):
        raise JobError(f"The model's files lack {len(missing)} of its weights, such as {missing[0]}.")
    size = sum(weight.nbytes for weight in model.parameters())
    if size > (room := device.describe().get("memory_bytes", size)):
        raise JobError(f"The model takes {size / 1e9:.1f} GB, and this step has {room / 1e9:.1f} GB of the GPU.")
    return model


def add_adapter(model: Any, rank: int) -> None:
    """To every linear layer but the output's. It starts by changing nothing, and is all that is trained."""
    from peft import LoraConfig, inject_adapter_in_model

    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(rank)  # All workers must start alike.
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"), model)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()


def merge_adapter(model: nn.Module) -> None:
    """Leave plain layers that compute the same."""
    from peft.tuners.lora import LoraLayer

    for name, layer in list(model.named_modules()):
        if isinstance(layer, LoraLayer):
            layer.merge()
            model.set_submodule(name, layer.get_base_layer())
