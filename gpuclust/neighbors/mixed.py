"""The map of ``metric="mixed"``, from a table to coordinates.

Numbers and dates are standardised. A column of categories or of a few values has gaps, along
which a neighbour graph would fall apart whether they mean anything or not. So its values are set
as far apart as their rows differ in the other columns, beyond what chance explains.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from gpuclust.backends.base import Array, Backend
from gpuclust.neighbors.distinct import distinct_rows, select_rows
from gpuclust.neighbors.moments import find_fences, power_of_two_scale, tame
from gpuclust.table import PLURALS, Table, category_name

UNIT = 1024.0
"""No standardised value is larger, since the tails are logarithmic."""

_SAMPLE_ROWS, _SAMPLE_CELLS = (2048, 32_768), 1 << 22
_TILE_CELLS = 1 << 23
_LINEAR = 4.0  # standard deviations, beyond which values grow as their logarithm
_FEW_VALUES = 8  # with more, the steps between numbers are under 0.4 standard deviations
_MOST_SPREAD = 0.4  # sd of a column with gaps: at 0.25 noise drowns it, at 0.7 it splits clusters
_AXES = 8  # coordinates for one column of categories, at most
_TARGET_LEVELS, _TARGETS = 16, 256  # of one column, and in all, with which a column is compared
_IDENTIFIERS_FROM = 64  # categories; among more, those seen once are left out
_DONORS = 256


class Encoding(NamedTuple):
    """A fitted map, in built-in types and NumPy arrays. The numbers' coordinates come first."""

    kinds: list[str]  # per column
    shift: np.ndarray  # per column that is no category
    scale: np.ndarray
    weight: np.ndarray
    categories: dict[int, list[str]]  # per column of categories that is used
    positions: dict[int, np.ndarray]  # (categories, coordinates) for the same columns
    donors: np.ndarray  # float32 mapped rows, from the most similar of which a gap is filled


def _sample(backend: Backend, table: Table, weights: Array | None) -> tuple[np.ndarray, np.ndarray]:
    """Host rows and how often each occurs, whatever the rows' order or their common repeats."""
    xp = backend.xp
    distinct = distinct_rows(backend, xp.where(xp.isnan(table.cells), np.inf, table.cells), weights)
    rows, mass = distinct.rows, distinct.mass
    size = int(np.clip(_SAMPLE_CELLS // table.shape[1], *_SAMPLE_ROWS))
    if len(rows) > size:
        ends = xp.cumsum(xp.rint(mass * 2.0**24).astype(np.int64))  # whole numbers add exactly
        draws = (np.arange(size) + np.random.default_rng(0).random(size)) / size * int(ends[-1])
        found = xp.searchsorted(ends, backend.to_device(draws.astype(np.int64)), side="right")
        chosen, counts = np.unique(
            backend.to_host(found).clip(0, len(rows) - 1), return_counts=True
        )
        rows, counts = select_rows(backend, rows, backend.to_device(chosen)), counts.astype(float)
    else:
        counts = backend.to_host(mass)
        counts = counts / max(counts.min(), 1e-6 * counts.max())
    rows = backend.to_host(rows).astype(np.float64)
    return np.where(np.isinf(rows), np.nan, rows), counts


def _centre_and_scale(cells: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and inverse standard deviation, over its tamed cells; 0 if constant."""
    cells = tame(np, cells, find_fences(cells, counts))
    low, high = np.nan_to_num(np.fmin.reduce(cells)), np.nan_to_num(np.fmax.reduce(cells))
    middle, prescale = low / 2 + high / 2, power_of_two_scale(high / 2 - low / 2)
    share = counts[:, None] * ~np.isnan(cells)
    share /= share.sum(axis=0).clip(1e-300)
    cells = np.nan_to_num((cells - middle) * prescale)
    mean = (share * cells).sum(axis=0)
    deviation = np.sqrt((share * (cells - mean) ** 2).sum(axis=0))
    usable = (high > low) & (deviation > prescale * 1e-307)
    scale = np.divide(prescale, deviation, out=np.zeros(len(low)), where=usable)
    return middle + mean / prescale, scale


def _standardize(xp: Any, cells: Array, shift: np.ndarray, scale: np.ndarray) -> Array:
    with np.errstate(over="ignore"):
        values = (cells / 2 - xp.asarray(shift / 2)) * xp.asarray(2 * scale)
    far = xp.abs(values) > _LINEAR
    beyond = xp.minimum(xp.abs(values[far]) - _LINEAR, 1e300)
    values[far] = xp.copysign(_LINEAR + xp.log1p(beyond), values[far])
    return values


def _levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and each cell's place among them; -1 if it is missing."""
    levels = np.unique(values[~np.isnan(values)])
    return levels, np.where(np.isnan(values), -1, np.searchsorted(levels, values))


def _recurring(table: Table, column: int, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A column of categories, with those missing that are too rare to learn anything about."""
    levels, codes = _levels(values)
    if len(levels) <= _IDENTIFIERS_FROM:
        return values
    once = (np.bincount(codes + 1, counts)[codes + 1] < 2) & (codes >= 0)
    if counts[once].sum() < 0.5 * counts[codes >= 0].sum():
        return np.where(once, np.nan, values)
    warnings.warn(
        f"Column {table.name(column)!r} is left out, because most of its categories are too rare "
        "to group rows by. If it holds numbers or dates as text, convert it.",
        stacklevel=2,
    )
    return np.full(len(values), np.nan)


def _indicators(codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Centred indicators of the commonest categories, with a total variance of 1 at most."""
    shares = np.bincount(codes + 1, counts)[1:] / counts[codes >= 0].sum()
    common = np.argsort(-shares, kind="stable")[:_TARGET_LEVELS]
    centred = ((codes[:, None] == common) - shares[common]) * (codes >= 0)[:, None]
    return centred / np.sqrt(1 - shares @ shares)


def _profiles(
    codes: np.ndarray, counts: np.ndarray, targets: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """Per level, the mean of each target less the overall one, shrunk by what chance explains.

    ``total`` is each target's variance, or infinity for one to ignore. The means' spread grows with
    the variance that they explain, up to one whole column's. Last come places on a small circle,
    which keep the levels distinct at less than the spacing of the rows.
    """
    known = np.flatnonzero(codes >= 0)
    members = scipy.sparse.csr_matrix(
        (counts[known], (codes[known], known)), (codes.max() + 1, len(codes))
    )
    sizes = np.bincount(codes[known], counts[known])
    n, freedom = sizes.sum(), len(sizes) - 1
    means = members @ targets / sizes[:, None]
    means -= sizes @ means / n
    # Between unrelated levels, the variance is total x chi-square(freedom) / n.
    chance = total * (freedom + 3 * np.sqrt(2 * freedom)) / n
    real = np.maximum(sizes @ means**2 / n - chance, 0)
    signal = sizes[:, None] * real
    means *= signal / (signal + np.maximum(total - real, 1e-300))
    explained = max((sizes @ means**2).sum() / n, 1e-300)
    means *= _MOST_SPREAD * min(explained, 1.0) / np.sqrt(explained)
    angles = 2 * np.pi * np.arange(len(sizes)) / len(sizes)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.hstack([means, (circle - sizes @ circle / n) / np.sqrt(4 * counts.sum())])


def _principal(profiles: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Coordinates along the axes that hold all but a thousandth of the variance."""
    variances, axes = np.linalg.eigh(profiles.T @ (sizes[:, None] * profiles))
    variances, axes = variances[::-1], axes[:, ::-1]
    needed = int(np.searchsorted(np.cumsum(variances), 0.999 * variances.sum())) + 1
    return profiles @ axes[:, : min(needed, _AXES)]


def _completed(rows: np.ndarray) -> np.ndarray:
    """Each missing coordinate from the most similar row that has it."""
    missing = np.isnan(rows)
    filled = np.nan_to_num(rows)
    squared = np.concatenate(
        [
            cdist(row[None], filled, "sqeuclidean", w=~gaps)
            for row, gaps in zip(filled, missing, strict=True)
        ]
    )
    for column in np.flatnonzero(missing.any(axis=0)):
        nearest = np.where(missing[:, column], np.inf, squared).argmin(axis=1)
        filled[:, column] = np.where(missing[:, column], filled[nearest, column], filled[:, column])
    return filled


def fit_encoding(backend: Backend, table: Table, weights: Array | None) -> Encoding:
    """Fit the map to a sample of the rows, each counted by its positive weight."""
    cells, counts = _sample(backend, table, weights)
    numeric = [column for column, kind in enumerate(table.kinds) if kind != "category"]
    shift, scale = _centre_and_scale(cells[:, numeric], counts)
    standard = np.nan_to_num(_standardize(np, cells[:, numeric], shift, scale))
    blocks = {column: standard[:, [place]] for place, column in enumerate(numeric)}
    gapped = {}
    for column, kind in enumerate(table.kinds):
        values = cells[:, column]
        values = _recurring(table, column, values, counts) if kind == "category" else values
        levels, codes = _levels(values)
        if len(levels) > 1 and (kind == "category" or len(levels) <= _FEW_VALUES):
            gapped[column] = levels, codes
            if kind == "category":
                blocks[column] = _indicators(codes, counts)
    owners = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
    every = slice(None, None, 1 + len(owners) // _TARGETS)
    targets = np.ascontiguousarray(np.hstack([cells[:, :0], *blocks.values()])[:, every])
    owners, variances = owners[every], counts @ targets**2 / counts.sum()

    weight, categories, positions = np.ones(len(numeric)), {}, {}
    for column, (levels, codes) in gapped.items():
        profiles = _profiles(codes, counts, targets, np.where(owners == column, np.inf, variances))
        shares = np.bincount(codes + 1, counts)[1:] / counts[codes >= 0].sum()
        if table.kinds[column] == "category":
            categories[column] = [table.categories[column][int(level)] for level in levels]
            positions[column] = _principal(profiles, shares)
        else:
            weight[numeric.index(column)] = np.sqrt((shares @ profiles**2).sum())

    encoding = Encoding(list(table.kinds), shift, scale, weight, categories, positions, np.empty(0))
    chosen = np.random.default_rng(0).permutation(len(cells))[:_DONORS]
    donors = _coordinates(np, encoding, _lookups(encoding, table), cells[chosen])
    return encoding._replace(donors=_completed(donors).astype(np.float32))


def _lookups(encoding: Encoding, table: Table) -> dict[int, np.ndarray]:
    """Per column of categories, the position of each of this table's, and then a row of NaN."""
    lookups = {}
    for column, known in encoding.categories.items():
        place = {name: i for i, name in enumerate(known)}
        places = [place.get(name, -1) for name in table.categories[column]]
        positions = encoding.positions[column]
        lookups[column] = np.vstack([positions, positions[0] * np.nan])[[*places, -1]]
    return lookups


def _coordinates(xp: Any, encoding: Encoding, lookups: dict[int, Array], cells: Array) -> Array:
    """float32, with NaN for a missing cell or an unknown category."""
    used = encoding.scale > 0
    numeric = np.flatnonzero(np.array(encoding.kinds) != "category")[used]
    numbers = cells[:, xp.asarray(numeric)].astype(np.float64, copy=False)
    numbers = _standardize(xp, numbers, encoding.shift[used], encoding.scale[used])
    parts = [numbers * xp.asarray(encoding.weight[used])]
    for column, lookup in lookups.items():
        codes = xp.where(xp.isnan(cells[:, column]), len(lookup) - 1, cells[:, column])
        parts.append(xp.take(lookup, codes.astype(np.int64), axis=0))
    if not used.any() and not lookups:
        parts.append(xp.zeros((len(cells), 1)))
    return xp.concatenate(parts, axis=1, dtype=np.float32) / np.float32(UNIT)


def _fill(backend: Backend, rows: Array, donors: np.ndarray) -> None:
    """Copy each gap from the donor that is nearest in the row's other coordinates."""
    xp = backend.xp
    incomplete = xp.flatnonzero(xp.isnan(rows).any(axis=1))
    if not len(incomplete):
        return
    given, width = rows[incomplete], 2 * rows.shape[1]
    missing = xp.isnan(given)
    # The squared distance less the row's own square is known . donor^2 - 2 row . donor.
    terms = xp.concatenate([~missing, xp.where(missing, 0, given)], axis=1, dtype=np.float64)
    exact = donors.astype(np.float64)
    matrix = backend.to_device(np.ascontiguousarray(np.hstack([exact**2, -2 * exact]).T))
    scores = backend.map_rows(
        xp.ascontiguousarray(terms), xp.zeros(width), xp.ones(width), matrix, False
    )
    rows[incomplete] = xp.where(
        missing, backend.to_device(donors)[xp.argmin(scores, axis=1)], given
    )


def _as_fitted(backend: Backend, encoding: Encoding, table: Table, name: str) -> Table:
    """``table`` with numbers as categories where the fit had categories. Other changes raise."""
    if table.shape[1] != len(encoding.kinds):
        raise ValueError(
            f"{name} has {table.shape[1]} columns, but the fit had {len(encoding.kinds)}."
        )
    xp, cells, categories = backend.xp, table.cells, list(table.categories)
    for column, (kind, fitted) in enumerate(zip(table.kinds, encoding.kinds, strict=True)):
        if PLURALS[kind] == PLURALS[fitted]:
            continue
        if fitted == "category":
            levels, codes = _levels(backend.to_host(cells[:, column]))
            levels = levels.astype(bool) if kind == "boolean" else levels
            categories[column] = tuple(map(category_name, levels))
            cells = cells.copy() if cells is table.cells else cells
            cells[:, column] = backend.to_device(np.where(codes < 0, np.nan, codes))
        elif not bool(xp.isnan(cells[:, column]).all()):
            raise ValueError(
                f"Column {table.name(column)!r} of {name} holds {PLURALS[kind]}, where the fit had "
                f"{PLURALS[fitted]}."
            )
    return Table(cells, table.kinds, categories, table.names)


def encode(backend: Backend, encoding: Encoding, table: Table) -> Array:
    """The rows as finite float32 coordinates. A row's bits do not depend on the other rows."""
    table, width = _as_fitted(backend, encoding, table, "X"), encoding.donors.shape[1]
    lookups = {c: backend.to_device(lookup) for c, lookup in _lookups(encoding, table).items()}
    rows = backend.xp.empty((table.shape[0], width), np.float32)
    height = max(1, _TILE_CELLS // max(_DONORS, width, table.shape[1]))
    for start in range(0, len(rows), height):
        tile = _coordinates(backend.xp, encoding, lookups, table.cells[start : start + height])
        _fill(backend, tile, encoding.donors)
        rows[start : start + height] = tile
    return rows
