"""Other libraries on the CPU. Each is imported only in the process that measures it."""

import os
import random
import warnings
from pkgutil import resolve_name
from typing import Any

import numpy as np
import scipy.sparse

from bench.jobs import Call, Contender, Job

_MOST_ANCHORS = 12_000  # clustered rows among which a peer's noise finds its nearest
_BISECTIONS = 8


def labels_of(peer: Contender, X: Any, count: int) -> np.ndarray:
    """Run a peer once, in this process."""
    job = Job("stored", X.shape[0], X.shape[1], count)
    with warnings.catch_warnings(action="ignore"):
        output = peer.prepare(X, job, **peer.options)()
        return np.asarray(output() if callable(output) else output)


def fit_class(X: Any, job: Job, maker: str, count: str | None, **options: Any) -> Call:
    """``fit_predict`` of the class ``module:name``; ``count`` names its number of clusters."""
    estimator = resolve_name(maker)
    parameters = {count: job.clusters, **options} if count else options
    return lambda: estimator(**parameters).fit_predict(X)


def clusterer(name: str, maker: str, count: str | None = "n_clusters", **options: Any) -> Contender:
    """A peer with scikit-learn's interface."""
    needs = [maker.partition(":")[0].partition(".")[0]]
    needs += ["pyamg"] if options.get("eigen_solver") == "amg" else []
    return Contender(name, fit_class, {"maker": maker, "count": count, **options}, tuple(needs))


def sklearn_spectral(solver: str, **options: Any) -> Contender:
    """scikit-learn's spectral clustering on a 15-neighbour graph, on all cores."""
    settings = {"affinity": "nearest_neighbors", "n_neighbors": 15, **options}
    return clusterer(
        f"scikit-learn {solver.upper()}",
        "sklearn.cluster:SpectralClustering",
        eigen_solver=solver,
        assign_labels="cluster_qr",
        n_jobs=-1,
        random_state=0,
        **settings,
    )


def _sklearn_search(X: Any, job: Job) -> Call:
    from sklearn.neighbors import NearestNeighbors

    return lambda: NearestNeighbors(n_neighbors=job.k, n_jobs=-1).fit(X).kneighbors()[1]


def _faiss_search(X: Any, job: Job) -> Call:
    import faiss

    def call() -> Any:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return index.search(X, job.k + 1)[1]

    return call


def _quitefastmst_search(X: Any, job: Job) -> Call:
    from quitefastmst import knn_euclid

    return lambda: knn_euclid(X, job.k)[1]


def _pynndescent_search(X: Any, job: Job) -> Call:
    from pynndescent import NNDescent

    return lambda: NNDescent(X, n_neighbors=job.k + 1, n_jobs=-1).neighbor_graph[0]


def _hnsw_search(X: Any, job: Job) -> Call:
    import faiss

    def call() -> Any:
        index = faiss.IndexHNSWFlat(X.shape[1], 16)
        index.add(X)
        index.hnsw.efSearch = 2 * (job.k + 1)
        return index.search(X, job.k + 1)[1]

    return call


def _evoc_search(X: Any, job: Job) -> Call:
    """By cosine distance, so for unit rows only."""
    from evoc.knn_graph import knn_graph

    return lambda: knn_graph(X, n_neighbors=job.k + 1)[0]


def _topn_search(X: Any, job: Job) -> Call:
    """By inner product, so for unit rows only."""
    from sparse_dot_topn import sp_matmul_topn

    def lists(best: Any) -> np.ndarray:
        found = np.full((best.shape[0], job.k + 1), -1)
        found[np.arange(job.k + 1) < np.diff(best.indptr)[:, None]] = best.indices
        return found

    def call() -> Any:
        best = sp_matmul_topn(X, X.T.tocsr(), job.k + 1, n_threads=os.cpu_count())
        return lambda: lists(best)

    return call


def _without_noise(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each noise row takes the label of its nearest clustered row, or of a sample of those."""
    from sklearn.metrics import pairwise_distances_argmin

    noise, anchors = labels < 0, np.flatnonzero(labels >= 0)
    if noise.any() and len(anchors):
        labels, anchors = labels.copy(), anchors[:: -(-len(anchors) // _MOST_ANCHORS)]
        labels[noise] = labels[anchors[pairwise_distances_argmin(X[noise], X[anchors])]]
    return labels


def _evoc(X: Any, job: Job, layers: bool) -> Call:
    """With no seed, which would hold it to one thread in places."""
    from evoc import EVoC

    def call() -> Any:
        model = EVoC().fit(X)
        if layers:
            return lambda: [_without_noise(X, layer) for layer in model.cluster_layers_]
        return lambda: _without_noise(X, model.labels_)

    return call


def _umap_hdbscan(X: Any, job: Job) -> Call:
    """With BERTopic's settings."""
    from fast_hdbscan import HDBSCAN
    from umap import UMAP

    def call() -> Any:
        reduced = UMAP(15, 5, "cosine", min_dist=0.0, random_state=0).fit_transform(X)
        return _without_noise(reduced, HDBSCAN(min_cluster_size=10).fit_predict(reduced))

    return call


def _scanpy_graph(X: np.ndarray) -> Any:
    from sklearn.neighbors import NearestNeighbors
    from umap.umap_ import fuzzy_simplicial_set

    distances, indices = NearestNeighbors(n_neighbors=15).fit(X).kneighbors(X)
    return fuzzy_simplicial_set(X, 15, None, "euclidean", {}, indices, distances)[0]


def _leiden(X: Any, job: Job, for_count: bool) -> Call:
    """Modularity on a given graph, or on scanpy's. Making igraph's own graph is not timed."""
    import igraph

    edges = scipy.sparse.triu(X if scipy.sparse.issparse(X) else _scanpy_graph(X), 1)
    graph = igraph.Graph(edges.shape[0], np.column_stack([edges.row, edges.col]))
    weights = None if (edges.data == 1).all() else edges.data.tolist()

    def at(resolution: float) -> np.ndarray:
        random.seed(0)  # igraph draws from Python's generator
        return np.array(graph.community_leiden("modularity", weights, resolution).membership)

    def bisected() -> np.ndarray:
        low, high, tried = 0.01, 100.0, []
        for _ in range(_BISECTIONS):
            tried.append(at(middle := (low * high) ** 0.5))
            low, high = (middle, high) if tried[-1].max() + 1 < job.clusters else (low, middle)
        return min(tried, key=lambda labels: abs(labels.max() + 1 - job.clusters))

    return bisected if for_count else lambda: at(1.0)


def _plm(X: Any, job: Job) -> Call:
    """On an unweighted graph. Making NetworKit's own graph is not timed."""
    import networkit

    edges, graph = scipy.sparse.triu(X, 1), networkit.Graph(X.shape[0])
    graph.addEdges((edges.row.astype(np.uint64), edges.col.astype(np.uint64)))
    return lambda: networkit.community.PLM(graph).run().getPartition().getVector


GENIE = clusterer("Genie", "genieclust:Genie")
LUMBERMARK = clusterer("Lumbermark", "lumbermark:Lumbermark")
CHAMELEON = clusterer("chameleon-cluster", "pychameleon:Chameleon")
FAST_HDBSCAN = clusterer("fast_hdbscan", "fast_hdbscan:HDBSCAN", None, min_cluster_size=15)
PLSCAN = clusterer("PLSCAN", "fast_hdbscan:PLSCAN", None)
KMEANS = clusterer("k-means", "sklearn.cluster:KMeans", n_init=10, random_state=0)
MIXTURE = clusterer(
    "Gaussian mixture", "sklearn.mixture:GaussianMixture", "n_components", random_state=0
)
EVOC = Contender("EVoC", _evoc, {"layers": False}, ("evoc",))
EVOC_LAYERS = Contender("EVoC's layers", _evoc, {"layers": True}, ("evoc",))
UMAP_HDBSCAN = Contender("UMAP + HDBSCAN", _umap_hdbscan, needs=("umap", "fast_hdbscan"))
LEIDEN = Contender("Leiden", _leiden, {"for_count": False}, ("igraph", "umap"))
LEIDEN_FOR_COUNT = Contender("Leiden, bisected", _leiden, {"for_count": True}, ("igraph", "umap"))
PLM = Contender("NetworKit PLM", _plm, needs=("networkit",))

SKLEARN_SEARCH = Contender("scikit-learn", _sklearn_search)
FAISS = Contender("Faiss flat", _faiss_search, needs=("faiss",))
FAISS_HNSW = Contender("Faiss HNSW", _hnsw_search, needs=("faiss",))
EVOC_SEARCH = Contender("EVoC's knn_graph", _evoc_search, needs=("evoc",))
SPARSE_DOT_TOPN = Contender("sparse_dot_topn", _topn_search, needs=("sparse_dot_topn",))
QUITEFASTMST = Contender("quitefastmst", _quitefastmst_search, needs=("quitefastmst",))
PYNNDESCENT = Contender("PyNNDescent", _pynndescent_search, needs=("pynndescent",))
