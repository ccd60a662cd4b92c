"""`tutti mbr`, `tune` and `rerank`: choosing among any toolkit's candidates."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.files import json_text, write_json
from tutti.jobs.metrics.table import TUNABLE, metric_title, terms
from tutti.orchestrator.cli.scoring import (
    LanguageOption,
    LowercaseOption,
    NeuralOption,
    ReferenceOption,
    TokenizeOption,
    metric_settings,
    neural_settings,
    settings_from,
    warn_of_cuts,
    warn_of_mismatches,
    with_models,
)

if TYPE_CHECKING:
    from tutti.jobs.metrics.settings import MetricSettings
    from tutti.jobs.nbest import NBest
    from tutti.jobs.reranking.specs import NeuralFeature


NBestArgument = Annotated[Path, typer.Argument(metavar="NBEST", help="A Moses, Marian, fairseq or Sockeye list.")]
SourceOption = Annotated[
    Path | None,
    typer.Option("--source", "-s", help="The source text, for neural metrics, the length ratio and numbers."),
]
LmOption = Annotated[list[Path] | None, typer.Option("--lm", help="A KenLM model, ARPA or binary. May be repeated.")]
ScoresOption = Annotated[
    list[Path] | None,
    typer.Option("--scores", help="A line of numbers for each candidate, or a rescored list. May be repeated."),
]


def mbr(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="One n-best list, or several outputs.")],
    language: LanguageOption,
    utility: Annotated[
        str,
        typer.Option(
            help=f"The measure of agreement: {', '.join(TUNABLE)} or a neural metric.",
            show_default="the neural metric, or bleu",
        ),
    ] = "",
    source: SourceOption = None,
    neural: NeuralOption = None,
    approximate: Annotated[bool, typer.Option("--approximate", help="For a neural utility: take linear time.")] = False,
    weighting: Annotated[
        Literal["auto", "rank", "per-token", "logprob", "uniform"],
        typer.Option(help="How much a candidate counts. By default by rank in a list, and alike for several outputs."),
    ] = "auto",
    temperature: Annotated[float | None, typer.Option(help="Higher evens the weights out.")] = None,
    reference: Annotated[
        list[Path] | None, typer.Option("--reference", "-r", metavar="REF", help="On dev: find the best weighting.")
    ] = None,
    tokenize: TokenizeOption = "auto",
    lowercase: LowercaseOption = False,
) -> None:
    """Select by minimum Bayes risk from one n-best list, or from several line-aligned system outputs."""
    from tutti.jobs.data.scored import holds_systems, read_source
    from tutti.jobs.reranking.columns import with_columns
    from tutti.jobs.reranking.external import read_outputs
    from tutti.jobs.reranking.formats import read_nbest
    from tutti.jobs.reranking.mbr import choices
    from tutti.jobs.reranking.selection import prepared, reranked
    from tutti.jobs.reranking.settings import MbrSettings
    from tutti.jobs.reranking.specs import NeuralFeature

    metric, named = metric_settings(language, tokenize, lowercase), neural_settings(neural, source)
    utility = utility or next(iter(named), "bleu")
    are_outputs = len(files) > 1 or holds_systems(files[0])
    if are_outputs and weighting == "auto" and temperature is None and not reference:
        weighting = "uniform"
    settings = settings_from(
        MbrSettings, named, utility=utility, weighting=weighting, temperature=temperature, approximate=approximate
    )
    lists = read_outputs(files, metric.language, bool(reference)) if are_outputs else read_nbest(files[0])
    references = _references(reference, lists, files[0], metric) if reference else None
    if source and utility in named:
        lists = replace(lists, sources=read_source(source, len(lists), files[0]))
        metric = with_models(metric, {utility: named[utility]})
        feature = NeuralFeature(model=metric.neural[utility], mbr=settings)
        _warn_of_cuts(utility, feature, lists, files[0])
        lists = with_columns(lists, [feature.load()(lists)])
    if references:
        from tutti.jobs.reranking.tuning import choose_weighting

        weights, summary = choose_weighting(lists, references, settings, metric)
        _print_scores(summary)
        chosen = "" if summary["weighting"] == "uniform" else f" --temperature {summary['temperature']}"
        typer.echo(f"For other text, use --weighting {summary['weighting']}{chosen}", err=True)
    else:
        weights = next(iter(choices(settings, prepared(lists), metric).values()))
    _write(reranked(lists, weights).translations())


def tune(
    nbest: NBestArgument,
    reference: ReferenceOption,
    language: LanguageOption,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where the weights go.")] = Path("weights.json"),
    method: Annotated[Literal["optuna", "regression", "pairwise"], typer.Option(help="How to fit.")] = "optuna",
    metric: Annotated[
        str, typer.Option(help="What to improve: a metric, a mix such as comet+bleu, or ter-bleu.")
    ] = "bleu",
    source: SourceOption = None,
    neural: NeuralOption = None,
    source_language: Annotated[str | None, typer.Option(help="How the source writes its numbers.")] = None,
    lm: LmOption = None,
    scores: ScoresOption = None,
    add: Annotated[
        str, typer.Option(help="The features to add, neural metrics among them, or none. numbers needs --source.")
    ] = "length,mbr,repetition,numbers",
    trials: Annotated[int | None, typer.Option(help="Optuna's budget.", show_default="1000")] = None,
    average: Annotated[bool, typer.Option(help="Average the restarts, or keep the best point on dev.")] = True,
    top: Annotated[int | None, typer.Option(help="For pairwise: the good candidates.", show_default="10")] = None,
    bottom: Annotated[int | None, typer.Option(help="For pairwise: the bad candidates.", show_default="25")] = None,
    folds: Annotated[int | None, typer.Option(help="Folds of cross-validation, or 0.", show_default="4")] = None,
    seed: Annotated[int | None, typer.Option(help="For the search and the folds.", show_default="1")] = None,
    study: Annotated[Path | None, typer.Option(help="Where trials are kept.", show_default="beside the output")] = None,
    tokenize: TokenizeOption = "auto",
    lowercase: LowercaseOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    track: Annotated[bool, typer.Option("--track", help="Log the tuning to MLflow.")] = False,
    store: Annotated[Path, typer.Option(metavar="DIR", help="The store that --track logs to.")] = Path(".tutti"),
) -> None:
    """Fit reranker weights on an n-best list with references."""
    from tutti.jobs.language import standard
    from tutti.jobs.reranking.restarts import SavedRestarts
    from tutti.jobs.reranking.settings import TuneSettings
    from tutti.jobs.reranking.specs import NeuralFeature
    from tutti.jobs.reranking.standalone import FeatureSet, LanguageModel, WeightsFile, read_candidates
    from tutti.jobs.reranking.tuning import fit_weights

    scoring, lm, scores = metric_settings(language, tokenize, lowercase), lm or [], scores or []
    options = {"trials": trials, "average": average, "top": top, "bottom": bottom, "folds": folds, "seed": seed}
    named = neural_settings(neural, source)
    settings = settings_from(TuneSettings, named, method=method, metric=metric, **options)
    _check_output(output, [nbest, *reference, *lm, *scores, *filter(None, [source])])
    lists = read_candidates(nbest, source)
    references = _references(reference, lists, nbest, scoring)
    added = _added_features(add, source is not None, named)
    if unused := sorted(named.keys() - {*added, *terms(metric)}):
        raise InputError(f"Nothing uses '{unused[0]}'. Name it in --add or in --metric.", "--neural")
    scoring = with_models(scoring, named)
    for name, model in scoring.neural.items():
        _warn_of_cuts(name, NeuralFeature.of(model), lists, nbest)
    recipe = FeatureSet(
        own=tuple(lists.features),
        added=tuple(name for name in added if name not in named),
        neural={name: model.origin for name, model in scoring.neural.items() if name in added},
        source=source is not None,
        source_language=source_language and standard(source_language),
        language_models=tuple(map(LanguageModel.at, lm)),
        score_files=len(scores),
    )
    study = study or output.with_suffix(".study.json")
    study.parent.mkdir(parents=True, exist_ok=True)
    kept = SavedRestarts(study)
    lists = recipe.apply(lists, scoring, scores)
    weights, summary = fit_weights(lists, references, settings, scoring, kept, _print_progress)
    report = {key: value for key, value in summary.items() if key != "trials"} | {"settings": settings.model_dump()}
    write_json(output, WeightsFile(**dict(weights), recipe=recipe, report=report).model_dump(mode="json"))
    if as_json:
        typer.echo(json_text(summary))
    else:
        _print_report(summary)
    if track:
        from tutti.orchestrator.tracking.tuning import track_tuning

        run = track_tuning(store, nbest.name, settings.model_dump() | scoring.model_dump(), summary, [output])
        typer.echo(f"Logged to MLflow as run {run}, in the experiment 'tuning'.", err=True)


def rerank(
    nbest: NBestArgument,
    weights: Annotated[Path, typer.Option("--weights", "-w", help="What `tutti tune` wrote.")],
    source: SourceOption = None,
    neural: NeuralOption = None,
    lm: LmOption = None,
    scores: ScoresOption = None,
    count: Annotated[int | None, typer.Option("--nbest", min=1, help="Print so many, in Moses' format.")] = None,
) -> None:
    """Print the best candidate for each sentence."""
    from tutti.jobs.metrics.neural.recognition import recognise
    from tutti.jobs.reranking.formats import moses_lines
    from tutti.jobs.reranking.specs import NeuralFeature
    from tutti.jobs.reranking.standalone import rerank_file

    models = {name: recognise(each) for name, each in neural_settings(neural, source).items()}
    lists = rerank_file(nbest, weights, source, lm or [], scores or [], models)
    for name, model in models.items():
        _warn_of_cuts(name, NeuralFeature.of(model), lists, nbest)
    _write(moses_lines(lists.top(count)) if count else lists.translations())


def _added_features(names: str, has_source: bool, neural: Iterable[str]) -> list[str]:
    from tutti.jobs.reranking.settings import TEXT_FEATURES

    wanted, known = set(names.replace(",", " ").split()) - {"none"}, [*TEXT_FEATURES, *neural]
    if unknown := sorted(wanted.difference(known)):
        raise InputError(f"--add: There is no feature '{unknown[0]}'. {suggestion(unknown[0], known)}")
    return [name for name in known if name in wanted and (has_source or name != "numbers")]


def _warn_of_cuts(name: str, feature: "NeuralFeature", lists: "NBest", origin: Path) -> None:
    from tutti.jobs.reranking.neural import segments_of

    warn_of_cuts(name, feature.model, segments_of(lists, feature), origin)


def _check_output(output: Path, inputs: list[Path]) -> None:
    """Before the work, and not after it."""
    from tutti.jobs.data.formats.selection import from_path

    if output.resolve() in (from_path(path).path.resolve() for path in inputs):
        raise InputError("This is one of the inputs. Choose another --output.", output)
    if not output.parent.is_dir() or (output.exists() and not output.is_file()):
        raise InputError("--output must name a file in a folder that exists.", output)


def _references(paths: list[Path], lists: "NBest", origin: Path, metric: "MetricSettings") -> list[list[str]]:
    from tutti.jobs.data.scored import read_references

    references = read_references(paths, len(lists), metric.language)
    warn_of_mismatches([origin], [lists.translations()], references, metric)
    return references


def _write(lines: Iterable[str]) -> None:
    """As bytes, since `typer.echo` would strip escape sequences from the text."""
    typer.get_binary_stream("stdout").writelines(f"{line}\n".encode() for line in lines)


def _print_progress(fits: int, total: int) -> None:
    if sys.stderr.isatty():
        typer.echo(f"Tuned. Cross-validating: fold {fits} of {total - 1}", err=True)


def _print_scores(summary: dict[str, Any], err: bool = True) -> None:
    title = metric_title(summary["metric"])
    typer.echo(f"{title} on {summary['sentences']:,} sentences with {summary['candidates']:,} candidates", err=err)
    for key, label, remark in (
        ("first", "first candidates", ""),
        ("tuned", "tuned", "optimistic: fitted on these sentences"),
        ("cross_validated", "cross-validated", "what to expect on more text like this"),
        ("oracle", "oracle", ""),
    ):
        if summary.get(key) is not None:
            gain = f"{summary[key] - summary['first']:+6.2f}" if key != "first" else ""
            typer.echo(f"  {label:17}{summary[key]:6.2f} {gain}  {remark}".rstrip(), err=err)


def _print_report(summary: dict[str, Any]) -> None:
    _print_scores(summary, err=False)
    curve = summary["kth_best"]
    points = [f"{k}: {curve[k - 1]:.1f}" for k in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if k <= len(curve)]
    typer.echo(f"\nWith each sentence's k-th best candidate\n  {'   '.join(points)}")
    width = max(map(len, ["Feature", *summary["features"]]))
    typer.echo(f"\n{'Feature':{width}}  Lost without it  Weights for one standard deviation")
    for name, feature in summary["features"].items():
        weights = [
            f"{column.removeprefix(name).lstrip('.')} {weight:+.2f}".strip()
            for column, weight in feature["weights"].items()
        ]
        typer.echo(f"{name:{width}}  {feature['contribution']:15.2f}  {', '.join(weights)}")
    if summary["unused"]:
        typer.echo(f"Left out, as constant or equal to another: {', '.join(summary['unused'])}")
