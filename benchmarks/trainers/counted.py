"""Runs a toolkit that does not print each update's target tokens, and prints them."""

import json
import sys
from pathlib import Path


def counting(step, tokens):
    def counted(*arguments, **options):
        count = tokens(*arguments, **options)
        result = step(*arguments, **options)
        print("tokens", count, flush=True)
        return result

    return counted


def tutti(corpus, settings):
    from benchmarks.members import train_on
    from tutti.jobs.training.loop import Loop
    from tutti.jobs.training.settings import TrainSettings

    Loop.update = counting(Loop.update, lambda _, batch: batch.tokens)
    train_on(Path(corpus), TrainSettings(**json.loads(settings)), Path("model"))


def translate(corpus):
    from tutti.jobs.decoding.specs import Decoder
    from tutti.jobs.lines import read_lines, write_lines
    from tutti.jobs.models.loading import load_member

    texts = Decoder(members=(Path("model"),)).load().translate(read_lines(Path(corpus, "dev.source")))
    write_lines(Path("output"), [" ".join(map(str, ids)) for ids in load_member(Path("model")).target_ids(texts)])


def sockeye(*arguments):
    from sockeye import train
    from sockeye.training import EarlyStoppingTrainer as Trainer

    Trainer._step = counting(Trainer._step, lambda _, batch: int(batch.target_length.sum()))
    sys.argv[1:] = arguments
    train.main()


if __name__ == "__main__":
    {"tutti": tutti, "translate": translate, "sockeye": sockeye}[sys.argv[1]](*sys.argv[2:])
