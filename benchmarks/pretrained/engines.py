"""One engine on one case, which comes as JSON on standard input."""

import json
import re
import sys
import time
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

BEAM, CANDIDATES, RATE = 4, 50, 5e-4
BATCHES = (16, 64)
"""In sentences, sorted by length."""


@dataclass
class Case:
    PREFIX: ClassVar = "translate English to German: "

    member: str
    threads: int
    sources: list[str]
    targets: list[str]
    fast: bool = False
    lists: list[list[str]] = field(default_factory=list)
    pairs: list[tuple[str, str]] = field(default_factory=list)
    batch: int = 0

    @property
    def model(self) -> Path:
        return Path(self.member, "model")

    def clock(self) -> float:
        """One thread's work is timed by the processor, which other programs disturb less."""
        return time.process_time() if self.threads == 1 else time.perf_counter()

    def timed(self, function, *arguments) -> dict:
        start = self.clock()
        output = function(*arguments)
        return {"seconds": self.clock() - start, "output": output}

    def best(self, translate) -> dict:
        translate(self.sources[:1], 1)
        return min((self.timed(translate, self.sources, size) for size in BATCHES), key=lambda run: run["seconds"])


def tutti_search(case):
    from tutti.jobs.decoding.settings import DecodeSettings
    from tutti.jobs.decoding.specs import Decoder

    translator = Decoder(members=(case.member,), decode=DecodeSettings(beam=BEAM, fast=case.fast)).load()
    translator.translate(case.sources[:1])
    return case.timed(translator.translate, case.sources)


def generate(case):
    tokenizer, model = _transformers(case)

    def translate(sources, size):
        found = {}
        for batch in batched(sorted(sources, key=len), size):
            inputs = tokenizer([case.PREFIX + text for text in batch], padding=True, return_tensors="pt")
            ids = model.generate(**inputs, num_beams=BEAM, early_stopping=True, max_new_tokens=150)
            found |= zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
        return [found[text] for text in sources]

    return case.best(translate)


def ctranslate2(case):
    import subprocess

    import ctranslate2
    from tokenizers import Tokenizer

    if not (converted := case.model.parent.with_name("ctranslate2")).exists():
        converter = [sys.executable, "-m", "ctranslate2.converters.transformers"]
        subprocess.run([*converter, "--model", case.model, "--output_dir", converted], check=True, stdout=sys.stderr)
    tokenizer = Tokenizer.from_file(str(case.model / "tokenizer.json"))
    options = {"compute_type": "int8" if case.fast else "float32", "inter_threads": case.threads, "intra_threads": 1}
    translator = ctranslate2.Translator(str(converted), **options)

    def translate(sources, size):
        tokens = [tokenizer.encode(case.PREFIX + text).tokens for text in sources]
        results = translator.translate_batch(tokens, max_batch_size=size, beam_size=BEAM)
        return [tokenizer.decode([*map(tokenizer.token_to_id, each.hypotheses[0])]) for each in results]

    return case.best(translate)


def tutti_lists(case):
    from tutti.jobs.decoding.settings import DecodeSettings
    from tutti.jobs.decoding.specs import Decoder

    translator = Decoder(members=(case.member,), decode=DecodeSettings(fast=True)).load()
    return {"output": translator.nbest(case.sources, CANDIDATES).joined().lists()}


def tutti_scores(case):
    from tutti.jobs.decoding.specs import ModelScore
    from tutti.jobs.nbest import NBest

    lists = NBest.of(case.lists, case.sources)
    scorer = ModelScore(member=case.member).load()
    scorer(lists.top(1))
    return case.timed(lambda: scorer(lists)["logprob"].tolist())


def forward(case):
    import torch

    tokenizer, model = _transformers(case)

    @torch.inference_mode()
    def score(sources, lists):
        scores = []
        for source, texts in zip(sources, lists, strict=True):
            inputs = tokenizer(
                [case.PREFIX + source] * len(texts), text_target=texts, padding=True, return_tensors="pt"
            )
            labels = inputs.pop("labels")
            logits = model(**inputs, decoder_input_ids=model._shift_right(labels), use_cache=False).logits
            losses = torch.nn.functional.cross_entropy(
                logits.flatten(0, 1), labels.flatten(), ignore_index=0, reduction="none"
            )
            scores += (-losses.view_as(labels).sum(1)).tolist()
        return scores

    score(case.sources[:1], [case.lists[0][:1]])
    return case.timed(score, case.sources, case.lists)


def tutti_training(case):
    import torch

    from tutti.jobs.data.tokens import Tokens
    from tutti.jobs.models.loading import load_member
    from tutti.jobs.training.batches import Batches, Examples
    from tutti.jobs.training.likelihood import Likelihood
    from tutti.jobs.training.loop import fit
    from tutti.jobs.training.recipe import Recipe
    from tutti.jobs.work import Work

    class Timed(Work):
        def progress(self, *_):
            times.append(case.clock())

    member, times = load_member(Path(case.member)), []
    examples = Examples(Tokens.of(*zip(*case.pairs, strict=True), member), "left-to-right")
    batches = Batches(examples, member, sentences=case.batch)
    once = {"updates": batches.per_epoch, "validate_every": batches.per_epoch, "checkpoint_every": batches.per_epoch}
    recipe = Recipe(**once, optimizer="adam", learning_rate=RATE, criterion=None)
    with TemporaryDirectory() as folder:
        fit(Timed(Path(folder)), member, Likelihood(member), batches, recipe, lambda: {"dev_loss": 0.0})
    dev = Examples(Tokens.of(case.sources, case.targets, member), "left-to-right").pairs
    with torch.no_grad():
        return {
            "seconds": times[-1] - times[0],
            "output": member.loss(dev.sources, dev.targets, 0)[0].item() / dev.tokens,
        }


def trainer(case):
    import transformers

    class Timed(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            times.append(case.clock())

    def examples(pairs):
        return [tokenizer(case.PREFIX + source, text_target=target) for source, target in pairs]

    (tokenizer, model), times = _transformers(case, dropout_rate=0.0), []
    with TemporaryDirectory() as folder:
        arguments = transformers.Seq2SeqTrainingArguments(
            folder,
            per_device_train_batch_size=case.batch,
            per_device_eval_batch_size=len(case.sources),
            num_train_epochs=1,
            learning_rate=RATE,
            adam_beta2=0.98,
            optim="adamw_torch_fused",
            train_sampling_strategy="group_by_length",
            save_strategy="no",
            report_to="none",
            use_cpu=True,
            disable_tqdm=True,
        )
        collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
        run = transformers.Seq2SeqTrainer(model, arguments, collator, examples(case.pairs), callbacks=[Timed()])
        run.train()
        loss = run.evaluate(examples(zip(case.sources, case.targets, strict=True)))["eval_loss"]
    return {"seconds": times[-1] - times[0], "output": loss}


def _transformers(case, **options):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    return AutoTokenizer.from_pretrained(case.model), AutoModelForSeq2SeqLM.from_pretrained(case.model, **options)


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


if __name__ == "__main__":
    result = globals()[sys.argv[1]](Case(**json.load(sys.stdin)))
    print(json.dumps(result | {"mb": _peak_megabytes()}))
