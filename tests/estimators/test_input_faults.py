"""Faults that real data has, and what becomes of them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from gpuclust import MDLSC, NCNNSC, MChameleon, SpectralClustering, pairwise_distances
from tests.helpers import blobs, same_partition


def every_entry(matrix):
    stored = scipy.sparse.csr_matrix(np.ones(matrix.shape))
    stored.data[:] = matrix.ravel()
    return stored


@pytest.mark.parametrize("form", [np.asarray, every_entry])
def test_distances_may_be_rounded_below_zero_or_unknown(form, device):
    X, y = blobs()
    distances = cdist(X, X)
    known = distances < 1.2
    known[known.sum(axis=1) < 4] |= distances[known.sum(axis=1) < 4] < 3
    model = SpectralClustering(3, affinity="precomputed_nearest_neighbors", device=device)
    expected = model.fit(scipy.sparse.csr_matrix(distances * known)).affinity_matrix_
    given = np.where(known, distances, np.inf)
    for diagonal in (-4e-7, np.inf):
        np.fill_diagonal(given, diagonal)
        assert same_partition(model.fit_predict(form(given)), y)
        assert abs(model.affinity_matrix_ - expected).max() < 1e-6
    for value, message in [(-0.01, "Negative"), (-np.inf, "infinity"), (np.nan, "NaN in row 3")]:
        given[3, 4] = value
        with pytest.raises(ValueError, match=message):
            model.fit(form(given))


SQUARE = [(0, 0, 0), (8, 0, 3), (0, 8, 6), (8, 8, 0)]
STANDARDISING = ["standardized", "mahalanobis", "weighted_mahalanobis", "mixed"]


@pytest.mark.parametrize("columns", [1, slice(None)])
@pytest.mark.parametrize("metric", STANDARDISING)
def test_one_wild_row_does_not_hide_the_clusters(metric, columns, device):
    X, y = blobs(SQUARE, 60)
    X[0, columns] = -99999
    labels = MDLSC(4, metric=metric, device=device).fit_predict(X)
    assert same_partition(labels[1:], y[1:])


@pytest.mark.parametrize("marker", [-99999, 9e9, 3e38])
@pytest.mark.parametrize("share", [0.002, 0.15])
def test_markers_hardly_move_the_other_distances(marker, share):
    rng = np.random.default_rng(0)
    flags, rare = rng.random(1500) < 0.4, rng.exponential(size=1500) * (rng.random(1500) < 0.3)
    clean = np.column_stack([rng.normal(50, 9, 1500), flags, rare]).astype(np.float32)
    spoilt = clean.copy()
    spoilt[-int(share * 1500) :] = marker
    found, expected = (pairwise_distances(X, X[:9], metric="standardized") for X in (spoilt, clean))
    np.testing.assert_allclose(found[:99], expected[:99], rtol=0.5 if share > 0.1 else 0.02)


def test_clean_columns_and_the_published_method_keep_plain_moments():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.lognormal(0, 0.7, 400), rng.random(400) < 0.02, rng.integers(5, size=400)]
    )
    X[:120, 2] += 1000
    np.testing.assert_allclose(MDLSC(2).fit(X).correlation_, np.corrcoef(X.T), atol=1e-12)
    X[0] = -99999
    np.testing.assert_allclose(MDLSC.as_published(2).fit(X).correlation_, np.corrcoef(X.T))


def tfidf(empty):
    rng, topics = np.random.default_rng(0), np.arange(300) % 5
    own = rng.random((300, 14)) < 0.6
    words = np.where(
        own,
        topics[:, None] * 30 + rng.integers(30, size=own.shape),
        rng.integers(150, 400, own.shape),
    )
    counts = np.zeros((300 + empty, 400))
    np.add.at(counts, (np.arange(300)[:, None], words), 1)
    return TfidfTransformer().fit_transform(counts), topics


@pytest.mark.parametrize("form", ["sparse", "dense", "reduced"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_empty_documents_leave_the_others_alone(form, metric, device):
    X, topics = tfidf(6)
    if form != "sparse":
        X = (
            X.toarray()
            if form == "dense"
            else normalize(TruncatedSVD(20, random_state=0).fit_transform(X))
        )
    model = MChameleon(5, metric=metric, device=device)
    alone = model.fit_predict(X[:300])
    assert adjusted_rand_score(topics, alone) > 0.9
    np.testing.assert_array_equal(model.fit_predict(X)[:300], alone)
    np.testing.assert_array_equal(model.predict(X[300:]), model.labels_[300:])


@pytest.mark.parametrize("estimator", [SpectralClustering, NCNNSC, MChameleon])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_empty_documents_are_noise_where_noise_is_labelled(estimator, metric, device):
    X = tfidf(6)[0]
    model = estimator(5, metric=metric, noise="label", device=device)
    alone = model.fit_predict(X[:300])
    np.testing.assert_array_equal(model.fit_predict(X), [*alone, *[-1] * 6])
    assert not model.probabilities_[300:].any()
    loaded = pickle.loads(pickle.dumps(model))
    assert (loaded.labels_for(2)[300:] == -1).all()
    np.testing.assert_array_equal(loaded.predict(X[290:]), model.labels_[290:])


def test_zero_rows_among_measurements_are_a_place():
    X, _ = blobs(np.eye(2, 20) * 30 + 5, 60)
    model = SpectralClustering(2).fit(np.vstack([X, np.zeros((30, 20))]))
    assert len(model.get_fit().model.vertices) == 121


def test_no_cosine_distance_is_reported_for_an_empty_row(device):
    with pytest.raises(ValueError, match="Row 300 is all zeros in X"):
        pairwise_distances(tfidf(1)[0], metric="cosine", device=device)


def test_a_pickle_is_sized_by_the_stored_values():
    rows = scipy.sparse.csr_matrix(tfidf(0)[0])
    wide = scipy.sparse.csr_matrix((rows.data, rows.indices * 2000, rows.indptr), (300, 2**20))
    model = SpectralClustering(5).fit(wide)
    stored = pickle.dumps(model)
    assert len(stored) < 100 * wide.nnz
    np.testing.assert_array_equal(pickle.loads(stored).predict(wide), model.labels_)


DAYS = np.arange(6).astype("datetime64[D]").astype("datetime64[us]")
FAULTS = {
    "holds dates": DAYS,
    "dates": np.where(np.arange(6) == 2, np.datetime64("NaT", "D"), DAYS),
    "holds durations": DAYS - DAYS[0],
    "text 'n/a' in row 2": ["1", "2", "n/a", "4", "5", "6"],
    "NaN in row 2": [1, 2, None, 4, 5, 6],
    "NaN in row 1": [True, None, False, True, True, True],
    "infinity in row 5": [1.0, 2.0, 3.0, 4.0, 5.0, np.inf],
    "reaches -1e": [1.0, 2.0, 3.0, 4.0, 5.0, -1e308],
    "cannot be used": [[1], [2], [3], [4], [5], [6]],
}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_frame_names_its_column(frame, fault):
    X = frame({"size": np.arange(6.0), "when {0}": FAULTS[fault]})
    model = SpectralClustering(2).fit(frame({"size": np.arange(6.0), "when {0}": np.ones(6)}))
    calls = [SpectralClustering(2).fit, pairwise_distances, model.predict]
    for call in calls[: 2 if fault.startswith("reaches") else 3]:
        with pytest.raises(ValueError, match=fault) as caught:
            call(X)
        assert "'when {0}'" in str(caught.value)


def test_an_array_of_dates_is_not_taken_for_numbers():
    rows = [[day, 1.5] for day in FAULTS["dates"]]
    for X in FAULTS["dates"][:, None], rows, np.array(rows, object):
        with pytest.raises(ValueError, match="Column 0 of X holds dates"):
            SpectralClustering(2).fit(X)
