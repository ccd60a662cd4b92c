"""A Hugging Face tokeniser, for which a user's text is always text, even where it spells a control token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from threading import Lock
from typing import Any

from tutti.jobs.arrays import IdLists
from tutti.jobs.errors import InputError

SEAM = "\0"
"""No token reaches across it."""

_LOCK = Lock()
"""A tokeniser switches between its two sides in place."""


class Pieces:
    """The tokeniser of a model's folder."""

    def __init__(self, folder: Path) -> None:
        from transformers import AutoTokenizer

        self.inner: Any = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        self.ids: dict[str, int] = self.inner.get_vocab() | getattr(self.inner, "lang_token_to_id", {})
        added = {token.content for token in self.inner.added_tokens_decoder.values() if token.special}
        tags = {token for token in self.ids if re.fullmatch(r">>\w+<<|<2[a-z]\w+>|__[a-z]{2,3}__", token)}
        self.controls: set[str] = {*self.inner.all_special_tokens, *added, *tags}
        self.control = re.compile("|".join(map(re.escape, sorted(self.controls, key=len, reverse=True))))

    def defused(self, text: str) -> str:
        """With a seam inside each control token. Marian takes whatever starts with >> for a tag."""
        text = self.control.sub(lambda found: SEAM.join([found[0][0], found[0][1:]]), text.replace(SEAM, ""))
        return f">{SEAM}{text[1:]}" if text.startswith(">>") else text

    def encode(self, texts: Sequence[str], target: bool = False) -> list[list[int]]:
        """Control tokens count, unless they have been `defused`."""
        parts = [text.split(SEAM) for text in texts]
        side = "text_target" if target and hasattr(self.inner, "spm_target") else "text"
        options = {side: list(chain.from_iterable(parts)), "add_special_tokens": False, "verbose": False}
        with _LOCK:
            ids = iter(self.inner(**options)["input_ids"] if parts else ())
        return [list(chain.from_iterable(islice(ids, len(each)))) for each in parts]

    def decode(self, ids: IdLists, target: bool) -> list[str]:
        side = {"use_source_tokenizer": not target} if hasattr(self.inner, "spm_target") else {}
        with _LOCK:
            return [self.inner.decode(list(each), clean_up_tokenization_spaces=False, **side) for each in ids]

    def only(self, text: str) -> int:
        """The id of a text that must be one token."""
        if text in self.ids:
            return self.ids[text]
        last = self.encode([f"a{text}"])[0][-1]  # At the start of a text, a tokeniser may add a space.
        if self.decode([[last]], target=True) != [text]:
            raise InputError(f"{text!r} is not one token of this model.")
        return last


@dataclass(frozen=True)
class PretrainedTokenizer:
    """A `Tokenizer`."""

    pieces: Pieces = field(compare=False)
    vocabulary: int
    """A hash of its tokens."""
    language: str
    size: int
    eos: int
    target: bool
    after: str = ""
    """The end of the prompt, which decides how the first word is segmented."""
    lowercase: bool = False

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        skipped = len(self.pieces.encode([self.after.rstrip(" ")])[0])
        texts = [self.after + self.pieces.defused(" ".join(text.strip().splitlines())) for text in texts]
        return [ids[skipped:] for ids in self.pieces.encode(texts, self.target)]

    def decode(self, ids: IdLists) -> list[str]:
        """Bytes can spell a line break that no single token holds."""
        return [" ".join(text.splitlines()).strip() for text in self.pieces.decode(ids, self.target)]

    @cached_property
    def forbidden(self) -> list[int]:
        breaks = [token for token, text in enumerate(self._texts) if len(f"{text}.".splitlines()) > 1]
        controls = [self.pieces.ids[token] for token in self.pieces.controls if token in self.pieces.ids]
        unused = range(len(self._texts), self.size)
        return sorted(token for token in {*breaks, *controls, *unused} - {self.eos} if token < self.size)

    @cached_property
    def blank(self) -> list[int]:
        return [token for token, text in enumerate(self._texts) if not text.strip() and token != self.eos]

    @cached_property
    def _texts(self) -> list[str]:
        known = max(getattr(self.pieces.inner, "target_encoder", self.pieces.ids).values()) + 1
        return self.pieces.decode([[token] for token in range(min(known, self.size))], self.target)
