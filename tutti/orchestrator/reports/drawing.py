"""One look for all plots, as SVG whose text stays text, so that the reader's own fonts draw any script."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tutti.orchestrator.reports.escaping import printable

COLOURS = ["#2563a8", "#d9730d", "#2f8f5b", "#b03a64", "#7a5bb5", "#1b9aaa", "#8a6d3b", "#5c6670"]
GREY = "#9aa3ad"
LONGEST_LABEL = 36
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tutti",
    "text.parse_math": False,
    "font.size": 9,
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceff2",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "black",
    "ytick.labelcolor": "black",
    "lines.markersize": 5,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    svg: str


def plot(name: str, caption: str, draw: Callable[[Axes], None], rows: int = 0) -> Plot:
    """`rows` is how many labels stand down its left side, if that decides its height."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(5.6, max(2.2, 1.1 + 0.28 * rows) if rows else 3.3), layout="constrained")
        draw(axes := figure.add_subplot())
        if axes.get_legend_handles_labels()[1]:
            figure.legend(loc="outside upper center", ncols=3)
        figure.savefig(
            text := io.StringIO(), format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return Plot(name, caption, "<svg" + text.getvalue().partition("<svg")[2])


def label(name: str) -> str:
    """The end of a long name tells more than its middle."""
    name, half = printable(name), LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def name_rows(axes: Axes, names: list[str]) -> None:
    """From the top down."""
    axes.set_yticks(range(len(names)), map(label, names))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def logarithmic(axes: Axes, ticks: dict[float, str]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(list(ticks), ticks.values())
    axes.minorticks_off()
