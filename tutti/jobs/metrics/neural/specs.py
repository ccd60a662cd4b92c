"""A neural metric as the user names it, and as steps and exported systems know it. Both are quick to import."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, GetJsonSchemaHandler, WithJsonSchema, model_validator

from tutti.jobs.hub import ModelName
from tutti.jobs.metrics.table import METRICS, NEURAL_NAME, OTHER_TITLES
from tutti.jobs.plugins import FILES_SCHEMA, Plugin, with_its_files
from tutti.jobs.settings import UNKEYED, Settings

KNOWN = "known.npz"
"""In a step's folder, scores or embeddings for later steps."""
FUNCTION = re.compile(r".*\.py(:.*)?")
TAKEN = re.compile(
    r"loss|length|mbr|repetition|numbers|none|gain|settings|translations|references|sentences|broken|file|allow_pickle"
    r"|(.*_)?(margin|signature|p_value|cut|ratio|count|deviation|gain)|chrfpp"
)
"""Features, and the other entries of scores and reports."""


def check_name(name: str) -> str:
    if not NEURAL_NAME.fullmatch(name):
        raise ValueError(f"'{name}' cannot name a metric. Use up to 30 letters, digits, _ and -, a letter first.")
    if name.lower() in (*METRICS, *OTHER_TITLES) or TAKEN.fullmatch(name.lower()):
        raise ValueError(f"'{name}' already means something else. Give this metric another name.")
    return name


NeuralName = Annotated[str, AfterValidator(check_name)]


def spelt_out(text: str) -> dict[str, Any]:
    return {"function" if FUNCTION.fullmatch(text) else "model": text}


class NeuralSettings(Settings):
    """A neural metric. Its `model` or `function` may stand alone."""

    model: ModelName | None = None
    """A COMET or sentence-transformers model: a name on the Hugging Face hub, or a folder."""
    function: Plugin | None = None
    """`file.py:function`. It gets equally long lists of sources, translations and references, and returns a number for
    each translation. Higher must be better."""
    files: Annotated[Any, WithJsonSchema(FILES_SCHEMA)] = None
    """The files, folders or globs that the function reads or imports."""
    reference: bool = True
    """If false, the metric compares with the source alone, and a function gets only two lists."""
    fast: bool = False
    """Run the encoder in 16 bits: integers on a CPU, floating point on a GPU. Scores change slightly."""

    @model_validator(mode="before")
    @classmethod
    def _written_short(cls, value: Any) -> Any:
        return spelt_out(value) if isinstance(value, str) else with_its_files(value)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.model is None) == (self.function is None):
            raise ValueError("Give either 'model: NAME' or 'function: file.py:name'.")
        if self.files and self.function is None:
            raise ValueError("Only a function has 'files'.")
        if self.fast and self.model is None:
            raise ValueError("Only a model can be 'fast'.")
        return self


class _OrText:
    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, handler(schema)]}


NeuralEntry = Annotated[NeuralSettings, _OrText()]


class NeuralModel(Settings):
    """What computes a neural metric, with its files in place."""

    kind: Literal["comet", "joint", "embedding", "function"]
    """`joint` is a COMET model whose encoder reads the translation together with the other texts."""
    reference: Literal["needed", "optional", "unused"]
    folder: Path | None = None
    encoder: Path | None = None
    """For COMET: the configuration and the tokeniser of its encoder, which its own folder lacks."""
    function: Plugin | None = None
    fast: bool = False
    origin: Annotated[str, UNKEYED] = ""
    """For signatures: the model's name, and its commit or a hash of its files."""
    scores: Path | None = None
    """The scores that an earlier step has computed."""
    embeddings: Path | None = None
    """Likewise the embeddings of texts."""

    @property
    def embeds(self) -> bool:
        """Whether it encodes each text by itself."""
        return self.kind in ("comet", "embedding")
