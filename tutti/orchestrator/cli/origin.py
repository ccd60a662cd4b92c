"""What a store knows of a system, for its model card."""

from os.path import commonpath
from pathlib import Path

from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import SCORING
from tutti.jobs.systems.serving.card import Origin
from tutti.orchestrator.reports.steps import Steps, ancestry
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.store.steps import Store


def origin_of(store: Store, record: RunRecord, name: str) -> Origin:
    """Files are named from the folder that holds them all, since a card is published."""
    steps, system = Steps(store), record.systems[record.find(name)[0]]
    steps.refresh()
    needed, dev = ancestry(system.steps, lambda key: record.steps[key].needs), record.sets["dev"]
    summaries = {title: steps.summary(key) for title, key in record.data.items() if key in needed}
    scores = {title: steps.summary(on.score) for title, on in (system.sets or system.reverse_sets).items() if on.score}
    files = {Path(path): digest for path, digest in record.digests.items()}
    root = commonpath([path.parent for path in files] or [Path()])
    paths = [dev.source, *dev.references] if system.sets else [dev.references[0], dev.source]
    sources, *references = (read_lines(store.root / path) for path in paths)
    metric = record.metric if system.sets else record.reverse_metric or {"language": record.languages[0]}
    return Origin(
        name,
        corpora={title.removeprefix("clean "): each["kept"] for title, each in summaries.items() if "kept" in each},
        files={path.relative_to(root).as_posix(): digest for path, digest in files.items()},
        scores={title: summary for title, summary in scores.items() if summary},
        metric={key: metric[key] for key in SCORING if key in metric},
        dev_sources=sources,
        dev_references=references,
    )
