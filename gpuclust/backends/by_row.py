"""Neighbour lists under the numbers that the rows had before they were put into cells."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backends.base import Array, Neighbors

TakeRows = Callable[[Array, Array], Array]

_RENUMBERED = 1 << 22  # entries at a time, so that no second list is needed


def renumber(take_rows: TakeRows, numbers: Array, indices: Array) -> None:
    """Replace full lists' entries by ``numbers[indices]``, in place."""
    entries = indices.reshape(-1)
    for start in range(0, len(entries), _RENUMBERED):
        part = entries[start : start + _RENUMBERED]
        part[:] = take_rows(numbers[:, None], part)[:, 0]


def in_row_order(xp: Any, take_rows: TakeRows, order: Array, lists: Neighbors) -> Neighbors:
    """The full lists of the points in cells, by row and of rows. It spoils ``lists``."""
    positions = xp.empty(len(order), np.int32)
    positions[order] = xp.arange(len(order), dtype=np.int32)
    renumber(take_rows, order, lists.indices)
    return Neighbors(take_rows(lists.squared, positions), take_rows(lists.indices, positions))
