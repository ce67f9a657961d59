"""Spectral clustering after noise cutting, on natural neighbours."""

from typing import Any, Self

import numpy as np

from gpuclust import progress
from gpuclust.backends import masks
from gpuclust.backends.base import Array
from gpuclust.estimators.spectral_base import SpectralCutter
from gpuclust.graph.adaptive import Adaptive, adaptive_weights
from gpuclust.graph.affinity import gaussian_gamma, neighbor_graph
from gpuclust.graph.edges import weighted_graph
from gpuclust.graph.labels import group_totals
from gpuclust.graph.noise_cutting import NOISE_RULES, core_natural, find_noise, spread_graph
from gpuclust.graph.scales import intrinsic_dimension
from gpuclust.neighbors.natural import natural_width, read_natural
from gpuclust.neighbors.vertices import Vertices
from gpuclust.parameters import check_choice, check_integer, check_real
from gpuclust.partition.cut import Choice, choose
from gpuclust.partition.dendrogram import divide
from gpuclust.records import Cut, Lists, Model, NoiseCutting, Prepared

_SHAPE = Adaptive()
_COUNT_NEIGHBORS = 15


class NCNNSC(SpectralCutter):
    """Cuts noise by its natural neighbours, then clusters the core spectrally.

    The method is from "Noises Cutting and Natural Neighbors Spectral Clustering Based on
    Coupling P System"; `as_published` sets it as that paper does.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        The number of clusters, or "auto" to choose it.
    resolution : float, default=1.0
        Under "auto", higher gives more clusters and lower gives fewer.
    noise : {"assign", "label"}, default="assign"
        Give a noise row the label of the nearest core row, or -1.
    alpha : float, default=1.0
        Noise has a reverse density over ``mean + alpha * std``.
    noise_rule : {"local", "global"}, default="local"
        "global" is that test alone. "local" clips the densities at their 99th percentile first,
        and spares rows that are no sparser than their own neighbours.
    max_sup : int or None, default=32
        A cap on Sup, which grows with the dimension.
    n_neighbors : int, default=15
        The graph has this many neighbours per row, or the core's Sup if that is more. The adaptive
        graph follows Sup only up to 15.
    affinity : {"adaptive", "gaussian"}, default="adaptive"
        The default graph, or Gaussian weights on the union of the neighbour lists.
    gamma : float, optional
        Gaussian weights are ``exp(-gamma d^2)``. By default ``1 / (2 s^2)``, where ``s`` is the
        mean distance to the last neighbour.
    min_cluster_size, assign_labels, n_init
        The cut, as in `SpectralClustering`.
    laplacian, n_components, eigen_solver, eigen_tol
        The eigenproblem, as there.
    metric, search, device, random_state, n_jobs, verbose
        As there.

    Attributes
    ----------
    sup_ : int
        How many natural neighbours each row has.
    reverse_density_ : array of shape (n_samples,)
        Each row's mean distance to them.
    noise_threshold_ : float
    noise_mask_ : bool array of shape (n_samples,)
        The rows that were cut. The other attributes are those of `SpectralClustering`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import NCNNSC
    >>> X = np.vstack([make_moons(1000, noise=0.05, random_state=0)[0], [[9, 9]]])
    >>> model = NCNNSC(2, noise="label").fit(X)
    >>> model.n_clusters_, int(model.labels_[-1])
    (2, -1)
    """

    noise: str
    alpha: float
    noise_rule: str
    max_sup: int | None
    affinity: str
    gamma: float | None

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        resolution: float = 1.0,
        noise: str = "assign",
        alpha: float = 1.0,
        noise_rule: str = "local",
        max_sup: int | None = 32,
        metric: str = "euclidean",
        n_neighbors: int = 15,
        affinity: str = "adaptive",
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
        """The paper's method: one global threshold, noise left out, a Gaussian Sup-NN graph.

        Parameters
        ----------
        n_clusters : int or "auto", default="auto"
        **parameters
            Arguments of the constructor, which override the paper's settings.
        """
        published: dict[str, Any] = {
            "noise": "label",
            "noise_rule": "global",
            "max_sup": None,
            "n_neighbors": 1,
            "affinity": "gaussian",
            "assign_labels": "kmeans",
            "min_cluster_size": 1,
            "search": "exact",
        }
        return cls(n_clusters, **published | parameters)

    def check_parameters(self) -> None:
        super().check_parameters()
        check_real("alpha", self.alpha, zero=True)
        check_choice("noise_rule", self.noise_rule, NOISE_RULES)
        check_integer("max_sup", self.max_sup, also=[None])
        check_choice("affinity", self.affinity, ("adaptive", "gaussian"))
        check_real("gamma", self.gamma, also=[None])

    def neighbors_needed(self, vertices: Vertices, lists: Lists | None) -> int | None:
        at_least = self.n_neighbors * 3 // 2  # room to lose neighbours to the noise
        neighbors = None if lists is None else lists.neighbors
        return natural_width(vertices, neighbors, self.max_sup, at_least)

    def build_graph(self, prepared: Prepared, lists: Lists) -> Model:
        vertices, backend, recall = prepared.vertices, prepared.vertices.backend, lists.recall
        with progress.stage("noise"):
            natural = read_natural(vertices, *lists, self.max_sup)
            noise, threshold = find_noise(vertices, natural, self.alpha, self.noise_rule)
            core = ~noise
            dimension = intrinsic_dimension(backend, natural.neighbors)
            uncut = adaptive_weights(
                backend, natural.neighbors, _COUNT_NEIGHBORS, _SHAPE, vertices.mass, dimension
            )
            kept, k = core_natural(vertices, natural, core, self.n_neighbors, self.max_sup)
            indices, sup, density = natural.neighbors.indices, natural.sup, natural.reverse_density
            del natural, lists  # the wide lists' distances make room for the copy
            indices, unit = indices[:, : uncut.shape[1]].copy(), vertices.unit
            cutting = NoiseCutting(core, sup, density * unit, threshold * unit, indices, uncut)
        with progress.stage("graph"):
            if self.affinity == "adaptive":
                k = min(k, max(self.n_neighbors, _COUNT_NEIGHBORS))  # more blurs small clusters
                weights = adaptive_weights(backend, kept, k, _SHAPE, vertices.mass[core], dimension)
                listed = kept.indices
                del kept  # and these distances make room for the graph
                graph = weighted_graph(backend, listed, weights, _SHAPE.one_way)
            else:
                gamma = gaussian_gamma(vertices, self.gamma, kept, k)
                graph = neighbor_graph(backend, kept, k, "gaussian", "union", gamma)
            graph = spread_graph(backend, graph, core)
        model = Model(vertices, graph, prepared.seed, recall, dimension, cutting=cutting)
        return model._replace(spacing=cutting.reverse_density)

    def _choose(self, model: Model, cutting: NoiseCutting) -> Choice:
        """The count on the uncut graph, since the holes that cutting leaves would pass for borders.

        A cluster that was mostly cut as noise is not counted.
        """
        backend, lists = model.vertices.backend, (cutting.uncut_indices, cutting.uncut_weights)
        uncut = weighted_graph(backend, *lists, _SHAPE.one_way)
        hierarchy = self._hierarchy(model._replace(graph=uncut))
        choice = choose(hierarchy, None, self.resolution)
        if hierarchy.view is not None:
            return choice
        labels = divide(hierarchy.tree, hierarchy.valid, choice.n_clusters).labels
        labels = hierarchy.tree.vertex_labels(backend, labels)
        core = group_totals(backend, cutting.core - 0.5, labels, choice.n_clusters)
        lost = min(masks.count(core < 0), choice.n_clusters - 1)
        scores = {c - lost: score for c, score in choice.scores.items() if c > lost}
        levels = tuple(c - lost for c in choice.levels if c > lost)
        return Choice(choice.n_clusters - lost, scores, levels)

    def _cut(self, model: Model, n_clusters: int | None) -> Cut:
        vertices, cutting = model.vertices, model.cutting
        assert cutting is not None
        if n_clusters is None:
            choice = self._choose(model, cutting)
            cut = super()._cut(model, choice.n_clusters)
            cut = cut._replace(scores=choice.scores, levels=choice.levels)
        else:
            cut = super()._cut(model, n_clusters)
        if self.noise == "assign":
            return cut
        labels = vertices.backend.xp.where(cutting.core, cut.labels, -1)
        return cut._replace(labels=labels.astype(np.int32))

    @property
    def _cutting(self) -> NoiseCutting:
        cutting = self.get_fit().model.cutting
        assert cutting is not None
        return cutting

    @property
    def sup_(self) -> int:
        """The natural characteristic value: how many natural neighbours each row has."""
        return int(self._cutting.sup)

    @property
    def reverse_density_(self) -> Array:
        """Per row, the mean distance to its natural neighbours."""
        return self._per_row(self._cutting.reverse_density)

    @property
    def noise_threshold_(self) -> float:
        """The reverse density above which a row may be noise."""
        return float(self._cutting.threshold)

    @property
    def noise_mask_(self) -> Array:
        """Per row, whether it was cut as noise."""
        return self._per_row(~self._cutting.core)
