"""What scikit-learn asks of an estimator, and what gpuclust adds."""

import doctest
import io
import sys

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import gpuclust
from gpuclust import MDLSC, NCNNSC, MChameleon, SpectralClustering, progress
from gpuclust.neighbors.vertices import Vertices
from tests.helpers import ESTIMATORS, blobs, every_estimator, same_partition


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [make() for make in ESTIMATORS]
    + [make.as_published(3) for make in (MDLSC, NCNNSC, MChameleon)],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None)
    assert len(results) > 40
    failed = [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    # The two checks of sparse input take whatever has predict_proba for a classifier.
    assert [entry for entry in failed if "'multi_class'" not in str(entry[1].__cause__)] == []


@every_estimator
def test_docstring_example(estimator):
    example = doctest.DocTestParser().get_doctest(estimator.__doc__, {}, "example", None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed


@every_estimator
def test_predict_does_not_depend_on_the_batch(estimator, device):
    X, _ = blobs(spread=2.5)
    model = estimator(3, device=device).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert [model.predict(X[i : i + 1])[0] for i in range(8)] == model.labels_[:8].tolist()


def test_predict_gives_the_nearest_rows_label(device):
    X, _ = blobs(spread=2.5)
    new = np.vstack([blobs(spread=4, seed=1)[0], [[1e6, -1e6]]])
    model = SpectralClustering(3, device=device).fit(X.astype(np.float32))
    nearest = ((new[:, None] - X) ** 2).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(new), model.labels_[nearest])


@every_estimator
def test_an_integer_weight_repeats_the_row(estimator, device):
    X, _ = blobs(spread=2.5)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = estimator(3, device=device).fit(X, sample_weight=weights)
    repeated = estimator(3, device=device).fit(np.repeat(X, weights, axis=0))
    np.testing.assert_array_equal(weighted.labels_, repeated.predict(X))


@every_estimator
def test_labels_for_cuts_again_with_no_search(estimator, device, monkeypatch):
    X, y = blobs(spread=1.2)
    model = estimator(2, device=device).fit(X)
    before = model.labels_.copy()
    monkeypatch.setattr(Vertices, "neighbors", None)
    assert same_partition(model.labels_for(3), y)
    assert len(set(model.labels_for(5))) == 5
    np.testing.assert_array_equal(model.labels_, before)


def test_probabilities_are_the_share_of_weight_kept_inside(device):
    model = SpectralClustering(3, device=device).fit(blobs(spread=2.5)[0])
    W = model.affinity_matrix_.toarray()
    inside = (W * (model.labels_[:, None] == model.labels_)).sum(axis=1)
    np.testing.assert_allclose(model.probabilities_, inside / W.sum(axis=1))
    assert model.probabilities_.min() < 0.9


def test_the_embedding_is_in_row_order(device):
    X, y = blobs()
    model = SpectralClustering(3, device=device).fit(X)
    np.testing.assert_allclose(model.embedding_ @ model.embedding_.T, y[:, None] == y, atol=1e-5)


@pytest.mark.parametrize("estimator", [SpectralClustering, MDLSC, NCNNSC, MChameleon])
@pytest.mark.parametrize(
    "centres, sizes, least, count",
    [
        ([(0, 0)], [1000], 300, 1),
        ([(0, 0), (7, 0)], [1000, 200], 300, 1),
        ([(0, 0), (8, 0), (0, 9)], [600, 600, 100], 300, 2),
        ([(0, 0), (8, 0), (0, 9)], [600, 600, 100], 50, 3),
    ],
)
def test_a_large_least_size_cuts_no_blob_in_half(estimator, centres, sizes, least, count):
    model = estimator(min_cluster_size=least).fit(blobs(centres, sizes, 1.0)[0])
    scores = model.cluster_count_scores_
    assert model.n_clusters_ == max(scores, key=scores.get) == count


@every_estimator
def test_min_cluster_size_decides_what_is_an_island(estimator):
    X, y = blobs([(0, 0), (5, 0), (30, 30)], [300, 300, 25], 1.0)
    assert same_partition(estimator(2, min_cluster_size=12).fit_predict(X), y == 2)
    assert np.bincount(estimator(2, min_cluster_size=26).fit_predict(X)).min() > 250


@every_estimator
def test_an_unfitted_model_says_so(estimator):
    for use in (lambda m: m.labels_for(2), lambda m: m.probabilities_):
        with pytest.raises(NotFittedError):
            use(estimator(2))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("verbose", "stream", "quiet_seconds", "shown"),
    [
        (None, Terminal, 0, True),
        (None, Terminal, 1e9, False),
        (None, io.StringIO, 0, False),
        (True, io.StringIO, 1e9, True),
        (False, Terminal, 0, False),
    ],
)
def test_progress_bars(verbose, stream, quiet_seconds, shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    model = SpectralClustering(3, verbose=verbose).fit(blobs(spread=2.5)[0])
    text = sys.stderr.getvalue()
    assert all(stage in text for stage in model.timings_) if shown else text == ""
    assert {"search", "graph", "coarsen", "cut"} <= set(model.timings_)


def test_every_public_name_loads():
    assert all(getattr(gpuclust, name) is not None for name in gpuclust.__all__)
