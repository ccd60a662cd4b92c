"""Loading a neural metric's model."""

from tutti.jobs.metrics.neural.comet import Comet, JointComet
from tutti.jobs.metrics.neural.embedding import Cosine
from tutti.jobs.metrics.neural.scorer import Scorer
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.models.devices.choice import resident


@resident
def load_scorer(description: str) -> Scorer:
    """From a `NeuralModel` as JSON."""
    model = NeuralModel.model_validate_json(description)
    if model.kind == "embedding":
        return Cosine(model)
    return JointComet(model) if model.kind == "joint" else Comet(model)
