"""Embeddings are not copied more often, or more widely, than the search needs."""

import tracemalloc

import numpy as np
import pytest

from gpuclust import nearest_neighbors
from gpuclust.backends import select_backend
from gpuclust.validation import as_rows


@pytest.mark.parametrize("dtype", ["float16", "int8", "uint8"])
def test_narrow_types_are_computed_as_float32(device, dtype):
    backend, X = select_backend(device), np.arange(60).reshape(20, 3).astype(dtype)
    for given in (X, backend.to_device(X)):
        rows = backend.to_host(as_rows(backend, given))
        np.testing.assert_array_equal(rows, X.astype(np.float32), strict=True)


@pytest.mark.parametrize("dtype, copies", [("float32", 1), ("int8", 2)])
def test_a_memory_mapped_file_is_copied_once(tmp_path, dtype, copies):
    """A narrow type is first widened to float32. The 8-bit rows take another quarter."""
    rng = np.random.default_rng(0)
    X = (
        4
        * rng.standard_normal((9000, 12), np.float32)
        @ rng.standard_normal((12, 1024), np.float32)
    )
    np.save(tmp_path / "rows.npy", X.astype(dtype))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    options = {"metric": "cosine", "search": "approximate", "device": "cpu", "n_jobs": 1}
    expected = nearest_neighbors(np.array(mapped), 3, **options)
    nearest_neighbors(mapped[:1001], 3, **options)  # compiling takes memory too
    tracemalloc.start()
    try:
        found = nearest_neighbors(mapped, 3, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert peak < (copies + 0.6) * X.nbytes
