"""What `auto` means: the settings that follow from the sizes of the corpus and of the model."""

import math
from typing import Any, Literal

from tutti.jobs.models.settings import Preset, Shape
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.training.settings import KEPT_BYTES, WINDOWS, LanguageModelSettings, TrainSettings

PRESET_TOKENS: dict[Preset, float] = {"tiny": 0, "small": 2e6, "base": 2e7, "big": 2e8}
"""The target tokens that a corpus needs for each preset."""
CONSISTENCY, CONSISTENCY_EPOCHS, BOTH_DIRECTIONS_EPOCHS = 2.0, 36, 36
TOKENS_A_WEIGHT = 3
"""With less training than this, a smaller model does better in the same time."""
SHALLOW = ({"encoder_layers": 2, "decoder_layers": 2}, {"encoder_layers": 3, "decoder_layers": 2})
"""For a budget that is too short for the tiny preset."""
MOST_EPOCHS = 200
"""More are not worth a budget's minutes."""
COMPILE_FLOPS = 1e17
COMPILE_MINUTES = 5
"""Those FLOPs take a large GPU about so long."""


def given[T](value: T | Literal["auto"], default: T) -> T:
    return default if value == "auto" else value


def suitable_presets(tokens: int) -> list[Preset]:
    """From the smallest to the largest that a corpus can fill."""
    return [name for name, least in PRESET_TOKENS.items() if tokens >= least]


def suitable_sizes(settings: LanguageModelSettings, tokens: int) -> list[dict[str, Any]]:
    """The changes to the settings among which a budget chooses, from the smallest."""
    free = [name for name in ("encoder_layers", "decoder_layers") if getattr(settings, name, None) == "auto"]
    shallow = [{"preset": "tiny"} | {name: layers[name] for name in free} for layers in SHALLOW]
    return [*shallow, *({"preset": name} for name in suitable_presets(tokens))]


def choose_shape(settings: LanguageModelSettings, tokens: int, source_size: int | None, target_size: int) -> Shape:
    dimensions = settings.dimensions(suitable_presets(tokens)[-1])
    layers = dimensions.pop("layers")
    sizes = {"source_size": source_size, "target_size": target_size}
    if not isinstance(settings, TrainSettings) or settings.architecture == "transformer":
        is_even = dimensions["width"] // dimensions["heads"] % 2 == 0
        sizes["rotary"] = given(settings.rotary, True) and is_even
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


def foreseen_epochs(settings: LanguageModelSettings, tokens: int, continues: bool) -> float:
    """Those that `epochs` and `updates` allow, before the batches are cut."""
    epochs = choose_epochs(settings, tokens, continues)
    per_epoch = max(1, round(tokens / choose_batch_tokens(settings, epochs * tokens)))
    return choose_updates(settings, epochs, per_epoch) / per_epoch


def _overfitting(epochs: float, updates: int, tokens: int, parameters: int) -> float:
    """From 0 to 0.3.

    Nothing is learnt by heart before it has been seen a few times, or by a model too small to hold it. And
    regularisation slows learning, which a run of few updates cannot afford.
    """
    room = min(1.0, (parameters / tokens / 3) ** 0.4) * min(1.0, updates / 2000)
    doublings = max(math.log2(epochs / 3), 0.0)
    return min(0.06 * doublings, min(0.1 * doublings, 0.3) * room)


def choose_dropout(settings: LanguageModelSettings, epochs: float, updates: int, tokens: int, parameters: int) -> float:
    return given(settings.dropout, round(_overfitting(epochs, updates, tokens, parameters), 2))


def choose_weight_decay(
    settings: LanguageModelSettings, epochs: float, updates: int, tokens: int, parameters: int, continues: bool
) -> float:
    more = _overfitting(epochs, updates, tokens, parameters) * (is_short_of_text(tokens, parameters) and not continues)
    return given(settings.weight_decay, round(min(0.05 + more, 0.2), 2))


def is_short_of_text(tokens: int, parameters: int) -> bool:
    """Whether the model could learn much of the corpus by heart."""
    return parameters >= tokens


def choose_consistency(
    settings: LanguageModelSettings, epochs: float, tokens: int, parameters: int, continues: bool
) -> float:
    """It pays once it gains more than twice the epochs would."""
    pays = epochs >= CONSISTENCY_EPOCHS and is_short_of_text(tokens, parameters) and settings.dropout != 0
    return given(settings.consistency, CONSISTENCY if pays and not continues else 0.0)


def passes(consistency: float) -> int:
    return 2 if consistency else 1


def flops(weights: int, tokens: float, consistency: float) -> float:
    return 6 * weights * tokens * passes(consistency)


def choose_both_directions(
    settings: LanguageModelSettings, epochs: float, tokens: int, parameters: int, continues: bool
) -> bool:
    pays = epochs >= BOTH_DIRECTIONS_EPOCHS and is_short_of_text(tokens, parameters) and not continues
    return isinstance(settings, TrainSettings) and given(settings.both_directions, pays)


def turned_share(update: int, updates: int) -> float:
    """The end of a run goes to the member's own direction, with enough of the other not to forget it."""
    return 0.5 if update < 0.7 * updates else 0.15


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
    weight_decay: float,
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
        weight_decay=weight_decay,
        clip=settings.clip,
        checkpoint_every=given(settings.checkpoint_every, min(max(updates // 50, 1), 1000)),
        seconds_between_states=5.0 if settings.checkpoint_every == "auto" else 0.0,
        criterion=None if select == "last" else f"dev_{select}",
        accumulation=settings.accumulation,
        part_tokens=part_tokens,
    )
