from types import SimpleNamespace

import numpy as np

from tests.jobs.reranking.test_tuning import ENGLISH
from tests.support.lists import corrupted
from tutti.jobs.reranking.cascade import LEFT
from tutti.jobs.reranking.columns import with_columns
from tutti.jobs.reranking.restarts import SavedRestarts
from tutti.jobs.reranking.settings import TuneSettings
from tutti.jobs.reranking.translator import RerankingTranslator
from tutti.jobs.reranking.tuning import fit_weights


def test_the_fast_mode_gives_few_candidates_to_a_costly_feature_and_mostly_chooses_alike(tmp_path):
    lists, references = corrupted(sentences=80, size=40)
    noise = np.random.default_rng(0).normal(size=len(lists.texts))
    values, scored = dict(zip(lists.texts, lists.features["good"] + 50 * noise, strict=True)), []

    def costly(some):
        scored.append(some.sizes.max())
        return {"value": np.array([values[text] for text in some.texts])}

    settings, whole = TuneSettings(method="regression", folds=0), with_columns(lists, [costly(lists)])
    weights = fit_weights(whole, references, settings, ENGLISH, SavedRestarts(None), costly=[0])[0]
    assert "f0.value" in weights.weights.keys() - weights.rough.keys()
    (path := tmp_path / "weights.json").write_text(weights.model_dump_json())
    system = SimpleNamespace(languages=("en", "en"), nbest=lambda sources, count: lists.top(count))
    exact, fast = (RerankingTranslator([[(system, 50)]], [costly], path, spared) for spared in ((), (0,)))
    chosen = [each.nbest(lists.sources, 1).texts for each in (exact, fast)]
    assert scored[-2:] == [40, LEFT]
    assert np.equal(*chosen).mean() > 0.95 > 0.5 > np.equal(chosen[0], lists.translations()).mean()
    assert fast.nbest(lists.sources, 50).texts == exact.nbest(lists.sources, 50).texts
