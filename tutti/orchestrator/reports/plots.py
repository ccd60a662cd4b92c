"""The plots of a report. Each function yields none when the experiment has nothing to show in it.

A plot of named systems takes the best few on dev, so that it stays legible however large the sweep.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from statistics import fmean

from matplotlib.axes import Axes

from tutti.jobs.metrics.table import lower_is_better, metric_sign, metric_title
from tutti.orchestrator.reports.drawing import COLOURS, GREY, Plot, label, logarithmic, name_rows
from tutti.orchestrator.reports.results import Report, Result
from tutti.orchestrator.reports.sets import DEV
from tutti.orchestrator.reports.table import duration

MOST_ROWS, MOST_LINES, MOST_PLOTS = 14, 6, 2
COST_TICKS = [1, 3, 10, 30, 120, 300, 900, 3600, 3 * 3600, 10 * 3600, 30 * 3600, 5 * 86400, 20 * 86400, 100 * 86400]


def plots_of(report: Report) -> list[Plot]:
    if report.joined and report.winner is None:  # Scores on different dev sets share no plot.
        return [
            Plot(f"{name}: {one.name}", one.caption, one.draw, one.rows)
            for name, part in report.joined.items()
            for one in plots_of(part)
        ]
    makers = (_stages, _cost, _averaging, _side_by_side, _mrt, _kth_best, _weights, _tuning, _searches)
    return [one for make in makers for one in make(report)]


def _of_kind(results: Sequence[Result], *kinds: str) -> list[Result]:
    return [one for one in results if one.system.kind in kinds and DEV in one.outputs and one.outputs[DEV].scores]


def _sets(report: Report, rows: int) -> list[tuple[str, str, list[float]]]:
    """For dev and a few test sets: the name, the colour, and a height in each row that no other set has."""
    names = [DEV, *[name for name in report.test_sets if report.metric_on(name) == report.metric][:3]]
    shifts = [(index - (len(names) - 1) / 2) * 0.7 / len(names) for index in range(len(names))]
    return [
        (name, colour, [row + shift for row in range(rows)])
        for name, colour, shift in zip(names, [GREY, *COLOURS], shifts, strict=False)
    ]


def _stages(report: Report) -> Iterator[Plot]:
    best: dict[str, Result] = {}
    for result in report.contenders:
        if DEV in result.outputs and result.outputs[DEV].over_parent:
            best.setdefault(result.system.group, result)
    stages = sorted(list(best.values())[:MOST_ROWS], key=lambda stage: report.file_order[stage.name])

    def draw(axes: Axes) -> None:
        for name, colour, heights in (sets := _sets(report, len(stages))):
            outputs = zip(heights, (stage.outputs.get(name) for stage in stages), strict=True)
            bars = [(y, one.over_parent.gain, one.over_parent.margin) for y, one in outputs if one and one.over_parent]
            if bars:
                y, gains, margins = zip(*bars, strict=True)
                title, thickness = label(report.label(name)), 0.65 / len(sets)
                axes.barh(y, gains, thickness, xerr=margins, color=colour, label=title, error_kw={"lw": 0.8})
        name_rows(axes, [stage.name for stage in stages])
        pairs = ((report.label(stage.name), report.label(stage.parent or "")) for stage in stages)
        axes.set_yticklabels([f"{label(name)}\nover {label(parent)}" for name, parent in pairs])
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_xlabel(f"Change in {metric_title(report.metric)}")

    if stages:
        caption = "Over the system that it builds on. A 95% interval that crosses zero may be chance."
        yield Plot("Gain of each stage", caption, draw, rows=round(1.6 * len(stages)))


def _cost(report: Report) -> Iterator[Plot]:
    on_gpus = any(result.compute.gpu_seconds for result in report.contenders)
    sign = metric_sign(report.metric)
    points = sorted(
        (seconds, score, result.name, result.system.kind)
        for result in report.contenders
        if (seconds := result.compute.gpu_seconds if on_gpus else result.compute.cpu_seconds)
        and (score := result.score(DEV, report.metric)) is not None
    )
    records = accumulate((sign * score for _, score, _, _ in points), max, initial=float("-inf"))
    frontier = [point for point, record in zip(points, records, strict=False) if sign * point[1] > record]
    baselines = [point for point in points if point[2] in report.baselines[:1]]

    def draw(axes: Axes) -> None:
        axes.step([point[0] for point in frontier], [point[1] for point in frontier], where="post", color=GREY, lw=0.8)
        for kind in dict.fromkeys(point[3] for point in points):
            axes.plot(*zip(*(point[:2] for point in points if point[3] == kind), strict=True), "o", label=kind)
        low, high = points[0][0] / 2.5, points[-1][0] * 1.5
        ticks = [tick for tick in COST_TICKS if low <= tick <= high]
        logarithmic(axes, {tick: duration(tick).replace(".0", "") for tick in ticks[:: len(ticks) // 8 + 1]})
        axes.set(xlabel=f"{'GPU' if on_gpus else 'Core'} time", xlim=(low, high))
        axes.set_ylabel(f"{metric_title(report.metric)} on dev")
        axes.margins(y=0.16)
        bottom, top = axes.get_ylim()
        named: list[float] = []
        for seconds, score, name, _ in reversed(frontier):
            # Names that would cover each other are left out.
            if name not in report.baselines[:1] and all(abs(score - other) > 0.07 * (top - bottom) for other in named):
                axes.annotate(
                    label(report.label(name)), (seconds, score), (-5, 3), textcoords="offset points", ha="right"
                )
                named.append(score)
        for seconds, score, name, _ in baselines:
            axes.plot(seconds, score, "o", markersize=11, fillstyle="none", color="black")
            side = "left" if seconds**2 < low * high else "right"
            text = f"{label(report.label(name))} (baseline)"
            axes.annotate(text, (seconds, score), (0, -17), textcoords="offset points", ha=side)

    if len(points) > 1:
        yield Plot("Quality against cost", "No cheaper system beats those on the line.", draw)


def _averaging(report: Report) -> Iterator[Plot]:
    averages = [
        result
        for result in _of_kind(report.translators, "average")
        if len(result.summary.get("curve", ())) > 1 and not result.system.settings.get("best")
    ]

    def draw(results: Sequence[Result], measure: str, axes: Axes) -> None:
        for result in results:
            curve = {int(window): score for window, score in result.summary["curve"].items() if int(window)}
            (line,) = axes.plot(list(curve), list(curve.values()), "o-", label=label(report.label(result.name)))
            if (window := result.summary["window"]) in curve:
                axes.plot(window, curve[window], "o", markersize=11, fillstyle="none", color=line.get_color())
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="Checkpoints averaged", ylabel=f"{measure} on dev")

    for by in dict.fromkeys(result.system.settings["by"] for result in averages):
        results = [result for result in averages if result.system.settings["by"] == by][:MOST_LINES]
        measure = "Loss" if by == "loss" else metric_title(by)
        caption = "The ring marks the window that was chosen."
        yield Plot(f"{measure} by checkpoints averaged", caption, partial(draw, results, measure))


def _side_by_side(report: Report) -> Iterator[Plot]:
    def draw(results: Sequence[Result], axes: Axes) -> None:
        for name, colour, heights in _sets(report, len(results)):
            dots = [
                (y, score, result.score(name, f"{report.metric}_margin") or 0)
                for y, result in zip(heights, results, strict=True)
                if (score := result.score(name, report.metric)) is not None
            ]
            if dots:
                y, scores, margins = zip(*dots, strict=True)
                title = label(report.label(name))
                axes.errorbar(scores, y, xerr=margins, fmt="o", color=colour, linewidth=0.8, label=title)
        name_rows(axes, [report.label(result.name) for result in results])
        axes.set_xlabel(metric_title(report.metric))

    for title, kinds in (("Ensembles", ["ensemble"]), ("Rerankers", ["rerank", "mbr"])):
        if results := _of_kind(report.contenders, *kinds)[:MOST_ROWS]:
            names = dict.fromkeys(name for result in results for name in (result.name, result.parent) if name)
            rows = report.ranked(report[name] for name in names)
            caption = "Beside the systems that they have to beat, with 95% intervals."
            yield Plot(f"{title} side by side", caption, partial(draw, rows), len(rows))


def _mrt(report: Report) -> Iterator[Plot]:
    gains: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results.values():
        if result.system.kind == "mrt" and result.parent:
            after, before = (one.score(DEV, report.metric) for one in (result, report[result.parent]))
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
        axes.set(xlabel="alpha", ylabel=f"Change in {metric_title(report.metric)} on dev")

    if sum(map(len, gains.values())) > 1:
        caption = "Over the starting model; the mean, where several runs share a point."
        yield Plot("MRT by loss and alpha", caption, draw)


def _kth_best(report: Report) -> Iterator[Plot]:
    selectors = [result for result in _of_kind(report.translators, "rerank", "mbr") if result.summary.get("kth_best")]
    comparable = [result for result in selectors if _tuning_axis(result) == _tuning_axis(selectors[0])]
    curves = {tuple(result.summary["kth_best"]): result for result in reversed(comparable[:MOST_LINES])}

    def draw(axes: Axes) -> None:
        for curve, result in curves.items():
            (line,) = axes.plot(range(1, len(curve) + 1), curve, label=f"lists of {label(report.label(result.name))}")
            axes.axhline(result.summary["first"], color=line.get_color(), linewidth=0.8, linestyle="--")
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="k", ylabel=_tuning_axis(selectors[0]))

    if curves:
        caption = (
            "Each sentence takes its k-th best candidate: k = 1 is the oracle. Dashed is the decoder's own choice."
        )
        yield Plot("What the lists hold", caption, draw)


def _weights(report: Report) -> Iterator[Plot]:
    rerankers = [result for result in _of_kind(report.translators, "rerank") if result.summary.get("features")]
    return (weights_plot(result, report.label(result.name)) for result in rerankers[:MOST_PLOTS])


def weights_plot(result: Result, name: str) -> Plot:
    """For a reranker whose summary has `features`."""
    features = result.summary["features"]
    weights = [item for feature in features.values() for item in feature["weights"].items()]
    largest = dict(sorted(weights, key=lambda item: -abs(item[1]))[: 2 * MOST_ROWS])

    def draw(axes: Axes) -> None:
        colours = [COLOURS[weight < 0] for weight in largest.values()]
        axes.barh(range(len(largest)), list(largest.values()), 0.65, color=colours)
        name_rows(axes, list(largest))
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_xlabel("Weight per standard deviation")

    losses = sorted(((feature["contribution"], group) for group, feature in features.items()), reverse=True)
    listed = ", ".join(f"{group} {loss:.2f}" for loss, group in losses[:MOST_ROWS])
    caption = f"{_tuning_axis(result)} that is lost without each feature: {listed}."
    return Plot(f"Feature weights of {name}", caption, draw, round(0.7 * len(largest)))


def _tuning(report: Report) -> Iterator[Plot]:
    for result in [one for one in _of_kind(report.translators, "rerank") if one.summary.get("trials")][:MOST_PLOTS]:
        scores, is_falling = dict(enumerate(result.summary["trials"], 1)), lower_is_better(result.summary["metric"])
        draw = partial(_draw_history, scores, is_falling, _tuning_axis(result))
        yield Plot(f"Optuna's trials for {report.label(result.name)}", "Each dot is one set of weights.", draw)


def _searches(report: Report) -> Iterator[Plot]:
    for name, results in list(report.searches.items())[:MOST_LINES]:
        trials = [trial for result in results if (trial := result.system.trial)]
        if scores := {trial.number: trial.value for trial in trials if trial.value is not None}:
            measure = trials[0].metric
            axis = f"{metric_title(measure)} on {trials[0].dev}"
            draw = partial(_draw_history, scores, lower_is_better(measure), axis)
            caption = f"The {len(scores)} of its {len(trials)} trials that ran to their end."
            yield Plot(f"Optuna's trials for {report.label(name)}", caption, draw)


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
