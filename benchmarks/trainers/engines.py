"""How each toolkit is told to train one case, and to translate dev with the result.

The peers get text that is already split into our pieces, each named by its id, so they do no tokenising of their own.
"""

import json
import re
import sys
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path

from benchmarks.harness import peer
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.lines import read_lines, write_lines


@dataclass(frozen=True)
class Case:
    corpus: Path
    shape: dict[str, int]
    batch_tokens: int
    updates: int = 100_000
    dropout: float = 0.1
    """On the embeddings and on each block's output."""
    learning_rate: float = 1e-3
    warmup: int = 200
    threads: int = 1
    gpu: bool = False
    seed: int = 1
    extra: dict[str, object] = field(default_factory=dict)
    """Further options, in the toolkit's own words."""


def flags(options: dict[str, object]) -> list[str]:
    words = [
        [f"--{name}", *([] if value is True else str(value).split())]
        for name, value in options.items()
        if value is not False
    ]
    return [word for option in words for word in option]


def pieces(case: Case) -> Path:
    """A folder with the corpus as ids, and in `ids` the list of all but the four that every toolkit adds itself."""
    folder = case.corpus / "pieces"
    if not (folder / "ids").exists():
        folder.mkdir(exist_ok=True)
        vocabulary = Vocabulary.load(case.corpus / "vocabulary")
        for name in ("train.source", "train.target", "dev.source", "dev.target"):
            lines = [" ".join(map(str, ids)) for ids in vocabulary.target.encode(read_lines(case.corpus / name))]
            write_lines(folder / name, lines)
            write_lines(folder / f"few.{name}", lines[:4])  # A dev set that costs no time, where one is required.
        write_lines(folder / "ids", map(str, range(4, vocabulary.target.size)))
    return folder


class Engine:
    report = re.compile(r"^tokens (\d+)")
    """Matches the line that follows an update, and captures its target tokens."""

    def python(self) -> Path:
        return Path(sys.executable)

    def train(self, case: Case, folder: Path) -> list[object]:
        """The command, which is run in `folder`."""
        raise NotImplementedError

    def translate(self, case: Case, folder: Path) -> list[object]:
        """The command that writes dev's translations to `output`, as ids, with a beam of 4."""
        raise NotImplementedError


class Tutti(Engine):
    """The rate and the warm-up are its own defaults."""

    def train(self, case, folder):
        settings = {name: getattr(case, name) for name in ("batch_tokens", "updates", "dropout", "seed")}
        settings |= case.shape | {"validate_every": case.updates, "keep_checkpoints": 0}
        settings |= {"consistency": 0, "both_directions": False} | case.extra  # A budget that is cut short has neither.
        return [self.python(), "-m", "benchmarks.trainers.counted", "tutti", case.corpus, json.dumps(settings)]

    def translate(self, case, folder):
        return [self.python(), "-m", "benchmarks.trainers.counted", "translate", case.corpus]


class Sockeye(Engine):
    def python(self):
        return peer("sockeye", ["portalocker"], ["sockeye==3.1.34"])

    def train(self, case, folder):
        text, shape = pieces(case), case.shape
        names = ["<pad>", "<unk>", "<s>", "</s>", *read_lines(text / "ids")]
        (folder / "vocabulary.json").write_text(json.dumps({name: index for index, name in enumerate(names)}))
        options = {
            **{side: text / f"train.{side}" for side in ("source", "target")},
            **{f"validation-{side}": text / f"few.dev.{side}" for side in ("source", "target")},
            **{f"{side}-vocab": "vocabulary.json" for side in ("source", "target")},
            "output": "model",
            "shared-vocab": True,
            "max-seq-len": 255,
            "decode-and-evaluate": 0,
            "num-layers": f"{shape['encoder_layers']}:{shape['decoder_layers']}",
            "transformer-model-size": shape["width"],
            "transformer-attention-heads": shape["heads"],
            "transformer-feed-forward-num-hidden": shape["feed_forward"],
            "transformer-dropout-attention": 0,
            "transformer-dropout-act": 0,
            "transformer-dropout-prepost": case.dropout,
            "embed-dropout": case.dropout,
            "batch-type": "word",
            "batch-size": case.batch_tokens,
            "batch-sentences-multiple-of": 1,
            "bucket-width": 4,
            "optimizer-betas": "0.9:0.98",
            "label-smoothing-impl": "torch",
            "initial-learning-rate": case.learning_rate,
            "learning-rate-warmup": case.warmup,
            "learning-rate-scheduler-type": "linear-decay",
            "seed": case.seed,
            "max-updates": case.updates,
            "checkpoint-interval": case.updates,
            "use-cpu": not case.gpu,
            "amp": case.gpu,
        }
        return [self.python(), "-m", "benchmarks.trainers.counted", "sockeye", *flags(options | case.extra)]

    def translate(self, case, folder):
        options = {"models": "model", "input": pieces(case) / "dev.source", "output": "output", "beam-size": 4}
        return [
            self.python(),
            "-m",
            "sockeye.translate",
            *flags(options | {"batch-size": 128, "use-cpu": not case.gpu}),
        ]


class Eole(Engine):
    report = re.compile(r"bsz: *\d+/ *(\d+)/")

    def python(self):
        packages = ["configargparse", "pyahocorasick", "pyonmttok", "tensorboard", "subword-nmt", "tokenizers"]
        return peer("eole", packages, ["eole==0.6.4", "torch-optimi"])

    def train(self, case, folder):
        text, shape = pieces(case), case.shape
        model = {
            "architecture": "transformer",
            "hidden_size": shape["width"],
            "heads": shape["heads"],
            "transformer_ff": shape["feed_forward"],
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            **{side: {"layers": shape[f"{side}_layers"]} for side in ("encoder", "decoder")},
            "embeddings": {"word_vec_size": shape["width"], "position_encoding_type": "SinusoidalInterleaved"},
        }
        training = {
            "model_path": "model",
            "train_steps": case.updates,
            "save_checkpoint_steps": case.updates,
            "batch_type": "tokens",
            "batch_size": case.batch_tokens,
            "normalization": "tokens",
            "optim": "adamw",
            "adam_beta2": 0.98,
            "max_grad_norm": 1,
            "label_smoothing": 0.1,
            "learning_rate": case.learning_rate,
            "warmup_steps": case.warmup,
            "decay_method": "cosine",
            "dropout": [case.dropout],
            "attention_dropout": [0.0],
            "param_init_method": "xavier_uniform",
            "bucket_size": len(read_lines(text / "train.source")),
            "num_workers": 0,
            "log_attention_entropy": False,
            "compute_dtype": "bf16" if case.gpu else "fp32",
            "self_attn_backend": "pytorch",
            "gpu_ranks": [0] if case.gpu else [],
        }
        configuration = {
            "data": {"corpus": {"path_src": f"{text}/train.source", "path_tgt": f"{text}/train.target"}},
            "src_vocab": f"{text}/ids",
            "share_vocab": True,
            "vocab_size_multiple": 1,
            "src_vocab_size": 1 << 20,
            "report_every": 1,
            "seed": case.seed,
            "model": model,
            "training": training,
        }
        for name, value in case.extra.items():
            *sections, key = name.split(".")
            reduce(getitem, sections, configuration)[key] = value
        (folder / "eole.yaml").write_text(json.dumps(configuration, indent=1))
        return [self.python(), "-m", "eole.bin.main", "train", "-config", "eole.yaml"]

    def translate(self, case, folder):
        options = {"model_path": "model", "src": pieces(case) / "dev.source", "output": "output", "beam_size": 4}
        options |= {"batch_size": 128, "max_length": 80, "self_attn_backend": "pytorch"}
        return [
            self.python(),
            "-m",
            "eole.bin.main",
            "predict",
            *flags(options | ({"gpu_ranks": 0} if case.gpu else {})),
        ]


class Marian(Engine):
    report = re.compile(r"Cost \S+ \* ([\d,]+) @")

    def python(self):
        return peer("marian", ["pymarian"])

    def train(self, case, folder):
        text, shape = pieces(case), case.shape
        write_lines(folder / "vocabulary.txt", ["</s>", "<unk>", "<s>", "<pad>", *read_lines(text / "ids")])
        options = {
            "type": "transformer",
            "model": "model.npz",
            "tied-embeddings-all": True,
            "max-length": 255,
            "train-sets": f"{text}/train.source {text}/train.target",
            "vocabs": "vocabulary.txt vocabulary.txt",
            "enc-depth": shape["encoder_layers"],
            "dec-depth": shape["decoder_layers"],
            "dim-emb": shape["width"],
            "transformer-heads": shape["heads"],
            "transformer-dim-ffn": shape["feed_forward"],
            "transformer-ffn-activation": "relu",
            "transformer-dropout": case.dropout,
            "label-smoothing": 0.1,
            "mini-batch-words": case.batch_tokens,
            "mini-batch": 1000,
            "maxi-batch": 100,
            "maxi-batch-sort": "trg",
            "learn-rate": case.learning_rate,
            "lr-warmup": case.warmup,
            "lr-decay-inv-sqrt": case.warmup,
            "optimizer-params": "0.9 0.98 1e-9",
            "clip-norm": 0,
            "cost-type": "ce-sum",
            "cpu-threads": case.threads,
            "workspace": 6000 if shape["width"] > 256 else 2000,
            "seed": case.seed,
            "after": f"{case.updates}u",
            "disp-freq": 1,
            "disp-label-counts": True,
        }
        return [self.python().with_name("pymarian"), "train", *flags(options | case.extra)]

    def translate(self, case, folder):
        options = {"models": "model.npz", "vocabs": "vocabulary.txt vocabulary.txt", "beam-size": 4, "normalize": 1}
        options |= {"input": pieces(case) / "dev.source", "output": "output", "mini-batch": 32, "cpu-threads": 1}
        return [self.python().with_name("pymarian"), "decode", *flags(options)]


ENGINES = {"tutti": Tutti(), "sockeye": Sockeye(), "eole": Eole(), "marian": Marian()}
