"""Before any of a data set is written, this checks that the machine has the disk and memory for it."""

import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from faithfulness_tests.papers.colour_constancy.settings import ColourStudy
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.upkeep import size_text

STORED_BYTES = 3 * 2  # per pixel
BATCH_BYTES = 3 * (2 + 4 + 4)  # as read, as floats, and the model's copy
DECODING_BYTES = 3 * (2 + 2 + 4)  # resized, stacked, and as floats
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_room(lengths: list[int], study: ColourStudy, folder: Path, threads: int) -> None:
    """The memory is a lower bound: it leaves out the model and its activations."""
    pixels = int(study.frame_size) ** 2
    longest = max(lengths)
    setting = f"At frame_size={study.frame_size}"
    disk = sum(lengths) * pixels * STORED_BYTES
    free = shutil.disk_usage(folder).free
    if disk > free:
        raise BadInput(
            f"{setting}, the {sum(lengths):,} frames need {size_text(disk)} of disk, and the store {folder} has "
            f"{size_text(free)} free. Lower `frame_size`, raise `frame_step`, or prune the store or name another."
        )
    batching = min(study.batch_size, lengths.count(longest)) * BATCH_BYTES
    decoding = min(threads, len(lengths)) * DECODING_BYTES
    memory = longest * pixels * max(batching, decoding)
    available = available_memory()
    if memory > available:
        raise BadInput(
            f"{setting}, decoding and batching sequences of {longest} frames needs at least {size_text(memory)} of "
            f"memory, and {size_text(available)} is available. Lower `frame_size` or `batch_size`."
        )


def available_memory() -> int:
    limits = [psutil.virtual_memory().available]
    for file in CONTAINER_LIMITS:  # psutil sees the host's memory, not a container's
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)
