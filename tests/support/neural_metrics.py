"""Tiny neural metrics in the layouts of `unbabel-comet` and sentence-transformers, and a plain way to compute them."""

import json
import string

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WIDTH, POSITIONS = 16, 66
KINDS = {
    "reference": ("regression_metric", 6, {"layer_transformation": "sparsemax", "layer_norm": False}),
    "referenceless": ("referenceless_regression_metric", 4, {"final_activation": "Sigmoid", "pool": "max"}),
    "kiwi": ("unified_metric", 1, {"input_segments": ["mt", "src"], "layer_transformation": "softmax"}),
    "unified": ("unified_metric", 1, {"input_segments": ["mt", "src", "ref"], "sent_layer": 1}),
}


def encoder(folder, model_type="xlm-roberta"):
    """Each character is a token."""
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *string.printable]
    tokenizer = Tokenizer(models.WordLevel({piece: index for index, piece in enumerate(pieces)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.FixedLength(1)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(pieces),
        max_position_embeddings=POSITIONS,
        pad_token_id=1,
        initializer_range=0.3,
        **sizes,
    )
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(config).eval()
    network.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return network, tokenizer


class TinyComet:
    def __init__(self, folder, kind="reference", encoder_name=None):
        self.folder, self.kind = folder, kind
        self.network, self.tokenizer = encoder(folder.with_name(f"{folder.name}-encoder"))
        identifier, inputs, options = KINDS[kind]
        layers = [torch.nn.Linear(inputs * WIDTH, 24), torch.nn.Tanh(), torch.nn.Identity()]
        layers += [torch.nn.Linear(24, 8), torch.nn.Tanh(), torch.nn.Identity(), torch.nn.Linear(8, 1)]
        self.head = torch.nn.Sequential(*layers)
        weights = {f"encoder.model.{name}": each for name, each in self.network.state_dict().items()}
        weights |= {f"estimator.ff.{name}": each for name, each in self.head.state_dict().items()}
        weights |= {
            f"layerwise_attention.scalar_parameters.{i}": torch.tensor([x]) for i, x in enumerate([-1, 0.7, 0.3])
        }
        weights["layerwise_attention.gamma"] = torch.tensor([1.5])
        described = {"class_identifier": identifier, "encoder_model": "XLM-RoBERTa", **options}
        described["pretrained_model"] = encoder_name or f"../{folder.name}-encoder"
        (folder / "checkpoints").mkdir(parents=True)
        (folder / "hparams.yaml").write_text(json.dumps(described))
        torch.save({"state_dict": weights, "hyper_parameters": described}, folder / "checkpoints/model.ckpt")

    @torch.no_grad()
    def score(self, source, translation, reference=None):
        """Times 100."""
        source, text, reference = (self._ids(each or "") for each in (source, translation, reference))
        if self.kind in ("kiwi", "unified"):
            tails = [[source]] if self.kind == "kiwi" else [[source], [reference], [source, reference]]
            joined = [[*text, *(token for ids in tail for token in [2, *ids[1:]])][: POSITIONS - 2] for tail in tails]
            return 100 * torch.cat([self.head(self._mixed(ids)[0]) for ids in joined]).mean().item()
        if self.kind == "referenceless":
            s, t = (self._mixed(ids).amax(0) for ids in (source, text))
            return 100 * self.head(torch.cat([t, s, t * s, abs(t - s)])).sigmoid().item()
        s, t, r = (self._mixed(ids).mean(0) for ids in (source, text, reference))
        return 100 * self.head(torch.cat([t, r, t * r, abs(t - r), t * s, abs(t - s)])).item()

    def _ids(self, text):
        return self.tokenizer.encode(text[: POSITIONS - 6]).ids

    def _mixed(self, ids):
        layers = torch.cat(self.network(torch.tensor([ids]), output_hidden_states=True).hidden_states)
        if self.kind == "unified":
            return layers[1]
        if self.kind == "reference":
            return 1.5 * (0.7 * layers[1] + 0.3 * layers[2])
        normalised = torch.stack([(layer - layer.mean()) / layer.std(correction=0) for layer in layers])
        return 1.5 * torch.einsum("l,ltw->tw", torch.tensor([-1, 0.7, 0.3]).softmax(0), normalised)


class TinyEmbedding:
    """With `dense`, it is laid out like LaBSE."""

    def __init__(self, folder, model_type="bert", dense=False):
        self.folder, (self.network, self.tokenizer) = folder, encoder(folder, model_type)
        self.dense = torch.nn.Linear(WIDTH, 8) if dense else None
        names = ["Transformer", "Pooling", *["Dense", "Normalize"] * dense]
        files = {
            "modules.json": [
                {"path": f"{index}_{name}" if index else "", "type": f"sentence_transformers.models.{name}"}
                for index, name in enumerate(names)
            ],
            "sentence_bert_config.json": {"max_seq_length": 62},
            "1_Pooling/config.json": {"pooling_mode_cls_token": dense, "pooling_mode_mean_tokens": not dense},
            "2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
        }
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        if dense:
            save_file(self.dense.state_dict(prefix="linear."), folder / "2_Dense/model.safetensors")

    @torch.no_grad()
    def score(self, source, translation, reference=None):
        texts = (translation, source if reference is None else reference)
        states = [self.network(torch.tensor([self.tokenizer.encode(text[:60]).ids]))[0][0] for text in texts]
        vectors = [self.dense(each[0]).tanh() if self.dense else each.mean(0) for each in states]
        return 100 * torch.cosine_similarity(*vectors, dim=0).item()
