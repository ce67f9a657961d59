import sys

import numpy as np
import pytest
import scipy.sparse
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.neighbors import kneighbors_graph

from gpuclust import Chameleon, LimitError, limits
from gpuclust.partition import metis
from tests.helpers import blobs, same_partition
from tests.references import merging as reference


def reciprocal_weights(X, k):
    distances = kneighbors_graph(X, k, mode="distance")
    return distances.maximum(distances.T).power(-1).toarray()


def heaviest_alone(weights):
    """A bisection that, unlike METIS's, does not depend on how the vertices are numbered."""
    degrees = weights.sum(axis=1).round(8)
    return np.arange(len(degrees)) == degrees.argmax()


def test_merging_equals_the_equations(device, monkeypatch):
    X, _ = blobs(sizes=60, spread=2.0)
    monkeypatch.setattr(metis, "bisect", lambda matrix, seed: heaviest_alone(matrix))
    model = Chameleon(3, n_partitions=10, min_cluster_size=1, device=device).fit(X)
    weights = reciprocal_weights(X, 10)

    def bisect(members):
        side = heaviest_alone(weights[np.ix_(members, members)])
        return members[side], members[~side]

    levels, similarities = reference.merge(
        weights,
        model.subcluster_labels_,
        lambda *pair: reference.chameleon_similarity(*pair, 2.0, bisect),
    )
    np.testing.assert_allclose(model.similarities_, similarities, rtol=1e-10)
    assert same_partition(model.labels_, levels[-3])
    assert same_partition(model.labels_for(6), levels[-6])


def test_bisection_finds_the_weak_seam():
    side = np.arange(40) % 2 == 0
    weights = np.where(side[:, None] == side, 1.0, 0.1) - np.eye(40)
    matrix = scipy.sparse.csr_array(weights)
    assert same_partition(metis.bisect(matrix, 0), side)
    cut = metis.Bisections(matrix, np.zeros(40, np.int32), 0)(0, np.empty((0, 2), int))
    assert cut == pytest.approx((40.0, 400))


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_a_tiny_graph_is_bisected_in_silence(n, capfd):
    side = metis.bisect(scipy.sparse.csr_array(1 - np.eye(n)), 0)
    assert 0 < side.sum() < n
    assert capfd.readouterr() == ("", "")


def test_subclusters_are_connected_and_the_tree_is_scipys(device):
    X, y = blobs(sizes=70)
    model = Chameleon(3, n_partitions=4, device=device).fit(X)
    leaves = model.subcluster_labels_
    inside = reciprocal_weights(X, 10) * (leaves[:, None] == leaves)
    assert connected_components(inside)[0] == len(model.linkage_) + 1 >= 4
    assert is_valid_linkage(model.linkage_, throw=True)
    assert is_monotonic(model.linkage_)
    assert same_partition(model.labels_, y)
    assert len(set(model.labels_for(20))) == 20


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("size", [3, 6, 15, 20])
def test_tiny_sets_merge_near_points_first(size, seed):
    X, y = blobs([(0, 0), (30, 30)], size, 1.0, seed)
    assert same_partition(Chameleon(2).fit_predict(X), y)


def test_touching_moons():
    X, y = make_moons(5000, noise=0.1, random_state=0)
    assert ari(y, Chameleon(2).fit_predict(X)) > 0.95


def test_without_pymetis_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(ImportError, match=r'pip install "gpuclust\[metis\]"'):
        Chameleon().fit(blobs()[0])


def test_too_many_partitions_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXACT_SUBCLUSTERS", 10)
    with pytest.raises(LimitError, match="n_partitions"):
        Chameleon(n_partitions=11).fit(blobs()[0])


@pytest.mark.parametrize("name", ["n_neighbors", "n_partitions", "alpha"])
def test_bad_parameters_are_named(name):
    with pytest.raises(ValueError, match=name):
        Chameleon(**{name: -1}).fit(blobs()[0])
