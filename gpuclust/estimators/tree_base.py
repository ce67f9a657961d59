"""What the estimators that cut a merge tree share."""

import numpy as np

from gpuclust.backends.base import Array
from gpuclust.estimators.base import GraphClusterer
from gpuclust.partition.dendrogram import Tree, linkage_matrix


class TreeClusterer(GraphClusterer):
    """Merges sub-clusters into a tree, and cuts it."""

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
