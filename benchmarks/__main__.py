"""Runs one benchmark. Its last line is a JSON object of the figures."""

import json
import sys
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
    if len(sys.argv) < 2 or sys.argv[1] not in NAMES:
        sys.exit(f"Usage: python -m benchmarks {{{','.join(NAMES)}}} [OPTION...]")
    figures = import_module(f"benchmarks.{sys.argv[1]}").main(sys.argv[2:])
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))
