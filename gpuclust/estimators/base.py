"""What all estimators share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gpuclust import progress, storage
from gpuclust.backends import DEVICES, is_device_array, select_backend
from gpuclust.backends.base import Array, Backend
from gpuclust.graph.density import log_volumes
from gpuclust.graph.exemplars import find_exemplars
from gpuclust.graph.labels import membership_strength, number_by_size
from gpuclust.graph.outliers import mark_outliers
from gpuclust.graph.precomputed import given_graph, given_neighbors
from gpuclust.graph.small_groups import least_cluster_mass
from gpuclust.neighbors.empty import find_empty_rows
from gpuclust.neighbors.membership import (
    Rule,
    nearest_labels,
    nearest_unless_empty,
    soft_membership,
)
from gpuclust.neighbors.metric import METRICS, SPARSE_METRICS
from gpuclust.neighbors.search import SEARCHES
from gpuclust.neighbors.vertices import Vertices, abstract_vertices, make_vertices
from gpuclust.parameters import check_choice, check_integer, check_real
from gpuclust.partition.objective import MOST_LEVELS
from gpuclust.records import Cut, Fitted, Lists, Model, Prepared
from gpuclust.spectral.embedding import large_components
from gpuclust.validation import (
    Input,
    as_rows,
    as_weights,
    check_columns,
    move,
    naming_columns,
    open_input,
)

PRECOMPUTED = ("precomputed", "precomputed_nearest_neighbors")
"""The values of ``affinity`` under which ``X`` holds similarities, or distances."""


class GraphClusterer(storage.PickledByName, ClusterMixin, BaseEstimator, ABC):
    """Builds a graph on the distinct rows, and cuts it.

    `fit` runs `prepare`, `find_neighbors`, `build_graph` and `cut_graph`, which each turn one of
    `gpuclust.records` into the next and leave the estimator alone, and ends with `keep_fit`.
    A subclass has the parameters below, extends `check_parameters`, and supplies `build_graph`
    and `_cut`. Its own fitted attributes are properties over `get_fit`.
    """

    n_clusters: int | str
    resolution: float
    noise: str = "assign"
    metric: str
    n_neighbors: int
    min_cluster_size: int | None
    search: str
    device: str
    random_state: Any
    n_jobs: int | None
    verbose: bool | int | None

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()`` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def check_parameters(self) -> None:
        """Raise a ``ValueError`` that names the first bad parameter."""
        check_integer("n_clusters", self.n_clusters, also=["auto"])
        check_real("resolution", self.resolution)
        check_choice("noise", self.noise, ("assign", "label"))
        check_integer("n_neighbors", self.n_neighbors)
        check_choice("metric", self.metric, METRICS)
        check_integer("min_cluster_size", self.min_cluster_size, also=[None])
        check_choice("search", self.search, SEARCHES)
        check_choice("device", self.device, DEVICES)
        if not isinstance(self.random_state, np.random.RandomState):
            check_integer("random_state", self.random_state, 0, also=[None])
        if not isinstance(self.verbose, bool):
            check_integer("verbose", self.verbose, 0, also=[None])

    @property
    def _precomputed(self) -> str | None:
        affinity = getattr(self, "affinity", None)
        return affinity if affinity in PRECOMPUTED else None

    def _open(self, X: Any) -> AbstractContextManager[Input]:
        zeros_are_distances = self._precomputed == "precomputed_nearest_neighbors"
        metric = None if self._precomputed else self.metric
        return open_input(
            X, self.device, self.n_jobs, keep_zeros=zeros_are_distances, metric=metric
        )

    def prepare(self, data: Input, sample_weight: Any = None) -> Prepared:
        """The first stage: fit the metric to ``data``, and collapse equal rows into vertices.

        Parameters
        ----------
        data : Input
            From ``gpuclust.validation.open_input``.
        sample_weight : array of shape (n_samples,), optional
            As in `fit`.
        """
        backend, n_rows, seed = data.backend, data.rows.shape[0], draw_seed(self.random_state)
        weights = as_weights(backend, sample_weight, n_rows)
        _check_count(self.n_clusters, n_rows, weights)
        if self._precomputed:
            return Prepared(abstract_vertices(backend, n_rows, weights), seed, data.rows)
        empty = find_empty_rows(backend, data.rows, self.metric, weights)
        if empty is not None:
            weights = backend.xp.where(empty, 0.0, 1.0 if weights is None else weights)
        vertices = make_vertices(backend, data.rows, self.metric, weights, self.search)
        vertices.empty = None if empty is None else backend.xp.flatnonzero(empty)
        return Prepared(vertices, seed)

    def neighbors_needed(self, vertices: Vertices, lists: Lists | None) -> int | None:
        """The length of the lists to search ``vertices`` for next; None if ``lists`` will do.

        A search that runs elsewhere calls this in a loop, as `find_neighbors` does.

        Parameters
        ----------
        vertices : Vertices
        lists : Lists or None
            The last search's, if there was one.
        """
        return self.n_neighbors if lists is None else None

    def find_neighbors(self, prepared: Prepared) -> Lists:
        """The second stage: search the vertices, as often as the method needs.

        Parameters
        ----------
        prepared : Prepared
            From `prepare`.
        """
        vertices, lists = prepared.vertices, None
        if self._precomputed == "precomputed":
            return Lists(*vertices.neighbors(0))
        if self._precomputed:
            with progress.stage("graph"):
                return Lists(given_neighbors(vertices.backend, prepared.matrix, self.n_neighbors))
        while (k := self.neighbors_needed(vertices, lists)) is not None:
            lists = None  # freed before the wider ones are made
            lists = Lists(*vertices.neighbors(k, self.search))
        assert lists is not None
        return lists

    @abstractmethod
    def build_graph(self, prepared: Prepared, lists: Lists) -> Model:
        """The third stage: the graph, perhaps of one vertex.

        Parameters
        ----------
        prepared : Prepared
            From `prepare`.
        lists : Lists
            From `find_neighbors`.
        """

    def _given_model(self, prepared: Prepared) -> Model:
        """The model under ``affinity="precomputed"``."""
        with progress.stage("graph"):
            graph, unit = given_graph(prepared.vertices.backend, prepared.matrix)
        return Model(prepared.vertices, graph, prepared.seed, weight_unit=unit)

    @abstractmethod
    def _cut(self, model: Model, n_clusters: int | None) -> Cut:
        """Cut into 1 to ``len(vertices)`` clusters in any numbering, or choose the count."""

    def cut_graph(self, model: Model, n_clusters: int | str) -> Cut:
        """The last stage: a label for each vertex, numbered by falling cluster size.

        Parameters
        ----------
        model : Model
            From `build_graph`.
        n_clusters : int or "auto"
        """
        vertices = model.vertices
        wanted = None if n_clusters == "auto" else int(n_clusters)
        if vertices.points is None and wanted is not None:
            _warn_of_parts(model, wanted, self.min_cluster_size)
        cut = self._cut(model, None if wanted is None else min(wanted, len(vertices)))
        with progress.stage("labels"):
            labels, count = number_by_size(vertices, cut.labels)
        if self.noise == "label" and model.cutting is None:  # NCNNSC has cut its own noise
            with progress.stage("noise"):
                least = least_cluster_mass(vertices, count, self.min_cluster_size or 0)
                labels = mark_outliers(
                    vertices, _log_volumes(model), model.dimension, labels, least
                )
                labels = number_by_size(vertices, labels)[0]
        if wanted is not None and count < wanted:
            reason = f"the data has only {len(vertices)} distinct row(s)"
            if wanted <= len(vertices):
                reason = "the rest would be noise, or under min_cluster_size"
            message = f"Found {count} of the {wanted} clusters asked for: {reason}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return cut._replace(labels=labels)

    def keep_fit(self, model: Model, cut: Cut, home: Backend, timings: dict[str, float]) -> Self:
        """Become the fitted estimator of the stages' results.

        Parameters
        ----------
        model : Model
        cut : Cut
        home : Backend
            Where per-row results go.
        timings : dict
            Seconds per stage.
        """
        self._fitted = Fitted(model, cut, self.get_params(), home)
        self.labels_, self.n_clusters_ = self._clustered(cut.labels, -1), int(cut.labels.max()) + 1
        self.cluster_count_scores_, self.recall_ = cut.scores, float(model.recall)
        self.device_, self.timings_ = model.vertices.backend.name, timings
        return self

    def get_fit(self) -> Fitted:
        """The records that `keep_fit` kept."""
        check_is_fitted(self)
        return self._fitted

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            On the host or on a GPU. It is not changed.
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            An integer weight equals repeating the row, and counts as density. Rows of weight 0
            are left out of the fit, and labelled as by `predict`.
        """
        self.check_parameters()
        with (
            self._open(X) as data,
            progress.record(self.verbose, data.backend.synchronize) as timings,
        ):
            prepared = self.prepare(data, sample_weight)
            model = self.build_graph(prepared, self.find_neighbors(prepared))
            cut = self.cut_graph(model, self.n_clusters)
            check_columns(self, X, data.rows, reset=True)
            return self.keep_fit(model, cut, data.home, timings)

    def predict(self, X: Any) -> Array:
        """The label of the nearest training row to each row of ``X``.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
        """
        return self._answer("predict", X, label_rule(self.get_fit()))

    def predict_proba(self, X: Any) -> Array:
        """The share of each cluster in the votes of each row's ten nearest training rows.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        float32 array of shape (n_samples, n_clusters)
            Rows sum to 1. The greatest share is that of `predict`'s label, unless that is noise.
        """
        return self._answer("predict_proba", X, soft_membership)

    def _answer(self, name: str, X: Any, rule: Rule) -> Array:
        with self._session() as fitted, naming_columns(X):
            vertices = fitted.model.vertices
            if vertices.points is None:
                raise ValueError(
                    f"{name} needs coordinates, and this model was fitted on a precomputed graph."
                )
            backend, on_device = vertices.backend, is_device_array(X)
            rows = as_rows(backend, X, metric=fitted.parameters["metric"])
            check_columns(self, X, rows, reset=False)
            with progress.record(self.verbose, backend.synchronize), progress.stage("predict"):
                answer = rule(vertices, fitted.cut.labels, rows)
            return move(answer, backend, select_backend("cuda" if on_device else "cpu"))

    def labels_for(self, n_clusters: int | str) -> Array:
        """The training rows' labels for another count, or ``"auto"``, with no new search.

        They are those of a fresh fit with ``n_clusters``. The model is not changed.

        Parameters
        ----------
        n_clusters : int or "auto"
            For example one of `levels_`.
        """
        check_integer("n_clusters", n_clusters, also=["auto"])
        with self._session() as fitted:
            vertices = fitted.model.vertices
            _check_count(n_clusters, len(vertices.of_row), None)
            with progress.record(self.verbose, vertices.backend.synchronize):
                return self._clustered(
                    self._as_fitted().cut_graph(fitted.model, n_clusters).labels, -1
                )

    @property
    def levels_(self) -> list[int]:
        """Up to six counts worth a look, coarse to fine, with `n_clusters_` among them."""
        cut = self.get_fit().cut
        others = [count for count in cut.levels or _peaks(cut.scores) if count != self.n_clusters_]
        return sorted([self.n_clusters_, *map(int, others[: MOST_LEVELS - 1])])

    @property
    def probabilities_(self) -> Array:
        """Per row, the share of its edge weight that stays inside its cluster."""
        with self._session() as fitted:
            backend, graph = fitted.model.vertices.backend, fitted.model.graph
            return self._clustered(membership_strength(backend, graph, fitted.cut.labels), 0)

    @property
    def exemplars_(self) -> list[np.ndarray]:
        """Per cluster, the numbers of up to five typical rows, best first; always NumPy arrays."""
        with self._session() as fitted:
            model, labels = fitted.model, fitted.cut.labels
            strength = membership_strength(model.vertices.backend, model.graph, labels)
            return find_exemplars(model.vertices, _log_volumes(model), strength, labels)

    @contextmanager
    def _session(self) -> Iterator[Fitted]:
        with self.get_fit().model.vertices.backend.session(self.n_jobs):
            yield self._fitted

    def _as_fitted(self, **changes: Any) -> Self:
        """An unfitted copy with the parameters of the fit, whatever `set_params` did since."""
        return type(self)(**self.get_fit().parameters | changes)

    def _export(self, array: Array) -> Any:
        return move(array, self._fitted.model.vertices.backend, self._fitted.home)

    def _per_row(self, per_vertex: Array) -> Array:
        return self._export(per_vertex[self._fitted.model.vertices.of_row])

    def _clustered(self, per_vertex: Array, as_noise: int) -> Array:
        """`_per_row`, with ``as_noise`` for the empty rows where those are noise."""
        vertices = self._fitted.model.vertices
        per_row = per_vertex[vertices.of_row]
        if vertices.empty is not None and self._fitted.parameters.get("noise") == "label":
            per_row[vertices.empty] = as_noise
        return self._export(per_row)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric in SPARSE_METRICS
        tags.input_tags.allow_nan = tags.input_tags.string = self.metric == "mixed"
        if self._precomputed:
            tags.input_tags.pairwise = tags.input_tags.positive_only = True
            tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        fitted = attributes.pop("_fitted", None)
        if fitted is not None:
            attributes["labels_"] = fitted.home.to_host(self.labels_)
        return storage.pack_estimator(attributes, fitted)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        attributes, fitted = storage.unpack_estimator(type(self), stored)
        self.__dict__.update(attributes)
        if fitted is not None:
            self._fitted = fitted


def draw_seed(random_state: Any) -> int:
    """An integer as it is; otherwise one drawn from the ``RandomState``, or from fresh entropy."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random.RandomState()).randint(2**31))
    return int(random_state)


def label_rule(fitted: Fitted) -> Rule:
    """How new rows get labels. Where noise is labelled, an empty document is noise."""
    knows_empty = fitted.model.vertices.empty is not None or fitted.parameters["metric"] == "cosine"
    labels_noise = fitted.parameters.get("noise") == "label"
    return nearest_unless_empty if knows_empty and labels_noise else nearest_labels


def _log_volumes(model: Model) -> Array:
    return log_volumes(model.vertices, model.graph, model.spacing, model.dimension)


def _peaks(scores: dict[int, float]) -> list[int]:
    """The counts above 1 that score higher than the candidates beside them, best first."""
    counts = sorted(scores)
    padded = [-np.inf, *(scores[count] for count in counts), -np.inf]
    peaks = [c for i, c in enumerate(counts) if c > 1 and padded[i] < padded[i + 1] > padded[i + 2]]
    return sorted(peaks, key=lambda count: -scores[count])


def _check_count(n_clusters: int | str, n_rows: int, weights: Array | None) -> None:
    if n_clusters == "auto" or int(n_clusters) <= n_rows:
        return
    if weights is None or int(n_clusters) > float(weights.sum()):
        raise ValueError(f"n_clusters={n_clusters} is more than the rows (n_samples={n_rows}).")


def _warn_of_parts(model: Model, n_clusters: int, min_cluster_size: int | None) -> None:
    vertices = model.vertices
    kept = vertices.backend.xp.ones(len(vertices), bool)
    n_parts = large_components(vertices, model.graph, kept, n_clusters, min_cluster_size)[1]
    if n_parts > n_clusters > 1:
        warnings.warn(
            f"The precomputed graph has {n_parts:,} separate parts and {n_clusters} clusters "
            "are wanted. Nothing says which parts are near, so the smallest are joined. A graph "
            "with more neighbours would link them.",
            ConvergenceWarning,
            stacklevel=2,
        )
