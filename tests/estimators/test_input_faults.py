"""Faults that real data has, and what becomes of them."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

from gpuclust import SpectralClustering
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
