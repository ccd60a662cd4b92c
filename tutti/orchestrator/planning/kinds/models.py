"""The step that brings a model from the hub, or from a user's folder, into the store."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json
from tutti.jobs.hub import MODEL, Model, resolve
from tutti.orchestrator.planning.graph import Graph, Job

FETCH_MODEL = Job("model", "tutti.jobs.hub:fetch_model")
PINS = "models"
"""In the store: the commit that each hub name meant when it was first planned."""


@dataclass(frozen=True)
class StoredModel:
    model: Model
    folder: Path
    """Where its files will be. A step that is given this path waits for them, and has their commit in its key."""

    @property
    def gigabytes(self) -> float:
        """Of its weights in float32."""
        config = self.json("config.json")
        has_16_bits = (config.get("dtype") or config.get("torch_dtype") or "").endswith("16")
        return self.model.weight_bytes * (2 if has_16_bits else 1) / 1e9

    def file(self, name: str) -> Path:
        """One of the model's small files, for planning to read before the step has run."""
        return stored if (stored := self.folder / name).exists() else self.model.file(name)

    def json(self, name: str) -> Any:
        """Empty if the model has no such file."""
        path = self.file(name) if name in self.model.sizes else None
        try:
            return _parsed(path, path.stat().st_mtime_ns) if path else {}
        except ValueError as error:
            raise InputError(f"{name} of '{self.model.name}' is not valid JSON: {error}.") from None


@lru_cache(maxsize=16)
def _parsed(path: Path, modified: int) -> Any:
    """A tokeniser's file is large, and each system of a grid asks for it."""
    return read_json(path)


def stored_model(graph: Graph, name: str, weights: bool = True) -> StoredModel:
    """For the value of a `ModelName` setting."""
    model = resolve(name, graph.store.root / PINS, weights)
    title = f"{model.repository}@{model.commit}" if model.repository else Path(name).name
    return StoredModel(model, graph.add(FETCH_MODEL, f"fetch {title}", model=model) / MODEL)
