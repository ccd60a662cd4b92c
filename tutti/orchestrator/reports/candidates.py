"""A reranked set's best candidates, from the files that its selection step read."""

from pathlib import Path

from tutti.jobs.reranking.explanation import Explanation, explain
from tutti.orchestrator.store.records import SystemRecord
from tutti.orchestrator.store.steps import Store


def best_candidates(store: Store, system: SystemRecord, set_name: str, count: int = 5) -> list[Explanation] | None:
    """One for each line. None if the system is no reranker, or if its lists are not in the store."""
    manifest = store.manifest(system.sets[set_name].translations)
    if not manifest or manifest["kind"] != "rerank":
        return None

    def path(identity: str) -> Path:
        key, _, name = identity.removeprefix("step:").partition("/")
        return store.folder(key) / name

    read = manifest["identity"]
    lists, weights, *features = files = list(map(path, [read["lists"], read["weights"], *read["features"]]))
    return explain(lists, features, weights, system.feature_names, count) if all(map(Path.exists, files)) else None
