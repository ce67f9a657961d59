"""What neighbour lists say of the data's local scale and dimension."""

from typing import Any

import numpy as np

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Neighbors


def _is_usable(xp: Any, squared: Array) -> Array:
    return xp.isfinite(squared) & (squared > 0)


def local_scales(backend: Backend, neighbors: Neighbors, column: int) -> Array:
    """Each vertex's distance at ``column`` of its list (or its last, if fewer); all positive."""
    xp = backend.xp
    squared = neighbors.squared[:, column].copy()
    usable = backend.evaluate(_is_usable, squared)
    if not masks.every(usable):  # only in a user's own lists
        known = xp.where(xp.isfinite(neighbors.squared), neighbors.squared, 0.0)
        squared = xp.where(usable, squared, known.max(axis=1))
        squared = xp.where(squared > 0, squared, float(squared.mean()) or 1.0)
    return xp.sqrt(squared)


def sample_median(backend: Backend, values: Array) -> float:
    """The median of an even sample of a long array, or of all of a short one."""
    return float(np.median(backend.to_host(values[:: 1 + len(values) // 20_000])))


def intrinsic_dimension(backend: Backend, neighbors: Neighbors) -> float:
    """The data's own dimension, by maximum likelihood on a sample of the lists."""
    squared = backend.to_host(neighbors.squared[:: 1 + len(neighbors.squared) // 2000][:, :15])
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(squared[:, -1:] / squared[:, :-1])
    logs = logs[np.isfinite(logs)]
    return float(2 / np.clip(logs.mean(), 0.02, 3.0)) if len(logs) else 1.0
