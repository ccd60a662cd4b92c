"""Beam search's choice: the most probable extensions of each sentence's hypotheses."""

from functools import partial

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from tutti.jobs.arrays import Indices
from tutti.jobs.decoding.ensemble import Ensemble, Extensions, Rows
from tutti.jobs.decoding.loops import NEVER_TWICE
from tutti.jobs.kernels.beam import offer
from tutti.jobs.kernels.simd import LANES
from tutti.jobs.models.packed import places_in_groups

MARGIN = 2.5
"""How far a log probability may fall behind before it is pruned."""
SHARE, LEAST_GROWING = 0.8, 8
"""Of the places of a narrowed beam."""


class Beam:
    """A hypothesis that ends keeps its place, so a sentence's beam narrows until `width` of them have ended."""

    def __init__(self, ensemble: Ensemble, sentences: int, width: int) -> None:
        self.ensemble, self.width, self.eos = ensemble, width, ensemble.eos
        self.sentences, self.places = (
            torch.arange(count, device=ensemble.device.place) for count in (sentences, width)
        )
        self.room = torch.full_like(self.sentences, width)

    def extend(self, states: list[Tensor], rows: Rows) -> Extensions:
        each = min(self.width, self.ensemble.allowed.shape[1])
        proposals = self.ensemble.propose(states, rows.rules, partial(self._pick, each))
        table = rows.logprobs.new_full((len(self.room), self.width, each), -torch.inf)
        table[rows.owners, places_in_groups(rows.owners)] = rows.logprobs[:, None] + proposals.logprobs
        logprobs, cells = table.flatten(1).topk(self.width)
        firsts = torch.searchsorted(rows.owners, self.sentences)
        filled = (self.places < self.room[:, None]) & (logprobs > -torch.inf)
        best = proposals.take(rows, (firsts[:, None] + cells // each) * filled, cells % each, filled)
        self.room -= ((best.tokens == self.eos) & filled).sum(1)
        return best

    def _pick(self, count: int, rows: slice, logprobs: Tensor) -> Tensor:
        return logprobs.topk(count, sorted=False)[1]


class UnloopedBeam(Beam):
    """No hypothesis repeats an n-gram. It is slow, and meant for the few sentences that need it."""

    def __init__(self, ensemble: Ensemble, sentences: int, width: int) -> None:
        super().__init__(ensemble, sentences, width)
        self.texts = np.empty((sentences, 0), np.int64)
        """[rows, tokens so far]"""

    def extend(self, states: list[Tensor], rows: Rows) -> Extensions:
        best = super().extend(states, rows)
        grows = (best.logprobs > -torch.inf) & (best.tokens != self.eos)
        parents, tokens = (column[grows].cpu().numpy() for column in (best.parents, best.tokens))
        self.texts = np.column_stack([self.texts[parents], tokens])
        return best

    def _pick(self, count: int, rows: slice, logprobs: Tensor) -> Tensor:
        if (texts := self.texts[rows]).shape[1] >= NEVER_TWICE:
            ngrams = sliding_window_view(texts, NEVER_TWICE, axis=1)
            row, start = np.nonzero((ngrams[:, :, :-1] == texts[:, None, 1 - NEVER_TWICE :]).all(axis=2))
            places = self.ensemble.device.upload(row * logprobs.shape[1] + ngrams[row, start, -1])
            logprobs.view(-1).index_fill_(0, places, -torch.inf)
        return super()._pick(count, rows, logprobs)


class FusedBeam(Beam):
    """The same choice on a CPU, made while the logits are in its cache.

    With `listed`, from `Member.shortlisted`, the distribution is over each sentence's own tokens alone.
    """

    def __init__(
        self, ensemble: Ensemble, sentences: int, width: int, listed: tuple[Indices, Indices] | None = None
    ) -> None:
        super().__init__(ensemble, sentences, width)
        self.outputs = ensemble.panels
        self.mixture, self.listed = (np.array(ensemble.weights, np.float32), ensemble.geometric), listed
        columns = (np.diff(listed[1]).max() // LANES + 2) * LANES if listed else self.outputs[0].columns
        self.logits = torch.empty(len(self.outputs), ensemble.chunks(sentences * width)[0].stop, columns).numpy()

    def extend(self, states: list[Tensor], rows: Rows) -> Extensions:
        places = self.room.shape[0], self.width
        members = np.zeros((*places, len(states)), np.float32)
        best = np.full(places, -np.inf, np.float32), np.zeros(places, np.int64), np.zeros(places, np.int64), members
        allowed, room, arrays = self.ensemble.allowed.numpy(), self.room.numpy(), [column.numpy() for column in rows]
        for chunk in self.ensemble.chunks(len(arrays[0])):
            some = tuple(array[chunk] for array in arrays)
            for output, x, logits in zip(self.outputs, states, self.logits, strict=True):
                if self.listed:
                    output.write_listed(x.numpy()[chunk], some[0], self.listed, logits)
                else:
                    output.write(x.numpy()[chunk], logits)
            offer(self.logits, chunk.start, some, self.listed, self.mixture, allowed, room, best)
        room -= ((best[2] == self.eos) & (best[0] > -np.inf)).sum(1)
        return Extensions(*map(torch.from_numpy, best))


class Pruned:
    """A beam that seeks only the best candidate, and so drops what is far behind (Freitag and Al-Onaizan 2017)."""

    def __init__(self, beam: Beam, length_penalty: float) -> None:
        self.beam, self.width, self.length_penalty, self.length = beam, beam.width, length_penalty, 0
        self.best_score = torch.full((len(beam.room), 1), -torch.inf, device=beam.room.device)

    def extend(self, states: list[Tensor], rows: Rows) -> Extensions:
        extensions = self.beam.extend(states, rows)
        self.length += 1
        logprobs, divisor = extensions.logprobs, self.length**self.length_penalty
        ended = extensions.tokens == self.beam.eos
        self.best_score = self.best_score.maximum(logprobs.where(ended, -torch.inf).amax(1, keepdim=True) / divisor)
        leader = logprobs.amax(1, keepdim=True).maximum(self.best_score * divisor)
        logprobs.masked_fill_(~ended & (logprobs < leader - MARGIN), -torch.inf)
        return extensions


class Narrowed:
    """A beam in which only the best share of the places may grow. Endings still fill them all, so lists stay full."""

    def __init__(self, beam: Beam) -> None:
        self.beam, self.width = beam, beam.width
        self.growing = min(beam.width, max(LEAST_GROWING, round(SHARE * beam.width)))

    def extend(self, states: list[Tensor], rows: Rows) -> Extensions:
        extensions = self.beam.extend(states, rows)
        logprobs, grows = extensions.logprobs, extensions.tokens != self.beam.eos
        bar = logprobs.where(grows, -torch.inf).topk(self.growing).values[:, -1:]
        logprobs.masked_fill_(grows & (logprobs < bar), -torch.inf)
        return extensions
