import pytest

from tutti.jobs.errors import InputError
from tutti.orchestrator.planning.plan import open_plan

FILE = """\
name: risks
data:
  languages: [en, de]
  train: {source: text, target: text}
  dev: {source: text, target: text}
systems:
  base: {kind: train}
  twins: {kind: train, grid: {seed: [2, 3]}}
  averaged: {kind: average, of: base, last: auto}
  lm: {kind: neural-lm}
  risk: {kind: mrt, %s}
"""


@pytest.fixture
def steps(tmp_path):
    def plan(settings, function="def loss(*texts): ..."):
        (tmp_path / "text").write_text("one two three\n")
        (tmp_path / "mine.py").write_text(function)
        (tmp_path / "experiments.yaml").write_text(FILE % settings)
        graph = open_plan(tmp_path / "experiments.yaml", None, None).planner.graph
        return {step.key: step.arguments for step in graph.steps.values() if step.job.kind == "mrt"}

    return plan


def test_a_grid_of_members_and_a_grid_of_settings_multiply(steps):
    planned = steps("of: twins, grid: {loss: [bleu, ter, nist], alpha: [5e-3, 1]}").values()
    assert len({(each["start"], each["settings"].loss, each["settings"].alpha) for each in planned}) == 12


def test_the_key_follows_the_users_function_and_not_the_passes(steps):
    assert steps("of: averaged, loss: bleu").keys() == steps("of: averaged, pass_tokens: 100").keys() != set()
    assert (
        steps("of: base, loss: 'mine.py:loss'").keys() != steps("of: base, loss: 'mine.py:loss'", "loss = len").keys()
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("of: lm", "is a language model"),
        ("of: base, loss: blue", "Did you mean 'bleu'"),
        ("of: base, loss: 'mine.py:los'", "Did you mean 'loss'"),
        ("of: base, samples: 1", "samples"),
    ],
)
def test_mistakes_are_refused_with_their_line(steps, settings, message):
    with pytest.raises(InputError, match=f"experiments.yaml:11: .*{message}"):
        steps(settings)
