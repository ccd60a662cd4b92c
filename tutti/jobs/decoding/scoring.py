"""Forced scoring: the log probability of given candidates, with each source and each distinct prefix computed once."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tutti.jobs.arrays import Floats, IdLists, Indices
from tutti.jobs.decoding.batching import batch_budget, chunks, map_batches
from tutti.jobs.decoding.cpu.normaliser import log_normalisers
from tutti.jobs.decoding.inference import Frozen
from tutti.jobs.decoding.tree import Tree
from tutti.jobs.models.member import Member
from tutti.jobs.models.network import Network
from tutti.jobs.models.packed import Packed, upload
from tutti.jobs.nbest import NBest


def log_probabilities(
    network: Network,
    sources: IdLists,
    lists: Sequence[IdLists],
    output: Callable[[Tensor], Tensor] | None = None,
    temperature: float = 1,
    limits: Indices | None = None,
) -> Tensor:
    """[candidates], log P(candidate, EOS | source) for each source's list in turn, with gradients if they are on.

    Sources end in EOS, and a language model ignores them. Candidates have neither BOS nor EOS. One that is as long
    as its list's limit had no choice but to end, so its EOS does not count.
    """
    device, output = network.device, output or partial(F.linear, weight=network.output_weight)
    memory = network.encode(Packed.of(sources, device)) if network.shape.encoder_layers else None
    tree = Tree(lists, memory, device, limits)
    states = network.decode(tree, memory) / temperature
    nodes, tokens, candidates = upload(np.stack([tree.edge_nodes, tree.edge_tokens, tree.edge_candidates]), device)
    totals = torch.zeros(sum(map(len, lists)), device=device)
    if states.is_cpu and states.requires_grad:
        weight = network.output_weight
        logits = (states.index_select(0, nodes) * weight.index_select(0, tokens)).sum(1)
        return totals.index_add(0, candidates, logits - log_normalisers(states, weight).index_select(0, nodes))
    parts, terms = chunks(len(states), network.shape.target_size, device), []
    for rows, part in zip(parts, states.split([rows.stop - rows.start for rows in parts]), strict=True):
        edges = slice(*np.searchsorted(tree.edge_nodes, [rows.start, rows.stop]))
        terms.append(output(part).log_softmax(1, dtype=torch.float32)[nodes[edges] - rows.start, tokens[edges]])
    return totals.index_add(0, candidates, torch.cat(terms))


class Scorer:
    """A member or a neural LM as a feature."""

    def __init__(self, member: Member, fast: bool = False) -> None:
        self.member, self.frozen = member, Frozen(member.network, fast)
        self.budget = batch_budget([self.frozen])

    def __call__(self, lists: NBest) -> dict[str, Floats]:
        """A target-to-source member gives the probability of the source, and `per_token` counts the source's tokens."""
        member = self.member
        if member.card.direction == "target-to-source":
            sources = member.target_ids(lists.sources)
            given, scored = member.source_ids(lists.texts), [[sources[owner]] for owner in lists.owners.tolist()]
        else:
            texts = member.target_ids(lists.texts)
            given = member.source_ids(lists.sources)
            scored = [texts[start:end] for start, end in pairwise(lists.offsets.tolist())]
        logprobs = self.score(given, scored)
        return {"logprob": logprobs, "per_token": logprobs / [len(ids) + 1 for each in scored for ids in each]}

    def score(self, sources: IdLists, lists: Sequence[IdLists]) -> Floats:
        """`log_probabilities` in batches. A list that outgrows the budget is scored in several pieces."""
        pieces, sizes = [], []
        for source, candidates in zip(sources, lists, strict=True):
            longest = max(map(len, candidates), default=0) + 1
            most = max(1, self.budget // longest)
            for start in range(0, len(candidates), most):
                pieces.append((source, candidates[start : start + most]))
                sizes.append(len(source) + longest * len(pieces[-1][1]))
        starts = np.cumsum([0, *(len(candidates) for _, candidates in pieces)])
        logprobs = np.empty(starts[-1])

        def run(batch: list[int]) -> None:
            given, scored = zip(*(pieces[index] for index in batch), strict=True)
            rows = [row for index in batch for row in range(starts[index], starts[index + 1])]
            logprobs[rows] = log_probabilities(self.frozen.network, given, scored, self.frozen.output).cpu().numpy()

        map_batches(run, sizes, self.budget, self.frozen)
        return logprobs


@lru_cache(maxsize=1)
def load_scorer(member: Path, fast: bool) -> Scorer:
    """A worker keeps the model of its last shard."""
    return Scorer(Member.load(member), fast)
