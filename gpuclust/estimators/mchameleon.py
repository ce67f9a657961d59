"""The MChameleon estimator."""

from typing import Any, Self

import numpy as np

from gpuclust import progress
from gpuclust.backends.base import Graph, Neighbors
from gpuclust.estimators.base import PRECOMPUTED
from gpuclust.estimators.tree_base import TreeClusterer
from gpuclust.graph.adaptive import Adaptive, adaptive_graph
from gpuclust.graph.density import neighbor_spacing
from gpuclust.graph.scales import intrinsic_dimension
from gpuclust.neighbors.vertices import Vertices
from gpuclust.parameters import check_choice, check_integer, check_real
from gpuclust.partition.cut import choose, cut_into
from gpuclust.partition.dendrogram import modularity_scores, require_exact, valid_merges
from gpuclust.partition.hierarchy import Hierarchy, build_hierarchy, default_method
from gpuclust.partition.merging import RELATIVE, Similarity
from gpuclust.partition.subclusters import dissolve_strands, mutual_subclusters, reciprocal_graph
from gpuclust.records import Cut, Lists, Model, Prepared

_SIMILARITIES = ("conductance", "relative")
_RECIPROCAL = ("mutual", "union")


class MChameleon(TreeClusterer):
    """Merges groups of mutual neighbours into a tree, and cuts it.

    After "Chameleon algorithm based on mutual k-nearest neighbors". The defaults depart from that
    paper where it clusters better; `as_published` gives the paper's own method.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        The number of clusters; "auto" leaves it to the rule that ``cut`` names.
    resolution : float, default=1.0
        Under "auto", higher gives more clusters and lower gives fewer.
    noise : {"assign", "label"}, default="assign"
        "label" gives -1 to rows that are far sparser than the rest of their cluster.
    n_neighbors : int, default=15
        Neighbours in the graph whose edges decide the merges, not counting the point itself.
    n_mutual : int, default=2
        Sub-clusters are the components of the mutual graph of this many neighbours (the paper's
        k). At most ``n_neighbors``.
    affinity : str, default="adaptive"
        "adaptive" (locally scaled, density-aware weights); "mutual" or "union" (the reciprocal of
        the distance, on that graph); "precomputed" (``X`` holds similarities) or
        "precomputed_nearest_neighbors" (``X`` holds distances).
    similarity : {"conductance", "relative"}, default="conductance"
        The conductance of the lesser cluster to the greater, over a power of the greater's size;
        or the paper's relative interconnectivity times relative closeness to the power ``alpha``.
    alpha : float, default=2.0
        Used only by ``similarity="relative"``.
    cut : {"gap", "mc"}, default="gap"
        How "auto" chooses: by the score that `SpectralClustering` uses, of conductance gap and
        modularity, which can answer 1; or by the highest MC modularity from 2 clusters up.
    max_subclusters : int or None, default=2000
        Sub-clusters are coarsened in parallel to at most this many before exact merging starts,
        unless the count needs more; those that ties string along a lattice are broken up first.
        None keeps the sub-clusters as they are, and merges exactly throughout.
    refine_steps : int, default=20
        The most sweeps, at each level, that move border vertices to raise the modularity. Not used
        by the "mutual" and "union" graphs. With 0, clusters are unions of the tree's leaves.
    min_cluster_size : int, optional
        Groups of fewer rows join a nearby cluster. By default, those under a tenth of an even
        split do, unless they stand clear of the rest.
    metric : str, default="euclidean"
        Or "standardized", "cosine", "mahalanobis", "weighted_mahalanobis", "mixed" or "haversine".
    search : {"auto", "exact", "approximate"}, default="auto"
        "auto" is exact while that is cheap, and beyond that approximate; see ``recall_``.
    device : {"auto", "cuda", "cpu"}, default="auto"
    random_state : int, RandomState or None, default=0
        Accepted as by the other estimators. No step of this one is random.
    n_jobs : int, optional
        CPU threads; all cores by default.
    verbose : bool or int, optional
        Progress bars. By default they appear for long fits on a terminal.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters, numbered by falling size; -1 is noise.
    n_clusters_ : int
    levels_ : list of int
        Up to six counts worth a look, coarse to fine; `labels_for` gives each.
    exemplars_ : list of arrays
        Per cluster, the numbers of up to five typical rows.
    cluster_count_scores_ : dict of int to float
        Under "auto", each count's score by the rule that ``cut`` names. Otherwise empty.
    subcluster_labels_ : array of shape (n_samples,)
        Each row's leaf of ``linkage_``; -1 for a vertex that is in none.
    linkage_ : ndarray of shape (n_subclusters - 1, 4)
        The merge tree, for `scipy.cluster.hierarchy.dendrogram`.
    similarities_ : ndarray of shape (n_subclusters - 1,)
        The similarity of each merged pair.
    mc_modularity_ : dict of int to float
        MC modularity of each level of the tree, by its number of clusters.
    probabilities_ : array of shape (n_samples,)
        The share of each row's edge weight that stays inside its cluster.
    recall_ : float
    device_ : str
    timings_ : dict of str to float

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import MChameleon
    >>> X, _ = make_moons(1000, noise=0.08, random_state=0)
    >>> model = MChameleon().fit(X)
    >>> model.n_clusters_
    2
    >>> int(model.labels_for(5).max())
    4
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        resolution: float = 1.0,
        noise: str = "assign",
        n_neighbors: int = 15,
        n_mutual: int = 2,
        affinity: str = "adaptive",
        similarity: str = "conductance",
        alpha: float = 2.0,
        cut: str = "gap",
        max_subclusters: int | None = 2000,
        refine_steps: int = 20,
        min_cluster_size: int | None = None,
        metric: str = "euclidean",
        search: str = "auto",
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self._keep(locals())

    n_mutual: int
    affinity: str
    similarity: str
    alpha: float
    cut: str
    max_subclusters: int | None
    refine_steps: int

    @classmethod
    def as_published(cls, n_clusters: int | str = "auto", **parameters: Any) -> Self:
        """The paper's method, with k = 4 and a mutual 2k graph.

        Parameters
        ----------
        n_clusters : int or "auto", default="auto"
        **parameters
            Arguments of the constructor, which override the paper's settings.

        Examples
        --------
        >>> from gpuclust import MChameleon
        >>> MChameleon.as_published(n_mutual=5).n_neighbors
        10
        """
        n_mutual = parameters.get("n_mutual", 4)
        check_integer("n_mutual", n_mutual)
        published: dict[str, Any] = {
            "n_neighbors": 2 * n_mutual,
            "n_mutual": n_mutual,
            "affinity": "mutual",
            "similarity": "relative",
            "cut": "mc",
            "max_subclusters": None,
            "refine_steps": 0,
            "min_cluster_size": 1,
            "search": "exact",
        }
        return cls(n_clusters, **published | parameters)

    def check_parameters(self) -> None:
        super().check_parameters()
        check_integer("n_mutual", self.n_mutual)
        if self.n_mutual > self.n_neighbors:
            raise ValueError(
                f"n_mutual={self.n_mutual} must be at most n_neighbors={self.n_neighbors}."
            )
        check_choice("affinity", self.affinity, ("adaptive", *_RECIPROCAL, *PRECOMPUTED))
        check_choice("similarity", self.similarity, _SIMILARITIES)
        check_real("alpha", self.alpha, zero=True)
        check_choice("cut", self.cut, ("gap", "mc"))
        check_integer("max_subclusters", self.max_subclusters, 2, also=[None])
        check_integer("refine_steps", self.refine_steps, 0)

    def _graph(self, vertices: Vertices, neighbors: Neighbors, dimension: float) -> Graph:
        if self.affinity not in _RECIPROCAL:
            return adaptive_graph(
                vertices.backend, neighbors, self.n_neighbors, Adaptive(), vertices.mass, dimension
            )
        n_mutual = self.n_mutual if self.affinity == "mutual" else None
        return reciprocal_graph(vertices.backend, neighbors, self.n_neighbors, n_mutual)

    def build_graph(self, prepared: Prepared, lists: Lists) -> Model:
        vertices, backend, leaves = prepared.vertices, prepared.vertices.backend, None
        with progress.stage("graph"):
            if self.affinity == "precomputed":
                model = self._given_model(prepared)
            else:
                dimension = intrinsic_dimension(backend, lists.neighbors)
                graph = self._graph(vertices, lists.neighbors, dimension)
                model = Model(vertices, graph, prepared.seed, lists.recall, dimension)
            if lists.width:
                model = model._replace(spacing=neighbor_spacing(backend, lists.neighbors))
                leaves = mutual_subclusters(backend, lists.neighbors, self.n_mutual)
                if self.max_subclusters is not None:
                    leaves = dissolve_strands(backend, lists.neighbors, self.n_mutual, *leaves)
        del lists
        return model._replace(subclusters=leaves and leaves[0])

    def _hierarchy(self, model: Model) -> Hierarchy:
        method = default_method(self.min_cluster_size, model.dimension)
        if self.similarity == "relative":
            method = method._replace(rule=Similarity(RELATIVE, self.alpha))
        method = method._replace(
            n_leaves=self.max_subclusters,
            sweeps=self.refine_steps * (self.affinity not in _RECIPROCAL),
        )
        groups = model.subclusters if model.tree is None else model.tree.subclusters
        count = len(model.vertices) if groups is None else int(groups.max()) + 1
        advice = "Lower max_subclusters (its default is 2000) or n_clusters."
        require_exact(min(count, self.max_subclusters or count), advice)
        return build_hierarchy(model.vertices, model.graph, method, groups)

    def _cut(self, model: Model, n_clusters: int | None) -> Cut:
        hierarchy = self._hierarchy(model)
        choice = choose(hierarchy, n_clusters, self.resolution)
        count = choice.n_clusters
        if self.cut == "mc" and n_clusters is None:
            tree, scores = hierarchy.tree, modularity_scores(hierarchy.tree)
            if len(scores) > 1:
                del scores[1]  # equation 9 gives one cluster the top score by definition
            level = max(reversed(scores), key=scores.__getitem__)  # ties go to more clusters
            level = int(np.clip(round(level * self.resolution), 1, tree.n_leaves))
            valid = valid_merges(model.vertices, tree, level, self.min_cluster_size)
            count = 1 + int(valid[tree.n_leaves - level :].sum())
            choice = choice._replace(scores=scores)
        labels, tree = cut_into(hierarchy, count)
        return Cut(labels, choice.scores, choice.levels, tree=tree)

    @property
    def mc_modularity_(self) -> dict[int, float]:
        """MC modularity of each level of the tree, by its number of clusters."""
        return modularity_scores(self._fitted_tree)
