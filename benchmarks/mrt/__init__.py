"""Minimum risk training: its speed against a plain version, or with `--study` what it gains."""

import argparse


def main(arguments: list[str]) -> dict[str, float]:
    from benchmarks.mrt import speed, study

    parser = argparse.ArgumentParser("python -m benchmarks mrt", description=__doc__)
    parser.add_argument("--study", nargs="+", choices=study.STUDIES, help="measure quality; this wants a GPU")
    parser.add_argument("--processes", type=int, default=1, help="runs of a study that go side by side")
    parser.add_argument("--seconds", type=float, default=20, help="how long each speed is measured")
    options = parser.parse_args(arguments)
    return study.report(options.study, options.processes) if options.study else speed.measure(options.seconds)
