"""`tutti.run` and `tutti.results`, in a notebook and in a script."""

import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import tutti
from tests.support.toy import Toy, guarded_environment

NOTEBOOK = Path(__file__).parents[2] / "docs/notebook.ipynb"


def test_the_example_notebook_runs_twice_in_one_kernel(tmp_path):
    notebook, log = nbformat.read(NOTEBOOK, 4), tmp_path / "network.log"
    NotebookClient(notebook, timeout=900).execute(cwd=tmp_path, env=guarded_environment(log))
    first, second, translation, mistake = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    assert any(" steps in " in output.get("data", {}).get("text/plain", "") for output in first)
    assert "<table" in first[-1].data["text/html"]
    assert "averaged" in second[-1].data["text/plain"]
    assert translation[-1].data["text/plain"].startswith("['")
    assert "Did you mean 'epochs'" in mistake[-1].text
    assert not Toy(tmp_path).blocked()


def test_results_hold_the_figures_and_the_systems_of_the_commands(finished):
    results, reported = tutti.results(finished.file), finished.report()["systems"]["final"]["sets"]["test"]
    assert results.table().loc["final", "test/bleu"] == pytest.approx(reported["bleu"])
    assert len(results.table(trials=True)) > len(results.table())
    assert "Best on dev" in repr(results)
    sources = (finished.folder / "test.en").read_text().splitlines()
    assert results.system("final").translate(sources) == Path(reported["translations"]).read_text().splitlines()


def test_changes_are_python_values_and_faults_are_exceptions(finished):
    changes = {"systems.twins.grid.seed": np.arange(2, 4), "data.dev.source": Path("dev.en")}
    assert tutti.results(finished.file, set=changes).table().equals(tutti.results(finished.file).table())
    with pytest.raises(tutti.InputError, match=r"<dict>: systems: This setting is needed"):
        tutti.results(
            {
                "data": {
                    "languages": ["en", "de"],
                    "dev": dict.fromkeys(("source", "target"), finished.folder / "dev.en"),
                }
            }
        )


def test_a_failed_run_raises_with_what_was_built_and_a_ray_of_the_users_is_refused(tmp_path):
    toy = Toy.create(tmp_path, "theirs: {kind: external, translations: {dev: dev.de, test: test.de}}")
    script = """if True:
        import sys, tutti
        try:
            tutti.run(set={"systems.lm": {"kind": "ngram-lm", "model": "dev.de"}})
        except tutti.RunError as error:
            print(error, error.results.table().loc["theirs", "test/bleu"].round())
    """

    def printed(code):
        options = {"cwd": tmp_path, "env": toy.environment, "capture_output": True, "text": True}
        return "".join(
            vars(subprocess.run([sys.executable, "-c", code], **options))[name] for name in ("stdout", "stderr")
        )

    assert "Ray is imported already" in printed("import ray, tutti; tutti.run()")
    assert "100.0\n" in (output := printed(script)), output
