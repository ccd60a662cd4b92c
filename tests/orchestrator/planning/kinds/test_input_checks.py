"""What `plan` finds in the user's files before anything runs."""

from pkgutil import resolve_name

import pytest

from tests.support.files import REFERENCE_A, WMT, zipped
from tests.support.toy import pairs
from tutti.jobs.errors import InputError
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.work import Work
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.store.attempts import Attempt

RIGHT, SWAPPED = "{source: english, target: german}", "{source: german, target: english}"


@pytest.fixture
def plan(tmp_path):
    english, german = zip(*pairs(60), strict=True)
    files = {"english": english[20:], "german": german[20:], "dev.en": english[:20], "dev.de": german[:20]}
    for name, lines in files.items():
        write_lines(tmp_path / name, lines)

    def plan(system="{kind: smt}", train=RIGHT, dev="{source: dev.en, target: dev.de}", more="{}", target="de"):
        data = f"{{languages: [en, {target}], train: {train}, dev: {dev}, corpora: {more}}}"
        (tmp_path / "experiments.yaml").write_text(f"data: {data}\nsystems:\n  one: {system}\n")
        opened = open_plan(tmp_path / "experiments.yaml", (), None)
        opened.planner.data.inputs.check()
        return opened

    return plan


def test_swapped_sides_are_refused_unless_both_ways_are_listed(plan):
    plan(train=f"[{RIGHT}, {SWAPPED}]")
    with pytest.raises(InputError, match="source of 'train' is in the language of the target of 'dev'"):
        plan(train=SWAPPED)
    with pytest.raises(InputError, match=r"`source` is .*dev\.de.*Swap them"):
        plan(train="{source: dev.de, target: dev.en}", dev="{holdout: 2}")


@pytest.mark.parametrize(("target", "text"), [("zh", "火车晚点了"), ("th", "รถไฟมาสาย"), ("uk", "Потяг запізнюється")])
def test_the_scripts_alone_show_swapped_columns(plan, tmp_path, target, text):
    write_lines(tmp_path / "a.tsv", [f"{text}\tThe train is late"] * 30)
    plan(train="{file: a.tsv, columns: [2, 1]}", dev="{holdout: 2}", target=target)
    with pytest.raises(InputError, match=f"source of 'train' is written like {target}"):
        plan(train="{file: a.tsv}", dev="{holdout: 2}", target=target)


def test_monolingual_text_in_the_source_language_is_refused(plan):
    plan("{kind: ngram-lm, corpora: [news]}", more="{news: {monolingual: german}}")
    with pytest.raises(InputError, match="'news' needs text in de"):
        plan("{kind: ngram-lm, corpora: [news]}", more="{news: {monolingual: english}}")


@pytest.mark.parametrize(("dev", "count"), [("{source: dev.en, target: dev.de}", 20), ("{holdout: 7}", 7)])
def test_an_external_file_of_the_wrong_length_is_refused(plan, tmp_path, dev, count):
    with pytest.raises(InputError, match=f"has 40 lines, but the set 'dev' has {count}"):
        plan("{kind: external, translations: {dev: german}}", dev=dev)
    write_lines(tmp_path / "list", ["0 ||| Hallo ||| f= 1 ||| 1"])
    with pytest.raises(InputError, match=f"translates 1 sentences, but the set 'dev' has {count}"):
        plan("{kind: external, nbest: {dev: list}}", dev=dev)


@pytest.mark.parametrize("file", ["wmt.zip/a.xml#good", "submitted"])
def test_an_external_system_is_lined_up_with_a_wmt_set(plan, tmp_path, file):
    (tmp_path / "wmt.zip").write_bytes(zipped({"a.xml": WMT}))
    write_lines(tmp_path / "submitted", [*REFERENCE_A[:2], "Viel Glück.", REFERENCE_A[2]])
    opened = plan(f"{{kind: external, translations: {{dev: {file}}}}}", dev="{file: wmt.zip/a.xml}")
    opened.store.create()
    steps = {step.job.kind: step for step in opened.steps()}
    for step in (steps["read-set"], steps["external"]):
        (folder := opened.store.work(step.key)).mkdir()
        resolve_name(step.job.function)(Work(folder), **step.arguments)
        Attempt(opened.store, step.key, folder).publish({})
    assert read_lines(opened.store.folder(step.key) / "translations.txt") == REFERENCE_A


def test_only_a_table_that_the_first_reader_misread_gets_a_new_key(plan, tmp_path):
    def version(text):
        (tmp_path / "a.tsv").write_text(text)
        return next(step.job.version for step in plan(train="{file: a.tsv}").steps() if step.job.kind == "read")

    assert version("yes\tja") == version("de\ten\nja\tyes") == 1
    assert version("German\tEnglish\nja\tyes") == version('no\tnein\n"yes, sir"\t"ja, Herr"') == 2
