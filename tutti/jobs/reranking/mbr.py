"""How much each candidate's opinion counts in minimum Bayes risk, chosen on dev.

With p(y | x) as the model gives it, short candidates outweigh all others and MBR falls below the beam's own choice.
"""

from tutti.jobs.errors import InputError
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.settings import MbrSettings, Weighting

WEIGHTINGS: dict[Weighting, tuple[tuple[str, ...], tuple[float, ...]]] = {
    "rank": (("rank",), (2, 4, 1, 0.5, 0.1)),
    "per-token": (("per_token",), (0.1, 0.2, 0.5, 1, 0.05, 0.02)),
    "logprob": (("logprob", "score"), (2, 5, 10, 1)),
    "uniform": ((), (1,)),
}
"""The columns that each may rest on, and the temperatures that `auto` tries. Without a dev set, the first is taken."""


def weightings(settings: MbrSettings, lists: NBest) -> dict[tuple[Weighting, float], dict[str, float]]:
    """For each weighting and temperature that the settings and the `prepared` lists allow, the weights of columns."""
    found = {}
    for weighting, (columns, temperatures) in WEIGHTINGS.items():
        present = [name for name in columns if name in lists.features][:1]
        if settings.weighting in ("auto", weighting) and (present or not columns):
            for temperature in temperatures if settings.temperature == "auto" else [settings.temperature]:
                found[weighting, temperature] = dict.fromkeys(present, 1 / temperature)
    if not found:
        raise InputError(f"These candidates lack the scores for weighting '{settings.weighting}'. Use rank or uniform.")
    return found
