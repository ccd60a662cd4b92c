"""One look for all plots. In SVG their text stays text, so that the reader's own fonts draw any script."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from tutti.orchestrator.reports.escaping import printable

COLOURS = ["#2563a8", "#d9730d", "#2f8f5b", "#b03a64", "#7a5bb5", "#1b9aaa", "#8a6d3b", "#5c6670"]
GREY = "#9aa3ad"
LONGEST_LABEL = 28
WIDTH = 5.0
"""In inches. On a phone, where the plot fills the screen's width, a point is then a pixel."""
FALLBACK_FONTS = [
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Hiragino Sans GB", "Arial Unicode MS"),
    *("Noto Sans Devanagari", "Noto Sans Thai", "Noto Sans"),
]
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tutti",
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "font.size": 10,
    "legend.fontsize": 9.5,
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
    draw: Callable[[Axes], None]
    rows: int = 0
    """How many labels stand down its left side, if that decides its height."""

    @property
    def file_name(self) -> str:
        """Without the characters that LaTeX or a shell would trip over."""
        return re.sub(r"[\W_]+", "-", self.name.replace("'", "").lower()).strip("-")[:80]

    @cached_property
    def svg(self) -> str:
        text = self._saved("svg", {}, dict.fromkeys(["Creator", "Date", "Format", "Type"])).decode()
        return "<svg" + text.partition("<svg")[2]

    def pdf(self) -> bytes:
        """With its fonts embedded: Matplotlib's own, and for the scripts that it lacks, those that are installed."""
        installed = {font.name for font in fontManager.ttflist}
        fonts = ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)]
        return self._saved("pdf", {"font.family": fonts}, {"CreationDate": None})

    def _saved(self, kind: str, style: dict[str, Any], metadata: dict[str, Any]) -> bytes:
        with matplotlib.rc_context(STYLE | style), warnings.catch_warnings():
            if kind == "svg":
                warnings.filterwarnings("ignore", "Glyph .* missing")
            height = max(2.2, 1.2 + 0.28 * self.rows) if self.rows else 3.2
            figure = Figure(figsize=(WIDTH, height), layout="constrained")
            self.draw(axes := figure.add_subplot())
            if labels := axes.get_legend_handles_labels()[1]:
                figure.legend(loc="outside upper center", ncols=max(1, min(4, 50 // (max(map(len, labels)) + 7))))
            figure.savefig(file := io.BytesIO(), format=kind, metadata=metadata, transparent=True)
        return file.getvalue()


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
