"""For each cluster, the condition on one column that best tells its rows from all others."""

import datetime
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend
from gpuclust.table import Kind, Table

_BINS = 64
_SAMPLE = 8192
_BATCH_ITEMS = 1 << 17  # columns go together while their arrays stay in the cache
_DENSE_PAIRS = 1 << 22  # up to here, counting every (cluster, value) pair beats sorting
_MOSTLY_ZERO = 0.25  # a sparse column with fewer entries than this is only zero or not
_TIME_STEPS = np.array([86400, 3600, 60, 1, 1e-3, 1e-6])

RANGE, CATEGORY, MISSING, NONZERO = range(4)

CONDITION = np.dtype(
    [
        ("cluster", np.int64),
        ("column", np.int64),
        ("form", np.int8),
        ("low", np.float64),  # low <= value < high, or the category's code
        ("high", np.float64),
        ("hits", np.int64),  # rows of the cluster that meet it
        ("all_hits", np.int64),
        ("mean", np.float64),
    ]
)


class Members(NamedTuple):
    """The rows of each cluster. No cluster is empty."""

    backend: Backend
    of_row: Array  # int32, from 0
    sizes: np.ndarray

    def shares(self, cluster: Any, hits: np.ndarray, all_hits: np.ndarray) -> tuple[Any, Any]:
        """Of the cluster's rows and of all others, those that meet a condition."""
        size = self.sizes[cluster]
        return hits / size, (all_hits - hits) / np.maximum(len(self.of_row) - size, 1)


def _conditions(cluster: np.ndarray, **fields: Any) -> np.ndarray:
    found = np.zeros(len(cluster), CONDITION)
    for name, values in ({"cluster": cluster, "mean": np.nan} | fields).items():
        found[name] = values
    return found


def _edges(samples: np.ndarray, kind: Kind) -> np.ndarray:
    """Per row of ``samples``, rising round numbers near its quantiles, with values on both sides.

    They may repeat, and are infinite where a row has no two different values.
    """
    values = np.sort(samples, axis=1)
    row, last = np.arange(len(values))[:, None], (~np.isnan(values)).sum(axis=1)[:, None] - 1
    under_top = (values < values[row, last]).sum(axis=1)[:, None] - 1
    varies = under_top[:, 0] >= 0
    edges = np.full((len(values), _BINS), np.inf)
    values, last, under_top = values[varies], last[varies], under_top[varies]
    row, places = row[: len(values)], np.arange(_BINS + 1) * last // _BINS
    rises = np.where(values[:, 1:] > values[:, :-1], values[:, 1:], np.inf)
    next_above = np.minimum.accumulate(rises[:, ::-1], axis=1)[:, ::-1]
    starts = np.minimum(places[:, :-1], under_top)
    lower, upper = (
        values[row, starts],
        np.maximum(values[row, places[:, 1:]], next_above[row, starts]),
    )
    edges[varies] = np.sort(_roundest(lower.ravel(), upper.ravel(), kind).reshape(-1, _BINS))
    return edges


def _roundest(lower: np.ndarray, upper: np.ndarray, kind: Kind) -> np.ndarray:
    """The number with the fewest digits above each of ``lower``, up to ``upper``."""
    chosen, left = upper.copy(), np.arange(len(upper))
    first = np.floor(np.log10(np.maximum(abs(lower), abs(upper)))).clip(-290, 307)
    for digit in range(15 if kind == "number" else len(_TIME_STEPS)):
        steps = 10.0 ** (first[left] + 1 - digit) if kind == "number" else _TIME_STEPS[digit]
        with np.errstate(over="ignore"):
            rounded = np.floor(upper[left] / steps + 1e-9) * steps
        fits = rounded - lower[left] > 1e-15 * abs(rounded)
        chosen[left[fits]], left = rounded[fits], left[~fits]
    distinct, inverse = np.unique(chosen, return_inverse=True)
    return np.array([float(f"{edge:.15g}") + 0.0 for edge in distinct])[inverse]


def _batches(members: Members, columns: np.ndarray) -> list[np.ndarray]:
    size = max(1, _BATCH_ITEMS // max(len(members.of_row), _BINS * len(members.sizes)))
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def _ranges(members: Members, values: Array, kind: Kind, columns: np.ndarray) -> np.ndarray:
    """Per column and cluster, its best range of bins, or being missing if that says more.

    ``values`` is float64 (columns, rows).
    """
    backend, xp, n_clusters = members.backend, members.backend.xp, len(members.sizes)
    n, width = len(members.of_row), _BINS + 2
    picked = np.random.default_rng(0).choice(n, _SAMPLE, replace=False) if n > _SAMPLE else None
    edges = _edges(
        backend.to_host(values if picked is None else values[:, backend.to_device(picked)]), kind
    )
    pairs = zip(backend.to_device(edges), values, strict=True)
    bins = xp.stack([xp.searchsorted(own, column, side="right") for own, column in pairs])
    missing, shape = xp.isnan(values), (len(columns), n_clusters, width)
    keys = (xp.arange(len(columns))[:, None] * n_clusters + members.of_row) * width
    keys += xp.where(missing, width - 1, bins)
    counts = backend.to_host(xp.bincount(keys.ravel(), minlength=math.prod(shape))).reshape(shape)
    known = xp.ascontiguousarray(xp.where(missing, 0.0, values / n).T)  # so that no sum overflows
    sums = backend.to_host(backend.segment_sums(known, members.of_row, n_clusters)).T
    present = members.sizes - counts[..., -1]
    mean = np.where(present > 0, sums * (n / np.maximum(present, 1)), np.nan)

    at, cluster = np.divmod(np.arange(len(columns) * n_clusters), n_clusters)
    below = np.cumsum(counts, axis=2) - counts  # the rows before each edge
    total = below.sum(axis=1)
    lead = np.subtract(*members.shares(np.arange(n_clusters)[:, None], below, total[:, None]))
    lead = lead.reshape(-1, width)
    stop = (lead - np.minimum.accumulate(lead, axis=1)).argmax(axis=1)
    start = np.where(np.arange(width) <= stop[:, None], lead, np.inf).argmin(axis=1)
    ends = np.pad(edges, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    found = _conditions(
        cluster,
        column=columns[at],
        form=RANGE,
        low=ends[at, start],
        high=ends[at, stop],
        hits=below[at, cluster, stop] - below[at, cluster, start],
        all_hits=total[at, stop] - total[at, start],
        mean=mean.ravel(),
    )
    gaps = counts[..., -1]
    absent = _conditions(
        cluster, column=columns[at], form=MISSING, hits=gaps.ravel(), all_hits=gaps.sum(axis=1)[at]
    )
    return np.where(scores(members, absent) > scores(members, found), absent, found)


def _count_pairs(members: Members, cluster: Array, value: Array, width: int) -> tuple[Any, ...]:
    """The (cluster, value) pairs that occur, how often each does, and how often its value does."""
    backend, keys = members.backend, cluster.astype(np.int64) * width + value
    if len(members.sizes) * width <= _DENSE_PAIRS and len(keys):
        hits = backend.to_host(backend.xp.bincount(keys))
        keys, hits = np.flatnonzero(hits), hits[hits > 0]
    else:
        keys, hits = map(backend.to_host, backend.xp.unique(keys, return_counts=True))
    cluster, value = np.divmod(keys, width)
    return cluster, value, hits, np.bincount(value, hits)[value]


def _categories(members: Members, codes: Array, width: int, column: int) -> np.ndarray:
    """Per cluster, its most telling category."""
    xp = members.backend.xp
    codes = xp.where(xp.isnan(codes), width, codes).astype(np.int64)
    cluster, code, hits, total = _count_pairs(members, members.of_row, codes, width + 1)
    lead = np.subtract(*members.shares(cluster, hits, total))
    starts = np.searchsorted(cluster, np.arange(len(members.sizes)))
    leading = np.flatnonzero(lead == np.maximum.reduceat(lead, starts)[cluster])
    best = leading[np.searchsorted(leading, starts)]
    form = np.where(code[best] == width, MISSING, CATEGORY)
    return _conditions(
        cluster[best],
        column=column,
        form=form,
        low=code[best],
        hits=hits[best],
        all_hits=total[best],
    )


def scores(members: Members, found: np.ndarray) -> np.ndarray:
    """How much commoner each condition is inside its cluster than outside."""
    return np.subtract(*members.shares(found["cluster"], found["hits"], found["all_hits"]))


def table_conditions(members: Members, table: Table) -> Iterator[np.ndarray]:
    """Batches that hold, for each column, one `CONDITION` per cluster."""
    backend, xp = members.backend, members.backend.xp
    for kind, run in itertools.groupby(range(len(table.kinds)), table.kinds.__getitem__):
        for columns in _batches(members, np.array(list(run))):
            cells = table.cells[:, int(columns[0]) : int(columns[-1]) + 1]
            values = backend.widen(xp.ascontiguousarray(cells.T))
            if kind in ("category", "boolean"):
                for codes, at in zip(values, columns.tolist(), strict=True):
                    yield _categories(members, codes, max(2, len(table.categories[at])), at)
            else:
                yield _ranges(members, values, kind, columns)


def sparse_conditions(members: Members, rows: Array) -> Iterator[np.ndarray]:
    """Batches of `CONDITION`s for canonical CSR rows, in time that grows with the entries."""
    backend, xp, (n, width) = members.backend, members.backend.xp, rows.shape
    row = xp.searchsorted(rows.indptr.astype(np.int64), xp.arange(rows.nnz), side="right") - 1
    cluster, column, hits, total = _count_pairs(members, members.of_row[row], rows.indices, width)
    rare = total < _MOSTLY_ZERO * n
    yield _conditions(
        cluster[rare], column=column[rare], form=NONZERO, hits=hits[rare], all_hits=total[rare]
    )
    common = np.unique(column[~rare])
    if len(common):
        places = np.full(width, -1)
        places[common] = np.arange(len(common))
        place = backend.to_device(places)[rows.indices]
        dense, kept = xp.zeros((len(common), n)), place >= 0
        dense[place[kept], row[kept]] = backend.widen(rows.data)[kept]
        for at in _batches(members, np.arange(len(common))):
            yield _ranges(members, dense[int(at[0]) : int(at[-1]) + 1], "number", common[at])


def show_value(value: float, kind: Kind, digits: int = 15) -> str:
    """A cell of a `Table` as people write it. Whole digits are never dropped."""
    if np.isnan(value):
        return ""
    if kind == "date":
        moment = (
            np.datetime64(round(value), "s")
            if value == round(value)
            else np.datetime64(round(value * 1e3), "ms")
        )
        return str(np.datetime_as_string(moment, "auto" if digits == 15 else "D")).replace("T", " ")
    if kind == "duration":
        span = datetime.timedelta(seconds=abs(value if digits == 15 else round(value)))
        return "-" * (value < 0) + str(span).removesuffix(", 0:00:00")
    if 10 ** min(digits, 4) <= abs(value) < 1e15 and (digits < 15 or value == round(value)):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.0f}"
    return f"{value:.{digits}g}"
