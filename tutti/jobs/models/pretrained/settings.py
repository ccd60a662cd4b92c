"""How a pretrained model is asked for, and what its folder says of it."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from tutti.jobs.settings import Settings

SOURCE = "{source}"
"""In a prompt, where the source stands."""

Make = Literal["encoder-decoder", "decoder-only"]


class PretrainedSettings(Settings):
    """How the model is told what to translate."""

    direction: Literal["left-to-right", "target-to-source"] = "left-to-right"
    """Target-to-source translates the other way, as a channel model or for back-translation."""
    language_model: bool = False
    """For a decoder-only model: no prompt and no source. It then only scores the fluency of candidates."""
    prompt: str | None = None
    """The text around `{source}`, which may also hold `{source_language}` and `{target_language}`. Other braces are
    text. By default T5's task prefix, or for a decoder-only model a request to translate."""
    examples: Annotated[int, Field(ge=0, le=100)] = 0
    """For a decoder-only model: how many pairs of `train` come before the source, each in the prompt's form."""
    end: Annotated[str, Field(min_length=1)] | None = None
    """For a decoder-only model: the token that ends a translation. By default the one that ends the assistant's turn in
    the chat template, or without a template a line break."""
    tags: tuple[str, str] | None = None
    """For NLLB, M2M100, mBART, MADLAD and multilingual Marian: the model's own codes for the two of `data.languages`,
    such as `[eng_Latn, arz_Arab]`. By default the closest that it has."""

    @field_validator("prompt")
    @classmethod
    def _has_one_source(cls, prompt: str | None) -> str | None:
        if prompt is not None and prompt.count(SOURCE) != 1:
            raise ValueError(f"A prompt must hold {SOURCE} once, where the text to translate goes.")
        return prompt

    @model_validator(mode="after")
    def _a_language_model_has_no_task(self) -> Self:
        if self.language_model and (self.prompt or self.examples or self.direction != "left-to-right"):
            raise ValueError("A language model sees no source. Leave out prompt, examples and direction.")
        return self


class Task(Settings):
    """What planning makes of the settings, the languages and the model's configuration."""

    make: Make
    languages: tuple[str, str]
    """Those that the model reads and writes."""
    direction: Literal["left-to-right", "target-to-source"] = "left-to-right"
    prompt: str | None = SOURCE
    """None for a language model."""
    end: str | None = None
    source_tag: str | None = None
    """A token that the encoder reads before the source."""
    target_tag: str | None = None
    """A token that the decoder reads before the translation."""
    tags_last: bool = False
    """As in the first mBART: the source's tag follows its end, and the target's stands for the start token."""


class Card(Task):
    """`member.json`. A decoder-only model's `prompt` is here the whole of it, with the template and the examples."""

    origin: str
    """The model's name, and its commit if it came from the hub."""
    lora: int | None = None
    """The rank of its adapter."""
    source_length: int = 64
