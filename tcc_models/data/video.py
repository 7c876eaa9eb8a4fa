"""PyAV reads videos, and the still images that only FFmpeg knows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from faithfulness_tests.problems import BadInput
from tcc_models.data import curves
from tcc_models.data.curves import Curve
from tcc_models.data.encoding import Encoding, check_size
from tcc_models.data.sequences import Frames

LARGEST_SD = (576, 1279)  # lines and columns: players take a larger untagged video for HD
UNSPECIFIED_MATRIX = 2


def of_video(file: Path, encoding: Encoding) -> tuple[Frames, bool]:
    """Return a video's frames, and whether it has just one, and so is a photo."""
    count = _count(file, encoding)
    with _opened(file) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None:
            raise BadInput(f"The video {file} is corrupt: none of its frames could be decoded.")
        curve = curves.of_code(int(first.color_trc))
        is_still = container.format.name == "image2" or container.format.name.endswith("_pipe")
        if is_still and _is_deep(first.format) and int(first.color_trc) in curves.UNSPECIFIED:
            curve = Curve("more than 8 bits, and no transfer curve that its format declares", None)
    length = len(encoding.sample(count, str(file)))
    curve_name = encoding.curve(curve, file).name
    frames = Frames(partial(_read, file, count, curve, encoding), length, (curve_name,))
    return frames, count == 1


def still_header(file: Path) -> tuple[tuple[int, int], bool]:
    """Return an image's size, and whether it has more than 8 bits."""
    with _opened(file) as (_, stream):
        return (stream.height, stream.width), _is_deep(stream.format)


def still_pixels(file: Path) -> np.ndarray:
    with _opened(file) as (container, stream):
        return _pixels(next(container.decode(stream)))


def _count(file: Path, encoding: Encoding) -> int:
    """Count the frames from the packets where those tell, so that the limits are checked before any decoding."""
    with _opened(file) as (container, stream):
        check_size(stream.height, stream.width, str(file))
        packets = [
            (packet.is_discard, packet.is_keyframe, packet.pts) for packet in container.demux(stream) if packet.size
        ]
        # An AVI also counts the frames that were dropped while it was recorded.
        if len(packets) < stream.frames and (container.format.name != "avi" or _is_cut_short(file)):
            raise BadInput(f"The video {file} is truncated: it has {len(packets)} of {stream.frames} frames.")
    count = sum(not is_discard for is_discard, _, _ in packets)
    encoding.sample(count, str(file))
    # A cut in an open group of pictures leaves some at the start whose references are gone.
    start = next((number for number, (_, is_key, _) in enumerate(packets) if is_key), 0)
    _, _, start_time = packets[start]
    shown_before = sum(None not in (time, start_time) and time < start_time for _, _, time in packets[start:])
    leading = start + shown_before
    if not leading:
        return count
    with _opened(file) as (container, stream):
        decoded = sum(1 for _ in container.decode(stream))
        return max(decoded, count - leading)


def _is_cut_short(avi: Path) -> bool:
    """Tell whether the file's last RIFF chunk says that it is longer."""
    end = 0
    size = avi.stat().st_size
    with avi.open("rb") as stream:
        head = stream.read(8)
        while head[:4] == b"RIFF":
            end += 8 + int.from_bytes(head[4:], "little")
            stream.seek(end + end % 2)
            head = stream.read(8)
    return end > size


def _read(file: Path, count: int, curve: Curve, encoding: Encoding) -> Iterator[np.ndarray]:
    kept = encoding.sample(count, str(file))
    decoded = 0
    with _opened(file) as (container, stream):
        size = stream.width, stream.height
        for decoded, frame in enumerate(container.decode(stream), 1):
            if (frame.width, frame.height) != size:
                raise BadInput(f"The video {file} changes size at frame {decoded}. Its frames must have one size.")
            if decoded - 1 in kept:
                yield encoding.linear(_pixels(frame), str(file), curve)
    if decoded != count:
        raise BadInput(f"The video {file} is corrupt: {decoded} of its {count} frames could be decoded.")


def _pixels(frame: Any) -> np.ndarray:
    form = frame.format
    if form.name.startswith(("gbrpf", "gbrapf")):  # converting would clip floats, and round them to 16 bits
        byte_order = ">" if form.is_big_endian else "<"
        kind = np.dtype(f"{byte_order}f{form.components[0].bits // 8}")
        green, blue, red = (np.frombuffer(plane, kind).reshape(frame.height, -1) for plane in frame.planes[:3])
        return np.dstack([red, green, blue])[:, : frame.width]
    frame.color_trc = curves.UNSPECIFIED[-1]  # the curve is undone later, and FFmpeg refuses some that it needn't touch
    is_hd = frame.height > LARGEST_SD[0] or frame.width > LARGEST_SD[1]
    matrix = {"src_colorspace": "ITU709"} if is_hd and int(frame.colorspace) == UNSPECIFIED_MATRIX else {}
    return frame.to_ndarray(format="rgb48le" if _is_deep(form) else "rgb24", **matrix)


def _is_deep(form: Any) -> bool:
    return bool(form.components[0].bits > 8)


@contextmanager
def _opened(file: Path) -> Iterator[tuple[Any, Any]]:
    try:
        # A playlist could otherwise send FFmpeg to the network.
        with av.open(f"file:{file.resolve()}", options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise BadInput(f"{file} has no video stream.")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise BadInput(f"{file} is not a readable image or video: {error.strerror}. Replace it.") from error
