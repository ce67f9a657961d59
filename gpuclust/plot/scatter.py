"""The rows as dots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpuclust.plot.common import SPECTRAL, axes, colours, host, literal, result
from gpuclust.plot.layout import View, lay_out

_LEGEND_ENTRIES = 12
_NUMBERED = 100  # clusters; with more, their numbers would cover them
_PANELS, _PANELS_ACROSS = 6, 3


def _scatter(ax: Axes, view: View, **style: Any) -> Any:
    size = np.clip(12_000 / len(view.sample.rows), 1.0, 25.0)
    if view.names is None:
        ax.set(xticks=[], yticks=[], xlabel="each row lies by its nearest neighbours' clusters")
    else:
        ax.set(xlabel=literal(view.names[0]), ylabel=literal(view.names[1]))
    return ax.scatter(view.x, view.y, s=size, linewidths=0, rasterized=True, **style)


def clusters(X: Any, labels: Any, ax: Axes | None = None) -> Axes:
    """Draw the rows, coloured by cluster, with noise in grey.

    More than two columns are projected on their first two principal components. If that would
    hide clusters, each cluster gets a place, and each row lies by the places of its nearest
    neighbours. Of many rows a sample is drawn, in which small clusters are kept; the title says so.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
        On the host or on a GPU. It may hold categories, dates and missing cells.
    labels : integer array of shape (n_samples,)
        Negative for noise.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> clusters([[0, 0], [0, 1], [5, 5], [9, 0]], [0, 0, 1, -1]).get_title()
    '2 clusters, 4 rows'
    """
    view, ax = lay_out(X, labels), axes(ax)
    labels, rows = view.sample.all_labels, view.sample.rows
    _scatter(ax, view, c=colours(labels[rows]))
    found, sizes = np.unique(labels, return_counts=True)
    count = int((found >= 0).sum())
    drawn = f" ({len(rows):,} drawn)" if len(rows) < len(labels) else ""
    ax.set_title(f"{count:,} cluster{'s' * (count != 1)}, {len(labels):,} rows{drawn}")
    if len(found) <= _LEGEND_ENTRIES:
        ax.legend(
            [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours(found)],
            [f"{'noise' if c < 0 else c}: {size:,}" for c, size in zip(found, sizes, strict=True)],
            title="cluster: rows",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
        )
    elif count <= _NUMBERED:
        for label in np.unique(labels[rows][labels[rows] >= 0]):
            x, y = (float(np.median(side[labels[rows] == label])) for side in (view.x, view.y))
            ax.text(x, y, str(label), ha="center", va="center", fontsize=7)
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
    embedding = result(model, "embedding_", SPECTRAL)
    width = embedding.shape[1]
    chosen = list(range(min(width, _PANELS)) if columns is None else columns)
    if not chosen or not set(chosen) <= set(range(width)):
        raise ValueError(f"columns must be some of 0 to {width - 1}; got {chosen}.")
    view = lay_out(X, model.labels_)
    across = min(len(chosen), _PANELS_ACROSS)
    down = -(-len(chosen) // across)
    figure = pyplot.figure(figsize=(4.2 * across, 3.3 * down), layout="constrained")
    for place, column in enumerate(chosen, 1):
        ax, values = (
            figure.add_subplot(down, across, place),
            host(embedding[:, column])[view.sample.rows],
        )
        reach = float(np.abs(values).max()) or 1.0
        figure.colorbar(_scatter(ax, view, c=values, cmap="coolwarm", vmin=-reach, vmax=reach))
        ax.set_title(f"Eigenvector {column}: eigenvalue {model.eigenvalues_[column]:.2g}")
    return np.array([ax for ax in figure.axes if ax.get_title()])
