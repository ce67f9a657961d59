"""What the estimators that cut a merge tree share."""

from abc import abstractmethod

import numpy as np

from gpuclust import progress
from gpuclust.backends.base import Array
from gpuclust.estimators.base import GraphClusterer
from gpuclust.graph.components import attach, relabel
from gpuclust.hierarchy.cut import count_scores, cut_tree
from gpuclust.hierarchy.tree import Tree, linkage_matrix
from gpuclust.neighbors.vertices import Vertices
from gpuclust.records import Cut, Model


class TreeClusterer(GraphClusterer):
    """Merges sub-clusters into a tree, and cuts it."""

    @abstractmethod
    def _tree_for(self, model: Model, n_clusters: int) -> Tree:
        """A tree with at least ``n_clusters`` leaves: the model's own, if that serves."""

    def _choose(self, vertices: Vertices, tree: Tree) -> tuple[np.ndarray, dict[int, float]]:
        """Each leaf's cluster under the best count, and the scores of all counts."""
        scores = count_scores(vertices, tree, self.min_cluster_size)
        count = max(scores, key=scores.__getitem__)
        return cut_tree(vertices, tree, count, self.min_cluster_size), scores

    def _cut(self, model: Model, n_clusters: int | None) -> Cut:
        vertices, backend = model.vertices, model.vertices.backend
        tree = self._tree_for(model, n_clusters or 1)
        with progress.stage("cut"):
            if n_clusters is None:
                table, scores = self._choose(vertices, tree)
            else:
                table, scores = cut_tree(vertices, tree, n_clusters, self.min_cluster_size), {}
            labels = relabel(backend, tree.subclusters, backend.to_device(table))
            labels = attach(vertices, model.graph, labels)
        return Cut(labels, scores, tree=None if tree is model.tree else tree)

    @property
    def _fitted_tree(self) -> Tree:
        fitted = self.get_fit()
        tree = fitted.cut.tree or fitted.model.tree
        assert tree is not None
        return tree

    @property
    def subcluster_labels_(self) -> Array:
        """Per row, its leaf of `linkage_`."""
        return self._per_row(self._fitted_tree.subclusters)

    @property
    def linkage_(self) -> np.ndarray:
        """The merge tree in SciPy's format, on the host, with sub-clusters as leaves and counts."""
        return linkage_matrix(self._fitted_tree)

    @property
    def similarities_(self) -> np.ndarray:
        """Per row of `linkage_`, the similarity of the pair; 0 where no edge links it."""
        return self._fitted_tree.similarities.copy()
