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


@pytest.mark.parametrize("values", [[], [0, 0], [1, 1], [[1, 0], [1, 1]]])
def test_masks(backend, values):
    host = np.array(values, bool)
    mask = backend.to_device(host).T
    found = masks.every(mask), masks.some(mask), masks.count(mask)
    assert found == (host.all(), host.any(), host.sum())
