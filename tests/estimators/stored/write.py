"""Writes varied examples of the current pickle format, each with what it must still answer.

Run ``python -m tests.estimators.stored.write`` before a new format is released. Keep the files of
released formats: they stand for users' files.
"""

import gzip
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

from gpuclust import MDLSC, NCNNSC, Chameleon, MChameleon, SpectralClustering
from gpuclust.storage import FORMAT
from tests.helpers import ESTIMATORS, blobs

FOLDER = Path(__file__).parent
CENTRES = [(9, 1, 0), (1, 9, 2), (0, 2, 9)]
X, NEW = blobs(CENTRES, [18, 14, 12], 1.1)[0], blobs(CENTRES, 4, 1.5, seed=1)[0]


def plain(value):
    """A result on the host, and dense."""
    value = value.get() if hasattr(value, "get") and not isinstance(value, dict) else value
    return value.toarray() if scipy.sparse.issparse(value) else value


def attributes(model):
    """Every fitted attribute that the model has."""
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    return {name: plain(getattr(model, name)) for name in names if hasattr(model, name)}


def new_rows(model):
    """`NEW` in the form that the model was fitted on."""
    return pd.DataFrame(NEW, columns=getattr(model, "feature_names_in_", None))


def _fitted():
    few = {"n_neighbors": 6, "device": "cpu"}
    with_outlier, distances = (
        np.vstack([X, [[30, 30, 30]]]),
        kneighbors_graph(X, 8, mode="distance"),
    )
    sparse = scipy.sparse.csr_matrix(X * (X > 1.5))
    for method in ESTIMATORS:
        name = method.__name__
        yield f"{name} auto", method("auto", **few).fit(X)
        weights = np.arange(len(X) + 9) % 4
        model = method(2, random_state=7, **few)
        yield f"{name} weights", model.fit(np.vstack([X, X[:9]]), sample_weight=weights)
        yield f"{name} float32", method(3, min_cluster_size=4, **few).fit(X.astype(np.float32))
        yield f"{name} unfitted", method(4, search="approximate", **few)
    for method in MDLSC, NCNNSC, MChameleon:
        yield f"{method.__name__} published", method.as_published(3, device="cpu").fit(with_outlier)
    yield "MChameleon published auto", MChameleon.as_published(device="cpu").fit(X)
    yield "MChameleon many", MChameleon(20, **few).fit(X)
    yield "NCNNSC noise", NCNNSC(noise="label", **few).fit(with_outlier)
    for metric in "standardized", "cosine", "mahalanobis", "weighted_mahalanobis":
        yield metric, SpectralClustering(3, metric=metric, **few).fit(X)
    yield "sparse cosine", SpectralClustering(3, metric="cosine", **few).fit(sparse)
    yield "sparse euclidean", MChameleon(3, **few).fit(sparse)
    yield "frame", MChameleon(3, **few).fit(pd.DataFrame(X, columns=["a", "b", "c"]))
    yield "one row", SpectralClustering(**few).fit(np.ones((4, 3)))
    for affinity, given in [
        ("precomputed", 40 * rbf_kernel(X, gamma=0.1)),
        ("precomputed_nearest_neighbors", distances),
        ("rbf", X),
        ("radius", X),
    ]:
        yield affinity, SpectralClustering(3, affinity=affinity, **few).fit(given)
    textbook = {"affinity": "nearest_neighbors", "weights": "distance", "assign_labels": "kmeans"}
    model = SpectralClustering(4, laplacian="unnormalized", n_components=5, **textbook, **few)
    yield "textbook", model.fit(X)
    yield "legacy seed", Chameleon(3, random_state=np.random.RandomState(0), **few).fit(X)
    yield "changed after fit", SpectralClustering(3, **few).fit(X).set_params(affinity="rbf")


def _distributed():
    import dask.array as da
    import dask.dataframe as dd

    from gpuclust.dask import DistributedClustering

    array = da.from_array(X, chunks=(20, 3))
    frame = dd.from_pandas(pd.DataFrame(X, columns=["a", "b", "c"]), npartitions=2)
    exact = DistributedClustering(SpectralClustering(3, n_neighbors=6, device="cpu"))
    sampled = DistributedClustering(MChameleon(3, n_neighbors=6, metric="cosine"), 36)
    yield "Dask exact", exact.fit(array)
    yield "Dask representatives", sampled.fit(frame)
    yield "Dask unfitted", DistributedClustering(NCNNSC(2), 99)


def _example(model):
    """The pickled model, and its answers in plain types."""
    is_distributed = hasattr(model, "estimator")
    inner = getattr(model, "estimator_", model.estimator) if is_distributed else model
    parameters = {k: v for k, v in model.get_params().items() if k != "estimator"}
    example = {"class": type(model).__name__, "parameters": parameters}
    if hasattr(inner, "labels_"):
        inner.timings_ = dict.fromkeys(inner.timings_, 0.0)  # so that a rerun changes no byte
        example["attributes"] = attributes(inner)
        if "precomputed" not in getattr(inner, "affinity", ""):
            example["predictions"] = inner.predict(new_rows(inner))
        example["two"] = inner.labels_for(2)
        if is_distributed:
            outer = attributes(model)
            example["outer"] = {
                k: v for k, v in outer.items() if k not in ("labels_", "estimator_")
            }
    return example | {"model": pickle.dumps(model, protocol=4)}


def main():
    warnings.simplefilter("ignore")
    examples = {name: _example(model) for name, model in [*_fitted(), *_distributed()]}
    data = gzip.compress(pickle.dumps(examples, protocol=4), mtime=0)
    (FOLDER / f"varied-{FORMAT}.pickle.gz").write_bytes(data)


if __name__ == "__main__":
    main()
