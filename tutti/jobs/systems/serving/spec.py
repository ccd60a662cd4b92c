"""The spec of a member that has been converted for CTranslate2."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import PositiveInt

from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.errors import InputError
from tutti.jobs.models.settings import Direction
from tutti.jobs.settings import Settings

if TYPE_CHECKING:
    from tutti.jobs.systems.serving.translator import ConvertedTranslator

Quantization = Literal["int8", "float16", "bfloat16"]


class Converted(Settings):
    kind: Literal["ctranslate2"] = "ctranslate2"
    folder: Path
    direction: Direction
    source_length: PositiveInt
    decode: DecodeSettings

    def searching(self, **changes: object) -> Self:
        """With other values for some of the `decode` settings."""
        return self.model_copy(update={"decode": self.decode.model_copy(update=changes)})

    def load(self) -> "ConvertedTranslator":
        require_ctranslate2()
        from tutti.jobs.systems.serving.translator import ConvertedTranslator

        return ConvertedTranslator(self.folder, self.direction, self.source_length, self.decode)


def require_ctranslate2() -> None:
    if find_spec("ctranslate2") is None:
        raise InputError("This needs CTranslate2. Install it with: pip install 'tutti-mt[ctranslate2]'")
