"""Training and beam search with Transformer big on one GPU. docs/benchmarks.md says what each figure means."""

from benchmarks.gpu import search, training

PARTS = {"training": training.measure, "search": search.measure}


def main(arguments: list[str]) -> dict[str, float]:
    return {name: figure for part in arguments or PARTS for name, figure in PARTS[part]().items()}
