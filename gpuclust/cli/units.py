"""Whether a table's numbers can be compared as they are."""

from typing import NamedTuple

import numpy as np

from gpuclust.cli.columns import Feature

_SAMPLE_CELLS, _SAMPLE_ROWS = 2_000_000, 2_000
_UNLIKE = 5
"""A column this many times as wide as the median one would all but decide the clusters alone."""

_UNLIKELY_ORDER = 7  # columns, whose spreads fall by chance once in 5,040 tables
_GROUP_VALUES = 10  # distinct ones in a group; fewer may be rounding, or a few rows
_PIXELS = 24  # columns, which do not all span the widest range by chance


class Units(NamedTuple):
    """What the spreads of the columns show."""

    kind: str | None = None  # of coordinates that belong together, such as "pixels"
    widest: int = 0  # coordinate
    ratio: float = 1.0  # of its spread to the median one

    @property
    def differ(self) -> bool:
        """Whether the columns are to be scaled."""
        return self.kind is None and self.ratio > _UNLIKE


def sample_rows(n_rows: int, width: int) -> np.ndarray | slice:
    """Which rows to judge a table by: all of a small one."""
    size = max(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 20))
    if n_rows <= size:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def _are_components(rows: np.ndarray, spreads: np.ndarray) -> bool:
    """Their spreads fall. A few could by chance, but would not be wholly uncorrelated."""
    if spreads[0] < 1.5 * spreads[-1]:
        return False
    if len(spreads) >= _UNLIKELY_ORDER:
        return bool(np.corrcoef(np.argsort(-spreads), np.arange(len(spreads)))[0, 1] > 0.98)
    if (np.diff(spreads) > 0).any():
        return False
    is_centred = (np.abs(rows.mean(axis=0)) < 0.02 * spreads).all()
    return bool(is_centred and np.abs(np.corrcoef(rows.T) - np.eye(len(spreads))).max() < 0.02)


def _median(spreads: np.ndarray) -> float:
    """Of two columns it is their geometric mean, so that a long, thin map keeps its shape."""
    return float(np.exp(np.median(np.log(spreads))))


def _within_groups(values: np.ndarray, spread: float) -> float:
    """A column's spread without the gaps between far groups, which tell nothing of its unit."""
    values = np.sort(values[~np.isnan(values)])
    groups = np.split(values, 1 + np.flatnonzero(np.diff(values) > spread / 10))
    if len(np.unique(values)) < _GROUP_VALUES * len(groups):
        return spread
    within = float(np.sqrt(sum(len(group) * group.var() for group in groups) / len(values)))
    return within if within < spread / _UNLIKE else spread


def compare_units(numbers: np.ndarray, owners: list[Feature]) -> Units:
    """Compare the columns of real (rows, columns) ``numbers``, in which NaN is an empty cell.

    ``owners`` gives the feature of each.
    """
    if owners and owners[0] == owners[-1] and owners[0].kind == "list":
        return Units("an embedding")
    rows = numbers[sample_rows(*numbers.shape)].astype(np.float64)
    rows /= np.fmax.reduce(np.abs(rows), axis=None, initial=1e-300)  # so that squares stay finite
    ranges = np.fmax.reduce(rows, initial=-1) - np.fmin.reduce(rows, initial=1)
    varying = np.flatnonzero(ranges > 0)
    if not len(varying):
        return Units()
    rows, ranges = rows[:, varying], ranges[varying]
    spreads = np.nanstd(rows, axis=0).clip(1e-300)
    if _are_components(rows, spreads):
        return Units("principal components")
    if (ranges > 0.9 * ranges.max()).sum() >= _PIXELS:
        return Units("columns of one range, such as pixels")
    for i in np.flatnonzero(spreads > _UNLIKE * _median(spreads)):
        spreads[i] = _within_groups(rows[:, i], spreads[i])
    return Units(None, int(varying[spreads.argmax()]), float(spreads.max()) / _median(spreads))
