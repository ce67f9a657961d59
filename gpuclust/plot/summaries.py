"""What each cluster is like, and how the clusters divide."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from gpuclust.conditions import show_value
from gpuclust.description import Trait, describe, percent
from gpuclust.parameters import check_integer
from gpuclust.plot.common import axes, colours, host, literal, result
from gpuclust.plot.layout import Sample, draw_sample
from gpuclust.table import Table, column_names

_BAR, _SPACING = 0.06, 0.15  # a bar's half width; the share of the height left between bars
_NAMED = 0.025  # the least share of the rows whose bar is labelled
_RIBBONS = 2000  # between two levels; thinner ones than these could not be seen


def _profile(sample: Sample, column: int, trait: Trait) -> tuple[str, np.ndarray, str | None]:
    """The title and the sampled values of a trait's column, and their kind; None if yes or no."""
    data = sample.data
    name = f"column {trait.column}" if isinstance(trait.column, int) else literal(trait.column)
    if not isinstance(data, Table):
        return name, data[:, column].toarray().ravel(), "number"
    values = data.cells[:, column].astype(np.float64)
    if trait.category is not None:
        code = (data.categories[column] or ("False", "True")).index(trait.category)
        return f"{name} = {literal(trait.category)}", values == code, None
    if trait.mean is None:
        return f"{name} is missing", np.isnan(values), None
    return name, values, data.kinds[column]


def _lead(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Per row, the weight of the rows below it less that above it, as a share; NaN if missing."""
    known, lead = ~np.isnan(values), np.full(len(values), np.nan)
    rank = np.unique(values[known], return_inverse=True)[1]
    shares = np.bincount(rank, weights[known]) / weights[known].sum()
    lead[known] = (2 * np.cumsum(shares) - shares - 1)[rank]
    return lead


def profiles(
    X: Any,
    labels: Any,
    ax: Axes | None = None,
    *,
    max_clusters: int = 12,
    max_columns: int = 20,
    feature_names: Sequence[Any] | None = None,
) -> Axes:
    """Draw the largest clusters against the columns that set them apart.

    A cell gives the cluster's mean, or its share of a category. It is red where the cluster's
    values rank above those of all rows, and blue where they rank below.

    Parameters
    ----------
    X, labels, feature_names
        As in `gpuclust.describe`. Large input is sampled, as by `clusters`.
    ax : Axes, optional
        By default, those of a new figure.
    max_clusters, max_columns : int
        The most clusters and columns to draw. Noise is drawn besides.

    Examples
    --------
    >>> ax = profiles({"age": [21, 24, 22, 58, 63, 60]}, [0, 0, 0, 1, 1, 1])
    >>> [text.get_text() for text in ax.texts]
    ['22.3', '60.3']
    """
    check_integer("max_clusters", max_clusters)
    check_integer("max_columns", max_columns)
    found = describe(X, labels, max_columns=max_columns, feature_names=feature_names).clusters
    real = sorted((c for c in found if c.label >= 0), key=lambda cluster: -cluster.size)
    shown = sorted(real[:max_clusters]) + found[len(real) :]
    sample = draw_sample(X, labels)
    names = column_names(X) if feature_names is None else feature_names
    place = {
        name: at for at, name in enumerate(range(sample.data.shape[1]) if names is None else names)
    }
    # Each cluster's best trait comes before any cluster's second.
    ranked = sorted((turn, at) for at, c in enumerate(shown) for turn in range(len(c.traits)))
    lines: dict[str, tuple[int, np.ndarray, Any]] = {}
    for turn, at in ranked:
        trait = shown[at].traits[turn]
        if len(lines) < max_columns:
            title, values, kind = _profile(sample, place[trait.column], trait)
            lines.setdefault(title, (at, values.astype(np.float64), kind))
    if not lines:
        raise ValueError("No single column tells a cluster from the other rows: see describe.")

    sizes, drawn = {c.label: c.size for c in found}, sample.labels
    _, cluster_of, counts = np.unique(drawn, return_inverse=True, return_counts=True)
    weights = np.array([sizes[label] for label in drawn.tolist()]) / counts[cluster_of]
    titles = sorted(lines, key=lambda title: lines[title][0])
    ax = axes(ax, (max(6.4, 3.5 + 0.85 * len(shown)), max(3.0, 1.6 + 0.3 * len(lines))))
    shades = np.full((len(lines), len(shown)), np.nan)
    for down, title in enumerate(titles):
        _, values, kind = lines[title]
        lead = _lead(values, weights)
        for across, cluster in enumerate(shown):
            own = (drawn == cluster.label) & ~np.isnan(values)
            if own.any():
                shades[down, across], mean = (
                    lead[own].mean(),
                    float((values[own] / own.sum()).sum()),
                )
                text = (
                    percent(float(values[own].mean()))
                    if kind is None
                    else show_value(mean, kind, 3)
                )
                ink = "white" if abs(shades[down, across]) > 0.6 else "black"
                ax.text(across, down, text, ha="center", va="center", fontsize=8, color=ink)
    image = ax.imshow(shades, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    bar = ax.figure.colorbar(image, ax=ax, ticks=[-1, 0, 1], label="rank among all rows")
    bar.set_ticklabels(["lowest", "usual", "highest"])
    heads = [f"{'noise' if c.label < 0 else c.label}\n{c.size:,}" for c in shown]
    ax.set_xticks(range(len(shown)), heads)
    ax.set_yticks(range(len(titles)), titles)
    which = f" of the {max_clusters} largest of {len(real):,} clusters" * (len(real) > max_clusters)
    ax.set(xlabel="cluster, and its rows", title=f"Means and shares{which}")
    return ax


def _flows(left: np.ndarray, right: np.ndarray) -> scipy.sparse.coo_matrix:
    """The share of the rows in each pair of bars."""
    return scipy.sparse.csr_matrix((np.full(len(left), 1 / len(left)), (left, right))).tocoo()


def _tops(shares: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where bars begin when they are stacked by rising key, within a height of about 1."""
    order, tops = np.argsort(keys, kind="stable"), np.empty(len(shares))
    gap = _SPACING / np.count_nonzero(shares)
    steps = np.where(shares > 0, shares + gap, 0)[order]
    tops[order] = np.cumsum(steps) - steps + gap / 2
    return tops


def _ribbon_ends(bar: np.ndarray, other: np.ndarray, shares: np.ndarray, tops: np.ndarray) -> Any:
    """Where each ribbon meets its bar, in the order of the heights of their ``other`` ends."""
    order, ends = np.lexsort((other, bar)), np.empty(len(bar))
    before = np.cumsum(shares[order]) - shares[order]
    ends[order] = tops[bar[order]] + before - before[np.searchsorted(bar[order], bar[order])]
    return ends


def _draw_ribbons(ax: Axes, at: int, flows: Any, left: np.ndarray, right: np.ndarray) -> None:
    starts = _ribbon_ends(flows.row, right[flows.col], flows.data, left)
    stops = _ribbon_ends(flows.col, left[flows.row], flows.data, right)
    thick, t = np.argsort(-flows.data, kind="stable")[:_RIBBONS], np.linspace(0, 1, 20)
    upper = starts[thick, None] + (stops - starts)[thick, None] * t * t * (3 - 2 * t)
    x = at + _BAR + (1 - 2 * _BAR) * np.concatenate([t, t[::-1]])
    y = np.hstack([upper, upper[:, ::-1] + flows.data[thick, None]])
    bands = list(np.stack(np.broadcast_arrays(x, y), axis=2))
    ax.add_collection(PolyCollection(bands, fc=colours(flows.col[thick] - 1), alpha=0.35, lw=0))


def levels(model: Any, ax: Axes | None = None, *, counts: Sequence[int] | None = None) -> Axes:
    """Draw how the clusters divide from level to level, with a bar for each and ribbons of rows.

    Parameters
    ----------
    model : any fitted estimator
    ax : Axes, optional
        By default, those of a new figure.
    counts : sequence of int, optional
        The numbers of clusters, each passed to ``labels_for``. By default, ``model.levels_``.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from gpuclust import MChameleon
    >>> model = MChameleon(4).fit(make_blobs(300, centers=4, random_state=0)[0])
    >>> [tick.get_text() for tick in levels(model, counts=[2, 4]).get_xticklabels()]
    ['2', '4 (chosen)']
    """
    offered = result(model, "levels_", "gpuclust estimator")
    counts = sorted(set(offered if counts is None else counts))
    if not counts:
        raise ValueError("counts must hold at least one number of clusters.")
    # Bar 0 is the noise.
    bars = [
        host(model.labels_ if c == model.n_clusters_ else model.labels_for(c)) + 1 for c in counts
    ]
    shares = [np.bincount(level) / len(level) for level in bars]
    ax = axes(ax, (max(6.4, 1.6 * len(counts)), 5.5))
    tops = [_tops(shares[0], np.append(np.inf, np.arange(len(shares[0]) - 1)))]
    for at, (left, right) in enumerate(pairwise(bars)):
        flows = _flows(left, right)
        middles = np.asarray(flows.T @ (tops[at] + shares[at] / 2)) / shares[at + 1].clip(1e-300)
        tops.append(_tops(shares[at + 1], np.append(np.inf, middles[1:].round(9))))
        _draw_ribbons(ax, at, flows, tops[at], tops[at + 1])
    for at, (share, top) in enumerate(zip(shares, tops, strict=True)):
        filled = np.flatnonzero(share)
        spans = zip(top[filled], (top + share)[filled], strict=True)
        boxes = [[(at - _BAR, a), (at + _BAR, a), (at + _BAR, b), (at - _BAR, b)] for a, b in spans]
        ax.add_collection(PolyCollection(boxes, fc=colours(filled - 1), lw=0))
        for bar in np.flatnonzero(share >= _NAMED):
            text = f"{bar - 1 if bar else 'noise'}: {round(share[bar] * len(bars[0])):,}"
            ax.text(at + 1.4 * _BAR, top[bar] + share[bar] / 2, text, va="center", fontsize=8)
    ticks = [f"{count:,}" + " (chosen)" * (count == model.n_clusters_) for count in counts]
    ax.set_xticks(range(len(counts)), ticks)
    ax.set(xlim=(-0.2, len(counts) - 0.5), ylim=(1 + _SPACING, 0), yticks=[], xlabel="clusters")
    ax.set_title("How the clusters divide (cluster: rows)")
    ax.spines[["left", "top", "right"]].set_visible(False)
    return ax
