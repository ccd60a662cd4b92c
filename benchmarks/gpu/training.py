"""The share of the card's bfloat16 rate that the training loop puts to use."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.gpu.model import BIG, random_member, random_sentences
from benchmarks.harness import seconds
from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.models.devices.choice import default_device
from tutti.jobs.training.batches import Batches, Examples
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.loop import fit
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Work, read_events

SENTENCES, BATCH_TOKENS, WARM, TIMED = 50_000, 25_000, 10, 40
DATASHEET = {"NVIDIA H100 80GB HBM3": 989.4e12, "NVIDIA H200": 989.4e12}
"""Dense bfloat16 FLOP/s."""


@dataclass
class Stopwatch(Work):
    marks: list[float] = field(default_factory=list)

    def progress(self, done, *_):
        if done in (WARM, WARM + TIMED):
            torch.cuda.synchronize()
            self.marks.append(time.perf_counter())
        if len(self.marks) == 2:
            raise StopIteration


def measure() -> dict[str, float]:
    sides = (Sentences.of(random_sentences(SENTENCES, BIG.target_size, seed)) for seed in (1, 2))
    examples = Examples(Tokens(*sides, np.ones(SENTENCES, np.float32)), "left-to-right")
    figures = {"matmul_tflops": matmul_rate() / 1e12}
    for name, compiled in (("training", True), ("uncompiled", False)):
        speed = tokens_per_second(examples, compiled)
        rate = speed * useful_flops(examples)
        figures |= {f"{name}_tokens_per_second": speed, f"{name}_tflops": rate / 1e12}
        figures[f"{name}_share_of_matmul"] = rate / 1e12 / figures["matmul_tflops"]
        if peak := DATASHEET.get(torch.cuda.get_device_name()):
            figures[f"{name}_share_of_datasheet"] = rate / peak
    return figures


def tokens_per_second(examples: Examples, compiled: bool) -> float:
    member = random_member(BIG, default_device())
    member.set_dropout(0.1)
    if compiled and (reason := member.device.compile(member.network)):
        print(f"Not compiled. {reason}")
    batches, never = Batches(examples, member, tokens=BATCH_TOKENS), 10**6
    intervals = {"updates": never, "validate_every": never, "checkpoint_every": never}
    recipe = Recipe(learning_rate=1e-4, weight_decay=0.05, part_tokens=member.device.pass_tokens, **intervals)
    with TemporaryDirectory() as folder:
        work = Stopwatch(Path(folder))
        with suppress(StopIteration):
            fit(work, member, Likelihood(member, 0.1), batches, recipe, validate=dict)
        print(*(event["message"] for event in read_events(work.folder)[0] if event["event"] == "note"))
    return sum(batches[index].tokens for index in range(WARM, WARM + TIMED)) / (work.marks[1] - work.marks[0])


def useful_flops(examples: Examples) -> float:
    """For each target token: the multiplications with weights, forwards and backwards. Attention and Muon are free."""
    width, inner = BIG.width, BIG.feed_forward
    sources = np.sum(examples.source_lengths + 1) / np.sum(examples.target_lengths + 1)
    encoder = BIG.encoder_layers * (4 * width + 2 * inner) * sources
    decoder = BIG.decoder_layers * (6 * width + 2 * inner + 2 * width * sources)
    return float(6 * width * (encoder + decoder + BIG.target_size))


def matmul_rate(size: int = 8192) -> float:
    """FLOP/s of a large bfloat16 matrix multiplication, in bursts too short for the card to throttle."""
    left, right = torch.randn(2, size, size, dtype=torch.bfloat16, device="cuda")

    def burst():
        for _ in range(10):
            left @ right
        torch.cuda.synchronize()

    return 20 * size**3 / min(seconds(burst, repeats=1) for _ in range(5))
