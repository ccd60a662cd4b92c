"""Training speed beside Sockeye, eole and Marian. docs/training.md says what each part measures."""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch

from benchmarks.harness import seconds
from benchmarks.members import SHAPE, corpus
from benchmarks.trainers.engines import ENGINES, Case
from benchmarks.trainers.measure import Timing, quality, speed
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.kernels.matmul import left_factor, multiply, right_factor
from tutti.jobs.models.settings import PRESETS

TARGET_BLEU = 30
OUR_UPDATES, GROWTH = 570, 1.1
ROTARY = {"model.embeddings.position_encoding_type": "Rotary", "model.rope_config": {"rotary_theta": 1000}}
RECIPES = {
    "tutti": {"batch_tokens": 1000},
    "sockeye": {
        "batch_tokens": 1000,
        "learning_rate": 5e-3,
        "warmup": 300,
        "extra": {"gradient-clipping-type": "norm"},
    },
    "eole": {"batch_tokens": 1200, "learning_rate": 3e-3, "warmup": 200, "extra": ROTARY},
    # Marian has no schedule that ends at zero, so a running average of the weights does that work.
    "marian": {"batch_tokens": 1000, "learning_rate": 3e-3, "warmup": 300, "extra": {"exponential-smoothing": 0.02}},
}


def main(arguments: list[str]) -> dict[str, float]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks train", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["throughput", "base", "quality"])
    parser.add_argument("--peers", nargs="+", choices=list(ENGINES)[1:], default=list(ENGINES)[1:])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=8, help="how long each speed is measured")
    parser.add_argument("--allowance", type=float, default=5, help="a peer's first budget, in units of our time")
    options = parser.parse_args(arguments)
    return {name: figure for part in options.parts for name, figure in PARTS[part](options).items()}


def shape_of(preset: str) -> dict[str, int]:
    sizes = dict(PRESETS[preset])
    return dict.fromkeys(("encoder_layers", "decoder_layers"), sizes.pop("layers")) | sizes


def show(title: str, timing: Timing) -> Timing:
    bleu = "" if timing.bleu is None else f", dev BLEU {timing.bleu:.1f}"
    print(
        f"{title:32}{timing.rate:9,.0f} target tokens/s  ({timing.updates} updates of "
        f"{timing.tokens // timing.updates:,} in {timing.seconds:.1f} s{bleu})",
        flush=True,
    )
    return timing


def race(title: str, case: Case, options: argparse.Namespace, warm: int = 3) -> tuple[dict[str, float], float]:
    """Our target tokens a second by the figure's suffix, and the fastest peer's.

    The plain figure is with our defaults. Its twin does the peers' own arithmetic: Adam, no rotary positions, and
    on a CPU float32.
    """

    def rate(name: str, **extra: object) -> float:
        timing = speed(name, replace(case, extra=extra), options.seconds, warm)
        return show(f"{title}, {name}{' like them' if extra else ''}", timing).rate

    ours = {
        "": rate("tutti"),
        "_like_for_like": rate("tutti", optimizer="adam", mixed_precision=case.gpu, rotary=False),
    }
    return ours, max(rate(name) for name in options.peers if not (case.gpu and name == "marian"))


def scaled(name: str, rates: dict[str, float], factor: float) -> dict[str, float]:
    return {name + suffix: rate * factor for suffix, rate in rates.items()}


def throughput(options: argparse.Namespace, text: str = "multi30k", figure: str = "throughput") -> dict[str, float]:
    ours, theirs = race(text, Case(corpus(text, 8000), shape_of("tiny"), 2000, threads=options.threads), options)
    return scaled(figure, ours, 1 / theirs)


def elsewhere(options: argparse.Namespace) -> dict[str, float]:
    """The same on text that nothing was tuned for."""
    return throughput(options, "tatoeba", "tatoeba") | throughput(options, "paragraphs", "paragraphs")


def base(options: argparse.Namespace) -> dict[str, float]:
    case = Case(corpus("multi30k", 8000), shape_of("base"), 4000, threads=options.threads)
    limit = cpu_rate(options.threads)
    ours, theirs = race("base", case, options, warm=1)
    return scaled("base_share", ours, useful_flops(case) / limit) | scaled("base_throughput", ours, 1 / theirs)


def gpu(options: argparse.Namespace) -> dict[str, float]:
    """Marian is set up for a CPU alone, so it sits this out."""
    case = Case(corpus("multi30k", 32000), shape_of("big"), 25000, learning_rate=1e-4, gpu=True)
    limit = gpu_rate()
    ours, theirs = race("big", case, options, warm=25)
    return scaled("gpu_share", ours, useful_flops(case) / limit) | scaled("gpu_throughput", ours, 1 / theirs)


def time_to_quality(options: argparse.Namespace) -> dict[str, float]:
    """On one core each. A schedule must know its end, so each budget is a run of its own."""
    cases = {name: Case(corpus("multi30k"), SHAPE, dropout=0.0, **recipe) for name, recipe in RECIPES.items()}

    def run(name: str, updates: float) -> Timing:
        return show(f"to {TARGET_BLEU} BLEU, {name}", quality(name, replace(cases[name], updates=round(updates))))

    def too_short(name: str) -> float:
        """The seconds of a run that misses the target."""
        pace = speed(name, cases[name], options.seconds)
        updates = options.allowance * ours.seconds * pace.updates / pace.seconds
        while (timing := run(name, updates)).bleu >= TARGET_BLEU:
            updates /= GROWTH**2
        return timing.seconds

    attempts = (run("tutti", OUR_UPDATES * GROWTH**attempt) for attempt in range(5))
    ours = next(timing for timing in attempts if timing.bleu >= TARGET_BLEU)
    with ThreadPoolExecutor(options.threads) as pool:
        least = min(pool.map(too_short, options.peers))
    print(f"No peer reached {TARGET_BLEU} BLEU in {least:.0f} s, so the ratio is a lower bound, for these recipes.")
    return {"time_to_quality": least / ours.seconds}


def useful_flops(case: Case) -> float:
    """For each target token, forwards and backwards: the products with weights, without padding or optimiser."""
    tokens, width, inner = Tokens.load(case.corpus / "tokens"), case.shape["width"], case.shape["feed_forward"]
    sources = (tokens.source.lengths + 1).sum() / (tokens.target.lengths + 1).sum()
    encoder = case.shape["encoder_layers"] * (4 * width + 2 * inner) * sources
    decoder = case.shape["decoder_layers"] * (6 * width + 2 * inner + 2 * width * sources)
    return float(6 * width * (encoder + decoder + Vocabulary.load(case.corpus / "vocabulary").target.size))


def cpu_rate(threads: int, size: int = 2048) -> float:
    """Float32 FLOP/s, by BLAS or by our own kernel. On some processors BLAS reaches only half of what they can do."""
    torch.set_num_threads(threads)
    left, right, out = torch.randn(3, size, size)
    panels, bias = right_factor(right.numpy(), None), torch.zeros(1, size).numpy()

    def share(rows: torch.Tensor, into: torch.Tensor) -> None:
        multiply(left_factor(rows.numpy(), None), panels, bias, into.numpy())

    with ThreadPoolExecutor(threads) as pool:
        ours = matrix_rate("our kernel", size, lambda: list(pool.map(share, left.chunk(threads), out.chunk(threads))))
    return max(ours, matrix_rate("BLAS", size, lambda: torch.mm(left, right, out=out)))


def gpu_rate(size: int = 8192) -> float:
    left, right = torch.randn(2, size, size, dtype=torch.bfloat16, device="cuda")
    return matrix_rate("bfloat16", size, lambda: (left @ right)[0, 0].item())


def matrix_rate(name: str, size: int, product: Callable[[], object]) -> float:
    """FLOP/s of a square product: the best of fifteen."""
    rate = 2 * size**3 / min(seconds(product, repeats=1) for _ in range(15))
    print(f"{f'matrix products, {name}':32}{rate / 1e9:9,.0f} GFLOP/s")
    return rate


PARTS = {"throughput": throughput, "base": base, "quality": time_to_quality, "elsewhere": elsewhere, "gpu": gpu}
