"""A decoder-only model's whole prompt: the chat template, the examples, and a place for the source."""

from collections.abc import Sequence

from tutti.jobs.errors import InputError
from tutti.jobs.models.pretrained.settings import SOURCE, Task
from tutti.jobs.models.pretrained.tokenizer import SEAM, Pieces

PLACE = f"{SEAM}source{SEAM}"
"""Where the source goes. No user's text can hold it, as it could hold `{source}`."""


def shown(prompt: str | None) -> str | None:
    """For people to read."""
    return prompt and prompt.replace(PLACE, SOURCE).replace(SEAM, "")


def rendered(task: Task, pieces: Pieces, examples: Sequence[tuple[str, str]]) -> tuple[str | None, str]:
    """The prompt, and the token that ends a translation. They are made once, as a template may hold today's date."""
    if task.prompt is None:
        return None, task.end or "\n"
    before, _, after = task.prompt.partition(SOURCE)
    turns = [(before + pieces.defused(source) + after, pieces.defused(target)) for source, target in examples]
    request, tokenizer = before + PLACE + after, pieces.inner
    if not tokenizer.chat_template:
        end, joint = task.end or "\n", "" if after.endswith("\n") else " "
        start = tokenizer.bos_token if tokenizer.bos_token_id in tokenizer("a")["input_ids"] else ""
        answered = "".join(f"{asked.rstrip(' ')}{joint}{answer}{end}" for asked, answer in turns)
        return start + answered + request.rstrip(" "), end

    def chat(texts: Sequence[str], **options: bool) -> str:
        messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
        return str(tokenizer.apply_chat_template(messages, tokenize=False, enable_thinking=False, **options))

    prompt = chat([*(text for turn in turns for text in turn), request], add_generation_prompt=True)
    if prompt.count(PLACE) != 1:
        raise InputError("The model's chat template does not pass a message on as it is.")
    closing = pieces.control.search(chat(["?", PLACE]).partition(PLACE)[2])
    return prompt, task.end or (closing[0] if closing else tokenizer.eos_token)
