"""Plans the steps of neural metrics: fetching their models, and scoring sets with them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tutti.jobs.errors import InputError
from tutti.jobs.metrics.neural.recognition import recognise
from tutti.jobs.metrics.neural.specs import KNOWN, NeuralModel, NeuralSettings
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import terms
from tutti.orchestrator.planning.graph import Graph, Job
from tutti.orchestrator.planning.kinds.functions import stored
from tutti.orchestrator.planning.kinds.models import stored_model

EMBED = Job("embed", "tutti.jobs.metrics.neural.steps:embed", neural=True)
NEURAL_SCORE = Job("neural-score", "tutti.jobs.metrics.neural.steps:score", neural=True)
JOIN_SCORES = Job("all-scores", "tutti.jobs.metrics.neural.steps:join")


class NeuralMetrics:
    """The steps that use a model know it by its files alone, so renaming a metric scores nothing again."""

    def __init__(
        self, graph: Graph, entries: Mapping[str, NeuralSettings], refusal: Callable[[str, str], Exception]
    ) -> None:
        """`refusal(name, message)` points at a metric in the file."""
        self._graph = graph
        self.models: dict[str, NeuralModel] = {}
        for name, entry in entries.items():
            try:
                self.models[name] = recognise(
                    entry, partial(stored_model, graph), partial(stored, graph), graph.store.digest
                )
            except InputError as error:
                raise refusal(name, str(error)) from None

    def among(self, *targets: str) -> dict[str, NeuralModel]:
        """Those that these metrics or mixes name."""
        return {name: model for name, model in self.models.items() if any(name in terms(each) for each in targets)}

    def aliases(self, names: Iterable[str]) -> list[str]:
        """Every name of the models that have these names."""
        files = {name: model.folder or model.function for name, model in self.models.items()}
        wanted = [files[name] for name in names]
        return [name for name in files if files[name] in wanted]

    def for_set(self, name: str, set_name: str, texts: Sequence[Path]) -> NeuralModel:
        """The model, with the embeddings of a set's source and references, which are computed once for all systems."""
        model = self.models[name]
        if not model.embeds:
            return model
        source, *references = texts
        if model.reference == "unused" or not references:
            texts = [source]
        elif model.kind == "embedding":
            texts = references
        folder = self._graph.add(EMBED, f"{name}: embed {set_name}", cost=10, model=model, texts=tuple(texts))
        return model.model_copy(update={"embeddings": folder / KNOWN})

    def scores(
        self,
        system: str,
        set_name: str,
        translations: Path,
        texts: Sequence[Path],
        strings: Path | None,
        settings: MetricSettings,
        names: Iterable[str],
    ) -> Path | None:
        """The string metrics' scores, with these metrics' added. `texts` are the source and then the references."""
        source, *references = texts
        parts = []
        for name in names:
            if references or self.models[name].reference != "needed":
                model = self.for_set(name, set_name, texts)
                own = () if model.reference == "unused" else tuple(references)
                arguments: dict[str, Any] = {
                    "model": model,
                    "translations": translations,
                    "source": source,
                    "references": own,
                }
                folder = self._graph.add(NEURAL_SCORE, f"{system}: {name} of {set_name}", cost=10, **arguments)
                parts.append((name, folder, model.origin))
        if not parts:
            return strings
        return self._graph.add(
            JOIN_SCORES, f"{system}: all scores of {set_name}", strings=strings, neural=parts, settings=settings
        )
