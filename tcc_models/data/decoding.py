"""Clips are decoded a few at a time, into one flat file of frames at the study's size."""

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.nn import functional as F

from faithfulness_tests.problems import BadInput, listing
from tcc_models.data.copies import Thumbnail, find_originals
from tcc_models.data.encoding import Encoding
from tcc_models.data.groups import linked_groups
from tcc_models.data.sequences import WHITE, Catalogue, Clip

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

PAN_FRAMES = 4
PAN_CROP = 0.5  # of the photo's shorter side
NEARLY_ALL = 0.95
Decoded = tuple[np.ndarray, np.ndarray]  # a clip's frames, and the shares of its values that are black and white


def decode(
    catalogue: Catalogue,
    size: int,
    file: "SupportsWrite[memoryview]",
    threads: int,
    progress: Callable[[int, int], None],
) -> dict[str, Any]:
    """Write uint16 frames [3, size, size] to `file`, and return the other fields of `Sequences`, as JSON."""
    clips = catalogue.clips
    _check_labels(clips)
    lights = np.array([clip.illuminant for clip in clips], dtype=np.float64)
    # Rounded, so that the same labels at another scale give the same data.
    lights = (lights / np.linalg.norm(lights, axis=1, keepdims=True)).astype(np.float32)
    digest = hashlib.sha256()
    lengths = []
    grey_world = []
    thumbnails = []
    clipped = np.zeros(2)
    for frames, shares in _in_order(clips, size, threads):
        clipped += shares / len(clips)
        file.write(frames.data)
        digest.update(frames.data)
        lengths.append(len(frames))
        grey_world.append(frames.mean((0, 2, 3), dtype=np.float64).tolist())
        thumbnails.append(Thumbnail.of(frames))
        progress(len(lengths), len(clips))
    _check_levels(clipped[0], clipped[1], catalogue.encoding)
    originals = find_originals(thumbnails)
    labels = [
        [("name", clip.group), ("copy", original), *clip.stated_groups]
        for clip, original in zip(clips, originals.tolist(), strict=True)
    ]
    pixels_sha256 = digest.hexdigest()
    digest.update(repr((size, lengths, lights.tolist())).encode())
    photos = sum(clip.photo for clip in clips)
    notes = [*_curves_used(catalogue), *catalogue.notes]
    if photos:
        notes.append(
            f"The motion is simulated: {photos} single photos became {PAN_FRAMES}-frame sequences by panning a crop."
        )
    return {
        "title": catalogue.title,
        "notes": notes,
        "simulated": catalogue.simulated or bool(photos),
        "fingerprint": digest.hexdigest(),
        "pixels_sha256": pixels_sha256,
        "names": [clip.name for clip in clips],
        "group_names": [clip.group for clip in clips],
        "groups": linked_groups(labels, lights.astype(np.float64)).tolist(),
        "copies": len(clips) - len(set(originals)),
        "illuminants": lights.tolist(),
        "lengths": lengths,
        "grey_world": grey_world,
    }


def length_of(clip: Clip) -> int:
    return PAN_FRAMES if clip.photo else clip.length


def pan(photo: np.ndarray) -> Iterator[np.ndarray]:
    """Yield square crops from the bottom left of a photo to its top right."""
    height, width = photo.shape[:2]
    side = max(1, round(PAN_CROP * min(height, width)))
    for along in np.linspace(0, 1, PAN_FRAMES):
        top = round((1 - along) * (height - side))
        left = round(along * (width - side))
        yield photo[top : top + side, left : left + side]


def _check_labels(clips: list[Clip]) -> None:
    counts = Counter(clip.name for clip in clips)
    for clip in clips:
        light = clip.illuminant
        if not np.isfinite(light).all() or (light < 0).any() or not light.any():
            raise BadInput(
                f"{clip.origin}: the illuminant of {clip.name!r} is {light.tolist()}. It must be three finite "
                "numbers, none negative and not all zero."
            )
        if counts[clip.name] > 1:
            places = " and ".join(other.origin for other in clips if other.name == clip.name)
            raise BadInput(f"The name {clip.name!r} is a duplicate, in {places}. Give each sequence once.")


def _check_levels(black: float, white: float, encoding: Encoding) -> None:
    """Refuse levels that clip nearly everything. Either level may do half of the harm.

    `black` and `white` are the shares of all values that are black and white.
    """
    causes = {"black": black if encoding.black_level else 0, "white": white if encoding.white_level else 0}
    if sum(causes.values()) >= NEARLY_ALL:
        name = max(causes, key=lambda cause: causes[cause])
        level = getattr(encoding, f"{name}_level")
        raise BadInput(
            f"The {name} level {level:g} clips {causes[name]:.0%} of the data's values to "
            f"{name}. Set the study's `{name}_level` in the units that the files hold."
        )


def _curves_used(catalogue: Catalogue) -> list[str]:
    by_curve: dict[str, list[str]] = {}
    for clip in catalogue.clips:
        for curve in clip.curves:
            by_curve.setdefault(curve, []).append(clip.name)
    return [f"Read as {curve}: {listing(names, limit=5)}." for curve, names in by_curve.items()]


def _in_order(clips: list[Clip], size: int, threads: int) -> Iterator[Decoded]:
    """Decode clips in threads. Executor.map would hold every decoded clip that waits for a slower one."""
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Decoded]] = deque()
        for clip in clips:
            ahead.append(pool.submit(_decode_clip, clip, size))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _decode_clip(clip: Clip, size: int) -> Decoded:
    resized = []
    clipped = []
    frames = pan(next(clip.frames())) if clip.photo else clip.frames()
    for frame in frames:
        some_rows = frame[:: 1 + len(frame) // 64]
        clipped.append([np.mean(some_rows <= 0), np.mean(some_rows >= 0.9999)])
        resized.append(_resized(frame, size))
    return np.stack(resized), np.mean(clipped, axis=0)


def _resized(frame: np.ndarray, size: int) -> np.ndarray:
    image = torch.from_numpy(np.ascontiguousarray(frame.transpose(2, 0, 1), dtype=np.float32))
    if image.shape[1:] != (size, size):
        image = F.interpolate(image[None], (size, size), mode="bilinear", antialias=True)[0]
    return np.rint(image.numpy().clip(0, 1) * WHITE).astype(np.uint16)
