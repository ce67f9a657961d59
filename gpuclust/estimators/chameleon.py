"""The Chameleon estimator."""

from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.estimators.tree_base import TreeClusterer
from gpuclust.graph.density import neighbor_spacing
from gpuclust.graph.scales import intrinsic_dimension
from gpuclust.graph.small_groups import attach
from gpuclust.parameters import check_integer, check_real
from gpuclust.partition import metis
from gpuclust.partition.cut import choose
from gpuclust.partition.dendrogram import Tree, divide, grow_tree, require_exact, valid_merges
from gpuclust.partition.hierarchy import Hierarchy, Method
from gpuclust.partition.levels import coarsen, finest_level
from gpuclust.partition.merging import BISECTION, Similarity
from gpuclust.partition.subclusters import host_matrix, reciprocal_graph
from gpuclust.records import Cut, Lists, Model, Prepared

_USUAL_PARTITIONS = 256
_PARTITIONS_PER_CLUSTER = 4
_LEAST_PARTITION = 8


class Chameleon(TreeClusterer):
    """Partitions the neighbour graph with METIS, and merges the parts by their least bisections.

    The algorithm of Karypis, Han and Kumar (1999). It needs the extra ``metis``. The search runs
    on the device; partitioning and merging run on the host.

    Parameters
    ----------
    n_clusters : int or "auto", default=2
        The number of clusters. "auto" chooses it by the conductance gap.
    resolution : float, default=1.0
        Under "auto", higher gives more clusters and lower gives fewer.
    n_neighbors : int, default=10
        Neighbours in the graph, not counting the point itself. An edge weighs 1 / distance.
    n_partitions : int or "auto", default="auto"
        Parts that METIS makes; one that is not connected becomes several sub-clusters. "auto" is
        256, more for over 64 clusters and fewer for under 2,048 rows.
    alpha : float, default=2.0
        The similarity is relative interconnectivity times relative closeness to this power.
    min_cluster_size : int, optional
        Smaller groups join the nearest cluster. By default, a tenth of an even split; 1 cuts the
        tree level, as the original does.
    metric : str, default="euclidean"
        Or "standardized", "cosine", "mahalanobis", "weighted_mahalanobis", "mixed" or "haversine".
    search : {"auto", "exact", "approximate"}, default="auto"
        "auto" is exact while that is cheap, and beyond that approximate; see ``recall_``.
    device : {"auto", "cuda", "cpu"}, default="auto"
    random_state : int, RandomState or None, default=0
        Seeds METIS.
    n_jobs : int, optional
        CPU threads; all cores by default. METIS uses one.
    verbose : bool or int, optional
        Progress bars. By default they appear for long fits on a terminal.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters, numbered by falling size.
    n_clusters_ : int
    levels_ : list of int
        Up to six counts worth a look, coarse to fine; `labels_for` gives each.
    exemplars_ : list of arrays
        Per cluster, the numbers of up to five typical rows.
    cluster_count_scores_ : dict of int to float
        Under "auto", the score of each count; chance scores 0. Otherwise empty.
    subcluster_labels_ : array of shape (n_samples,)
        Each row's leaf of ``linkage_``.
    linkage_ : ndarray of shape (n_subclusters - 1, 4)
        The merge tree, for `scipy.cluster.hierarchy.dendrogram`.
    similarities_ : ndarray of shape (n_subclusters - 1,)
        The similarity of each merged pair.
    probabilities_ : array of shape (n_samples,)
        The share of each row's edge weight that stays inside its cluster.
    recall_ : float
    device_ : str
    timings_ : dict of str to float

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import Chameleon
    >>> X, _ = make_moons(600, noise=0.05, random_state=0)
    >>> np.bincount(Chameleon(2).fit_predict(X)).tolist()
    [300, 300]
    """

    def __init__(
        self,
        n_clusters: int | str = 2,
        *,
        resolution: float = 1.0,
        n_neighbors: int = 10,
        n_partitions: int | str = "auto",
        alpha: float = 2.0,
        min_cluster_size: int | None = None,
        metric: str = "euclidean",
        search: str = "auto",
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self._keep(locals())

    n_partitions: int | str
    alpha: float

    def check_parameters(self) -> None:
        super().check_parameters()
        check_integer("n_partitions", self.n_partitions, also=["auto"])
        check_real("alpha", self.alpha, zero=True)
        metis.require_pymetis()

    def _parts(self, model: Model, n_clusters: int) -> int:
        if self.n_partitions != "auto":
            return int(self.n_partitions)
        usual = min(_USUAL_PARTITIONS, len(model.vertices) // _LEAST_PARTITION)
        return max(usual, _PARTITIONS_PER_CLUSTER * n_clusters)

    def _tree(self, model: Model, n_partitions: int) -> Tree:
        vertices, graph, backend = model.vertices, model.graph, model.vertices.backend
        seed = int(np.random.default_rng(model.seed).integers(2**31))
        require_exact(
            metis.count_parts(len(vertices), n_partitions),
            "Lower n_partitions or n_clusters, or use MChameleon.",
        )
        with progress.stage("partition"):
            matrix = host_matrix(backend, graph)
            labels, _ = metis.partition(matrix, n_partitions, seed)
        with progress.stage("merge"):
            levels = coarsen(finest_level(backend, graph), backend.to_device(labels), None)
            bisections = metis.Bisections(matrix, labels, seed)
            return grow_tree(vertices, levels, Similarity(BISECTION, self.alpha), bisections)

    def build_graph(self, prepared: Prepared, lists: Lists) -> Model:
        backend = prepared.vertices.backend
        with progress.stage("graph"):
            graph = reciprocal_graph(backend, lists.neighbors, self.n_neighbors)
        dimension = intrinsic_dimension(backend, lists.neighbors)
        model = Model(prepared.vertices, graph, prepared.seed, lists.recall, dimension)
        model = model._replace(spacing=neighbor_spacing(backend, lists.neighbors))
        usual = self._parts(model, 1)
        if self.n_clusters != "auto" and self._parts(model, int(self.n_clusters)) > usual:
            return model  # this fit would not use the usual tree
        return model._replace(tree=self._tree(model, usual))

    def _tree_for(self, model: Model, n_clusters: int) -> Tree:
        parts, tree = self._parts(model, n_clusters), model.tree
        if tree is None or parts != self._parts(model, 1):
            tree = self._tree(model, parts)
        if n_clusters > tree.n_leaves:
            tree = self._tree(model, _PARTITIONS_PER_CLUSTER * n_clusters)
        return tree

    def _cut(self, model: Model, n_clusters: int | None) -> Cut:
        vertices, backend = model.vertices, model.vertices.backend
        tree = self._tree_for(model, n_clusters or 1)
        with progress.stage("cut"):
            method = Method(
                Similarity(BISECTION, self.alpha), None, 0, self.min_cluster_size, model.dimension
            )
            choice = choose(Hierarchy(vertices, [], tree, method), n_clusters, self.resolution)
            if n_clusters is None:
                tree = self._tree_for(model, choice.n_clusters)
            valid = valid_merges(vertices, tree, choice.n_clusters, self.min_cluster_size)
            labels = tree.vertex_labels(backend, divide(tree, valid, choice.n_clusters).labels)
            labels = attach(vertices, model.graph, labels)
        return Cut(labels, choice.scores, choice.levels, tree=None if tree is model.tree else tree)
