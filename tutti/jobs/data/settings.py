"""The `data` block of an experiments file."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from tutti.jobs.data.formats import readers
from tutti.jobs.data.formats.request import TABLES, Format, Request, Role
from tutti.jobs.data.formats.selection import Selection, format_of, selection, simplest, with_format
from tutti.jobs.data.formats.tables import is_straightforward
from tutti.jobs.data.locations import TextFiles
from tutti.jobs.errors import suggestion
from tutti.jobs.language import Language
from tutti.jobs.settings import OneOrMore, Settings

Side = Literal["source", "target"]
SIDES: tuple[Side, Side] = ("source", "target")


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"There is no encoding '{name}'. Try cp1252, gb18030, shift_jis or utf-16.") from None
    return name


def _usable_columns(columns: tuple[int | str, ...]) -> tuple[int | str, ...]:
    if len(set(map(type, columns))) != 1:
        raise ValueError("`columns` must be a list of numbers or names, not of both.")
    if len(set(columns)) < len(columns):
        raise ValueError("`columns` lists a column twice.")
    if any(isinstance(column, int) and column < 1 for column in columns):
        raise ValueError("`columns` are counted from 1.")
    return columns


class TextSettings(Settings):
    """Files, and how to read them."""

    source: TextFiles | None = None
    """Source text: one sentence a line, or the source in a file of any other format."""
    target: TextFiles | None = None
    """Its translation, line by line. For a dev or test set, several files are several references."""
    file: TextFiles | None = None
    """Files that hold both languages: a table, TMX, XLIFF, gettext, WMT's XML, or an archive from OPUS."""
    format: Format | None = None
    """The format of `file`. By default its extension tells."""
    columns: Annotated[OneOrMore[int | str], AfterValidator(_usable_columns)] | None = None
    """The source's column and then the target's: header names, numbers from 1, or dotted JSON keys."""
    header: bool = False
    """Whether to skip a first row, when `columns` are numbers."""
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """What separates a CSV file's columns. By default whichever of comma, semicolon and tab fits."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """The encoding of the text. XML, Parquet, xlsx and .mo files declare their own."""

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        if self.source and (self.format or self.columns or self.header or self.delimiter):
            raise ValueError("`format`, `columns`, `header` and `delimiter` describe a `file`, not `source`.")
        if self.target and not self.source:
            raise ValueError("`target` needs a `source`. Text in one language is written {monolingual: FILE}.")
        found = self._format()
        if self.columns and found not in TABLES:
            raise ValueError(f"`columns` are for the formats {', '.join(TABLES)}. Add `format` if the file is one.")
        if self.file and found == "text":
            known = ", ".join(name for name in get_args(Format) if name not in ("text", "sgm"))
            raise ValueError(f"Cannot tell the format of {selection(self.file[0]).file.name}. Add `format`: {known}.")
        if self.file and found == "sgm":
            raise ValueError("An SGM file holds one language. Give the two files as `source` and `target`.")
        return self

    @property
    def groups(self) -> list[tuple[Selection, ...]]:
        """The files that are read side by side, once it is `resolved`: a source with its targets, or one file alone."""
        if not self.source:
            return [(selection(file).model_copy(update={"format": self.format}),) for file in self.file or ()]
        sources, targets = (list(map(selection, files)) for files in (self.source, self.target or ()))
        return [(source, *targets[index :: len(sources)]) for index, source in enumerate(sources)]

    def resolved(self) -> "TextSettings":
        """Only what decides how the files are read. That includes the format, since a key sees no file's name."""
        settings = {name: getattr(self, name) for name in TextSettings.model_fields}
        for side in filter(settings.get, SIDES):
            settings[side] = tuple(simplest(with_format(file, self.encoding)) for file in settings[side])
        settings.update(file=self.file or getattr(self, "monolingual", None), format=self._format())
        return TextSettings.model_construct(**settings)

    def request(self, roles: Sequence[Role], languages: Sequence[str]) -> Request:
        """What to ask a reader for. `languages` has the source's first and the target's last."""
        codes = tuple(languages[0 if role == "source" else -1] for role in roles)
        return Request(tuple(roles), codes, None, self.columns or (), self.header, self.delimiter, self.encoding)

    def reader_version(self, languages: Sequence[str]) -> int:
        """Version 2 reads some tables differently. Only their keys change, so that nothing else is trained again."""
        if self.format not in ("tsv", "csv"):
            return 1
        request = self.request(["text"] if len(languages) == 1 else ["source", "target"], languages)
        return 1 if all(is_straightforward(one.file, request, self.format == "tsv") for [one] in self.groups) else 2

    def _format(self) -> Format | None:
        files = self.file or getattr(self, "monolingual", None) or ()
        formats = {self.format or format_of(selection(file).file) for file in files}
        if len(formats) > 1:
            raise ValueError(f"These files mix {' and '.join(sorted(formats))}. List one corpus for each format.")
        return min(formats, default=None)

    def _exactly_one_of(self, *names: str) -> None:
        if len(given := [name for name in names if getattr(self, name)]) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise ValueError(f"Give one of {', '.join(f'`{name}`' for name in names)}{found}.")

    def _files_pair_up(self) -> None:
        if self.source and len(self.source) != len(self.target or ()):
            counts = f"`source` names {len(self.source)} and `target` {len(self.target or ())}"
            raise ValueError(f"Each source file needs one target file, but {counts}.")


class StoredText(TextSettings):
    """Lines in the store. They are taken as they are, since a system may have written anything."""

    def resolved(self) -> TextSettings:
        return self


class CorpusSettings(TextSettings):
    """Training text."""

    monolingual: TextFiles | None = None
    """Text in the target language, or in the language that `translated_by` reads."""
    translated_by: str | None = None
    """The system that supplies the other side: back-translation if it is target-to-source, else distillation."""
    tag: bool | None = None
    """Whether each source starts with a token that marks it as synthetic. By default back-translations do."""
    weight: PositiveFloat = 1.0
    """How often an epoch sees each pair: 2 is twice, and 0.5 is a fresh half each time."""

    @model_validator(mode="after")
    def _is_one_corpus(self) -> Self:
        self._exactly_one_of("source", "file", "monolingual")
        self._files_pair_up()
        if self.translated_by and not self.monolingual:
            raise ValueError("`translated_by` needs `monolingual` text to translate.")
        wanted = 1 if self.monolingual else 2
        if self.columns and len(self.columns) != wanted:
            raise ValueError(f"This corpus takes {wanted} of `columns`, not {len(self.columns)}.")
        return self

    @property
    def parallel(self) -> bool:
        return not self.monolingual or self.translated_by is not None


class SetSettings(TextSettings):
    """Text to translate and score. No line of it is ever dropped."""

    holdout: PositiveInt | None = None
    """Take this many pairs out of `train`."""

    @model_validator(mode="after")
    def _is_one_set(self) -> Self:
        self._exactly_one_of("source", "file", "holdout")
        if self.source and self.target and len(self.source) > 1:
            self._files_pair_up()
        return self

    def reference_count(self, languages: Sequence[str]) -> int:
        """Only WMT's files have to be read for this."""
        text = self.resolved()
        if text.format == "wmt":
            request = text.request(["source", "target"], languages)
            return max(len(readers.both_sides(file, request)[1]) for [file] in text.groups)
        if self.source:
            request = text.request(["target"], languages)
            return max(sum(readers.count_texts(file, request) for file in files[1:]) for files in text.groups)
        return len(self.columns) - 1 if self.columns else 1


class FilterSettings(Settings):
    """Which training pairs to drop. Empty ones, and lines of dev and of holdouts, always go."""

    min_words: PositiveInt = 1
    """Drop a pair if either side has fewer words."""
    max_words: PositiveInt | None = 250
    """Drop a pair if either side has more words."""
    max_ratio: Annotated[float, Field(ge=1)] | None = None
    """Drop a pair if one side has more than this many times the words of the other."""
    duplicates: bool = True
    """Drop each repetition of a pair."""
    min_aligned: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Drop a pair if fast_align finds a translation for a smaller share of its words."""
    drop_worst_perplexity: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Drop this share of the pairs: those that an n-gram model finds least likely."""
    min_score: dict[str, float] = Field(default={})
    """Drop a pair that a neural metric scores lower, as `{meaning: 40}`. The metric must need no reference."""
    exclude: OneOrMore[str] = ()
    """Test sets whose lines are removed from training too. Changing this retrains."""

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.max_words and self.min_words > self.max_words:
            raise ValueError(f"`min_words` ({self.min_words}) is above `max_words` ({self.max_words}).")
        return self


class VocabularySettings(Settings):
    """The SentencePiece vocabulary, learnt from `train`."""

    size: Annotated[int, Field(ge=270)] | Literal["auto"] = "auto"
    """Pieces, 261 of them bytes and control tokens. `auto` grows with the corpus, up to 32,000."""
    model: Literal["bpe", "unigram"] = "bpe"
    """How words are split into pieces."""
    joint: bool = True
    """One vocabulary for both languages, or one of `size` for each."""
    lowercase: bool | Side = False
    """Lowercase both sides, or only the `source` or the `target`."""
    moses: bool = False
    """Normalise punctuation and tokenise as Moses does, and detokenise the output."""


class WeightedCorpus(Settings):
    """A clean corpus in the store, as training takes it."""

    folder: Path
    weights: tuple[float, ...]
    """One for each of its parts."""
    tagged: tuple[int, ...] = ()
    """The parts whose sources are marked as synthetic."""


def _named(sets: Any) -> Any:
    """A single test set needs no name. It is known by a setting, even a misspelt one, that does not hold a set."""
    if not isinstance(sets, dict):
        return sets
    loose = [str(key) for key, value in sets.items() if not isinstance(value, dict) or "url" in value]
    return {"test": sets} if any(get_close_matches(key, SetSettings.model_fields) for key in loose) else sets


class DataSettings(Settings):
    """The languages, the text to learn from, and the text to score on."""

    languages: tuple[Language, Language]
    """The source's code and the target's."""
    train: OneOrMore[CorpusSettings] = ()
    """A parallel corpus, or a list of them."""
    dev: SetSettings
    """Every choice is made on this set."""
    dev_sets: dict[str, SetSettings] = Field(default={})
    """Dev sets of other domains by name, for a system that gives one as its `dev`. Every system is scored on them."""
    tune: SetSettings | None = None
    """Fits the rerankers in place of dev."""
    test: Annotated[
        dict[str, SetSettings], BeforeValidator(_named, json_schema_input_type=SetSettings | dict[str, SetSettings])
    ] = Field(default={})
    """A test set, or several by name. One without a `target` is translated and not scored."""
    corpora: dict[str, OneOrMore[CorpusSettings]] = Field(default={})
    """Further corpora by name, which a system lists in its own `corpora`."""
    filter: FilterSettings = FilterSettings()
    """Which training pairs to drop."""
    vocabulary: VocabularySettings = VocabularySettings()
    """How text is split into tokens."""

    @property
    def sets(self) -> dict[str, SetSettings]:
        return {"dev": self.dev} | ({"tune": self.tune} if self.tune else {}) | self.dev_sets | self.test

    @model_validator(mode="after")
    def _sets_make_sense(self) -> Self:
        for name in self.test:
            if name in ("dev", "tune") or not re.fullmatch(r"\w[\w.-]*", name):
                raise ValueError(f"Rename the test set '{name}': use letters, digits, - and _, but not dev or tune.")
        for name, settings in self.dev_sets.items():
            if name in ("dev", "tune", *self.test) or not re.fullmatch(r"\w[\w.-]*", name):
                raise ValueError(f"Rename the dev set '{name}': use letters, digits, - and _, and no other set's name.")
            if settings.holdout:
                raise ValueError(f"A holdout comes out of `train`, not another domain. Give '{name}' files.")
        for name, settings in self.sets.items():
            if settings.holdout and not self.train:
                raise ValueError(f"The holdout of '{name}' needs a `train` corpus to come out of.")
            if name not in self.test and not settings.reference_count(self.languages):
                raise ValueError(f"`{name}` needs a `target`, because choices are made by its score.")
        for name in self.filter.exclude:
            if name not in self.sets:
                raise ValueError(f"`filter.exclude` names no set '{name}'. {suggestion(name, self.test)}")
        return self

    @model_validator(mode="after")
    def _corpora_make_sense(self) -> Self:
        if any(part.monolingual for part in self.train):
            raise ValueError("`train` must be parallel. Put monolingual and translated text under `corpora`.")
        if "train" in self.corpora:
            raise ValueError("The name 'train' stands for `data.train`. Give the one under `corpora` another.")
        for name, parts in self.corpora.items():
            if len({part.parallel for part in parts}) != 1:
                raise ValueError(f"The corpus '{name}' must list parallel text or monolingual text, one or the other.")
        return self
