"""The loop that grows hypotheses token by token, for beam search and for sampling.

Only hypotheses that are still growing are computed. Every tensor stays on its device until the batch is done; the host
learns no more than how many there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.arrays import Floats, IdLists, Indices
from tutti.jobs.decoding.ensemble import FIRST, FREE, LAST, Ensemble, Extensions, Rows


class Strategy(Protocol):
    width: int

    def extend(self, states: list[Tensor], rows: Rows) -> Extensions:
        """Given each member's states [n, width]. What neither ends nor is empty becomes the next rows, in order."""


@dataclass
class Hypotheses:
    """Those that have ended, in no order."""

    owners: Indices
    tokens: list[list[int]]
    logprobs: Floats
    members: Floats
    """[hypotheses, members], each member's own log probability."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self], members: int) -> Self:
        return cls(
            np.concatenate([np.empty(0, np.int64), *(part.owners for part in parts)]),
            [tokens for part in parts for tokens in part.tokens],
            np.concatenate([np.empty(0), *(part.logprobs for part in parts)]),
            np.concatenate([np.empty((0, members)), *(part.members for part in parts)]),
        )


def search(ensemble: Ensemble, sources: Sequence[IdLists], limits: Indices, strategy: Strategy) -> Hypotheses:
    """`sources` is the batch as each member reads it, and `limits` the most tokens that a candidate may have."""
    pairs, device, eos = zip(ensemble.members, sources, strict=True), ensemble.device, ensemble.eos
    decodings = [member.start(own, strategy.width, int(limits.max()) + 1) for member, own in pairs]
    last, shortest = device.upload(limits), limits.min()
    owners = parents = torch.arange(len(limits), device=device.place)
    tokens, logprobs = None, torch.zeros(len(limits), device=device.place)
    trail: list[tuple[Extensions, Tensor]] = []
    for position in count():
        rules = torch.full_like(owners, FREE if position else FIRST)
        if position == 1:
            rules = ensemble.rule_after_first[tokens]
        if position >= shortest:
            rules.masked_fill_(last[owners] == position, LAST)
        states = [decoding.step(tokens, parents, owners) for decoding in decodings]
        extensions = strategy.extend(states, Rows(owners, logprobs, rules))
        places = ((extensions.logprobs > -torch.inf) & (extensions.tokens != eos)).view(-1).nonzero().view(-1)
        trail.append((extensions, places))
        if not places.shape[0]:
            break
        logprobs, parents, tokens = (column.take(places) for column in extensions[:3])
        owners = places // strategy.width
    return _trace(trail, strategy.width, eos)


def _trace(trail: list[tuple[Extensions, Tensor]], width: int, eos: int) -> Hypotheses:
    """Follow each ending back through its parents. Each step gave its extensions, and the places that became rows."""
    columns = zip(*(extensions for extensions, _ in trail), strict=True)
    logprobs, parents, tokens, members = (torch.stack(column).flatten(1, 2).cpu().numpy() for column in columns)
    rows = torch.cat([places for _, places in trail]).cpu().numpy()
    starts = np.cumsum([0, *(len(places) for _, places in trail)])
    lengths, ends = np.nonzero((tokens == eos) & (logprobs > -np.inf))

    text = np.zeros((len(ends), len(trail)), np.int64)
    places, totals = ends.copy(), members[lengths, ends].astype(np.float64)
    for position in reversed(range(len(trail) - 1)):
        longer = slice(np.searchsorted(lengths, position, side="right"), None)
        places[longer] = rows[starts[position] + parents[position + 1, places[longer]]]
        text[longer, position] = tokens[position, places[longer]]
        totals[longer] += members[position, places[longer]]
    found = [row[:length].tolist() for row, length in zip(text, lengths.tolist(), strict=True)]
    return Hypotheses(ends // width, found, logprobs[lengths, ends].astype(np.float64), totals)
