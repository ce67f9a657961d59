"""The primitives of the approximate search against NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

from gpuclust.backends import cpu
from gpuclust.backends.base import MAX_CODE_STEP, NO_CANDIDATE, Cells
from gpuclust.backends.check import run_primitive
from tests.references.neighbors import assert_nearest, squared_distances


def decoded(codes, d):
    return codes.words.view(np.int8)[:, :d] * codes.terms[:, :1].astype(np.float64)


def whole_codes(backend, rows):
    """Codes with a step of 1, whose squared distances float32 holds exactly."""
    rows = np.column_stack([rows, np.full(len(rows), 127)]).astype(np.float32)
    origin = np.zeros(rows.shape[1], np.float32)
    return backend.encode_rows(backend.to_device(rows), None, backend.to_device(origin), 1.0)


def check_scan(backend, n, m, d, n_cells, depth, largest):
    rng = np.random.default_rng(0)
    points, queries = (rng.integers(-largest, largest + 1, (size, d)) for size in (n, m))
    homes = rng.integers(-1, n_cells, (n, 2)).astype(np.int32)
    homes[homes[:, 0] == homes[:, 1], 1] = -1
    members = backend.list_members(backend.to_device(homes), n_cells)
    lists, seen = backend.to_device(np.full((m, depth), NO_CANDIDATE)), np.zeros((m, n), bool)
    for width in (1, 3):  # the second scan adds to the first
        visits = rng.integers(-1, n_cells, (m, width)).astype(np.int32)
        asked = whole_codes(backend, queries), backend.to_device(visits)
        backend.scan_cells(*asked, whole_codes(backend, points), members, lists)
        seen |= ((visits[:, None, :, None] == homes[:, None]) & (homes[:, None] >= 0)).any((2, 3))
        bits = squared_distances(points, queries).astype(np.float32).view(np.int32)
        keys = np.where(seen, bits.astype(np.int64) << 32 | np.arange(n), NO_CANDIDATE)
        keys = np.pad(keys, [(0, 0), (0, depth)], constant_values=NO_CANDIDATE)
        np.testing.assert_array_equal(backend.to_host(lists), np.sort(keys)[:, :depth])


@pytest.mark.parametrize(
    "n, m, d, n_cells, depth, largest",
    [(1, 1, 1, 1, 1, 5), (150, 70, 20, 3, 17, 1), (200, 9, 200, 1, 70, 127), (90, 40, 9, 30, 8, 9)],
)
def test_shortlists_are_the_least_keys_met(backend, n, m, d, n_cells, depth, largest):
    check_scan(backend, n, m, d, n_cells, depth, largest)


def test_a_large_cell_is_scanned_in_pieces(backend):
    n, m = (1500, 2100) if backend.name == "cpu" else (5800, 3)
    check_scan(backend, n, m, 3, 1, 5, 127)


@pytest.mark.parametrize(
    "n, d, n_cells, depth", [(1, 3, 1, 2), (130, 20, 4, 17), (70, 1, 9, 40), (3300, 5, 1, 6)]
)
def test_points_that_visit_their_own_cells_get_the_lists_of_any_visitor(
    backend, n, d, n_cells, depth
):
    rng, n = np.random.default_rng(0), n if backend.name == "cpu" else min(n, 200)
    rows = rng.standard_normal((n, d), np.float32) * rng.uniform(1, 2, (n, 1)).astype(np.float32)
    rows[::7] = rows[0]
    homes = np.argsort(rng.random((n, n_cells + 1)))[:, :3].astype(np.int32) - 1
    rows, origin, homes = map(backend.to_device, (rows, np.zeros(d, np.float32), homes))
    points, twins = (backend.encode_rows(rows, None, origin, 1.0) for _ in range(2))
    found, expected = (backend.to_device(np.full((n, depth), NO_CANDIDATE)) for _ in range(2))
    backend.scan_cells(points, homes, points, backend.list_members(homes, n_cells), found)
    backend.scan_cells(twins, homes, points, backend.list_members(homes, n_cells), expected)
    assert (backend.to_host(expected)[:, 0] != NO_CANDIDATE).all()
    np.testing.assert_array_equal(backend.to_host(found), backend.to_host(expected))


def test_turing_has_its_own_products(emulated):
    from gpuclust.backends import cuda

    emulated.compute_capability = 75
    check_scan(cuda, 100, 70, 70, 2, 9, 127)


@pytest.mark.skipif(not binding.get_host_cpu_features().get("avx2"), reason="needs AVX2")
@pytest.mark.parametrize("features", ["+sse2", "+avx2,+fma"])
def test_processors_with_no_byte_products_get_the_same_lists(tmp_path, features):
    code = "from tests.backends.test_shortlists import *; check_scan(cpu, 200, 20, 200, 2, 9, 127)"
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.parametrize("d, dtype", [(1, "f4"), (19, "f8"), (132, "f4")])
def test_codes_are_within_half_a_step(backend, d, dtype):
    rng = np.random.default_rng(0)
    origin = rng.standard_normal(d).astype(dtype)
    rows = (origin + rng.standard_normal((30, d)) * 10 ** rng.uniform(-3, 3, (30, 1))).astype(dtype)
    rows[3], rows[4] = origin, 1e30
    picks = np.arange(29, 2, -1, dtype=np.int32)
    codes = run_primitive(backend, "encode_rows", rows, picks, origin, 0.25)
    found, (steps, squares, totals) = decoded(codes, d), codes.terms.T
    offsets = (rows[picks] - origin) * 0.25
    assert (abs(found - offsets) <= 0.5001 * steps[:, None])[:-2].all()
    np.testing.assert_allclose(steps[:-2], abs(offsets[:-2]).max(axis=1) / 127, rtol=1e-6)
    assert steps[-2] == MAX_CODE_STEP and not found[-1].any()
    np.testing.assert_allclose(squares, (found**2).sum(axis=1), rtol=1e-6)
    np.testing.assert_array_equal(totals, codes.words.view(np.int8).sum(axis=1))


def test_sums_of_codes(backend):
    rng = np.random.default_rng(0)
    rows, homes = rng.standard_normal((120, 150), np.float32), rng.integers(3, size=(120, 1))
    codes = run_primitive(backend, "encode_rows", rows, None, np.zeros(150, np.float32), 1.0)
    members = run_primitive(backend, "list_members", homes.astype(np.int32), 4)
    sums = run_primitive(backend, "sum_codes", codes, members)
    expected = (homes == np.arange(4)).T @ decoded(codes, 150)
    assert (abs(decoded(sums, 150) - expected) <= 0.501 * sums.terms[:, :1]).all()


@pytest.mark.parametrize("dtype, depth, k", [("f4", 9, 4), ("f8", 3, 5), ("f4", 300, 299)])
@pytest.mark.parametrize("with_queries", [False, True])
def test_candidates_are_ranked_exactly(backend, dtype, depth, k, with_queries):
    rng, n = np.random.default_rng(0), depth + 20
    points, order = np.round(rng.standard_normal((n, 11))).astype(dtype), rng.permutation(n)
    queries = points[:7] + 1 if with_queries else None
    truth = squared_distances(points, queries)
    lists = np.argsort(rng.random(truth.shape), axis=1)[:, :depth] | 5 << 32
    lists[::3, -2:] = NO_CANDIDATE
    offered = (lists.astype(np.int32)[:, :, None] == np.arange(n)).any(axis=1)
    cells = Cells(points, order.astype(np.int32), None, None, None)
    found = run_primitive(backend, "rank_candidates", cells, k, queries, lists)
    assert_nearest(*found, np.where(offered, truth, np.inf), order)


@pytest.mark.parametrize("kept", [9000, 8500, 100])
def test_kept_rows_may_reuse_the_array(kept):
    rows = np.arange(9000 * 1000, dtype=np.float32).reshape(9000, 1000)
    indices = np.random.default_rng(0).permutation(9000)[:kept].astype(np.int32)
    expected, found = rows[indices], cpu.keep_rows(rows, indices)
    np.testing.assert_array_equal(found, expected)
    assert np.shares_memory(found, rows) == (kept > 100)
