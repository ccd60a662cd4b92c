"""The plots of a report. Each function yields none when the experiment has nothing to show in it.

A plot of named systems takes the best few on dev, so that it stays legible however large the sweep.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from statistics import fmean

from matplotlib.axes import Axes

from tutti.jobs.metrics.table import lower_is_better, metric_title
from tutti.orchestrator.reports.drawing import COLOURS, GREY, Plot, label, logarithmic, name_rows, plot
from tutti.orchestrator.reports.results import DEV, Report, Result, ranked
from tutti.orchestrator.reports.table import duration

MOST_ROWS, MOST_LINES, MOST_PLOTS = 14, 6, 2
COST_TICKS = [1, 3, 10, 30, 120, 300, 900, 3600, 3 * 3600, 10 * 3600, 30 * 3600, 5 * 86400, 20 * 86400, 100 * 86400]


def plots_of(report: Report) -> list[Plot]:
    makers = (_stages, _cost, _averaging, _side_by_side, _mrt, _kth_best, _weights, _tuning, _searches)
    return [one for make in makers for one in make(report)]


def _of_kind(report: Report, *kinds: str) -> list[Result]:
    return [result for result in report.contenders if result.system.kind in kinds and result.score(DEV) is not None]


def _sets(report: Report, rows: int) -> Iterator[tuple[str, str, list[float]]]:
    """For dev and a few test sets: the name, the colour, and a height in each row that no other set has."""
    names = [DEV, *report.test_sets[:3]]
    for index, name in enumerate(names):
        shift = (index - (len(names) - 1) / 2) * 0.7 / len(names)
        yield name, COLOURS[index - 1] if index else GREY, [row + shift for row in range(rows)]


def _stages(report: Report) -> Iterator[Plot]:
    best: dict[str, Result] = {}
    for result in report.contenders:
        if DEV in result.outputs and result.outputs[DEV].over_parent:
            best.setdefault(result.system.group, result)
    chosen = {result.name for result in list(best.values())[:MOST_ROWS]}
    stages = [report.results[name] for name in report.record.systems if name in chosen]

    def draw(axes: Axes) -> None:
        for name, colour, heights in _sets(report, len(stages)):
            outputs = zip(heights, (stage.outputs.get(name) for stage in stages), strict=True)
            bars = [(y, one.over_parent.gain, one.over_parent.margin) for y, one in outputs if one and one.over_parent]
            if bars:
                y, gains, margins = zip(*bars, strict=True)
                thickness = 0.65 / (1 + len(report.test_sets[:3]))
                axes.barh(y, gains, thickness, xerr=margins, color=colour, label=label(name), error_kw={"lw": 0.8})
        name_rows(axes, [stage.name for stage in stages])
        axes.set_yticklabels([f"{label(stage.name)}\nover {label(stage.parent or '')}" for stage in stages])
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_xlabel("BLEU gained")

    if stages:
        caption = "Over the system that it builds on. A 95% interval that crosses zero may be chance."
        yield plot("Gain of each stage", caption, draw, rows=round(1.6 * len(stages)))


def _cost(report: Report) -> Iterator[Plot]:
    on_gpus = any(result.compute.gpu_seconds for result in report.contenders)
    points = sorted(
        (seconds, bleu, result.name, result.system.kind)
        for result in report.contenders
        if (seconds := result.compute.gpu_seconds if on_gpus else result.compute.cpu_seconds)
        and (bleu := result.score(DEV)) is not None
    )
    records = accumulate((bleu for _, bleu, _, _ in points), max, initial=-1.0)
    frontier = [point for point, record in zip(points, records, strict=False) if point[1] > record]

    def draw(axes: Axes) -> None:
        axes.step([point[0] for point in frontier], [point[1] for point in frontier], where="post", color=GREY, lw=0.8)
        for kind in dict.fromkeys(point[3] for point in points):
            axes.plot(*zip(*(point[:2] for point in points if point[3] == kind), strict=True), "o", label=kind)
        low, high = points[0][0] / 2, points[-1][0] * 2
        logarithmic(axes, {tick: duration(tick).replace(".0", "") for tick in COST_TICKS if low <= tick <= high})
        axes.set(xlabel=f"{'GPU' if on_gpus else 'Core'} time", ylabel="BLEU on dev", xlim=(low, high))
        axes.margins(y=0.12)
        bottom, top = axes.get_ylim()
        free_below = top  # Names that would cover each other are left out.
        for seconds, bleu, name, _ in reversed(frontier):
            if bleu <= free_below:
                axes.annotate(label(name), (seconds, bleu), (-5, 3), textcoords="offset points", ha="right", size=8)
                free_below = bleu - 0.06 * (top - bottom)

    if len(points) > 1:
        yield plot("Quality against cost", "No cheaper system beats those on the line.", draw)


def _averaging(report: Report) -> Iterator[Plot]:
    averages = [
        result
        for result in _of_kind(report, "average")
        if len(result.summary.get("curve", ())) > 1 and not result.system.settings.get("best")
    ]

    def draw(results: Sequence[Result], measure: str, axes: Axes) -> None:
        for result in results:
            curve = {int(window): score for window, score in result.summary["curve"].items() if int(window)}
            (line,) = axes.plot(list(curve), list(curve.values()), "o-", label=label(result.name))
            if (window := result.summary["window"]) in curve:
                axes.plot(window, curve[window], "o", markersize=11, fillstyle="none", color=line.get_color())
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="Checkpoints averaged", ylabel=f"{measure} on dev")

    for by, measure in (("bleu", "BLEU"), ("loss", "Loss")):
        if results := [result for result in averages if result.system.settings["by"] == by][:MOST_LINES]:
            name = f"{measure} by checkpoints averaged"
            yield plot(name, "The ring marks the window that was chosen.", partial(draw, results, measure))


def _side_by_side(report: Report) -> Iterator[Plot]:
    def draw(results: Sequence[Result], axes: Axes) -> None:
        for name, colour, heights in _sets(report, len(results)):
            outputs = zip(heights, (result.outputs.get(name) for result in results), strict=True)
            dots = [(y, one.scores["bleu"], one.scores["bleu_margin"]) for y, one in outputs if one and one.scores]
            if dots:
                y, scores, margins = zip(*dots, strict=True)
                axes.errorbar(scores, y, xerr=margins, fmt="o", color=colour, linewidth=0.8, label=label(name))
        name_rows(axes, [result.name for result in results])
        axes.set_xlabel("BLEU")

    for title, kinds in (("Ensembles", ["ensemble"]), ("Rerankers", ["rerank", "mbr"])):
        if results := _of_kind(report, *kinds)[:MOST_ROWS]:
            names = dict.fromkeys(name for result in results for name in (result.name, result.parent) if name)
            rows = ranked(report.results[name] for name in names)
            caption = "Beside the systems that they have to beat, with 95% intervals."
            yield plot(f"{title} side by side", caption, partial(draw, rows), len(rows))


def _mrt(report: Report) -> Iterator[Plot]:
    gains: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results.values():
        if result.system.kind == "mrt" and result.parent:
            after, before = result.score(DEV), report.results[result.parent].score(DEV)
            if after is not None and before is not None:
                loss = result.system.settings["loss"]
                name = metric_title(loss) if isinstance(loss, str) else loss["function"]
                gains[name][result.system.settings["alpha"]].append(after - before)

    def draw(axes: Axes) -> None:
        for loss, by_alpha in gains.items():
            axes.plot(alphas := sorted(by_alpha), [fmean(by_alpha[one]) for one in alphas], "o-", label=label(loss))
        alphas = sorted({alpha for by_alpha in gains.values() for alpha in by_alpha})
        logarithmic(axes, {alpha: f"{alpha:.2g}" for alpha in alphas[:: len(alphas) // 8 + 1]})
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(xlabel="alpha", ylabel="BLEU gained on dev")

    if sum(map(len, gains.values())) > 1:
        yield plot(
            "MRT by loss and alpha", "Over the starting model; the mean, where several runs share a point.", draw
        )


def _kth_best(report: Report) -> Iterator[Plot]:
    selectors = [result for result in _of_kind(report, "rerank", "mbr") if result.summary.get("kth_best")]
    comparable = [result for result in selectors if result.summary["metric"] == selectors[0].summary["metric"]]
    curves = {tuple(result.summary["kth_best"]): result for result in reversed(comparable[:MOST_LINES])}

    def draw(axes: Axes) -> None:
        for curve, result in curves.items():
            (line,) = axes.plot(range(1, len(curve) + 1), curve, label=f"lists of {label(result.name)}")
            axes.axhline(result.summary["first"], color=line.get_color(), linewidth=0.8, linestyle="--")
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="k", ylabel=_tuning_axis(selectors[0]))

    if curves:
        caption = (
            "Each sentence takes its k-th best candidate: k = 1 is the oracle. Dashed is the decoder's own choice."
        )
        yield plot("What the lists hold", caption, draw)


def _weights(report: Report) -> Iterator[Plot]:
    def draw(weights: dict[str, float], axes: Axes) -> None:
        colours = [COLOURS[weight < 0] for weight in weights.values()]
        axes.barh(range(len(weights)), list(weights.values()), 0.65, color=colours)
        name_rows(axes, list(weights))
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_xlabel("Weight for one standard deviation")

    for result in [result for result in _of_kind(report, "rerank") if result.summary.get("features")][:MOST_PLOTS]:
        features, names = result.summary["features"], result.system.feature_names
        weights = {
            f"{names.get(group, group)}: {column.removeprefix(f'{group}.')}": weight
            for group, feature in features.items()
            for column, weight in feature["weights"].items()
        }
        largest = dict(sorted(weights.items(), key=lambda item: -abs(item[1]))[: 2 * MOST_ROWS])
        losses = sorted(
            ((feature["contribution"], names.get(key, key)) for key, feature in features.items()), reverse=True
        )
        listed = ", ".join(f"{name} {loss:.2f}" for loss, name in losses[:MOST_ROWS])
        caption = f"{_tuning_axis(result)} that is lost without each feature: {listed}."
        yield plot(f"Feature weights of {result.name}", caption, partial(draw, largest), round(0.7 * len(largest)))


def _tuning(report: Report) -> Iterator[Plot]:
    for result in [result for result in _of_kind(report, "rerank") if result.summary.get("trials")][:MOST_PLOTS]:
        scores, is_falling = dict(enumerate(result.summary["trials"], 1)), lower_is_better(result.summary["metric"])
        draw = partial(_draw_history, scores, is_falling, _tuning_axis(result))
        yield plot(f"Optuna's trials for {result.name}", "Each dot is one set of weights.", draw)


def _searches(report: Report) -> Iterator[Plot]:
    for name, results in list(report.searches.items())[:MOST_LINES]:
        trials = [trial for result in results if (trial := result.system.trial)]
        if scores := {trial.number: trial.value for trial in trials if trial.value is not None}:
            measure = trials[0].metric
            axis = f"{metric_title(measure)} on dev"
            caption = f"The {len(scores)} of its {len(trials)} trials that ran to their end."
            yield plot(
                f"Optuna's trials for {name}", caption, partial(_draw_history, scores, lower_is_better(measure), axis)
            )


def _draw_history(scores: dict[int, float], is_falling: bool, axis: str, axes: Axes) -> None:
    thinned = list(scores.items())[:: len(scores) // 500 + 1]
    axes.plot(*zip(*thinned, strict=True), "o", color=GREY, markersize=2 if len(scores) > 100 else 5, label="trial")
    axes.step(
        list(scores), list(accumulate(scores.values(), min if is_falling else max)), where="post", label="best so far"
    )
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Trial", ylabel=axis)


def _tuning_axis(result: Result) -> str:
    return f"{metric_title(result.summary['metric'])} on {label(result.system.tuned_on or DEV)}"
