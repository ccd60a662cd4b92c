"""Two systems, sentence by sentence."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
import regex
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from tutti.jobs.arrays import Floats
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.metrics.scoring import Scores
from tutti.jobs.metrics.table import metric_sign, metric_title
from tutti.orchestrator.reports.breakdowns import SentenceGroups, WordGroups, sentence_groups
from tutti.orchestrator.reports.escaping import printable
from tutti.orchestrator.reports.gains import difference
from tutti.orchestrator.reports.pair import Pair, shares
from tutti.orchestrator.reports.significance import Bootstrap, reported_metrics
from tutti.orchestrator.reports.table import FAVOURED, FAVOURED_LEGEND, TUNED, TUNED_LEGEND

MOST_GROUPS = 12
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = regex.compile(rf"(?:(?![{UNSPACED}])\w)+|\X")
"""A word, or one character where words have no spaces between them."""
TIE = 1e-6


def print_comparison(pair: Pair, name: str, top: int, console: Console) -> None:
    (a, b), differing, say = map(printable, pair.names), pair.differing(), _Printer(console)
    outputs = [result.outputs[pair.set_name] for result in pair.results]
    say(f"{b} against {a} on {printable(pair.set_name)}, {len(pair.sources):,} sentences", "bold")
    if not all(output.statistics for output in outputs):
        say(f"{len(differing):,} translations differ. With no scores, people must judge them: see --sheet.")
        for line in differing[:top]:
            say.sentence(pair, line, f"Line {line + 1}")
        return
    if name not in (known := [one for one in reported_metrics(outputs[0].scores) if one in outputs[1].scores]):
        raise InputError(f"They have not both been scored in '{name}'. {suggestion(name, known)}", "--metric")
    sides, title = [[one.load() for one in output.statistics] for output in outputs], metric_title(name)
    before, after = (np.mean([seed.sentence(name) for seed in side], axis=0) for side in sides)
    gains = (after - before) * metric_sign(name)
    better, worse = int((gains > TIE).sum()), int((gains < -TIE).sum())
    say("\n".join(map(printable, _corpus_scores(pair, name))))
    say(f"By sentence {title}, {b} is:")
    say("\n".join(shares(better, len(gains) - better - worse, worse)))
    say(f"{len(gains) - len(differing):,} translations are identical.")
    if pair.references:
        _print_breakdowns(pair, name, sides, say)
    for sign, count, heading in ((1, better, "gains"), (-1, worse, "losses")):
        if lines := np.argsort(-sign * gains, kind="stable")[: min(top, count)].tolist():
            say(f"\nLargest {heading}", "bold underline")
        for line in lines:
            say.sentence(pair, line, f"Line {line + 1}: {title} {before[line]:.1f} → {after[line]:.1f}")


def _corpus_scores(pair: Pair, name: str) -> Iterator[str]:
    """On the unseen lines first, if there are such."""
    report, (first, second), bootstrap = pair.report, pair.results, Bootstrap()
    parts = [one for one in report.sets.values() if one.whole == pair.set_name]
    parts = [one for one in parts if one.name in first.outputs and one.name in second.outputs]
    for found in (*parts, report.sets[pair.set_name]):
        outputs = first.outputs[found.name], second.outputs[found.name]
        scores = (
            f"{one.scores[name]:.2f}{TUNED * one.is_tuned}{FAVOURED * (name in result.system.favours)}"
            + (f" σ{one.deviations[name]:.2f}" if one.deviations else "")
            for one, result in zip(outputs, pair.results, strict=True)
        )
        test = difference(report, bootstrap, found.name, second, first, name)
        change = f"{outputs[1].scores[name] - outputs[0].scores[name]:+.2f}"
        change += f", p = {test.p_value:.3f}" if test and test.p_value is not None else ""
        where = f" on the {found.lines:,} unseen lines" if found.whole else " on all" * bool(parts)
        yield f"{metric_title(name)} {' → '.join(scores)} ({change}){where}"
    if any(one.is_tuned for one in outputs):
        yield TUNED_LEGEND
    if any(name in result.system.favours for result in pair.results):
        yield FAVOURED_LEGEND
    if means := [f"{len(one.seeds)} seeds of {one.name}" for one in pair.results if one.seeds]:
        yield f"Scores are means over {' and '.join(means)}. The test resamples seeds as well as sentences."


def _print_breakdowns(pair: Pair, name: str, sides: list[list[Scores]], say: "_Printer") -> None:
    words = WordGroups(pair.report, pair.set_name)
    tables: list[tuple[SentenceGroups | WordGroups, str, list[list[Floats]]]] = [
        (groups, metric_title(name), [[groups.scores(seed, name) for seed in side] for side in sides])
        for groups in sentence_groups(pair.report, pair.set_name)
    ]
    tables.insert(1, (words, "F1", [list(map(words.f_scores, side.values())) for side in pair.seeds]))
    for groups, measure, figures in tables:
        before, after = (np.mean(side, axis=0) for side in figures)
        rows = list(range(len(groups.labels)))
        if is_cut := len(rows) > MOST_GROUPS:
            rows = sorted(np.argsort(-np.abs(after - before), kind="stable")[:MOST_GROUPS])
        say(f"\n{groups.title}: {measure}" + f", the {MOST_GROUPS} that differ most" * is_cut, "bold underline")
        width = max(cell_len(printable(groups.labels[row])) for row in rows)
        sizes, unit = groups.sizes, "word" if groups is words else "line"
        for row in rows:
            figure = f"{before[row]:6.2f} → {after[row]:6.2f} {after[row] - before[row]:+7.2f}"
            size = f"{sizes[row]:7,} {unit}{' ' if sizes[row] == 1 else 's'}"
            say(f"  {set_cell_size(printable(groups.labels[row]), width)} {size}  {figure}")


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
        first, second = pair.seeds
        rows = [("source", Text(printable(pair.sources[line])))]
        rows += [("reference", Text(printable(reference[line]))) for reference in pair.references]
        rows += [(printable(name), marked(ours[line], pair.second[line], in_colour)[0]) for name, ours in first.items()]
        rows += [(printable(name), marked(pair.first[line], ours[line], in_colour)[1]) for name, ours in second.items()]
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
