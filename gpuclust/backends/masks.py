"""Reducing an array of either backend to a host value.

CuPy compiles CUB templates for ``all``, ``any`` and ``sum`` of booleans, which takes seconds, and
again for each class of sizes. The reductions that stand in for them here ship compiled.
"""

import numpy as np

from gpuclust.backends.base import Array


def every(mask: Array) -> bool:
    """``mask.all()``."""
    return mask.size == 0 or bool(mask.ravel().view(np.uint8).min())


def some(mask: Array) -> bool:
    """``mask.any()``."""
    return mask.size > 0 and bool(mask.ravel().view(np.uint8).max())


def count(mask: Array) -> int:
    """``mask.sum()``."""
    if isinstance(mask, np.ndarray):
        return int(np.count_nonzero(mask))
    return int(mask.ravel().astype(np.int64).sum())


def extremes(values: Array, at_once: int = 2**30) -> tuple[float, float]:
    """The least and the greatest of some values: both NaN if any is, and 0 if there are none.

    From 2^31 values at once, CuPy would compile these reductions too.
    """
    flat = values.ravel()
    parts = (flat[start : start + at_once] for start in range(0, flat.size, at_once))
    found = [(float(part.min()), float(part.max())) for part in parts] or [(0.0, 0.0)]
    return float(np.min(found)), float(np.max(found))
