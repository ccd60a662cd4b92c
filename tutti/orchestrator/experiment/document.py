"""A YAML file that remembers where each setting stands, so that every complaint names a line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from io import BytesIO
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from tutti.jobs.errors import InputError
from tutti.orchestrator.experiment.complaints import Keys, booleans_taken_as_numbers, explain

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 30


@dataclass
class Document:
    path: Path
    content: dict[str, Any]
    lines: Mapping[Keys, int | None]
    overrides: dict[Keys, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, overrides: Sequence[str] = (), text: bytes | None = None) -> Self:
        """`text` stands in for the file's."""
        try:
            with path.open("rb") if text is None else BytesIO(text) as file:
                content, lines = _parse(file.read(MAX_BYTES + 1), path)
        except OSError as error:
            raise InputError(f"{error.strerror}.", path) from None
        if not isinstance(content, dict):
            raise InputError("The file should hold settings, as `key: value` lines.", path, 1)
        document = cls(path, content, lines if text is None else dict.fromkeys(lines))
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
                is_sweep = len(origin) > 2 and origin[-1] in ("grid", "space")  # Its keys are dotted.
                written = (*origin, ".".join(keys[:depth])) if is_sweep and keys else origin + keys[:depth]
                if not _holds(self.content, written):
                    continue
                text = f"{'.'.join(origin + keys)}: {message}".removeprefix(": ")
                for overridden, place in self.overrides.items():
                    shared = min(len(written), len(overridden))
                    if written[:shared] == overridden[:shared] and (
                        shared == len(overridden) or (written not in self.lines and depth)
                    ):
                        return InputError(text, place)
                if written in self.lines:
                    return InputError(text, self.path, self.lines[written])
        return InputError(f"{'.'.join(keys)}: {message}".removeprefix(": "), self.path)

    @property
    def _context(self) -> dict[str, Any]:
        """What validators need to know: where paths start, and which neural metrics the file names."""
        scoring = self.content.get("scoring")
        neural = scoring.get("neural") if isinstance(scoring, dict) else None
        return {"folder": self.path.absolute().parent, "neural": list(neural) if isinstance(neural, dict) else []}

    def validate[M: BaseModel](
        self, model: type[M], value: Any, origins: Sequence[Keys] = ((),), others: Sequence[str] = ()
    ) -> M:
        """`others` are keys that are allowed beside the model's own, and that the caller has taken out."""
        try:
            settings = model.model_validate(value, context=self._context)
        except ValidationError as error:
            raise self.error(*explain(error.errors(), model, value, others), origins) from None
        for keys in booleans_taken_as_numbers(value, settings):
            raise self.error("This should be a number, not true or false.", keys, origins)
        return settings


def _holds(value: Any, keys: Keys) -> bool:
    for key in keys:
        items = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(items, dict) or key not in items:
            return False
        value = items[key]
    return True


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
