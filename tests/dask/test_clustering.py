"""`DistributedClustering`, held to the single-machine result."""

import itertools
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

from bench import workloads
from gpuclust import MDLSC, NCNNSC, LimitError, MChameleon, SpectralClustering
from gpuclust.dask import DistributedClustering, fit
from gpuclust.dask.representatives import Plan, draw_representatives
from gpuclust.dask.tasks import constant
from tests.dask.cluster import partitioned, worker_killed_at
from tests.helpers import blobs

GRID = workloads.grid(3000)[0]
GRID = np.vstack([GRID, GRID[:200]])
GRID = GRID[np.argsort(GRID[:, 0])]
CUTS = [0, 1, 1500, 1500, 2100]


@pytest.fixture
def searches(monkeypatch):
    """The k of each search that a fit hands to the cluster."""
    seen, search_blocks = [], fit.search_blocks

    def recorded(blocks, starts, k, *others):
        seen.append(k)
        return search_blocks(blocks, starts, k, *others)

    monkeypatch.setattr(fit, "search_blocks", recorded)
    return seen


@pytest.mark.parametrize(
    "estimator",
    [SpectralClustering(16), MDLSC(noise="label"), NCNNSC(16, noise="label"), MChameleon(16)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_few_rows_give_the_single_machine_result(client, searches, estimator):
    model = DistributedClustering(estimator, len(GRID)).fit(partitioned(GRID, CUTS, known=False))
    expected = clone(estimator).fit(GRID)
    assert searches and model.mode_ == "exact" and not hasattr(estimator, "labels_")
    assert (model.n_clusters_, model.n_vertices_) == (expected.n_clusters_, 3000)
    np.testing.assert_array_equal(model.labels_.compute(), expected.labels_)
    np.testing.assert_array_equal(model.estimator_.probabilities_, expected.probabilities_)
    new = GRID[::7] + 0.01
    labels = model.predict(partitioned(new, [0, 90]))
    np.testing.assert_array_equal(labels.compute(), expected.predict(new))
    shares = model.predict_proba(partitioned(new, [0, 90]))
    np.testing.assert_array_equal(shares.compute(), expected.predict_proba(new))


@pytest.mark.parametrize("max_vertices", [2000, 1500])
def test_an_approximate_search_runs_on_one_worker(searches, max_vertices):
    X, truth = workloads.manifold(2000, 40, 4)
    estimator, new = SpectralClustering(4, search="approximate"), X[::5] + np.float32(0.05)
    model = DistributedClustering(estimator, max_vertices).fit(partitioned(X, [700]))
    assert not searches and adjusted_rand_score(truth, model.labels_.compute()) > 0.9
    local = estimator.fit(X) if model.mode_ == "exact" else model.estimator_
    assert model.estimator_.recall_ == local.recall_ < 1
    assert not (model.estimator_.affinity_matrix_ != local.affinity_matrix_).nnz
    shares = model.predict_proba(partitioned(new, [9])).compute()
    np.testing.assert_array_equal(shares, local.predict_proba(new))
    np.testing.assert_array_equal(shares.argmax(axis=1), local.predict(new))


def test_a_fit_that_widens_its_lists_searches_again(searches):
    X, estimator = blobs()[0], SpectralClustering(3, affinity="radius", radius=2, n_neighbors=5)
    model = DistributedClustering(estimator).fit(partitioned(X, [70]))
    assert len(searches) > 1
    assert not (model.estimator_.affinity_matrix_ != estimator.fit(X).affinity_matrix_).nnz


def test_lists_of_differently_rounded_points_are_not_used(monkeypatch):
    X, estimator = blobs()[0], SpectralClustering(3, device="cpu")
    checksums, search_blocks = itertools.count(), fit.search_blocks
    monkeypatch.setattr(fit.Packed, "checksum", property(lambda _: next(checksums)))
    monkeypatch.setattr(fit, "search_blocks", lambda *given: search_blocks(*given)[::-1])
    with dask.config.set(scheduler="synchronous"):
        model = DistributedClustering(estimator).fit(partitioned(X, [70]))
        assert not (model.estimator_.affinity_matrix_ != estimator.fit(X).affinity_matrix_).nnz


@pytest.mark.parametrize("method", [SpectralClustering, MChameleon])
@pytest.mark.parametrize(("workload", "count"), [(workloads.grid, 16), (workloads.moons, 2)])
def test_representatives_lose_little(client, method, workload, count):
    X, truth = workload(80_000)
    order = np.argsort(X[:, 0])
    X, truth = X[order], truth[order]
    model = DistributedClustering(method(count), 20_000)
    labels = model.fit_predict(partitioned(X, [0, 900, 30_000, 30_000])).compute()
    assert (model.mode_, model.n_vertices_) == ("representatives", 20_000)
    whole = adjusted_rand_score(truth, method(count).fit_predict(X))
    assert adjusted_rand_score(truth, labels) >= whole - 0.01
    assert (np.diff(np.bincount(labels)) <= 0).all()


def test_representatives_depend_on_neither_order_nor_partitions(client):
    model = DistributedClustering(MDLSC(16), 1000)
    order = np.random.default_rng(0).permutation(len(GRID))
    first = model.fit_predict(partitioned(GRID, CUTS, known=False)).compute()
    second = model.fit_predict(partitioned(GRID[order], [2000])).compute()
    np.testing.assert_array_equal(first[order], second)


def test_many_repeats_of_few_rows_give_the_single_machine_result():
    X = blobs()[0]
    X = X[np.random.default_rng(0).integers(len(X), size=20_000)]
    model = DistributedClustering(SpectralClustering(3), 150).fit(partitioned(X, [5000]))
    assert (model.mode_, model.n_vertices_) == ("representatives", 150)
    np.testing.assert_array_equal(model.labels_.compute(), SpectralClustering(3).fit_predict(X))


@pytest.mark.parametrize("n_rare", [30, 150])
def test_a_rare_cluster_in_one_partition_is_found(n_rare):
    X, truth = blobs([(0, 0), (12, 0)], 30_000)
    X = np.vstack([X, np.random.default_rng(0).normal((6, 14), 0.3, (n_rare, 2))])
    model = DistributedClustering(SpectralClustering(3, min_cluster_size=20), 2000)
    labels = model.fit_predict(partitioned(X, [25_000, 60_000])).compute()
    assert model.n_vertices_ == 2000
    assert (labels[60_000:] == 2).all()
    assert adjusted_rand_score(truth, labels[:60_000]) == 1


def test_thin_noise_is_sampled_as_thinly_as_the_rest():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.random((57_000, 2)), rng.uniform(-2, 3, (3000, 2))])
    plan = Plan(3000, 15, "euclidean", 0, "cpu")
    rows, weights = dask.compute(*draw_representatives([constant(X)], len(X), plan))
    assert weights.sum() == len(X) and len(rows) == 3000
    assert 110 < (np.abs(rows - 0.5).max(axis=1) > 0.5).sum() < 180  # 144 expected


@pytest.mark.parametrize(("max_vertices", "function"), [(4000, "_merge"), (1500, "_tally")])
def test_a_killed_worker_changes_nothing(client, tmp_path, max_vertices, function):
    model = DistributedClustering(SpectralClustering(16), max_vertices)
    X = partitioned(GRID, CUTS)
    calm = model.fit_predict(X).compute(), model.estimator_.embedding_
    with worker_killed_at(client, function, tmp_path):
        np.testing.assert_array_equal(model.fit_predict(X).compute(), calm[0])
    np.testing.assert_array_equal(model.estimator_.embedding_, calm[1])


@pytest.mark.parametrize("max_vertices", [150, 100])
def test_the_work_runs_on_the_estimators_device(device, max_vertices):
    X, truth = blobs()
    with dask.config.set(scheduler="synchronous"):
        model = DistributedClustering(SpectralClustering(3, device=device), max_vertices)
        chunked = partitioned(X, [60, 60])
        labels = model.fit_predict(chunked).compute()
        np.testing.assert_array_equal(model.predict(chunked).compute(), labels)
        assert model.device_ == model.estimator_.device_ == device
    assert adjusted_rand_score(truth, labels) == 1


@pytest.mark.parametrize("max_vertices", [150, 80])
def test_labels_line_up_with_a_filtered_frame_and_array(client, max_vertices):
    X, truth = blobs()
    table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "truth": truth})
    table.loc[:49, "truth"] = -1
    frame = dd.from_pandas(table, npartitions=3)
    frame = frame[frame.truth >= 0]
    model = DistributedClustering(SpectralClustering(3), max_vertices).fit(frame[["x", "y"]])
    joined = frame.assign(fitted=model.labels_, again=model.predict(frame[["x", "y"]])).compute()
    assert adjusted_rand_score(joined.truth, joined.fitted) == 1
    assert joined.fitted.equals(joined.again) and list(model.feature_names_in_) == ["x", "y"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["y", "x"]])
    array = frame[["x", "y"]].to_dask_array()
    first = array[model.fit_predict(array) == 0].compute()
    np.testing.assert_array_equal(first, joined[joined.fitted == 0][["x", "y"]])


def test_a_pickle_predicts_with_no_cluster(cluster):
    X = partitioned(GRID, [1500])
    with Client(cluster):
        model = DistributedClustering(MChameleon(16, random_state=None), 1000).fit(X)
        labels, stored = model.labels_.compute(), pickle.dumps(model)
    np.testing.assert_array_equal(pickle.loads(stored).predict(X).compute(), labels)


def test_a_workers_warning_reaches_the_caller(client):
    with pytest.warns(ConvergenceWarning, match="1 distinct row"):
        model = DistributedClustering(SpectralClustering(3), 20).fit(da.ones((60, 2), chunks=25))
    assert not model.labels_.compute().any()


def test_a_graph_past_a_workers_memory_is_refused(client):
    with pytest.raises(LimitError, match="Lower max_vertices"):
        DistributedClustering(SpectralClustering(), 10**7).fit(da.ones((4_000_000, 1)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DistributedClustering(KMeans()), "one of gpuclust's"),
        (DistributedClustering(SpectralClustering(affinity="precomputed")), "coordinates"),
        (DistributedClustering(SpectralClustering(0)), "n_clusters must be"),
        (DistributedClustering(SpectralClustering(), 0.5), "max_vertices must be"),
        (DistributedClustering(SpectralClustering(9), 5), "more than max_vertices"),
        (DistributedClustering(SpectralClustering(99)), "more than the rows"),
    ],
)
def test_bad_parameters_name_their_cause(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(partitioned(GRID[:20], [5]))
    with pytest.raises(NotFittedError):
        model.predict(partitioned(GRID, []))


@pytest.mark.parametrize("filtered", [False, True])
def test_labels_line_up_with_a_frame_whose_files_dask_would_join(tmp_path, filtered):
    X, truth = blobs(sizes=[300, 200, 100])
    table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "truth": truth})
    table = table.assign(**{f"other{i}": np.arange(600) % 7 for i in range(12)})
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).astype({"x": "Float64"})
    if filtered:
        frame = frame[frame.other0 > 0].persist()
    labels = DistributedClustering(SpectralClustering(3), 200).fit_predict(frame[["x", "y"]])
    found = frame.assign(cluster=labels).compute()
    assert adjusted_rand_score(found.truth, found.cluster) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("max_vertices", [700, 10_000])
def test_empty_rows_are_noise_and_hide_no_cluster(metric, max_vertices):
    X, y = blobs(np.random.default_rng(5).normal(size=(5, 64)), 400, 1.5)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[::40] = 0
    estimator, rows = MChameleon(metric=metric, noise="label"), da.from_array(X, chunks=(700, 64))
    with dask.config.set(scheduler="synchronous"):
        model = DistributedClustering(estimator, max_vertices=max_vertices).fit(rows)
        labels = model.labels_.compute()
        np.testing.assert_array_equal(model.predict(rows).compute(), labels)
    assert (labels[::40] == -1).all() and (labels < 0).mean() < 0.05
    assert adjusted_rand_score(y[labels >= 0], labels[labels >= 0]) > 0.97
