"""Passes over flat arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backends.base import Array


def evaluate(formula: Callable[..., Any], *operands: Any) -> Any:
    return formula(np, *operands)


def widen(values: Array) -> Array:
    return values.astype(np.float64, copy=False)


def count_labels(labels: Array, n_groups: int) -> Array:
    return np.bincount(labels + 1, minlength=n_groups + 1)[1:].astype(np.int32)


def number_runs(order: Array, differs: Array) -> tuple[Array, Array, Array]:
    inverse, starts = np.empty(len(order), np.int32), np.flatnonzero(differs)
    inverse[order] = np.cumsum(differs, dtype=np.int32) - 1
    return inverse, order[starts], np.diff(starts, append=len(order)).astype(np.float64)


def strided_range(count: int, stride: int, n: int) -> Array:
    return (np.arange(count, dtype=np.int64) * stride % n).astype(np.int32)
