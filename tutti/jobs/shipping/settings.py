"""What is done to text on its way to a model and back."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PositiveInt

from tutti.jobs.settings import OneOrMore, Settings


def checked_pattern(pattern: str) -> str:
    import regex

    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"'{pattern}' is not a regular expression: {error}.") from None
    return pattern


class HandlingSettings(Settings):
    protect: bool = True
    """Carry over placeholders, tags, URLs, e-mail addresses and emoji unchanged, and numbers by their value."""
    protect_patterns: OneOrMore[Annotated[str, AfterValidator(checked_pattern)]] = ()
    """Regular expressions for more text to carry over unchanged, such as product names."""
    recase: bool = True
    """Give the model text in capitals or title case in its usual case, and case the translation to match."""
    split_above: PositiveInt | Literal["auto"] = "auto"
    """Only a source of more tokens is translated sentence by sentence. By default every source is."""

    def unaided(self, source_length: int) -> Self:
        """Lines go to the model as they are, unless they are too long for it."""
        above = long_source(source_length) if self.split_above == "auto" else self.split_above
        return self.model_copy(update={"protect": False, "recase": False, "split_above": above})

    def for_dev_checks(self) -> Self:
        """Without the settings that `unaided` ignores, so that changing one reruns no fine-tuning."""
        return self.model_copy(update={"protect": True, "protect_patterns": (), "recase": True})


def long_source(source_length: int) -> int:
    """The tokens above which a model falters, given those of its long training sentences."""
    return max(20, source_length * 3 // 2)
