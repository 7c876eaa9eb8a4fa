"""The stored examples and clusters, in the form that the templates show."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from faithfulness_tests.report.blocks import Context
from faithfulness_tests.report.findings import Row
from faithfulness_tests.report.measurements import Arrays, remembered
from faithfulness_tests.report.pictures import backdrop, bands, encoded, overlaid, overlay, polylines, tint

MOST_FRAMES, MOST_BARS, MOST_COLUMNS = 6, 128, 16
NO_PICTURES = np.zeros((0, 1, 1, 3), np.uint8)
MANY_CELLS = 1000  # in so fine a map, a few outliers would leave the rest unseen


def viewer(context: Context) -> Row:
    """`samples` hold every explanation's panels. `typical` has one whole panel of each, which needs no style sheet."""
    measurements, variants = context.measurements, context.document["study"]["variants"]
    keys, all_picks = measurements.illustrations["keys"], measurements.illustrations["picks"]
    models = {row["variant"]: row["model"] for row in context.document["findings"]}
    names = [name for name in keys if name in models and variants.get(name, {}).get("same_as") not in keys]

    def draw() -> Row:
        samples, explanations, typical = dict[int, Row](), list[Row](), list[Row]()
        for name in names:
            picks = all_picks.get(models[name]) or next(iter(all_picks.values()))
            found = list(_described(context, name, "examples"))
            for row, arrays in found:
                if row["index"] not in samples:
                    samples[row["index"]] = _sample(row, arrays)
                shown = {"explanation": len(explanations), "name": name, "model": models[name]}
                shown["ranks"] = [rank for rank, index in picks.items() if index == row["index"]]
                for role, panel in row["panels"].items():
                    samples[row["index"]]["panels"].append(shown | {"role": role} | _panel(panel, row, arrays, False))
                if row["index"] == next(iter(picks.values())):
                    panels = [{"name": name} | _panel(panel, row, arrays, True) for panel in row["panels"].values()]
                    typical.append(_sample(row, arrays) | {"panels": panels})
            explanations += [{"name": name, "picks": picks}] if found else []
        marks = _marks(context, names)
        return {"explanations": explanations, "samples": list(samples.values()), "typical": typical, "marks": marks}

    return remembered(measurements.store, [measurements.illustrations, names], draw)


def _described(context: Context, name: str, kind: str) -> Iterator[tuple[Row, Arrays]]:
    for arrays in context.measurements.illustrating(name, kind):
        yield from ((row, arrays) for row in json.loads(str(arrays["described"])))


def _sample(row: Row, arrays: Arrays) -> Row:
    """Its `drawings` are the signals and rows that its maps lie over."""
    pictures, views = arrays.get(row["pictures"], NO_PICTURES), row["panels"]["own"]["maps"]
    slices = next((view["slices"] for view in views if "slices" in view), None)
    numbers, length = (
        slices if slices and len(slices[0]) == len(pictures) else (range(1, len(pictures) + 1), len(pictures))
    )
    frames = [
        {"number": numbers[k], "image": encoded(pictures[k]), "backdrop": encoded(backdrop(pictures[k]))}
        for k in _spread(len(pictures))
    ]
    plain = {name: row[name] for name in ("index", "name", "credit", "words", "target", "correction")}
    plain["second"] = next((view["second"] for view in views if "second" in view), len(row["words"] or ()))
    drawn = {view.get("input"): view for view in views if view["form"] in ("signal", "columns")}
    plain["drawings"] = [_map(view, arrays, NO_PICTURES, False, is_blank=True) for view in drawn.values()]
    shape = list(pictures[0].shape[:2]) if len(pictures) else [1, 1]
    return plain | {"frames": frames, "length": length, "are_slices": bool(slices), "shape": shape, "panels": []}


def _panel(panel: Row, row: Row, arrays: Arrays, whole: bool) -> Row:
    maps = [_map(view, arrays, arrays.get(row["pictures"], NO_PICTURES), whole) for view in panel["maps"]]
    return {"title": panel["title"], "maps": maps, "results": panel["results"]}


def _map(view: Row, arrays: Arrays, pictures: np.ndarray, whole: bool, is_blank: bool = False) -> Row:
    form, values, outline = view["form"], arrays[view["values"]] * (not is_blank), arrays.get(view.get("outline", ""))
    sizes = np.abs(values)
    top = float((values[0].size > MANY_CELLS and np.percentile(sizes, 99)) or sizes.max())
    shares = (values / (top or 1)).clip(-1, 1)
    found: Row = {"mask": view.get("input", view["mask"]), "form": form, "top": f"{top:.2g}"}
    found |= {"signed": bool(values.min() < 0), "clipped": bool(sizes.max() > top), "outlined": outline is not None}
    if form == "grid":
        found["over_frames"] = is_over = len(pictures) == len(values) and not view.get("apart")
        layers = {k: overlay(shares[k], None if outline is None else outline[k]) for k in _spread(len(values))}
        found["images"] = [
            encoded(overlaid(pictures[k], own) if whole and is_over else own) for k, own in layers.items()
        ]
    elif form == "words":
        found["tints"] = list(map(tint, shares))
    elif form == "signal":
        found |= {"channels": view["channels"], "steps": view["steps"], "points": len(shares)}
        found |= {"lines": polylines(arrays[view["lines"]]), "bands": bands(list(map(tint, shares.round(1))))}
        found["marked"] = [] if outline is None or is_blank else [band for band in bands(outline > 0.5) if band[2]]
    elif form == "columns":
        shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_COLUMNS]).tolist()
        found["rows"] = [[view["names"][k], view["cells"][k], round(float(shares[k]), 2)] for k in shown]
        found["count"] = len(shares)
    else:
        parts = np.array_split(shares, min(len(shares), MOST_BARS))
        found |= {"bars": [round(float(part[np.abs(part).argmax()]), 2) for part in parts], "count": len(shares)}
    return found


def _marks(context: Context, names: list[str]) -> list[Row]:
    found: list[Any] = []
    for name in names:
        for described, arrays in _described(context, name, "marks"):
            for row, strip in zip(described["rows"], arrays.get(described.get("exemplars", ""), ()), strict=False):
                row["image"] = encoded(strip)
            found += [described | {"name": name}] if described["rows"] else []
    return found


def _spread(frames: int) -> list[int]:
    return np.unique(np.linspace(0, frames - 1, min(frames, MOST_FRAMES)).round().astype(int)).tolist()
