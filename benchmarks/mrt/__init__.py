"""The speed of minimum risk training, against a plain version."""

import argparse


def main(arguments: list[str]) -> dict[str, float]:
    from benchmarks.mrt.speed import measure

    parser = argparse.ArgumentParser("python -m benchmarks mrt", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="how long each speed is measured")
    return measure(parser.parse_args(arguments).seconds)
