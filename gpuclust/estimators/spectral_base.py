"""What the spectral estimators share."""

from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.backends import masks
from gpuclust.backends.base import Array
from gpuclust.estimators.base import GraphClusterer
from gpuclust.graph.export import row_matrix
from gpuclust.graph.labels import group_totals
from gpuclust.graph.small_groups import attach, least_cluster_mass
from gpuclust.parameters import check_choice, check_integer, check_real
from gpuclust.partition.cut import Choice, choose, cut_into, outliers
from gpuclust.partition.hierarchy import Hierarchy, build_hierarchy, default_method
from gpuclust.records import Cut, Embedding, Model
from gpuclust.spectral.coarse import coarse_clusters
from gpuclust.spectral.embedding import LAPLACIANS, Embedded, assign, embed
from gpuclust.spectral.rapids import require_cuml, require_raft
from gpuclust.spectral.solve import SOLVERS, Solver

ASSIGNMENTS = ("refined", "kmeans", "cuml")

_ADAPTIVE = ("adaptive", "precomputed_nearest_neighbors")
_WEAK_BRIDGE_DIMENSIONS = 16  # in more, all neighbours are about equally far


class SpectralCutter(GraphClusterer):
    """Cuts a graph with the help of its eigenvectors, or by them alone."""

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

    def _hierarchy(self, model: Model) -> Hierarchy:
        return build_hierarchy(
            model.vertices, model.graph, default_method(self.min_cluster_size, model.dimension)
        )

    def _cut(self, model: Model, n_clusters: int | None) -> Cut:
        vertices, backend = model.vertices, model.vertices.backend
        if self.assign_labels == "cuml":
            require_cuml(backend)
        if self.eigen_solver == "raft":
            require_raft(backend)
        choice = Choice(n_clusters or 1, {}, ())
        if n_clusters is None or not self._textbook:
            choice = choose(self._hierarchy(model), n_clusters, self.resolution)
        if self.assign_labels != "refined":
            rng = np.random.default_rng(model.seed)
            embedded = self._embed(model, choice.n_clusters, rng)
            with progress.stage("labels"):
                cuml = self.assign_labels == "cuml"
                labels = assign(vertices, embedded, choice.n_clusters, cuml, self.n_init, rng)
                labels = attach(vertices, model.graph, labels)
            masses = group_totals(backend, vertices.mass, labels, int(labels.max()) + 1)
            least = least_cluster_mass(vertices, 1, self.min_cluster_size or 0)
            if float(masses.min()) >= least and embedded.tells_apart(choice.n_clusters, masses):
                return Cut(
                    labels, choice.scores, choice.levels, self._in_user_units(model, embedded)
                )
        labels, _ = cut_into(self._hierarchy(model), choice.n_clusters, coarse_clusters)
        return Cut(labels, choice.scores, choice.levels)

    @property
    def _textbook(self) -> bool:
        return self.assign_labels != "refined" and self.min_cluster_size == 1

    def _embed(self, model: Model, count: int, rng: np.random.Generator) -> Embedded:
        vertices, backend = model.vertices, model.vertices.backend
        weak_bridges = self.affinity in _ADAPTIVE and model.dimension <= _WEAK_BRIDGE_DIMENSIONS
        solver = Solver(self.eigen_solver, weak_bridges=weak_bridges)
        if self.eigen_tol != "auto":
            solver = solver._replace(tolerance=float(self.eigen_tol))
        kept = backend.xp.ones(len(vertices), bool)
        if model.cutting is not None and masks.count(model.cutting.core) >= count:
            kept = model.cutting.core
        if not self._textbook:
            kept = kept & ~outliers(self._hierarchy(model), count)
        with progress.stage("eigenvectors"):
            shape = count, self.n_components, self.laplacian
            return embed(vertices, model.graph, kept, *shape, solver, self.min_cluster_size, rng)

    def _in_user_units(self, model: Model, embedded: Embedded) -> Embedding:
        unit = model.weight_unit if self.laplacian == "unnormalized" else 1.0
        values, vectors, residuals = embedded.spectrum
        return Embedding(vectors, embedded.places, values * unit, residuals * unit)

    def _solve(self, **changes: Any) -> Embedding:
        with self._session() as fitted:
            estimator, model = self._as_fitted(**changes), fitted.model
            with progress.record(self.verbose, model.vertices.backend.synchronize):
                embedded = estimator._embed(
                    model, self.n_clusters_, np.random.default_rng(model.seed)
                )
            return estimator._in_user_units(model, embedded)

    def eigenvalues_for(self, n_components: int) -> np.ndarray:
        """`eigenvalues_` as a fit with ``n_components`` gives them, with no new search.

        Parameters
        ----------
        n_components : int
            How many eigenvalues.
        """
        check_integer("n_components", n_components)
        return self._solve(n_components=n_components).eigenvalues

    @property
    def _embedding(self) -> Embedding:
        """Solved when it is first read, unless the labels needed it."""
        fitted = self.get_fit()
        embedding = fitted.cut.embedding or self._solve()
        self._fitted = fitted._replace(cut=fitted.cut._replace(embedding=embedding))
        return embedding

    @property
    def embedding_(self) -> Array:
        """float32 (n_samples, n_components); zeros for rows that were set aside.

        Under ``assign_labels="refined"`` the eigenproblem is solved when this, `eigenvalues_` or
        `residuals_` is first read, and its errors are raised then.
        """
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
