"""What is particular to the CUDA search; tests/neighbors holds what both backends share."""

from collections import Counter
from importlib import import_module

import numpy as np
import pytest
import scipy.sparse

from gpuclust import nearest_neighbors
from gpuclust.backends import select_backend
from gpuclust.backends.base import Cells
from gpuclust.limits import MAX_CUDA_NEIGHBORS, LimitError
from gpuclust.neighbors.cells import build_cells

F32, F64 = np.float32, np.float64


def module(name):
    return import_module(f"gpuclust.backends.cuda.{name}")


@pytest.fixture
def cuda(cuda_device):
    return select_backend(cuda_device)


@pytest.fixture(params=["plain", "tensor"])
def tiles(request, cuda, monkeypatch):
    """The backend, with one filter for many columns."""
    if request.param == "plain":
        monkeypatch.setattr(module("halves"), "MAX_TENSOR_COLUMNS", 0)
    return cuda


def brute_force(points, order, k, queries=None, groups=None, query_groups=None):
    rows = (points if queries is None else queries).astype(F64)
    squared = np.zeros((len(rows), len(points)))
    for column in range(points.shape[1]):
        squared += (rows[:, column, None] - points[:, column].astype(F64)) ** 2
    if queries is None:
        np.fill_diagonal(squared, np.inf)
    if groups is not None:
        squared[query_groups[:, None] == groups] = np.inf
    by_rank = np.argsort(order)
    indices = by_rank[np.argsort(squared[:, by_rank], axis=1, kind="stable")[:, :k]]
    squared = np.take_along_axis(squared, indices, axis=1)
    missing = (0, 0), (0, k - indices.shape[1])
    indices = np.pad(np.where(squared < np.inf, indices, -1), missing, constant_values=-1)
    return np.pad(squared, missing, constant_values=np.inf), indices


def run(cuda, cells, k, *arrays, **options):
    arrays = [None if x is None else cuda.to_device(x) for x in arrays]
    with module("search").count_pairs() as counts:
        found = cuda.search(cells, k, *arrays, **options)
    return *map(cuda.to_host, found), counts


def assert_exact(cuda, cells, k, *arrays):
    """Bit for bit, with no allowance for ties; gives the counts of pairs."""
    squared, indices, counts = run(cuda, cells, k, *arrays)
    rows = cuda.to_host(cells.points), *arrays[:1]
    points, *queries = (x.toarray() if scipy.sparse.issparse(x) else x for x in rows)
    expected = brute_force(points, cuda.to_host(cells.order), k, *queries, *arrays[1:])
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_array_equal(squared, expected[0])
    return counts


def tree_cells(cuda, points):
    return build_cells(cuda, cuda.to_device(points))


def centre_cells(cuda, points, n_cells, labels=None):
    """Cells around the first points, or as labelled."""
    centres = points[:n_cells]
    if labels is None:
        labels = ((points[:, None].astype(F64) - centres) ** 2).sum(axis=2).argmin(axis=1)
    used, sizes = np.unique(labels, return_counts=True)
    order = np.argsort(labels, kind="stable").astype(np.int32)
    starts = np.append(0, np.cumsum(sizes)).astype(np.int32)
    points, order, starts, centres = map(
        cuda.to_device, (points[order], order, starts, centres[used])
    )
    return Cells(points, order, starts, centres, cuda.bound_cells(points, starts, centres))


def sample(kind, n, d, dtype=F32, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d))
    if kind == "blobs":
        x += 8 * rng.normal(size=(8, d))[np.arange(n) % 8]
    elif kind == "lattice":
        x = 0.1 * rng.integers(0, 3, (n, d))
    elif kind == "repeats":
        x = x[rng.integers(0, 5, n)]
    elif kind == "two_far_groups":
        x += 1000 * (-1) ** np.arange(n)[:, None]
    elif kind == "off_centre":
        x[:, 0] += 1e6 if dtype == F32 else 1.7e9
    elif kind == "outlier":
        x[-1] = 1e25
    elif kind == "nested":
        x *= 30.0 ** -(np.arange(n)[:, None] % 8)
    elif kind == "underflow":
        x[:-1] *= 1e-36 if dtype == F32 else 1e-152
    return (x / 2.0 ** np.ceil(np.log2(np.abs(x).max()))).astype(dtype)


HARD = ["lattice", "repeats", "two_far_groups", "off_centre", "outlier", "nested", "underflow"]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("n_tiny", [40, 290])
def test_subnormal_rows_keep_their_neighbours(cuda_device, n_tiny, form, metric):
    X = np.random.default_rng(0).random((300, 3), F32)
    X[:n_tiny] *= F32(1e-39)
    rows = X.astype(F64)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else 1
    found = nearest_neighbors(form(X), 5, metric=metric, device=cuda_device)[1]
    np.testing.assert_array_equal(found, brute_force(rows, np.arange(300), 5)[1])


# Few columns


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize(("d", "dtype"), [(3, F32), (2, F64)])
def test_tree_is_exact_on_hard_data(cuda, kind, d, dtype):
    assert_exact(cuda, tree_cells(cuda, sample(kind, 200, d, dtype)), 7)


@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 2, 1), (31, 1, 40), (32, 2, 31), (33, 4, 2), (97, 5, 64), (130, 8, 65)]
)
def test_tree_at_the_edges_of_leaves_and_heaps(cuda, n, d, k):
    cells = tree_cells(cuda, sample("normal", n, d))
    assert_exact(cuda, cells, k)
    assert_exact(cuda, cells, k, sample("normal", 35, d, seed=1) * F32(3))


@pytest.mark.parametrize("kind", ["normal", "outlier", "nested", "repeats", "off_centre"])
def test_tree_prunes_whatever_the_density(cuda, kind):
    n = 2500
    counts = assert_exact(cuda, tree_cells(cuda, sample(kind, n, 2)), 3)
    assert counts.filtered < 270 * n
    assert counts.ranked < 80 * n or kind == "repeats"  # no filter can part equal distances


@pytest.mark.parametrize(("dtype", "most"), [(F32, 1_800), (F64, 3_300)])
def test_tree_leaves_little_to_float64(emulated, dtype, most):
    cuda, n = select_backend("cuda"), 2048
    emulated.issued["kd_search"] = issued = Counter()
    cuda.search(tree_cells(cuda, np.random.default_rng(0).random((n, 3), dtype)), 30)
    assert 0 < issued["float64"] < most * n / 32


@pytest.mark.parametrize(("centre", "spread"), [(0.7, 1e-12), (0, 1e-100)])
def test_tree_prunes_in_clusters_too_tight_for_float32(cuda, centre, spread):
    points = sample("normal", 2000, 2, F64)
    points[50:] = centre + spread * points[50:]
    assert assert_exact(cuda, tree_cells(cuda, points), 3).filtered < 500 * len(points)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_tree_passes_neighbours_that_differ_below_float32(cuda, dtype):
    """Each query lies at the centre of a circle of points, far from the warp's first query."""
    rng = np.random.default_rng(0)
    centres, angles = rng.random((8, 1, 2)), rng.random((8, 100)) * 2 * np.pi
    points = centres + 1e-3 * np.stack([np.cos(angles), np.sin(angles)], axis=2)
    cells = tree_cells(cuda, points.reshape(-1, 2).astype(dtype))
    assert_exact(cuda, cells, 5, centres[:, 0].astype(dtype))


def test_tree_deeper_than_one_sort_and_one_launch_of_parents(cuda):
    points = sample("normal", 8300, 2)
    cells = tree_cells(cuda, points)
    assert np.array_equal(np.sort(cuda.to_host(cells.order)), np.arange(len(points)))
    assert assert_exact(cuda, cells, 4, points[:40] * F32(0.9)).ranked < 40 * 300


def test_tree_skips_the_own_group(cuda):
    cells = tree_cells(cuda, sample("normal", 640, 2))
    groups = (np.arange(640) >= 600).astype(np.int32)
    queries = cuda.to_host(cells.points)[:64]
    assert assert_exact(cuda, cells, 2, queries, groups, groups[:64]).filtered <= 64 * 64


# Many columns


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("dtype", [F32, F64])
def test_filters_are_exact_on_hard_data(tiles, kind, dtype):
    assert_exact(tiles, centre_cells(tiles, sample(kind, 130, 12, dtype), 3), 4)


@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(1, 9, 2), (64, 32, 1), (65, 33, 70), (129, 16, 25), (80, 128, 2), (80, 259, 2)],
)
def test_filters_at_the_edges_of_tiles(tiles, n, d, k):
    assert_exact(tiles, centre_cells(tiles, sample("normal", n, d), 1), k)


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("offset", [0, 4])
def test_filters_pass_neighbours_that_differ_below_their_precision(tiles, dtype, offset):
    """Points on a sphere around the query, so that rounding alone would decide."""
    rng = np.random.default_rng(0)
    shell = rng.normal(size=(640, 20))
    centre = offset * rng.normal(size=(1, 20))
    shell = centre + shell / np.linalg.norm(shell, axis=1, keepdims=True)
    points = np.concatenate([shell, rng.normal(size=(700, 20))]).astype(dtype) / 16
    assert_exact(tiles, centre_cells(tiles, points, 1), 9, centre.astype(dtype) / 16)


def test_filters_allow_for_rounding_that_moves_a_whole_bunch(tiles):
    """Along one column, a bunch rounds to one float16, which may lie farther from the query."""
    rng = np.random.default_rng(0)
    places = np.append(2.0 ** -np.arange(4), -(2.0 ** -np.arange(4))) * rng.uniform(0.5, 0.6, 8)
    points, queries = np.zeros((640, 9), F32), np.zeros((32, 9), F32)
    points[:, 0] = np.tile(places, 80) * (1 + 1e-5 * rng.random(640))
    queries[:, 0] = np.tile(places, 4) * rng.uniform(1.05, 1.1, 32)
    assert_exact(tiles, centre_cells(tiles, points, 1), 3, queries)


@pytest.mark.parametrize("far", [3, 1e4, 1e12, 1e30])
def test_queries_far_outside(tiles, far):
    points = sample("blobs", 150, 10)
    queries = np.concatenate([sample("normal", 5, 10, seed=1) * F32(far), points[:30]])
    assert_exact(tiles, centre_cells(tiles, points, 4), 3, queries)
    assert_exact(tiles, tree_cells(tiles, points[:, :3].copy()), 3, queries[:, :3].copy())


def test_a_column_that_overflows_in_the_filters_loses_no_neighbour(tiles):
    points = sample("normal", 150, 10)
    points[:, 0] = 1e30
    assert_exact(tiles, centre_cells(tiles, points, 4), 3)
    assert_exact(tiles, tree_cells(tiles, points[:, :3].copy()), 3)


def test_margins_hold_for_any_assignment(tiles):
    labels = np.random.default_rng(0).integers(0, 4, 120)
    assert_exact(tiles, centre_cells(tiles, sample("blobs", 120, 10), 4, labels), 3)


def test_cells_prune_and_filters_filter(tiles):
    n = 1024
    points = sample("blobs", n, 10)
    counts = assert_exact(tiles, centre_cells(tiles, points, 8), 2, points[:64])
    assert counts.filtered == 64 * n // 8
    points = sample("normal", n, 10)
    counts = assert_exact(tiles, centre_cells(tiles, points, 1), 2, points[:32])
    assert counts.ranked < 0.1 * counts.filtered


def test_more_cells_than_are_listed_or_fit_one_tile(tiles):
    points = sample("normal", 300, 9)
    assert_exact(tiles, centre_cells(tiles, points, 140), 6, points[:3] * F32(0.5))


def test_groups_and_skipped_cells(tiles):
    cells = centre_cells(tiles, sample("blobs", 160, 10), 8)
    points, groups = tiles.to_host(cells.points), (np.arange(160) // 140).astype(np.int32)
    assert assert_exact(tiles, cells, 25, points[:40], groups, groups[:40]).filtered == 40 * 20
    mixed = (np.arange(160) % 3).astype(np.int32)
    assert_exact(tiles, cells, 3, points[::4].copy(), mixed, mixed[::4].copy())


@pytest.mark.parametrize(
    ("kind", "launches"), [("normal", 1), ("repeats", 1), ("two_far_groups", 2)]
)
def test_the_plain_filter_takes_over_only_where_halves_are_too_coarse(emulated, kind, launches):
    cuda = select_backend("cuda")
    cells = centre_cells(cuda, sample(kind, 400, 12), 2)
    emulated.reset()
    assert_exact(cuda, cells, 3)
    assert emulated.kernels["cell_search"] == launches


def test_one_far_query_hands_its_block_to_the_plain_filter(emulated):
    cuda, points = select_backend("cuda"), sample("normal", 1600, 12)
    cells = centre_cells(cuda, points, 16)
    queries = points[:1] * np.array([[1], [1.1], [1000]], F32)
    emulated.reset()
    assert assert_exact(cuda, cells, 1, queries).ranked < 1000
    assert emulated.kernels["cell_search"] == 2


@pytest.mark.parametrize(("card", "d"), [(75, 40), (75, 170), (89, 170)])
def test_cards_with_less_shared_memory_take_the_tensor_filter(emulated, card, d):
    emulated.compute_capability = card
    cuda, points = select_backend("cuda"), sample("blobs", 600, d)
    cells = centre_cells(cuda, points, 2)
    counts = assert_exact(cuda, cells, 2, points[:32])
    assert cells.bounds.halves is not None and counts.ranked < 0.5 * counts.filtered


@pytest.mark.parametrize("kind", HARD)
def test_the_wide_filter_is_exact_on_hard_data(cuda, kind):
    points = sample(kind, 330, 136)
    assert_exact(cuda, centre_cells(cuda, points, 2), 4, points[::5].copy())


def test_the_wide_filter_filters(cuda):
    points = sample("normal", 1500, 200, F64)
    counts = assert_exact(cuda, centre_cells(cuda, points, 1), 2, points[:70])
    assert counts.filtered == 70 * 1500 and counts.ranked < 0.08 * counts.filtered


@pytest.mark.parametrize("kind", ["normal", *HARD])
@pytest.mark.parametrize(("n_centres", "d", "dtype"), [(150, 12, F32), (260, 35, F64), (1, 9, F32)])
def test_centres_by_halves_are_those_by_differences(cuda, monkeypatch, kind, n_centres, d, dtype):
    monkeypatch.setattr(module("centres"), "TENSOR_TERMS", 130 * 2 * n_centres * d)
    rows = cuda.to_device(sample(kind, 140 + n_centres, d, dtype))
    points, centres = rows[n_centres - 1 :], rows[:n_centres]
    found = module("centres").nearest_by_halves(points, centres)
    expected = module("centres").nearest_by_differences(points, centres)
    np.testing.assert_equal(*([cuda.to_host(x) for x in each] for each in (found, expected)))


def test_many_centres_are_filtered_and_few_measured(emulated, monkeypatch):
    cuda, points = select_backend("cuda"), sample("normal", 128 + 512, 64)
    monkeypatch.setattr(module("search"), "is_worth_filtering", lambda points, centres: True)
    assert module("search").uses_tensor_cores(points)
    emulated.issued.update(nearest_by_halves=(new := Counter()), nearest_centre=(old := Counter()))
    args = cuda.to_device(points[:128]), cuda.to_device(points[128:])
    cuda.nearest_centre(*args)
    module("centres").nearest_by_differences(*args)
    assert 0 < new["all"] < old["all"] / 4


@pytest.mark.parametrize("kind", ["blobs", *HARD])
@pytest.mark.parametrize(("d", "dtype"), [(12, F32), (37, F32), (12, F64)])
def test_margins_are_lower_bounds_and_close_ones(cuda, kind, d, dtype):
    cells = centre_cells(cuda, sample(kind, 400, d, dtype), 4)
    parts = cells.points, cells.starts, cells.centres, cells.bounds.margins
    points, starts, centres, margins = map(cuda.to_host, parts)
    margins = margins.astype(F64) / (2.0**100 if dtype == F32 else 1)
    for cell, rows in enumerate(np.split(points.astype(F64), starts[1:-1])):
        offsets, directions = rows - centres[cell], centres.astype(F64) - centres[cell]
        lengths, radius = np.linalg.norm(directions, axis=1), np.linalg.norm(offsets, axis=1).max()
        exact = lengths**2 - 2 * (offsets @ directions.T).max(axis=0)
        assert np.all(margins[cell] <= exact)
        if kind not in ("underflow", "outlier"):
            loss = (exact - margins[cell])[lengths > 0]
            assert np.all(loss < (lengths * (0.005 * radius + 1e-6 * lengths))[lengths > 0])


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("factor", [2.0, 0.0], ids=["drops_neighbours", "passes_everything"])
def test_a_faulty_tensor_filter_is_refused(emulated, monkeypatch, factor, wide):
    pack = module("cell_bounds").pack_halves

    def faulty(rows, frame):
        halves = pack(rows, frame)
        return halves._replace(biases=halves.biases * factor)

    monkeypatch.setattr(module("cell_bounds"), "pack_halves", faulty)
    with pytest.raises(RuntimeError, match="tensor-core search disagrees"):
        module("tensor_check").check_tensor_kernels.__wrapped__(0, np.dtype(F32), wide)


# Sparse rows, pacing and limits


def sparse_sample(n, d, dtype, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 4, (n, d)) * (rng.random((n, d)) < 0.4) * (rng.random((n, 1)) < 0.95)
    return scipy.sparse.csr_matrix(0.1 * values, dtype=dtype)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_sparse_rows(cuda, dtype):
    assert_exact(cuda, tree_cells(cuda, sparse_sample(50, 100, dtype)), 4)
    cells = tree_cells(cuda, sparse_sample(2100, 12, dtype))
    groups, queries = (np.arange(2100) % 3).astype(np.int32), sparse_sample(5, 12, dtype, seed=1)
    counts = assert_exact(cuda, cells, 6, queries, groups, groups[:5])
    assert counts.ranked < 0.1 * counts.filtered


def test_sparse_filter_allows_for_cancellation(cuda):
    assert_exact(
        cuda, tree_cells(cuda, scipy.sparse.csr_matrix(sample("off_centre", 90, 5, F64))), 3
    )


def test_long_searches_are_split_into_launches(emulated, monkeypatch):
    cuda, reported = select_backend("cuda"), []
    trees = tree_cells(cuda, sample("normal", 100, 2))
    cells = centre_cells(cuda, sample("normal", 100, 10), 3)
    rows = tree_cells(cuda, sparse_sample(30, 6, F32))
    monkeypatch.setattr("gpuclust.progress.advance", reported.append)
    monkeypatch.setattr(module("kd_search"), "LAUNCH_NEIGHBORS", 1)
    monkeypatch.setattr(module("sparse_search"), "LAUNCH_ENTRIES", 1)
    monkeypatch.setattr(module("kd_search"), "least_warps", lambda: 1)
    monkeypatch.setattr(module("sparse_search"), "least_warps", lambda: 16)
    monkeypatch.setattr(module("cell_search"), "TENSOR_TERMS", 1)
    monkeypatch.setattr(module("cell_search"), "LAUNCH_TILES", 2)
    for each, kernel, least in (trees, "kd", 4), (cells, "cell", 4), (rows, "sparse", 2):
        emulated.reset()
        reported.clear()
        assert_exact(cuda, each, 2)
        assert emulated.kernels[f"{kernel}_search"] >= least
        assert emulated.syncs >= least
        assert reported == sorted(reported)
        assert 0 < reported[-1] < 1


def test_no_budget_makes_a_launch_too_small_for_the_card(emulated, monkeypatch):
    cuda = select_backend("cuda")
    cells = tree_cells(cuda, sample("normal", 32 * module("selection").least_warps() + 1, 2))
    monkeypatch.setattr(module("kd_search"), "LAUNCH_NEIGHBORS", 1)
    cuda.search(cells, 1)
    assert emulated.kernels["kd_search"] == 2


def test_the_most_neighbours_are_found_and_more_are_refused(cuda):
    points = sample("normal", MAX_CUDA_NEIGHBORS + 50, 9)
    narrow = points[:, :2].copy()
    assert_exact(cuda, centre_cells(cuda, points, 2), MAX_CUDA_NEIGHBORS, points[:1])
    cells = tree_cells(cuda, narrow)
    assert_exact(cuda, cells, MAX_CUDA_NEIGHBORS, narrow[:2])
    with pytest.raises(LimitError, match="2,049 neighbours"):
        cuda.search(cells, MAX_CUDA_NEIGHBORS + 1)
