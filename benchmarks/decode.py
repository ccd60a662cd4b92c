"""Search and forced scoring beside CTranslate2 and Marian, with equal threads and, where the peer can, weights."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.decoders.engines import FIXED_STEPS, Case
from benchmarks.harness import CACHE, data, peer, seconds, tutti
from benchmarks.members import corpus, member
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import metric

PACKAGES = {"ctranslate2": ["ctranslate2"], "marian": ["pymarian"]}
BATCHES = {4: (32, 64, 128), 50: (4, 16)}
"""The batch sizes, in sentences, that the peers try at each width."""


def main(arguments: list[str]) -> dict[str, float]:
    functions = (single, fast_quality, ensemble, scoring, base_shape, alone, paragraphs, command)
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(prog="python -m benchmarks decode", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*parts, "gpu"], default=list(parts))
    parser.add_argument("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))))
    parser.add_argument("--reranker", type=Path, metavar="DIR", help="time only this export of Multi30k's `final`")
    options = parser.parse_args(arguments)
    if options.reranker:
        return reranker_fast(options.reranker, options.threads)
    case = Case([str(member())], read_lines(corpus("multi30k") / "test.source"), options.threads)
    ratios = {}
    for name in options.only:
        ratios |= (parts | {"gpu": gpu})[name](case)
    return ratios


def single(case):
    """Exact and fast: the best candidate at beam 4, and 50-best lists at beam 50."""
    narrow, wide = at_widths(case, 1000, 160)
    ratios = []
    for each in (narrow, replace(wide, count=50)):
        exact, theirs, fast, int8 = (
            run(engine, replace(each, fast=fast), quality=True)[0]
            for fast in (False, True)
            for engine in ("tutti", "ctranslate2")
        )
        ratios.append((exact / theirs, fast / theirs, int8 / theirs, fast / int8))
    return dict(
        zip(("single", "fast", "ctranslate2_int8", "fast_over_int8"), np.min(ratios, axis=0).tolist(), strict=True)
    )


def fast_quality(case):
    """What the fast mode loses on the whole test set, at the worse of the two widths."""
    losses = []
    for each in (replace(case, batches=(1,)), replace(case, beam=50, count=50, batches=(1,))):
        exact, fast = (quality_of(run("tutti", replace(each, fast=fast), quality=True)[1]) for fast in (False, True))
        losses.append(np.subtract(exact, fast).tolist())
    return {"fast_bleu_loss": max(losses[0][0], losses[1][0]), "fast_oracle_loss": losses[1][1]}


def ensemble(case):
    """Three copies of one member. Marian cannot compute our layers, so both sides search for a fixed length."""
    cases = at_widths(at_fixed_length(case, case.members * 3), 1000, 64)
    return {"ensemble": min(ratio(replace(each, batches=each.batches[:2]), "marian") for each in cases)}


def scoring(case):
    from tutti.jobs.decoding.specs import Decoder

    lines = case.lines[:120]
    case = replace(case, lines=lines, lists=Decoder(members=case.members).load().nbest(lines, 50).joined().lists())
    (ours, scores), (theirs, their_scores) = run("tutti", case), run("ctranslate2", case)
    print(f"  The scores differ by at most {np.abs(np.subtract(scores, their_scores)).max():.1g}.")
    return {"scoring": ours / theirs}


def base_shape(case):
    case = at_fixed_length(case, [str(untrained_base())])
    cases = [replace(each, batches=(len(each.lines) // case.threads,)) for each in at_widths(case, 64, 6)]
    ratios = {"base_shape": min(map(ratio, cases))}
    ratios["base_shape_fast_over_int8"] = min(ratio(replace(each, fast=True)) for each in cases)
    return ratios | {"base_shape_alone": ratio(replace(cases[0], lines=case.lines[:8], alone=True))}


def alone(case):
    return {"alone": ratio(replace(case, lines=case.lines[:100], alone=True, batches=(1, 1)))}


def paragraphs(case):
    """CTranslate2 does not split lines, so it is given our parts, and only our time includes the splitting."""
    from tutti.jobs.decoding.specs import Decoder

    lines = sorted(read_lines(data("wmt24-en-de") / "source.en"), key=len)[-60:]
    parts = Decoder(members=case.members).load().nbest(lines, 1).sources
    case = replace(case, batches=(16, 32))
    ours, theirs = run("tutti", replace(case, lines=lines))[0], run("ctranslate2", replace(case, lines=parts))[0]
    return {"paragraphs": (ours / len(lines)) / (theirs / len(parts))}


def command(case):
    """From the start of the process to its end. CTranslate2 has no command, so its side is a script of ten lines."""
    from tutti.jobs.decoding.specs import Decoder
    from tutti.jobs.systems.export import export

    ratios, ours = {}, [Path(sys.executable).with_name("tutti"), "translate"]
    with tempfile.TemporaryDirectory() as folder:
        plain, converted = Path(folder, "plain"), Path(folder, "converted")
        export(Decoder(members=case.members), plain)
        tutti("export", plain, converted, "--format", "ctranslate2")
        script = Path(__file__).parent / "decoders" / "script.py"
        theirs = [sys.executable, script, converted, converted / "tokenizer" / "joint.model", str(case.threads)]
        # As in an installed package, each module is compiled once.
        cached = environment(case) | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        for name, lines in (("command_one_line", case.lines[:1]), ("command", case.lines)):
            options = {"input": "\n".join(lines).encode(), "stdout": subprocess.DEVNULL, "env": cached, "check": True}
            walls = [
                seconds(partial(subprocess.run, side, **options), repeats=5)
                for side in (theirs, [*ours, converted], [*ours, plain])
            ]
            print("{} lines: the script {:.2f} s, converted {:.2f} s, plain {:.2f} s".format(len(lines), *walls))
            ratios |= {name: walls[0] / walls[1], f"{name}_plain": walls[0] / walls[2]}
    return ratios


def reranker_fast(folder, threads):
    """A reranker's fast mode beside its exact one on the test set, without loading."""
    import torch

    from tutti.jobs.systems.description import read_export
    from tutti.jobs.systems.specs import map_decoders
    from tutti.jobs.systems.system import System

    torch.set_num_threads(threads)
    exact, lines, found = read_export(folder), read_lines(corpus("multi30k") / "test.source"), []
    for spec in (exact, map_decoders(exact, lambda one: one.searching(fast=True), fast_scores=True)):
        system = System(spec.load())
        system.translate(lines[:2])
        start = time.perf_counter()
        texts = system.translate(lines)
        found.append((len(lines) / (time.perf_counter() - start), quality_of([[text] for text in texts])[0]))
        print("{:.1f} lines a second, BLEU {:.2f}".format(*found[-1]), flush=True)
    return {"reranker_fast": found[1][0] / found[0][0], "reranker_fast_bleu_loss": found[0][1] - found[1][1]}


def gpu(case):
    """Our bfloat16 beside CTranslate2's float16, on the test set several times over."""
    case, ratios = replace(case, gpu=True), {}
    base = at_fixed_length(case, [str(untrained_base())])
    for name, each in (("gpu_small", case), ("gpu_base", base)):
        narrow = replace(each, lines=each.lines * 10, batches=(512, 2048))
        wide = replace(each, beam=50, count=50, batches=(64, 256))
        ratios[name] = min(ratio(width, quality=not each.fixed) for width in (narrow, wide))
    return ratios


def at_widths(case, narrow, wide):
    sizes = {4: narrow, 50: wide}
    return [replace(case, beam=beam, lines=case.lines[:size], batches=BATCHES[beam]) for beam, size in sizes.items()]


def at_fixed_length(case, members):
    lengths = map(len, Vocabulary.load(Path(members[0], "vocabulary")).source.encode(case.lines))
    lines = [line for line, length in zip(case.lines, lengths, strict=True) if length + 1 == FIXED_STEPS]
    return replace(case, members=members, lines=list(islice(cycle(lines), len(case.lines))), fixed=True)


def ratio(case, other="ctranslate2", quality=False):
    return run("tutti", case, quality)[0] / run(other, case, quality)[0]


def run(engine, case, quality=False):
    """Prints a row, and returns the rate and the output."""
    arguments, text = invocation(engine, case)
    done = subprocess.run(arguments, input=text.encode(), stdout=subprocess.PIPE, env=environment(case), check=True)
    result = json.loads(done.stdout)
    rates = [len(result["output"]) / taken for taken in result["seconds"]]
    traits = ["scoring" if case.lists else f"beam {case.beam}", "+".join(Path(path).name for path in case.members)]
    traits += [name for name in ("fast", "alone", "gpu") if getattr(case, name)]
    row = f"{engine:12} {', '.join(traits):42} {max(rates):9.1f} a second ({' '.join(f'{r:.0f}' for r in rates)})"
    if quality:
        row += "  BLEU {:.2f}, oracle {:.2f} of {:.1f}".format(*quality_of(result["output"]))
    print(row, flush=True)
    return max(rates), result["output"]


def quality_of(lists):
    """BLEU of the first candidates and of the oracle, and how many distinct candidates a list has."""
    bleu, references = metric("bleu", MetricSettings(language="de")), read_lines(corpus("multi30k") / "test.target")
    lists = lists[: len(references)]
    owners = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
    statistics = bleu.statistics([text for each in lists for text in each], [references], owners)
    firsts = np.searchsorted(owners, np.arange(len(lists)))
    best = np.lexsort((-bleu.sentence(statistics), owners))[firsts]
    return bleu.score(statistics[firsts]), bleu.score(statistics[best]), np.mean([len(set(each)) for each in lists])


def invocation(engine, case):
    """The command and the input that run a case. A peer gets its weights converted, once for each set of them."""
    python = sys.executable
    if engine != "tutti":
        python, folders = peer(engine, PACKAGES[engine]), []
        for path in map(Path, case.members):
            folder = CACHE / "converted" / f"{engine}-{path.name}-{(path / 'weights.safetensors').stat().st_mtime:.0f}"
            if not (folder / "done").exists():
                subprocess.run([python, "-m", "benchmarks.decoders.convert", engine, path, folder], check=True)
                (folder / "done").touch()
            folders.append(str(folder))
        case = replace(case, converted=tuple(folders))
    return [python, "-m", "benchmarks.decoders.engines", engine], json.dumps(asdict(case))


def environment(case):
    hidden = {} if case.gpu else {"CUDA_VISIBLE_DEVICES": ""}
    return os.environ | hidden | {"OMP_NUM_THREADS": str(case.threads)}


def untrained_base():
    """6+6 layers of width 512 and a vocabulary of about 32,000, with random weights."""
    if not ((folder := CACHE / "members" / "untrained-base") / "weights.safetensors").exists():
        import torch

        from tutti.jobs.models.device import Device
        from tutti.jobs.models.native.member import NativeMember, build_network
        from tutti.jobs.models.settings import Card, Shape

        torch.manual_seed(0)
        vocabulary = Vocabulary.load(corpus("multi30k", 32_000) / "vocabulary")
        sizes = {"encoder_layers": 6, "decoder_layers": 6, "width": 512, "heads": 8, "feed_forward": 2048}
        shape = Shape(**sizes, target_size=vocabulary.target.size)
        network = build_network(shape)
        torch.nn.init.normal_(network.target_embedding.weight, std=shape.width**-0.5)
        folder.mkdir(parents=True, exist_ok=True)
        NativeMember(network, Card(shape=shape, source_length=100, target_length=100), vocabulary, Device()).save(
            folder
        )
    return folder
