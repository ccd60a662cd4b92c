"""Two systems, sentence by sentence."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Self

import numpy as np
import regex
from rich.console import Console
from rich.text import Text

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.bootstrap import paired_bootstrap
from tutti.jobs.metrics.scoring import Scores
from tutti.jobs.metrics.table import METRICS, MetricName, metric, metric_title
from tutti.orchestrator.reports.escaping import printable
from tutti.orchestrator.reports.results import Output, Report, Result
from tutti.orchestrator.store.steps import Store

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = regex.compile(rf"(?:(?![{UNSPACED}])\w)+|\X")
"""A word, or one character where words have no spaces between them."""
TIE = 1e-6


@dataclass(frozen=True)
class Pair:
    """Two systems on one set."""

    names: tuple[str, str]
    set_name: str
    outputs: tuple[Output, Output]
    sources: list[str]
    references: list[list[str]]
    """The lines of each file."""
    first: list[str]
    second: list[str]

    @classmethod
    def of(cls, report: Report, first: str, second: str, set_name: str | None = None) -> Self:
        """By default on the first test set with references that both have translated."""
        a, b = find(report, first), find(report, second)
        shared = shared_sets(report, a, b)
        if set_name is not None and set_name not in shared:
            raise InputError(f"They have no translations of a set '{set_name}'. {suggestion(set_name, shared)}")
        name, root = set_name or shared[0], report.steps.store.root
        found, outputs = report.record.sets[name], (a.outputs[name], b.outputs[name])
        references = [read_lines(root / path) for path in found.references]
        translations = (read_lines(output.translations) for output in outputs)
        return cls((a.name, b.name), name, outputs, read_lines(root / found.source), references, *translations)

    def differing(self) -> list[int]:
        return [line for line, (a, b) in enumerate(zip(self.first, self.second, strict=True)) if a != b]


def find(report: Report, name: str) -> Result:
    result = report.best_trials.get(name) or report.results.get(name)
    members = [other for other in report.results if other.startswith(f"{name}/")]
    if name in report.record.undecided:
        raise InputError(f"'{name}' waits for a search to end. Finish it with: tutti run")
    if result is None and members:
        raise InputError(f"'{name}' stands for {len(members)} systems. Name one, such as '{members[0]}'.")
    if result is None:
        raise InputError(f"There is no system '{name}'. {suggestion(name, report.results)}")
    if not result.system.sets:
        raise InputError(f"'{name}' does not translate from source to target, so there is nothing to compare.")
    if not result.outputs:
        raise InputError(f"'{name}' has no translations yet. Make them with: tutti run --only {name}")
    return result


def shared_sets(report: Report, first: Result, second: Result) -> list[str]:
    names = dict.fromkeys([*report.test_sets, *report.scored_sets, *report.record.sets])
    if not (shared := [name for name in names if name in first.outputs and name in second.outputs]):
        raise InputError("They have translated no set in common yet. Finish them with: tutti run")
    return shared


def print_comparison(store: Store, pair: Pair, name: MetricName, top: int, console: Console) -> None:
    (a, b), differing = map(printable, pair.names), pair.differing()
    say = _Printer(console)
    say(f"{b} against {a} on {printable(pair.set_name)}, {len(pair.sources):,} sentences", "bold")
    if not all(output.step for output in pair.outputs):
        say(f"{len(differing):,} translations differ. With no scores, people must judge them: see --sheet.")
        for line in differing[:top]:
            say.sentence(pair, line, f"Line {line + 1}")
        return
    first, second = (Scores.load(store.folder(output.step or "")) for output in pair.outputs)
    measure, before, after = metric(name, first.settings), first.sentence(name), second.sentence(name)
    gains = (after - before) * (1 if METRICS[name].higher_is_better else -1)
    better, worse = int((gains > TIE).sum()), int((gains < -TIE).sum())
    p_value = paired_bootstrap(measure, second.statistics[name], first.statistics[name])
    change = second.corpus(name) - first.corpus(name)
    say(f"{metric_title(name)} {first.corpus(name):.2f} → {second.corpus(name):.2f} ({change:+.2f}, p = {p_value:.3f})")
    say(f"By sentence {metric_title(name)}, {b} is:")
    say("\n".join(shares(better, len(gains) - better - worse, worse)))
    say(f"{len(gains) - len(differing):,} translations are identical.")
    for sign, count, title in ((1, better, "gains"), (-1, worse, "losses")):
        if lines := np.argsort(-sign * gains, kind="stable")[: min(top, count)].tolist():
            say(f"\nLargest {title}", "bold underline")
        for line in lines:
            say.sentence(pair, line, f"Line {line + 1}: {metric_title(name)} {before[line]:.1f} → {after[line]:.1f}")


def shares(better: int, equal: int, worse: int) -> Iterator[str]:
    total = better + equal + worse
    for word, count in (("better", better), ("equal", equal), ("worse", worse)):
        yield f"  {word:6} {count:7,} {count / total:7.1%}"


def marked(first: str, second: str, in_colour: bool) -> tuple[Text, Text]:
    """Each text with the words that the other lacks in colour, or else in brackets."""
    words = WORD.findall(printable(first)), WORD.findall(printable(second))
    texts = Text(), Text()
    # A lone space that matches must not split a changed phrase in two.
    for change, *bounds in SequenceMatcher(str.isspace, *words, autojunk=False).get_opcodes():
        for side, colour in enumerate(("bold red", "bold green")):
            part = "".join(words[side][bounds[2 * side] : bounds[2 * side + 1]])
            if change == "equal" or not part:
                texts[side].append(part)
            else:
                texts[side].append(part if in_colour else f"⟦{part}⟧", colour)
    return texts


@dataclass(frozen=True)
class _Printer:
    console: Console

    def __call__(self, text: str, style: str = "") -> None:
        self.console.print(Text(text, style), soft_wrap=True)

    def sentence(self, pair: Pair, line: int, title: str) -> None:
        in_colour = self.console.color_system is not None and not self.console.no_color
        rows = [("source", Text(printable(pair.sources[line])))]
        rows += [("reference", Text(printable(reference[line]))) for reference in pair.references]
        rows += zip(map(printable, pair.names), marked(pair.first[line], pair.second[line], in_colour), strict=True)
        self(f"\n{title}", "bold")
        indent = max(Text(name).cell_len for name, _ in rows) + 2
        for name, text in rows:
            head = Text(f"  {name}", "dim")
            head.truncate(indent + 2, pad=True)
            # A pipe gets whole lines, which can be searched.
            parts = (
                text.wrap(self.console, max(20, self.console.width - indent - 2))
                if self.console.is_terminal
                else [text]
            )
            self.console.print(Text.assemble(head, Text("\n" + " " * (indent + 2)).join(parts)), soft_wrap=True)
