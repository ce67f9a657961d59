"""Moving arrays to and from the GPU, and running out of its memory."""

import os
import re
import subprocess
import sys
import warnings
import weakref

import numpy as np
import pytest
import scipy.sparse

from gpuclust import SpectralClustering, metrics, nearest_neighbors
from gpuclust.backends import DeviceError, select_backend
from gpuclust.backends.cpu import pool
from gpuclust.limits import MemoryLimitError

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


class ByInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class ByDlpack:
    def __init__(self, array):
        self.array, self.__dlpack__ = array, array.__dlpack__

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Series:
    """The part of a cuDF Series that gpuclust uses. Its ``dtypes`` is one dtype."""

    __module__, ndim = "cudf.core.series", 1

    def __init__(self, values):
        self.values, self.dtype, self.dtypes = values, values.dtype, values.dtype

    def astype(self, dtype):
        return Series(self.values.astype(dtype))

    def to_pandas(self):
        return self.values

    def to_cupy(self, na_value):
        return select_backend("cuda").to_device(self.values)


@pytest.fixture
def cuda(cuda_device):
    return select_backend(cuda_device)


@pytest.mark.parametrize("host", [VALUES, VALUES.T, VALUES[:, ::2], VALUES[:0], VALUES > 3])
def test_dense_round_trip(cuda, host):
    moved = cuda.to_device(host)
    assert isinstance(moved, cuda.xp.ndarray) and moved.flags.c_contiguous
    assert cuda.to_device(moved) is moved
    np.testing.assert_array_equal(cuda.to_host(moved), host, strict=True)
    moved[...] = 0
    assert VALUES.sum() == 66


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csr_array])
def test_sparse_round_trip(cuda, kind):
    moved = cuda.to_device(cuda.to_device(kind(VALUES)))
    assert isinstance(moved, cuda.sparse.csr_matrix)
    np.testing.assert_array_equal(cuda.to_host(moved).toarray(), VALUES, strict=True)


@pytest.mark.parametrize("foreign", [ByInterface, ByDlpack])
def test_foreign_device_array_is_shared_not_copied(cuda, foreign):
    own = cuda.to_device(VALUES)
    assert cuda.to_device(foreign(own)).data.ptr == own.data.ptr
    strided = cuda.to_device(foreign(own.T))
    assert strided.flags.c_contiguous
    np.testing.assert_array_equal(cuda.to_host(strided), VALUES.T)


def test_dlpack_is_preferred_because_it_orders_the_streams(cuda):
    stale, written = cuda.to_device(0 * VALUES), cuda.to_device(VALUES)
    tensor = ByDlpack(written)
    tensor.__cuda_array_interface__ = stale.__cuda_array_interface__
    np.testing.assert_array_equal(cuda.to_host(cuda.to_device(tensor)), VALUES)


@pytest.mark.parametrize(
    ("origin", "reported"), [("cupy/cuda/thrust.pyx", MemoryLimitError), ("host.pyx", MemoryError)]
)
def test_a_sort_without_workspace_is_told_from_a_full_host(cuda, origin, reported):
    with pytest.raises(MemoryError, match="bad_alloc") as caught, cuda.session():
        exec(compile("raise MemoryError('std::bad_alloc')", origin, "exec"))
    assert caught.type is reported


def test_running_out_of_memory_says_what_to_change_and_frees_the_arrays(cuda):
    held = []

    def greedy():
        first = cuda.xp.zeros(1000)
        held.append(weakref.ref(first))
        cuda.xp.empty(2 * cuda.free_memory(), np.uint8)

    with pytest.raises(MemoryLimitError, match=r'ran out.*device="cpu"') as caught, cuda.session():
        greedy()
    assert caught.value is not None and held[0]() is None
    with cuda.session():
        assert int(cuda.xp.ones(5).sum()) == 5


def test_running_out_of_memory_empties_the_pool(emulated):
    cuda = select_backend("cuda")
    emulated.free_bytes = 100
    assert cuda.free_memory() == 100
    with pytest.raises(MemoryLimitError), cuda.session():
        cuda.to_device(np.zeros(13))
    assert emulated.pool_flushes == 1


def test_session_sets_the_host_threads(cuda):
    with cuda.session(n_jobs=1):
        assert pool.n_threads() == 1


def test_a_card_before_turing_is_refused_and_left_alone_by_auto(emulated):
    emulated.compute_capability = 70
    with pytest.raises(DeviceError, match=r"7\.5.*has 7\.0"):
        select_backend("cuda")
    with warnings.catch_warnings(action="ignore"):  # only a machine with a driver warns
        assert select_backend("auto", (10**6, 64)).name == "cpu"


def test_description(cuda):
    from gpuclust.backends.cuda.device import compute_capability, describe

    facts = describe()
    assert facts["name"] and facts["CuPy"] == cuda.xp.__version__
    assert facts["compute capability"].replace(".", "") == str(compute_capability())
    assert re.fullmatch(r"1\d\.\d", facts["CUDA driver"])


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
def test_a_large_upload_is_not_staged_in_pinned_memory(emulated, form):
    cuda, host = select_backend("cuda"), np.arange(400_000.0).reshape(-1, 100)
    back = cuda.to_host(cuda.to_device(form(host)))
    np.testing.assert_array_equal(back.toarray() if scipy.sparse.issparse(back) else back, host)
    assert emulated.largest_pinned < host.nbytes / 100


def test_device_sparse_rows_keep_negative_entries_and_lose_stored_zeros(cuda):
    dense = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
    rows = scipy.sparse.csr_matrix(dense)
    rows.data[::5] = -0.0
    found = nearest_neighbors(cuda.to_device(rows), 3)
    expected = nearest_neighbors(rows.toarray(), 3, device="cpu")
    np.testing.assert_array_equal(cuda.to_host(found[1]), expected[1])


def test_a_series_serves_as_weights(cuda):
    X, weights = np.random.default_rng(0).random((60, 2)), np.arange(1, 61)
    fits = [
        SpectralClustering(3, device="cpu").fit(X, sample_weight=form(weights))
        for form in (Series, np.asarray)
    ]
    np.testing.assert_array_equal(fits[0].eigenvalues_, fits[1].eigenvalues_)


def test_scores_take_every_kind_of_device_input(cuda):
    true, labels = np.array([0, 0, 1, 1]), cuda.to_device(np.array([5, 5, 5, 2]))
    for given in (labels, ByDlpack(labels), ByInterface(labels), Series(np.array(list("aaab")))):
        assert metrics.accuracy(true, given) == 0.75
    path = np.eye(4, k=1)
    for graph in (path, scipy.sparse.csr_matrix(path)):
        score = metrics.mc_modularity(cuda.to_device(graph), cuda.to_device(true))
        assert score == pytest.approx(11 / 12)


def test_cupy_loads_where_its_cache_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    code = "import gpuclust.backends as b, os; b.select_backend('auto'); import cupy;"
    code += "print(os.environ['CUPY_CACHE_IN_MEMORY'])"
    env = os.environ | {"CUPY_CACHE_DIR": str(tmp_path / "file" / "cache")}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).strip() == b"1"
