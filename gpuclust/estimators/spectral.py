"""The general spectral estimator."""

from typing import Any, ClassVar

from gpuclust import progress
from gpuclust.backends.base import Graph, Neighbors
from gpuclust.estimators.base import PRECOMPUTED
from gpuclust.estimators.spectral_base import SpectralCutter
from gpuclust.graph.adaptive import Adaptive, adaptive_weights
from gpuclust.graph.affinity import (
    EDGE_WEIGHTS,
    ONE_WAY_SHARES,
    full_graph,
    gaussian_gamma,
    neighbor_graph,
    radius_neighbors,
    radius_width,
    require_full_graph,
)
from gpuclust.graph.density import neighbor_spacing
from gpuclust.graph.edges import weighted_graph
from gpuclust.graph.scales import intrinsic_dimension
from gpuclust.neighbors.vertices import Vertices
from gpuclust.parameters import check_choice, check_real
from gpuclust.records import Lists, Model, Prepared

AFFINITIES = ("adaptive", "nearest_neighbors", "radius", "rbf", *PRECOMPUTED)


class SpectralClustering(SpectralCutter):
    """Spectral clustering on a neighbour graph.

    By default the graph is coarsened, cut at its coarsest level with the help of that level's
    eigenvectors, and refined back down to the rows. The whole graph's eigenproblem, which
    ``laplacian``, ``n_components``, ``eigen_solver`` and ``eigen_tol`` set, gives `embedding_`. It
    decides the labels only under ``assign_labels="kmeans"`` and ``"cuml"``.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        The number of clusters, or "auto" to choose it.
    resolution : float, default=1.0
        Under "auto", higher gives more clusters and lower gives fewer.
    noise : {"assign", "label"}, default="assign"
        "label" gives -1 to rows that are far sparser than the rest of their cluster.
    metric : str, default="euclidean"
        Or "standardized", "cosine", "mahalanobis" (M-SC), "weighted_mahalanobis",
        "plain_weighted_mahalanobis", "mixed" (for tables) or "haversine".
    affinity : str, default="adaptive"
        "adaptive" (neighbours weighted by local scale and density), "nearest_neighbors",
        "radius", "rbf" (the complete Gaussian graph), "precomputed" (``X`` holds similarities)
        or "precomputed_nearest_neighbors" (``X`` holds distances).
    n_neighbors : int, default=15
        Neighbours per row, not counting the row itself or rows equal to it.
    weights : {"unit", "distance", "gaussian"}, default="unit"
        Edge weights of the "nearest_neighbors" and "radius" graphs.
    symmetrize : {"average", "union", "mutual"}, default="average"
        In the "nearest_neighbors" graph, an edge that only one end lists keeps half, all or none
        of its weight.
    radius : float, optional
        Reach of the "radius" graph. By default, the median distance to neighbour ``n_neighbors``.
    gamma : float, optional
        Gaussian weights are ``exp(-gamma d^2)``. By default ``1 / (2 s^2)``, where ``s`` is the
        mean distance to neighbour ``n_neighbors``.
    laplacian : {"symmetric", "random_walk", "unnormalized"}, default="symmetric"
        Only "symmetric" scales the embedding's rows to length 1.
    n_components : int, optional
        Eigenvectors in the embedding; by default, one per cluster. Never fewer than one per
        connected component that is kept.
    eigen_solver : str, default="auto"
        "auto", "multilevel", "eigsh", "dense" or "raft".
    eigen_tol : float or "auto", default="auto"
        The relative error allowed in an eigenvalue; "auto" is 0.01.
    assign_labels : str, default="refined"
        "refined" is the multilevel cut. "kmeans" and "cuml" run k-means on `embedding_`, which
        with ``min_cluster_size=1`` is the textbook method.
    n_init : int, default=10
        Starts of k-means under "kmeans" and "cuml".
    min_cluster_size : int, optional
        Groups of fewer rows join a nearby cluster. By default, those under a tenth of an even
        split do, unless they stand clear of the rest.
    search : {"auto", "exact", "approximate"}, default="auto"
        "auto" is exact while that is cheap, and beyond that approximate; see ``recall_``.
    device : {"auto", "cuda", "cpu"}, default="auto"
        "auto" takes a GPU if the input is there already, or is large.
    random_state : int, RandomState or None, default=0
        Seeds the eigensolvers and k-means. The "refined" cut has no random step.
    n_jobs : int, optional
        CPU threads; by default, all cores.
    verbose : bool, optional
        Progress bars. By default, only for long fits in a terminal or a notebook.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
        Numbered from 0 by falling cluster size; -1 is noise.
    n_clusters_ : int
    levels_ : list of int
        Up to six counts worth a look, coarse to fine; `labels_for` gives each.
    exemplars_ : list of arrays
        Per cluster, the numbers of up to five typical rows.
    cluster_count_scores_ : dict of int to float
        Under "auto", the score of each count; chance scores 0. Otherwise empty.
    probabilities_ : array of shape (n_samples,)
        The share of each row's edge weight that stays inside its cluster.
    embedding_, eigenvalues_, residuals_ : array
        The lowest eigenpairs; solved when first read, unless the labels needed them.
    affinity_matrix_ : CSR matrix of shape (n_samples, n_samples)
    recall_ : float
        1 for an exact search; otherwise as measured on a sample.
    device_ : str
    timings_ : dict
        Seconds per stage.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import SpectralClustering, metrics
    >>> X, y = make_moons(1000, noise=0.05, random_state=0)
    >>> metrics.accuracy(y, SpectralClustering(2).fit_predict(X))
    1.0
    """

    _adaptive: ClassVar[Adaptive] = Adaptive()

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        resolution: float = 1.0,
        noise: str = "assign",
        metric: str = "euclidean",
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

    weights: str
    symmetrize: str
    radius: float | None
    gamma: float | None

    def check_parameters(self) -> None:
        super().check_parameters()
        check_choice("affinity", self.affinity, AFFINITIES)
        check_choice("weights", self.weights, EDGE_WEIGHTS)
        check_choice("symmetrize", self.symmetrize, ONE_WAY_SHARES)
        check_real("radius", self.radius, also=[None])
        check_real("gamma", self.gamma, also=[None])

    def neighbors_needed(self, vertices: Vertices, lists: Lists | None) -> int | None:
        if self.affinity == "rbf":
            require_full_graph(vertices.backend, len(vertices))
        if self.affinity == "radius" and lists is not None:
            return radius_width(vertices, lists.neighbors, self.n_neighbors, self.radius)
        return super().neighbors_needed(vertices, lists)

    def build_graph(self, prepared: Prepared, lists: Lists) -> Model:
        if self.affinity == "precomputed":
            return self._given_model(prepared)
        vertices, backend, k = prepared.vertices, prepared.vertices.backend, self.n_neighbors
        neighbors, recall = lists
        with progress.stage("graph"):
            nearest = Neighbors(*(part[:, :k] for part in neighbors))
            dimension = intrinsic_dimension(backend, nearest)
            spacing = neighbor_spacing(backend, neighbors)
            if self.affinity in ("adaptive", "precomputed_nearest_neighbors"):
                shape, indices = self._adaptive, neighbors.indices
                weights = adaptive_weights(backend, neighbors, k, shape, vertices.mass, dimension)
                del lists, neighbors, nearest  # the graph takes the distances' memory
                graph = weighted_graph(backend, indices, weights, shape.one_way)
            else:
                graph = self._plain_graph(vertices, neighbors)
        by_distance = self.weights == "distance" and self.affinity in (
            "nearest_neighbors",
            "radius",
        )
        unit = vertices.unit if by_distance else 1.0
        return Model(vertices, graph, prepared.seed, recall, dimension, unit, spacing=spacing)

    def _plain_graph(self, vertices: Vertices, neighbors: Neighbors) -> Graph:
        backend, k = vertices.backend, self.n_neighbors
        gamma = gaussian_gamma(vertices, self.gamma, neighbors, k)
        if self.affinity == "rbf":
            return full_graph(vertices, gamma)
        if self.affinity == "radius":
            neighbors = radius_neighbors(vertices, neighbors, k, self.radius)
            k = len(vertices)
        return neighbor_graph(backend, neighbors, k, self.weights, self.symmetrize, gamma)
