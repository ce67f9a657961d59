"""The stages of a fit, one by one, and what follows from keeping their records."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.neighbors import kneighbors_graph

from gpuclust import NCNNSC, Chameleon, MChameleon, SpectralClustering
from gpuclust.backends.base import Neighbors
from gpuclust.records import Lists
from gpuclust.validation import open_input
from tests.helpers import ESTIMATORS, blobs, every_estimator, same_partition

X, TRUTH = blobs(spread=1.3)


def brute_force(points, k):
    squared = ((points[:, None] - points) ** 2).sum(axis=2) + np.diag([np.inf] * len(points))
    nearest = np.argsort(squared, axis=1)[:, :k].astype(np.int32)
    return Lists(Neighbors(np.take_along_axis(squared, nearest, 1), nearest))


@pytest.mark.parametrize(
    "estimator",
    [
        *(method(3) for method in ESTIMATORS),
        NCNNSC.as_published(3),
        SpectralClustering(3, affinity="radius", radius=2.5, n_neighbors=4),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_stages_with_another_search_give_the_fit(estimator):
    with open_input(X, "cpu") as data:
        prepared, lists = estimator.prepare(data), None
    while (k := estimator.neighbors_needed(prepared.vertices, lists)) is not None:
        lists = brute_force(prepared.vertices.points, k)
    cut = estimator.cut_graph(estimator.build_graph(prepared, lists), 3)
    assert not hasattr(estimator, "labels_")
    expected = clone(estimator).fit_predict(X)
    np.testing.assert_array_equal(cut.labels[prepared.vertices.of_row], expected)


@pytest.mark.parametrize(
    ("estimator", "fitted_with"),
    [
        *((method(), "auto") for method in ESTIMATORS),
        (SpectralClustering(), 12),
        (MChameleon(), 100),
        (MChameleon.as_published(), 100),
        (Chameleon(), 12),
        (Chameleon(n_partitions=5), 12),
    ],
    ids=lambda value: type(value).__name__,
)
def test_labels_for_gives_a_fresh_fits_labels(estimator, fitted_with):
    rows = blobs(spread=2.5)[0]
    model = clone(estimator).set_params(n_clusters=fitted_with).fit(rows)
    for count in "auto", 1, 3, 9, 60:
        fresh = clone(estimator).set_params(n_clusters=count).fit(rows)
        np.testing.assert_array_equal(model.labels_for(count), fresh.labels_, err_msg=str(count))


@every_estimator
@pytest.mark.parametrize("seed", [None, np.random.RandomState(0)])
def test_a_drawn_seed_is_kept_for_later_cuts(estimator, seed):
    model = estimator(9, random_state=seed).fit(np.random.default_rng(0).random((300, 4)))
    np.testing.assert_array_equal(model.labels_for(9), model.labels_)


@every_estimator
@pytest.mark.parametrize("count", ["auto", 7])
def test_levels_hold_the_count_and_each_can_be_cut(estimator, count):
    model = estimator(count).fit(blobs([(0, 0), (7, 0), (40, 0), (47, 0)], 60)[0])
    levels = model.levels_
    assert model.n_clusters_ in levels and levels == sorted(set(levels)) and len(levels) <= 6
    assert [model.labels_for(level).max() + 1 for level in levels] == levels


def test_the_default_search_is_exact_until_that_is_costly():
    wide = np.random.default_rng(0).standard_normal((14_000, 160), np.float32)
    assert MChameleon(2).fit(wide[:2000]).recall_ == 1
    model = MChameleon(2).fit(wide)
    assert model.recall_ < 1
    np.testing.assert_array_equal(model.predict(wide[::7]), model.labels_[::7])


@every_estimator
@pytest.mark.parametrize("resolution", [0, -1.0, np.inf, np.nan, "high", None])
def test_a_bad_resolution_is_refused(estimator, resolution):
    with pytest.raises(ValueError, match="resolution must be a finite number above 0"):
        estimator(resolution=resolution).fit(X)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("affinity", ["precomputed", "precomputed_nearest_neighbors"])
def test_mchameleon_takes_precomputed_graphs(affinity, dense, device):
    given = kneighbors_graph(X, len(X) - 1 if dense else 12, mode="distance")
    if affinity == "precomputed":
        given.data = np.exp(-(given.data**2) / 4)
    model = MChameleon(affinity=affinity, device=device).fit(given.toarray() if dense else given)
    assert same_partition(model.labels_, TRUTH)
    assert len(model.linkage_) == model.subcluster_labels_.max()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("affinity", ["precomputed", "precomputed_nearest_neighbors"])
def test_mchameleon_takes_a_graph_with_no_edges(affinity):
    model = MChameleon(2, affinity=affinity).fit(scipy.sparse.csr_matrix((6, 6)))
    assert set(model.labels_) == {0, 1}
