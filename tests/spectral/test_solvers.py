import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gpuclust import ConvergenceError, SpectralClustering
from gpuclust.backends import select_backend
from gpuclust.graph.labels import component_labels
from gpuclust.spectral import lanczos, multilevel, solve
from gpuclust.spectral.laplacian import make_laplacian
from gpuclust.spectral.levels import build_levels
from gpuclust.spectral.solve import Solver, lowest_eigenpairs
from tests.helpers import blobs, graph_of, lattice, lattice_matrix, path_matrix
from tests.references import spectral as reference

# A solver that gave way to another one would otherwise pass.
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
every_solver = pytest.mark.parametrize("solver", ["dense", "eigsh", "multilevel"])


def problem(backend, W, normalized=True):
    graph = graph_of(backend, W)
    return make_laplacian(backend, graph, *component_labels(backend, graph), normalized)


def solved(backend, W, count, solver, normalized=True, weak_bridges=True):
    """By default with the fewest steps, as an estimator's own graph is solved."""
    with backend.session():
        laplacian, rng = problem(backend, W, normalized), np.random.default_rng(0)
        return lowest_eigenpairs(
            backend, laplacian, count, Solver(solver, weak_bridges=weak_bridges), rng
        )


def assert_eigenvalues(found, expected):
    assert (np.abs(found - expected) <= np.maximum(0.01 * expected, 1e-9)).all(), (found, expected)


@every_solver
def test_a_lattices_repeated_eigenvalues_are_all_found(backend, solver):
    line = 2 - 2 * np.cos(np.pi * np.arange(15) / 15)
    found = solved(backend, lattice_matrix(15), 8, solver, normalized=False)
    assert_eigenvalues(found.values, np.sort(np.add.outer(line, line).ravel())[:8])


@every_solver
def test_a_path_has_its_closed_form(backend, solver):
    found = solved(backend, path_matrix(180), 5, solver)
    assert_eigenvalues(found.values, 1 - np.cos(np.pi * np.arange(5) / 179))


def test_a_long_path_keeps_eigenvalues_below_float32_resolution():
    found = solved(select_backend("cpu"), path_matrix(30_000), 6, "multilevel")
    np.testing.assert_allclose(found.values, 1 - np.cos(np.pi * np.arange(6) / 29_999), rtol=0.01)


@every_solver
def test_reported_residuals_are_true_ones(backend, solver):
    X = np.vstack([blobs(spread=2.5)[0], blobs([(90, 0)], 60)[0]])
    D = cdist(X, X)
    W = reference.knn_graph(D, 8, np.exp(-(D**2) / 4), "average").astype("f4").astype("f8")
    found = solved(backend, W, 5, solver)
    assert_eigenvalues(found.values, reference.spectrum(W, 5)[0])
    root = np.sqrt(W.sum(axis=1))[:, None]
    v = backend.to_host(found.vectors) * root
    residuals = np.linalg.norm(v - W @ (v / root) / root - v * found.values, axis=0)
    np.testing.assert_allclose(found.residuals, residuals, rtol=0.01, atol=3e-7)
    np.testing.assert_allclose(v.T @ v, np.eye(5), atol=1e-4)


@pytest.mark.parametrize("weak_bridges", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_multilevel_matches_dense_on_wild_graphs(seed, weak_bridges):
    rng = np.random.default_rng(seed)
    n, count = int(rng.integers(300, 700)), int(rng.integers(2, 30))
    X = rng.standard_cauchy((n, int(rng.integers(1, 6))))
    weights = 10.0 ** (-rng.random((n, n)) * rng.choice([0, 3, 9]))
    W = reference.knn_graph(cdist(X, X), int(rng.integers(4, 12)), weights + weights.T, "union")
    cpu, normalized = select_backend("cpu"), seed % 3 > 0
    count += problem(cpu, W).n_components
    found, dense = (
        solved(cpu, W, count, name, normalized, weak_bridges) for name in ("multilevel", "dense")
    )
    assert_eigenvalues(found.values, dense.values)


@pytest.mark.parametrize("count", [6, 8, 9])
def test_a_large_solve_is_right_before_at_and_past_a_clear_gap(backend, monkeypatch, count):
    X = blobs(lattice(2, 4), 50, 0.1)[0]
    D = cdist(X, X)
    W = reference.knn_graph(D, 60, np.exp(-(D**2) / 0.1), "average").astype("f4").astype("f8")
    monkeypatch.setattr(multilevel, "_NARROWED_FROM", 0)
    found = solved(backend, W, count, "multilevel")
    assert_eigenvalues(found.values, reference.spectrum(W, count)[0])


def communities_with_pendant_cliques(seed, size=4000):
    """Eight random communities, and small cliques that each hang by one edge of full weight."""
    rng, n = np.random.default_rng(seed), 8 * size
    sources = np.repeat(np.arange(n), rng.integers(4, 10))
    targets = sources // size * size + rng.integers(0, size, len(sources))
    across = rng.random(len(sources)) < rng.choice([0.003, 0.01, 0.03])
    targets[across] = rng.integers(0, n, across.sum())
    edges = [(sources, targets)]
    for _ in range(rng.integers(1, 4)):
        members = int(rng.integers(5, 30))
        edges += [n + np.array(np.triu_indices(members, 1)), ([n], [rng.integers(0, 8 * size)])]
        n += members
    edges = np.concatenate(edges, axis=1)
    edges = edges[:, edges[0] != edges[1]]
    W = scipy.sparse.csr_matrix((np.ones(edges.shape[1]), tuple(edges)), (n, n))
    return (W + W.T > 0).astype(float)


@pytest.mark.parametrize("seed", [2, 44, 54])
def test_a_pendant_cliques_eigenvalue_is_not_missed(seed):
    W = communities_with_pendant_cliques(seed)
    root = scipy.sparse.diags(np.ravel(W.sum(axis=1)) ** -0.5)
    highest = scipy.sparse.linalg.eigsh(root @ W @ root, 12, which="LA", tol=1e-7, ncv=60)[0]
    model = SpectralClustering(
        8, affinity="precomputed", min_cluster_size=1, assign_labels="kmeans"
    )
    assert_eigenvalues(model.fit(W).eigenvalues_[1:], np.sort(1 - highest)[1:8])


@pytest.mark.parametrize("seed", [8, 18])
def test_a_spare_column_may_overtake_the_wanted_ones(seed):
    """In many noisy columns the spectrum has no gap, and the coarse levels misorder it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8, 100))[rng.integers(8, size=8000)] * 0.3 + rng.normal(size=(8000, 100))
    ours, other = (
        SpectralClustering(
            8, min_cluster_size=1, assign_labels="kmeans", n_init=1, eigen_solver=name
        ).fit(X)
        for name in ("multilevel", "eigsh")
    )
    assert_eigenvalues(ours.eigenvalues_, other.eigenvalues_)


def test_hubs_and_complete_graphs_converge():
    star = scipy.sparse.coo_matrix((np.ones(499), (np.zeros(499), np.arange(1, 500))), (500, 500))
    cpu = select_backend("cpu")
    assert_eigenvalues(solved(cpu, star + star.T, 3, "multilevel").values, np.array([0, 1, 1]))
    complete = solved(cpu, 1 - np.eye(400), 3, "multilevel")
    assert_eigenvalues(complete.values, np.array([0, 400, 400]) / 399)


@pytest.mark.parametrize("solver", ["dense", "eigsh"])
def test_multilevel_labels_match_the_other_solvers(solver):
    X, _ = blobs(lattice(3, 3), 150, 0.19)
    ours, other = (
        SpectralClustering(9, eigen_solver=name).fit(X) for name in ("multilevel", solver)
    )
    assert adjusted_rand_score(ours.labels_, other.labels_) >= 0.99
    assert_eigenvalues(ours.eigenvalues_, other.eigenvalues_)


@every_solver
def test_twenty_separate_blobs_give_twenty_zeros(device, solver):
    X, y = blobs(np.array(lattice(4, 5)) * 30, 18)
    model = SpectralClustering(20, eigen_solver=solver, device=device).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    np.testing.assert_array_equal(model.eigenvalues_[:20], np.zeros(20))


@pytest.mark.parametrize("side", [40, 250])
def test_steps_do_not_grow_with_the_graph(side, monkeypatch):
    monkeypatch.setattr(multilevel, "MAX_ITERATIONS", 5)
    line = 2 - 2 * np.cos(np.pi * np.arange(3) / side)
    found = solved(select_backend("cpu"), lattice_matrix(side), 4, "multilevel", normalized=False)
    assert_eigenvalues(found.values, np.sort(np.add.outer(line, line).ravel())[:4])


def test_a_graph_in_random_order_still_coarsens():
    order = np.random.default_rng(0).permutation(400 * 400)
    cpu = select_backend("cpu")
    levels = build_levels(cpu, problem(cpu, lattice_matrix(400)[order][:, order]), 160)
    sizes = np.array([level.laplacian.graph.n_vertices for level in levels])
    assert (sizes[1:] < 0.5 * sizes[:-1]).all()


def test_multilevel_says_when_it_fails(monkeypatch):
    monkeypatch.setattr(multilevel, "MAX_ITERATIONS", 0)
    with pytest.raises(ConvergenceError, match="multilevel"):
        solved(select_backend("cpu"), lattice_matrix(30), 4, "multilevel")


@pytest.mark.parametrize("fault", [1.5, np.nan])
def test_a_solver_that_returns_wrong_pairs_is_caught(fault, monkeypatch):
    def faulty(*args):
        values, vectors = lanczos.lanczos_eigenpairs(*args)
        return values * fault, vectors

    monkeypatch.setattr(solve, "lanczos_eigenpairs", faulty)
    with pytest.warns(ConvergenceWarning, match="eigsh"):
        found = solved(select_backend("cpu"), lattice_matrix(15), 4, "eigsh")
    assert_eigenvalues(found.values, reference.spectrum(lattice_matrix(15).toarray(), 4)[0])


def test_eigsh_gives_way_on_a_nearly_disconnected_graph():
    X = blobs(5 * np.array(lattice(4, 5)), 20, 0.7)[0]
    model = SpectralClustering(
        5, assign_labels="kmeans", min_cluster_size=1, affinity="rbf", gamma=3, eigen_solver="eigsh"
    )
    with pytest.warns(ConvergenceWarning, match="eigsh"):
        model.fit(X)
    assert model.n_clusters_ == 5 and model.eigenvalues_.max() < 1e-9


@pytest.mark.parametrize("laplacian", ["symmetric", "random_walk", "unnormalized"])
@pytest.mark.parametrize("far", [0, 50])
def test_null_vectors_alone_do_not_part_a_component(laplacian, far):
    X, y = blobs([(0, 0), (5, 0), (10 + far, 0)], 150, 0.9)
    model = SpectralClustering(3, n_components=1, assign_labels="kmeans", laplacian=laplacian)
    assert adjusted_rand_score(y, model.fit_predict(X)) > 0.9
