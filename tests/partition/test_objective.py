"""The running sums along the dendrogram, against each level worked out alone from the weights."""

import numpy as np
import pytest

from gpuclust import SpectralClustering
from gpuclust.backends import select_backend
from gpuclust.neighbors.vertices import abstract_vertices
from gpuclust.partition import settings
from gpuclust.partition.cut import choose
from gpuclust.partition.dendrogram import divide
from gpuclust.partition.hierarchy import build_hierarchy, default_method
from gpuclust.partition.objective import steadied
from tests.helpers import graph_of, same_partition


def planted(seed):
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 2 + seed % 4, 48)
    weights = rng.random((48, 48)) * np.where(blocks[:, None] == blocks, 1, 0.2 ** (1 + seed % 3))
    weights = np.triu(weights * (rng.random((48, 48)) < 0.7), 1).astype(np.float32).astype(float)
    weights += weights.T
    cpu = select_backend("cpu")
    vertices, graph = abstract_vertices(cpu, 48, None), graph_of(cpu, weights)
    with settings.using(passes=1):  # so that the leaves are single vertices
        return weights, build_hierarchy(vertices, graph, default_method(None, 2.0))


def members(tree, node):
    if node < tree.n_leaves:
        return np.flatnonzero(tree.subclusters == node).tolist()
    return [v for child in tree.children[node - tree.n_leaves] for v in members(tree, child)]


def levels_by_hand(tree, least):
    """Split the cluster that holds the next merge with two large enough sides."""
    clusters = [2 * tree.n_leaves - 2]
    yield list(clusters)
    for sides in tree.children[::-1].tolist():
        if min(len(members(tree, side)) for side in sides) >= least:
            inside = members(tree, sides[0])[0]
            clusters = [c for c in clusters if inside not in members(tree, c)] + sides
            yield list(clusters)


def weakest_seam(weights, tree, node, prior):
    if node < tree.n_leaves:
        return np.inf
    sides = tree.children[node - tree.n_leaves]
    a, b = sorted((members(tree, side) for side in sides), key=lambda v: weights[v].sum())
    between = weights[np.ix_(a, b)].sum() + prior * weights[a].sum() / len(a)
    own = between * weights.sum() / (weights[a].sum() * weights[b].sum())
    return min(own, *(weakest_seam(weights, tree, side, prior) for side in sides))


def gap_and_modularity(weights, tree, clusters):
    tuned, total, n, rows = settings.current(), weights.sum(), len(weights), []
    for node in clusters:
        own = members(tree, node)
        size, share = len(own), weights[own].sum() / total
        kept = weights[np.ix_(own, own)].sum() / total
        inner = min(weakest_seam(weights, tree, node, tuned.prior) * share / 2, 0.5)
        seen = (share - kept) / (share * (1 - share))
        outer = (seen**0.5 + (tuned.prior / size + tuned.prior / (n - size)) ** 0.5) ** 2
        outer += inner / tuned.clear_gap + min(inner / size, tuned.clear_gap * outer)
        rows.append((size, inner, outer, kept - share**2 * n / (n - 1)))
    votes, inner, outer, modularity = np.array(rows).T
    mean_inner = np.average(inner**-tuned.weakest, weights=votes) ** (-1 / tuned.weakest)
    return mean_inner / np.exp(np.average(np.log(outer), weights=votes)), modularity.sum() + 1 / (
        n - 1
    )


@pytest.mark.parametrize("seed", range(12))
def test_scores_and_cuts_equal_brute_force(seed):
    weights, hierarchy = planted(seed)
    tree, valid = hierarchy.tree, hierarchy.tree.sizes[hierarchy.tree.children].min(axis=1) >= 4
    path, levels = hierarchy.path(valid), list(levels_by_hand(tree, 4))
    gaps, modularities = np.array([gap_and_modularity(weights, tree, c) for c in levels[1:]]).T
    np.testing.assert_allclose(path.gap[1:], gaps, rtol=1e-5)
    np.testing.assert_allclose(path.modularity[1:], modularities, atol=1e-6)
    for count, clusters in enumerate(levels, 1):
        expected = np.full(len(weights), -1)
        for label, node in enumerate(clusters):
            expected[members(tree, node)] = label
        found = divide(tree, valid, count).labels[tree.subclusters]
        assert same_partition(found, expected)
        np.testing.assert_array_equal(found < 0, expected < 0)
    choice = choose(hierarchy, None, 1.0)
    assert choice.n_clusters == max(choice.scores, key=choice.scores.get) == 2 + seed % 4


def test_a_crumb_weakens_no_cluster_that_it_hangs_from():
    blocks = np.repeat([0, 1], 30)
    weights = np.pad(np.where(blocks[:, None] == blocks, 1.0, 0.001), (0, 2))
    weights[60, 61], weights[:30, 60:] = 30.0, 0.01
    weights = np.triu(weights, 1) + np.triu(weights, 1).T
    alone, beside = (
        SpectralClustering(affinity="precomputed").fit(weights[:n, :n]) for n in (60, 62)
    )
    assert beside.cluster_count_scores_[2] == pytest.approx(alone.cluster_count_scores_[2], abs=0.2)


def test_the_middle_of_a_plateau_wins_and_a_sharp_peak_stays():
    counts = np.arange(1, 301)
    for rng in map(np.random.default_rng, range(10)):
        plateau = 2.0 * ((counts >= 20) & (counts <= 80)) + rng.normal(0, 0.015, 300)
        assert 32 <= steadied(plateau, 2.0).argmax() + 1 <= 50
        assert steadied(plateau + 2.3 * (counts == 150), 2.0).argmax() == 149


@pytest.mark.parametrize("seed", [0, 18])
def test_the_count_never_falls_as_the_resolution_rises_along_a_plateau(seed):
    rng, centres = np.random.default_rng(seed), np.zeros((1, 24))
    for spread in (1, 0.8, 0.7, 0.6, 0.5, 0.4, 0.35):
        centres = np.repeat(centres, 2, 0) + spread * rng.normal(size=(2 * len(centres), 24))
    X = centres[rng.integers(len(centres), size=3000)] + 1.3 * rng.normal(size=(3000, 24))
    counts = [SpectralClustering(resolution=r).fit(X).n_clusters_ for r in (0.8, 0.99, 1, 1.01, 2)]
    assert counts == sorted(counts) and counts[0] < counts[-1]
