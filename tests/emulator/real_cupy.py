"""Checks that need real CuPy on the mock device, and so a process of their own.

``python -m tests.emulator.real_cupy`` runs them, and fails on the first that does not hold.
"""

from tests.emulator import shadow  # isort: skip

import cupy
import numpy as np
import pytest
import scipy.sparse

import gpuclust
from gpuclust.backends import select_backend
from gpuclust.backends.check import compare_primitives
from gpuclust.limits import MemoryLimitError
from tests.emulator import arrays, emulate
from tests.emulator.mock_device import mock

ESTIMATORS = ("SpectralClustering", "MDLSC", "NCNNSC", "MChameleon")


def blobs(n, d, dtype=np.float32):
    rng = np.random.default_rng(0)
    return (3 * rng.normal(size=(4, d))[np.arange(n) % 4] + rng.normal(size=(n, d))).astype(dtype)


def tour():
    """Every primitive, and the public calls along their main paths."""
    cuda = select_backend("cuda")
    failures = [(name, detail) for name, agrees, detail in compare_primitives(cuda) if not agrees]
    assert not failures, failures
    X = cuda.to_device(blobs(700, 2))
    for name in ESTIMATORS:
        model = getattr(gpuclust, name)(device="cuda").fit(X)
        model.predict(X[:20])
    spectral = gpuclust.SpectralClustering
    weights = np.arange(200.0) % 3
    for metric in ("cosine", "mahalanobis"):
        spectral(4, metric=metric, device="cuda").fit(blobs(200, 12), sample_weight=weights)
    model = spectral(4, affinity="nearest_neighbors", device="cuda").fit(blobs(600, 2, np.float64))
    assert model.embedding_.shape[0] == len(model.labels_for(3))
    spectral(4, affinity="precomputed", device="cuda").fit(model.affinity_matrix_)
    spectral(4, device="cuda").fit(scipy.sparse.csr_matrix(np.maximum(blobs(100, 9), 0)))
    gpuclust.nearest_neighbors(blobs(1100, 12), 5, device="cuda")
    gpuclust.nearest_neighbors(blobs(1200, 12), 5, search="approximate", device="cuda")
    gpuclust.natural_neighbors(X[:200])
    gpuclust.pairwise_distances(X[:50])


def check_that_real_cupy_takes_every_call():
    with emulate():
        tour()
    assert len(shadow.costs) > 200, "the calls must have been repeated"
    assert not shadow.differences, shadow.differences


def check_that_a_difference_would_show():
    with emulate(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(shadow, "differences", {})
        patch.setattr(arrays, "_flushed", lambda host: host.astype(np.int8))
        cuda = select_backend("cuda")
        cuda.widen(cuda.xp.zeros(1, np.int32))
        assert "real CuPy gives ((1,), 'float64'" in str(shadow.differences)


class Rmm:
    """An allocator as RMM's is by default: it holds nothing back, and raises MemoryError."""

    __module__ = "rmm.allocators.cupy"

    def __init__(self, capacity):
        self.left, self.calls = capacity, 0

    def __call__(self, size):
        if size > self.left:
            raise MemoryError("std::bad_alloc: out_of_memory")
        self.left, self.calls = self.left - size, self.calls + 1
        return cupy.cuda.MemoryPointer(
            cupy.cuda.UnownedMemory(4096, size, Buffer(self, size), 0), 0
        )


class Buffer:
    def __init__(self, rmm, size):
        self.rmm, self.size = rmm, size

    def __del__(self):
        self.rmm.left += self.size


def check_memory_under_rmm():
    cuda, rmm = select_backend("cuda"), Rmm(3 << 20)
    assert cuda.free_memory() < 2 << 30
    with cupy.cuda.using_allocator(rmm):
        with cuda.session():
            for _ in range(100):
                cupy.empty(1 << 20, np.uint8)
            assert rmm.calls == 1
            kept = cupy.empty(5 << 19, np.uint8)  # fits only once the idle block has gone back
            assert cuda.free_memory() == (16 << 30) - kept.nbytes  # RMM may hold the rest idle
        assert cupy.cuda.get_allocator() is rmm
        del kept
        assert rmm.left == 3 << 20
        for allocate in (lambda: cupy.empty(1 << 20), lambda: rmm(1 << 23)):
            with pytest.raises(MemoryLimitError, match="GPU ran out"), cuda.session():
                allocate()


def check_that_a_result_holds_no_large_block_of_rmm():
    cuda, rmm = select_backend("cuda"), Rmm(3 << 20)
    with cupy.cuda.using_allocator(rmm), cuda.session():
        cupy.empty(2 << 20, np.uint8)
        result = cupy.empty(1024, np.uint8)
    assert rmm.left == (3 << 20) - result.nbytes


def check_that_a_large_upload_pins_nothing():
    pinned = cupy.get_default_pinned_memory_pool()
    pinned.free_all_blocks()
    mock.scalar, host = None, np.arange(300_000.0).reshape(-1, 3)[:, ::2]
    moved = select_backend("cuda").to_device(host)
    assert pinned.n_free_blocks() == 0
    np.testing.assert_array_equal(moved.get(), host)


if __name__ == "__main__":
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
            print(name, "holds for CuPy", cupy.__version__)
