"""What is wrong with a user's settings, in the user's words and not pydantic's."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from tutti.jobs.errors import suggestion

Keys = tuple[str, ...]


def explain(errors: list[ErrorDetails], model: type[BaseModel], value: Any, others: Sequence[str]) -> tuple[str, Keys]:
    """The most telling of pydantic's errors. A misspelt key comes first, because it causes others."""
    located = [(_written_keys(error, value), error) for error in errors]
    keys, error = max(
        located, key=lambda pair: (pair[1]["type"] == "extra_forbidden", len(pair[0]), pair[1]["type"] == "value_error")
    )
    match error["type"]:
        case "extra_forbidden":
            known = [*_fields_at(model, keys[:-1]), *(others if len(keys) == 1 else ())]
            if ":" in keys[-1]:
                return "There is no such setting. Put a space after the colon.", keys
            return f"There is no such setting. {suggestion(keys[-1], known)}", keys
        case "missing":
            return "This setting is needed.", keys
        case "value_error":
            return error["msg"].removeprefix("Value error, "), keys
    wanted = dict.fromkeys(_wanted(other) for other_keys, other in located if other_keys == keys)
    return f"This should {' or '.join(wanted)}, not {error['input']!r:.60}.", keys


def _wanted(error: ErrorDetails) -> str:
    match error["type"]:
        case "model_type" | "dict_type" | "model_attributes_type":
            return "be settings, as {key: value}"
        case "tuple_type" | "list_type":
            return "be a list"
    return error["msg"].partition(" should ")[2].split(", unable")[0].split(", got")[0] or f"pass this: {error['msg']}"


def _written_keys(error: ErrorDetails, value: Any) -> Keys:
    """An error's location, without the names of union branches and validators."""
    keys = []
    for part in error["loc"]:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and part in range(len(value))):
            value = value[part]  # type: ignore[index]
            keys.append(str(part))
    return (*keys, str(error["loc"][-1])) if error["type"] == "missing" else tuple(keys)


def _fields_at(annotation: Any, keys: Keys) -> Iterator[str]:
    """The settings that may stand under `keys`."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        for argument in get_args(annotation):
            yield from _fields_at(argument, keys)
        return
    fields = {info.alias or name: info.annotation for name, info in annotation.model_fields.items()}
    if not keys:
        yield from fields
    else:  # A key that is no field is a list's index or a user's own name.
        yield from _fields_at(fields.get(keys[0], annotation), keys[1:])


def booleans_taken_as_numbers(written: Any, validated: Any, keys: Keys = ()) -> Iterator[Keys]:
    """pydantic reads `epochs: true` as 1."""
    if isinstance(written, bool) and type(validated) in (int, float):
        yield keys
    elif isinstance(written, dict) and isinstance(validated, BaseModel):
        for key, value in written.items():
            yield from booleans_taken_as_numbers(value, getattr(validated, key, None), (*keys, key))
