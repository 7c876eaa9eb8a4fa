"""All figures share one style, and become SVG that follows the page's light or dark text."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.figure import Figure

from faithfulness_tests.report.escaping import one_line

INK = "#010203"  # stands for the page's text colour
GREY = "#8b929c"
BLUE = "#2f86d6"
ORANGE = "#d9730d"
GREEN = "#1f9d74"
PURPLE = "#a46bd1"
SERIES = [(BLUE, "o", "-"), (ORANGE, "s", "--"), (GREY, "^", ":"), (GREEN, "D", "-."), (PURPLE, "v", "-")]
HEAT = "cividis"  # blue to yellow
WIDTH = 4.3  # inches: legible on a phone
LEGENDS_ROOM = 0.97  # of the figure's width
LEGENDS_ROW = 0.25  # inches, for which each figure has room
STYLE: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), GREY),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.axisbelow": True,
    "font.sans-serif": ["DejaVu Sans"],  # each label repeats this list
    "font.size": 9,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "svg.fonttype": "none",  # text stays text, in any script that the reader's fonts have
    "svg.hashsalt": "faithfulness",
    "text.parse_math": False,
}
XLINK = "{http://www.w3.org/1999/xlink}href"


def as_svg(name: str, draw: Callable[..., None], data: dict[str, Any]) -> str:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(layout="constrained")
        draw(figure, **data)
        text = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)
    root = ElementTree.fromstring(text.getvalue())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        _shrink(element)
        if XLINK in element.attrib:
            element.set("href", element.attrib.pop(XLINK))
        for key, value in element.attrib.items():  # many figures share one page, so their ids must differ
            value = f"{name}-{value}" if key == "id" else re.sub(r"^(url\()?#", rf"\1#{name}-", value)
            element.set(key, value.replace(INK, "currentColor"))
    root.set("xmlns", "http://www.w3.org/2000/svg")
    return ElementTree.tostring(root, encoding="unicode")


def _shrink(element: ElementTree.Element) -> None:
    """Drop what nobody sees: indents, the names of groups, turns by no angle, and millionths of a point."""
    element.tail = None
    if len(element):
        element.text = None
    if element.tag == "g":
        element.attrib.pop("id", None)
    if element.get("transform", "").startswith("rotate(-0 "):
        del element.attrib["transform"]
    for key in {"d", "x", "y"} & element.attrib.keys():
        element.set(key, re.sub(r"(\.\d\d)\d+", r"\1", " ".join(element.attrib[key].split())))


def label(text: str, width: int = 32) -> str:
    """Wrap a name, and cut it short after two lines. The tables carry a long name in full."""
    return "\n".join(textwrap.wrap(one_line(text), width, max_lines=2, placeholder="…"))


def row_axes(figure: Figure, names: list[str], row_height: float = 0.25) -> Any:
    """Make axes with one labelled row per name, the first on top."""
    figure.set_size_inches(WIDTH, 0.95 + row_height * len(names))
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return axes


def legend(figure: Figure, place: Any = "outside upper right") -> None:
    entries = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        for handle, name in zip(handles, names, strict=True):
            entries[label(name)] = handle
    for columns in (4, 3, 2, 1):
        drawn = figure.legend(entries.values(), entries.keys(), loc=place, ncols=columns, borderaxespad=0.1)
        box = drawn.get_window_extent()
        if columns == 1 or box.width <= LEGENDS_ROOM * figure.bbox.width:
            figure.set_figheight(figure.get_figheight() + max(box.height / figure.dpi - LEGENDS_ROW, 0))
            return
        drawn.remove()
