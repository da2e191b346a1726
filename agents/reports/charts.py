"""Charts as SVG text."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from yahtzee_env.engine.records import Array

Arguments = ParamSpec("Arguments")

COLORS = (
    "#1f6fb2",
    "#d9661f",
    "#2a9461",
    "#c2384a",
    "#7b5bb5",
    "#8c6239",
    "#cf5fa8",
    "#1aa3ad",
    "#9a9a1e",
    "#667085",
)
_INK = "#344054"
STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "svg.fonttype": "none",
    "svg.hashsalt": "yahtzee",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#98a2b3",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eaecf0",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}


class Estimate(NamedTuple):
    label: str
    color: str
    value: float
    ci95: Sequence[float] | None


class Curve(NamedTuple):
    color: str
    x: Array
    y: Array  # [seeds, points]


def _chart(draw: Callable[Arguments, Axes]) -> Callable[Arguments, str]:
    @wraps(draw)
    def as_svg(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        with mpl.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser has its own fonts
            text, figure = io.StringIO(), draw(*arguments, **options).get_figure(root=True)
            assert figure is not None
            unsigned = dict.fromkeys(("Date", "Creator", "Format", "Type"))
            figure.savefig(text, format="svg", metadata=unsigned)
        return text.getvalue()[text.getvalue().index("<svg") :]

    return as_svg


def _axes(height: float = 3.3) -> Axes:
    return Figure(figsize=(5.6, height), layout="constrained").add_subplot()


def shortfall_scale(axes: Axes, axis: str, optimum: float, lowest: float) -> None:
    """Stretch an axis toward the optimum, where good agents differ by tenths of a point."""
    functions = (lambda x: np.arcsinh(5 * (x - optimum)), lambda x: optimum + np.sinh(x) / 5)
    getattr(axes, f"set_{axis}scale")("function", functions=functions)
    gaps = [gap for gap in (0.5, 2, 6, 20, 60, 200) if gap < 1.3 * (optimum - lowest)]
    ticks = [optimum] + [round(optimum - gap, 0 if gap < 10 else -1) for gap in gaps]
    ticks = [tick for tick in ticks if 0 <= tick <= optimum - 0.25 or tick == optimum]
    getattr(axes, f"set_{axis}ticks")(ticks, [f"{round(tick, 2):g}" for tick in ticks])
    getattr(axes, f"{axis}axis").set_minor_locator(NullLocator())
    getattr(axes, f"set_{axis}lim")(optimum - 1.3 * max(0.5, optimum - lowest), optimum + 0.12)
    (axes.axvline if axis == "x" else axes.axhline)(optimum, color=_INK, ls="--", lw=1)


@_chart
def ranking(groups: Sequence[Sequence[Estimate]], label: str, optimum: float | None) -> Axes:
    rows = [estimate for group in groups for estimate in group]
    axes = _axes(1.0 + 0.3 * len(rows))
    for row, (_, color, value, ci95) in enumerate(rows):
        if ci95:
            axes.plot(ci95, [row, row], color=color, lw=2, marker="|", ms=9)
        axes.plot(value, row, "o", color=color, ms=5)
    for end in np.cumsum([len(group) for group in groups])[:-1]:
        axes.axhline(end - 0.5, color="#d0d5dd", lw=0.8)
    names = [row.label if len(row.label) < 28 else f"…{row.label[-26:]}" for row in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(False, axis="y")
    axes.set_xlabel(label)
    if optimum is not None:
        shortfall_scale(axes, "x", optimum, min(min(row.ci95 or [row.value]) for row in rows))
        axes.set_title("optimum", loc="right", fontsize=9)
    return axes


@_chart
def distributions(histograms: Sequence[tuple[str, dict[str, int]]]) -> Axes:
    axes = _axes()
    tallies = [(np.array(list(map(int, h))), np.array(list(h.values()))) for _, h in histograms]
    top = max(scores[np.searchsorted(n.cumsum(), 0.995 * n.sum())] for scores, n in tallies)
    width = max(1, round(top / 50))
    edges = np.arange(0, top + 2 * width, width)
    for (color, _), (scores, counts) in zip(histograms, tallies, strict=True):
        share = np.histogram(scores, edges, weights=100 * counts / counts.sum())[0]
        axes.plot(edges[:-1] + (width - 1) / 2, share, color=color, lw=1.5)
    axes.set(xlabel="final score", ylabel=f"% of games, in bins of {width}", ylim=(0, None))
    return axes


@_chart
def learning_curves(curves: Sequence[Curve], label: str, optimum: float | None) -> Axes:
    axes = _axes()
    for color, x, y in curves:
        axes.plot(x, y.mean(axis=0), color=color, lw=1.5, marker=".", ms=3)
        if len(y) > 1:
            axes.fill_between(x, y.min(axis=0), y.max(axis=0), color=color, alpha=0.18, lw=0)
    axes.set(xscale="log", xlabel=label, ylabel="score" if optimum is None else "expected score")
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if "steps" in label else "{x:g}")
    axes.xaxis.set_minor_formatter("")
    if optimum is not None:
        shortfall_scale(axes, "y", optimum, min(curve.y.min() for curve in curves))
    return axes
