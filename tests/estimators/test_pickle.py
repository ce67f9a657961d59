import copy
import gzip
import inspect
import io
import pickle
import subprocess
import sys
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.neighbors import kneighbors_graph

from gpuclust import NCNNSC, MChameleon, SpectralClustering
from gpuclust.dask import DistributedClustering
from gpuclust.storage import FORMAT
from tests.estimators.stored.write import FOLDER, attributes, new_rows
from tests.estimators.stored.write import X as STORED_ROWS
from tests.helpers import ESTIMATORS, blobs, every_estimator, same_partition

X, NEW = blobs(sizes=40, spread=1.5)[0], blobs(sizes=10, spread=3, seed=1)[0]

WITHOUT_CUPY = """
import pickle, sys
sys.modules["cupy"] = sys.modules["cupyx"] = None
from tests.estimators.stored.write import attributes
models, new = pickle.load(sys.stdin.buffer)
results = [(attributes(model), model.predict(new), model.labels_for(2)) for model in models]
pickle.dump(results, sys.stdout.buffer)
"""


def modules_named(data):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add("numpy" if module.startswith("numpy.") else module)
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return named


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if name == "probabilities_":  # summed anew, and each backend has its own order
            np.testing.assert_allclose(found[name], value, rtol=1e-6)
        else:
            np.testing.assert_equal(found[name], value, err_msg=name)


def reloaded(model):
    if getattr(model, "device_", "cpu") != "cpu":
        attributes(model)  # eigenvectors that are not solved yet would be solved on the CPU
    data = pickle.dumps(model)
    assert modules_named(data) <= {"gpuclust", "numpy", "builtins"}
    loaded = pickle.loads(data)
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert_same(attributes(loaded), attributes(model))
    return loaded


def test_models_of_device_input_load_in_a_process_without_cupy(cuda_device):
    import cupy

    models = [estimator(3, device="cuda").fit(cupy.asarray(X)) for estimator in ESTIMATORS]
    for model in models:
        attributes(model)  # solves the eigenvectors, which the CPU would round otherwise
    data = pickle.dumps((models, NEW))
    assert modules_named(data) <= {"gpuclust", "numpy", "builtins"}
    command, root = [sys.executable, "-c", WITHOUT_CUPY], Path(__file__).parents[2]
    output = subprocess.run(command, input=data, stdout=subprocess.PIPE, cwd=root, check=True)
    for model, (found, predictions, two) in zip(models, pickle.loads(output.stdout), strict=True):
        assert isinstance(model.labels_, cupy.ndarray)  # storing left the model alone
        assert_same(found, attributes(model))
        np.testing.assert_array_equal(predictions, model.predict(cupy.asarray(NEW)).get())
        np.testing.assert_array_equal(two, model.labels_for(2).get())


@every_estimator
@pytest.mark.parametrize("metric", ["euclidean", "standardized", "cosine", "mahalanobis"])
def test_a_loaded_model_answers_as_the_original(estimator, metric):
    rows, weights = np.vstack([X, X[:9]]).astype(np.float32), np.arange(len(X) + 9) % 4
    model = estimator("auto", metric=metric, device="cpu").fit(rows, sample_weight=weights)
    loaded = reloaded(reloaded(model))
    np.testing.assert_array_equal(loaded.predict(NEW), model.predict(NEW))
    for count in 2, 5, "auto":
        np.testing.assert_array_equal(loaded.labels_for(count), model.labels_for(count))


@pytest.mark.parametrize("estimator", [SpectralClustering, NCNNSC, MChameleon])
def test_sparse_models(estimator, device):
    rows, new = (scipy.sparse.csr_matrix(np.maximum(np.hstack([a, -a]), 0)) for a in (X, NEW))
    model = estimator(3, metric="cosine", device=device).fit(rows)
    np.testing.assert_array_equal(reloaded(model).predict(new), model.predict(new))


@pytest.mark.parametrize("affinity", ["precomputed", "precomputed_nearest_neighbors"])
@pytest.mark.parametrize("estimator", [SpectralClustering, MChameleon])
def test_precomputed_models(estimator, affinity, device):
    graph = kneighbors_graph(X, 15, mode="distance")
    given = (graph + graph.T).sign() if affinity == "precomputed" else graph
    model = estimator(3, affinity=affinity, device=device).fit(given)
    loaded = reloaded(model)
    assert same_partition(loaded.labels_for(2), model.labels_for(2))
    with pytest.raises(ValueError, match="precomputed"):
        loaded.predict(given)


def test_feature_names_survive_joblib_with_read_only_memory_maps(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b"])
    for model in SpectralClustering(3).fit(frame), MChameleon(3).fit(frame):
        joblib.dump(reloaded(model), path := tmp_path / type(model).__name__)
        loaded = joblib.load(path, mmap_mode="r")
        np.testing.assert_array_equal(loaded.predict(frame), model.labels_)
        np.testing.assert_array_equal(loaded.labels_for(2), model.labels_for(2))
        with pytest.raises(ValueError, match="feature names"):
            loaded.predict(frame[["b", "a"]])


@every_estimator
def test_an_unfitted_model_loads_and_fits(estimator):
    assert reloaded(estimator(3, n_neighbors=7)).fit(X).n_clusters_ == 3


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as future:
        future.setattr("gpuclust.storage.FORMAT", FORMAT + 1)
        data = pickle.dumps(MChameleon().fit(X))
    with pytest.raises(ValueError, match=rf"format {FORMAT + 1}.*Upgrade gpuclust"):
        pickle.loads(data)


@every_estimator
def test_the_first_examples_still_load(estimator):
    example = pickle.loads((FOLDER / f"{estimator.__name__}-1.pickle").read_bytes())
    model, expected = example["model"], example["attributes"]
    assert type(model) is estimator and model.get_params()["n_neighbors"] == 6
    found = attributes(model)  # reads attributes that are newer than the file too
    if "affinity_matrix_" in expected:
        found["affinity_matrix_"] = found["affinity_matrix_"].sum(axis=1)
    for name, value in expected.items():
        is_real = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        compare = np.testing.assert_allclose if is_real else np.testing.assert_equal
        compare(found[name], value, err_msg=name, **({"rtol": 1e-6} if is_real else {}))
    np.testing.assert_array_equal(model.predict(example["new"]), example["predictions"])
    assert same_partition(model.labels_for(3), expected["labels_"])
    assert set(model.labels_for(2)) == {0, 1}


EXAMPLES = {
    f"{path.name.split('.')[0]} {name}": example
    for path in sorted(FOLDER.glob("varied-*.pickle.gz"))
    for name, example in pickle.loads(gzip.decompress(path.read_bytes())).items()
}


@pytest.mark.filterwarnings("ignore:Found 1 of the 2")
@pytest.mark.parametrize("name", EXAMPLES)
def test_stored_examples_open_whole(name):
    example = EXAMPLES[name]
    first = pickle.loads(example["model"])
    for outer in first, pickle.loads(data := pickle.dumps(first)):
        assert type(outer).__name__ == example["class"]
        parameters = clone(outer).get_params()
        for key, value in example["parameters"].items():
            assert parameters[key] == value or isinstance(value, np.random.RandomState)
        assert parameters.get("resolution", parameters.get("estimator__resolution")) == 1
        if "attributes" not in example:
            continue
        model = getattr(outer, "estimator_", outer)
        found = attributes(model)  # reads attributes that are newer than the file too
        assert_same({key: found[key] for key in example["attributes"]}, example["attributes"])
        assert model.n_clusters_ in outer.levels_
        assert [model.labels_[rows[0]] for rows in model.exemplars_] == [*range(model.n_clusters_)]
        if "predictions" in example:
            np.testing.assert_array_equal(model.predict(new_rows(model)), example["predictions"])
            likeliest = model.predict_proba(new_rows(model)).argmax(axis=1)
            assert ((likeliest == example["predictions"]) | (example["predictions"] < 0)).all()
        if "published" in name:
            np.testing.assert_array_equal(model.labels_for(2), example["two"])
        else:
            assert set(model.labels_for(2)) - {-1} == set(example["two"]) - {-1}
        if "outer" in example:
            assert_same({key: getattr(outer, key) for key in example["outer"]}, example["outer"])
            new = new_rows(outer)
            new = (
                dd.from_pandas(new, 2)
                if hasattr(outer, "feature_names_in_")
                else da.array(new.values)
            )
            np.testing.assert_array_equal(outer.predict(new).compute(), example["predictions"])
    assert modules_named(data) <= {"gpuclust", "numpy", "builtins"}


def test_a_stored_tree_that_was_made_for_a_high_count_serves_no_lower_one():
    model = pickle.loads(EXAMPLES["varied-1 Chameleon float32"]["model"])
    fresh = clone(model).set_params(n_clusters="auto").fit(STORED_ROWS.astype(np.float32))
    np.testing.assert_array_equal(model.labels_for("auto"), fresh.labels_)


@pytest.mark.parametrize("kind", [*ESTIMATORS, DistributedClustering])
def test_the_source_of_every_estimator_can_be_read(kind):
    assert inspect.getsource(kind).startswith(f"class {kind.__name__}(")


class Derived(MChameleon):
    pass


def test_a_users_subclass_keeps_its_class():
    model = Derived(3).fit(X)
    for copied in copy.copy(model), copy.deepcopy(model):
        assert type(copied) is Derived
        np.testing.assert_array_equal(copied.predict(X), model.labels_)
