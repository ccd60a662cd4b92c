"""The kinds `ngram-lm` and `smt`: statistical models that serve rerankers as features."""

from typing import Self

from pydantic import model_validator

from tutti.jobs.alignment.settings import SmtScore, SmtSettings, require_aligner
from tutti.jobs.data.locations import File
from tutti.jobs.ngram.settings import MODEL, NgramScore, NgramSettings
from tutti.jobs.settings import OneOrMore
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.system import Context, Entry, Kind, Product

NGRAM_LM = Job("ngram-lm", "tutti.jobs.ngram.training:train")
ADOPT = Job("adopt-lm", "tutti.jobs.ngram.training:adopt")
SMT = Job("smt", "tutti.jobs.alignment.training:train")


class NgramEntry(NgramSettings, Entry):
    """An n-gram model of the target language, estimated here or brought along."""

    corpora: OneOrMore[str] = ("train",)
    """The corpora whose target text it learns from. Their weights do not apply."""
    model: File | None = None
    """Your own ARPA or KenLM binary model. Its `tokens` are `spaces` unless you say otherwise."""

    @model_validator(mode="after")
    def _estimated_or_given(self) -> Self:
        if self.model and (unused := sorted(self.model_fields_set & {"corpora", "order", "prune"})):
            raise ValueError(f"`{unused[0]}` is for a model that is estimated here. Remove it, or `model`.")
        return self


class SmtEntry(SmtSettings, Entry):
    """A word-based statistical model, from the corpus's alignments."""

    corpora: OneOrMore[str] = ("train",)
    """The parallel corpora that it learns from. Their weights do not apply."""


def plan_ngram(context: Context, entry: NgramEntry) -> Product:
    if entry.model:
        folder = context.add(ADOPT, "check the model", model=entry.model)
        tokens = entry.tokens if "tokens" in entry.model_fields_set else "spaces"
    else:
        corpora = context.data.text(entry.corpora)
        folder = context.add(NGRAM_LM, "estimate", corpora=corpora, settings=entry.only(NgramSettings))
        tokens = entry.tokens
    language = context.data.languages[1] if entry.lowercase else None
    feature = NgramScore(model=folder / MODEL, tokens=tokens, lowercase=entry.lowercase, language=language)
    return Product(steps=(folder,), feature=feature)


def plan_smt(context: Context, entry: SmtEntry) -> Product:
    require_aligner("The kind `smt`")
    corpora = context.data.text(entry.corpora, monolingual=False)
    folder = context.add(SMT, "align", cost=5, corpora=corpora, settings=entry.only(SmtSettings))
    return Product(steps=(folder,), feature=SmtScore(model=folder / "model"))


NGRAM_KIND = Kind(NgramEntry, plan_ngram)
SMT_KIND = Kind(SmtEntry, plan_smt)
