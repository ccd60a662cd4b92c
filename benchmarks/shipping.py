"""What Tutti's handling of text gains on Multi30k's captions, when they are dressed as software's strings are.

`python -m benchmarks.shipping FOLDER SOURCE REFERENCE` takes an exported member that translates English to German.
"""

import random
import re
import sys
import time
from pathlib import Path

from sacrebleu import BLEU, CHRF

from tutti.jobs.lines import read_lines
from tutti.jobs.shipping.counts import count_broken
from tutti.jobs.systems.description import read_export
from tutti.jobs.systems.system import System

NOUNS = {"dog": "Hund", "street": "Straße", "water": "Wasser", "shirt": "Hemd", "hat": "Hut", "beach": "Strand"}
NOUN = re.compile(rf"\b({'|'.join(NOUNS)})\b")
NUMBER = re.compile(r"\b(two|three|four|five)\b", re.IGNORECASE)
SPANS = ("%(user_id)s", "{0}", "https://example.org/a?b=1", "info@example.org", "🙂")


def measure(system, sources, references):
    def chrf(lines, wanted=references):
        return f"{CHRF(lowercase=True).corpus_score(system.translate(lines), [wanted]).score:.1f}"

    def broken(lines, texts):
        counts = (count_broken([line], [text], "en", "de").values() for line, text in zip(lines, texts, strict=True))
        return f"{sum(any(each.broken for each in line) for line in counts)} of {len(lines)}"

    def paired(lines):
        return [f"{first} {second}" for first, second in zip(lines[::2], lines[1::2], strict=False)]

    system.translate(sources[:20])
    start = time.process_time()
    texts = system.translate(sources)
    yield "CPU seconds", f"{time.process_time() - start:.2f}"
    yield "BLEU", f"{BLEU().corpus_score(texts, [references]).score:.2f}"
    yield "chrF, ignoring case", f"{CHRF(lowercase=True).corpus_score(texts, [references]).score:.1f}"
    yield "in capitals", chrf([line.upper() for line in sources])
    yield "in title case", chrf([re.sub(r"(?<!\S)\w", lambda first: first[0].upper(), line) for line in sources])
    yield "two sentences a line", chrf(paired(sources), paired(references))

    draw = random.Random(0)
    lines = [NUMBER.sub(lambda _: str(draw.randint(11, 999)), line) for line in filter(NUMBER.search, sources)]
    yield "numbers broken", broken(lines, system.translate(lines))
    with_noun = list(filter(NOUN.search, sources))
    lines = [NOUN.sub(draw.choice(SPANS), line, 1) for line in with_noun]
    yield "placeholders, links and emoji broken", broken(lines, system.translate(lines))
    lines = [NOUN.sub(r"<b>\1</b>", line, 1) for line in with_noun]
    yield "tags broken", broken(lines, texts := system.translate(lines))
    nouns = [NOUNS[NOUN.search(line)[0]] for line in with_noun]
    right = [
        bool(re.search(rf"<b>{noun}\w*</b>", text)) for noun, text in zip(nouns, texts, strict=True) if noun in text
    ]
    yield "tags around just the noun, where it is in the translation", f"{sum(right)} of {len(right)}"


if __name__ == "__main__":
    folder, *files = map(Path, sys.argv[1:])
    spec = read_export(folder)
    unaided = spec.model_copy(update={"decode": spec.decode.unaided(spec.load().source_length)})
    columns = [dict(measure(System(each.load()), *map(read_lines, files))) for each in (unaided, spec)]
    print("| | Without | With |\n|---|--:|--:|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]} | {columns[1][name]} |")
