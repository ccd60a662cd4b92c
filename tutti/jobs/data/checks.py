"""What planning verifies of the user's text before any step runs: that it can be read, and is the right way round."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import regex

from tutti.jobs.data.corpus import Languages
from tutti.jobs.data.formats.selection import Selection
from tutti.jobs.data.reading import Block, group_blocks, read_blocks, read_whole
from tutti.jobs.data.settings import Side, TextSettings
from tutti.jobs.errors import InputError
from tutti.jobs.language import canonical, closest, script
from tutti.jobs.lines import ending

SAMPLE_CHARACTERS = 20_000
FEWEST_CHARACTERS = 100
MOST_GROUPS = 20
MARGIN = 0.05
"""By how much each side must be more like the other language. Dialects of one language differ by less."""
UNICODE_SCRIPTS = {"Hans": ["Hani"], "Hant": ["Hani"], "Jpan": ["Hani", "Hira", "Kana"], "Kore": ["Hang"]}
"""Where CLDR's name for a writing system is not that of one script."""

Profile = dict[str, float]
"""The square root of each character n-gram's share."""


@dataclass(frozen=True)
class Input:
    """A set, or one part of a corpus."""

    name: str
    text: TextSettings
    languages: Languages
    is_set: bool

    def check(self) -> int:
        """Raise whatever reading would, and write nothing. Returns the bytes of a corpus's last side."""
        if self.is_set:
            read_whole(self.text, list(self.languages.values()))
            return 0
        return sum(len("\n".join(block[-1]).encode()) for block in read_blocks(self.text, [*self.languages.values()]))

    def samples(self) -> Iterator[tuple[tuple[Selection, ...], dict[Side, Profile]]]:
        """The start of each of its first files, if that is enough to tell its language by."""
        for files in islice(self.text.groups, MOST_GROUPS):
            block: Block = next(group_blocks(self.text, files, list(self.languages.values())), ())
            profiles = {side: _profile(lines) for side, lines in zip(self.languages, block, strict=False)}
            if profiles and all(profiles.values()):
                yield files, profiles


def check_directions(inputs: Sequence[Input], languages: tuple[str, str]) -> None:
    """Refuse text whose sides are swapped, by its files' names, by its scripts, or against the first parallel input."""
    if canonical(languages[0]) == canonical(languages[1]):
        return
    pairs = {files for one in inputs if not one.is_set for files in one.text.groups if len(files) == 2}
    both_ways = {files for files in pairs if files[::-1] in pairs}  # Listed so on purpose.
    for one in inputs:
        for files in one.text.groups:
            if files not in both_ways and _is_named_backwards(files, languages):
                found = f"its `source` is {files[0].title} and its `target` is {files[1].title}"
                raise InputError(f"In '{one.name}', {found}, but `languages` is [{', '.join(languages)}]. Swap them.")
    samples = [(one, *sample) for one in inputs for sample in one.samples()]
    for one, files, profiles in samples:
        if files not in both_ways and _is_in_swapped_scripts(profiles, languages):
            found = f"the source of '{one.name}' is written like {languages[1]}, and its target like {languages[0]}"
            raise InputError(f"{found}. Swap `source` and `target`, or the `columns`.", files[0].title)
    model = next((sample for sample in samples if len(sample[2]) == 2 and sample[1] not in both_ways), None)
    for one, files, profiles in samples:
        if model and files not in both_ways and _is_crossed(profiles, model[2]):
            raise InputError(_crossed(one, list(profiles), model[0].name), files[0].title)


def _crossed(one: Input, sides: list[Side], other: str) -> str:
    if len(sides) == 2:
        found = f"the source of '{one.name}' is in the language of the target of '{other}', and the other way round"
        return f"{found}. Swap `source` and `target`, or the `columns`, of whichever is wrong."
    found = "target" if sides == ["source"] else "source"
    return f"'{one.name}' needs text in {one.languages[sides[0]]}, but this reads like the {found} of '{other}'."


def _is_named_backwards(files: Sequence[Selection], languages: tuple[str, str]) -> bool:
    endings = [ending(chosen.file.name) for chosen in files[:2]]
    return len(endings) == 2 and all(closest((end,), code) for end, code in zip(endings, languages[::-1], strict=True))


def _is_in_swapped_scripts(profiles: dict[Side, Profile], languages: tuple[str, str]) -> bool:
    return len(profiles) == 2 and all(
        _share_in_script(profile, other) > 2 * _share_in_script(profile, own)
        for profile, own, other in zip(profiles.values(), languages, languages[::-1], strict=True)
    )


def _share_in_script(profile: Profile, language: str) -> float:
    names = UNICODE_SCRIPTS.get(script(language), [script(language)])
    try:
        letter = regex.compile("|".join(rf"\p{{sc={name}}}" for name in names))
    except regex.error:  # Unicode has no such script.
        return 0.0
    return sum(root**2 for ngram, root in profile.items() if letter.fullmatch(ngram))


def _is_crossed(profiles: dict[Side, Profile], model: dict[Side, Profile]) -> bool:
    other: dict[Side, Side] = {"source": "target", "target": "source"}
    return all(
        _likeness(profile, model[other[side]]) > _likeness(profile, model[side]) + MARGIN
        for side, profile in profiles.items()
    )


def _profile(lines: Sequence[str]) -> Profile:
    step = 1 + sum(map(len, lines)) // SAMPLE_CHARACTERS
    text = regex.sub(r"[^\p{L}\p{M}]+", " ", " ".join(lines[::step])[: 2 * SAMPLE_CHARACTERS].casefold())
    if len(text) < FEWEST_CHARACTERS:
        return {}
    counts = Counter(text[start : start + order] for order in (1, 2, 3) for start in range(len(text) - order + 1))
    del counts[" "]
    total = counts.total()
    return {ngram: math.sqrt(count / total) for ngram, count in counts.items()}


def _likeness(a: Profile, b: Profile) -> float:
    """The Bhattacharyya coefficient, from 0 to 1."""
    return sum(a[ngram] * b[ngram] for ngram in a.keys() & b.keys())
