"""The viewer puts the stored examples and clusters into the form that the templates show."""

import json
from collections.abc import Iterator

import numpy as np

from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.findings.grid import one_attention
from faithfulness_tests.findings.measurements import Arrays, remembered
from faithfulness_tests.report.blocks import Context
from faithfulness_tests.report.overview import failures
from faithfulness_tests.report.pictures import backdrop, bands, encoded, overlaid, overlay, polylines, tint
from faithfulness_tests.report.recommendation import recommended_names

MOST_FRAMES = 6
MOST_BARS = 128
MOST_COLUMNS = 16
NO_PICTURES = np.zeros((0, 1, 1, 3), np.uint8)
FAVOURED = 1.5  # times its share of all
MANY_CELLS = 1000  # in so fine a map, a few outliers would leave the rest unseen


def viewer(context: Context) -> Row:
    """Return all that the viewer shows.

    `samples` hold every explanation's panels. `typical` has whole panels of each, which need no style sheet.
    """
    document = context.document
    measurements = context.measurements
    keys = measurements.illustrations["keys"]
    judged = {row["variant"] for row in document["findings"]}
    variants = document["study"]["variants"]
    names = [name for name in keys if name in judged and variants.get(name, {}).get("same_as") not in keys]
    names = [name for name in names if measurements.illustrating(name, "examples")]
    deciding = {name: _deciding(document, name) for name in names}
    twins = one_attention(document)
    opening = next((name for name in recommended_names(document) if name in names), next(iter(names), ""))
    shown = [measurements.illustrations[key] for key in ("picks", "scores", "keys")]
    drawn = remembered(measurements.store, [shown, deciding, twins], lambda: _draw(context, names, deciding, twins))
    typical = sorted(drawn["typical"], key=lambda sample: sample["panels"][0]["name"] != opening)
    return drawn | {"opening": names.index(opening) if names else 0, "typical": typical}


def _draw(context: Context, names: list[str], deciding: dict[str, list[list[str]]], twins: dict[str, str]) -> Row:
    samples: dict[int, Row] = {}
    explanations: list[Row] = []
    typical: list[Row] = []
    for number, name in enumerate(names):
        picks = context.measurements.illustrations["picks"][name]
        scored = context.measurements.illustrations["scores"][name]
        scores = dict(scored["samples"])
        examples = list(_described(context, name, "examples"))
        titles = _control_titles(examples)
        # A panel's role is "own" for the saliency itself, and a number for a control.
        roles = {control: role for role, control in enumerate(titles)}
        first_role = _first_role(roles, deciding[name])
        for row, arrays in examples:
            sample = samples.setdefault(row["index"], drawn_sample(row, arrays))
            ranks = [rank for rank, index in picks.items() if index == row["index"]]
            panels: dict[str | int, Row] = {"own": row["own"]}
            for panel in row["controls"]:
                panels[roles[panel["control"], panel["mask"]]] = panel
            first_seen = [role for role in panels if ranks and role in ("own", first_role)]
            for role, panel in panels.items():
                place = {"explanation": number, "name": name, "role": role, "ranks": ranks, "seen": role in first_seen}
                if role == "own" and row["index"] in scores:
                    place["score"] = {"by": scored["by"], "value": scores[row["index"]]}
                sample["panels"].append(place | drawn_panel(panel, row, arrays, whole=False))
            if row["index"] == next(iter(picks.values())):
                whole = [{"name": name} | drawn_panel(panels[role], row, arrays, whole=True) for role in first_seen]
                typical.append(drawn_sample(row, arrays) | {"panels": whole})
        choices = {
            "picks": picks,
            "controls": list(titles.values()),
            "deciding": first_role,
            "beside": _shown_beside(name, names, twins),
        }
        worst = [
            [samples[index]["name"], scores[index]]
            for rank, index in picks.items()
            if "worst" in rank and index in samples
        ]
        explanations.append({"name": name, "choices": choices, "scored_by": scored["by"], "worst": worst})
    marks = _marks(context, names)
    return {"explanations": explanations, "samples": list(samples.values()), "typical": typical, "marks": marks}


def _control_titles(examples: list[tuple[Row, Arrays]]) -> dict[tuple[str, str], str]:
    """Return the title of each control that the examples show, by control and mask."""
    titles = {}
    for row, _ in examples:
        for panel in row["controls"]:
            titles[panel["control"], panel["mask"]] = panel["title"]
    return titles


def _first_role(roles: dict[tuple[str, str], int], deciding: list[list[str]]) -> int | None:
    """Choose the control to show first: the one that the verdicts hang on most, or else the first that was drawn."""
    for control, mask in deciding:
        if (control, mask) in roles:
            return roles[control, mask]
    return next(iter(roles.values()), None)


def _shown_beside(name: str, names: list[str], twins: dict[str, str]) -> str:
    """Return the number of the first explanation that is neither this one nor the same attention, as text."""
    for number, other in enumerate(names):
        if other != name and name != twins.get(other) and other != twins.get(name):
            return str(number)
    return ""


def _deciding(document: Document, name: str) -> list[list[str]]:
    """List each control and mask by how much the verdicts hang on it: a fail, then a doubt, then the least gain."""
    findings = [row for row in pooled(document) if row["variant"] == name and row["counts"]]
    failed: list[Row] = []
    others: list[Row] = []
    for finding in findings:
        if finding["verdict"] == "fail":
            for _, rows in failures(document, finding):
                failed += [row for row in rows if not row["scale"]]
        others += [row for row in finding["comparisons"] if row["decides"] and not row["scale"]]
    others.sort(key=lambda row: (row["verdict"] == "pass", row["gain"]))
    return [[row["control"], row["mask"]] for row in (*failed, *others)]


def _described(context: Context, name: str, kind: str) -> Iterator[tuple[Row, Arrays]]:
    for arrays in context.measurements.illustrating(name, kind):
        for row in json.loads(str(arrays["described"])):
            yield row, arrays


def drawn_sample(row: Row, arrays: Arrays) -> Row:
    """Describe a sample's input. Its `drawings` are the signals and rows that its maps lie over."""
    pictures = arrays.get(row["pictures"], NO_PICTURES)
    views = row["own"]["maps"]
    slices = next((view["slices"] for view in views if "slices" in view), None)
    if slices and len(slices[0]) == len(pictures):
        numbers, length = slices
    else:
        numbers = range(1, len(pictures) + 1)
        length = len(pictures)
    frames = [
        {"number": numbers[k], "image": encoded(pictures[k]), "backdrop": encoded(backdrop(pictures[k]))}
        for k in _spread(len(pictures))
    ]
    plain = {name: row[name] for name in ("index", "name", "credit", "words", "target", "correction")}
    plain["second"] = next((view["second"] for view in views if "second" in view), len(row["words"] or ()))
    drawn = {view.get("input"): view for view in views if view["form"] in ("signal", "columns")}
    plain["drawings"] = [_map(view, arrays, NO_PICTURES, whole=False, is_blank=True) for view in drawn.values()]
    shape = list(pictures[0].shape[:2]) if len(pictures) else [1, 1]
    return plain | {"frames": frames, "length": length, "are_slices": bool(slices), "shape": shape, "panels": []}


def drawn_panel(panel: Row, row: Row, arrays: Arrays, whole: bool) -> Row:
    maps = [_map(view, arrays, arrays.get(row["pictures"], NO_PICTURES), whole) for view in panel["maps"]]
    texts = {key: panel[key] for key in ("title", "results", "captions", "about")}
    return {"maps": maps, "is_control": "control" in panel} | texts


def _map(view: Row, arrays: Arrays, pictures: np.ndarray, whole: bool, is_blank: bool = False) -> Row:
    form = view["form"]
    values = arrays[view["values"]] * (not is_blank)
    outline = arrays.get(view.get("outline", ""))
    sizes = np.abs(values)
    top = _top_of_scale(sizes)
    shares = (values / (top or 1)).clip(-1, 1)
    drawing: Row = {
        "mask": view.get("input", view["mask"]),
        "form": form,
        "top": f"{top:.2g}",
        "signed": bool(values.min() < 0),
        "clipped": bool(sizes.max() > top),
        "outlined": outline is not None,
    }
    if form == "grid":
        over_frames = len(pictures) == len(values) and not view.get("apart")
        drawing["over_frames"] = over_frames
        drawing["images"] = []
        for frame in _spread(len(values)):
            image = overlay(shares[frame], None if outline is None else outline[frame])
            if whole and over_frames:
                image = overlaid(pictures[frame], image)
            drawing["images"].append(encoded(image))
    elif form == "words":
        drawing["tints"] = list(map(tint, shares))
    elif form == "signal":
        drawing["channels"] = view["channels"]
        drawing["steps"] = view["steps"]
        drawing["ticks"] = _ticks(view["steps"])
        drawing["points"] = len(shares)
        drawing["lines"] = polylines(arrays[view["lines"]])
        drawing["bands"] = bands([tint(share) for share in shares.round(1)])
        drawing["marked"] = []
        if outline is not None and not is_blank:
            drawing["marked"] = [(start, length, inside) for start, length, inside in bands(outline > 0.5) if inside]
    elif form == "columns":
        heaviest = np.argsort(-sizes, kind="stable")[:MOST_COLUMNS]
        shown = np.sort(heaviest).tolist()
        drawing["rows"] = [[view["names"][k], view["cells"][k], round(float(shares[k]), 2)] for k in shown]
        drawing["count"] = len(shares)
    else:
        parts = np.array_split(shares, min(len(shares), MOST_BARS))
        drawing["bars"] = [round(float(part[np.abs(part).argmax()]), 2) for part in parts]
        drawing["count"] = len(shares)
    return drawing


def _ticks(steps: int) -> list[int]:
    """Choose round times along a signal. The last leaves room for its label."""
    from matplotlib.ticker import MaxNLocator  # slow to import, and a warm run draws nothing

    return [int(tick) for tick in MaxNLocator(5, integer=True).tick_values(0, steps) if 0 <= tick <= 0.88 * steps]


def _top_of_scale(sizes: np.ndarray) -> float:
    """The largest weight gets the strongest colour. In a fine map the 99th percentile does, unless that is 0."""
    percentile = np.percentile(sizes, 99) if sizes[0].size > MANY_CELLS else 0
    return float(percentile or sizes.max())


def _marks(context: Context, names: list[str]) -> list[Row]:
    marks = []
    for name in names:
        for described, arrays in _described(context, name, "marks"):
            strips = arrays.get(described.get("exemplars", ""), ())
            for row, strip in zip(described["rows"], strips, strict=False):
                row["image"] = encoded(strip)
            if described["rows"]:
                marks.append(described | {"name": name, "conclusion": _conclusion(described)})
    return marks


def _conclusion(described: Row) -> str:
    top = max(described["rows"], key=lambda row: row["salient"] - row["all"])
    if top["salient"] < FAVOURED * top["all"]:
        return f"It clearly favours none of these {described['form']}."
    shares = f"{top['salient']:.0%} of the salient {described['form']}, and {top['all']:.0%} of all"
    favoured = f"“{top['name']}”" if "name" in top else f"those in row {described['rows'].index(top) + 1}"
    return f"It most favours {favoured}: {shares}."


def _spread(frames: int) -> list[int]:
    """Choose the frames to show, spread evenly from the first to the last."""
    positions = np.linspace(0, frames - 1, min(frames, MOST_FRAMES))
    return np.unique(positions.round().astype(int)).tolist()
