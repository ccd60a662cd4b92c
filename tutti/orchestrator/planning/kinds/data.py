"""Plans the steps that prepare data. Each is planned when a system first asks for it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tutti.jobs.alignment.settings import require_aligner
from tutti.jobs.data.locations import is_download
from tutti.jobs.data.settings import (
    SIDES,
    CorpusSettings,
    DataSettings,
    SetSettings,
    Side,
    StoredText,
    TextSettings,
    VocabularySettings,
    WeightedCorpus,
)
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.files import link
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.nbest import TRANSLATIONS
from tutti.jobs.settings import map_paths
from tutti.orchestrator.planning.graph import Graph, Job
from tutti.orchestrator.planning.kinds.inputs import EvaluationSet, Inputs

READ = Job("read", "tutti.jobs.data.reading:read_corpus")
READ_SET = Job("read-set", "tutti.jobs.data.reading:read_set")
HOLD_OUT = Job("holdout", "tutti.jobs.data.leaks:hold_out")
CLEAN = Job("clean", "tutti.jobs.cleaning.job:clean")
UNSEEN = Job("unseen", "tutti.jobs.data.leaks:find_unseen")
VOCABULARY = Job("vocabulary", "tutti.jobs.data.encoding:learn_vocabulary")
TOKENS = Job("tokens", "tutti.jobs.data.encoding:encode")
DOWNLOADS = "downloads"


class Data:
    """`translate(system, text)` plans a folder with `translations.txt`, for a corpus that is `translated_by` it."""

    def __init__(
        self,
        graph: Graph,
        settings: DataSettings,
        translate: Callable[[str, Path], Path],
        is_reverse: Callable[[str], bool],
        least_scores: tuple[tuple[NeuralModel, float], ...] = (),
    ) -> None:
        self._least_scores = least_scores
        self._graph, self._settings, self._translate, self._is_reverse = graph, settings, translate, is_reverse
        self._corpora = ({"train": settings.train} if settings.train else {}) | settings.corpora
        self._planned: dict[tuple[str, str], WeightedCorpus] = {}
        self._taught: dict[str, tuple[str, str]] = {}
        """For each name that `taught` gave: the corpus, and the system that translates its sources again."""
        self._owners: dict[Path, str] = {}
        self._human: set[Path] = set()
        """The clean corpora, but for those that a system translated."""
        self.languages = settings.languages
        self.dev_sets = ["dev", *settings.dev_sets]
        self.sets: dict[str, EvaluationSet] = {}
        self.inputs = Inputs(graph.store, settings, self.sets)
        for name, entry in settings.sets.items():
            folder = self._hold_out(name, entry) if entry.holdout else self._read(READ_SET, name, [entry], SIDES)
            count = entry.reference_count(self.languages)
            references = tuple(folder / f"reference{index}.txt" for index in range(count))
            self.sets[name] = EvaluationSet(folder / "source.txt", references)
        self._held_out = [
            name
            for name, entry in settings.sets.items()
            if name not in settings.test | settings.dev_sets or entry.holdout or name in settings.filter.exclude
        ]

    def vocabulary(self, settings: VocabularySettings | None = None, system: str = "") -> Path:
        """The experiment's, or one that `system` asks for. Reports and plans tell steps apart by their labels."""
        corpus, settings = self._corpus("train").folder, settings or self._settings.vocabulary
        owner = "" if settings == self._settings.vocabulary else f" for {system}"
        folder = self._graph.add(VOCABULARY, f"data: vocabulary{owner}", corpus=corpus, settings=settings)
        self._owners.setdefault(folder, owner)
        return folder

    def tokens(
        self, names: Sequence[str], vocabulary: Path, monolingual: bool = False, dev: str = "dev", job: Job = TOKENS
    ) -> Path:
        """All but `train` also lose the lines of the system's own `dev` set."""
        owner = self._owners.get(
            vocabulary, f" for {self._graph.steps[self._graph.store.key_of(vocabulary) or ''].group}"
        )
        label = f"data: tokens of {', '.join(names)}{owner}"
        return self._graph.add(job, label, corpora=self._named(names, monolingual, dev), vocabulary=vocabulary)

    def text(self, names: Sequence[str], monolingual: bool = True) -> tuple[Path, ...]:
        """The folders of these corpora, cleaned."""
        return tuple(corpus.folder for corpus in self._named(names, monolingual))

    def underlies(self, path: Path) -> bool:
        """Whether a result rests on `train`."""
        train = self._planned.get(("train", "dev"))
        return train is not None and self._graph.step_of(train.folder) in self._graph.closure([path])

    def taught(self, name: str, teacher: str) -> str:
        """A name for the corpus with the teacher's translations as its targets, unless a system made them already."""
        self._named([name], monolingual=False)
        if all(part.translated_by for part in self._corpora[name]):
            return name
        self._taught[taught := f"{name} by {teacher}"], self._corpora[taught] = (name, teacher), self._corpora[name]
        return taught

    def unseen(self, name: str) -> Path | None:
        """The overlap of a set with the corpora planned so far, unless there can be none."""
        if name in self._held_out or not self._human:
            return None
        corpora = tuple(sorted(self._human))
        return self._graph.add(UNSEEN, f"data: overlap of {name}", lines=self.sets[name].folder, corpora=corpora)

    def summaries(self) -> dict[str, Path]:
        """The folders whose summaries say what the filters dropped and how large each vocabulary is, by title."""
        steps = [step for step in self._graph.steps.values() if step.job.kind in (CLEAN.kind, VOCABULARY.kind)]
        return {step.label.removeprefix("data: "): self._graph.store.folder(step.key) for step in steps}

    def _named(self, names: Sequence[str], monolingual: bool, dev: str = "dev") -> tuple[WeightedCorpus, ...]:
        if not names or len(set(names)) < len(names):
            raise InputError(
                "`corpora` must name at least one corpus, and each only once. To repeat one, set `weight`."
            )
        corpora = tuple(self._corpus(name, "dev" if name == "train" else dev) for name in names)
        for name in names:
            if not monolingual and not self._corpora[name][0].parallel:
                raise InputError(
                    f"The corpus '{name}' is monolingual. To learn to translate from it, add `translated_by`."
                )
        return corpora

    def _corpus(self, name: str, dev: str = "dev") -> WeightedCorpus:
        if name == "train" and not self._settings.train:
            raise InputError("There is nothing to train on. Add `data.train`.")
        if name not in self._corpora:
            raise InputError(f"There is no corpus '{name}' under `data.corpora`. {suggestion(name, self._corpora)}")
        if (name, dev) not in self._planned and name in self._taught:
            original, teacher = self._taught[name]
            source = self._corpus(original, "dev" if original == "train" else dev).folder / "source.txt"
            pairs = StoredText.model_construct(
                source=(source,), target=(self._translate(teacher, source) / TRANSLATIONS,)
            )
            self._planned[name, dev] = WeightedCorpus(folder=self._clean(name, [pairs], SIDES, dev), weights=(1.0,))
        if (name, dev) not in self._planned:
            parts = self._corpora[name]
            texts = [self._translated(name, part) if part.translated_by else part for part in parts]
            folder = self._clean(name, texts, SIDES if parts[0].parallel else ("target",), dev)
            tagged = tuple(index for index, part in enumerate(parts) if self._is_tagged(part))
            weights = tuple(part.weight for part in parts)
            self._planned[name, dev] = WeightedCorpus(folder=folder, weights=weights, tagged=tagged)
        return self._planned[name, dev]

    def _translated(self, name: str, part: CorpusSettings) -> TextSettings:
        """Monolingual text is cleaned first, so that nothing is translated only to be dropped."""
        system = str(part.translated_by)
        given, generated = SIDES[::-1] if self._is_reverse(system) else SIDES
        text = self._clean(f"{name}, untranslated", [part], (given,)) / f"{given}.txt"
        sides = {given: (text,), generated: (self._translate(system, text) / TRANSLATIONS,)}
        return StoredText.model_construct(source=sides["source"], target=sides["target"])

    def _is_tagged(self, part: CorpusSettings) -> bool:
        if part.tag is None:
            return part.translated_by is not None and self._is_reverse(part.translated_by)
        return part.tag

    def _clean(self, name: str, texts: Sequence[TextSettings], sides: Sequence[Side], dev: str = "dev") -> Path:
        settings = self._settings.filter.model_copy(update={"exclude": (), "min_score": {}})  # Names stay out of keys.
        if settings.min_aligned:
            require_aligner("The filter `min_aligned`")
        translated = [not isinstance(text, CorpusSettings) for text in texts]
        if all(translated):  # It lost its least likely share before it was translated.
            settings = settings.model_copy(update={"drop_worst_perplexity": 0.0})
        corpus = self._read(READ, name, texts, sides)
        held_out = tuple(sorted({self.sets[held].folder for held in (*self._held_out, dev)}))
        scored: dict[str, Any] = {"least_scores": self._least_scores} if self._least_scores and len(sides) == 2 else {}
        job, label = replace(CLEAN, neural=bool(scored)), f"data: clean {name}"
        folder = self._graph.add(job, label, corpus=corpus, settings=settings, held_out=held_out, **scored)
        if not all(translated):
            self._human.add(folder)
        return folder

    def _read(self, job: Job, name: str, texts: Sequence[TextSettings], sides: Sequence[Side]) -> Path:
        languages = {side: self.languages[SIDES.index(side)] for side in sides}
        parts = map_paths(tuple(text.resolved() for text in texts), self._shared)
        version = max(part.reader_version(list(languages.values())) for part in parts)
        folder = self._graph.add(replace(job, version=version), f"data: read {name}", parts=parts, languages=languages)
        self.inputs.reads.setdefault(folder, (name, parts, languages, job is READ_SET))
        return folder

    def _shared(self, path: Path) -> Path:
        """A download lies in this machine's cache, so the store gets a copy, which every node sees."""
        if not is_download(path):
            return path
        copy = self._graph.store.root / DOWNLOADS / path.parent.name / path.name
        with suppress(OSError):  # The store may be read-only.
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                link(path, copy)
            return copy
        return path

    def _hold_out(self, name: str, entry: SetSettings) -> Path:
        """Each holdout draws by a hash of its own, and leaves alone the sources of dev, tune and earlier holdouts."""
        sets = self._settings.sets
        tests = [test for test in self._settings.test if sets[test].holdout]
        earlier = [other for other in self.sets if other in ("dev", "tune", *tests)]
        return self._graph.add(
            HOLD_OUT,
            f"data: hold out {name}",
            corpus=self._read(READ, "train", self._settings.train, SIDES),
            size=entry.holdout,
            seed=["dev", "tune", *tests].index(name),
            apart_from=tuple(self.sets[other].folder for other in earlier),
        )
