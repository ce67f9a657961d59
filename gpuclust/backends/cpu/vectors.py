"""Passes over flat arrays."""

import numpy as np

from gpuclust.backends.base import Array


def widen(values: Array) -> Array:
    return values.astype(np.float64, copy=False)


def count_labels(labels: Array, n_groups: int) -> Array:
    return np.bincount(labels + 1, minlength=n_groups + 1)[1:].astype(np.int32)
