"""The shape of a network, as the user asks for it and as it is built."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from tutti.jobs.settings import Settings

Auto = Literal["auto"]
Architecture = Literal["transformer", "rnnsearch"]
Direction = Literal["left-to-right", "right-to-left", "target-to-source"]
Init = Literal["uniform", "normal", "orthogonal"]
Preset = Literal["tiny", "small", "base", "big"]

CARD = "member.json"
PRESETS: dict[Preset, dict[str, int]] = {
    "tiny": {"layers": 4, "width": 128, "heads": 4, "feed_forward": 256},
    "small": {"layers": 6, "width": 256, "heads": 4, "feed_forward": 1024},
    "base": {"layers": 6, "width": 512, "heads": 8, "feed_forward": 2048},
    "big": {"layers": 6, "width": 1024, "heads": 16, "feed_forward": 4096},
}


class Shape(Settings):
    """All that is needed to build a network."""

    architecture: Architecture = "transformer"
    encoder_layers: int
    """Zero in a language model."""
    decoder_layers: int
    width: int
    heads: int
    feed_forward: int
    rotary: bool = False
    target_size: int
    source_size: int | None = None
    """None when the source shares the target's vocabulary, and so its embeddings."""

    @property
    def weights(self) -> int:
        """Those of the layers and of the output layer, by each of which a token is multiplied once."""
        width = self.width
        own, reading = 4 * width * width + 2 * width * self.feed_forward, 4 * width * width * bool(self.encoder_layers)
        layers = (self.encoder_layers + self.decoder_layers) * own + self.decoder_layers * reading
        return (56 * width * width if self.architecture == "rnnsearch" else layers) + width * self.target_size


class Card(Settings):
    """What `member.json` says of a member."""

    shape: Shape
    direction: Direction = "left-to-right"
    source_length: int
    """Tokens in a long training source: 99% of them had no more."""
    target_length: int
    """The same for the targets."""
    both_directions: bool = False


class ShapeSettings(Settings):
    """What translation models and language models have in common."""

    preset: Preset | Auto = "auto"
    """Gives every dimension that is not set. By default the corpus's size chooses it."""
    decoder_layers: PositiveInt | Auto = "auto"
    """Layers of the decoder."""
    width: PositiveInt | Auto = "auto"
    """Size of the embeddings and of each layer's output."""
    heads: PositiveInt | Auto = "auto"
    """Attention heads, which must divide the width."""
    feed_forward: PositiveInt | Auto = "auto"
    """Inner size of the feed-forward blocks. It follows the width in the preset's proportion."""
    rotary: bool | Auto = "auto"
    """Rotary positions in self-attention. By default it has them. Heads of an odd size cannot."""
    init: Init = "uniform"
    """How the weight matrices are drawn."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.heads == "auto":
            return self
        if self.width != "auto":
            widths = [self.width]
        else:
            widths = [preset["width"] for name, preset in PRESETS.items() if self.preset in (name, "auto")]
        for width in widths:
            if width % self.heads:
                nearest = max(1, round(width / self.heads)) * self.heads
                raise ValueError(f"{self.heads} heads do not divide a width of {width}. Try width: {nearest}.")
        return self

    def dimensions(self, fallback: Preset) -> dict[str, int]:
        """Every dimension as a number, with `layers` for an encoder whose depth is not set."""
        preset = PRESETS[fallback if self.preset == "auto" else self.preset]
        width = preset["width"] if self.width == "auto" else self.width
        wanted = max(1, width * preset["heads"] // preset["width"])
        derived = {
            "decoder_layers": preset["layers"],
            "heads": max(heads for heads in range(1, wanted + 1) if width % heads == 0),
            "feed_forward": width * preset["feed_forward"] // preset["width"],
        }
        given = {name: value for name in derived if (value := getattr(self, name)) != "auto"}
        return {"layers": preset["layers"], "width": width} | derived | given
