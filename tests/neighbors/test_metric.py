import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

from gpuclust.neighbors.distinct import distinct_rows
from gpuclust.neighbors.metric import MOMENT_METRICS, apply_metric, fit_metric
from tests.helpers import ALGEBRAIC_METRICS
from tests.references.spectral import distances


def mapped(backend, X, metric, mass=None):
    rows = backend.to_device(X)
    fitted = fit_metric(backend, rows, metric, None if mass is None else backend.to_device(mass))
    return backend.to_host(apply_metric(backend, fitted, rows)) * fitted.unit


def correlated(n=40, d=5):
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, d)) @ rng.standard_normal((d, d)) * 10.0 ** np.arange(d) + 7


@pytest.mark.parametrize("metric", ALGEBRAIC_METRICS)
@pytest.mark.parametrize("columns", ["plain", "constant", "collinear"])
def test_maps_give_the_metrics_distances(backend, metric, columns):
    X = correlated(d=3)
    extra = {"plain": X[:, :0], "constant": np.full(40, 0.1), "collinear": X[:, 0] - 2 * X[:, 1]}
    X = np.column_stack([X, extra[columns]])
    Y = mapped(backend, X, metric)
    np.testing.assert_allclose(cdist(Y, Y), distances(X, metric), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("metric", MOMENT_METRICS)
def test_mass_counts_a_row_many_times(backend, metric):
    X, counts = correlated(), np.arange(40) % 4 + 1
    Y = np.repeat(mapped(backend, X, metric, counts.astype(float)), counts, axis=0)
    expected = distances(np.repeat(X, counts, axis=0), metric)
    np.testing.assert_allclose(cdist(Y, Y), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("metric", ALGEBRAIC_METRICS)
@pytest.mark.parametrize("power", [-900, 900])
def test_extreme_scales_map_to_the_same_bits(backend, metric, power):
    X = correlated()
    factor = 2.0**power if metric == "euclidean" else 1.0
    expected = mapped(backend, X, metric) * factor
    np.testing.assert_array_equal(mapped(backend, X * 2.0**power, metric), expected)


@pytest.mark.parametrize("metric", ALGEBRAIC_METRICS)
def test_a_row_maps_alike_alone_and_in_a_batch(backend, metric):
    rows = backend.to_device(correlated(d=9))
    fitted = fit_metric(backend, rows, metric)
    batch = backend.to_host(apply_metric(backend, fitted, rows))
    alone = backend.to_host(apply_metric(backend, fitted, rows[13:14].copy()))
    np.testing.assert_array_equal(alone, batch[13:14])


def test_a_float32_sentinel_does_not_flatten_the_other_rows(backend):
    X = (correlated(d=2) * 1e-6).astype(np.float32)
    X[3, 0] = np.finfo(np.float32).max
    np.testing.assert_array_equal(mapped(backend, X, "euclidean"), X)


def test_a_float64_sentinel_is_named(backend):
    X = correlated(d=2)
    X[3, 1] = -1e308
    with pytest.raises(ValueError, match=r"Column 1 reaches -1e\+308"):
        mapped(backend, X, "euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_map_as_dense_ones(backend, metric):
    X = correlated() * (np.random.default_rng(1).random((40, 5)) < 0.5)
    X[:, 0] = np.arange(40) + 1
    found = mapped(backend, scipy.sparse.csr_matrix(X), metric).toarray()
    np.testing.assert_allclose(found, mapped(backend, X, metric), rtol=1e-14)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_distinct_rows_equal_numpys(backend, form):
    rng = np.random.default_rng(2)
    X, weights = rng.integers(-1, 2, (200, 4)) * 1.0, rng.random(200)
    rows, inverse = np.unique(X, axis=0, return_inverse=True)
    found = distinct_rows(backend, backend.to_device(form(X)), backend.to_device(weights))
    np.testing.assert_array_equal(
        scipy.sparse.csr_matrix(backend.to_host(found.rows)).toarray(), rows
    )
    np.testing.assert_array_equal(backend.to_host(found.inverse), inverse)
    mass = np.bincount(inverse, weights)
    np.testing.assert_allclose(backend.to_host(found.mass), mass / mass.mean())
