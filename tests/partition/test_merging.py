import numpy as np
import pytest

from gpuclust.backends import select_backend
from gpuclust.partition import merging
from tests.helpers import graph_of
from tests.references import merging as reference


def random_groups(seed, density):
    """Weights of 60 vertices, in 20 groups of 2 to 4 that are each a path."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(20, dtype=np.int32), [2, 3, 4, 3] * 5)
    linked = np.triu(rng.random((60, 60)) < density, 1)
    linked[np.arange(59), np.arange(1, 60)] |= labels[1:] == labels[:-1]
    weights = linked * rng.integers(1, 1 << 16, (60, 60)).astype(float)  # float32 sums are exact
    return weights + weights.T, labels


def merge(weights, labels, kind):
    cpu = select_backend("cpu")
    edges = cpu.contract(graph_of(cpu, weights), labels, 20)
    sizes = np.bincount(labels)
    leaves = np.column_stack([sizes, sizes, np.bincount(labels, weights.sum(axis=1))])
    return merging.merge_exactly(edges, leaves, merging.Similarity(kind, 1.5))


def conductance(weights, a, b):
    lesser = min(weights[a].sum(), weights[b].sum())
    return weights[np.ix_(a, b)].sum() / lesser / max(len(weights[a]), len(weights[b])) ** 1.5


@pytest.mark.parametrize("density", [0.0, 0.01, 0.05, 0.5])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "similarity"),
    [
        (merging.CONDUCTANCE, conductance),
        (merging.RELATIVE, lambda *pair: reference.mchameleon_similarity(*pair, 1.5)),
    ],
    ids=["conductance", "relative"],
)
def test_merges_equal_a_search_of_all_pairs(kind, similarity, seed, density):
    weights, labels = random_groups(seed, density)
    levels, similarities = reference.merge(weights, labels, similarity)
    merges = merge(weights, labels, kind)
    np.testing.assert_allclose(merges.similarities, similarities, rtol=1e-12)
    counts = np.arange(20, 20 - len(similarities), -1)
    np.testing.assert_allclose(
        1 - 2 * merges.coupling / (counts * (counts - 1)),
        [reference.mc_modularity(weights > 0, level) for level in levels[:-1]],
        rtol=1e-12,
    )


def test_slices_do_not_change_the_merges(monkeypatch):
    weights, labels = random_groups(0, 0.1)
    whole = merge(weights, labels, merging.RELATIVE)
    fractions = []
    monkeypatch.setattr(merging, "_SLICE_EDGES", 1)
    monkeypatch.setattr(merging.progress, "advance", fractions.append)
    for ours, theirs in zip(merge(weights, labels, merging.RELATIVE), whole, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert len(fractions) > 40
    assert fractions == sorted(fractions)
