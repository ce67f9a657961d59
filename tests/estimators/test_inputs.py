"""The forms that data comes in, and bad input."""

import os
import sys

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph

import gpuclust
from gpuclust import DeviceError, LimitError, SpectralClustering, backends
from tests.helpers import blobs, every_estimator, path_matrix, same_partition


def pixels():
    return np.clip(np.round(blobs(spread=2.0)[0] * 8 + 60), 0, 255)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
}


@pytest.mark.parametrize("form", FORMS)
def test_array_forms(form, device):
    X, model = pixels(), SpectralClustering(3, device=device)
    given = FORMS[form](X)
    np.testing.assert_array_equal(model.fit_predict(given), model.fit_predict(X))
    np.testing.assert_array_equal(given, pixels())


@every_estimator
def test_bool_rows(estimator, device):
    X = blobs([np.ones(12), -np.ones(12)], 40)[0] > 0
    model = estimator(2, device=device)
    np.testing.assert_array_equal(model.fit_predict(X), model.fit_predict(X * 1.0))


def test_memory_mapped_rows(tmp_path):
    np.save(tmp_path / "X.npy", pixels())
    labels = SpectralClustering(3).fit_predict(np.load(tmp_path / "X.npy", mmap_mode="r"))
    np.testing.assert_array_equal(labels, SpectralClustering(3).fit_predict(pixels()))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_keep_their_names(library):
    X = pixels()
    frame = __import__(library).DataFrame({"width": X[:, 0].astype(int), "height": X[:, 1]})
    model = SpectralClustering(3).fit(frame)
    assert model.feature_names_in_.tolist() == ["width", "height"]
    np.testing.assert_array_equal(model.predict(frame), SpectralClustering(3).fit_predict(X))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["height", "width"]])


@every_estimator
def test_device_input_gives_device_results(estimator, cuda_device):
    import cupy

    X, y = blobs()
    model = estimator(3).fit(cupy.asarray(X))
    assert model.device_ == "cuda"
    for labels in (model.labels_, model.predict(cupy.asarray(X)), model.labels_for(3)):
        assert isinstance(labels, cupy.ndarray)
        assert same_partition(labels.get(), y)
    assert isinstance(model.probabilities_, cupy.ndarray)
    assert isinstance(model.predict(X), np.ndarray)


class DLPackTensor:
    """As PyTorch hands over a tensor."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class InterfaceArray:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@pytest.mark.parametrize("wrap", [DLPackTensor, InterfaceArray])
def test_foreign_device_arrays(wrap, cuda_device):
    import cupy

    X, y = blobs()
    assert same_partition(SpectralClustering(3).fit_predict(wrap(cupy.asarray(X))).get(), y)


class DeviceFrame:
    """The part of a cuDF frame that gpuclust uses."""

    __module__ = "cudf.core.dataframe"

    def __init__(self, frame):
        self.frame, self.dtypes, self.ndim = frame, frame.dtypes, frame.ndim

    def astype(self, dtype):
        return DeviceFrame(self.frame.astype(dtype))

    def head(self, n):
        return DeviceFrame(self.frame.head(n))

    def to_pandas(self):
        return self.frame

    def to_cupy(self, na_value):
        return __import__("cupy").asarray(self.frame.to_numpy(na_value=na_value))


def test_device_frames_keep_their_names(cuda_device):
    frame = __import__("pandas").DataFrame(pixels(), columns=["width", "height"])
    model = SpectralClustering(3).fit(DeviceFrame(frame))
    np.testing.assert_array_equal(model.predict(DeviceFrame(frame)).get(), model.labels_.get())
    with pytest.raises(ValueError, match="feature names"):
        model.predict(DeviceFrame(frame[["height", "width"]]))


def documents():
    rng = np.random.default_rng(0)
    topics = np.arange(120) % 3
    words = (topics[:, None] * 40 + rng.integers(0, 45, (120, 25))).ravel() * 1000
    counts = (np.ones(len(words)), (np.repeat(np.arange(120), 25), words))
    return scipy.sparse.coo_array(counts, shape=(120, 200_000)), topics


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("name", ["SpectralClustering", "NCNNSC", "MChameleon"])
def test_sparse_rows(name, metric, device):
    X, topics = documents()
    model = getattr(gpuclust, name)(3, metric=metric, device=device).fit(X)
    assert same_partition(model.labels_, topics)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_precomputed_graphs_in_every_spelling(device):
    X, y = blobs(spread=1.5)
    plain = kneighbors_graph(X, 10)
    wide = plain.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    zeros = scipy.sparse.csr_matrix(np.ones(plain.shape))
    zeros.data[:] = plain.toarray().ravel()
    model = SpectralClustering(3, affinity="precomputed", device=device)
    expected = model.fit_predict(plain)
    assert gpuclust.metrics.accuracy(y, expected) > 0.97
    for graph in (plain + scipy.sparse.eye(len(X)), wide, zeros, plain.toarray(), plain * 1e200):
        np.testing.assert_array_equal(model.fit_predict(graph), expected)
    assert zeros.nnz == len(X) ** 2
    with pytest.raises(ValueError, match="precomputed"):
        model.predict(plain)


def test_precomputed_neighbours_equal_a_search(device):
    X, _ = blobs(spread=2.5)
    expected = SpectralClustering(3, device=device).fit(X)
    model = SpectralClustering(3, affinity="precomputed_nearest_neighbors", device=device)
    with_self = KNeighborsTransformer(n_neighbors=20).fit_transform(X)
    for given in (cdist(X, X), kneighbors_graph(X, 15, mode="distance"), with_self):
        model.fit(given)
        assert abs(model.affinity_matrix_ - expected.affinity_matrix_).max() < 1e-6
        assert same_partition(model.labels_, expected.labels_)


def test_a_precomputed_path_has_its_closed_form(device):
    model = SpectralClustering(4, affinity="precomputed", laplacian="unnormalized", device=device)
    expected = 5 * (2 - 2 * np.cos(np.pi * np.arange(4) / 60))
    np.testing.assert_allclose(model.fit(5 * path_matrix(60)).eigenvalues_, expected, atol=1e-9)


def test_isolated_vertices_of_a_precomputed_graph_get_a_label(device):
    blocks = np.ones((30, 30)), np.ones((20, 20)), np.zeros((2, 2))
    graph = scipy.sparse.block_diag(list(map(scipy.sparse.coo_matrix, blocks)))
    labels = SpectralClustering(2, affinity="precomputed", device=device).fit_predict(graph)
    assert labels.tolist() == [0] * 30 + [1] * 20 + [0] * 2


def test_even_similarities_are_not_taken_for_distances():
    X, y = blobs()
    similarities = np.exp(-cdist(X, X) / 40) - np.eye(len(X))
    model = SpectralClustering(3, affinity="precomputed", assign_labels="kmeans")
    assert same_partition(model.fit_predict(similarities), y)


def test_arbitrary_joins_of_a_precomputed_graph_are_named():
    with pytest.warns(UserWarning, match="3 separate parts"):
        SpectralClustering(2, affinity="precomputed").fit(np.kron(np.eye(3), np.ones((9, 9))))


def test_a_huge_radius_joins_everything():
    model = SpectralClustering(1, affinity="radius", radius=1e200).fit(blobs()[0])
    assert model.affinity_matrix_.nnz == 150 * 149


NEIGHBORS = {"affinity": "precomputed_nearest_neighbors"}


def spoiled(value, dtype=float):
    X = pixels().astype(dtype)
    X[17, 1] = value
    return X


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (spoiled(np.nan), {}, "NaN in row 17, column 1"),
        (spoiled(-np.inf), {}, "infinity in row 17, column 1"),
        (spoiled("n/a", object), {}, "'n/a' in row 17, column 1"),
        (scipy.sparse.csr_matrix(spoiled(np.nan)), {}, "NaN in row 17, column 1"),
        (np.ma.masked_equal(spoiled(-1), -1), {}, "NaN in row 17, column 1"),
        (np.empty((0, 2)), {}, "0 sample"),
        (np.arange(5.0), {}, "2D array"),
        (pixels()[:2], {}, "n_clusters=3 is more than the rows"),
        (documents()[0], {"metric": "standardized"}, "sparse input dense"),
        (cdist(pixels(), pixels()), {"affinity": "precomputed"}, "precomputed_nearest_neighbors"),
        (cdist(pixels(), pixels(), "sqeuclidean"), {"affinity": "precomputed"}, "holds distances"),
        (1 / (1 + cdist(pixels(), pixels())), NEIGHBORS, "holds similarities"),
        (cdist(*[np.repeat(pixels()[:10], 20, axis=0)] * 2), NEIGHBORS, "copies of rows"),
        (pixels(), {"affinity": "precomputed"}, "square"),
        (-np.ones((5, 5)), {"affinity": "precomputed"}, "Negative"),
    ],
)
def test_bad_data_is_named(X, options, message, device):
    with pytest.raises(ValueError, match=message):
        SpectralClustering(3, device=device, **options).fit(X)


@every_estimator
@pytest.mark.parametrize("bad", [-2.5, "many", [1]])
def test_every_bad_parameter_is_named(estimator, bad):
    for name in estimator().get_params():
        with pytest.raises(ValueError, match=name):
            estimator().set_params(**{name: bad}).fit(pixels())


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.ones(3), "shape"), (-np.ones(150), "row 0"), (np.zeros(150), "zero")],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        SpectralClustering(3).fit(pixels(), sample_weight=weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"affinity": "rbf"}, 'GB.*affinity="adaptive"'),
        ({"n_neighbors": 250_000}, "GB.*n_neighbors"),
        ({"eigen_solver": "dense", "assign_labels": "kmeans"}, "dense solver"),
    ],
)
def test_jobs_past_a_limit_are_refused(options, message):
    with pytest.raises(LimitError, match=message):
        X = np.random.default_rng(0).random((300_000, 2))
        SpectralClustering(3, device="cpu", **options).fit(X)


def test_cuda_without_cupy_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match=r"CuPy.*pip install"):
        SpectralClustering(3, device="cuda").fit(pixels())


def test_an_unusable_gpu_raises_or_warns_once(monkeypatch):
    import cupy

    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(DeviceError, match="cudaErrorInsufficientDriver"):
        SpectralClustering(3, device="cuda").fit(pixels())
    exists = os.path.exists
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/dev/nvidiactl" or exists(path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.warns(UserWarning, match="A GPU is present") as caught:
        assert [backends.select_backend("auto").name for _ in range(2)] == ["cpu", "cpu"]
    assert len(caught) == 1


def test_auto_takes_the_gpu_only_for_large_jobs(cuda_device):
    shapes = [(150, 4), (10**6, 2), (10_000, 784)]
    assert [backends.select_backend("auto", s).name for s in shapes] == ["cpu", "cuda", "cuda"]
