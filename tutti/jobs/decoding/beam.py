"""Beam search's choice: the most probable extensions of each sentence's hypotheses."""

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.cpu.beam import offer
from tutti.jobs.decoding.cpu.linear import PanelLinear
from tutti.jobs.decoding.ensemble import Ensemble, Extensions, Rows
from tutti.jobs.decoding.reach import ranks


class Beam:
    """A hypothesis that ends keeps its place, so a sentence's beam narrows until `width` of them have ended."""

    def __init__(self, ensemble: Ensemble, sentences: int, width: int) -> None:
        self.ensemble, self.width = ensemble, width
        self.room = torch.full((sentences,), width, device=ensemble.device)

    def extend(self, states: list[Tensor], rows: Rows) -> Extensions:
        best = self._best(states, rows)
        self.room -= ((best.tokens == EOS) & (best.logprobs > -torch.inf)).sum(1)
        return best

    def _best(self, states: list[Tensor], rows: Rows) -> Extensions:
        each = min(self.width, self.ensemble.allowed.shape[1])
        proposals = self.ensemble.propose(states, rows.rules, lambda _, logprobs: logprobs.topk(each, sorted=False)[1])
        table = rows.logprobs.new_full((len(self.room), self.width, each), -torch.inf)
        table[rows.owners, ranks(rows.owners)] = rows.logprobs[:, None] + proposals.logprobs
        logprobs, cells = table.flatten(1).topk(self.width)
        firsts = torch.searchsorted(rows.owners, torch.arange(len(self.room), device=cells.device))
        filled = (torch.arange(self.width, device=cells.device) < self.room[:, None]) & (logprobs > -torch.inf)
        return proposals.take(rows, (firsts[:, None] + cells // each) * filled, cells % each, filled)


class FusedBeam(Beam):
    """The same choice on a CPU, made while the logits are in its cache."""

    def __init__(self, ensemble: Ensemble, sentences: int, width: int) -> None:
        super().__init__(ensemble, sentences, width)
        self.outputs = [member.output for member in ensemble.members if isinstance(member.output, PanelLinear)]
        self.mixture = np.array(ensemble.weights, np.float32), ensemble.geometric
        rows = ensemble.chunks(sentences * width)[0].stop
        self.logits = np.empty((len(self.outputs), rows, len(self.outputs[0].bias)), np.float32)

    def _best(self, states: list[Tensor], rows: Rows) -> Extensions:
        places = len(self.room), self.width
        members = np.zeros((*places, len(states)), np.float32)
        best = np.full(places, -np.inf, np.float32), np.zeros(places, np.int64), np.zeros(places, np.int64), members
        allowed, room, arrays = self.ensemble.allowed.numpy(), self.room.numpy(), [column.numpy() for column in rows]
        for chunk in self.ensemble.chunks(len(arrays[0])):
            for output, x, logits in zip(self.outputs, states, self.logits, strict=True):
                output.write(x[chunk], logits)
            offer(self.logits, chunk.start, self.mixture, tuple(array[chunk] for array in arrays), allowed, room, best)
        return Extensions(*map(torch.from_numpy, best))
