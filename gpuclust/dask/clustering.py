"""The estimator for data on a Dask cluster."""

from typing import Any, Self

import dask.array
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust import storage
from gpuclust.dask.fit import fit_on_cluster
from gpuclust.dask.locator import Locator
from gpuclust.dask.partitions import Partitions, open_partitions, survey
from gpuclust.dask.representatives import Plan, draw_representatives
from gpuclust.dask.tasks import (
    Task,
    as_array,
    constant,
    keep,
    on_device,
    require_worker_memory,
    settle_device,
    task,
)
from gpuclust.estimators.base import GraphClusterer, draw_seed, label_rule
from gpuclust.neighbors.membership import Rule, soft_membership
from gpuclust.parameters import check_integer

MAX_VERTICES = 500_000
"""The default for ``max_vertices``."""

_LEAST_NEIGHBORS = 15  # islands are judged by lists at least this long
_ROW_COPIES = 4  # a fit holds the rows as given, mapped, distinct and in cells
_BYTES_PER_NEIGHBOR = 48  # the lists as found and as used, and the graph


def _locator(model: GraphClusterer) -> Locator:
    fitted = model.get_fit()
    vertices = fitted.model.vertices
    return Locator(vertices, vertices.backend.to_host(fitted.cut.labels))


def _answer(rule: Rule, rows: np.ndarray, locator: Locator, device: str) -> np.ndarray:
    with on_device(device) as backend:
        labels, given = backend.to_device(locator.values), backend.to_device(rows)
        return backend.to_host(rule(locator.on(backend), labels, given))


def _describe(model: GraphClusterer) -> tuple[int, list[int], int, Rule]:
    return (
        model.n_clusters_,
        model.levels_,
        len(model.get_fit().model.vertices),
        label_rule(model.get_fit()),
    )


def _answers(rule: Rule, partitions: Partitions, locator: Task, device: str) -> list[Task]:
    return [task(_answer, rule, block, locator, device) for block in partitions.blocks]


class DistributedClustering(storage.PickledByName, ClusterMixin, BaseEstimator):
    """Fit one of gpuclust's estimators to a Dask array or frame.

    Up to ``max_vertices`` rows, the workers share the search and one of them cuts the graph,
    which gives the estimator's own result. Beyond that, the estimator is fitted in the same way on
    weighted representatives, and each row takes the label of the nearest one. The result does not
    depend on the partitions or on the workers. The current Dask client is used if there is one.

    Parameters
    ----------
    estimator : SpectralClustering, MDLSC, NCNNSC, MChameleon or Chameleon
        It is copied, and not changed. Its ``device`` is where the workers compute, and its
        ``random_state`` also picks the representatives. Only an exact search is shared.
    max_vertices : int, default=500_000
        The most rows that one worker is to hold and cut.

    Attributes
    ----------
    labels_ : int32 Dask array of shape (n_samples,)
        Lazy, with one chunk for each partition of ``X``.
    mode_ : {"exact", "representatives"}
        Whether the graph was built on all rows.
    n_clusters_ : int
    levels_ : list of int
        The estimator's counts worth a look.
    n_vertices_ : int
        The distinct rows in the graph.
    estimator_ : estimator
        The fitted copy; see the property.
    device_ : str

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import SpectralClustering, metrics
    >>> from gpuclust.dask import DistributedClustering
    >>> X, y = make_moons(5000, noise=0.05, random_state=0)
    >>> model = DistributedClustering(SpectralClustering(2), max_vertices=1000)
    >>> labels = model.fit_predict(da.from_array(X, chunks=(1250, 2)))
    >>> model.mode_, metrics.accuracy(y, labels.compute()) > 0.99
    ('representatives', True)
    """

    def __init__(self, estimator: GraphClusterer, max_vertices: int = MAX_VERTICES) -> None:
        self.estimator = estimator
        self.max_vertices = max_vertices

    def _check_parameters(self) -> None:
        if not isinstance(self.estimator, GraphClusterer):
            raise ValueError(
                "estimator must be one of gpuclust's, such as SpectralClustering(); "
                f"got {self.estimator!r}."
            )
        self.estimator.check_parameters()
        if get_tags(self.estimator).input_tags.pairwise:
            raise ValueError("DistributedClustering needs coordinates, not a precomputed graph.")
        check_integer("max_vertices", self.max_vertices, 2)

    def _settled(self, shape: tuple[int, int]) -> Any:
        """A copy of the estimator that gives the same result on any worker, every time."""
        estimator = self.estimator
        if estimator.n_clusters != "auto" and int(estimator.n_clusters) > self.max_vertices:
            raise ValueError(
                f"n_clusters={estimator.n_clusters} is more than max_vertices={self.max_vertices}."
            )
        seed = draw_seed(estimator.random_state)
        device = settle_device(estimator.device, shape)
        return clone(estimator).set_params(random_state=seed, device=device)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``.

        Parameters
        ----------
        X : Dask array or frame of shape (n_samples, n_features)
            Dense. Partitions may be empty, sorted, or of unknown length. They are read several
            times, so persist ``X`` first if it is costly to compute.
        y : ignored
        """
        self._check_parameters()
        partitions = open_partitions(X, self.estimator.metric)
        seen = survey(partitions)
        estimator = self._settled((seen.n_rows, partitions.width))
        device, size = estimator.device, min(seen.n_rows, int(self.max_vertices))
        k = max(estimator.n_neighbors, _LEAST_NEIGHBORS)
        row_bytes = partitions.width * partitions.dtype.itemsize
        require_worker_memory(
            size * (_ROW_COPIES * row_bytes + _BYTES_PER_NEIGHBOR * min(k, size)),
            f"Cutting the graph of {size:,} rows on one worker",
            "Lower max_vertices, or give the workers more memory.",
        )
        exact = size == seen.n_rows
        if exact:
            rows, weights = keep([task(np.concatenate, partitions.blocks)])[0], None
        else:
            plan = Plan(size, k, estimator.metric, estimator.random_state, device, estimator.search)
            rows, weights = draw_representatives(partitions.blocks, seen.n_rows, plan)
        fitted = fit_on_cluster(estimator, rows, weights)
        model, locator = keep([fitted, task(_locator, fitted)])
        self.n_clusters_, self.levels_, self.n_vertices_, self._rule = task(
            _describe, model
        ).compute()

        if exact:
            [labels] = keep([task(getattr, model, "labels_")])
            parts = task(np.split, labels, seen.starts[1:-1])
            blocks = [parts[i] for i in range(len(seen.lengths))]
        else:
            blocks = _answers(self._rule, partitions, locator, device)
        # Dask lines up an array of unknown lengths only with another such array.
        lengths = partitions.lengths if isinstance(X, dask.array.Array) else seen.lengths
        self.labels_ = as_array(blocks, lengths, np.int32)
        self.mode_, self.device_ = "exact" if exact else "representatives", device
        self._on_workers: tuple[Task, Task] | None = model, locator
        self._model: GraphClusterer | None = None
        self._metric = estimator.metric
        validate_data(self, partitions.header, skip_check_array=True)
        return self

    def predict(self, X: Any) -> Any:
        """Label each row of a Dask array or frame as its nearest fitted row, lazily.

        The result is an int32 Dask array with one chunk for each partition of ``X``.

        Parameters
        ----------
        X : Dask array or frame of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        return self._lazily(self._rule, X, np.int32)

    def predict_proba(self, X: Any) -> Any:
        """The estimator's ``predict_proba`` of a Dask array or frame ``X``, lazily.

        The result is a float32 Dask array of shape (n_samples, n_clusters).

        Parameters
        ----------
        X : Dask array or frame of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        return self._lazily(soft_membership, X, np.float32, self.n_clusters_)

    def _lazily(self, rule: Rule, X: Any, dtype: Any, *width: int) -> Any:
        partitions = open_partitions(X, self._metric)
        validate_data(self, partitions.header, reset=False, skip_check_array=True)
        if self._on_workers is None:
            locator = constant(_locator(self.estimator_))
            device = settle_device("cpu" if self.device_ == "cpu" else "auto")
        else:
            locator, device = self._on_workers[1], self.device_
        blocks = _answers(rule, partitions, locator, device)
        return as_array(blocks, partitions.lengths, dtype, *width)

    @property
    def estimator_(self) -> GraphClusterer:
        """The fitted estimator, fetched from its worker at the first use.

        Under ``mode_ == "representatives"`` its per-row results are those of the representatives.
        """
        check_is_fitted(self)
        if self._model is None:
            assert self._on_workers is not None
            self._model = self._on_workers[0].compute()
        return self._model

    def __getstate__(self) -> dict[str, Any]:
        """The fitted estimator, without ``labels_`` or anything else that lives on a cluster."""
        left_out = "labels_", "_on_workers", "_model", "_metric", "_rule"
        attributes = {name: value for name, value in vars(self).items() if name not in left_out}
        return storage.pack_wrapper(attributes, self.estimator_ if "mode_" in attributes else None)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        attributes, model = storage.unpack_wrapper(type(self), stored)
        self.__dict__.update(attributes)
        if model is not None:
            self._on_workers, self._model, self.levels_ = None, model, model.levels_
            self._metric = model.get_fit().parameters["metric"]
            self._rule = label_rule(model.get_fit())
