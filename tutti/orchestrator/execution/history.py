"""What a finished step's manifest says of how it came about, from the events of all its attempts and shards."""

import time
from typing import Any

from tutti.orchestrator.store.provenance import software


def history(events: list[dict[str, Any]]) -> dict[str, Any]:
    notes = dict.fromkeys(event["message"] for event in events if event.get("lasting"))
    machines = {name: sorted({event[name] for event in events if event.get(name)}) for name in ("hardware", "threads")}
    times = {"started": events[0]["time"], "finished": time.time()}
    return {**times, "notes": list(notes), "provenance": software() | machines, **_compute(events)}


def _compute(events: list[dict[str, Any]]) -> dict[str, float]:
    """The seconds of cores and of GPUs that a step has held, over all its attempts and shards."""
    spent = {"cpus": 0.0, "gpus": 0.0}
    held, since = dict(spent), 0.0
    for event in events:
        for resource in spent:
            if event["event"] == "shard":
                spent[resource] += event["seconds"] * event[resource]
            elif event["event"] == "start":
                held[resource] = event[resource]
            else:
                spent[resource] += (event["time"] - since) * held[resource]
        since = event["time"]
    return {"cpu_seconds": spent["cpus"], "gpu_seconds": spent["gpus"]}
