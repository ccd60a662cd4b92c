"""Pretrained members and adaptation, planned from a file. The steps run in this process, one after another."""

import subprocess
import sys
from pkgutil import resolve_name

import pytest
import torch
from safetensors.torch import load_file

from tests.support.hub import serving
from tests.support.lessons import curve, notes
from tests.support.toy import Toy
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json
from tutti.jobs.lines import read_lines
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import WEIGHTS
from tutti.jobs.systems.description import read_export
from tutti.jobs.systems.export import export, export_transformers
from tutti.jobs.work import SUMMARY, Work
from tutti.orchestrator.execution.capacity import Amount, Bookings
from tutti.orchestrator.planning.plan import open_plan

SYSTEMS = """
t5:       {kind: pretrained, model: T5}
tuned:    {kind: train, from: t5, updates: 30, learning_rate: 0.02, dropout: 0.1}
adapted:  {kind: train, from: tuned, lora: 2, updates: 4, checkpoint_every: 2, corpora: taught}
averaged: {kind: average, of: adapted, last: 2}
risk:     {kind: mrt, of: averaged, updates: 2, batch_sentences: 4, samples: 3}
both:     {kind: ensemble, of: [tuned, risk]}
llm:      {kind: pretrained, model: LLAMA, examples: 2}
chat:     {kind: train, from: llm, lora: 2, updates: 2}
channel:  {kind: pretrained, model: LLAMA, direction: target-to-source}
fluency:  {kind: pretrained, model: LLAMA, language_model: true}
base:     {kind: train, updates: 4}
final:    {kind: rerank, of: [both, base], candidates: 2, samples: 2, features: [chat, channel, fluency], folds: 0}
"""
SMALL = (
    "data.dev={source: few.en, target: few.de}",
    "data.test={}",
    "data.corpora.taught={monolingual: few.en, translated_by: tuned}",
    "data.corpora.new={source: more.en, target: more.de}",
    "data.dev_sets.new={source: new.en, target: new.de}",
    "defaults.decode={beam: 2, max_length_ratio: 1}",
)


class Project:
    def __init__(self, folder, model_of):
        self.toy, self.model_of = Toy.create(folder, "base: {kind: train}"), model_of
        for code in ("en", "de"):
            (folder / f"few.{code}").write_text("".join(f"{line}\n" for line in read_lines(folder / f"dev.{code}")[:4]))
            (folder / f"new.{code}").write_text(read_lines(folder / f"more.{code}")[0] + "\n")

    def plan(self, systems, *overrides):
        for family in ("t5", "llama", "nllb"):
            systems = (
                systems.replace(family.upper(), str(self.model_of(family))) if family.upper() in systems else systems
            )
        self.toy.set_systems(systems)
        self.planned = open_plan(self.toy.file, [*SMALL, *overrides], None)
        return self

    def run(self):
        for step in self.planned.steps():
            if not (folder := self.planned.store.folder(step.key)).exists():
                folder.mkdir(parents=True)
                resolve_name(step.job.function)(Work(folder), **step.arguments)
        return self

    def __getitem__(self, name):
        return self.planned.planner.find_one(name).product

    def step(self, name):
        return self.planned.planner.graph.step_of(self[name].member.folder)


@pytest.fixture
def project(tmp_path, model_of):
    return Project(tmp_path, model_of)


@pytest.fixture(scope="module")
def built(tmp_path_factory, model_of):
    project = Project(tmp_path_factory.mktemp("pretrained"), model_of)
    (project.toy.folder / "other.en").write_text("A red dog sees a cat.\nA cat finds a bird.\n")
    return project.plan(SYSTEMS, "data.corpora.taught.monolingual=other.en").run()


def scores(member):
    with torch.no_grad():
        return member.log_probabilities(member.source.encode(["A red dog."]), [member.target_ids(["Ein hund rot."])])


def test_fine_tuning_learns_and_what_it_saves_is_what_it_measured(built):
    folder = built["tuned"].member.folder
    losses = list(curve(folder, "train_loss").values())
    assert losses[-1] < 0.7 * losses[0]
    assert scores(load_member(folder)) > scores(load_member(built["t5"].member.folder)) + 5


def test_a_lora_member_stores_only_its_adapter(built):
    base = built["tuned"].member.folder / WEIGHTS
    for name in ("adapted", "averaged", "risk"):
        folder = built[name].member.folder
        assert all("lora_" in weight for weight in load_file(folder / WEIGHTS))
        assert (folder / "model" / "model.safetensors").samefile(base)
    assert scores(load_member(built["averaged"].member.folder)) != scores(load_member(base.parent))


def test_an_exported_reranker_translates_as_its_steps_did(built, tmp_path):
    export(built["final"].translator, tmp_path / "final")
    assert len({path.stat().st_ino for path in tmp_path.glob("final/*/model/model.safetensors")}) == 2
    sources = read_lines(built.toy.folder / "few.en")
    translations = built.planned.planner.find_one("final").sets["dev"][0] / "translations.txt"
    assert read_export(tmp_path / "final").load().nbest(sources, 1).translations() == read_lines(translations)


@pytest.mark.parametrize("name", ["tuned", "chat"])
def test_placeholders_come_through_a_tokeniser_that_cannot_spell_them(built, name):
    spans = ["%(count)d", "<b>", "</b>", "{0}", "🐕", "https://example.org/~a"]
    (text,) = built[name].translator.load().translate(["A %(count)d <b>dog</b> sees {0} 🐕 https://example.org/~a"])
    assert [text.count(span) for span in spans] == [1] * len(spans)


def test_only_a_single_pretrained_member_is_exported_for_transformers(built, tmp_path):
    for name, message in {"both": "holds one model", "base": "began as a pretrained model"}.items():
        with pytest.raises(InputError, match=message):
            export_transformers(built[name].translator, tmp_path / name)


@pytest.mark.parametrize("name", ["base", "adapted"])
def test_training_goes_on_from_an_export(built, project, tmp_path, name):
    export(built[name].translator, tmp_path / "old")
    systems = "same: {kind: pretrained, model: old}\nmore: {kind: train, from: old, updates: 1, learning_rate: 1.0e-9}"
    project.plan(systems).run()
    expected = scores(load_member(built[name].member.folder))
    for each in ("same", "more"):
        torch.testing.assert_close(scores(load_member(project[each].member.folder)), expected)
    with pytest.raises(InputError, match="was made for en to de"):
        project.plan(systems, "data.languages=[en, fr]")


@pytest.mark.parametrize("name", ["tuned", "chat"])
def test_a_resumed_run_ends_with_the_same_weights(built, tmp_path, name):
    class Crashing(Work):
        def progress(self, done, *_):
            if done == 2:
                raise KeyboardInterrupt

    step = built.step(name)
    train, settings = resolve_name(step.job.function), {"updates": 3, "checkpoint_every": 1, "select": "loss"}
    arguments = step.arguments | {"settings": step.arguments["settings"].model_copy(update=settings)}
    for folder in (whole := tmp_path / "whole", broken := tmp_path / "broken"):
        folder.mkdir()
    train(Work(whole), **arguments)
    with pytest.raises(KeyboardInterrupt):
        train(Crashing(broken), **arguments)
    train(Work(broken), **arguments)
    assert "Resumed at update 1." in notes(broken)
    assert (broken / WEIGHTS).read_bytes() == (whole / WEIGHTS).read_bytes()


def test_a_reverse_member_keeps_every_token_of_its_targets(built):
    tokens = Tokens.load(built.step("tuned").arguments["tokens"])
    assert 4 in tokens.source.ids  # Tutti's own tag for synthetic sources.
    assert tokens.swapped().target.ids.tolist() == tokens.source.ids.tolist()


def test_adaptation_replays_the_parents_corpus_and_is_chosen_on_its_own_dev(project):
    project.plan("""
        base:  {kind: train, updates: 1}
        new:   {kind: train, from: base, corpora: new, dev: new, updates: 1}
        bare:  {like: new, replay: 0}
        mixed: {like: new, corpora: [train, new]}
        mean:  {kind: average, of: new, last: 1}
    """).run()
    assert read_json(project.step("new").arguments["tokens"] / SUMMARY) == {"lines": 39, "replayed": 117}
    sizes = [len(Tokens.load(project.step(name).arguments["tokens"]).rows(1, 0)) for name in ("new", "bare", "mixed")]
    assert sizes == [156, 39, 639]
    for name in ("new", "mean"):
        assert read_lines(project.step(name).arguments["dev_source"]) == read_lines(project.toy.folder / "new.en")
    assert list(project.planned.planner.find_one("base").sets) == ["dev", "new"]
    base = project.step("base").key
    assert project.plan("base: {kind: train}\nfinal: {kind: mbr, of: base, dev: new}")["final"].tuned_on == "new"
    assert project.plan("base: {kind: train, dev: new}").planned.planner.find_one("base").dev == "new"
    assert project.plan("base: {kind: train, updates: 1}", "data.dev_sets={}").step("base").key == base


def test_a_hub_models_commit_is_in_the_key_and_planning_imports_no_torch(project, model_of, monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path / "home") as hub:
        hub.models["lab/small"] = model_of("t5")
        fetch, *_ = project.plan("t5: {kind: pretrained, model: lab/small}").step("t5").needs
        assert hub.commit("lab/small") in fetch.label
        assert fetch.identity["model"]["commit"] == hub.commit("lab/small")
        hub.requests.clear()
        code = "import sys, pathlib; from tutti.orchestrator.planning.plan import open_plan as plan\n"
        code += "plan(pathlib.Path(sys.argv[1]), (), None); sys.exit('torch' in sys.modules)"
        subprocess.run([sys.executable, "-c", code, project.toy.file], check=True)
        assert not hub.requests


def test_a_model_that_no_node_can_hold_is_refused(project):
    project.plan("t5: {kind: pretrained, model: T5}\nall: {kind: train, from: t5}\nsome: {like: all, lora: 4}")
    for step in project.planned.steps():
        step.gigabytes *= 10 / project.step("t5").needs[0].gigabytes if step.job.kind != "model" else 1
    bookings = Bookings([Amount(cpus=2, memory=32)], 1)
    assert bookings.of(project.step("some")).each.memory == pytest.approx(21)
    with pytest.raises(InputError, match="smaller model or `lora`"):
        bookings.of(project.step("all"))


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ("{kind: pretrained, model: T5, direction: target-to-source}", "not de to en"),
        ("{kind: pretrained, model: ./none}", "neither a folder nor a name"),
        ("{kind: pretrained, model: T5, prompt: Translate}", "must hold {source} once"),
        ("{kind: train, lora: 4}", "Add `from`"),
        ("{kind: train, from: base, lora: 4}", "began as a pretrained model"),
        ("{kind: train, from: lora, lora: 8}", "adapter of rank 4"),
        ("{kind: train, from: t5, replay: 1}", "no other corpus"),
        ("{kind: train, from: t5, subword_sampling: 0.1}", "cannot sample"),
        ("{kind: train, dev: nwe}", "Did you mean 'new'"),
        ("{kind: average, of: t5}", "Only a train or neural-lm system has checkpoints"),
        ("{kind: ensemble, of: [t5, base]}", "different vocabularies"),
        ("{kind: ensemble, of: [t5, other]}", "different vocabularies"),
    ],
)
def test_mistakes_are_refused_with_their_line(project, system, message):
    others = "t5: {kind: pretrained, model: T5}\nother: {kind: pretrained, model: LLAMA}\nbase: {kind: train}\n"
    with pytest.raises(InputError, match=f"experiments.yaml:18: .*{message}"):
        project.plan(f"{others}lora: {{kind: train, from: t5, lora: 4}}\nwrong: {system}")


def test_a_student_learns_its_teachers_translations_of_the_sources(project):
    systems = "t5: {kind: pretrained, model: T5}\nstudent: {kind: train, teacher: t5, corpora: new, updates: 1}"
    project.plan(systems, "data.filter.max_ratio=1000").run()
    step, member = project.step("student"), load_member(project["student"].member.folder)
    tokens = Tokens.load(step.arguments["tokens"])
    sources, targets = ([side[row].tolist() for row in range(len(side))] for side in (tokens.source, tokens.target))
    assert set(member.source.decode(sources)) <= set(read_lines(project.toy.folder / "more.en"))
    assert member.target.decode(targets) == project["t5"].translator.load().translate(member.source.decode(sources))
    assert len(targets) > 10
    with pytest.raises(InputError, match=r"student\.teacher: 'lm' cannot translate"):
        project.plan("lm: {kind: ngram-lm}\nstudent: {kind: train, teacher: lm}")


def test_grids_and_searches_over_a_pretrained_member_share_its_files(project):
    systems = """
        t5:    {kind: pretrained, model: T5}
        ranks: {kind: train, from: t5, updates: 1, corpora: new, replay: 0, grid: {lora: [1, 2]}}
        rates: {kind: train, from: t5, search: {space: {learning_rate: {low: 1.0e-4, high: 1.0e-2}}}}
    """
    planned = project.plan(systems).run().planned
    assert sum(step.job.kind == "model" for step in planned.rehearsed) == 1
    members = [load_member(project[f"ranks/lora={rank}"].member.folder) for rank in (1, 2)]
    small, large = (sum(weight.numel() for weight in member.weights().values()) for member in members)
    assert large == 2 * small
