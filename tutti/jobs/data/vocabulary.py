"""Text to token ids and back, through SentencePiece. A target keeps its characters, and nothing is unknown."""

import io
import math
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import sentencepiece

from tutti.jobs.data.settings import SIDES, Side, VocabularySettings
from tutti.jobs.data.spelling import Spelling
from tutti.jobs.files import read_json, write_json

PAD, BOS, EOS, UNK, TAG = range(5)
"""TAG starts a synthetic source."""

RESERVED = 5 + 256
"""The control tokens, and the bytes that spell any character without a piece."""

SPACE_MARK, STAND_IN = "▁", "\ufdd0"
"""SentencePiece would turn its own mark into a space, so one in the text travels as a noncharacter."""


@dataclass(frozen=True)
class Tokenizer:
    """One side of a vocabulary. Equal tokenisers give equal ids."""

    model: bytes
    spelling: Spelling
    language: str
    eos = EOS

    @property
    def lowercase(self) -> bool:
        return self.spelling.lowercase

    @cached_property
    def _processor(self) -> Any:
        return sentencepiece.SentencePieceProcessor(model_proto=self.model, num_threads=1)

    @property
    def size(self) -> int:
        return len(self._processor)

    @cached_property
    def pieces(self) -> list[str]:
        """Each id's piece, in which ▁ stands for a space."""
        return list(self._processor.id_to_piece(list(range(self.size))))

    @cached_property
    def forbidden(self) -> list[int]:
        """The ids that must never be generated: control tokens other than EOS, and line breaks."""
        breaks = [index for index, piece in enumerate(self.pieces) if piece in ("<0x0A>", "<0x0D>") or "\r" in piece]
        return [PAD, BOS, UNK, TAG, *breaks]

    @cached_property
    def blank(self) -> list[int]:
        """The ids that give white space and nothing else."""
        spaces = {f"<0x{byte:02X}>" for byte in range(128) if chr(byte).isspace()}
        return [i for i, piece in enumerate(self.pieces) if piece in spaces or piece.replace(SPACE_MARK, " ").isspace()]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Without BOS or EOS."""
        return _each(self._processor.encode, _prepared(texts, self.spelling))

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        """PAD, BOS, EOS and TAG give no text."""
        texts = self.spelling.undo(_each(self._processor.decode, ids))
        return [text.strip(" ").replace(STAND_IN, SPACE_MARK) for text in texts]

    def resegment(self, ids: list[list[int]], alpha: float, seed: int) -> list[list[int]]:
        """The same texts in pieces drawn at random: `alpha` is BPE's dropout rate, or the unigram model's exponent."""
        texts = self._processor.decode(ids)
        sentencepiece.set_random_generator_seed(seed)
        with ThreadPoolExecutor(1) as thread:  # Only a new thread picks up the seed.
            drawn = thread.submit(self._processor.encode, texts, enable_sampling=True, alpha=alpha, nbest_size=-1)
        return [[TAG, *new] if old[:1] == [TAG] else new for old, new in zip(ids, drawn.result(), strict=True)]


@dataclass(frozen=True)
class Vocabulary:
    source: Tokenizer
    target: Tokenizer

    @property
    def joint(self) -> bool:
        """Whether an id means the same on both sides."""
        return self.source.model == self.target.model

    @property
    def languages(self) -> tuple[str, str]:
        return self.source.language, self.target.language

    def sides(self, direction: str | None) -> tuple[Tokenizer, Tokenizer]:
        """What a model reads and what it writes."""
        return (self.target, self.source) if direction == "target-to-source" else (self.source, self.target)

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        description = {}
        for side, tokenizer in zip(SIDES, (self.source, self.target), strict=True):
            name = "joint.model" if self.joint else f"{side}.model"
            (folder / name).write_bytes(tokenizer.model)
            description[side] = {"model": name, "language": tokenizer.language, "spelling": asdict(tokenizer.spelling)}
        write_json(folder / "vocabulary.json", description)

    @classmethod
    def load(cls, folder: Path) -> Self:
        described = read_json(folder / "vocabulary.json")
        described["source"]["spelling"].setdefault("normalise", True)
        source, target = (
            Tokenizer((folder / side["model"]).read_bytes(), Spelling(**side["spelling"]), side["language"])
            for side in map(described.get, SIDES)
        )
        return cls(source, target)

    @classmethod
    def learn(
        cls, sources: Sequence[str], targets: Sequence[str], languages: tuple[str, str], settings: VocabularySettings
    ) -> Self:
        spellings = [_spelling(settings, side, language) for side, language in zip(SIDES, languages, strict=True)]
        texts = [_prepared(sources, spellings[0]), _prepared(targets, spellings[1])]
        models = [_learn(texts[0] + texts[1], settings)] * 2 if settings.joint else [_learn(t, settings) for t in texts]
        return cls(*map(Tokenizer, models, spellings, languages))


def _each(call: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """For a batch, SentencePiece starts a thread, which takes longer than a few sentences do."""
    return list(map(call, items) if len(items) < 8 else call(list(items)))


def _spelling(settings: VocabularySettings, side: Side, language: str) -> Spelling:
    moses = language.partition("-")[0] if settings.moses else None
    return Spelling(settings.lowercase in (True, side), moses, language, normalise=side == "source")


def _prepared(texts: Sequence[str], spelling: Spelling) -> list[str]:
    return [text.strip(" ").replace(SPACE_MARK, STAND_IN) for text in spelling.apply(texts)]


def usual_size(lines: int, characters: int) -> int:
    """For so many lines, which hold so many distinct characters."""
    return min(32_000, RESERVED + characters + round(16 * math.sqrt(lines)))


def _learn(texts: list[str], settings: VocabularySettings) -> bytes:
    characters = Counter("".join(texts))
    size = usual_size(len(texts), len(characters)) if settings.size == "auto" else settings.size
    # SentencePiece fails when the alphabet outgrows the vocabulary, so the rarest characters are left to the bytes.
    if rare := characters.most_common()[(size - RESERVED) * 4 // 5 :]:
        blanks = {ord(character): " " for character, _ in rare}
        texts = [text.translate(blanks) for text in texts]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type=settings.model,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        max_sentence_length=1 << 16,
        pad_id=PAD,
        bos_id=BOS,
        eos_id=EOS,
        unk_id=UNK,
        control_symbols=["<synthetic>"],
        num_threads=1,  # The result would depend on the number.
        minloglevel=2,
    )
    return model.getvalue()
