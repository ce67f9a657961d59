"""For each cluster, the condition on one column that best tells its rows from all others."""

import datetime
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend
from gpuclust.table import Kind, Table

_BINS = 64
_SAMPLE = 8192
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


def _edges(sample: np.ndarray, kind: Kind) -> np.ndarray:
    """Round numbers near the quantiles, each of which has values on both sides."""
    values = np.sort(sample[~np.isnan(sample)])
    if len(values) < 2 or values[0] == values[-1]:
        return np.empty(0)
    places = np.linspace(0, len(values) - 1, 2 * _BINS + 1).astype(int)
    lower = np.minimum(values[places[:-1:2]], values[np.searchsorted(values, values[-1]) - 1])
    upper = np.maximum(values[places[2::2]], values[np.searchsorted(values, lower, "right")])
    steps = _TIME_STEPS
    if kind == "number":
        first = np.floor(np.log10(np.maximum(abs(lower), abs(upper)))).clip(-290, 307)
        steps = 10.0 ** (first[:, None] + 1 - np.arange(15))
    with np.errstate(over="ignore"):
        rounded = np.column_stack([np.floor(upper[:, None] / steps + 1e-9) * steps, upper])
    fits = rounded - lower[:, None] > 1e-15 * abs(rounded)
    fits[:, -1] = True
    chosen = rounded[np.arange(len(lower)), fits.argmax(axis=1)]
    return np.unique([float(f"{edge:.15g}") + 0.0 for edge in chosen])


def _ranges(members: Members, values: Array, kind: Kind, column: int) -> np.ndarray:
    """Per cluster, its best range of bins, or being missing if that says more."""
    backend, xp, n_clusters = members.backend, members.backend.xp, len(members.sizes)
    picked = np.random.default_rng(0).choice(len(values), min(len(values), _SAMPLE), replace=False)
    edges = _edges(backend.to_host(values[backend.to_device(picked)]), kind)
    missing, width = xp.isnan(values), len(edges) + 2
    bins = xp.where(missing, width - 1, xp.searchsorted(xp.asarray(edges), values, side="right"))
    counts = xp.bincount(
        members.of_row.astype(np.int64) * width + bins, minlength=n_clusters * width
    )
    counts = backend.to_host(counts).reshape(n_clusters, width)
    known = xp.where(missing, 0.0, values / len(values)).reshape(-1, 1)  # so that no sum overflows
    sums = backend.to_host(backend.segment_sums(known, members.of_row, n_clusters))[:, 0]
    present = members.sizes - counts[:, -1]
    mean = np.where(present > 0, sums * (len(values) / np.maximum(present, 1)), np.nan)

    every = np.arange(n_clusters)
    below = np.cumsum(counts, axis=1) - counts  # the rows before each edge
    total = below.sum(axis=0)
    lead = np.subtract(*members.shares(every[:, None], below, total))
    stop = (lead - np.minimum.accumulate(lead, axis=1)).argmax(axis=1)
    start = np.where(np.arange(width) <= stop[:, None], lead, np.inf).argmin(axis=1)
    ends = np.array([-np.inf, *edges, np.inf])
    hits = below[every, stop] - below[every, start]
    found = _conditions(
        every,
        column=column,
        form=RANGE,
        low=ends[start],
        high=ends[stop],
        hits=hits,
        all_hits=total[stop] - total[start],
        mean=mean,
    )
    absent = _conditions(
        every, column=column, form=MISSING, hits=counts[:, -1], all_hits=counts[:, -1].sum()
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
    """For each column, one `CONDITION` per cluster."""
    backend = members.backend
    for column, kind in enumerate(table.kinds):
        values = backend.widen(backend.xp.ascontiguousarray(table.cells[:, column]))
        if kind in ("category", "boolean"):
            yield _categories(members, values, max(2, len(table.categories[column])), column)
        else:
            yield _ranges(members, values, kind, column)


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
        for at, number in enumerate(common):
            yield _ranges(members, dense[at], "number", number)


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
