"""Neural metrics: whether they equal their reference tools, how fast they are, and what they gain.

Name the parts to run, or none for all. Everything has one thread, and times are CPU seconds.
"""

import torch

from benchmarks.neural import gains, speed

PARTS = {
    "equal": speed.equal,
    "score": speed.score,
    "mbrs": speed.mbrs,
    "comet-mbr": speed.comet_mbr,
    "large-comet": speed.large_comet,
    "large-cosine": speed.large_cosine,
    "feature": gains.feature,
    "filter": gains.mismatches,
}


def main(arguments: list[str]) -> dict[str, float]:
    torch.set_num_threads(1)
    return {name: value for part in arguments or PARTS for name, value in PARTS[part]().items()}
