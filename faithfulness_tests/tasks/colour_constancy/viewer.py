"""The saliency viewer's pictures: each variant's best, median and worst held-out sequence."""

import io
from typing import Any

import numpy as np

from faithfulness_tests.report.blocks import Context, data_uri
from faithfulness_tests.report.cache import remembered
from faithfulness_tests.tasks.colour_constancy.angles import angular_error
from faithfulness_tests.tasks.colour_constancy.data import open_sequences
from tcc_models.data.encoding import srgb_encoded
from tcc_models.data.sequences import Sequences

MOST_FRAMES = 8
LARGEST_SIDE = 112  # pixels
LOSSLESS_SIDE = 64
CONDITIONS = ("learned", "permuted")


def viewer(context: Context) -> dict[str, Any]:
    measurements, variants = context.measurements, list(context.document["study"]["variants"])

    def draw() -> dict[str, Any]:
        data, drawn = measurements.data_key and open_sequences(measurements.store, measurements.data_key), []
        for name in variants:
            folds = [
                fold for fold in measurements.of(name).values() if "estimates/permuted" in fold and "samples" in fold
            ]
            if data and folds:
                drawn.append({"name": name, "sequences": _picked(data, folds)})
        return {"variants": drawn, "colour_bar": _heat(np.linspace(0, 1, 64)[None])}

    return remembered(
        measurements.store, [measurements.data_key, [measurements.stored_keys(n) for n in variants], variants], draw
    )


def _picked(data: Sequences, folds: list[dict[str, np.ndarray]]) -> list[dict[str, Any]]:
    """By rank of the error, so that nobody chooses a flattering one."""
    ranked = sorted((error, k, row) for k, fold in enumerate(folds) for row, error in enumerate(fold["error/learned"]))
    picks = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
    return [{"rank": rank} | _sequence(data, folds[k], row) for rank, (_, k, row) in picks.items()]


def _sequence(data: Sequences, fold: dict[str, np.ndarray], row: int) -> dict[str, Any]:
    index = fold["samples"][row]
    length, start = data.lengths[index], data.lengths[fold["samples"][:row]].sum()
    shown = np.unique(np.linspace(0, length - 1, MOST_FRAMES).round().astype(int))
    frames = data.pixels[data.starts[index] + shown].transpose(0, 2, 3, 1).astype(np.float32)
    light, white = data.illuminants[index], np.percentile(frames, 99.5)
    result: dict[str, Any] = {
        "name": data.names[index],
        "frames": [
            {"number": int(k) + 1, "image": _photo(frame, white)} for k, frame in zip(shown, frames, strict=True)
        ],
        "length": int(length),
    }
    for kind in (kind for kind in ("spatial", "temporal") if f"masks/learned:{kind}" in fold):
        masks = {
            condition: fold[f"masks/{condition}:{kind}"][start : start + length][shown] for condition in CONDITIONS
        }
        top = max(float(mask.max()) for mask in masks.values()) or 1.0
        rows = {c: [_heat(m / top) if kind == "spatial" else float(m) for m in mask] for c, mask in masks.items()}
        result[kind] = {"top": top, "rows": rows}
    lights = {
        "the truth": light,
        "the estimate": fold["estimates"][row],
        "the estimate with permuted masks": fold["estimates/permuted"][row],
    }
    result["corrected"] = []
    for name, colour in lights.items():
        gains = np.abs(colour).clip(1e-3 * np.abs(colour).max() or 1.0)
        corrected = frames[-1] * gains.mean() / gains
        error = None if name == "the truth" else float(angular_error(colour, light))
        result["corrected"].append(
            {"by": name, "image": _photo(corrected, np.percentile(frames[-1], 99.5)), "error": error}
        )
    return result


def _photo(linear: np.ndarray, white: float) -> str:
    return _encoded(srgb_encoded((linear / (white or 1)).clip(0, 1)))


def _heat(values: np.ndarray) -> str:
    from matplotlib import colormaps

    from faithfulness_tests.report.drawing.canvas import HEAT

    return _encoded(colormaps[HEAT](values)[..., :3])


def _encoded(rgb: np.ndarray) -> str:
    from PIL import Image

    image, file = Image.fromarray((rgb * 255).round().astype(np.uint8)), io.BytesIO()
    image.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    kind = "png" if max(image.size) <= LOSSLESS_SIDE else "jpeg"
    image.save(file, kind)
    return data_uri(f"image/{kind}", file.getvalue())
