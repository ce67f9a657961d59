import numpy as np
import pytest
import scipy.sparse
from scipy.cluster.hierarchy import cut_tree, dendrogram, is_monotonic, is_valid_linkage
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as ari

from gpuclust import LimitError, MChameleon, limits
from tests.helpers import blobs, lattice, same_partition
from tests.references import merging as reference


@pytest.mark.parametrize(
    ("k", "alpha", "affinity", "spread"),
    [(4, 2.0, "mutual", 1.0), (2, 0.5, "union", 2.5), (3, 2.0, "mutual", 2.5)],
)
def test_as_published_equals_the_equations(device, k, alpha, affinity, spread):
    X, _ = blobs(sizes=40, spread=spread)
    levels, similarities, modularities = reference.mchameleon(X, k, alpha, affinity == "mutual")
    model = MChameleon.as_published(n_mutual=k, alpha=alpha, affinity=affinity, device=device)
    model.fit(X)
    counts = [len(set(level)) for level in levels]
    assert len(levels) > 3
    assert same_partition(model.subcluster_labels_, levels[0])
    np.testing.assert_allclose(model.similarities_[: len(similarities)], similarities, rtol=1e-10)
    assert not model.similarities_[len(similarities) :].any()
    np.testing.assert_allclose([model.mc_modularity_[c] for c in counts], modularities, rtol=1e-12)
    best = np.argmax([value * (c > 1) for value, c in zip(modularities, counts, strict=True)])
    assert same_partition(model.labels_, levels[best])
    for level in (1, len(levels) // 2):
        assert same_partition(model.labels_for(counts[level]), levels[level])


@pytest.mark.parametrize("make", [MChameleon.as_published, MChameleon])
def test_spiral_arms_are_counted(make, device):
    arm = np.repeat(np.arange(3), 100)
    turn = np.tile(np.sqrt(np.linspace(2, 60, 100)), 3)
    angle = turn + arm * 2 * np.pi / 3
    X = np.column_stack([turn * np.cos(angle), turn * np.sin(angle)])
    X += np.random.default_rng(0).normal(0, 0.03, X.shape)
    assert same_partition(make(device=device).fit_predict(X), arm)


def test_linkage_is_scipys_and_agrees_with_the_labels(device):
    X, _ = blobs([(0, 0), (4, 0), (40, 0), (90, 0)], 50, 1.0)
    model = MChameleon(4, refine_steps=0, min_cluster_size=1, device=device).fit(X)
    linkage, leaves = model.linkage_, model.subcluster_labels_
    assert is_valid_linkage(linkage, throw=True)
    assert is_monotonic(linkage)
    assert sorted(dendrogram(linkage, no_plot=True)["leaves"]) == sorted(set(leaves))
    assert list(model.mc_modularity_) == list(range(1, len(linkage) + 2))
    assert np.count_nonzero(model.similarities_ == 0) == 2
    for count in (2, 3, 4):
        assert same_partition(model.labels_for(count), cut_tree(linkage, count)[leaves, 0])
    assert same_partition(model.labels_for(2), X[:, 0] > 60)


def test_rounds_lead_to_the_clusters_of_exact_merging(device):
    X, y = blobs(sizes=150, spread=1.2)
    exact = MChameleon(max_subclusters=None, device=device).fit(X)
    quick = MChameleon(max_subclusters=30, device=device).fit(X)
    assert len(quick.linkage_) < 30 < len(exact.linkage_) / 3
    assert ari(exact.labels_, quick.labels_) > 0.97
    assert ari(y, quick.labels_) > 0.97


def test_few_subclusters_suffice_in_many_columns():
    X, y = blobs(np.random.default_rng(0).normal(0, 6, (20, 8)), 1000, 1.0)
    model = MChameleon(max_subclusters=200, device="cpu").fit(X)
    assert ari(y, model.labels_) > 0.98
    assert model.n_clusters_ == 20


def test_touching_gaussians_are_parted_in_their_valleys():
    X, y = blobs(lattice(4, 4), 3000, 0.19)
    model = MChameleon().fit(X)
    assert model.n_clusters_ == 16
    assert ari(y, model.labels_) > 0.955


@pytest.mark.parametrize("radius", [14, 40])
def test_touching_discs_of_pixels(radius):
    X = np.array(lattice(5 * radius, 3 * radius), float) - 1.2 * radius
    left, right = (np.hypot(X[:, 0] - x, X[:, 1]) < radius for x in (0, 1.9 * radius))
    for columns in ([0, 1], [1, 0]):
        labels = MChameleon(2).fit_predict(X[left | right][:, columns])
        assert ari(left[left | right], labels) > 0.85


def test_refinement_mends_borders_between_many_clusters():
    X, y = blobs(lattice(6, 6), 400, 0.22)
    rough, smooth = (MChameleon(36, refine_steps=steps).fit_predict(X) for steps in (0, 20))
    assert ari(y, smooth) > ari(y, rough) + 0.005


def test_a_sparse_cluster_is_not_split_before_two_dense_ones():
    X, y = blobs([(0, 0), (5.5, 0), (0, 0)], [700, 700, 400], 1.0)
    X[y == 2] = X[y == 2] * 100 + 800
    assert ari(y, MChameleon().fit_predict(X)) > 0.95


@pytest.mark.parametrize("size", [200, 2000])
def test_two_modes_in_one_column_are_two(size):
    X, y = blobs([(0,), (9,)], size, 1.0)
    assert same_partition(MChameleon().fit_predict(X), y)


def test_sparse_rows_along_a_line_are_one_cluster():
    X = np.random.default_rng(0).normal(50, [20, 0.1, 0.1], (400, 3))
    dense, sparse = (MChameleon().fit(rows) for rows in (X, scipy.sparse.csr_matrix(X)))
    assert dense.n_clusters_ == 1
    assert sparse.cluster_count_scores_ == pytest.approx(dense.cluster_count_scores_, rel=1e-4)


def test_more_components_than_the_limit_on_counts():
    X, y = blobs(lattice(12, 12), 20, 0.02)
    assert same_partition(MChameleon().fit_predict(X), y)


@pytest.mark.parametrize("make", [MChameleon, MChameleon.as_published])
def test_more_clusters_than_subclusters(make, device):
    X, _ = blobs(sizes=20)
    model = make(3, device=device).fit(X)
    leaves = len(model.linkage_) + 1
    assert len(set(model.labels_for(leaves + 5))) == leaves + 5
    assert len(model.linkage_) + 1 == leaves


def test_min_cluster_size_admits_and_refuses_small_clusters(device):
    X, y = blobs([(0, 0), (6, 0), (30, 30)], [200, 200, 8], 1.0)
    assert ari(y, MChameleon(3, min_cluster_size=8, device=device).fit_predict(X)) > 0.97
    with pytest.warns(ConvergenceWarning, match="min_cluster_size"):
        assert MChameleon(3, min_cluster_size=150, device=device).fit(X).n_clusters_ == 2
    assert np.bincount(MChameleon(cut="mc", device=device).fit_predict(X)).min() > 8


def test_labels_for_auto_equals_a_fit():
    X, _ = make_moons(400, noise=0.06, random_state=1)
    np.testing.assert_array_equal(
        MChameleon(7).fit(X).labels_for("auto"), MChameleon().fit_predict(X)
    )


def test_exact_merging_is_refused_past_its_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXACT_SUBCLUSTERS", 10)
    X, y = blobs(sizes=100)
    with pytest.raises(LimitError, match="max_subclusters"):
        MChameleon.as_published().fit(X)
    assert same_partition(MChameleon(3, max_subclusters=10).fit_predict(X), y)


@pytest.mark.parametrize(
    "bad",
    [
        {"n_neighbors": 0},
        {"n_mutual": 16},
        {"affinity": "rbf"},
        {"similarity": None},
        {"alpha": -1},
        {"cut": "best"},
        {"max_subclusters": 1},
        {"refine_steps": -1},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        MChameleon(**bad).fit(blobs()[0])
