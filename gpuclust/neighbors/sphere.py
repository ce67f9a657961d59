"""The map of ``metric="haversine"``. Chords between unit vectors rank as great circles do."""

from typing import Any

import numpy as np

from gpuclust.backends.base import Array, Backend
from gpuclust.table import ColumnError

_LIMITS = (("latitudes", np.pi / 2, "pi/2"), ("longitudes", 2 * np.pi, "2 pi"))
_SLACK = 1 + 1e-6  # float32 rounds pi upwards


def unit_vectors(backend: Backend, rows: Array) -> Array:
    """float64 (n, 3) for rows of latitude and longitude in radians."""
    if rows.shape[1] != 2:
        raise ValueError(
            f'metric="haversine" needs two columns, latitude and longitude; got {rows.shape[1]}.'
        )
    low, high = (backend.to_host(side) for side in backend.column_ranges(rows))
    for column, (what, limit, written) in enumerate(_LIMITS):
        if max(-low[column], high[column]) > limit * _SLACK:
            raise ColumnError(
                f"Column {{column}} reaches {max(low[column], high[column], key=abs):.6g}, and "
                f'metric="haversine" needs {what} within {written} of 0 there. Pass latitude and '
                "then longitude, in radians: numpy.radians converts degrees.",
                column,
            )
    xp, (latitude, longitude) = backend.xp, backend.widen(rows).T
    radius = xp.cos(latitude)
    axes = [radius * xp.cos(longitude), radius * xp.sin(longitude), xp.sin(latitude)]
    return xp.ascontiguousarray(xp.stack(axes, axis=1))


def arcs(xp: Any, chords: Array) -> Array:
    """The angles that chords of the unit sphere span, in place."""
    chords *= 0.5
    xp.minimum(chords, 1.0, out=chords)
    xp.arcsin(chords, out=chords)
    chords *= 2
    return chords


def chord(arc: float) -> float:
    """The chord that spans an angle; from pi on, one that is longer than any."""
    return float(2 * np.sin(arc / 2)) if arc < np.pi else 4.0
