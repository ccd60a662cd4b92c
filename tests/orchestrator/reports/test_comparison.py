import csv
import io
import re

import pytest
import sacrebleu
from rich.console import Console

from tests.support.sketches import WORDS, Sketch, pipeline
from tutti.jobs.data.corpus import write_corpus
from tutti.jobs.data.segments import Segment
from tutti.jobs.errors import InputError
from tutti.orchestrator.reports.breakdowns import WordGroups
from tutti.orchestrator.reports.comparison import marked, print_comparison
from tutti.orchestrator.reports.human_evaluation import VERDICT, tally, write_sheet
from tutti.orchestrator.reports.json_report import as_json
from tutti.orchestrator.reports.pair import Pair


@pytest.fixture(scope="module")
def sketch(tmp_path_factory):
    return pipeline(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def pair(sketch):
    return Pair.of(sketch.report(), "base", "ensemble")


def compared(pair, metric="bleu"):
    console = Console(file=io.StringIO(), width=80)
    print_comparison(pair, metric, 2, console)
    return console.file.getvalue()


@pytest.mark.parametrize(("metric", "sign"), [("bleu", 1), ("chrf", 1), ("ter", -1)])
def test_sentences_are_counted_as_sacrebleu_scores_them(pair, metric, sign):
    score = getattr(sacrebleu, f"sentence_{metric}")
    lines = zip(pair.first, pair.second, pair.references[0], strict=True)
    gains = [round(sign * (score(b, [ours]).score - score(a, [ours]).score), 6) for a, b, ours in lines]
    output = compared(pair, metric)
    counts = [int(count) for count in re.findall(r"(?:better|equal|worse) +(\d+)", output)]
    assert counts == [sum(gain > 0 for gain in gains), gains.count(0), sum(gain < 0 for gain in gains)]
    shown = [int(line) - 1 for line in re.findall(r"Line (\d+)", output)]
    assert (gains[shown[0]], gains[shown[2]]) == (max(gains), min(gains))
    assert pair.sources[shown[0]] in output
    assert pair.references[0][shown[0]] in output


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("A dog runs.", "A big cat runs.", ["A ⟦dog⟧ runs.", "A ⟦big cat⟧ runs."]),
        ("打开文件夹", "关闭文件", ["⟦打开⟧文件⟦夹⟧", "⟦关闭⟧文件"]),
        ("[red]x\x1b", "", [r"⟦[red]x\x1b⟧", ""]),
    ],
)
def test_changed_words_are_marked(first, second, expected):
    assert [text.plain for text in marked(first, second, in_colour=False)] == expected


@pytest.mark.parametrize(
    ("name", "on", "message"),
    [
        ("finale", None, "Did you mean 'final'"),
        ("risk", None, "stands for 2 systems"),
        ("reverse", None, "does not translate"),
        ("sweep/trial=2", None, "no translations yet"),
        ("sweep/trial=0", "test", "no translations of a set 'test'"),
    ],
)
def test_what_cannot_be_compared_is_refused(sketch, name, on, message):
    with pytest.raises(InputError, match=message):
        Pair.of(sketch.report(), "base", name, on)


def test_a_search_is_compared_by_its_best_trial(sketch):
    pair = Pair.of(sketch.report(), "base", "sweep")
    assert (pair.names, pair.set_name) == (("base", "sweep/trial=1"), "test")


def test_a_set_without_references_is_translated_and_left_to_people(tmp_path):
    sketch = Sketch(tmp_path, sets=["dev", "blind"], lines=4).add("base", 0.5).add("other", 0.1)
    sketch.record.sets["blind"].references = []
    for system in sketch.record.systems.values():
        system.sets["blind"].score = None
    report = sketch.report()
    assert Pair.of(report, "base", "other").set_name == "dev"
    assert "people must judge them" in compared(Pair.of(report, "base", "other", "blind"))
    assert list(as_json(report, {})["systems"]["other"]["sets"]["blind"]) == ["translations", "source", "references"]


def test_means_over_seeds_are_compared_but_not_judged_by_people(sketch, tmp_path):
    report = sketch.report()
    pair = Pair.of(report, "twins", "final")
    output, mean = compared(pair), report["twins"]
    assert f"BLEU {mean.score('test'):.2f} σ{mean.outputs['test'].deviations['bleu']:.2f} → " in output
    assert all(f"  twins/seed={seed} " in output for seed in (2, 3))
    with pytest.raises(InputError, match="such as 'twins/seed=2'"):
        write_sheet(pair, tmp_path / "sheet.csv", 3)


def test_groups_of_sentences_are_scored_as_sacrebleu_scores_them(tmp_path):
    sketch = Sketch(tmp_path, sets=[])
    references = [" ".join(WORDS[line % 7 :][: 4 + 4 * (line % 3)]) for line in range(30)]
    segments = [Segment(f"doc{line // 2}", "news" if line < 10 else "") for line in range(30)]
    sketch.add_set("dev", references=references, segments=segments)
    pair = Pair.of(sketch.add("a", 0.3).add("b", 0.1).report(), "a", "b")
    output = compared(pair, "chrf")
    for label, rows in {"0–4": range(0, 30, 3), "10–19": range(2, 30, 3), "news": range(10)}.items():
        a, b = (
            sacrebleu.corpus_chrf([lines[row] for row in rows], [[references[row] for row in rows]]).score
            for lines in (pair.first, pair.second)
        )
        assert re.search(rf"{label} +10 lines +{a:.2f} → +{b:.2f}", output)
    assert "Document: chrF, the 12 that differ most" in output


def test_words_are_grouped_by_their_frequency_in_the_training_data(tmp_path):
    sketch = Sketch(tmp_path, sets=[])
    sketch.add_set("dev", references=["often often rare", "never often"])
    key = sketch.record.data["clean train"] = sketch.step("data: clean train")
    text = b"Often often rare\noften\n"
    write_corpus(sketch.store.work(key), {"source": "en", "target": "de"}, [(0, [b"a\nb\n", text])])
    sketch.publish(key)
    words = WordGroups(sketch.report(), "dev")
    assert (words.labels, words.sizes) == (["0", "1", "2–4"], [1, 1, 3])
    # A word counts only on its own line, and only as often as the reference has it there.
    assert words.f_scores(["often often often never", "rare never"]) == pytest.approx([200 / 3, 0, 200 / 3])


def judged(pair, path):
    """The rows of a sheet on which a judge prefers the second system 20 times, and the first 3 times."""
    write_sheet(pair, path, 30)
    head, *rows = csv.reader(io.StringIO(path.read_text("utf-8-sig")))
    for index, row in enumerate(rows[:28]):
        place = row[3:5].index(pair.second[pair.sources.index(row[1])]) + 1
        row[-1] = str(place if index < 20 else 3 - place if index < 23 else 0)
    return [head, *rows]


def save(path, rows, encoding="utf-8", **options):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def test_a_sheet_is_blind_and_shuffled(pair, tmp_path):
    rows = judged(pair, tmp_path / "sheet.csv")[1:]
    assert not re.search("base|ensemble", (tmp_path / "sheet.csv").read_text("utf-8-sig"))
    assert {row[-1] for row in rows[:20]} == {"1", "2"}
    lines = [pair.sources.index(row[1]) for row in rows]
    assert lines != sorted(lines)
    with pytest.raises(InputError, match="may hold judgements"):
        write_sheet(pair, tmp_path / "sheet.csv", 30)


@pytest.mark.parametrize(
    "form",
    [{}, {"encoding": "utf-16", "delimiter": "\t"}, {"encoding": "gbk", "delimiter": ";"}, {"lineterminator": "\r"}],
)
def test_a_tally_survives_the_spreadsheet(pair, tmp_path, form):
    head, *rows = judged(pair, tmp_path / "sheet.csv")
    rows = [[*head, "评语"], *([*row, "好,\n行"] for row in reversed(rows)), [""] * 7]
    lines = tally([pair], [save(tmp_path / "done.csv", rows, **form)])
    assert [int(line.split()[1]) for line in lines[1:4]] == [20, 5, 3]
    assert lines[4:] == ["By the sign test: +17 sentences, unlikely to be chance (p < 0.001).", "Not judged: 2."]


def test_a_tally_turns_round_with_the_systems_and_counts_a_sentence_once(sketch, pair, tmp_path):
    path = save(tmp_path / "done.csv", judged(pair, tmp_path / "sheet.csv"))
    lines = tally([Pair.of(sketch.report(), "ensemble", "base")], [path, path])
    assert [int(line.split()[1]) for line in lines[1:4]] == [3, 5, 20]


def test_a_faulty_sheet_is_refused_at_its_line(sketch, pair, tmp_path):
    head, first, second, *_ = judged(pair, tmp_path / "sheet.csv")
    for rows, message in [
        ([head, first, [*second[:-1], "both"]], r"done.csv:3: 'both' is no answer"),
        ([head, first, first], r"done.csv:3: .* judged twice"),
        ([head, [*first[:-1], ""]], "No row is judged"),
        ([first], re.escape(VERDICT)),
    ]:
        with pytest.raises(InputError, match=message):
            tally([pair], [save(tmp_path / "done.csv", rows)])
    with pytest.raises(InputError, match="no sentence of these two systems"):
        tally([Pair.of(sketch.report(), "base", "final")], [tmp_path / "sheet.csv"])


def test_corpus_text_stays_text_on_the_sheet(tmp_path):
    sketch = Sketch(tmp_path / "store", sets=[])
    sketch.add_set("dev", sources=["=HYPERLINK(A1)"], references=['说"好",行'])
    pair = Pair.of(sketch.add("a", ["@x"]).add("b", ["-y"]).report(), "a", "b")
    write_sheet(pair, tmp_path / "sheet.csv", 5)
    _, row = csv.reader(io.StringIO((tmp_path / "sheet.csv").read_text("utf-8-sig")))
    assert (row[1:3], sorted(row[3:5])) == (["'=HYPERLINK(A1)", '说"好",行'], ["'-y", "'@x"])
