"""Importing the heavy libraries quickly."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def heavy_imports() -> Iterator[None]:
    """What is imported lives to the end, so the collector need not search it: not now, not later, not at the exit."""
    # Tracking multiplies only small matrices, for which BLAS's threads would spin on the decoder's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
