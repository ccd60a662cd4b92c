"""The schema of experiments.yaml, for editors as JSON Schema and for people as Markdown."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic.json_schema import models_json_schema

from tutti.jobs.settings import Settings
from tutti.orchestrator.experiment.file import Experiment, KindSchema, Sweep

Schema = dict[str, Any]

TYPES = {"integer": "whole number", "string": "text", "boolean": "true, false", "object": "mapping"}


def _definitions(kinds: Mapping[str, KindSchema]) -> dict[str, Schema]:
    models: list[type[Settings]] = [Experiment, Sweep, *(kind.entry for kind in kinds.values())]
    return dict(models_json_schema([(model, "validation") for model in models])[1]["$defs"])


def json_schema(kinds: Mapping[str, KindSchema]) -> Schema:
    definitions = _definitions(kinds)
    common = definitions["Sweep"]["properties"] | {"kind": {"enum": list(kinds)}}
    defaults = {"decode": {"$ref": "#/$defs/DecodeSettings"}}
    by_kind = []
    for name, kind in kinds.items():
        entry = definitions[kind.entry.__name__]
        entry.pop("required", None)  # `like`, `grid` and `defaults` may supply anything.
        entry["properties"] |= dict.fromkeys(common, True)
        if kind.for_each:
            one = entry["properties"][kind.for_each]
            either = {"anyOf": [one, {"type": "array", "items": {"type": "string"}}]}
            entry["properties"][kind.for_each] = either | {"description": one["description"]}
        defaults[name] = {"$ref": f"#/$defs/{kind.entry.__name__}"}
        by_kind.append({"if": {"properties": {"kind": {"const": name}}, "required": ["kind"]}, "then": defaults[name]})
    top = definitions.pop("Experiment")
    top["properties"]["systems"]["additionalProperties"] = {"type": "object", "properties": common, "allOf": by_kind}
    top["properties"]["defaults"] |= {"properties": defaults, "additionalProperties": False}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}


def markdown(kinds: Mapping[str, KindSchema]) -> str:
    definitions = _definitions(kinds)
    titles = {"Experiment": "The file", "Sweep": "Every system"}
    titles |= {kind.entry.__name__: f"kind: {name}" for name, kind in kinds.items()}
    lines = ["# Settings", "", "Every key of `experiments.yaml`. This page is the output of `tutti schema --markdown`."]
    pending = list(titles)
    for name in pending:
        schema = definitions[name]
        lines += ["", f"## {titles[name]}", "", "| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        for key, field in schema["properties"].items():
            for used in _models_in(field, definitions):
                if used not in titles:
                    titles[used] = used.removesuffix("Settings")
                    pending.append(used)
            value = ", ".join(dict.fromkeys(_values(field, definitions, titles)))
            default = "needed" if key in schema.get("required", ()) else _default(field)
            described = field if "description" in field else definitions.get(field.get("$ref", "").split("/")[-1], {})
            meaning = " ".join(described.get("description", "").split()).replace("|", r"\|")
            lines.append(f"| `{key}` | {value} | {default} | {meaning} |")
    return "\n".join(lines)


def _models_in(schema: Any, definitions: dict[str, Schema]) -> Iterator[str]:
    if isinstance(schema, dict) and "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        yield from [name] if "properties" in definitions[name] else ()
    elif isinstance(schema, dict | list):
        for item in schema.values() if isinstance(schema, dict) else schema:
            yield from _models_in(item, definitions)


def _values(schema: Any, definitions: dict[str, Schema], titles: dict[str, str]) -> Iterator[str]:
    """The forms that a value may take, in words."""

    def inner(part: Any) -> str:
        return " or ".join(dict.fromkeys(_values(part, definitions, titles)))

    match schema:
        case {"$ref": reference} if (name := reference.rpartition("/")[2]) in titles:
            yield f"[{titles[name]}](#{titles[name].lower()})"
        case {"$ref": reference}:
            yield from _values(definitions[reference.rpartition("/")[2]], definitions, titles)
        case {"anyOf": options} | {"oneOf": options}:
            for option in options:
                yield from _values(option, definitions, titles)
        case {"enum": choices}:
            yield from (f"`{choice}`" for choice in choices)
        case {"const": choice}:
            yield f"`{choice}`"
        case {"type": "array"}:
            yield f"list of {inner(schema.get('items') or schema.get('prefixItems', [{}])[0]) or 'values'}"
        case {"type": "object", "additionalProperties": dict(values)}:
            yield f"names, each with a {inner(values)}"
        case {"$comment": words}:
            yield words
        case {"type": name} if name != "null":
            yield TYPES.get(name, name)


def _default(field: Schema) -> str:
    value = field.get("default")
    if value in (None, []) or isinstance(value, dict):
        return ""
    return f"`{json.dumps(value).replace(chr(34), '')}`"
