import importlib
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib import pyplot
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from sklearn.exceptions import NotFittedError

from gpuclust import NCNNSC, Chameleon, MChameleon, SpectralClustering, plot
from tests.helpers import blobs, same_partition

X, y = blobs()


@pytest.fixture(autouse=True)
def figures():
    """Renders what a test drew, as some faults show only then."""
    matplotlib.use("agg")
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def dots(ax):
    return np.asarray(ax.collections[0].get_offsets())


def colours(ax):
    return [tuple(colour) for colour in ax.collections[0].get_facecolors()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_row_is_drawn_in_its_clusters_colour_and_only_noise_is_grey():
    labels = np.arange(190) % 19 - 1
    given = pyplot.subplots()[1]
    ax = plot.clusters(np.column_stack([np.arange(190), labels]), labels, given)
    assert ax is given and sorted(dots(ax)[:, 0]) == list(range(190))
    assert same_partition(dots(ax)[:, 1], [hash(colour) for colour in colours(ax)])
    assert [r == g == b for r, g, b, _ in colours(ax)] == list(dots(ax)[:, 1] < 0)


def test_a_frame_names_the_axes_and_the_legend_gives_sizes():
    ax = plot.clusters(pd.DataFrame(X, columns=["age", "height"]), pd.Series(y - 1))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "height")
    assert legend(ax) == ["noise: 50", "0: 50", "1: 50"]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.coo_array])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_a_plane_in_many_columns_is_projected_without_distortion(form, scale):
    plane = np.linalg.qr(np.random.default_rng(0).standard_normal((9, 2)))[0].T
    ax = plot.clusters(form((X @ plane + 3) * scale), y)
    np.testing.assert_allclose(np.sort(pdist(dots(ax) / scale)), np.sort(pdist(X)), atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("rows", [np.ones((1, 4)), np.ones((5, 4)), np.eye(2, 4), np.eye(5, 1)])
def test_degenerate_tables_are_drawn(rows, form):
    drawn = dots(plot.clusters(form(rows), np.zeros(len(rows), int)))
    np.testing.assert_allclose(np.sort(pdist(drawn)), np.sort(pdist(rows)), atol=1e-12)


def plane_agreement(ax):
    """The share of dots whose nearest dot has their colour."""
    shades = np.array([hash(colour) for colour in colours(ax)])
    return (shades[KDTree(dots(ax)).query(dots(ax), 2)[1][:, 1]] == shades).mean()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_wide_clusters_are_drawn_apart_only_where_they_are_apart(form):
    rows, labels = blobs(12 * np.eye(16, 300), 25, spread=1)
    assert plane_agreement(plot.clusters(form(rows), labels)) > 0.95
    shuffled = np.random.default_rng(0).permutation(labels)
    assert plane_agreement(plot.clusters(form(rows), shuffled)) < 0.15


def survey():
    return pd.DataFrame({
        "grams": np.random.default_rng(0).normal(5000, 900, 150),
        "cost in $ (US$ ^^)": X[:, 0],
        "height": np.where(np.arange(150) % 50 == 0, np.nan, X[:, 1]),
        "kind": np.array(["$\\a$", "b", "b"])[y],
    })  # fmt: skip


def test_tables_in_unlike_units_are_drawn_apart():
    assert plane_agreement(plot.clusters(survey(), y)) > 0.95
    assert plane_agreement(plot.clusters(survey().iloc[:, :3].fillna(0), y)) > 0.9
    plot.clusters(survey().iloc[:, :2], y)


def test_profiles_give_the_means_and_shares_of_telling_columns():
    ax = plot.profiles(survey(), y)
    titles = [tick.get_text() for tick in ax.get_yticklabels()]
    cells = dict(zip(titles, np.reshape([t.get_text() for t in ax.texts], (-1, 3)), strict=True))
    assert "grams" not in cells and cells["kind = b"].tolist() == ["0%", "100%", "100%"]
    expected = survey().height.groupby(y).mean()
    np.testing.assert_allclose(cells["height"].astype(float), expected, rtol=0.01)
    assert ax.images[0].get_array()[titles.index("height")].argmax() == 2


def test_profiles_of_many_sparse_clusters_keep_to_the_largest():
    labels = np.repeat(np.arange(40), np.arange(40) + 3)
    rows = scipy.sparse.csr_matrix(np.eye(40)[labels])
    ax = plot.profiles(rows, labels, max_clusters=2, feature_names=[f"w{i}" for i in range(40)])
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["w38", "w39"]


def test_levels_have_a_bar_per_cluster_and_ribbons_as_thick_as_their_rows():
    model = MChameleon(4).fit(blobs([(0, 0), (9, 0), (60, 0), (69, 0)], [80, 60, 40, 20])[0])
    ax = plot.levels(model, counts=[4, 2])
    ribbons, *bars = ([path.vertices for path in shapes.get_paths()] for shapes in ax.collections)
    for level, count in zip(bars, [2, 4], strict=True):
        heights = [200 * np.ptp(box[:, 1]) for box in level]
        np.testing.assert_allclose(heights, np.bincount(model.labels_for(count)))
    np.testing.assert_allclose([200 * (r[-2, 1] - r[0, 1]) for r in ribbons], [80, 60, 40, 20])
    assert len(plot.levels(model).get_xticks()) == len(model.levels_)


def test_levels_show_the_noise():
    model = NCNNSC(3, noise="label").fit(
        np.vstack([X, np.random.default_rng(0).uniform(-30, 30, (20, 2))])
    )
    assert f"noise: {(model.labels_ < 0).sum()}" in [t.get_text() for t in plot.levels(model).texts]


def test_a_million_rows_are_sampled_and_a_tiny_cluster_stays_whole():
    rows, labels = blobs(sizes=[600_000, 399_990, 10])
    ax = plot.clusters(rows, labels)
    assert 0.9 * plot.MAX_POINTS < len(dots(ax)) < 1.2 * plot.MAX_POINTS
    assert set(rows[labels == 2, 0]) <= set(dots(ax)[:, 0])
    assert f"1,000,000 rows ({len(dots(ax)):,} drawn)" in ax.get_title()


def test_device_input_gives_the_same_picture(cuda_device):
    import cupy
    import cupyx.scipy.sparse

    wide = np.column_stack([X, y])
    expected = dots(plot.clusters(wide, y))
    for rows in cupy.asarray(wide), cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(wide)):
        np.testing.assert_allclose(dots(plot.clusters(rows, cupy.asarray(y))), expected, atol=1e-8)


def test_models_of_device_input_are_drawn(cuda_device):
    import cupy

    rows = cupy.asarray(X)
    noisy, tree = NCNNSC(3).fit(rows), MChameleon(3).fit(rows)
    assert len(dots(plot.eigenvectors(noisy, rows)[0])) == len(X)
    assert sum(bar.get_height() for bar in plot.noise_threshold(noisy).patches) == len(X)
    assert sum(int(tick.get_text()) for tick in plot.dendrogram(tree).get_xticklabels()) == len(X)


def test_the_spectrum_shades_the_gap_after_the_last_cluster():
    model = SpectralClustering(3, n_components=7).fit(X)
    ax, values = plot.spectrum(model), model.eigenvalues_
    np.testing.assert_array_equal(np.concatenate([a.get_ydata() for a in ax.lines[:2]]), values)
    assert legend(ax)[-1] == f"gap: {values[2]:.2g} to {values[3]:.2g}"


def test_the_spectrum_of_more_components_than_eigenvalues_is_flat():
    rows = blobs([(100 * i, 0) for i in range(200)], 20)[0]
    assert not np.concatenate(
        [a.get_ydata() for a in plot.spectrum(SpectralClustering(5).fit(rows)).lines[:2]]
    ).any()


def test_the_spectrum_looks_past_a_default_models_eigenvalues():
    drawn = np.concatenate(
        [a.get_ydata() for a in plot.spectrum(SpectralClustering(3).fit(X)).lines[:2]]
    )
    np.testing.assert_allclose(drawn, SpectralClustering(3, n_components=8).fit(X).eigenvalues_)


def test_eigenvector_panels_colour_each_row_by_its_entry():
    model = SpectralClustering(3, n_components=7).fit(X)
    assert len(plot.eigenvectors(model, X)) == 6
    (ax,) = plot.eigenvectors(model, X, [4])
    drawn = ax.collections[0].get_array()[np.argsort(dots(ax)[:, 0])]
    np.testing.assert_array_equal(drawn, model.embedding_[np.argsort(X[:, 0]), 4])


@pytest.mark.parametrize("estimator", [MChameleon, Chameleon])
def test_the_dendrogram_counts_rows_and_shares_the_clusters_colours(estimator):
    model = estimator(3).fit(X)
    ax = plot.dendrogram(model, max_leaves=15)
    sizes = [int(tick.get_text()) for tick in ax.get_xticklabels()]
    assert len(sizes) == 15 and sum(sizes) == len(X)
    links = {tuple(lines.get_color()[0]) for lines in ax.collections}
    assert len(links) == 4 and set(colours(plot.clusters(X, model.labels_))) < links


def test_the_modularity_curve_marks_the_chosen_count():
    model = MChameleon.as_published().fit(X)
    curve, mark = plot.mc_modularity(model).lines
    assert dict(curve.get_xydata()) == model.mc_modularity_
    assert mark.get_xdata()[0] == model.n_clusters_


def test_the_noise_histogram_holds_every_row_despite_an_outlier():
    model = NCNNSC(3).fit(np.vstack([X, [1e6, 0]]))
    ax = plot.noise_threshold(model)
    core, noise = (sum(bar.get_height() for bar in bars) for bars in ax.containers)
    assert (core, noise) == ((~model.noise_mask_).sum(), model.noise_mask_.sum())
    assert ax.lines[0].get_xdata()[0] == model.noise_threshold_ and ax.get_xscale() == "log"


@pytest.mark.parametrize(
    ("draw", "error", "cause"),
    [
        (lambda: plot.clusters(X, y[1:]), ValueError, "150 rows"),
        (lambda: plot.clusters(X, y / 2), ValueError, "integers"),
        (lambda: plot.clusters(X * np.inf, y), ValueError, "infinity"),
        (lambda: plot.profiles(X, y * 0), ValueError, "No single column"),
        (lambda: plot.levels(MChameleon()), NotFittedError, "not fitted"),
        (lambda: plot.spectrum(MChameleon().fit(X)), TypeError, "got MChameleon"),
        (lambda: plot.mc_modularity(Chameleon()), TypeError, "needs a fitted MChameleon"),
        (lambda: plot.noise_threshold(NCNNSC()), NotFittedError, "not fitted"),
        (lambda: plot.eigenvectors(NCNNSC(3).fit(X), X, [99]), ValueError, "columns"),
        (lambda: plot.dendrogram(MChameleon(1).fit(X[:2])), ValueError, "one sub-cluster"),
    ],
)
def test_bad_calls_name_the_cause_and_leave_no_figure(draw, error, cause):
    with pytest.raises(error, match=cause):
        draw()
    assert not pyplot.get_fignums()


def test_without_matplotlib_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "gpuclust.plot")
    with pytest.raises(ImportError, match="pip install matplotlib"):
        importlib.import_module("gpuclust.plot")
