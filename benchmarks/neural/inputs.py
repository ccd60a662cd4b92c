"""The models, the peers and the candidates that the parts share. Each is made when it is first asked for."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.harness import CACHE, data, peer
from benchmarks.members import drafting
from tutti.jobs import hub
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.neural.metric import NeuralMetric
from tutti.jobs.metrics.neural.recognition import recognise
from tutti.jobs.metrics.neural.specs import NeuralSettings

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PEERS = ("torch==2.13.0", "unbabel-comet==2.2.7", "mbrs==0.1.8", "sentence-transformers==5.7.0", "setuptools<80")
SYSTEMS = ("GPT-4", "Claude-3.5", "ONLINE-B", "Occiglot")


def ask_peer(function: str, **arguments: object) -> Any:
    """`unbabel-comet` needs a numpy that has no build for our Python, so PEER_PYTHON names an older one."""
    python = peer("comet", PEERS, python=os.getenv("PEER_PYTHON", "python3.11"))
    done = subprocess.run(
        [python, Path(__file__).with_name("peers.py"), function],
        input=json.dumps(arguments),
        env=os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def checkpoint(kind: str) -> str:
    if not (folder := CACHE / f"comet-{kind}").exists():
        with drafting(folder) as draft:
            ask_peer("build", kind=kind, folder=str(draft), samples=paragraphs(SYSTEMS[0], slice(1, None, 83)))
    return str(folder)


def load(model: str, fast: bool = False, approximate: bool = False) -> NeuralMetric:
    """Ready to score, with its compiled code loaded."""
    measure = NeuralMetric(recognise(NeuralSettings(model=model, fast=fast)), approximate)
    measure.statistics(["Ja"], [["Nein"]], None, ["Yes"])
    return measure


def paragraphs(system: str, lines: slice) -> list[dict[str, str]]:
    files = {"src": "source.en", "mt": f"systems/{system}.txt.gz", "ref": "refA.de"}
    columns = [map(str.strip, read_lines(data("wmt24-en-de") / name)[lines]) for name in files.values()]
    return [dict(zip(files, texts, strict=True)) for texts in zip(*columns, strict=True)]


def captions(part: str, count: int) -> tuple[list[str], list[str]]:
    """The first lines of `val` or `test_2016_flickr`, in English and German."""
    source, target = (read_lines(data("multi30k") / f"{part}.{side}.gz")[:count] for side in ("en", "de"))
    return source, target


def beams(part: str, count: int, size: int) -> list[list[tuple[str, float]]]:
    """t5-small's best translations of each caption, with their log probabilities per token."""
    return _translated(f"{part}-{count}-beam{size}", captions(part, count)[0], beam_size=size, num_hypotheses=size)


def samples(size: int) -> tuple[str, list[str]]:
    """The first caption, and up to 1,024 distinct samples of its translation from t5-small."""
    sources, options = captions("val", 1)[0], {"sampling_topk": 0, "sampling_temperature": 1.1, "beam_size": 1}
    [drawn] = _translated("val-1-samples1024", sources, num_hypotheses=1280, **options)
    return sources[0], list(dict(drawn))[:size]


def _translated(name: str, sources: list[str], **options: object) -> Any:
    if not (path := CACHE / "t5-small-lists" / f"{name}.json").exists():
        translator, tokenizer = _t5()
        prompts = [
            [*tokenizer.encode(f"translate English to German: {line}", out_type=str), "</s>"] for line in sources
        ]
        found = translator.translate_batch(
            prompts, max_batch_size=8, max_decoding_length=60, return_scores=True, **options
        )
        path.parent.mkdir(exist_ok=True)
        write_json(path, [list(zip(map(tokenizer.decode, one.hypotheses), one.scores, strict=True)) for one in found])
    return read_json(path)


@cache
def _t5() -> tuple[Any, Any]:
    import ctranslate2
    from sentencepiece import SentencePieceProcessor

    original = hub.local_folder(hub.resolve("google-t5/t5-small"))
    if not (folder := CACHE / "t5-small").exists():
        with drafting(folder) as draft:
            ctranslate2.converters.TransformersConverter(str(original)).convert(str(draft), None, "int8", force=True)
    ctranslate2.set_random_seed(1)
    return ctranslate2.Translator(str(folder), intra_threads=1), SentencePieceProcessor(str(original / "spiece.model"))
