"""A pretrained member's folder: the card, and in `model` a folder that transformers loads.

With an adapter, WEIGHTS holds only that. Files that another member has too are hard links, so they take no more space,
and each folder is still whole.
"""

from pathlib import Path

from tutti.jobs.files import link, read_json, write_json
from tutti.jobs.hub import MODEL, is_weights
from tutti.jobs.models.settings import CARD
from tutti.jobs.work import Work

"""As in `models.member`, which would import torch."""


def link_model(original: Path, folder: Path, weights: bool = True) -> None:
    """Give `folder` the files in the `model` folder of `original`."""
    (folder / MODEL).mkdir(exist_ok=True)
    for path in filter(Path.is_file, (original / MODEL).iterdir()):
        if weights or not (is_weights(path.name) or path.name.endswith(".index.json")):
            link(path, folder / MODEL / path.name)


def add_adapter(work: Work, *, member: Path, rank: int) -> None:
    """Leaves a member that translates as `member` does, and of which training changes only a LoRA adapter."""
    link_model(member, work.folder)
    write_json(work.folder / CARD, read_json(member / CARD) | {"lora": rank})
