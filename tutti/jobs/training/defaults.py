"""What `auto` means: the settings that follow from the sizes of the corpus and of the model."""

import math
from typing import Literal

from tutti.jobs.models.settings import Preset, Shape
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.training.settings import KEPT_BYTES, WINDOWS, LanguageModelSettings, TrainSettings

PRESET_TOKENS: dict[Preset, float] = {"tiny": 0, "small": 2e6, "base": 2e7, "big": 2e8}
"""The target tokens that a corpus needs for each preset."""
COMPILE_FLOPS = 1e17
"""About five minutes of a large GPU."""


def given[T](value: T | Literal["auto"], default: T) -> T:
    return default if value == "auto" else value


def choose_shape(settings: LanguageModelSettings, tokens: int, source_size: int | None, target_size: int) -> Shape:
    preset = [name for name, least in PRESET_TOKENS.items() if tokens >= least][-1]
    dimensions = settings.dimensions(preset)
    layers = dimensions.pop("layers")
    sizes = {"source_size": source_size, "target_size": target_size}
    if not isinstance(settings, TrainSettings):
        return Shape.model_validate(dimensions | sizes | {"encoder_layers": 0, "source_size": None})
    dimensions["encoder_layers"] = given(settings.encoder_layers, layers)
    if settings.architecture == "rnnsearch":
        dimensions |= {"encoder_layers": 1, "decoder_layers": 1, "heads": 1, "feed_forward": 0}
    return Shape.model_validate(dimensions | sizes | {"architecture": settings.architecture})


def choose_epochs(settings: LanguageModelSettings, tokens: int, continues: bool) -> float:
    usual = 20 * (tokens / 450_000) ** -0.15
    return given(settings.epochs, usual / 4 if continues else usual)


def choose_batch_tokens(settings: LanguageModelSettings, training_tokens: float) -> int:
    """The batch beyond which more tokens stop helping grows as the root of the run's length."""
    return given(settings.batch_tokens, round(min(max(0.8 * math.sqrt(training_tokens), 256), 65536)))


def choose_updates(settings: LanguageModelSettings, epochs: float, per_epoch: int) -> int:
    by_epochs = max(1, round(epochs * per_epoch))
    return min(settings.updates or by_epochs, by_epochs) if settings.epochs != "auto" else settings.updates or by_epochs


def choose_dropout(settings: LanguageModelSettings, epochs: float, updates: int, tokens: int, parameters: int) -> float:
    """Nothing is learnt by heart before it has been seen a few times, or by a model too small to hold it.

    Dropout also slows learning, which a run of few updates cannot afford.
    """
    room = min(1.0, (parameters / tokens / 3) ** 0.4) * min(1.0, updates / 2000)
    return given(settings.dropout, round(min(max(0.1 * math.log2(epochs / 3), 0.0), 0.3) * room, 2))


def choose_kept_checkpoints(settings: LanguageModelSettings, parameters: int, needed: int) -> int:
    return given(settings.keep_checkpoints, max(needed, min(max(WINDOWS), KEPT_BYTES // (4 * parameters))))


def choose_recipe(
    settings: LanguageModelSettings,
    width: int,
    *,
    updates: int,
    batch_tokens: int,
    dev_tokens: int,
    part_tokens: int,
    continues: bool,
) -> Recipe:
    rate = {"muon": 8e-3, "adam": 3e-3}[settings.optimizer] * math.sqrt(128 / width)
    rate *= min(1.0, (2000 / updates) ** 0.25) * (0.3 if continues else 1.0)
    warmup = min(updates // {"muon": 20, "adam": 8}[settings.optimizer], 4000)
    select = settings.select if isinstance(settings, TrainSettings) else "loss"
    # A check costs about as much as training on dev once.
    checks = min(max(updates * batch_tokens // (40 * dev_tokens), 1), 20)
    return Recipe.of(
        settings,
        auto={"learning_rate": rate, "warmup": warmup, "validate_every": -(-updates // checks)},
        updates=updates,
        weight_decay=given(settings.weight_decay, 0.05),
        clip=settings.clip,
        checkpoint_every=given(settings.checkpoint_every, min(max(updates // 50, 1), 1000)),
        seconds_between_states=5.0 if settings.checkpoint_every == "auto" else 0.0,
        criterion=None if select == "last" else f"dev_{select}",
        accumulation=settings.accumulation,
        part_tokens=part_tokens,
    )
