"""Each family, against transformers used as its model cards say."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
import transformers

from tests.support.pretrained import adopted
from tests.support.toy import pairs
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.models.device import Device
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.pretrained.folders import add_adapter
from tutti.jobs.systems.export import export_transformers
from tutti.jobs.work import Work

SOURCES = [pairs(1)[0][0], "A dog.", "A small cat likes a horse."]
TARGETS = ["Ein hund alt sieht ein kind.", "Ein hund alt mag ein kind.", "Ein"]
REQUEST = "Translate this from English into German. Reply with the translation alone.\n\n"
PREFIXES = {
    "t5": "translate English to German: ",
    "mt5": "translate English to German: ",
    "madlad": "<2de> ",
    "marian": ">>deu<< ",
}
CODES = {"m2m100": ("en", "de"), "nllb": ("eng_Latn", "deu_Latn")} | dict.fromkeys(
    ("mbart", "mbart50"), ("en_XX", "de_DE")
)
LLMS = ("llama", "gemma2", "gpt2")


@dataclass
class Reference:
    family: str
    tokenizer: object
    model: object

    def read(self, source):
        """The encoder's input, and the decoder's before the translation."""
        tokenizer = self.tokenizer
        if self.family == "gpt2":
            return None, tokenizer(f"English: {source}\nGerman:")["input_ids"]
        if self.family in LLMS:
            chat = [{"role": "user", "content": REQUEST + source}]
            return None, tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        inputs = tokenizer(PREFIXES.get(self.family, "") + source, text_target="Ein")
        start = self.model.config.decoder_start_token_id
        if self.family == "mbart":
            return inputs["input_ids"], inputs["labels"][-1:]
        return inputs["input_ids"], [start, *inputs["labels"][: self.family in CODES]]

    def ids(self, target):
        """With the end."""
        if self.family in LLMS:
            return self.tokenizer(f" {target}\n" if self.family == "gpt2" else f"{target}<|end|>")["input_ids"]
        return [*self.tokenizer(text_target=target, add_special_tokens=False)["input_ids"], self.tokenizer.eos_token_id]

    def score(self, source, target):
        (encoded, lead), ids = self.read(source), self.ids(target)
        inputs = torch.tensor([lead + ids[:-1]])
        output = self.model(torch.tensor([encoded]), decoder_input_ids=inputs) if encoded else self.model(inputs)
        return output.logits[0, len(lead) - 1 :].log_softmax(1)[range(len(ids)), ids].sum()

    def greedy(self, source, steps, target):
        encoded, lead = self.read(source)
        inputs = {"decoder_input_ids": torch.tensor([lead])} if encoded else {}
        found = self.model.generate(
            torch.tensor([encoded or lead]),
            max_new_tokens=steps,
            suppress_tokens=target.forbidden,
            begin_suppress_tokens=[target.eos],
            eos_token_id=target.eos,
            forced_eos_token_id=None,
            decoder_start_token_id=lead[0],
            **inputs,
        )
        return [token for token in found[0, len(lead) :].tolist() if token != target.eos]


@pytest.fixture(scope="module", params=[*PREFIXES, *CODES, *LLMS])
def case(request, model_of, tmp_path_factory):
    family, folder = request.param, model_of(request.param)
    languages = dict(zip(("src_lang", "tgt_lang"), CODES.get(family, ()), strict=False))
    loader = transformers.AutoModelForCausalLM if family in LLMS else transformers.AutoModelForSeq2SeqLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **languages)
    reference = Reference(family, tokenizer, loader.from_pretrained(folder))
    return adopted(folder, tmp_path_factory.mktemp(family) / "member"), reference


def test_greedy_search_writes_what_generate_does(case):
    member, reference = load_member(case[0]), case[1]
    settings = DecodeSettings(beam=1, max_length_ratio=0.01)
    found = Translator([member], settings).candidates(member.source.encode(SOURCES), 1)
    assert [each[0] for each in found] == [reference.greedy(source, 10, member.target) for source in SOURCES]


@pytest.mark.parametrize("device", [None, Device()], ids=["kernels", "plain"])
def test_forced_scores_and_their_gradients_are_the_models_own(case, device):
    member, reference = load_member(case[0], device), case[1]
    sources, targets = member.source.encode(SOURCES), member.target_ids(TARGETS)
    expected = torch.stack([reference.score(source, target) for source in SOURCES for target in TARGETS])
    found = member.log_probabilities(sources, [targets] * len(sources))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)
    loss = member.loss(Sentences.of(sources), Sentences.of(targets), 0.0)[0]
    torch.testing.assert_close(-loss, expected[::4].sum(), atol=1e-3, rtol=1e-4)

    names = list(member.weights())
    ours = torch.autograd.grad(found.sum() - loss, list(member.parameters()))
    theirs = torch.autograd.grad(expected.sum() + expected[::4].sum(), [*map(reference.model.get_parameter, names)])
    ours, theirs = (torch.cat([each.flatten() for each in gradients]) for gradients in (ours, theirs))
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_a_beams_scores_are_the_forced_ones(case):
    member = load_member(case[0])
    translator, sources = Translator([member], DecodeSettings(max_length_ratio=0.01)), member.source.encode(SOURCES)
    owners, tokens, columns = translator._search([sources], 4, several=np.ones(len(sources), bool), keep_all=True)
    lists = [[tokens[row] for row in np.flatnonzero(owners == index)] for index in range(len(sources))]
    with torch.no_grad():
        np.testing.assert_allclose(member.log_probabilities(sources, lists), columns["logprob"], atol=1e-3)


@pytest.mark.parametrize("rank", [None, 2])
def test_trained_weights_survive_saving_and_merging(case, tmp_path, rank):
    def score(member):
        return member.log_probabilities(member.source.encode(SOURCES[:1]), [member.target_ids(TARGETS[:1])])[0]

    for name in ("adapted", "saved"):
        (tmp_path / name).mkdir()
    add_adapter(Work(tmp_path / "adapted"), member=case[0], rank=rank)
    member = load_member(tmp_path / "adapted")
    for weight in member.weights().values():
        weight.add_(0.05 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(1)))
    member.save(tmp_path / "saved")
    expected = score(member)
    assert abs(expected - case[1].score(SOURCES[0], TARGETS[0])) > 0.01
    torch.testing.assert_close(score(load_member(tmp_path / "saved")), expected)
    export_transformers(Decoder(members=(tmp_path / "saved",)), tmp_path / "out")
    exported = replace(case[1], model=type(case[1].model).from_pretrained(tmp_path / "out"))
    torch.testing.assert_close(exported.score(SOURCES[0], TARGETS[0]), expected, atol=1e-3, rtol=1e-4)


def test_transformers_loads_an_export_that_translates_alike(case, tmp_path):
    export_transformers(Decoder(members=(case[0],)), tmp_path / "out")
    member, family = load_member(case[0]), case[1].family
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    model = type(case[1].model).from_pretrained(tmp_path / "out")
    prompt = (tmp_path / "out" / "README.md").read_text().split("```")[1][1:-1]
    inputs = tokenizer(prompt.replace("{source}", SOURCES[1]), return_tensors="pt")["input_ids"]
    encoded, lead = case[1].read(SOURCES[1])
    assert inputs[0].tolist() == (encoded or lead)
    found = model.generate(inputs, max_new_tokens=3, forced_eos_token_id=None)
    assert found[0, : len(lead)].tolist() == lead, family
    assert model.generation_config.eos_token_id == member.target.eos


def test_a_source_that_spells_control_tokens_stays_text(case):
    member = load_member(case[0])
    controls = sorted(member.pieces.controls - {member.pieces.inner.unk_token})
    (ids,) = member.source.encode([" ".join(controls)])
    assert not {member.pieces.ids[token] for token in controls} & set(ids)
