"""All that the rest of the code asks of the hardware, answered in plain PyTorch.

The classes in `devices` give the same answers faster, and their tests compare them with this one.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from tutti.jobs.arrays import Indices


def swap_layers(network: nn.Module, faster: Mapping[type[nn.Module], type[nn.Module]]) -> None:
    """Each layer of exactly one of these classes becomes its subclass, and keeps its parameters."""
    for layer in network.modules():
        layer.__class__ = faster.get(type(layer), type(layer))


class Device:
    place = torch.device("cpu")
    backend = "gloo"
    """Of torch.distributed."""
    threads = 1
    """How many tasks, such as the parts of a batch, run at once."""
    pass_tokens, candidate_tokens = 2048, 8192
    """The most tokens in one backward pass: of references, and of MRT's candidates."""
    stacked_weights = 1 << 17
    """The most weights that Muon orthogonalises together."""
    logits_at_once = 1 << 20
    rough_dtype = torch.float32
    """For arithmetic that needs few digits. Where it is float16, mixed precision scales the loss."""

    def describe(self) -> dict[str, Any]:
        """For a report on the machine: what it is, and how it will compute."""
        return {"device": "CPU", "precision": "float32", "attention": "padded"}

    def search_tokens(self, cache_width: int) -> int:
        """The target tokens in a batch of a search, if each takes `cache_width` numbers of the KV cache."""
        return min(1 << 15, (1 << 26) // cache_width)

    def chunks(self, rows: int, logits_a_row: int) -> list[slice]:
        """Rows to take through the output layer together, so that their logits fit a CPU's cache or a GPU's memory."""
        size = max(96, self.logits_at_once // logits_a_row)
        return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]

    def upload(self, array: NDArray[Any]) -> Tensor:
        """Without waiting for the work that is queued on the device."""
        return torch.from_numpy(array)

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """Room for a KV cache."""
        return torch.empty(shape, dtype=dtype, device=self.place)

    def adopt(self, network: nn.Module) -> None:
        """Move a network here, and give it faster layers. Its parameters keep their names."""
        network.to(self.place)

    def compile(self, network: nn.Module) -> str | None:
        """Use compiled code in training mode, where the device gains by it. If it would and cannot, say why."""
        return None

    def stop_compiling(self, network: nn.Module, error: Exception) -> bool:
        """If the error is the compiler's, undo `compile` and return true."""
        return False

    def freeze(self, network: nn.Module, output: nn.Module, fast: bool, half: bool) -> tuple[nn.Module, nn.Module]:
        """Copies for inference, in which linear layers hold their weights as they are now."""
        # What `deepcopy` finds in its memo, it takes from there: the same parameters, and other linear layers.
        memo: dict[int, Any] = {id(weight): weight for each in (network, output) for weight in each.parameters()}
        for layer in {*network.modules(), *output.modules()}:
            if isinstance(layer, nn.Linear):
                memo[id(layer)] = self._frozen_linear(layer, fast, half, gives_logits=layer in output.modules())
        return deepcopy(network, memo).eval(), deepcopy(output, memo).eval()

    def _frozen_linear(self, layer: nn.Linear, fast: bool, half: bool, gives_logits: bool) -> nn.Module:
        return layer

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)

    def training(self, mixed_precision: bool, rng: np.random.Generator) -> AbstractContextManager[object]:
        """For a forward pass in this thread. Where threads share torch's generator, dropout draws from `rng`."""
        return nullcontext()

    def inference(self, half: bool) -> AbstractContextManager[object]:
        """For a frozen network in this thread."""
        return torch.inference_mode()

    def multiplies_integers(self) -> bool:
        """Whether this thread's forward pass does."""
        return False

    def multiply_stacks(
        self, left: Tensor, right: Tensor, start: Tensor | None, beta: float, alpha: float, mixed_precision: bool
    ) -> Tensor:
        """`beta * start + alpha * left @ right` for stacks of matrices, or without a start `left @ right`."""
        return left @ right if start is None else torch.baddbmm(start, left, right, beta=beta, alpha=alpha)

    def logits(self, states: Tensor, output: nn.Module) -> Tensor:
        """In float32."""
        logits: Tensor = output(states)
        return logits.float()

    def cross_entropy(
        self, states: Tensor, output: nn.Module, labels: Tensor, smoothing: float, consistency: float = 0
    ) -> tuple[Tensor, Tensor]:
        """The summed loss of the logits `output(states)`, with label smoothing and without.

        With `consistency`, the rows are in pairs. Each also learns the other's distribution, with that weight, which
        shows in the gradient alone.
        """
        logits = self.logits(states, output)
        plain = F.cross_entropy(logits.detach(), labels, reduction="sum")
        loss = F.cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing)
        if consistency:
            others = logits.detach().softmax(1).unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
            pull = F.cross_entropy(logits, others, reduction="sum")
            loss = loss + consistency * (pull - pull.detach())
        return loss, plain

    def log_probabilities(
        self, states: Tensor, output: nn.Module, size: int, rows: Indices, tokens: Indices, temperature: float
    ) -> Tensor:
        """Of each of `tokens` after its row of `states`, among `size` tokens. The `rows` are sorted."""
        chunks, terms = self.chunks(len(states), size), []
        places, wanted = self.upload(np.stack([rows, tokens]))
        for chunk, part in zip(chunks, states.split([each.stop - each.start for each in chunks]), strict=True):
            own, logits = slice(*np.searchsorted(rows, [chunk.start, chunk.stop])), self.logits(part, output)
            logprobs = (logits if temperature == 1 else logits / temperature).log_softmax(1)
            terms.append(logprobs[places[own] - chunk.start, wanted[own]])
        return torch.cat(terms)
