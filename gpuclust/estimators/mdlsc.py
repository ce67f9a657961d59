"""Spectral clustering under the correlation-weighted distance."""

from typing import Any, Self

import numpy as np

from gpuclust.estimators.spectral import SpectralClustering
from gpuclust.graph.adaptive import Adaptive


class MDLSC(SpectralClustering):
    """Spectral clustering under ``d^2 = (x - y)' R (x - y)`` on standardised columns.

    R is the correlation matrix. The method is from "Spectral Clustering Approach with K-Nearest
    Neighbor and Weighted Mahalanobis Distance for Data Mining"; `as_published` sets it as that
    paper does.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        The number of clusters, or "auto" to choose it.
    metric : str, default="weighted_mahalanobis"
        "plain_weighted_mahalanobis" leaves wild cells in the moments. Any other metric of
        `SpectralClustering` works too.
    resolution, noise, min_cluster_size, assign_labels, n_init
        The cut, as in `SpectralClustering`.
    affinity, n_neighbors, weights, symmetrize, radius, gamma, search
        The graph, as there. In the "adaptive" graph, an edge that only one end lists weighs less.
    laplacian, n_components, eigen_solver, eigen_tol
        The eigenproblem, as there.
    device, random_state, n_jobs, verbose
        As there.

    Attributes
    ----------
    correlation_ : ndarray of shape (n_features, n_features)
        The matrix R. The other attributes are those of `SpectralClustering`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from gpuclust import MDLSC, metrics
    >>> X, y = load_wine(return_X_y=True)
    >>> metrics.accuracy(y, MDLSC(3).fit_predict(X)) > 0.9
    True
    """

    # Its map squashes shapes towards one another, so edges that only one end lists cross more gaps.
    _adaptive = Adaptive(one_way=0.15)

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        resolution: float = 1.0,
        noise: str = "assign",
        metric: str = "weighted_mahalanobis",
        affinity: str = "adaptive",
        n_neighbors: int = 15,
        weights: str = "unit",
        symmetrize: str = "average",
        radius: float | None = None,
        gamma: float | None = None,
        laplacian: str = "symmetric",
        n_components: int | None = None,
        eigen_solver: str = "auto",
        eigen_tol: float | str = "auto",
        assign_labels: str = "refined",
        n_init: int = 10,
        min_cluster_size: int | None = None,
        search: str = "auto",
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self._keep(locals())

    @classmethod
    def as_published(cls, n_clusters: int | str = "auto", **parameters: Any) -> Self:
        """The paper's Algorithm 1: 3 neighbours, distances as weights, (W + W') / 2, k-means.

        ``symmetrize="mutual"`` gives the graph of the paper's prose.

        Parameters
        ----------
        n_clusters : int or "auto", default="auto"
        **parameters
            Arguments of the constructor, which override the paper's settings.
        """
        published: dict[str, Any] = {
            "metric": "plain_weighted_mahalanobis",
            "affinity": "nearest_neighbors",
            "n_neighbors": 3,
            "weights": "distance",
            "symmetrize": "average",
            "assign_labels": "kmeans",
            "min_cluster_size": 1,
            "search": "exact",
        }
        return cls(n_clusters, **published | parameters)

    @property
    def correlation_(self) -> np.ndarray:
        """R, as a NumPy array. A constant column's row and column are zero."""
        metric = self.get_fit().model.vertices.metric
        if metric is None or metric.correlation is None:
            raise AttributeError("correlation_ exists only under the Mahalanobis metrics.")
        return metric.correlation
