"""The jobs that make a member of a model's files, and segment corpora for it."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tutti.jobs.data.corpus import sample, shards_of
from tutti.jobs.data.encoding import encode_with
from tutti.jobs.data.settings import Side, WeightedCorpus
from tutti.jobs.data.tokens import FOREIGN
from tutti.jobs.errors import InputError, JobError
from tutti.jobs.files import read_json, write_json
from tutti.jobs.hub import MODEL
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.choice import default_device
from tutti.jobs.models.member import Tokenizer
from tutti.jobs.models.pretrained import prompts
from tutti.jobs.models.pretrained.folders import link_model
from tutti.jobs.models.pretrained.member import DecoderOnlyMember, EncoderDecoderMember, tokenizers
from tutti.jobs.models.pretrained.sequences import Sequences
from tutti.jobs.models.pretrained.settings import Card, Task
from tutti.jobs.models.pretrained.tokenizer import Pieces
from tutti.jobs.models.pretrained.weights import load_model
from tutti.jobs.models.settings import CARD
from tutti.jobs.work import SUMMARY, Work

SAMPLE_BYTES = 1 << 18


def adopt(work: Work, *, model: Path, task: Task, corpus: Path | None = None, examples: int = 0) -> None:
    """Leaves a member's folder, once the model has loaded. `model` is the folder of `fetch_model`."""
    link_model(model, work.folder)
    origin = read_json(model / SUMMARY)["model"]
    card, device = Card(**task.model_dump(), origin=origin), default_device()
    try:
        pieces, loaded = Pieces(model / MODEL), load_model(model / MODEL, task.make, device)
    except JobError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0].replace(str(model / MODEL), origin)
        raise JobError(f"transformers cannot load '{origin}'. {cause}") from error
    if task.make == "decoder-only":
        prompt, end = prompts.rendered(task, pieces, _examples(corpus, examples, task) if corpus else [])
        card = card.model_copy(update={"prompt": prompt, "end": end})
        _check_packing(work.folder, card, loaded, device)
    else:
        EncoderDecoderMember(work.folder, card, loaded, device)
    write_json(work.folder / CARD, card.model_dump())
    shown = prompts.shown(card.prompt)
    write_json(work.folder / SUMMARY, {"model": origin, "parameters": loaded.num_parameters(), "prompt": shown})


def _examples(corpus: Path, count: int, task: Task) -> list[tuple[str, str]]:
    """Drawn from the middle half of the corpus by length. Asking for more keeps the first ones."""
    lines = sample(shards_of(corpus), SAMPLE_BYTES)
    pairs = sorted(zip(lines["source"], lines["target"], strict=True), key=lambda pair: len("".join(pair)))
    if len(pairs) < count:
        raise InputError(f"{count} examples are asked for, and `train` has {len(pairs)} pairs.")
    margin = min(len(pairs) // 4, (len(pairs) - count) // 2)
    chosen = [pairs[margin + row] for row in np.random.default_rng(0).permutation(len(pairs) - 2 * margin)[:count]]
    return [(target, source) for source, target in chosen] if task.direction == "target-to-source" else chosen


@torch.no_grad()
def _check_packing(folder: Path, card: Card, model: Any, device: Device) -> None:
    """Rows that are packed together must not see each other, as they would through a recurrence or a convolution."""
    text = Pieces(folder / MODEL).encode(["A dog runs across the wide field."])[0]
    sequences = [text, [text[0], *text[:0:-1]]]
    expected = model.to(device.place)(torch.tensor(sequences, device=device.place)).logits.float().log_softmax(2)
    refusal = f"Tutti cannot run '{card.origin}', a {model.config.model_type} model: it has more than plain attention."
    try:
        member = DecoderOnlyMember(folder, card, model, device)
        tree = Sequences([sequences], None, device)
        found = member.output(member.network.decode(tree)[device.upload(tree.nodes)]).float().log_softmax(1)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise JobError(refusal) from error
    divergence = (expected.exp() * (expected - found.view_as(expected))).sum(2).abs().max()
    if not divergence < (1e-4 if model.dtype == torch.float32 else 0.1):
        raise JobError(refusal)


def encode(work: Work, *, corpora: tuple[WeightedCorpus, ...], vocabulary: Path) -> None:
    """With the tokeniser of the member in `vocabulary`, which has no token to mark synthetic sources with."""
    untagged = [corpus.model_copy(update={"tagged": ()}) for corpus in corpora]
    encode_with(work, untagged, partial(_tokenizer, vocabulary))
    (work.folder / FOREIGN).touch()


@lru_cache(maxsize=2)
def _tokenizer(member: Path, side: Side) -> Tokenizer:
    card = Card.model_validate(read_json(member / CARD))
    reads, writes = tokenizers(card, Pieces(member / MODEL), size=0)
    return reads if (side == "source") == (card.direction == "left-to-right") else writes
