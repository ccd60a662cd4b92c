"""Runs one benchmark. Its last line is a JSON object of the figures."""

import argparse
import json
import statistics
from importlib import import_module

NAMES = (
    "data",
    "train",
    "decode",
    "metrics",
    "tune",
    "neural",
    "mrt",
    "pretrained",
    "orchestration",
    "report",
    "commands",
    "gpu",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, help="each figure is the median of so many runs")
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("options", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    runs = [import_module(f"benchmarks.{given.name}").main(given.options) for _ in range(given.repeats)]
    figures = {name: sorted(round(run[name], 3) for run in runs) for name in runs[0]}
    if given.repeats > 1:
        print(*(f"{name}: from {values[0]} to {values[-1]}" for name, values in figures.items()), sep="\n")
    print(json.dumps({name: statistics.median(values) for name, values in figures.items()}))
