"""The metrics' speed beside sacreBLEU and fastChrF, tokenising included. Every timed result is checked against theirs.

With `--check`, it instead holds every score of every WMT24 system equal to sacreBLEU's and NLTK's.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sacrebleu import BLEU, CHRF, TER

from benchmarks import harness
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import metric

GERMAN = MetricSettings(language="de")
LONG_LIST = 1024

FASTCHRF = """
import json, os, sys, time
os.environ.setdefault("RAYON_NUM_THREADS", str(min(2, len(os.sched_getaffinity(0)))))
from fastchrf import pairwise_chrf
lists = json.load(sys.stdin)
started = time.perf_counter()
scores = pairwise_chrf(lists, lists)
json.dump([time.perf_counter() - started, scores], sys.stdout)
"""

Lists = list[list[str]]


def main(arguments: list[str]) -> dict[str, float]:
    parser = argparse.ArgumentParser("python -m benchmarks metrics", description=__doc__)
    parser.add_argument("--check", action="store_true", help="about 25 core-minutes, nearly all in sacreBLEU's TER")
    parser.add_argument("--processes", type=int, help="for --check; by default one a core")
    options = parser.parse_args(arguments)
    systems = sorted((harness.data("wmt24-en-de") / "systems").iterdir())
    if options.check:
        with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
            return {"systems": len(systems), "equal_sentences": sum(pool.map(check, systems))}

    paragraphs = [list(row) for row in zip(*map(read_lines, systems), strict=True)]
    long = compare(paragraphs[::20], read_lines(harness.data("wmt24-en-de") / "refA.de")[::20])
    return compare(*captions()) | {f"wmt24_{name}": value for name, value in long.items()} | long_list()


def captions() -> tuple[Lists, list[str]]:
    """A member's 50-best lists for every fifth sentence of Multi30k's test set, and their references."""
    from benchmarks.members import corpus, member
    from tutti.jobs.decoding.specs import Decoder

    sources, references = (read_lines(corpus("multi30k") / f"test.{side}")[::5] for side in ("source", "target"))
    return Decoder(members=(member(),)).load().nbest(sources, 50).joined().lists(), references


def compare(lists: Lists, references: list[str]) -> dict[str, float]:
    """Each ratio is of two runs on the same lists."""
    return {"mbr_chrf": mbr_chrf(lists), "mbr_bleu": mbr_bleu(lists), "ter": ter(lists, references)}


def mbr_chrf(lists: Lists) -> float:
    """fastChrF's time is that of the call alone, on two threads unless RAYON_NUM_THREADS says otherwise."""
    python = harness.peer("fastchrf", ["fastchrf==0.2.1"])
    done = subprocess.run([python, "-c", FASTCHRF], input=json.dumps(lists).encode(), capture_output=True, check=True)
    return ratio(
        "pairwise chrF", "fastChrF", lambda: list(metric("chrf", GERMAN).pairwise(lists)), *json.loads(done.stdout)
    )


def mbr_bleu(lists: Lists) -> float:
    """sacreBLEU remembers what it has tokenised, so it too tokenises each candidate once."""
    bleu, started = BLEU(effective_order=True), time.perf_counter()
    scores = [[[bleu.sentence_score(text, [other]).score for other in texts] for text in texts] for texts in lists]
    seconds = time.perf_counter() - started
    return ratio("pairwise BLEU", "sacreBLEU", lambda: list(metric("bleu", GERMAN).pairwise(lists)), seconds, scores)


def ter(lists: Lists, references: list[str]) -> float:
    """Each candidate against the reference."""
    from tutti.jobs.metrics import shifts  # noqa: F401  # Once it is loaded, even a small job uses the kernel.

    texts = [text for each in lists for text in each]
    owners = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
    started = time.perf_counter()
    edits = TER()._extract_corpus_statistics(texts, [[references[owner] for owner in owners]])
    seconds = time.perf_counter() - started
    return ratio(
        "TER", "sacreBLEU", lambda: [metric("ter", GERMAN).statistics(texts, [references], owners)], seconds, [edits]
    )


def ratio(task: str, peer: str, ours: Callable[[], list], seconds: float, theirs: list) -> float:
    """Each call of `ours` makes a new metric, which has tokenised nothing yet."""
    for found, expected in zip(ours(), theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)

    own = harness.seconds(ours, repeats=5)
    print(f"{task:14} Tutti {own:7.3f} s   {peer:9} {seconds:7.2f} s   {seconds / own:5.0f} times", file=sys.stderr)
    return seconds / own


def long_list() -> dict[str, float]:
    """The time and peak memory for one list of 1,024 captions, and for one of as many paragraphs, all different."""
    files = {"": harness.data("multi30k") / "train.de.gz", "wmt24_": harness.data("wmt24-en-de") / "refA.de"}
    figures = {}
    for prefix, path in files.items():
        texts = (read_lines(path) * 2)[:LONG_LIST]
        for name in ("bleu", "chrf") if prefix else ("bleu", "chrf", "ter"):

            def run(name=name, texts=texts) -> None:
                next(metric(name, GERMAN).pairwise([texts])).mean(axis=1).argmax()

            figures[f"{prefix}{name}_{LONG_LIST}_seconds"] = harness.seconds(run)
            tracemalloc.start()
            run()
            figures[f"{prefix}{name}_{LONG_LIST}_mb"] = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
    return figures


def check(system: Path) -> int:
    """With both references. Returns the number of sentences."""
    from nltk.translate.nist_score import corpus_nist

    texts = read_lines(system)
    references = [read_lines(system.parent.parent / name) for name in ("refA.de", "refB.de")]
    for name, theirs in {"bleu": BLEU(), "chrf": CHRF(), "chrf++": CHRF(word_order=2), "ter": TER()}.items():
        ours, expected = metric(name, GERMAN), theirs._extract_corpus_statistics(texts, references)
        statistics = ours.statistics(texts, references)
        np.testing.assert_array_equal(statistics, expected, f"{name} of {system}")
        np.testing.assert_equal(ours.score(statistics), theirs._aggregate_and_compute(expected).score)
    tokenizer, nist = BLEU().tokenizer, metric("nist", GERMAN)
    words, *reference_words = ([tokenizer(line).split() for line in lines] for lines in (texts, *references))
    expected = corpus_nist(list(zip(*reference_words, strict=True)), words)
    np.testing.assert_allclose(nist.score(nist.statistics(texts, references)), expected, rtol=1e-12)
    print(f"{system.name}: equal", file=sys.stderr)
    return len(texts)
