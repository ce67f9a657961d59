"""The primitives over rows and neighbour lists, against float64 NumPy."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from gpuclust.backends.base import Neighbors
from tests.backends.helpers import assert_close, assert_same, both_reals, call, random_lists

SHAPES = [(0, 3), (1, 1), (31, 2), (33, 3), (65, 17), (257, 4), (9, 300)]


def assert_sorted(backend, rows, dense):
    order, differs = call(backend, "sort_rows", rows)
    keys = list(map(tuple, dense.tolist()))
    expected = sorted(range(len(keys)), key=keys.__getitem__)
    assert_same(order, expected, np.int32)
    changes = [at == 0 or keys[i] != keys[expected[at - 1]] for at, i in enumerate(expected)]
    assert_same(differs, changes, bool)


def tied_rows(n, d, real):
    """Repeated rows of few values: both zeros, a subnormal, and neighbouring floats."""
    rng = np.random.default_rng(n)
    tiny, above_one = np.finfo(real).smallest_subnormal, np.nextafter(real(1), real(2))
    values = np.array([-3e30, -1, -tiny, -0.0, 0, 0, 0, 0, tiny, 1, above_one], real)
    return rng.choice(values, (n, d))[rng.integers(0, max(n, 1), n)]


@both_reals
@pytest.mark.parametrize(("n", "d"), [*SHAPES, (300, 1)])
def test_sort_rows_is_stable_and_lexicographic(backend, real, n, d):
    rows = tied_rows(n, d, real)
    assert_sorted(backend, rows, rows)
    assert_sorted(backend, sparse.csr_matrix(rows), rows)


@both_reals
def test_sort_rows_orders_a_long_run_by_its_last_column(backend, real):
    rows = np.ones((300, 5), real)
    rows[:, -1] = np.random.default_rng(0).integers(-40, 40, 300)
    rows[:7, 0] = 0
    assert_sorted(backend, rows, rows)
    assert_sorted(backend, sparse.csr_matrix(rows), rows)


def test_sort_rows_takes_a_sparse_matrix_with_no_entries(backend):
    assert_sorted(backend, sparse.csr_matrix((5, 3)), np.zeros((5, 3)))


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
@pytest.mark.parametrize(("n", "d"), [*SHAPES, (3, 1031)])
def test_take_rows(backend, dtype, n, d):
    rng = np.random.default_rng(n)
    array = rng.integers(-(2**30), 2**30, (40, d)).astype(dtype)
    indices = rng.integers(-1, 40, n).astype(np.int32)
    assert_same(call(backend, "take_rows", array, indices), array[indices], dtype)


def test_take_rows_reads_an_unaligned_view(backend):
    flat, indices = np.arange(41, dtype=np.float32), np.array([9, 0, 4], np.int32)
    view = backend.to_device(flat)[1:].reshape(10, 4)
    taken = backend.to_host(backend.take_rows(view, backend.to_device(indices)))
    assert_same(taken, flat[1:].reshape(10, 4)[indices], np.float32)


@both_reals
@pytest.mark.parametrize(("n", "d"), [*SHAPES, (700, 70)])
def test_column_ranges(backend, real, n, d):
    rows = np.random.default_rng(n).normal(3, 1, (n, d)).astype(real)
    if n > 1:
        rows[n // 2, 0], rows[-1, 1] = np.nan, -np.inf
    low, high = call(backend, "column_ranges", rows)
    assert_same(low, rows.min(axis=0, initial=np.inf), np.float64)
    assert_same(high, rows.max(axis=0, initial=-np.inf), np.float64)


def map_inputs(n, d, real):
    """Far off centre, so that subtracting the shift in float32 would show."""
    rng = np.random.default_rng(n)
    return rng.normal(1e4, 1, (n, d)).astype(real), rng.normal(1e4, 1, d), rng.uniform(0.5, 2, d)


@both_reals
@pytest.mark.parametrize(("n", "d"), SHAPES)
@pytest.mark.parametrize("kind", ["plain", "unit", "narrow", "wide"])
def test_map_rows(backend, real, n, d, kind):
    rows, shift, scale = map_inputs(n, d, real)
    expected, matrix = (rows - shift) * scale, None
    if kind == "unit":
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    elif kind != "plain":
        matrix = np.random.default_rng(d).normal(size=(d, 2 if kind == "narrow" else 65))
        expected = expected @ matrix
    settings = (shift, scale, matrix, kind == "unit")
    mapped = call(backend, "map_rows", rows, *settings)
    assert_close(mapped, expected, real, np.finfo(real).eps * np.abs(expected) + 1e-12)
    assert_same(call(backend, "map_rows", rows[-1:], *settings), mapped[-1:], real)


def test_unit_rows_survive_extreme_magnitudes_and_zero(backend):
    rows = np.array([[3e300, -4e300], [3e-300, -4e-300], [0, 0]])
    mapped = call(backend, "map_rows", rows, np.zeros(2), np.ones(2), None, True)
    assert_close(mapped, [[0.6, -0.8], [0.6, -0.8], [0, 0]], np.float64, 1e-15)


@both_reals
@pytest.mark.parametrize(
    ("m", "n", "d"), [(0, 4, 2), (4, 0, 2), (1, 1, 1), (63, 65, 16), (129, 64, 17), (3, 130, 100)]
)
def test_distance_tile(backend, real, m, n, d):
    rows = map_inputs(m + n, d, real)[0]
    expected = cdist(rows[:m], rows[m:], "sqeuclidean")
    tile = call(backend, "distance_tile", rows[:m], rows[m:])
    assert_close(tile, expected, np.float64, 1e-14 * expected)


LISTS = [(0, 3, 2), (1, 2, 2), (33, 5, 5), (300, 15, 7), (40, 270, 260)]


@pytest.mark.parametrize(("n", "width", "k"), LISTS)
def test_reverse_counts(backend, n, width, k):
    lists = random_lists(n, width, hub=0)
    holds = lists[None, :, :k] == np.arange(n)[:, None, None]  # (point, list, column)
    counts, first = call(backend, "reverse_counts", lists, k)
    assert_same(counts, holds.sum(axis=(1, 2)), np.int32)
    assert_same(first, np.where(holds.any(axis=1), np.arange(k), k).min(axis=1), np.int32)


@pytest.mark.parametrize("spare", [0, 20])
@pytest.mark.parametrize(("n", "width", "k"), LISTS)
def test_keep_neighbors(backend, n, width, k, spare):
    rng, lists, k = np.random.default_rng(n), random_lists(n, width), k + spare
    squared = np.where(lists < 0, np.inf, rng.uniform(0, 9, lists.shape))
    numbers = np.where(rng.random(n) < 0.8, rng.permutation(n), -1).astype(np.int32)
    kept = np.flatnonzero(rng.random(n) < 0.7).astype(np.int32)
    expected = Neighbors(np.full((len(kept), k), np.inf), np.full((len(kept), k), -1))
    for row, point in enumerate(kept):
        columns = np.flatnonzero((lists[point] >= 0) & (numbers[lists[point]] >= 0))[:k]
        expected.squared[row, : len(columns)] = squared[point, columns]
        expected.indices[row, : len(columns)] = numbers[lists[point, columns]]
    found = call(backend, "keep_neighbors", Neighbors(squared, lists), kept, numbers, k)
    assert_same(found.squared, expected.squared, np.float64)
    assert_same(found.indices, expected.indices, np.int32)


@pytest.mark.parametrize(("n", "width", "k"), LISTS)
@pytest.mark.parametrize("power", [0.0, 0.3, 48.0])
def test_gaussian_weights(backend, n, width, k, power):
    rng = np.random.default_rng(n)
    lists = random_lists(n, width)
    squared = np.where(lists < 0, np.inf, rng.uniform(0, 9, lists.shape))
    reach, factor = rng.uniform(0.3, 2, (2, n))
    to = lists[:, :k]
    ratios = squared[:, :k] / reach[:, None] / reach[to]
    expected = np.maximum(np.exp(-ratios) * np.maximum(3 / (2 + ratios**power), 0.05), 1e-8)
    expected *= factor[:, None] * factor[to] * (to >= 0)
    given = Neighbors(squared, lists), k, reach, factor, 1e-8, power
    assert_close(call(backend, "gaussian_weights", *given), expected, np.float32, 5e-6 * expected)


def test_subnormal_rows_survive_the_map(backend):
    """Only a real card flushes them, unless the kernels widen them by their bits."""
    steps = np.array([[-(2**23) + 1, 0], [-1, 3], [2, 2**23]])
    rows = (steps * 2.0**-149).astype(np.float32)
    low, high = call(backend, "column_ranges", rows)
    assert_same(low, steps.min(axis=0) * 2.0**-149, np.float64)
    assert_same(high, steps.max(axis=0) * 2.0**-149, np.float64)
    mapped = call(backend, "map_rows", rows, np.zeros(2), np.full(2, 2.0**149), None, False)
    assert_same(mapped, steps, np.float32)
