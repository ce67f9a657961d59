"""The default graph, against its formula on a dense float64 matrix."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust import SpectralClustering


def by_formula(X, k=15):
    squared = cdist(X, X, "sqeuclidean") + np.diag(np.full(len(X), np.inf))
    rising = np.sort(squared, axis=1)[:, :k]
    dimension = 2 / np.log(rising[:, -1:] / rising[:, :-1]).mean()
    scales = np.sqrt(rising[:, 6])
    ratios = squared / np.outer(scales, scales)
    kernel = np.exp(-ratios) * np.maximum(3 / (2 + ratios ** (max(dimension - 4, 0) / 2)), 0.05)
    median = np.median(scales**2)
    density = np.clip(median / (median + scales**2), 1e-4, 0.75)
    listed = squared <= rising[:, -1:]
    shares = np.where(listed & listed.T, 1, 0.4 * (listed | listed.T))
    return np.maximum(kernel, 1e-6) * np.outer(density, density) * shares


@pytest.mark.parametrize("columns", [2, 8, 40])
def test_the_default_graph_follows_its_formula(device, columns):
    X = np.random.default_rng(columns).normal(size=(151, columns))
    X[:9] += 3  # a group shorter than a list, whose further edges cross a gap
    graph = SpectralClustering(2, device=device).fit(X).affinity_matrix_
    np.testing.assert_allclose(graph.toarray(), by_formula(X), rtol=1e-4)
