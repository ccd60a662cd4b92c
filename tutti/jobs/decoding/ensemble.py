"""The distribution of the next token under one member or several, and the rules on which token may come."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from tutti.jobs.decoding.settings import Combine
from tutti.jobs.models.devices.cpu.panels import PanelLinear
from tutti.jobs.models.member import Member

FREE, FIRST, AFTER_BLANK, LAST = range(4)
"""The rules. A candidate cannot end before it has more than white space, and must end at its limit."""


class Rows(NamedTuple):
    """The `n` hypotheses that are still growing."""

    owners: Tensor
    """[n], their sentences, sorted."""
    logprobs: Tensor
    """[n]"""
    rules: Tensor
    """[n]"""


class Proposals(NamedTuple):
    """`k` tokens for each of `n` rows."""

    tokens: Tensor
    """[n, k]"""
    logprobs: Tensor
    """[n, k], of the token alone."""
    members: Tensor
    """[n, k, members], the same under each member."""

    def take(self, rows: Rows, parents: Tensor, columns: Tensor, filled: Tensor) -> "Extensions":
        """The proposals at the indices [sentences, width], in the places that are `filled`."""
        tokens, logprobs, members = (values[parents, columns] for values in self)
        return Extensions((rows.logprobs[parents] + logprobs).where(filled, -torch.inf), parents, tokens, members)


class Extensions(NamedTuple):
    """What takes each of the `width` places of each sentence in the next step."""

    logprobs: Tensor
    """[sentences, width], of the whole hypothesis; -inf in an empty place."""
    parents: Tensor
    """[sentences, width], the rows that they extend."""
    tokens: Tensor
    """[sentences, width]"""
    members: Tensor
    """[sentences, width, members], of the last token alone."""


class Ensemble:
    def __init__(self, members: Sequence[Member], weights: Sequence[float], combine: Combine) -> None:
        """The members are frozen, and share their target tokeniser."""
        self.members, self.device, target = members, members[0].device, members[0].target
        self.eos = eos = target.eos
        self.weights = [weight / sum(weights) for weight in weights]
        self.geometric = combine == "log-probabilities"
        allowed = torch.ones(4, target.size, dtype=torch.bool)
        allowed[:, target.forbidden] = False
        allowed[FIRST, eos] = allowed[AFTER_BLANK, [eos, *target.blank]] = allowed[LAST] = False
        allowed[LAST, eos] = True
        self.allowed = allowed.to(self.device.place)
        self.rule_after_first = torch.where(self.allowed[AFTER_BLANK], FREE, AFTER_BLANK)
        panels = [member.output for member in members if isinstance(member.output, PanelLinear)]
        self.panels = panels if len(panels) == len(members) else []
        """The output layers, if all are of the kind that the fused choices of tokens can read."""

    def chunks(self, rows: int) -> list[slice]:
        return self.device.chunks(rows, self.allowed.shape[1] * len(self.members))

    def propose(self, states: list[Tensor], rules: Tensor, pick: Callable[[slice, Tensor], Tensor]) -> Proposals:
        """The tokens that `pick` takes from the log probabilities [rows, vocabulary] of each chunk of rows."""
        parts = []
        for rows in self.chunks(len(rules)):
            logits = (member.output(x[rows]) for member, x in zip(self.members, states, strict=True))
            each = [own.log_softmax(1, dtype=torch.float32) for own in logits]
            logprobs = self._mean(each).where(self.allowed.index_select(0, rules[rows]), -torch.inf)
            tokens = pick(rows, logprobs)
            parts.append((tokens, logprobs.gather(1, tokens), torch.stack([own.gather(1, tokens) for own in each], 2)))
        return Proposals(*(parts[0] if len(parts) == 1 else map(torch.cat, zip(*parts, strict=True))))

    def _mean(self, each: list[Tensor]) -> Tensor:
        if len(each) == 1:
            return each[0]
        pairs = zip(each, self.weights, strict=True)
        if self.geometric:
            return reduce(torch.add, (logprobs * weight for logprobs, weight in pairs))
        return reduce(torch.logaddexp, (logprobs + math.log(weight) for logprobs, weight in pairs))
