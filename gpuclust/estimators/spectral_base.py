"""What the spectral estimators share."""

from typing import Any

import numpy as np

from gpuclust.backends.base import Array
from gpuclust.estimators.base import GraphClusterer
from gpuclust.graph.export import row_matrix
from gpuclust.records import Cut, Embedding, Model
from gpuclust.spectral.cut import ASSIGNMENTS, LAPLACIANS, Settings, spectral_cut
from gpuclust.spectral.solve import SOLVERS, Solver
from gpuclust.validation import check_choice, check_integer, check_real

_ADAPTIVE = ("adaptive", "precomputed_nearest_neighbors")
_GRADED_DIMENSIONS = 16  # in more, all neighbours are about equally far


class SpectralCutter(GraphClusterer):
    """Cuts a graph by its eigenvectors."""

    affinity: str
    laplacian: str
    n_components: int | None
    eigen_solver: str
    eigen_tol: float | str
    assign_labels: str
    n_init: int

    def check_parameters(self) -> None:
        super().check_parameters()
        check_choice("laplacian", self.laplacian, LAPLACIANS)
        check_integer("n_components", self.n_components, also=[None])
        check_choice("eigen_solver", self.eigen_solver, SOLVERS)
        check_real("eigen_tol", self.eigen_tol, zero=True, also=["auto"])
        check_choice("assign_labels", self.assign_labels, ASSIGNMENTS)
        check_integer("n_init", self.n_init)

    def _settings(self, model: Model) -> Settings:
        graded = self.affinity in _ADAPTIVE and model.dimension <= _GRADED_DIMENSIONS
        solver = Solver(self.eigen_solver, graded=graded)
        if self.eigen_tol != "auto":
            solver = solver._replace(tolerance=float(self.eigen_tol))
        return Settings(
            solver,
            self.laplacian,
            self.n_components,
            self.assign_labels,
            self.n_init,
            self.min_cluster_size,
            model.dimension,
        )

    def _cut(self, model: Model, n_clusters: int | None) -> Cut:
        settings, rng = self._settings(model), np.random.default_rng(model.seed)
        core = None if model.cutting is None else model.cutting.core
        cut = spectral_cut(model.vertices, model.graph, n_clusters, settings, rng, core)
        unit = model.weight_unit if self.laplacian == "unnormalized" else 1.0
        values, residuals = cut.spectrum.values * unit, cut.spectrum.residuals * unit
        embedding = Embedding(cut.spectrum.vectors, cut.embedded, values, residuals)
        return Cut(cut.labels, cut.scores, embedding=embedding)

    def eigenvalues_for(self, n_components: int) -> np.ndarray:
        """`eigenvalues_` as a fit with ``n_components`` gives them, with no new search."""
        check_integer("n_components", n_components)
        with self._session() as fitted:
            cut = self._as_fitted(n_components=n_components)._cut(fitted.model, self.n_clusters_)
            assert cut.embedding is not None
            return cut.embedding.eigenvalues

    @property
    def _embedding(self) -> Embedding:
        embedding = self.get_fit().cut.embedding
        assert embedding is not None
        return embedding

    @property
    def embedding_(self) -> Array:
        """float32 (n_samples, n_components); zeros for rows that were set aside."""
        embedding = self._embedding
        rows = embedding.places[self._fitted.model.vertices.of_row]
        return self._export(embedding.vectors[rows] * (rows >= 0)[:, None])

    @property
    def eigenvalues_(self) -> np.ndarray:
        """The lowest eigenvalues of the Laplacian, rising; always a NumPy array."""
        return self._embedding.eigenvalues

    @property
    def residuals_(self) -> np.ndarray:
        """``|L v - value v|`` of each unit eigenvector; always a NumPy array."""
        return self._embedding.residuals

    @property
    def affinity_matrix_(self) -> Any:
        """The graph as a CSR matrix over the rows. Of equal rows, the first holds the edges."""
        with self._session() as fitted:
            model = fitted.model
            return self._export(row_matrix(model.vertices, model.graph, model.weight_unit))
