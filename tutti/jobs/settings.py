"""What all settings have in common."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, GetJsonSchemaHandler

T = TypeVar("T")

UNKEYED = "unkeyed"
"""Marks a setting that cannot change a result, so that changing it reruns nothing: `Annotated[int, UNKEYED]`."""


class _OrAlone:
    """Tells editors that a list of one may be written as its item."""

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core_schema)
        return {"anyOf": [schema["items"], schema]}


OneOrMore = Annotated[
    tuple[T, ...], _OrAlone(), BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class Settings(BaseModel):
    """Typed, immutable settings. The docstring under a field is its entry in the reference and the JSON Schema."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
    )


def map_paths(value: Any, change: Callable[[Path], Path]) -> Any:
    """A copy of nested settings, with every path in it changed."""
    match value:
        case Path():
            return change(value)
        case BaseModel():
            return value.model_copy(update={name: map_paths(item, change) for name, item in value if item is not None})
        case dict():
            return {name: map_paths(item, change) for name, item in value.items()}
        case list() | tuple():
            return type(value)(map_paths(item, change) for item in value)
    return value


def paths_in(value: Any) -> list[Path]:
    found: list[Path] = []

    def note(path: Path) -> Path:
        found.append(path)
        return path

    map_paths(value, note)
    return found
