"""The neighbour search as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpuclust import limits, storage
from gpuclust.backends import is_device_array, select_backend
from gpuclust.backends.base import Array, Backend
from gpuclust.neighbors.copies import as_row_lists, lists_with_self
from gpuclust.neighbors.metric import METRICS, SPARSE_METRICS, require_directions, user_distances
from gpuclust.neighbors.search import SEARCHES, require_list_memory
from gpuclust.neighbors.vertices import QUERY_REACH, make_vertices
from gpuclust.parameters import check_choice, check_integer
from gpuclust.validation import as_rows, check_columns, move, naming_columns, open_input

_MODES = ("distance", "connectivity")


class KNeighborsTransformer(
    storage.PickledByName, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Turn rows into the sparse graph of their nearest training rows.

    It stands in for `sklearn.neighbors.KNeighborsTransformer`, as in
    ``scanpy.pp.neighbors(transformer=...)`` or before ``TSNE(metric="precomputed")``.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    n_neighbors : int, default=5
        Neighbours per row. A training row is its own first neighbour, so under ``"distance"``
        the graph has one more, as in scikit-learn.
    metric : str, default="euclidean"
        As in `nearest_neighbors`, but ``"cosine"`` gives ``1 - cos``, as in scikit-learn.
    search : {"auto", "exact", "approximate"}, default="auto"
        As in `nearest_neighbors`.
    device : {"auto", "cuda", "cpu"}, default="auto"
        Where to search.
    n_jobs : int, optional
        CPU threads; all cores by default.

    Attributes
    ----------
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        If ``X`` has column names.
    effective_metric_ : str
        The metric of the fit.

    See Also
    --------
    nearest_neighbors : The same search as one call.

    Examples
    --------
    >>> from gpuclust import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [4]]).toarray().tolist()
    [[0.0, 3.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        metric: str = "euclidean",
        search: str = "auto",
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.metric = mode, n_neighbors, metric
        self.search, self.device, self.n_jobs = search, device, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the metric to the rows of ``X``, and index a copy of them.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            On the host or on a GPU.
        y : ignored
        """
        check_choice("mode", self.mode, _MODES)
        check_integer("n_neighbors", self.n_neighbors)
        check_choice("metric", self.metric, METRICS)
        check_choice("search", self.search, SEARCHES)
        with open_input(X, self.device, self.n_jobs, metric=self.metric) as data:
            if self.metric == "cosine":
                require_directions(data.backend, data.rows, "X")
            vertices = make_vertices(data.backend, data.rows, self.metric, None, self.search)
            check_columns(self, X, data.rows, reset=True)
        self._vertices, self._home = vertices, data.home
        self.n_samples_fit_, self.effective_metric_ = data.rows.shape[0], self.metric
        return self

    def _queries(self, X: Any) -> Array:
        backend = self._vertices.backend
        rows = as_rows(backend, X, metric=self.effective_metric_)
        check_columns(self, X, rows, reset=False)
        if self.effective_metric_ == "cosine":
            require_directions(backend, rows, "X")
        queries = self._vertices.map_queries(rows)
        values = queries.data if backend.sparse.issparse(queries) else queries
        if values.size and max(float(values.max()), -float(values.min())) >= QUERY_REACH:
            raise ValueError(
                "X holds values over 1e15 times those of the fit, too far to measure. "
                "If they mark missing data, drop those rows."
            )
        return queries

    def _lists(self, X: Any, k: int) -> tuple[Array, Array, Backend]:
        """Distances and rows, and their backend. Without ``X``, each row is first in its list."""
        check_is_fitted(self)
        vertices, n = self._vertices, self.n_samples_fit_
        if k > n:
            raise ValueError(
                f"{k:,} neighbours are needed, a row itself included, but the fit had only "
                f"n_samples={n}. Lower n_neighbors."
            )
        backend, home = vertices.backend, self._home
        with backend.session(self.n_jobs), naming_columns(X):
            queries = None if X is None else self._queries(X)
            require_list_memory(backend, n if queries is None else queries.shape[0], k, copies=4)
            if queries is None:
                squared, indices = lists_with_self(vertices, k)
            else:
                home = select_backend("cuda" if is_device_array(X) else "cpu")
                found = vertices.closest(queries, min(k, len(vertices)))
                squared, indices = as_row_lists(vertices, found, k)
            assert vertices.metric is not None
            is_cosine = self.effective_metric_ == "cosine"
            found = (
                squared / 2 if is_cosine else user_distances(backend.xp, vertices.metric, squared)
            )
            return move(found, backend, home), move(indices, backend, home), home

    def _others(self, X: Any, n_neighbors: int | None) -> tuple[Array, Array, Backend]:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_integer("n_neighbors", k)
        own = int(X is None)
        distances, indices, home = self._lists(X, k + own)
        contiguous = home.xp.ascontiguousarray
        return contiguous(distances[:, own:]), contiguous(indices[:, own:]), home

    def _graph(self, distances: Array, indices: Array, home: Backend, mode: str) -> Any:
        (n, k), xp = indices.shape, home.xp
        if home.name == "cuda":
            limits.require_at_most(n * k, 2**31 - 1, "entries in a CuPy matrix", "Pass host rows.")
        values = distances.ravel() if mode == "distance" else xp.ones(n * k)
        indptr = xp.arange(0, n * k + 1, k, dtype=np.int32 if n * k < 2**31 else np.int64)
        parts = values, indices.ravel(), indptr
        return home.sparse.csr_matrix(parts, shape=(n, self.n_samples_fit_))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and numbers of each row's nearest training rows, nearest first.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_queries, n_features), optional
            By default the training rows, which are then not their own neighbours.
        n_neighbors : int, optional
            By default the constructor's.
        return_distance : bool
            If false, return only the numbers.
        """
        distances, indices, _ = self._others(X, n_neighbors)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The lists of `kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit).

        Parameters
        ----------
        X, n_neighbors
            As in `kneighbors`.
        mode : {"connectivity", "distance"}
            Whether the matrix holds ones or distances.
        """
        check_choice("mode", mode, _MODES)
        return self._graph(*self._others(X, n_neighbors), mode)

    @property
    def _width(self) -> int:
        return self.n_neighbors + (self.mode == "distance")

    def transform(self, X: Any) -> Any:
        """The CSR matrix of the nearest training rows to each row of ``X``, nearest first.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_queries, n_features)
        """
        if X is None:
            raise ValueError("transform needs rows; kneighbors_graph() gives those of the fit.")
        return self.kneighbors_graph(X, self._width, self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then the graph of ``X`` among itself, in which each row comes first in its list.

        Parameters
        ----------
        X, y
            As in `fit`.
        """
        return self._graph(*self.fit(X)._lists(None, self._width), self.mode)

    @property
    def _n_features_out(self) -> int:
        return int(self.n_samples_fit_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric in SPARSE_METRICS
        tags.input_tags.allow_nan = self.metric == "mixed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        vertices = attributes.pop("_vertices", None)
        attributes.pop("_home", None)
        packed = None if vertices is None else storage.VERTICES.pack(vertices, vertices.backend)
        return storage.pack_wrapper(attributes, packed)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        attributes, packed = storage.unpack_wrapper(type(self), stored)
        self.__dict__.update(attributes)
        if packed is not None:
            self._home = select_backend("cpu")
            self._vertices = storage.VERTICES.unpack(packed, self._home)
