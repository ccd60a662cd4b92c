"""Beam search beside `transformers`, on models of one shape. Random weights never end, so both write given lengths."""

from functools import partial
from itertools import batched

import numpy as np
import torch
from torch.nn.attention import sdpa_kernel

from benchmarks.gpu.model import BIG, random_member, random_sentences
from benchmarks.harness import seconds
from tutti.jobs.data.vocabulary import BOS, EOS, PAD
from tutti.jobs.decoding.ensemble import FREE
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator, length_limits
from tutti.jobs.models.devices.choice import default_device
from tutti.jobs.models.native.attention import BACKENDS

BEAM, SENTENCES, ALONE = 5, 3000, 8
RATIO = 0.62
"""With it, the length limit averages what the sources do."""
PEER_BATCHES = 256, 512, 1024


def measure() -> dict[str, float]:
    sources = random_sentences(SENTENCES, BIG.target_size, seed=0)
    ours, theirs = tutti(), transformers()
    figures = {}
    for name, count, batches in (("file", SENTENCES, PEER_BATCHES), ("sentence", ALONE, [1])):
        calls = [sources] if name == "file" else [[ids] for ids in sources[:count]]
        own = count / timed(ours, calls)
        peer = {batch: count / timed(partial(theirs, batch=batch), calls) for batch in batches}
        print(f"{name}: Tutti {own:,.1f} sentences/s, transformers by batch size {peer}", flush=True)
        best = max(peer.values())
        figures |= {f"{name}_per_second": own, f"{name}_per_second_transformers": best, f"{name}_ratio": own / best}
    return figures


def timed(translate, calls) -> float:
    def run():
        for sources in calls:
            translate(sources)

    run()
    return seconds(run)


def tutti():
    """With the default batches."""
    system = Translator([random_member(BIG, default_device())], DecodeSettings(beam=BEAM, max_length_ratio=RATIO))
    system.ensemble.allowed[FREE, EOS] = False
    return lambda sources: system.candidates(sources, 1)


def transformers():
    """In bfloat16 with SDPA, on batches sorted by length. A batch gets the mean of its sentences' lengths."""
    from transformers import MarianConfig, MarianMTModel

    sizes = {"layers": BIG.decoder_layers, "attention_heads": BIG.heads, "ffn_dim": BIG.feed_forward}
    config = MarianConfig(
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        vocab_size=BIG.target_size,
        d_model=BIG.width,
        activation_function="relu",
        pad_token_id=PAD,
        eos_token_id=EOS,
        decoder_start_token_id=BOS,
        forced_eos_token_id=None,
    )
    with torch.device("cuda"):
        model = MarianMTModel(config).to(torch.bfloat16).eval()

    @torch.inference_mode()
    @sdpa_kernel(BACKENDS)
    def translate(sources, batch):
        for some in batched(sorted(sources, key=len), batch):
            ids = torch.tensor([[*each, EOS, *[PAD] * (len(some[-1]) - len(each))] for each in some], device="cuda")
            steps = round(length_limits(np.array([*map(len, some)]), RATIO).mean()) + 1
            found = model.generate(input_ids=ids, attention_mask=ids != PAD, num_beams=BEAM, max_new_tokens=steps)
            assert len(found.tolist()[0]) == steps + 1

    return translate
