"""``metric="haversine"``."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

from gpuclust import SpectralClustering, nearest_neighbors, pairwise_distances
from tests.helpers import blobs, same_partition


def places(n, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (n, 2)) * [np.pi / 2, np.pi]


@pytest.mark.parametrize("zoom", [1, 1e-7])
def test_distances_are_great_circles(zoom, device):
    X, Y = places(200) * zoom + (zoom < 1), places(20, 1) * zoom + (zoom < 1)
    expected, options = haversine_distances(Y, X), {"metric": "haversine", "device": device}
    np.testing.assert_allclose(pairwise_distances(Y, X, **options), expected, rtol=1e-6)
    found, indices = nearest_neighbors(X, 5, queries=Y, **options)
    np.testing.assert_array_equal(indices, expected.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(found, np.sort(expected, axis=1)[:, :5], rtol=1e-6)


def test_clusters_cross_the_date_line_and_the_pole(device):
    X, y = blobs([(0, 180), (0, 90), (88, 0)], spread=0.5)
    X[y == 2, 1] = np.linspace(-180, 180, 50)
    X[:, 1] = (X[:, 1] + 180) % 360 - 180
    model = SpectralClustering(3, metric="haversine", device=device).fit(np.radians(X))
    assert same_partition(model.labels_, y)
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict(np.radians(X).astype("f4")), model.labels_)


def test_a_radius_is_an_angle():
    X = places(60)
    model = SpectralClustering(1, metric="haversine", affinity="radius", radius=2.0).fit(X)
    assert model.affinity_matrix_.nnz == (haversine_distances(X) <= 2).sum() - 60


def test_degrees_and_other_widths_are_refused():
    with pytest.raises(ValueError, match=r"Column 'lat' reaches 52\.5.*radians"):
        pairwise_distances(pd.DataFrame({"lat": [52.5], "lon": [13.4]}), metric="haversine")
    with pytest.raises(ValueError, match="two columns"):
        pairwise_distances(np.zeros((3, 3)), metric="haversine")
