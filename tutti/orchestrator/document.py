"""A YAML file that remembers where each setting stands, so that every complaint names a line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from tutti.jobs.errors import InputError, suggestion

M = TypeVar("M", bound=BaseModel)
Keys = tuple[str, ...]

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 30


@dataclass
class Document:
    path: Path
    content: dict[str, Any]
    lines: dict[Keys, int]
    overrides: dict[Keys, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, overrides: Sequence[str] = ()) -> Self:
        try:
            with path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{error.strerror}.", path) from None
        content, lines = _parse(text, path)
        if not isinstance(content, dict):
            raise InputError("The file should hold settings, as `key: value` lines.", path, 1)
        document = cls(path, content, lines)
        for override in overrides:
            document._override(override)
        return document

    def _override(self, override: str) -> None:
        place = f"--set {override}"
        key, equals, value = override.partition("=")
        if not equals or not all(key.split(".")):
            raise InputError("Write it as KEY=VALUE, as in systems.base.epochs=10.", place)
        self.content = merged(self.content, nested(key, None))  # So that a mapping replaces, and does not merge.
        self.content = merged(self.content, nested(key, _parse(value.encode(), place)[0]))
        self.overrides[tuple(key.split("."))] = place

    def error(self, message: str, keys: Keys, origins: Sequence[Keys] = ((),)) -> InputError:
        """An error about the setting `keys`, which may have been written under any of `origins`."""
        for depth in range(len(keys), -1, -1):
            for origin in origins:
                written = origin + keys[:depth]
                text = f"{'.'.join(origin + keys)}: {message}".removeprefix(": ")
                for overridden, place in self.overrides.items():
                    shared = min(len(written), len(overridden))
                    if written[:shared] == overridden[:shared] and (
                        shared == len(overridden) or (written not in self.lines and depth)
                    ):
                        return InputError(text, place)
                if written in self.lines:
                    return InputError(text, self.path, self.lines[written])
        return InputError(message, self.path)

    def validate(self, model: type[M], value: Any, origins: Sequence[Keys] = ((),), others: Sequence[str] = ()) -> M:
        """`others` are keys that are allowed beside the model's own, and that the caller has taken out."""
        try:
            settings = model.model_validate(value, context={"folder": self.path.absolute().parent})
        except ValidationError as error:
            raise self.error(*_explain(error.errors(), model, value, others), origins) from None
        for keys in _booleans_taken_as_numbers(value, settings):
            raise self.error("This should be a number, not true or false.", keys, origins)
        return settings


def nested(dotted: str, value: Any) -> dict[str, Any]:
    first, _, rest = dotted.partition(".")
    return {first: nested(rest, value) if rest else value}


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win, and mappings merge key by key."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def _parse(text: bytes, place: Path | str) -> tuple[Any, dict[Keys, int]]:
    """Reads YAML 1.2, in which `1e-4` is a number and `no` is text."""
    if len(text) > MAX_BYTES:
        raise InputError(f"The file is over the limit of {MAX_BYTES:,} bytes.", place)
    yaml = YAML(typ="safe", pure=True)
    try:
        if (root := yaml.compose(text)) is None:
            return None, {}
        lines = _lines(root, place)
        return _plain(yaml.constructor.construct_document(root)), lines
    except InputError:
        raise
    except MarkedYAMLError as error:
        problem = str(error.problem).replace("found character '\\t'", "indent with spaces: found a tab")
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        line = error.problem_mark.line + 1 if isinstance(place, Path) else None
        raise InputError(f"This is not valid YAML: {problem}{context}.", place, line) from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"This cannot be read as YAML in UTF-8: {str(error).splitlines()[0]}.", place) from None


def _lines(root: Node, place: Path | str) -> dict[Keys, int]:
    """The line of every setting. Aliases are followed and counted here, before anything expands them."""
    lines: dict[Keys, int] = {}
    pending: list[tuple[Keys, Node]] = [((), root)]
    for _ in range(MAX_VALUES):
        if not pending:
            return lines
        keys, node = pending.pop()
        if len(keys) > MAX_DEPTH:
            break
        children = []
        if isinstance(node, MappingNode):
            children = [(str(key.value), key, value) for key, value in node.value]
        elif isinstance(node, SequenceNode):
            children = [(str(index), value, value) for index, value in enumerate(node.value)]
        for name, start, value in children:
            inner, line = (*keys, name), start.start_mark.line + 1
            if inner in lines:
                message = f"'{name}' is given twice, first on line {lines[inner]}. Remove or rename one."
                raise InputError(message, place, line)
            lines[inner] = line
            pending.append((inner, value))
    raise InputError(f"This expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels. Check its aliases.", place)


def _plain(value: Any) -> Any:
    """Keys and dates as the text that was meant."""
    match value:
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case date():
            return str(value)
    return value


def _explain(errors: list[ErrorDetails], model: type[BaseModel], value: Any, others: Sequence[str]) -> tuple[str, Keys]:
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


def _booleans_taken_as_numbers(written: Any, validated: Any, keys: Keys = ()) -> Iterator[Keys]:
    """pydantic reads `epochs: true` as 1."""
    if isinstance(written, bool) and type(validated) in (int, float):
        yield keys
    elif isinstance(written, dict) and isinstance(validated, BaseModel):
        for key, value in written.items():
            yield from _booleans_taken_as_numbers(value, getattr(validated, key, None), (*keys, key))
