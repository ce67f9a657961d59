"""Passes over flat arrays, and reductions of masks."""

import numpy as np
import pytest

from gpuclust.backends import masks
from tests.backends.helpers import assert_same, call


@pytest.mark.parametrize("shape", [(0,), (300,), (7, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_widen_keeps_subnormals(backend, shape, dtype):
    values = (10 ** np.random.default_rng(0).uniform(-45, 3, shape)).astype(dtype)
    assert_same(call(backend, "widen", values), values, np.float64)


@pytest.mark.parametrize(("n", "n_groups"), [(0, 2), (300, 1), (300, 500)])
def test_count_labels(backend, n, n_groups):
    labels = np.random.default_rng(0).integers(-1, n_groups, n, dtype=np.int32)
    expected = (labels[:, None] == np.arange(n_groups)).sum(axis=0)
    assert_same(call(backend, "count_labels", labels, n_groups), expected, np.int32)


@pytest.mark.parametrize("last", [-np.inf, -1, 3, 99, np.nan])
def test_extremes_are_taken_a_part_at_a_time(backend, last):
    values = np.append(np.arange(8.0), last).reshape(3, 3)
    found = masks.extremes(backend.to_device(values), at_once=4)
    np.testing.assert_equal(found, (values.min(), values.max()))
    assert masks.extremes(backend.to_device(values[:0])) == (0, 0)


@pytest.mark.parametrize("values", [[], [0, 0], [1, 1], [[1, 0], [1, 1]]])
def test_masks(backend, values):
    host = np.array(values, bool)
    mask = backend.to_device(host).T
    found = masks.every(mask), masks.some(mask), masks.count(mask)
    assert found == (host.all(), host.any(), host.sum())


@pytest.mark.parametrize(("n", "n_runs"), [(0, 0), (1, 1), (700, 3), (700, 600)])
def test_number_runs(backend, n, n_runs):
    keys = np.random.default_rng(0).integers(0, max(n_runs, 1), n)
    order = np.argsort(keys, kind="stable").astype(np.int32)
    found = call(backend, "number_runs", order, np.diff(keys[order], prepend=-1) > 0)
    _, firsts, inverse, counts = np.unique(keys, True, True, True)
    for each in zip(
        found, (inverse, firsts, counts), (np.int32, np.int32, np.float64), strict=True
    ):
        assert_same(*each)


def test_strided_range_does_not_overflow(backend):
    expected = [i * (2**30 + 1) % (2**31 - 1) for i in range(300)]
    assert_same(call(backend, "strided_range", 300, 2**30 + 1, 2**31 - 1), expected, np.int32)


@pytest.mark.parametrize("n", [0, 1, 2047, 2048, 32_768, 70_001])
@pytest.mark.parametrize(
    ("given", "most", "summed"),
    [(bool, 2, np.int32), (np.int32, 2**31, np.int64), (np.int64, 2**40, np.int64)],
)
def test_offsets_on_cuda(cuda_device, n, given, most, summed):
    from gpuclust.backends.cuda import to_device, to_host, vectors

    sizes = np.random.default_rng(0).integers(0, most, n).astype(given)
    found = to_host(vectors.offsets_of(to_device(sizes), summed))
    assert_same(found, np.append(0, np.cumsum(sizes, dtype=np.int64)), summed)
