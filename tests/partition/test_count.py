"""With no count given: many clusters, uneven ones, none at all, and networks."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.neighbors import kneighbors_graph

from bench import workloads
from gpuclust import NCNNSC, MChameleon, SpectralClustering
from tests.helpers import blobs, lattice, same_partition

choosing = pytest.mark.parametrize("estimator", [SpectralClustering, NCNNSC, MChameleon])
on_graphs = pytest.mark.parametrize("estimator", [SpectralClustering, MChameleon])


def unit_groups(sizes, n_groups, columns, seed=0):
    X, y = blobs(
        np.random.default_rng(seed).standard_normal((n_groups, columns)), sizes, 0.8, seed + 1
    )
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def in_uniform_noise(n=500, seed=1):
    X, y = blobs([(0, 0), (15, 0), (0, 15), (15, 15), (30, 7)], 900, 1.0)
    noise = np.random.default_rng(seed).uniform((-7, -7), (37, 22), (n, 2))
    return np.vstack([X, noise]), np.append(y, [-1] * n)


def rings(n, radii, noise, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % len(radii)
    angles = rng.uniform(0, 2 * np.pi, n)
    X = np.array(radii)[y, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return X + rng.normal(0, noise, (n, 2)), y


CLUSTERED = {
    "300 blobs": lambda: blobs(6 * np.array(lattice(15, 20)), 100, 1.0),
    "groups of ten": lambda: unit_groups(10, 190, 512),
    "10,000 beside 100": lambda: blobs([(0, 0), (50, 0)], [10_000, 100], 1.0),
    "1,000 beside 20": lambda: blobs([(0, 0), (50, 0)], [1000, 20], 1.0),
    "7,000 beside 22 in 20 columns": lambda: blobs(30 * np.eye(2, 20), [7000, 22], 1.0),
    "2,500 down to 15": lambda: unit_groups([2500, 1200, 600, 300, 120, 60, 30, 15], 8, 64),
    "three of seven": lambda: blobs([(0, 0), (100, 0), (0, 100)], 7, 1.0),
    "ten of seven": lambda: blobs(40 * np.array(lattice(2, 5)), 7, 1.0),
    "in noise": in_uniform_noise,
    "in more noise": lambda: in_uniform_noise(650, 3),
    "two touch and one is far": lambda: blobs([(0, 0), (5.5, 0), (40, 0)], 5000, 1.0),
    "two thin rings": lambda: rings(4000, [1, 1.5], 0.0),
}


@choosing
@pytest.mark.parametrize("name", CLUSTERED)
def test_the_count_is_found(estimator, name):
    X, y = CLUSTERED[name]()
    model = estimator().fit(X)
    assert model.n_clusters_ == y.max() + 1
    assert ari(y[y >= 0], model.labels_[y >= 0]) > 0.97
    np.testing.assert_array_equal(model.labels_for(model.n_clusters_), model.labels_)


@choosing
@pytest.mark.parametrize("noise", [0.0, 0.01, 0.05])
def test_a_thin_ring_is_one_cluster(estimator, noise):
    assert [estimator().fit(rings(5000, [1], noise, s)[0]).n_clusters_ for s in range(3)] == [1] * 3


@on_graphs
@pytest.mark.parametrize("columns", [3, 10, 50, 300])
def test_noise_of_any_width_is_one_cluster(estimator, columns):
    rng, decay = np.random.default_rng(columns), np.arange(1, columns + 1) ** -0.5
    samples = (
        rng.normal(size=(300, columns)),
        rng.normal(0, decay, (2000, columns)),
        rng.random((1000, columns)),
    )
    assert [estimator().fit(X).n_clusters_ for X in samples] == [1] * 3


@on_graphs
def test_outliers_of_wide_heavy_tails_are_no_cluster(estimator):
    for rng in map(np.random.default_rng, range(6)):
        X = rng.normal(size=(1500, 50)) / np.sqrt(rng.chisquare(3, (1500, 1)))
        assert estimator().fit(X).n_clusters_ == 1


@on_graphs
def test_topics_and_moons_at_ten_thousand_rows(estimator):
    for X, y in workloads.topics(10_000), workloads.moons(10_000):
        assert ari(y, estimator().fit_predict(X)) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_topics_beat_their_families_by_more_than_rounding_can_undo(seed):
    scores = SpectralClustering().fit(workloads.topics(10_000, seed=seed)[0]).cluster_count_scores_
    assert max(scores.values()) > max(scores[count] for count in range(1, 130)) + 0.1


@on_graphs
@pytest.mark.parametrize("seed", range(4))
def test_a_far_group_shorter_than_a_list_is_a_cluster(estimator, seed):
    X, y = unit_groups([1900, 700, 270, 100, 37, 14], 6, 32, seed)
    model = estimator().fit(X)
    assert model.n_clusters_ == 6 and ari(y, model.labels_) > 0.995


@on_graphs
def test_a_faint_bridge_is_cut_before_far_components_are_joined(estimator):
    centres = [(0, 0), (12, 0), *((x, y) for x in (-9, 21) for y in (0, 1.5))]
    X, y = blobs(centres, [600, 600, 40, 40, 40, 40], 0.1)
    bridge = np.array([(4.0, 0), (6.0, 0), (8.0, 0)])
    labels = estimator(4).fit_predict(np.vstack([X, bridge]))[: len(y)]
    assert same_partition(labels, np.array([0, 1, 2, 2, 3, 3])[y])


@choosing
def test_resolution_moves_the_count_and_levels_offer_others(estimator):
    X = workloads.topics(3000, 64, 40)[0]
    counts = [estimator(resolution=r).fit(X).n_clusters_ for r in (0.2, 1.0, 4.0)]
    assert counts[0] < counts[1] < counts[2]
    model = estimator().fit(X)
    assert model.n_clusters_ in model.levels_ and 3 <= len(model.levels_) <= 6
    assert [model.labels_for(count).max() + 1 for count in model.levels_] == model.levels_


def test_cuda_agrees_with_the_cpu_through_levels_on_the_device(cuda_device, monkeypatch):
    monkeypatch.setattr("gpuclust.partition.levels._HOST_VERTICES", 100)
    for X in blobs(lattice(3, 3), 110, 0.19)[0], unit_groups(150, 6, 16)[0]:
        found, expected = (SpectralClustering(device=d).fit(X) for d in (cuda_device, "cpu"))
        assert found.n_clusters_ == expected.n_clusters_ > 1
        assert ari(found.labels_, expected.labels_) > 0.97


def communities(sizes, inside, outside, lone=0, tail=None, seed=0):
    """A planted network. With ``tail``, the degrees follow a Pareto law of that index."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    pull = np.ones(len(y)) if tail is None else rng.pareto(tail, len(y)) + 1
    chances = np.where(y[:, None] == y, inside / np.array(sizes)[y], outside / len(y))
    chances = chances * np.outer(pull, pull) / pull.mean() ** 2
    upper = np.pad(np.triu(rng.random(chances.shape) < chances, 1), (0, lone))
    return scipy.sparse.csr_array(upper | upper.T, dtype=float), y


@on_graphs
@pytest.mark.parametrize("count", [4, "auto"])
def test_lone_vertices_and_dangling_trees_take_no_cluster(estimator, count, device):
    graph, y = communities([250 if device == "cpu" else 60] * 4, 12, 1, lone=43)
    graph, n = graph.tolil(), len(y)
    for vertex in range(n, n + 30):  # three paths of ten hang from the first community
        graph[vertex, vertex - 1 if (vertex - n) % 10 else vertex - n] = 1
    for vertex in range(n + 31, n + 40):  # a tree lies apart, and three vertices are alone
        graph[vertex, n + 30] = 1
    model = estimator(count, affinity="precomputed", device=device).fit(graph.maximum(graph.T))
    assert model.n_clusters_ == 4 and ari(y, model.labels_[:n]) > 0.99


@on_graphs
@pytest.mark.parametrize("tail", [None, 2.0])
def test_thirty_communities(estimator, tail):
    graph, y = communities([100] * 30, 12, 3, tail=tail)
    model = estimator(affinity="precomputed").fit(graph)
    assert model.n_clusters_ == 30 and ari(y, model.labels_) > 0.97


@on_graphs
@pytest.mark.parametrize("constant", [0, 0.5, 3, 100])
def test_blocks_of_a_dense_similarity_matrix(estimator, constant):
    y = np.repeat(np.arange(15), 6)
    matrix = 0.8 * (y[:, None] == y) + np.random.default_rng(0).uniform(0, 0.1, (90, 90)) + constant
    assert same_partition(estimator(affinity="precomputed").fit_predict(matrix), y)


@on_graphs
@pytest.mark.parametrize(("degree", "tail"), [(3, None), (10, None), (50, None), (8, 2.0)])
def test_a_random_graph_is_one_cluster(estimator, degree, tail):
    graph = communities([1500], degree, 0, tail=tail)[0]
    assert estimator(affinity="precomputed").fit(graph).n_clusters_ == 1


@on_graphs
def test_the_graph_of_a_shape_is_not_cut_into_communities(estimator):
    X, y = make_moons(3000, noise=0.08, random_state=0)
    assert ari(y, estimator(affinity="precomputed").fit_predict(kneighbors_graph(X, 15))) > 0.98


@on_graphs
@pytest.mark.parametrize("hubs", [1, 5])
def test_hubs_with_many_pendants_are_cut_from_few_leaves(estimator, hubs):
    graph = scipy.sparse.lil_array((20_000, 20_000))
    graph[:hubs, hubs:] = 1
    model = estimator(3, affinity="precomputed").fit((graph + graph.T).tocsr())
    assert model.n_clusters_ == 3
    assert estimator is SpectralClustering or len(model.linkage_) < 4000


@on_graphs
def test_two_communities_in_a_graph_too_small_to_coarsen(estimator):
    graph, y = communities([300, 300], 12, 3, seed=3)
    assert ari(y, estimator(affinity="precomputed").fit_predict(graph)) > 0.95


@on_graphs
def test_small_groups_that_join_each_other_first_still_count(estimator):
    X, y = unit_groups([4000, 1000, 500, 100, 40, 20, 12], 7, 128, 5)
    assert same_partition(estimator().fit_predict(X), y)


@on_graphs
def test_small_components_take_no_cluster_from_communities(estimator):
    graph, y = communities([150] * 12, 8, 3)
    crumbs = [np.ones((size, size)) for size in (4, 5, 5, 6)]
    labels = estimator(4, affinity="precomputed").fit_predict(
        scipy.sparse.block_diag([graph, *crumbs])
    )
    assert np.bincount(labels[: len(y)], minlength=4).min() >= 140


@on_graphs
@pytest.mark.parametrize(("count", "size"), [(30, 5), (200, 6), (2000, 10)])
def test_a_chain_of_cliques(estimator, count, size):
    links = scipy.sparse.kron(scipy.sparse.eye(count), np.ones((size, size)))
    links = links + scipy.sparse.eye(count * size, k=1)
    labels = estimator(affinity="precomputed").fit_predict((links + links.T).sign().tocsr())
    assert same_partition(labels, np.arange(count * size) // size)


@on_graphs
def test_a_complete_graph_of_equal_weights_is_one_cluster(estimator):
    for n in range(5, 30):
        assert estimator(affinity="precomputed").fit(np.ones((n, n))).n_clusters_ == 1


@choosing
def test_evenly_sampled_spirals(estimator):
    turn, y = np.tile(np.linspace(1.5, 8, 110), 3), np.repeat(np.arange(3), 110)
    X = turn[:, None] * np.column_stack([f(turn + y * 2 * np.pi / 3) for f in (np.cos, np.sin)])
    assert same_partition(estimator().fit_predict(X), y)


@on_graphs
def test_joining_components_grows_no_chain(estimator):
    X, y = blobs([(x * (1 + x / 400), 0) for x in range(0, 240, 20)], 40, 0.5)
    labels = estimator(4).fit_predict(X)
    assert np.bincount(labels).max() <= 200 and len(set(zip(y, labels, strict=True))) == 12
