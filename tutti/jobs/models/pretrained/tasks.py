"""Which tags or prompt make a model translate between two languages. Planning asks, so nothing here loads the model."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Protocol

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.hub import Model
from tutti.jobs.language import canonical, closest, standard
from tutti.jobs.models.pretrained.settings import SOURCE, PretrainedSettings, Task

Family = Literal["t5", "marian", "m2m_100", "mbart", "llm"]

FAMILIES: dict[str, Family] = {"t5": "t5", "mt5": "t5", "marian": "marian", "m2m_100": "m2m_100", "mbart": "mbart"}
"""The encoder-decoders, by `model_type`. NLLB is an M2M100, and MADLAD a T5."""
TAGS: dict[Family, re.Pattern[str]] = {
    "t5": re.compile(r"<2([a-z]{2,3}(?:_\w+)?)>"),
    "marian": re.compile(r">>(\w+)<<"),
    "m2m_100": re.compile(r"__([a-z]{2,3})__|([a-z]{3}_[A-Z][a-z]{3})"),
    "mbart": re.compile(r"([a-z]{2}_[A-Z]{2})"),
}
M2M100_CODES = (
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht "
    "hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps "
    "pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu "
)
"""Its tokeniser knows them by heart, so its files need not list them."""
CHAT_PROMPT = (
    "Translate this from {source_language} into {target_language}. Reply with the translation alone.\n\n{source}"
)
PLAIN_PROMPT = "{source_language}: {source}\n{target_language}:"
T5_PROMPT = "translate {source_language} to {target_language}: {source}"


class Files(Protocol):
    @property
    def model(self) -> Model: ...

    def file(self, name: str) -> Path: ...

    def json(self, name: str) -> Any:
        """Empty if the model has no such file."""


def family_of(files: Files) -> Family:
    """Refuses what cannot be a member, as far as its configuration tells."""
    config, name = files.json("config.json"), files.model.name
    if not isinstance(config, dict) or not (kind := config.get("model_type")):
        advice = "Merge the adapter into its base model." if "adapter_config.json" in files.model.sizes else ""
        raise InputError(f"'{name}' has no config.json with a model_type. {advice}".strip())
    if "quantization_config" in config:
        raise InputError(f"'{name}' is quantised. Name the model that it was made from.")
    if "auto_map" in config and not _is_built_in(kind):
        raise InputError(f"'{name}' needs its own code, which Tutti never runs. Use a model that transformers has.")
    if kind in FAMILIES:
        return FAMILIES[kind]
    classes = " ".join(config.get("architectures") or ["CausalLM"])
    if config.get("is_encoder_decoder") or not re.search("CausalLM|LMHeadModel|ConditionalGeneration", classes):
        raise InputError(
            f"'{name}' is a {kind} model. A member is Marian, NLLB, M2M100, mBART, T5, MADLAD or a decoder-only LLM."
        )
    layers = set(config.get("text_config", config).get("layer_types") or ())
    if other := sorted(layers - {"full_attention", "sliding_attention"}):
        raise InputError(f"'{name}' has layers of the kind {other[0]}. Tutti runs only full and sliding attention.")
    return "llm"


def _is_built_in(model_type: str) -> bool:
    package = find_spec("transformers")
    return bool(package and package.origin and Path(package.origin).with_name("models").joinpath(model_type).is_dir())


def task_for(files: Files, settings: PretrainedSettings, languages: tuple[str, str]) -> Task:
    """`languages` are the experiment's. A pair that the model lacks is refused."""
    family, order = family_of(files), -1 if settings.direction == "target-to-source" else 1
    source, target = languages[::order]
    task = Task(make="encoder-decoder", languages=(source, target), direction=settings.direction)
    tags = _Tags(files, family)
    if settings.tags and not tags.by_code:
        raise InputError(f"'{files.model.name}' has no language tags. Leave `tags` out.")
    source_code, target_code = settings.tags[::order] if settings.tags else (None, None)
    prompt, changes = settings.prompt, dict[str, Any]()
    if family == "llm":
        prompt = prompt or (CHAT_PROMPT if _has_chat_template(files) else PLAIN_PROMPT)
        changes = {"make": "decoder-only", "end": settings.end}
    elif settings.language_model or settings.examples or settings.end:
        raise InputError(f"'{files.model.name}' is an encoder-decoder. Leave out language_model, examples and end.")
    elif family == "t5" and tags.by_code:
        prompt = f"{tags.find(target, target_code)} {prompt or SOURCE}"
    elif family == "t5":
        prompt = prompt or _t5_prompt(files, source, target)
    elif family == "marian":
        changes = {"source_tag": _marian_tag(files, tags, source, target, target_code)}
    else:
        named = files.json("tokenizer_config.json").get("tokenizer_class") or files.json("config.json").get(
            "tokenizer_class"
        )
        changes = {"source_tag": tags.find(source, source_code), "target_tag": tags.find(target, target_code)}
        changes["tags_last"] = family == "mbart" and "50" not in (named or "")
    prompt = (prompt or SOURCE).replace("{source_language}", _name(source)).replace("{target_language}", _name(target))
    return task.model_copy(update=changes | {"prompt": None if settings.language_model else prompt})


def vocabulary_digest(files: Files) -> str:
    """Equal for models that write the same ids."""
    names = [name for name in files.model.sizes if name.endswith((".model", ".tiktoken"))]
    tokens = (
        files.json("target_vocab.json") or _vocabulary(files) or [files.file(name).read_bytes().hex() for name in names]
    )
    config = files.json("config.json")
    return hashlib.sha256(json.dumps([tokens, config.get("vocab_size")], sort_keys=True).encode()).hexdigest()


class _Tags:
    def __init__(self, files: Files, family: Family) -> None:
        self.name, form = files.model.name, TAGS.get(family)
        matches = filter(None, map(form.fullmatch, _tokens(files))) if form else ()
        self.by_code = {match[match.lastindex or 0]: match[0] for match in matches}
        # The second half of mBART's codes is no more than a guess at a country.
        self.labels = {code[:2] if family == "mbart" else code: code for code in sorted(self.by_code)}

    def closest(self, language: str) -> str | None:
        label = closest(tuple(self.labels), language)
        return label and self.by_code[self.labels[label]]

    def find(self, language: str, code: str | None) -> str:
        if code and code not in self.by_code:
            raise InputError(f"'{self.name}' has no tag '{code}'. {suggestion(code, self.by_code)}")
        if tag := self.by_code[code] if code else self.closest(language):
            return tag
        some = ", ".join(sorted(self.by_code)[:12]) or "none"
        raise InputError(
            f"'{self.name}' has no tag for {_name(language)}. It has {len(self.by_code)} ({some}"
            f"{', ...' if len(self.by_code) > 12 else ''}). To use one of them, set `tags`."
        )


def _tokens(files: Files) -> Iterator[str]:
    config = files.json("tokenizer_config.json")
    for described in (config, files.json("special_tokens_map.json")):
        for token in described.get("additional_special_tokens") or described.get("extra_special_tokens") or ():
            yield token["content"] if isinstance(token, dict) else token
    added = [
        *(config.get("added_tokens_decoder") or {}).values(),
        *files.json("tokenizer.json").get("added_tokens", ()),
    ]
    yield from (token["content"] for token in added)
    yield from _vocabulary(files)
    if config.get("tokenizer_class") == "M2M100Tokenizer" and config.get("language_codes", "m2m100") == "m2m100":
        yield from (f"__{code}__" for code in M2M100_CODES.split())


def _vocabulary(files: Files) -> dict[str, int]:
    tokens = files.json("tokenizer.json").get("model", {}).get("vocab") or files.json("vocab.json")
    return tokens if isinstance(tokens, dict) else {token: index for index, (token, _) in enumerate(tokens)}


def _has_chat_template(files: Files) -> bool:
    return "chat_template.jinja" in files.model.sizes or bool(files.json("tokenizer_config.json").get("chat_template"))


def _t5_prompt(files: Files, source: str, target: str) -> str:
    tasks = files.json("config.json").get("task_specific_params") or {}
    pairs = {name.removeprefix("translation_"): task for name, task in tasks.items() if name.startswith("translation_")}
    if not pairs:
        return T5_PROMPT
    if task := pairs.get(f"{canonical(source)}_to_{canonical(target)}"):
        return f"{task['prefix']}{SOURCE}"
    raise InputError(
        f"'{files.model.name}' translates {', '.join(pairs).replace('_', ' ')}, and not {source} to {target}. "
        f"To try it or to fine-tune it all the same, give a `prompt`, such as '{T5_PROMPT}'."
    )


def _marian_tag(files: Files, tags: _Tags, source: str, target: str, code: str | None) -> str | None:
    config = files.json("tokenizer_config.json")
    reads, writes = config.get("source_lang"), config.get("target_lang")
    if _is_another(reads, source) or (not tags.by_code and _is_another(writes, target)):
        raise InputError(f"'{files.model.name}' translates {reads} to {writes}, and not {source} to {target}.")
    return tags.find(target, code) if tags.by_code else None


def _is_another(declared: str | None, language: str) -> bool:
    """OPUS-MT also declares groups, such as `roa` and `ROMANCE`, whose languages cannot be told from the name."""
    with suppress(InputError):
        codes = {canonical(code) for code in (declared or "").split("+")}
        return canonical(language) not in codes and all(len(code) == 2 for code in codes)
    return False


def _name(language: str) -> str:
    import langcodes

    return str(langcodes.get(standard(language)).display_name())
