"""Seeded property tests over awkward inputs."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from tests.helpers import ALGEBRAIC_METRICS, ESTIMATORS, blobs, every_estimator, lattice

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def awkward(rng, most_rows):
    """Ties, repeats, outliers, flat and collinear columns, and uneven scales, at random."""
    n, d = int(most_rows ** rng.uniform(0.1, 1)) + 1, int(rng.choice([1, 2, 3, 5, 12, 40]))
    centres = rng.normal(0, rng.choice([0, 3, 50]), (int(rng.integers(1, 7)), d))
    noise = rng.standard_cauchy((n, d)) if rng.random() < 0.2 else rng.standard_normal((n, d))
    X = centres[rng.integers(len(centres), size=n)] + noise * 10 ** rng.uniform(-1, 1, d)
    if rng.random() < 0.4:
        X = np.round(X / 2) + 0.5
    if rng.random() < 0.3:
        X = X[rng.zipf(1.3, n) % n]
    if rng.random() < 0.3:
        X[:, -1] = X[:, 0] * rng.integers(2) + 1
    if rng.random() < 0.2:
        X[0] *= 1e9
    return X.astype(rng.choice([np.float32, np.float64]))


def check_invariances(seed, device, most_rows):
    rng = np.random.default_rng(seed)
    X, estimator = awkward(rng, most_rows), ESTIMATORS[seed % len(ESTIMATORS)]
    count = int(rng.integers(1, min(len(X), 9) + 1))
    if rng.random() < 0.3 and estimator is not ESTIMATORS[-1]:
        count = "auto"
    model = estimator(count, metric=str(rng.choice(ALGEBRAIC_METRICS)), device=device)
    labels = model.fit(X).labels_
    sizes = np.bincount(labels)
    assert len(sizes) == model.n_clusters_ and sizes.all()
    assert (np.diff(sizes) <= 0).all()
    if count != "auto":
        assert len(sizes) == min(count, len(model.get_fit().model.vertices))
    assert ((model.probabilities_ >= 0) & (model.probabilities_ <= 1)).all()
    np.testing.assert_array_equal(model.predict(X), labels)
    np.testing.assert_array_equal(model.labels_for(count), labels)
    order = rng.permutation(np.tile(np.arange(len(X)), 2))
    changed = X[order] * X.dtype.type(2.0 ** rng.integers(-20, 20))
    np.testing.assert_array_equal(model.set_params(n_jobs=1).fit_predict(changed), labels[order])


@pytest.mark.parametrize("seed", range(150))
def test_awkward_inputs(seed):
    check_invariances(seed, "cpu", 3000)


@pytest.mark.parametrize("seed", range(10))
def test_awkward_inputs_on_cuda(seed, cuda_device):
    check_invariances(seed, cuda_device, 250)


@every_estimator
def test_threads_do_not_change_a_large_fit(estimator):
    X, _ = blobs(lattice(2, 2), 2000 if estimator is ESTIMATORS[-1] else 20_000, 0.25)
    one, all_cores = (estimator(4, n_jobs=n_jobs).fit_predict(X) for n_jobs in (1, -1))
    np.testing.assert_array_equal(one, all_cores)


@every_estimator
def test_cuda_agrees_with_the_cpu(estimator, cuda_device):
    X, _ = blobs(lattice(2, 2), 110, 0.16)
    on_cpu, on_cuda = (estimator(4, device=device).fit(X) for device in ("cpu", cuda_device))
    assert (on_cpu.device_, on_cuda.device_) == ("cpu", "cuda")
    assert ari(on_cpu.labels_, on_cuda.labels_) >= 0.99
    if hasattr(on_cpu, "eigenvalues_"):
        np.testing.assert_allclose(on_cuda.eigenvalues_, on_cpu.eigenvalues_, 0.01, 1e-9)
