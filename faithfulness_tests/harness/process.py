"""Setting up a process that trains and measures: its threads, and how it keeps memory."""

import ctypes
import os
import platform

import torch
from threadpoolctl import threadpool_limits

# These are the numbers of glibc's settings.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
LARGEST_REUSED = 2**25  # bytes in one block, which is the most that glibc allows
MOST_KEPT = 2**29  # bytes that are free
FEW_KERNELS = 32  # are enough for a transformer's passes at one length, as its layers are alike


def set_up(threads: int) -> None:
    _limit_threads(threads)
    _reuse_freed_memory()


def keep_few_kernels() -> None:
    """oneDNN compiles kernels for each length of text, and would keep over 1 GB of them. Call it before any pass.

    A small network would lose much of its speed, since it needs more kernels for less work.
    """
    for cache in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):  # torch's, and the library's own
        os.environ.setdefault(cache, str(FEW_KERNELS))


def _limit_threads(threads: int) -> None:
    """Workers that each take every core run many times slower, and results depend on the thread count."""
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS=str(threads))  # for libraries yet to load
    threadpool_limits(threads)
    torch.set_num_threads(threads)


def _reuse_freed_memory() -> None:
    """By default, a layer's activations go back to the system, and the next layer waits for fresh pages."""
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED)
        glibc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
