"""Pictures of clusters and of how they were chosen. Needs the extra ``plot``."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.cluster.hierarchy
import scipy.sparse
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends import is_device_array, select_backend
from gpuclust.neighbors.distinct import select_rows
from gpuclust.validation import as_rows, check_integer

try:
    from matplotlib import colormaps, pyplot
    from matplotlib.axes import Axes
    from matplotlib.colors import to_hex
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter
except ImportError as error:
    raise ImportError("gpuclust.plot needs matplotlib. Run: pip install matplotlib") from error

__all__ = ["clusters", "dendrogram", "eigenvectors", "mc_modularity", "noise_threshold", "spectrum"]

MAX_POINTS = 40_000
"""Larger inputs are drawn as a sample of about this many rows."""

_GREY = (0.7, 0.7, 0.7, 1.0)
_MARK = "#d62728"
_LEGEND_ENTRIES = 12
_PANELS, _PANELS_ACROSS = 6, 3
# Strong shades first, and without the map's own grey, which is kept for noise.
_PALETTE = np.array(
    [colormaps["tab20"](i) for first in (0, 1) for i in range(first, 20, 2) if i // 2 != 7]
)


class _View(NamedTuple):
    """Some rows, laid out in a plane."""

    rows: np.ndarray
    x: np.ndarray
    y: np.ndarray
    names: Sequence[str]


def _host(array: Any) -> np.ndarray:
    if not is_device_array(array):
        return np.asarray(array)
    cuda = select_backend("cuda")
    return cuda.to_host(cuda.to_device(array))


def _result(model: Any, name: str, owners: str) -> Any:
    if not hasattr(type(model), name):
        raise TypeError(f"This plot needs a fitted {owners}; got {type(model).__name__}.")
    check_is_fitted(model)
    return getattr(model, name)


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _colours(labels: Any) -> np.ndarray:
    return np.where(np.less(labels, 0)[..., None], _GREY, _PALETTE[labels % len(_PALETTE)])


def _sample(labels: np.ndarray) -> np.ndarray:
    """Rows in random order, so that no cluster covers another. Small clusters are kept whole."""
    rng = np.random.default_rng(0)
    _, cluster, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    share = np.maximum(MAX_POINTS / len(labels), MAX_POINTS / 10 / len(sizes) / sizes)
    return rng.permutation(np.flatnonzero(rng.random(len(labels)) < share[cluster]))


def _principal_plane(points: Any) -> np.ndarray:
    spread = (points.max(axis=0) - points.min(axis=0)).max()
    if spread == 0:
        return np.zeros((points.shape[0], 2))
    solver = "arpack" if scipy.sparse.issparse(points) else "randomized"
    points = points.astype(np.float64) / spread  # the squares stay in range
    return PCA(2, svd_solver=solver, random_state=0).fit_transform(points) * spread


def _view(X: Any, labels: np.ndarray) -> _View:
    backend = select_backend("cuda" if is_device_array(X) else "cpu")
    table = as_rows(backend, X)
    n, width = table.shape
    if labels.shape != (n,):
        raise ValueError(f"X has {n} rows, and the labels have shape {labels.shape}.")
    rows = _sample(labels)
    points = backend.to_host(select_rows(backend, table, backend.to_device(rows.astype(np.int32))))
    if scipy.sparse.issparse(points) and min(points.shape) <= 2:
        points = points.toarray()
    if width > 2:
        x, y = _principal_plane(points).T
        return _View(rows, x, y, ["principal component 1", "principal component 2"])
    names = [str(name) for name in getattr(X, "columns", ("column 0", "column 1"))]
    if width == 1:
        return _View(rows, points[:, 0], labels[rows], [names[0], "cluster"])
    return _View(rows, points[:, 0], points[:, 1], names)


def _scatter(ax: Axes, view: _View, **style: Any) -> Any:
    size = np.clip(12_000 / len(view.rows), 1.0, 25.0)
    ax.set(xlabel=view.names[0], ylabel=view.names[1])
    return ax.scatter(view.x, view.y, s=size, linewidths=0, rasterized=True, **style)


def clusters(X: Any, labels: Any, ax: Axes | None = None) -> Axes:
    """Draw the rows, coloured by cluster, with noise in grey.

    More than two columns are projected on their first two principal components. Of more than
    `MAX_POINTS` rows a sample is drawn, in which small clusters are kept; the title says so.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
        On the host or on a GPU.
    labels : integer array of shape (n_samples,)
        Negative for noise.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> clusters([[0, 0], [0, 1], [5, 5], [9, 0]], [0, 0, 1, -1]).get_title()
    '2 clusters, 4 rows'
    """
    labels = _host(labels)
    if labels.dtype.kind not in "iu":
        raise ValueError(f"labels must be integers; got {labels.dtype}.")
    labels = np.maximum(labels.astype(np.int64), -1)
    view, ax = _view(X, labels), _axes(ax)
    _scatter(ax, view, c=_colours(labels[view.rows]))
    found, sizes = np.unique(labels, return_counts=True)
    count = int((found >= 0).sum())
    drawn = f" ({len(view.rows):,} drawn)" if len(view.rows) < len(labels) else ""
    ax.set_title(f"{count:,} cluster{'s' * (count != 1)}, {len(labels):,} rows{drawn}")
    if len(found) <= _LEGEND_ENTRIES:
        ax.legend(
            [Line2D([], [], marker="o", linestyle="", color=colour) for colour in _colours(found)],
            [f"{'noise' if c < 0 else c}: {size:,}" for c, size in zip(found, sizes, strict=True)],
            title="cluster: rows",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
        )
    return ax


def spectrum(model: Any, ax: Axes | None = None) -> Axes:
    """Draw a spectral model's eigenvalues, and the gap after the last cluster's.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import SpectralClustering
    >>> model = SpectralClustering(2).fit(make_moons(300, random_state=0)[0])
    >>> spectrum(model).get_title()
    'Spectrum: 2 clusters'
    """
    values = _result(model, "eigenvalues_", "SpectralClustering, MDLSC or NCNNSC")
    count, ax = model.n_clusters_, _axes(ax)
    if len(values) <= count:
        values = model.eigenvalues_for(count + 5)
    ranks = np.arange(1, len(values) + 1)
    ax.plot(ranks[:count], values[:count], "o", label="one per cluster")
    if len(values) > count:
        ax.plot(ranks[count:], values[count:], "o", color=_GREY, label="beyond")
        low, high = values[count - 1 : count + 1]
        ax.axhspan(low, high, color=_MARK, alpha=0.15, lw=0, label=f"gap: {low:.2g} to {high:.2g}")
    ax.axvline(count + 0.5, color=_MARK, linestyle="--", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="rank", ylabel="eigenvalue of the Laplacian")
    ax.set_title(f"Spectrum: {count} cluster{'s' * (count != 1)}")
    ax.legend(loc="center left", fontsize="small")
    return ax


def eigenvectors(model: Any, X: Any, columns: Sequence[int] | None = None) -> np.ndarray:
    """Colour the rows by columns of a spectral model's ``embedding_``, one panel each.

    Parameters
    ----------
    model : fitted SpectralClustering, MDLSC or NCNNSC
    X : array, frame or sparse matrix of shape (n_samples, n_features)
        The training rows, or any other coordinates for them. Laid out as by `clusters`.
    columns : sequence of int, optional
        By default, the first six.

    Returns
    -------
    ndarray of Axes, one per column

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import SpectralClustering
    >>> X, _ = make_moons(300, random_state=0)
    >>> len(eigenvectors(SpectralClustering(2).fit(X), X, columns=[0, 1]))
    2
    """
    embedding = _result(model, "embedding_", "SpectralClustering, MDLSC or NCNNSC")
    width = embedding.shape[1]
    chosen = list(range(min(width, _PANELS)) if columns is None else columns)
    if not chosen or not set(chosen) <= set(range(width)):
        raise ValueError(f"columns must be some of 0 to {width - 1}; got {chosen}.")
    view = _view(X, _host(model.labels_))
    across = min(len(chosen), _PANELS_ACROSS)
    down = -(-len(chosen) // across)
    figure = pyplot.figure(figsize=(4.2 * across, 3.3 * down), layout="constrained")
    for place, column in enumerate(chosen, 1):
        ax, values = figure.add_subplot(down, across, place), _host(embedding[:, column])[view.rows]
        reach = float(np.abs(values).max()) or 1.0
        figure.colorbar(_scatter(ax, view, c=values, cmap="coolwarm", vmin=-reach, vmax=reach))
        ax.set_title(f"Eigenvector {column}: eigenvalue {model.eigenvalues_[column]:.2g}")
    return np.array([ax for ax in figure.axes if ax.get_title()])


def _node_totals(model: Any, linkage: np.ndarray) -> tuple[list[int], list[int]]:
    """Per node of the tree: its rows, and its cluster, or -1 where it spans several."""
    leaves, labels = _host(model.subcluster_labels_), _host(model.labels_)
    votes = scipy.sparse.csr_matrix((np.ones(len(leaves)), (leaves, labels)))
    sizes, cluster = np.bincount(leaves).tolist(), np.ravel(votes.argmax(axis=1)).tolist()
    for a, b in linkage[:, :2].astype(int).tolist():
        sizes.append(sizes[a] + sizes[b])
        cluster.append(cluster[a] if cluster[a] == cluster[b] else -1)
    return sizes, cluster


def dendrogram(model: Any, ax: Axes | None = None, *, max_leaves: int = 30) -> Axes:
    """Draw the top ``max_leaves`` branches of a merge tree, in the colours of `clusters`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import MChameleon
    >>> model = MChameleon(2).fit(make_moons(300, noise=0.05, random_state=0)[0])
    >>> len(dendrogram(model, max_leaves=10).get_xticks())
    10
    """
    check_integer("max_leaves", max_leaves, 2)
    linkage = _result(model, "linkage_", "MChameleon or Chameleon")
    if not len(linkage):
        raise ValueError("The model has one sub-cluster, so there is no tree to draw.")
    (sizes, cluster), ax = _node_totals(model, linkage), _axes(ax)
    scipy.cluster.hierarchy.dendrogram(
        linkage,
        max_leaves,
        "lastp",
        ax=ax,
        leaf_label_func=lambda node: f"{sizes[node]:,}",
        link_color_func=lambda node: to_hex(tuple(_colours(cluster[node]))),
        leaf_rotation=90,
        leaf_font_size=8,
    )
    ax.set(xlabel="rows in each branch", ylabel="fall in similarity (natural log)")
    ax.set_title(f"Merge tree of {len(linkage) + 1:,} sub-clusters")
    return ax


def mc_modularity(model: Any, ax: Axes | None = None) -> Axes:
    """Draw an `MChameleon`'s MC modularity at each level of its tree, and the count that it took.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import MChameleon
    >>> model = MChameleon.as_published().fit(make_moons(300, noise=0.05, random_state=0)[0])
    >>> mc_modularity(model).get_ylabel()
    'MC modularity'
    """
    scores, ax = _result(model, "mc_modularity_", "MChameleon"), _axes(ax)
    counts = sorted(scores)
    ax.semilogx(counts, [scores[count] for count in counts], ".-")
    ax.axvline(model.n_clusters_, color=_MARK, linestyle="--", label=f"chosen: {model.n_clusters_}")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="clusters", ylabel="MC modularity", title="MC modularity by level of the tree")
    ax.legend()
    return ax


def noise_threshold(model: Any, ax: Axes | None = None) -> Axes:
    """Draw an `NCNNSC`'s histogram of reverse densities, core and noise apart, and the threshold.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import NCNNSC
    >>> model = NCNNSC(2).fit(make_moons(300, noise=0.05, random_state=0)[0])
    >>> noise_threshold(model).get_ylabel()
    'rows'
    """
    density = _host(_result(model, "reverse_density_", "NCNNSC"))
    noise, threshold, ax = _host(model.noise_mask_), model.noise_threshold_, _axes(ax)
    bins: Any = 60
    if density.min() > 0 and density.max() > 20 * density.min():  # one outlier hides the rest
        bins = np.geomspace(density.min(), density.max(), bins + 1)
        ax.set_xscale("log")
    names = [f"core: {(~noise).sum():,}", f"noise: {noise.sum():,}"]
    parts = [density[~noise], density[noise]]
    ax.hist(parts, bins, stacked=True, log=True, color=["C0", _GREY], label=names)
    ax.axvline(threshold, color=_MARK, linestyle="--", label=f"threshold: {threshold:.3g}")
    ax.set(xlabel="reverse density (mean distance to natural neighbours)", ylabel="rows")
    ax.set_title(f"Noise cutting, Sup = {model.sup_}")
    ax.legend()
    return ax
