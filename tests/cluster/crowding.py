"""Runs on a cluster of two nodes with three cores: a group of two arrives when each node has one core left."""

import json
import sys
from pathlib import Path

from rich.console import Console

from tests.support.stand_ins import RANKS, SLEEP
from tutti.jobs.files import read_json
from tutti.orchestrator.execution.privacy import connected
from tutti.orchestrator.execution.progress import Progress
from tutti.orchestrator.planning.graph import Graph, Resources
from tutti.orchestrator.store.steps import Store

with connected("auto"):
    from tutti.orchestrator.execution.pool import Pool
    from tutti.orchestrator.execution.scheduler import Scheduler

    store = Store(Path(sys.argv[1]))
    store.create()
    graph, pool = Graph(store), Pool(store.root)
    scheduler = Scheduler(store, pool, 1, Progress(Console()))
    large = [graph.add(SLEEP, "large", resources=Resources(cpus=2), name=name, seconds=40) for name in "ab"]
    scheduler.add(list(graph.steps.values()))
    while len(pool.busy) < 2:
        scheduler.advance()

    graph.add(RANKS, "group", resources=Resources(workers=2), cost=100, calls=str(store.root / "calls"))
    small = graph.add(SLEEP, "small", cost=1, name="small")
    scheduler.add(list(graph.steps.values()))
    hosts = set()
    while scheduler.open:
        groups = [group for group in pool.idle if group.booking.workers > 1]
        hosts |= {place.host for group in groups for place in group.places}
        scheduler.advance()
    scheduler.close()

ended = min(read_json(folder / "trace.json")["end"] for folder in large)
print(json.dumps({"hosts": list(hosts), "first_ended": ended, "small_began": read_json(small / "trace.json")["start"]}))
