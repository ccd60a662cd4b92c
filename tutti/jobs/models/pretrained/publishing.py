"""A pretrained member as a folder that transformers loads, with its adapter merged in."""

from pathlib import Path

from tutti.jobs.models.pretrained.member import EncoderDecoderMember, PretrainedMember
from tutti.jobs.models.pretrained.prompts import shown
from tutti.jobs.models.pretrained.weights import merge_adapter

README = """\
# {origin}, from {source} into {target}

Tutti wrote this folder. The model keeps the licence of the one that it began as. Load it with `{loader}` and
`AutoTokenizer`, and put each source into this text{note}:

```
{prompt}
```
"""


def write_transformers(member: PretrainedMember, folder: Path) -> None:
    """The tokeniser and `generate` are set to the member's languages. The member is of no use afterwards."""
    card, model, tokenizer = member.card, member.network.model, member.pieces.inner
    if card.lora:
        merge_adapter(model)
    prompt, loader, note = shown(card.prompt), "AutoModelForCausalLM", ", which holds all its special tokens"
    if isinstance(member, EncoderDecoderMember):
        loader, note = "AutoModelForSeq2SeqLM", ""
        model.generation_config.decoder_start_token_id, *forced = member.lead
        model.generation_config.forced_bos_token_id = forced[0] if forced else None
        if card.source_tag and card.target_tag:
            tokenizer.src_lang, tokenizer.tgt_lang = card.source_tag.strip("_"), card.target_tag.strip("_")
            tokenizer.init_kwargs |= {"src_lang": tokenizer.src_lang, "tgt_lang": tokenizer.tgt_lang}
        elif card.source_tag:
            prompt = f"{card.source_tag} {prompt}"
    model.generation_config.eos_token_id = member.target.eos
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    source, target = card.languages
    text = README.format(origin=card.origin, source=source, target=target, loader=loader, note=note, prompt=prompt)
    (folder / "README.md").write_text(text, encoding="utf-8")
