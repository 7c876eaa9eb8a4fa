"""These figures are made of small panels."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from faithfulness_tests.report.drawing.canvas import GREY, HEAT, SERIES, label, legend

COLUMNS = 5


def curves(
    figure: Figure, panels: list[dict[str, Any]], x: str, y: str, markers: bool = True, lines: bool = True
) -> None:
    """A panel has a title and series of [xs, ys] by name. Guides at `x` and `y`, and a `path`, are optional."""
    columns = min(COLUMNS, len(panels))
    rows = -(-len(panels) // columns)
    figure.set_size_inches(max(4.3, 0.4 + 1.85 * columns), 0.6 + 1.45 * rows)
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    names = dict.fromkeys(name for panel in panels for name in panel["series"])
    # The looks go by name, since one legend serves panels that lack some series.
    looks = dict(zip(names, cycle(SERIES)))
    for axes, panel in zip(grid, panels, strict=False):
        if "path" in panel:
            axes.plot(*panel["path"], color=GREY, linewidth=0.9)
        for name, (xs, ys) in panel["series"].items():
            colour, marker, style = looks[name]
            look = {"marker": marker if markers else "", "linestyle": style if lines else "", "markersize": 3}
            axes.plot(xs, np.array(ys, float), color=colour, label=name, linewidth=1.3, **look)
        for guide, draw in (("x", axes.axvline), ("y", axes.axhline)):
            if panel.get(guide) is not None:
                draw(panel[guide], color=GREY, linewidth=0.9, linestyle="--")
        axes.set_title(label(panel["title"], 22))
        axes.set_ylim(0, 1.06 * axes.get_ylim()[1])
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_major_locator(MaxNLocator(3))
    for axes in grid[len(panels) :]:
        axes.remove()
    figure.supxlabel(x, size=9)
    figure.supylabel(y, size=9)
    legend(figure, "outside upper left")  # a phone shows only the left of a wide figure


def mosaic(figure: Figure, rows: list[str], columns: list[str], tiles: list[list[list[int]]]) -> None:
    """Draw a grid of square maps. `tiles` holds them by column and row, each scaled to 0–255."""
    side = round(len(tiles[0][0]) ** 0.5)
    gap = 2
    maps = np.reshape(tiles, (len(columns), len(rows), side, side)) / 255
    margins = (gap // 2, gap // 2)
    padded = np.pad(maps, [(0, 0), (0, 0), margins, margins], constant_values=np.nan)
    figure.set_size_inches(1.5 + 0.85 * len(columns), 0.6 + 0.85 * len(rows))
    axes = figure.subplots()
    image = colormaps[HEAT](padded.transpose(1, 2, 0, 3).reshape(len(rows) * (side + gap), -1))
    axes.imshow(image, interpolation="none", extent=(-0.5, len(columns) - 0.5, len(rows) - 0.5, -0.5))
    axes.set_xticks(range(len(columns)), [label(name, 12) for name in columns])
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    bar = figure.colorbar(ScalarMappable(cmap=HEAT), ax=axes, ticks=[0, 1], shrink=0.6, pad=0.02)
    bar.set_ticklabels(["0", "max"])
