"""The RAPIDS adapters: on stand-ins, and on the real packages where they and a GPU are present."""

import ast
import inspect
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import sklearn.cluster

from gpuclust import ConvergenceError, DeviceError, SpectralClustering
from gpuclust.backends import select_backend
from gpuclust.graph.labels import component_labels
from gpuclust.spectral.laplacian import make_laplacian
from gpuclust.spectral.rapids import cuml_kmeans
from gpuclust.spectral.solve import Solver, lowest_eigenpairs
from tests.emulator import lanczos
from tests.emulator.arrays import unwrap, wrap
from tests.helpers import blobs, graph_of, lattice_matrix, path_matrix, same_partition

RAFT, CUML = "pylibraft.sparse.linalg", "cuml.cluster"


class Raft:
    """As RAFT 26.10 behaves: one start vector, an absolute tolerance, silence when it runs out of
    steps, errors of up to 1e-7 in a product's entries, and columns in Fortran order."""

    def __init__(self):
        self.sizes = []

    def eigsh(
        self, A, k=6, which="LM", v0=None, ncv=None, maxiter=None, tol=0, seed=None, handle=None
    ):
        import cupy

        matrix, n = A.get(), A.shape[0]
        assert matrix.format == "csr" and matrix.indptr.dtype == matrix.indices.dtype
        assert v0.dtype == matrix.dtype and v0.shape == (n,) and v0.flags.c_contiguous
        assert k + 1 < ncv < n and maxiter < 2**31
        self.sizes.append(n)
        operator = lanczos.LinearOperator(
            A.shape, lambda x: wrap(np.round(matrix @ unwrap(x), 7)), dtype=matrix.dtype
        )
        start = wrap(cupy.asnumpy(v0).copy())
        pairs = lanczos.eigsh(operator, k, which=which, v0=start, ncv=ncv, maxiter=maxiter, tol=tol)
        return tuple(cupy.asfortranarray(cupy.asarray(unwrap(part))) for part in pairs)


class KMeans:
    def __init__(
        self,
        *,
        n_clusters=8,
        max_iter=300,
        tol=1e-4,
        verbose=False,
        random_state=None,
        init="scalable-k-means++",
        n_init="auto",
        oversampling_factor=2.0,
        max_samples_per_batch=1 << 15,
        device_buffer_samples=0,
        init_size=0,
        output_type=None,
    ):
        assert output_type == "cupy"  # or the user's global setting would decide
        self.host = sklearn.cluster.KMeans(n_clusters, n_init=n_init, random_state=random_state)

    def fit(self, X, y=None, sample_weight=None):
        import cupy

        self.host.fit(X.get(), sample_weight=sample_weight.get())
        self.labels_, self.inertia_ = cupy.asarray(self.host.labels_), self.host.inertia_
        self.cluster_centers_ = cupy.asarray(self.host.cluster_centers_)
        return self


# The parameters as they stand in the wheels of release 26.10, which ship their Cython source.
SIGNATURES = {
    Raft().eigsh: (
        "pylibraft/sparse/linalg/lanczos.pyx",
        "A, k=6, which='LM', v0=None, ncv=None, maxiter=None, tol=0, seed=None, handle=None",
    ),
    KMeans.__init__: (
        "cuml/cluster/kmeans.pyx",
        "self, *, n_clusters=8, max_iter=300, tol=0.0001, verbose=False, random_state=None, "
        "init='scalable-k-means++', n_init='auto', oversampling_factor=2.0, "
        "max_samples_per_batch=1 << 15, device_buffer_samples=0, init_size=0, output_type=None",
    ),
    KMeans.fit: ("cuml/cluster/kmeans.pyx", "self, X, y=None, sample_weight=None"),
}


@pytest.mark.parametrize("stand_in", SIGNATURES, ids=lambda function: function.__qualname__)
def test_stand_ins_have_the_real_signatures(stand_in):
    path, recorded = SIGNATURES[stand_in]
    assert inspect.signature(stand_in) == inspect.signature(eval(f"lambda {recorded}: None"))
    if installed := find_spec(path.partition("/")[0]):
        source = (Path(installed.origin).parents[1] / path).read_text()
        real = re.search(rf"def {stand_in.__name__}\(([^)]*)\)", source)[1]
        assert ast.unparse(ast.parse(f"def f({real}): pass").body[0].args) == recorded


@pytest.fixture
def raft(emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, RAFT, stand_in := Raft())
    return stand_in


@pytest.fixture
def cuda(cuda_device, request, monkeypatch):
    """The CUDA backend, with a stand-in for each package that cannot run here."""
    for name, stand_in in {RAFT: Raft(), CUML: SimpleNamespace(KMeans=KMeans)}.items():
        if request.node.get_closest_marker("emulated") or not find_spec(name.partition(".")[0]):
            monkeypatch.setitem(sys.modules, name, stand_in)
    return select_backend(cuda_device)


def solved(W, count, normalized=True):
    cuda = select_backend("cuda")
    with cuda.session():
        graph = graph_of(cuda, W)
        laplacian = make_laplacian(cuda, graph, *component_labels(cuda, graph), normalized)
        return lowest_eigenpairs(cuda, laplacian, count, Solver("raft"), np.random.default_rng(0))


def true_eigenvalues(W, count, normalized=True):
    degree = np.ravel(W.sum(axis=1))
    mass = np.diag(np.where(degree > 0, degree, 1)) if normalized else None
    return scipy.linalg.eigvalsh(np.diag(degree) - W.toarray(), mass)[:count]


def ring_matrix(n):
    return scipy.sparse.diags([1.0] * 4, [1 - n, -1, 1, n - 1], (n, n))


def mixed_components():
    """Two large components, two tiny ones and a lone vertex, interleaved."""
    parts = [path_matrix(150), lattice_matrix(11), path_matrix(30), path_matrix(2), [[0.0]]]
    W = scipy.sparse.block_diag(parts, "csr")
    W.eliminate_zeros()
    order = np.random.default_rng(0).permutation(W.shape[0])
    return W[order][:, order]


def weak_link():
    W = path_matrix(160).tolil()
    W[70, 71] = W[71, 70] = 2.0**-20
    return W.tocsr()


GRAPHS = {
    "lattice": lambda: lattice_matrix(15),
    "torus": lambda: scipy.sparse.kronsum(ring_matrix(14), ring_matrix(14)),  # fourfold values
    "components": mixed_components,
    "twins": lambda: scipy.sparse.block_diag([path_matrix(110)] * 2),
    "weak link": weak_link,
}


@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("beyond", [4, 9])
def test_raft_finds_the_whole_low_spectrum(cuda, name, beyond, normalized):
    W = GRAPHS[name]()
    count = scipy.sparse.csgraph.connected_components(W)[0] + beyond
    found = solved(W, count, normalized)
    np.testing.assert_allclose(found.values, true_eigenvalues(W, count, normalized), atol=1e-10)
    assert found.residuals.max() < 1e-9


def test_raft_sees_one_large_component_at_a_time(raft):
    solved(mixed_components(), 8)
    assert set(raft.sizes) == {150, 121}


@pytest.mark.parametrize("fault", ["stops early", "breaks down", "returns zeros"])
def test_rafts_silent_failures_are_caught(raft, fault, monkeypatch):
    def faulty(A, **options):
        values, vectors = Raft().eigsh(A, **options | {"maxiter": 1})
        return values, vectors * {"stops early": 1, "breaks down": np.nan}.get(fault, 0)

    monkeypatch.setattr(raft, "eigsh", faulty)
    with pytest.raises(ConvergenceError, match=r"raft.*multilevel"):
        solved(path_matrix(400), 3)


def test_a_fit_through_raft_matches_the_dense_solver(cuda):
    X, _ = blobs(sizes=60, spread=2.0)
    ours = SpectralClustering(3, eigen_solver="raft", device="cuda").fit(X)
    dense = SpectralClustering(3, eigen_solver="dense", device="cpu").fit(X)
    assert dense.eigenvalues_[2] > 0
    np.testing.assert_allclose(ours.eigenvalues_, dense.eigenvalues_, rtol=0.01, atol=1e-9)
    assert same_partition(ours.labels_, dense.labels_)


def test_cuml_returns_weighted_centres(cuda):
    X, y = blobs()
    X, mass = X.astype(np.float32), np.random.default_rng(0).exponential(size=len(X))
    found = cuml_kmeans(cuda, *map(cuda.to_device, (X, mass)), 3, 3, np.random.default_rng(0))
    labels, centres = cuda.to_host(found.labels), cuda.to_host(found.centres)
    assert labels.dtype == np.int32 and same_partition(labels, y)
    means = np.array([np.average(X[labels == c], 0, mass[labels == c]) for c in range(3)])
    np.testing.assert_allclose(centres, means, atol=1e-3)
    assert found.inertia == pytest.approx(mass @ ((X - means[labels]) ** 2).sum(axis=1), 1e-3)


def use_raft(device):
    SpectralClustering(3, eigen_solver="raft", device=device).fit(blobs()[0])


def use_cuml(device):
    SpectralClustering(3, assign_labels="cuml", device=device).fit(blobs()[0])


def test_a_whole_fit_through_rapids_matches_ours(cuda):
    X, _ = blobs(spread=1.8)
    theirs = SpectralClustering(3, eigen_solver="raft", assign_labels="cuml", device="cuda").fit(X)
    assert theirs.eigenvalues_[-1] > 0
    assert same_partition(
        theirs.labels_, SpectralClustering(3, assign_labels="kmeans").fit_predict(X)
    )


@pytest.mark.parametrize("use", [use_raft, use_cuml])
def test_the_cpu_is_refused(use):
    with pytest.raises(DeviceError, match=r'only on a GPU.*device="cuda"'):
        use("cpu")


@pytest.mark.parametrize(("use", "module"), [(use_raft, RAFT), (use_cuml, CUML)])
def test_a_missing_package_gives_the_install_command(emulated, monkeypatch, use, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=re.escape('pip install ".[rapids]"')):
        use("cuda")
