"""A tiny model of each family that can be a member, built from its configuration, with a tokeniser for the toy pair."""

import json

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.support.toy import pairs
from tutti.jobs import hub
from tutti.jobs.models.pretrained.adoption import adopt
from tutti.jobs.models.pretrained.settings import PretrainedSettings
from tutti.jobs.models.pretrained.tasks import task_for
from tutti.jobs.work import Work
from tutti.orchestrator.planning.kinds.models import StoredModel

TEXT = [*(text for pair in pairs(100) for text in pair), "translate English to German: </s> {x}|_"]
TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
T5 = {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0}
BART = {"d_model": 32, "scale_embedding": True, "init_std": 0.3, "max_position_embeddings": 128} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in {"layers": 2, "attention_heads": 2, "ffn_dim": 48}.items()
}
LLM = {"hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "head_dim": 16}
LLM |= {"num_key_value_heads": 2, "initializer_range": 0.2, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>"]


def _pieces(folder):
    """Trains `pieces.model`, and returns its ordinary pieces with their scores."""
    options = {"vocab_size": 90, "hard_vocab_limit": False, "character_coverage": 1.0, "minloglevel": 2}
    with (folder / "pieces.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXT), model_writer=file, **options)
    model = sentencepiece.SentencePieceProcessor(str(folder / "pieces.model"))
    return [(model.id_to_piece(index), model.get_score(index)) for index in range(3, len(model))]


def _unigrams(folder, specials):
    return [*((token, 0.0) for token in specials), *_pieces(folder)]


def _listed(folder, specials):
    tokens = [token for token, _ in _unigrams(folder, specials)]
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    return str(folder / "vocab.json"), str(folder / "pieces.model")


def _bytes(template=None):
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet, specials = pre_tokenizers.ByteLevel.alphabet(), ["<|text|>", "<|start|>", "<|end|>"]
    options = {"vocab_size": 330, "initial_alphabet": alphabet, "special_tokens": specials, "show_progress": False}
    inner.train_from_iterator(TEXT, trainers.BpeTrainer(**options))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<|text|>", chat_template=template)


def _parts(family, folder):
    """The tokeniser, the type of model, and its configuration."""
    match family:
        case "t5":
            tasks = {"translation_en_to_de": {"prefix": "translate English to German: "}}
            tokenizer = transformers.T5Tokenizer(_unigrams(folder, ["<pad>", "</s>", "<unk>"]), extra_ids=2)
            return tokenizer, "t5", T5 | {"task_specific_params": tasks}
        case "mt5":
            return transformers.T5Tokenizer(_unigrams(folder, ["<pad>", "</s>", "<unk>"]), extra_ids=0), "mt5", T5
        case "madlad":
            vocabulary = _unigrams(folder, ["<pad>", "</s>", "<unk>", "<2de>", "<2en>", "<2zh_Hant>"])
            gated = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
            return transformers.T5Tokenizer(vocabulary, extra_ids=0), "t5", T5 | gated
        case "marian":
            listed, model = _listed(folder, ["</s>", "<unk>", "<pad>", ">>deu<<", ">>nld<<"])
            tokenizer = transformers.MarianTokenizer(model, model, listed, source_lang="en", target_lang="gem")
            ids = {"eos_token_id": 0, "forced_eos_token_id": 0, "pad_token_id": 2, "decoder_start_token_id": 2}
            return tokenizer, "marian", BART | ids | {"activation_function": "swish"}
        case "m2m100":
            return transformers.M2M100Tokenizer(*_listed(folder, FAIRSEQ)), "m2m_100", BART
        case "nllb":
            tokens = [*FAIRSEQ, *sorted(set("".join(TEXT).replace(" ", "▁")))]
            return transformers.NllbTokenizer({token: index for index, token in enumerate(tokens)}), "m2m_100", BART
        case "mbart":
            return transformers.MBartTokenizer(vocab=_unigrams(folder, FAIRSEQ)), "mbart", BART
        case "mbart50":
            tokenizer = transformers.MBart50Tokenizer(vocab=_unigrams(folder, FAIRSEQ))
            return tokenizer, "mbart", BART | {"decoder_start_token_id": 2}
        case "llama":
            return _bytes(TEMPLATE), "llama", LLM
        case "gemma2":
            return _bytes(TEMPLATE), "gemma2", LLM | {"sliding_window": 12, "attn_logit_softcapping": None}
        case "gpt2":
            return _bytes(), "gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.2}


def build(family, folder):
    """A folder that transformers loads."""
    (scratch := folder.with_name(f"{folder.name}-pieces")).mkdir()
    tokenizer, kind, options = _parts(family, scratch)
    size = max((tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})).values()) + 4
    config = transformers.AutoConfig.for_model(kind, vocab_size=size, **options)
    torch.manual_seed(0)
    loader = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    model = loader.from_config(config)
    if family == "marian":
        model.final_logits_bias.normal_()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def task(model, languages=("en", "de"), **settings):
    return task_for(StoredModel(hub.resolve(str(model)), model), PretrainedSettings(**settings), languages)


def adopted(model, folder, corpus=None, **settings):
    """The folder of the member that the steps of `kind: pretrained` make."""
    (fetched := folder.with_name(f"{folder.name}-fetched")).mkdir()
    folder.mkdir()
    hub.fetch_model(Work(fetched), hub.resolve(str(model)))
    adopt(Work(folder), model=fetched, task=task(model, **settings), corpus=corpus, examples=settings.get("examples"))
    return folder
