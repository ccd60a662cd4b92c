import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tutti
from tutti.jobs.metrics.table import lower_is_better, metric_key, metric_title

MODULE = """
from tutti.jobs.metrics.bleu import Bleu

class Length(Bleu):
    def score(self, statistics):
        return statistics[:, 0].sum()
"""
USE = """
import sys
from tutti.jobs.metrics import table
assert not {"numpy", "pydantic", "sacrebleu"} & set(sys.modules)

from tutti.jobs.metrics.scoring import score_systems
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.mrt.settings import MrtSettings

MrtSettings(loss="length")
print(score_systems([["a b c"]], [["a"]], MetricSettings(language="de"))[0].summary()["length"])
"""


def test_a_new_metric_is_one_module_and_one_entry(tmp_path):
    copy = shutil.copytree(Path(tutti.__file__).parent, tmp_path / "tutti", ignore=shutil.ignore_patterns("*.nb?"))
    (copy / "jobs/metrics/length.py").write_text(MODULE)
    table, entry = copy / "jobs/metrics/table.py", '"length": Entry("Length", "tutti.jobs.metrics.length:Length"),'
    table.write_text(table.read_text().replace("\nMETRICS = {", "\nMETRICS = {" + entry))
    done = subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "3.0\n", done.stderr


@pytest.mark.parametrize(
    ("name", "title", "falls"),
    [
        ("chrf", "chrF", False),
        ("ter", "TER", True),
        ("nist", "NIST", False),
        ("ter-bleu", "(TER - BLEU) / 2", True),
        ("logprob", "Log probability", False),
        ("comet", "comet", False),
        ("2*comet + chrf+++0.5*ter", "2 comet + chrF++ - 0.5 TER", False),
        ("ter+my-qe", "- TER + my-qe", False),
    ],
)
def test_titles_and_directions(name, title, falls):
    assert (metric_title(name), lower_is_better(name)) == (title, falls)


@pytest.mark.parametrize("ending", ["", "_margin", "_deviation", "_signature"])
def test_the_pluses_in_a_metrics_name_make_no_mix(ending):
    assert metric_key(f"chrf++{ending}") == f"chrfpp{ending}"
    assert metric_key("chrf+++bleu") == "chrfpp_bleu"
