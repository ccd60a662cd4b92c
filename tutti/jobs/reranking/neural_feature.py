"""A neural metric as a feature."""

from tutti.jobs.metrics.neural.metric import NeuralMetric
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import Columns
from tutti.jobs.reranking.mbr import expected_utilities
from tutti.jobs.reranking.settings import WeightingSettings


def neural_columns(model: NeuralModel, mbr: WeightingSettings | None, lists: NBest) -> Columns:
    if mbr:
        return expected_utilities(lists, mbr, NeuralMetric(model, mbr.approximate))
    measure = NeuralMetric(model)
    return {"score": measure.sentence(measure.statistics(lists.texts, (), lists.owners, lists.sources))}
