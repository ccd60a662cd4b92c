import time
from contextlib import suppress
from functools import cache

import psutil
import pytest

from tests.support.toy import Toy

EVERY_KIND = """
base:      {kind: train}
twins:     {kind: train, init: orthogonal, grid: {seed: [2, 3]}}
deep:      {kind: train, encoder_layers: 2, seed: 4}
r2l:       {kind: train, direction: right-to-left}
reverse:   {kind: train, direction: target-to-source}
ngrams:    {kind: ngram-lm, order: 3, corpora: [train, more]}
words:     {kind: smt}
fluency:   {kind: neural-lm, decoder_layers: 1, width: 32, heads: 2, updates: 20}
adapted:   {kind: train, from: base, corpora: [train, synthetic], updates: 10}
averaged:  {kind: average, of: base, last: auto}
risk:      {kind: mrt, of: averaged, updates: 4}
ensemble:  {kind: ensemble, of: [risk, twins, deep]}
sweep:     {kind: ensemble, of: twins, search: {trials: 3, space: {decode.length_penalty: {low: 0.0, high: 1.5}}}}
consensus: {kind: mbr, of: sweep, candidates: 8}
final:     {kind: rerank, of: ensemble, candidates: 8, method: optuna, trials: 60,
            features: [r2l, reverse, ngrams, words, fluency, mbr, length]}
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker. Those groups start first, and single files fill in after."""
    groups = {}
    for item in items:
        has_own_ray = item.path.stem in ("test_cluster", "test_doctor", "test_scheduler")
        groups[item] = "ray" if has_own_ray else "finished" if "finished" in item.fixturenames else None
        item.add_marker(pytest.mark.xdist_group(groups[item] or f"{item.path.parent.name}-{item.path.stem}"))
    items.sort(key=lambda item: groups[item] or "~")


@pytest.fixture(scope="session")
def model_of(tmp_path_factory):
    """The folder of a tiny model of a family in `tests.support.pretrained`."""
    from tests.support.pretrained import build

    return cache(lambda family: build(family, tmp_path_factory.mktemp(family) / family))


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """One real run of every kind of system, with the `sockets` that it opened. Tests must leave it as they find it."""
    toy = Toy.create(tmp_path_factory.mktemp("finished"), EVERY_KIND)
    toy.sockets = set()
    with (toy.folder / "stdout").open("w") as stdout, (toy.folder / "stderr").open("w") as stderr:
        run = toy.start("run", "--cpus", "2", stdout=stdout, stderr=stderr)
    while run.poll() is None:
        for process in toy.processes():
            with suppress(psutil.Error):
                toy.sockets |= {(found.status, found.laddr, found.raddr) for found in process.net_connections()}
        time.sleep(1)
    run.stdin.close()
    assert run.returncode == 0, (toy.folder / "stderr").read_text()
    return toy
