import pytest

from tutti.jobs.errors import InputError
from tutti.orchestrator.planning.plan import open_plan

FILE = """\
name: members
data:
  languages: [en, de]
  train: {source: text, target: text}
  dev: {source: text, target: text}
  corpora: {news: {monolingual: text}}
defaults:
  train: {encoder_layers: 3, decoder_layers: 2, width: 128, heads: 4, feed_forward: 512, epochs: 4}
systems:
  base: {kind: train, keep_checkpoints: 20}
  short: {kind: train, updates: 100, checkpoint_every: 30}
  r2l: {kind: train, direction: right-to-left, width: 256}
  twins: {kind: train, grid: {seed: [2, 3], init: [normal, orthogonal]}}
  lm: {kind: neural-lm, corpora: [train, news]}
  averaged: {kind: average, of: base, last: auto}
  new: {%s}
"""


@pytest.fixture
def steps(tmp_path):
    def plan(system):
        (tmp_path / "text").write_text("one two three\n")
        (tmp_path / "experiments.yaml").write_text(FILE % system)
        graph = open_plan(tmp_path / "experiments.yaml", None, None).planner.graph
        own = [step for step in graph.steps.values() if step.label.startswith("new")]
        return [step.arguments for step in own if step.job.kind in ("train", "neural-lm", "average")]

    return plan


@pytest.mark.parametrize(
    "shape",
    [
        "encoder_layers: 8, decoder_layers: 8, width: 960, heads: 24",
        "encoder_layers: 8, decoder_layers: 8, width: 1024, heads: 32",
        "encoder_layers: 10, decoder_layers: 6, width: 1024, heads: 16",
    ],
)
def test_the_papers_architectures_can_be_written_down(steps, shape):
    (arguments,) = steps(f"kind: train, {shape}")
    assert f"width: {arguments['settings'].width}, heads: {arguments['settings'].heads}" in shape


def test_an_average_of_a_grid_is_one_for_each_member(steps):
    assert len({arguments["member"] for arguments in steps("kind: average, of: twins, last: 5")}) == 4


def test_a_continued_run_takes_its_parents_shape_over_the_defaults(steps):
    (arguments,) = steps("kind: train, from: r2l, epochs: 1")
    settings = arguments["settings"]
    assert (settings.width, settings.direction, settings.epochs) == (256, "right-to-left", 1)


def test_what_cannot_change_the_result_makes_no_new_step(steps):
    assert not steps("like: base, accumulation: 4, compile: true, resources: {gpus: 3}, decode: {beam: 9}")
    assert steps("like: base, vocabulary: {size: 500}")


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ("kind: average, of: base, last: 21", "keeps 20. Raise its keep_checkpoints to 21"),
        ("kind: average, of: short, best: 5", "keeps 4"),
        ("kind: average, of: base, best: 2, last: 2", "either last or best"),
        ("kind: average, of: averaged", "has checkpoints"),
        ("kind: train, heads: 3", "3 heads do not divide a width of 128"),
        ("kind: train, from: lm", "cannot continue one another"),
        ("kind: train, from: base, direction: right-to-left", "is left-to-right"),
        ("kind: train, from: base, vocabulary: {size: 500}", "keep the vocabulary of 'base'"),
        ("kind: train, corpora: [train, news]", "monolingual"),
    ],
)
def test_refusals_point_at_the_line(steps, system, message):
    with pytest.raises(InputError, match=rf"(?s)experiments.yaml:16: .*{message}"):
        steps(system)
