"""Keeping the garbage collector away from what lives to the end of a run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting() -> Iterator[None]:
    """Load libraries within it. Collecting garbage among their objects, then and at exit, is a sixth of a warm run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
