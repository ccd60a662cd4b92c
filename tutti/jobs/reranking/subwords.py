"""From the pieces that a toolkit prints to the text that they spell.

A mark may also be plain text, so the file as a whole decides which marks it uses.
"""

import re
from collections.abc import Sequence

CONTINUATION = re.compile(r"(?<=\S)@@(\s|$)")
JOINER = re.compile(" ?￭ ?")
SPECIAL = r"(?:</?s>|<pad>|<[be]os>|<\|endoftext\|>|__[a-z]{2,3}__|[a-z]{3}_[A-Z][a-z]{3}(?= |$))"
"""Where a sentence starts and ends, padding, and the language tags of multilingual models."""
OPENING, CLOSING = re.compile(rf"^(?:{SPECIAL} ?){{1,4}}"), re.compile(rf"{SPECIAL}(?: ?<pad>)*+$")
BYTES = re.compile(r"(?:<0x[0-9A-F]{2}>)+")


def without_subword_marks(texts: Sequence[str]) -> list[str]:
    """Undoes BPE (@@), SentencePiece with its byte fallback, and OpenNMT's joiner."""
    sample = [text for text in texts[:: len(texts) // 5000 + 1] if text]
    for edge in (OPENING, CLOSING):
        if 2 * sum(edge.search(text) is not None for text in sample) > len(sample):
            texts = [edge.sub("", text).strip() for text in texts]
    if 2 * sum("▁" in text for text in sample) > len(sample):
        return [BYTES.sub(_character, text.replace(" ", "").replace("▁", " ")).strip() for text in texts]
    texts = [JOINER.sub("", text) if "￭" in text else text for text in texts]
    return [CONTINUATION.sub("", text) if "@@" in text else text for text in texts]


def _character(pieces: re.Match[str]) -> str:
    data = bytes.fromhex(pieces[0].replace("<0x", "").replace(">", ""))
    return re.sub("[\r\n]", " ", data.decode(errors="replace"))
