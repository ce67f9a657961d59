"""Natural neighbours against the literal definition."""

import numpy as np
import pytest

from gpuclust import natural_neighbors
from gpuclust.neighbors.natural import find_natural
from gpuclust.neighbors.vertices import make_vertices
from tests.references.neighbors import natural, squared_distances


def check_natural(X, device):
    found = natural_neighbors(X, device=device)
    sup, indices, counts, density = natural(np.sqrt(squared_distances(X)))
    assert found.sup == sup
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_array_equal(found.reverse_counts, counts)
    np.testing.assert_allclose(found.reverse_density, density, rtol=1e-12)
    return found


def staircase(n):
    """Rows on their own axes: all list the shortest first, so each column reaches one more."""
    return np.diag(1 + np.arange(n) / n).astype(np.float32)


@pytest.mark.parametrize("n, d", [(2, 1), (3, 2), (150, 2), (120, 20)])
def test_equals_the_definition(device, n, d):
    check_natural(100 * np.random.default_rng(0).standard_normal((n, d)).astype("f4"), device)


def test_the_search_widens_until_sup_is_reached(device):
    assert check_natural(staircase(60), device).sup == 59


def test_equal_rows_are_one_point(device):
    X = np.random.default_rng(0).standard_normal((50, 2))
    source = np.concatenate([np.arange(50), np.zeros(3000, int), np.arange(50)])
    once, repeated = (natural_neighbors(rows, device=device) for rows in (X, X[source]))
    assert repeated.sup == once.sup
    for first, second in zip(once[1:], repeated[1:], strict=True):
        np.testing.assert_array_equal(first[source], second)


def test_one_distinct_row_has_no_neighbours(device):
    found = natural_neighbors(np.ones((4, 2)), device=device)
    assert (found.sup, found.indices.shape, found.reverse_counts.tolist()) == (0, (4, 0), [0] * 4)


@pytest.mark.parametrize("at_least, width", [(0, 5), (9, 9), (100, 29)])
def test_sup_is_capped_and_lists_are_as_long_as_asked(backend, at_least, width):
    vertices = make_vertices(backend, backend.to_device(staircase(30)), "euclidean", None)
    found = find_natural(vertices, max_sup=5, at_least=at_least)
    assert (found.sup, found.neighbors.indices.shape[1], found.recall) == (5, width, 1.0)
    assert int(backend.reverse_counts(found.neighbors.indices, found.sup)[0].sum()) == 30 * 5
