"""The stored examples and clusters, in the form that the templates show."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.findings.grid import one_attention
from faithfulness_tests.findings.measurements import Arrays, remembered
from faithfulness_tests.report.blocks import Context
from faithfulness_tests.report.overview import failures
from faithfulness_tests.report.pictures import backdrop, bands, encoded, overlaid, overlay, polylines, tint

MOST_FRAMES, MOST_BARS, MOST_COLUMNS = 6, 128, 16
NO_PICTURES = np.zeros((0, 1, 1, 3), np.uint8)
FAVOURED = 1.5  # times its share of all
MANY_CELLS = 1000  # in so fine a map, a few outliers would leave the rest unseen


def viewer(context: Context) -> Row:
    """`samples` hold every explanation's panels. `typical` has whole panels of each, which need no style sheet."""
    document, measurements = context.document, context.measurements
    keys, picks = measurements.illustrations["keys"], measurements.illustrations["picks"]
    judged, variants = {row["variant"] for row in document["findings"]}, document["study"]["variants"]
    names = [name for name in keys if name in judged and variants.get(name, {}).get("same_as") not in keys]
    names = [name for name in names if measurements.illustrating(name, "examples")]
    deciding, twins = {name: _deciding(document, name) for name in names}, one_attention(document)

    def draw() -> Row:
        samples, explanations, typical = dict[int, Row](), list[Row](), list[Row]()
        for number, name in enumerate(names):
            found = list(_described(context, name, "examples"))
            controls = {(each["control"], each["mask"]): each["title"] for row, _ in found for each in row["controls"]}
            first = next((pair for pair in map(tuple, deciding[name]) if pair in controls), next(iter(controls), None))
            roles = {pair: role for role, pair in enumerate(controls)}
            for row, arrays in found:
                sample = samples.setdefault(row["index"], _sample(row, arrays))
                ranks = [rank for rank, index in picks[name].items() if index == row["index"]]
                panels = {"own": row["own"]} | {roles[each["control"], each["mask"]]: each for each in row["controls"]}
                first_seen = [role for role in panels if ranks and role in ("own", roles.get(first))]  # type: ignore[arg-type]
                for role, panel in panels.items():
                    place = {
                        "explanation": number,
                        "name": name,
                        "role": role,
                        "ranks": ranks,
                        "seen": role in first_seen,
                    }
                    sample["panels"].append(place | _panel(panel, row, arrays, False))
                if row["index"] == next(iter(picks[name].values())):
                    whole = [{"name": name} | _panel(panels[role], row, arrays, True) for role in first_seen]
                    typical.append(_sample(row, arrays) | {"panels": whole})
            others = [
                k
                for k, other in enumerate(names)
                if other != name and name != twins.get(other) and other != twins.get(name)
            ]
            choices = {"picks": picks[name], "controls": list(controls.values()), "deciding": roles.get(first)}  # type: ignore[arg-type]
            explanations.append({"name": name, "choices": choices | {"beside": str(others[0]) if others else ""}})
        marks = _marks(context, names)
        return {"explanations": explanations, "samples": list(samples.values()), "typical": typical, "marks": marks}

    return remembered(measurements.store, [measurements.illustrations, deciding, twins], draw)


def _deciding(document: Document, name: str) -> list[list[str]]:
    """Each control and mask, from those that its verdicts hang on most: a fail, then a doubt, then the least gain."""
    findings = [row for row in pooled(document) if row["variant"] == name and row["counts"]]
    failed = [row for f in findings if f["verdict"] == "fail" for _, rows in failures(document, f) for row in rows]
    others = [row for finding in findings for row in finding["comparisons"] if row["decides"]]
    others.sort(key=lambda row: (row["verdict"] == "pass", row["gain"]))
    return [[row["control"], row["mask"]] for row in (*failed, *others)]


def _described(context: Context, name: str, kind: str) -> Iterator[tuple[Row, Arrays]]:
    for arrays in context.measurements.illustrating(name, kind):
        yield from ((row, arrays) for row in json.loads(str(arrays["described"])))


def _sample(row: Row, arrays: Arrays) -> Row:
    """Its `drawings` are the signals and rows that its maps lie over."""
    pictures, views = arrays.get(row["pictures"], NO_PICTURES), row["own"]["maps"]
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
    return {"maps": maps, "is_control": "control" in panel} | {
        key: panel[key] for key in ("title", "results", "captions", "about")
    }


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
            found += [described | {"name": name, "conclusion": _conclusion(described)}] if described["rows"] else []
    return found


def _conclusion(described: Row) -> str:
    top = max(described["rows"], key=lambda row: row["salient"] - row["all"])
    if top["salient"] < FAVOURED * top["all"]:
        return f"It clearly favours none of these {described['form']}."
    shares = f"{top['salient']:.0%} of the salient {described['form']}, and {top['all']:.0%} of all"
    return f"It most favours “{top['name']}”: {shares}."


def _spread(frames: int) -> list[int]:
    return np.unique(np.linspace(0, frames - 1, min(frames, MOST_FRAMES)).round().astype(int)).tolist()
