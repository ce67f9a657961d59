"""The figures by which each method chose its clusters."""

from typing import Any

import numpy as np
import scipy.cluster.hierarchy
import scipy.sparse
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from gpuclust.parameters import check_integer
from gpuclust.plot.common import GREY, MARK, SPECTRAL, axes, colours, host, result


def spectrum(model: Any, ax: Axes | None = None) -> Axes:
    """Draw a spectral model's eigenvalues, and the gap after the last cluster's.

    Parameters
    ----------
    model : SpectralClustering, MDLSC or NCNNSC
        Fitted.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import SpectralClustering
    >>> model = SpectralClustering(2).fit(make_moons(300, random_state=0)[0])
    >>> spectrum(model).get_title()
    'Spectrum: 2 clusters'
    """
    values = result(model, "eigenvalues_", SPECTRAL)
    count, ax = model.n_clusters_, axes(ax)
    if len(values) <= count:
        values = model.eigenvalues_for(count + 5)
    ranks = np.arange(1, len(values) + 1)
    ax.plot(ranks[:count], values[:count], "o", label="one per cluster")
    if len(values) > count:
        ax.plot(ranks[count:], values[count:], "o", color=GREY, label="beyond")
        low, high = values[count - 1 : count + 1]
        ax.axhspan(low, high, color=MARK, alpha=0.15, lw=0, label=f"gap: {low:.2g} to {high:.2g}")
    ax.axvline(count + 0.5, color=MARK, linestyle="--", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="rank", ylabel="eigenvalue of the Laplacian")
    ax.set_title(f"Spectrum: {count} cluster{'s' * (count != 1)}")
    ax.legend(loc="center left", fontsize="small")
    return ax


def _node_totals(model: Any, linkage: np.ndarray) -> tuple[list[int], list[int]]:
    """Per node of the tree: its rows, and its cluster, or -1 where it spans several."""
    leaves, labels = host(model.subcluster_labels_), host(model.labels_)
    votes = scipy.sparse.csr_matrix((np.ones(len(leaves)), (leaves, labels)))
    sizes, cluster = np.bincount(leaves).tolist(), np.ravel(votes.argmax(axis=1)).tolist()
    for a, b in linkage[:, :2].astype(int).tolist():
        sizes.append(sizes[a] + sizes[b])
        cluster.append(cluster[a] if cluster[a] == cluster[b] else -1)
    return sizes, cluster


def dendrogram(model: Any, ax: Axes | None = None, *, max_leaves: int = 30) -> Axes:
    """Draw the top ``max_leaves`` branches of a merge tree, in the colours of `clusters`.

    Parameters
    ----------
    model : MChameleon or Chameleon
        Fitted.
    ax : Axes, optional
        By default, those of a new figure.
    max_leaves : int, default=30

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import MChameleon
    >>> model = MChameleon(2).fit(make_moons(300, noise=0.05, random_state=0)[0])
    >>> len(dendrogram(model, max_leaves=10).get_xticks())
    10
    """
    check_integer("max_leaves", max_leaves, 2)
    linkage = result(model, "linkage_", "MChameleon or Chameleon")
    if not len(linkage):
        raise ValueError("The model has one sub-cluster, so there is no tree to draw.")
    (sizes, cluster), ax = _node_totals(model, linkage), axes(ax)
    scipy.cluster.hierarchy.dendrogram(
        linkage,
        max_leaves,
        "lastp",
        ax=ax,
        leaf_label_func=lambda node: f"{sizes[node]:,}",
        link_color_func=lambda node: to_hex(tuple(colours(cluster[node]))),
        leaf_rotation=90,
        leaf_font_size=8,
    )
    ax.set(xlabel="rows in each branch", ylabel="fall in similarity (natural log)")
    ax.set_title(f"Merge tree of {len(linkage) + 1:,} sub-clusters")
    return ax


def mc_modularity(model: Any, ax: Axes | None = None) -> Axes:
    """Draw an `MChameleon`'s MC modularity at each level of its tree, and the count that it took.

    Parameters
    ----------
    model : MChameleon
        Fitted.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import MChameleon
    >>> model = MChameleon.as_published().fit(make_moons(300, noise=0.05, random_state=0)[0])
    >>> mc_modularity(model).get_ylabel()
    'MC modularity'
    """
    scores, ax = result(model, "mc_modularity_", "MChameleon"), axes(ax)
    counts = sorted(scores)
    ax.semilogx(counts, [scores[count] for count in counts], ".-")
    ax.axvline(model.n_clusters_, color=MARK, linestyle="--", label=f"chosen: {model.n_clusters_}")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="clusters", ylabel="MC modularity", title="MC modularity by level of the tree")
    ax.legend()
    return ax


def noise_threshold(model: Any, ax: Axes | None = None) -> Axes:
    """Draw an `NCNNSC`'s histogram of reverse densities, core and noise apart, and the threshold.

    Parameters
    ----------
    model : NCNNSC
        Fitted.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import NCNNSC
    >>> model = NCNNSC(2).fit(make_moons(300, noise=0.05, random_state=0)[0])
    >>> noise_threshold(model).get_ylabel()
    'rows'
    """
    density = host(result(model, "reverse_density_", "NCNNSC"))
    noise, threshold, ax = host(model.noise_mask_), model.noise_threshold_, axes(ax)
    bins: Any = 60
    if density.min() > 0 and density.max() > 20 * density.min():  # one outlier hides the rest
        bins = np.geomspace(density.min(), density.max(), bins + 1)
        ax.set_xscale("log")
    names = [f"core: {(~noise).sum():,}", f"noise: {noise.sum():,}"]
    parts = [density[~noise], density[noise]]
    ax.hist(parts, bins, stacked=True, log=True, color=["C0", GREY], label=names)
    ax.axvline(threshold, color=MARK, linestyle="--", label=f"threshold: {threshold:.3g}")
    ax.set(xlabel="reverse density (mean distance to natural neighbours)", ylabel="rows")
    ax.set_title(f"Noise cutting, Sup = {model.sup_}")
    ax.legend()
    return ax
