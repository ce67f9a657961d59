"""Jobs that fill a real GPU, where races and 32-bit overflow can show; small when emulated."""

import numpy as np
import pytest

from bench import scores, workloads
from gpuclust import SpectralClustering, nearest_neighbors
from gpuclust.backends import select_backend
from gpuclust.neighbors.cells import build_cells
from tests.backends.test_shortlists import check_scan


@pytest.fixture
def on_gpu(request):
    return request.node.get_closest_marker("gpu") is not None


@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [
        (2**25 + 1000, 2, 64, np.float32),  # n k passes 2^31, on a card with 53 GB free
        (300_000, 7, 70, np.float64),
        (200_000, 64, 15, np.float32),
        (50_000, 300, 15, np.float64),
    ],
)
def test_search_repeats_and_matches_brute_force(on_gpu, cuda_device, n, d, k, dtype):
    cuda, rng = select_backend(cuda_device), np.random.default_rng(0)
    n = min(n, cuda.free_memory() // (24 * k + 32)) if on_gpu else 80
    cells = build_cells(cuda, cuda.to_device(rng.random((n, d), dtype)))
    points = cuda.to_host(cells.points).astype(np.float64)
    rows = np.linspace(0, n - 1, 8).astype(np.int32)

    def search():
        squared, indices = cuda.search(cells, k)
        picked = cuda.to_device(rows)
        digest = indices.sum(axis=1, dtype=np.int32)
        return [cuda.to_host(x) for x in (squared[picked], indices[picked], digest)]

    squared, indices, digest = search()
    np.testing.assert_array_equal(search()[2], digest)
    for row, found, neighbors in zip(rows, squared, indices, strict=True):
        offsets = points - points[row]
        exact = np.einsum("ij,ij->i", offsets, offsets)
        exact[row] = np.inf
        np.testing.assert_allclose(found, np.sort(np.partition(exact, k)[:k]), rtol=1e-12)
        np.testing.assert_allclose(found, exact[neighbors], rtol=1e-12)


def test_blocks_that_want_one_shortlist_lose_no_key(on_gpu, cuda_device):
    """The emulator runs one block at a time, so only a card tries the lock and the fences."""
    n, m = (200_000, 64) if on_gpu else (100, 3)
    check_scan(select_backend(cuda_device), n, m, 8, 2, 40, 127)


def test_the_approximate_search_repeats(on_gpu, cuda_device):
    X = workloads.topics(*((200_000, 384) if on_gpu else (1_001, 12, 4)))[0]
    first, second = (
        nearest_neighbors(X, 15, search="approximate", device=cuda_device)[1] for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    assert scores.recall(X, first, 15) > 0.92


def test_a_fit_repeats(on_gpu, cuda_device):
    X, truth = workloads.grid(3_000_000 if on_gpu else 400, clusters=4)
    first, second = (SpectralClustering(4, device=cuda_device).fit_predict(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert scores.ari(truth, first) > 0.9
