"""One engine on one case, from text to text, in a process and an environment of its own.

`python -m benchmarks.decoders.engines ENGINE` reads a `Case` as JSON and prints the seconds and the output.
"""

import gc
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tutti.jobs.data.vocabulary import EOS, Vocabulary

FIXED_STEPS = 16


@dataclass
class Case:
    members: list[str]
    lines: list[str]
    threads: int
    beam: int = 4
    count: int = 1
    fast: bool = False
    """Our fast mode, or CTranslate2's int8."""
    gpu: bool = False
    alone: bool = False
    """Each line in a call of its own."""
    fixed: bool = False
    """For weights that do not translate: each source has FIXED_STEPS tokens, and each hypothesis gets as many."""
    lists: list[list[str]] | None = None
    """Candidates to score, in place of a search."""
    batches: tuple[int, ...] = (16, 32, 64)
    """A peer runs once with each of these batch sizes and Tutti as often with its default. The best run counts."""
    converted: tuple[str, ...] = ()


def tutti(case):
    import torch

    from tutti.jobs.decoding.ensemble import FREE
    from tutti.jobs.decoding.limits import SPARE_TOKENS
    from tutti.jobs.decoding.settings import DecodeSettings
    from tutti.jobs.decoding.specs import Decoder, ModelScore
    from tutti.jobs.nbest import NBest

    torch.set_num_threads(case.threads)
    if case.lists:
        scorer = ModelScore(member=case.members[0]).load()
        return lambda lines, _: scorer(NBest.of(case.lists[: len(lines)], lines))["logprob"].tolist()
    ratio = (FIXED_STEPS - 1 - SPARE_TOKENS) / FIXED_STEPS
    # Nonsense is not worth mending.
    limit = {"max_length_ratio": ratio, "protect": False, "avoid_loops": False} if case.fixed else {}
    system = Decoder(members=case.members, decode=DecodeSettings(beam=case.beam, fast=case.fast, **limit)).load()
    if case.fixed:
        system.ensemble.allowed[FREE, EOS] = False
    return lambda lines, _: system.nbest(lines, case.count).joined().lists()


def ctranslate2(case):
    import ctranslate2

    vocabulary = Vocabulary.load(Path(case.members[0], "vocabulary"))
    translator = ctranslate2.Translator(
        case.converted[0],
        device="cuda" if case.gpu else "cpu",
        compute_type="float16" if case.gpu else "int8" if case.fast else "float32",
        inter_threads=1 if case.alone else case.threads,
        intra_threads=case.threads if case.alone else 1,
    )
    number = {piece: token for token, piece in enumerate(vocabulary.target.pieces)}.__getitem__

    def named(tokenizer, texts):
        return [[tokenizer.pieces[token] for token in ids] for ids in tokenizer.encode(texts)]

    def score(lines, batch):
        lists = case.lists[: len(lines)]
        sources = [source for source, each in zip(named(vocabulary.source, lines), lists, strict=True) for _ in each]
        targets = named(vocabulary.target, [text for each in lists for text in each])
        return [sum(result.log_probs) for result in translator.score_batch(sources, targets, max_batch_size=batch)]

    def translate(lines, batch):
        lengths = {"min_decoding_length": FIXED_STEPS, "max_decoding_length": FIXED_STEPS} if case.fixed else {}
        results = translator.translate_batch(
            named(vocabulary.source, lines),
            beam_size=case.beam,
            num_hypotheses=case.count,
            max_batch_size=batch,
            **lengths,
        )
        return [vocabulary.target.decode([list(map(number, each)) for each in result.hypotheses]) for result in results]

    return score if case.lists else translate


def marian(case):
    import pymarian

    vocabulary = Vocabulary.load(Path(case.members[0], "vocabulary"))
    models = " ".join(f"{folder}/model.npz" for folder in case.converted)
    vocabularies = f"{case.converted[0]}/vocabulary.yml " * 2
    options = (
        f"--models {models} --vocabs {vocabularies} --beam-size {case.beam} --normalize 1 --cpu-threads {case.threads} "
        "--max-length-factor 1 --maxi-batch 1000 --maxi-batch-sort src --quiet --quiet-translation"
    )
    translators = {batch: pymarian.Translator(f"{options} --mini-batch {batch}") for batch in case.batches}

    def translate(lines, batch):
        outputs = translators[batch].translate([" ".join(map(str, ids)) for ids in vocabulary.source.encode(lines)])
        ids = [[int(name) for name in output.split()] for output in outputs]
        return [[text] for text in vocabulary.target.decode(ids)]

    return translate


def measure(engine, case):
    run, times = engine(case), []
    gc.freeze()  # As `tutti translate` does after loading.
    for batch in case.batches:
        run(case.lines[: len(case.lines) if case.gpu else 2], batch)  # Warms the engine up.
        start = time.perf_counter()
        output = [run([line], batch)[0] for line in case.lines] if case.alone else run(case.lines, batch)
        times.append(time.perf_counter() - start)
    return {"seconds": times, "output": output}


if __name__ == "__main__":
    engine = {"tutti": tutti, "ctranslate2": ctranslate2, "marian": marian}[sys.argv[1]]
    print(json.dumps(measure(engine, Case(**json.load(sys.stdin)))))
