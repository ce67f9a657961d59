"""Means and covariances that a few wild cells do not move."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend

_TILE_ITEMS = 1 << 19, 1 << 24  # the least and the most; small tiles reuse the same memory
_TAIL = 0.05  # of a column's distinct values, on each side, lie outside its bulk
_REACH = 3.0  # a gap before a wild value, in widths: a Gaussian's fences are some 20 sd out
_DOUBT = 100.0  # more widths, divided by the distinct values, since a few show the width poorly


class Fences(NamedTuple):
    """Per column: a cell beyond a fence is wild, and counts as the near end of the bulk."""

    far_low: np.ndarray
    low: np.ndarray
    high: np.ndarray
    far_high: np.ndarray


class Moments(NamedTuple):
    """Weighted sums over shifted and scaled rows. Those of disjoint rows add up."""

    mass: float
    first: np.ndarray  # (d,)
    second: np.ndarray  # (d, d), or its diagonal (d,)


def power_of_two_scale(magnitude: np.ndarray | float) -> np.ndarray:
    """The power of two that brings each magnitude into [0.5, 1), as far as float64 allows."""
    return np.ldexp(1.0, -np.clip(np.frexp(magnitude)[1], -1020, 1020))


def find_fences(sample: np.ndarray, mass: np.ndarray | None = None) -> Fences:
    """The fences of host rows, in which NaN is a missing cell.

    The bulk holds all but the outer distinct values, so a marker such as -99999 is outside it
    however often it occurs, and a column of mostly zeros still has a width. It also holds both
    quartiles, because a quarter of the rows is a cluster and no fault. Beyond the bulk, only a
    wide gap starts the wild values, so a long tail is kept.
    """
    columns = np.ascontiguousarray(sample.T, np.float64)
    order = np.argsort(columns, axis=1)
    values = np.take_along_axis(columns, order, axis=1)
    known = ~np.isnan(values)

    def first(marked: np.ndarray) -> np.ndarray:
        return values[np.arange(len(values)), marked.argmax(axis=1)]

    rank = np.cumsum(known & (values != np.roll(values, 1, axis=1)), axis=1, dtype=np.int32)
    count = rank[:, -1:]
    tail = np.ceil(_TAIL * count)
    weight = np.cumsum(known if mass is None else known * mass[order], axis=1)
    low = np.minimum(first(rank > tail), first(weight > 0.25 * weight[:, -1:]))
    high = np.maximum(first(rank >= count - tail), first(weight >= 0.75 * weight[:, -1:]))
    reach = _REACH + _DOUBT / count.clip(1)
    far_low = -_upper_fence(-values[:, ::-1], -high, -low, reach)
    return Fences(far_low, low, high, _upper_fence(values, low, high, reach))


def _upper_fence(values: np.ndarray, low: np.ndarray, high: np.ndarray, reach: np.ndarray) -> Array:
    """Follow each row of rising values from ``high`` until the next one is out of reach."""
    with np.errstate(over="ignore", invalid="ignore"):
        fences = values + reach * (values - low[:, None])
    following = np.column_stack([values[:, 1:], np.full(len(values), np.nan)])
    last = ((values >= high[:, None]) & ~(following <= fences)).argmax(axis=1)
    return np.where(high > low, fences[np.arange(len(values)), last], np.inf)


def tame(xp: Any, cells: Array, fences: Fences) -> Array:
    """``cells`` with each wild one at the near end of its column's bulk."""
    far_low, low, high, far_high = map(xp.asarray, fences)
    return xp.where(cells < far_low, low, xp.where(cells > far_high, high, cells))


def sum_moments(
    backend: Backend,
    rows: Array,
    mass: Array | None,
    fences: Fences | None,
    shift: np.ndarray,
    scale: np.ndarray,
    full: bool,
) -> Moments:
    """`Moments` of dense ``(rows - shift) * scale``, in float64, with wild cells tamed."""
    xp = backend.xp
    n, d = rows.shape
    frame = backend.to_device(shift), backend.to_device(scale)
    first, second = np.zeros(d), np.zeros((d, d) if full else d)
    height = max(1, int(np.clip(n * d // 8, *_TILE_ITEMS)) // d)
    for start in range(0, n, height):
        tile = backend.widen(rows[start : start + height])
        tile = backend.map_rows(
            tile if fences is None else tame(xp, tile, fences), *frame, None, False
        )
        weights = None if mass is None else mass[start : start + height]
        ones = xp.ones((len(tile), 1)) if weights is None else weights.reshape(-1, 1)
        first += backend.gram(ones, tile)[0]
        second += backend.gram(tile, tile, weights) if full else backend.gram(ones, tile * tile)[0]
    return Moments(float(n if mass is None else mass.sum()), first, second)
