"""These figures have one row per variant or method."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from faithfulness_tests.report.drawing.canvas import BLUE, GREEN, GREY, INK, ORANGE, SERIES, label, legend, row_axes

LINEAR_WITHIN = 0.5
TICKS = (-20, -5, -2, -0.5, 0, 0.5, 2, 5, 20)


def gains(figure: Figure, names: list[str], comparisons: list[dict[str, Any]], axis: str) -> None:
    axes = row_axes(figure, names)
    axes.axvline(0, color=GREY, linewidth=0.8)
    rows = np.arange(len(names))
    low = np.array([row["low"] for row in comparisons], dtype=float)
    high = np.array([row["high"] for row in comparisons], dtype=float)
    axes.hlines(rows, low, high, color=BLUE, linewidth=2, label="interval")
    folds = [(gain, k + 0.27) for k, row in enumerate(comparisons) for gain in row["fold_gains"]]
    if len(folds) > len(names):
        axes.plot(*zip(*folds, strict=True), ".", color=GREY, markersize=4.5, label="folds")
    axes.plot([row["gain"] for row in comparisons], rows, "D", color=BLUE, markersize=4.5, label="gain")
    axes.vlines([row["delta"] for row in comparisons], rows - 0.45, rows + 0.45, color=ORANGE, linewidth=1.8, label="δ")
    if np.ptp(axes.get_xlim()) > 3:  # or δ and the small gains would be lost beside the large
        axes.set_xscale("asinh", linear_width=LINEAR_WITHIN)
        axes.autoscale(axis="x")
        left, right = axes.get_xlim()
        ticks = [tick for tick in TICKS if left <= tick <= right]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axis += ", compressed scale"
    else:
        axes.locator_params("x", nbins=5)
    figure.supxlabel(label(axis, 60), size=9)
    legend(figure)


def against_marks(
    figure: Figure, names: list[str], values: list[float], bounds: list[list[float] | None],
    marks: dict[str, list[float]], value: str, axis: str, folds: list[list[float]] | None = None,
) -> None:  # fmt: skip
    """Draw each row's value beside the marks that it is judged against."""
    axes = row_axes(figure, names)
    rows = np.arange(len(names))
    axes.axvline(0, color=GREY, linewidth=0.8)
    low, high = np.array([ends or [np.nan, np.nan] for ends in bounds]).T
    axes.hlines(rows, low, high, color=BLUE, linewidth=2, label="interval")
    for (name, positions), colour, style in zip(marks.items(), (ORANGE, GREY), ("-", ":"), strict=False):
        axes.vlines(positions, rows - 0.42, rows + 0.42, color=colour, linestyle=style, linewidth=1.8, label=name)
    if folds:
        dots = [(score, k + 0.27) for k, scores in enumerate(folds) for score in scores]
        axes.plot(*zip(*dots, strict=True), ".", color=GREY, markersize=4.5, label="folds")
    axes.plot(values, rows, "D", color=BLUE, markersize=4.5, label=value)
    axes.set_xlabel(axis)
    legend(figure)


def bars(figure: Figure, names: list[str], series: dict[str, list[list[float]]], axis: str) -> None:
    """`series` gives each row's mean and deviation."""
    axes = row_axes(figure, names, 0.32)
    for k, (name, values) in enumerate(series.items()):
        means, deviations = zip(*values, strict=True)
        colour = SERIES[k][0]
        look = {"color": "none", "edgecolor": colour, "linewidth": 1.3} if k else {"color": colour}
        whiskers = {"ecolor": INK, "elinewidth": 0.8}
        positions = np.arange(len(names)) - 0.19 + 0.38 * k
        axes.barh(positions, means, 0.34, xerr=deviations, label=name, error_kw=whiskers, **look)
    axes.set_xlim(left=0)
    axes.set_xlabel(axis)
    legend(figure)


def boxes(figure: Figure, names: list[str], summaries: list[dict[str, float]], nulls: list[float], axis: str) -> None:
    axes = row_axes(figure, names, 0.32)
    rows = np.arange(len(names))
    axes.axvline(0, color=GREY, linewidth=0.8)
    line = {"color": BLUE}
    means = {"marker": "^", "markerfacecolor": GREEN, "markeredgecolor": GREEN}
    looks = {
        "boxprops": line,
        "whiskerprops": line,
        "capprops": line,
        "medianprops": {"color": INK},
        "meanprops": means,
    }
    axes.bxp(summaries, rows, orientation="horizontal", showmeans=True, showfliers=False, manage_ticks=False, **looks)
    axes.vlines(nulls, rows - 0.45, rows + 0.45, color=ORANGE, linewidth=1.8, label="null's mean")
    axes.plot([], [], "^", color=GREEN, label="mean")
    axes.set_xlabel(axis)
    legend(figure)
