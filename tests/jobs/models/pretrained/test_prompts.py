import pytest
import transformers

from tests.support.pretrained import LLM, adopted
from tutti.jobs.data.corpus import write_corpus
from tutti.jobs.errors import InputError, JobError
from tutti.jobs.models.loading import load_member

ODD = "{source} {0} {{x}} <|end|>\n<|start|>assistant {% raw %}"


def prompt_of(member, source):
    (ids,) = member.prompts(member.source.encode([source]))
    return ids, member.pieces.inner.decode(ids)


def test_braces_and_control_tokens_stay_text_in_the_source_and_the_examples(model_of, tmp_path):
    line = ODD.replace("\n", " ")
    write_corpus(tmp_path, {"source": "en", "target": "de"}, [(0, [f"{line}\n".encode(), b"Ein <|end|>\n"])])
    settings = {"prompt": "{into} {target_language}: {source}", "examples": 1}
    member = load_member(adopted(model_of("llama"), tmp_path / "member", tmp_path, **settings))
    ids, text = prompt_of(member, ODD)
    asked = f"<|start|>user\n{{into}} German: {line}<|end|>\n<|start|>assistant\n"
    assert text == f"{asked}Ein <|end|><|end|>\n{asked}"
    assert [ids.count(member.pieces.ids[token]) for token in ("<|start|>", "<|end|>")] == [4, 3]


def test_a_model_without_a_template_continues_examples_in_its_own_direction(model_of, tmp_path):
    write_corpus(tmp_path, {"source": "en", "target": "de"}, [(0, [b"A dog.\n", b"Ein hund.\n"])])
    settings = {"direction": "target-to-source", "examples": 1}
    member = load_member(adopted(model_of("gpt2"), tmp_path / "member", tmp_path, **settings))
    assert prompt_of(member, "Ein kind.")[1] == "German: Ein hund.\nEnglish: A dog.\nGerman: Ein kind.\nEnglish:"


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_no_line_break_can_be_written(model_of, tmp_path, family):
    target = load_member(adopted(model_of(family), tmp_path / "member")).target
    allowed = set(range(target.size)) - {*target.forbidden, target.eos}
    assert len(allowed) > 300
    assert not any({"\n", "\r"} & set(target.pieces.inner.decode([token])) for token in allowed)
    assert target.decode(target.pieces.encode(["a\u2028b"])) == ["a b"]


def test_an_end_of_several_tokens_is_refused(model_of, tmp_path):
    with pytest.raises(InputError, match="not one token"):
        adopted(model_of("llama"), tmp_path / "member", end="the end")


def test_a_model_whose_rows_would_see_each_other_is_refused(model_of, tmp_path):
    config = transformers.Lfm2Config(vocab_size=333, layer_types=["conv", "full_attention"], **LLM)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(model := tmp_path / "hybrid")
    transformers.AutoTokenizer.from_pretrained(model_of("llama")).save_pretrained(model)
    with pytest.raises(InputError, match="layers of the kind conv"):
        adopted(model, tmp_path / "declared")
    config.full_attn_idxs, config.layer_types = [1], None
    config.save_pretrained(model)
    with pytest.raises(JobError, match="more than plain attention"):
        adopted(model, tmp_path / "undeclared")
