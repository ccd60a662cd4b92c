import numpy as np

from tutti.jobs.nbest import NBest
from tutti.orchestrator.cli.translate import _warn_of_truncation


def test_a_pool_warns_only_of_lines_that_some_system_truncated(capsys):
    columns = {"truncated": np.array([np.nan, np.nan, 0]), "s1.truncated": np.array([0, 1, np.nan])}
    _warn_of_truncation(NBest.of([["a"], ["b"], ["c"]]).with_features(columns), 10)
    assert capsys.readouterr().err == "Warning: the translation of line 12 reached the length limit.\n"
