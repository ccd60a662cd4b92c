"""Sampling's choice: ancestral, top-k (Fan et al. 2018) and epsilon (Hewitt et al. 2022)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.decoding.ensemble import Ensemble, Extensions, Proposals, Rows
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.kernels.sampling import draw
from tutti.jobs.kernels.simd import LANES
from tutti.jobs.models.devices.cpu.panels import PanelLinear


class Sampler:
    """`width` independent samples of each sentence. Those that agree so far share one row of the decoder."""

    def __init__(
        self, ensemble: Ensemble, sources: Sequence[Sequence[int]], width: int, steps: int, settings: DecodeSettings
    ) -> None:
        self.ensemble, self.width, self.settings = ensemble, width, settings
        # A generator for each sentence, so that its samples do not depend on its batch.
        generators = (np.random.default_rng([settings.seed, *ids, ensemble.eos]) for ids in sources)
        draws = [rng.random((steps, width), np.float32) for rng in generators]
        self.draws = iter(ensemble.device.upload(1 - np.stack(draws, axis=1)))
        self.parents = torch.arange(len(sources), device=ensemble.device.place)[:, None].expand(-1, width)
        self.running = torch.ones_like(self.parents, dtype=torch.bool)

    def extend(self, states: list[Tensor], rows: Rows) -> Extensions:
        draws = next(self.draws).index_select(0, rows.owners)
        proposals = self._propose(states, rows.rules, draws)

        # Sorted, equal samples stand together. The first of them becomes a row, which the others then follow.
        tokens = proposals.tokens.gather(0, self.parents)
        keys = (self.parents * self.ensemble.allowed.shape[1] + tokens).where(self.running, -1)
        keys, samples = keys.sort(dim=1, stable=True)
        leads = keys != torch.nn.functional.pad(keys, (1, -1), value=-1)
        extensions = proposals.take(rows, self.parents.gather(1, samples), samples, leads)
        possible = proposals.logprobs[extensions.parents, samples] > -torch.inf
        self.running = (keys >= 0) & possible & (extensions.tokens != self.ensemble.eos)
        self.parents = ((leads & self.running).flatten().cumsum(0).view_as(leads) - 1) * self.running
        return extensions

    def _propose(self, states: list[Tensor], rules: Tensor, draws: Tensor) -> Proposals:
        if len(self.ensemble.panels) == 1 and not self.settings.top_k:
            return self._propose_fused(self.ensemble.panels[0], states[0], rules, draws)
        return self.ensemble.propose(states, rules, lambda chunk, each: self._pick(each, draws[chunk]))

    def _propose_fused(self, output: PanelLinear, states: Tensor, rules: Tensor, draws: Tensor) -> Proposals:
        """The same choice for one member on a CPU, which is most of minimum risk training's search."""
        chunks, shaping = self.ensemble.chunks(len(states)), (float(self.settings.temperature), self.settings.epsilon)
        logits = np.empty((chunks[0].stop, output.columns), np.float32)
        tokens, logprobs = np.empty(draws.shape, np.int64), np.empty(draws.shape, np.float32)
        for rows in chunks:
            output.write(states.numpy()[rows], logits)
            draw(logits, self._masks, rules[rows].numpy(), draws[rows].numpy(), shaping, tokens[rows], logprobs[rows])
        return Proposals(*map(torch.from_numpy, (tokens, logprobs, logprobs[..., None])))

    @cached_property
    def _masks(self) -> np.ndarray:
        allowed = self.ensemble.allowed.numpy()
        return np.where(np.pad(allowed, [(0, 0), (0, -allowed.shape[1] % LANES)]), 0, -np.inf).astype(np.float32)

    def _pick(self, logprobs: Tensor, draws: Tensor) -> Tensor:
        """For each row of [n, vocabulary], the tokens at the quantiles `draws` [n, width] of its distribution."""
        settings = self.settings
        probabilities = (logprobs if settings.temperature == 1 else logprobs / settings.temperature).softmax(1)
        if settings.top_k or settings.epsilon:
            top = probabilities.topk(min(settings.top_k or 1, logprobs.shape[1])).values
            floor = top[:, :1].clamp(max=settings.epsilon)  # The most probable token always stays.
            probabilities *= probabilities >= (floor.maximum(top[:, -1:]) if settings.top_k else floor)
        cumulative = probabilities.cumsum_(1)
        return torch.searchsorted(cumulative, draws * cumulative[:, -1:]).clamp_(max=logprobs.shape[1] - 1)
