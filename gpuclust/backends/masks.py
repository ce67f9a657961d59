"""Reducing an array of either backend to a host value.

CuPy compiles CUB templates for ``all``, ``any`` and ``sum`` of booleans, which takes seconds, and
again for each class of sizes. The reductions that stand in for them here ship compiled.
"""

import numpy as np

from gpuclust.backends.base import Array

_MOST_VALUES = 2**30  # from 2^31 on, CuPy compiles its least and greatest too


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


def extremes(values: Array) -> tuple[float, float]:
    """The least and the greatest of some values: both NaN if any is, and 0 if there are none."""
    flat = values.ravel()
    parts = (flat[start : start + _MOST_VALUES] for start in range(0, flat.size, _MOST_VALUES))
    found = [(float(part.min()), float(part.max())) for part in parts] or [(0.0, 0.0)]
    return float(np.min(found)), float(np.max(found))
