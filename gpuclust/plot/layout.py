"""Laying a sample of the rows out in a plane."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from gpuclust.backends import is_device_array, select_backend
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.metric import apply_metric, fit_metric
from gpuclust.neighbors.queries import nearest_neighbors
from gpuclust.table import Table
from gpuclust.validation import as_labels, as_rows

MAX_POINTS = 40_000
"""Larger inputs are drawn as a sample of about this many rows."""

_WIDE_POINTS, _WIDE_COLUMNS = 10_000, 16  # wider rows cost more to search, so fewer are drawn
_UNLIKE_COLUMNS = 100  # up to here, columns may be in unlike units
_NEIGHBORS = 10
_LOSS = 0.03  # of the neighbours in a row's own cluster: a plane that loses more hides clusters
_ARRANGED = 200  # up to this many clusters, those that touch are moved side by side


class Sample(NamedTuple):
    """Some rows on the host, in random order, so that no cluster covers another."""

    all_labels: np.ndarray
    rows: np.ndarray
    data: Any  # a `Table`, or a CSR matrix

    @property
    def labels(self) -> np.ndarray:
        return self.all_labels[self.rows]


class View(NamedTuple):
    """A sample in a plane."""

    sample: Sample
    x: np.ndarray
    y: np.ndarray
    names: Sequence[Any] | None  # of the axes; None where they have no scale


def draw_sample(X: Any, labels: Any) -> Sample:
    """An even sample, but that small clusters are kept whole."""
    backend, cpu = select_backend("cuda" if is_device_array(X) else "cpu"), select_backend("cpu")
    data = as_rows(backend, X, metric="mixed")
    labels, rng = as_labels(cpu, labels, data.shape[0]), np.random.default_rng(0)
    _, cluster, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    size = _WIDE_POINTS if data.shape[1] > _WIDE_COLUMNS else MAX_POINTS
    share = np.maximum(size / len(labels), size / 10 / len(sizes) / sizes)
    rows = rng.permutation(np.flatnonzero(rng.random(len(labels)) < share[cluster]))
    data = select_rows(backend, data, backend.to_device(rows.astype(np.int32)))
    if isinstance(data, Table):
        return Sample(labels, rows, replace(data, cells=backend.to_host(data.cells)))
    return Sample(labels, rows, backend.to_host(data))


def _principal_plane(points: Any) -> np.ndarray:
    if scipy.sparse.issparse(points) and min(points.shape) <= 2:
        points = points.toarray()
    spread = (points.max(axis=0) - points.min(axis=0)).max()
    if spread == 0:
        return np.zeros((points.shape[0], 2))
    solver = "arpack" if scipy.sparse.issparse(points) else "randomized"
    points = points.astype(np.float64) / spread  # the squares stay in range
    plane = PCA(min(2, *points.shape), svd_solver=solver, random_state=0).fit_transform(points)
    return np.pad(plane, [(0, 0), (0, 2 - plane.shape[1])]) * spread


def _spaces(data: Any) -> dict[str, Any]:
    """Coordinates in which the clusters may have been found, by a word for each."""
    if not isinstance(data, Table):
        return {"": data, " (unit rows)": normalize(data / max(abs(data).max(), 1e-300))}
    is_plain = set(data.kinds) <= {"number", "boolean"} and not np.isnan(data.cells).any()
    spaces = {"": data.cells} if is_plain else {}
    if not is_plain or data.shape[1] <= _UNLIKE_COLUMNS:
        cpu = select_backend("cpu")
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fitted = fit_metric(cpu, data, "mixed")
        spaces[" (standardised)"] = apply_metric(cpu, fitted, data) * fitted.unit
    return spaces


def _votes(points: Any, cluster: np.ndarray) -> scipy.sparse.csr_matrix:
    """(rows, clusters): where each row's nearest others are, as shares."""
    n, sizes = len(cluster), np.bincount(cluster)
    nearest = nearest_neighbors(points, min(_NEIGHBORS, n - 1), device="cpu")[1]
    counted = np.clip(sizes[cluster] - 1, 1, nearest.shape[1])  # no more than its cluster can fill
    row, place = np.nonzero(np.arange(nearest.shape[1]) < counted[:, None])
    entries = 1 / counted[row], (row, cluster[nearest[row, place]])
    return scipy.sparse.csr_matrix(entries, (n, len(sizes)))


def _agreement(votes: scipy.sparse.csr_matrix, cluster: np.ndarray) -> float:
    """The share of neighbours in a row's own cluster, with each cluster counted alike."""
    own = np.asarray(votes[np.arange(len(cluster)), cluster]).ravel()
    return float((np.bincount(cluster, own) / np.bincount(cluster)).mean())


def _in_strips(points: np.ndarray) -> np.ndarray:
    """An order that goes up one strip after another."""
    strip = points[:, 0].argsort().argsort() // np.ceil(np.sqrt(len(points)))
    return np.lexsort((points[:, 1], strip))


def _anchors(centres: np.ndarray, contact: scipy.sparse.csr_matrix) -> np.ndarray:
    """A place for each cluster, at least 1 from all others, and near those that it touches."""
    turns = np.arange(len(centres)) + 0.5
    angles = turns * np.pi * (3 - np.sqrt(5))  # as in a sunflower
    slots = 0.65 * np.sqrt(turns)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    slot_of = _in_strips(slots)[_in_strips(centres).argsort()]
    if len(centres) <= _ARRANGED:
        touch = (contact + contact.T).toarray()
        np.fill_diagonal(touch, 0)
        if touch.any():
            options = {"rng": np.random.default_rng(0)}
            found = scipy.optimize.quadratic_assignment(touch, cdist(slots, slots), options=options)
            slot_of = found.col_ind
    return slots[slot_of]


def _by_neighbors(
    plane: np.ndarray, cluster: np.ndarray, votes: scipy.sparse.csr_matrix
) -> np.ndarray:
    """Each row near the mean place of its neighbours' clusters. Its own label does not draw it."""
    n, sizes = len(cluster), np.bincount(cluster)
    means = scipy.sparse.csr_matrix((1 / sizes[cluster], (cluster, np.arange(n))))
    centres = means @ plane
    offsets = (plane - centres[cluster]) / max(np.abs(plane).max(), 1e-300)
    offsets /= np.sqrt(means @ offsets**2).clip(1e-12)[cluster]
    length = np.hypot(*offsets.T).clip(1e-12)[:, None]
    radius = 0.4 * np.maximum(sizes / sizes.max(), 0.02) ** 0.25
    offsets *= radius[cluster, None] * np.tanh(length / 2.5) / length
    pull = normalize(votes.power(2), "l1")  # one odd neighbour hardly moves a row
    return pull @ _anchors(centres, means @ votes) + offsets


def _wide_view(sample: Sample) -> View:
    """The principal plane if it keeps the clusters as far apart as they are; else a layout."""
    spaces, kept = _spaces(sample.data), sample.labels >= 0
    cluster = np.unique(sample.labels, return_inverse=True)[1]
    word = next(iter(spaces))
    plane = _principal_plane(spaces[word])
    if len(np.unique(cluster[kept])) > 1:
        real = np.unique(cluster[kept], return_inverse=True)[1]

        def apart(points: Any) -> float:
            return _agreement(_votes(points[kept], real), real)

        shown = apart(plane)
        truth = (
            {name: apart(points) for name, points in spaces.items()} if shown < 1 - _LOSS else {}
        )
        if truth and shown < max(truth.values()) - _LOSS:
            best = max(truth, key=truth.__getitem__)
            plane, word = plane if best == word else _principal_plane(spaces[best]), best
            if apart(plane) < truth[word] - _LOSS:
                x, y = _by_neighbors(plane, cluster, _votes(spaces[word], cluster)).T
                return View(sample, x, y, None)
    return View(sample, plane[:, 0], plane[:, 1], [f"principal component {i}{word}" for i in "12"])


def lay_out(X: Any, labels: Any) -> View:
    """One or two columns of numbers as they are, and any other rows so that clusters show."""
    sample = draw_sample(X, labels)
    data, width = sample.data, sample.data.shape[1]
    is_table = isinstance(data, Table)
    if width > 2 or (is_table and (set(data.kinds) != {"number"} or np.isnan(data.cells).any())):
        with select_backend("cpu").session():
            return _wide_view(sample)
    points = data.cells if is_table else data.toarray()
    names = (is_table and data.names) or ["column 0", "column 1"]
    if width == 1:
        return View(sample, points[:, 0], sample.labels, [names[0], "cluster"])
    return View(sample, points[:, 0], points[:, 1], names)
