"""A video's frames, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from faithfulness_tests.problems import BadInput
from tcc_models.data.encoding import Encoding, check_size


def count_frames(file: Path, encoding: Encoding) -> int:
    """From the packets, so that the limits are checked before any decoding."""
    with _opened(file) as (container, stream):
        check_size(stream.height, stream.width, str(file))
        shown = [not packet.is_discard for packet in container.demux(stream) if packet.size]
        if len(shown) < stream.frames:
            raise BadInput(f"The video {file} is truncated: it has {len(shown)} of {stream.frames} frames.")
    encoding.sample(sum(shown), str(file))
    return sum(shown)


def read_video(file: Path, count: int, encoding: Encoding) -> Iterator[np.ndarray]:
    kept, decoded = encoding.sample(count, str(file)), 0
    with _opened(file) as (container, stream):
        size = stream.width, stream.height
        for decoded, frame in enumerate(container.decode(stream), 1):
            if (frame.width, frame.height) != size:
                raise BadInput(f"The video {file} changes size at frame {decoded}. Its frames must have one size.")
            if decoded - 1 in kept:
                deep = frame.format.components[0].bits > 8
                yield encoding.linear(frame.to_ndarray(format="rgb48le" if deep else "rgb24"), str(file), "srgb")
    if decoded != count:
        raise BadInput(f"The video {file} is corrupt: {decoded} of its {count} frames could be decoded.")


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
