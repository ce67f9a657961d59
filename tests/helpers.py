"""Seeded data, and the estimators that every common test covers."""

import numpy as np
import pytest
import scipy.sparse

from gpuclust import MDLSC, NCNNSC, Chameleon, MChameleon, SpectralClustering
from gpuclust.backends.base import Graph

ESTIMATORS = [SpectralClustering, MDLSC, NCNNSC, MChameleon, Chameleon]
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: e.__name__)

ALGEBRAIC_METRICS = ("euclidean", "cosine", "standardized", "mahalanobis", "weighted_mahalanobis")
"""Those with a closed form, on any number of columns."""

TRIANGLE = [(0, 0), (10, 0), (4, 9)]


def blobs(centres=TRIANGLE, sizes=50, spread=0.7, seed=0):
    """Shuffled Gaussians and their labels."""
    rng, centres = np.random.default_rng(seed), np.asarray(centres, float)
    labels = rng.permutation(np.repeat(np.arange(len(centres)), sizes))
    return centres[labels] + spread * rng.standard_normal((len(labels), centres.shape[1])), labels


def lattice(rows, columns):
    return [(i, j) for i in range(rows) for j in range(columns)]


def same_partition(first, second):
    pairs = set(zip(np.asarray(first).tolist(), np.asarray(second).tolist(), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def path_matrix(n):
    return scipy.sparse.diags([np.ones(n - 1)] * 2, [-1, 1], format="csr")


def lattice_matrix(n):
    return scipy.sparse.kronsum(path_matrix(n), path_matrix(n), format="csr")


def graph_of(backend, matrix):
    matrix = scipy.sparse.csr_matrix(matrix)
    parts = matrix.indptr.astype("i8"), matrix.indices.astype("i4"), matrix.data.astype("f4")
    return Graph(*map(backend.to_device, parts))
