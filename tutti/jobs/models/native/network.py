"""What both architectures have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor, nn

from tutti.jobs.models.native.cache import Cache, Decode
from tutti.jobs.models.native.layers import Dropout, Linear
from tutti.jobs.models.native.prefixes import Memory, Prefixes
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.settings import Init, Shape


class Network(nn.Module, ABC):
    """The layers below the output layer."""

    cache_type: Callable[[Decode, Memory, int, int], Cache] = Cache
    """A device may give a frozen network another, which takes a faster step."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.dropout = shape, Dropout()
        self.target_embedding = nn.Embedding(shape.target_size, shape.width)
        self.source_embedding = nn.Embedding(shape.source_size, shape.width) if shape.source_size else None

    @abstractmethod
    def encode(self, source: Packed) -> Memory:
        """Each source sentence ends in EOS. A language model has no encoder."""

    @abstractmethod
    def decode(self, prefixes: Prefixes) -> Tensor:
        """[n, width], the state from which each prefix predicts its next token."""

    def output_layer(self) -> nn.Linear:
        """It is tied to the target embeddings, and has no bias."""
        layer = Linear(self.shape.width, self.shape.target_size, device="meta")
        layer.weight = self.target_embedding.weight
        return layer

    def initialise(self, init: Init) -> None:
        """All three ways give a matrix Glorot's variance, so that one learning rate suits them.

        Embeddings start small: as they are also the output layer, large ones would begin by predicting their input.
        """
        for name, weight in self.named_parameters():
            if "embedding" in name:
                nn.init.normal_(weight, std=self.shape.width**-0.5 / 3)
            elif weight.ndim == 1:
                continue
            elif init == "uniform":
                nn.init.xavier_uniform_(weight)
            elif init == "normal":
                nn.init.xavier_normal_(weight)
            else:
                nn.init.orthogonal_(weight, gain=(2 * max(weight.shape) / sum(weight.shape)) ** 0.5)
