"""Scores of a labelling.

Labels may be numbers or strings, on the host or a GPU. Every distinct value is one cluster, -1
included.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gpuclust.validation import on_host

__all__ = ["accuracy", "mc_modularity", "nmi", "pair_f1", "purity", "rand_index"]


def _codes(labels: ArrayLike, name: str) -> np.ndarray:
    """Labels as 0, 1, 2, ... on the host."""
    values = np.asarray(on_host(labels))
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"{name} must be a non-empty 1-D array, not of shape {values.shape}.")
    missing = np.flatnonzero(values != values)
    if missing.size:
        raise ValueError(f"{name} holds NaN in row {missing[0]}.")
    return np.unique(values, return_inverse=True)[1]


def _code_pair(labels_true: ArrayLike, labels_pred: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    true, pred = _codes(labels_true, "labels_true"), _codes(labels_pred, "labels_pred")
    if len(true) != len(pred):
        raise ValueError(f"labels_true has {len(true)} rows and labels_pred has {len(pred)}.")
    return true, pred


def _contingency(labels_true: ArrayLike, labels_pred: ArrayLike) -> sparse.csr_array:
    """Rows shared by each class (row) and cluster (column)."""
    true, pred = _code_pair(labels_true, labels_pred)
    return sparse.csr_array((np.ones(len(true)), (true, pred)))


def accuracy(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """Share of rows that agree under the best one-to-one matching of clusters to classes (ACC).

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        The reference classes and the clusters. Their numbers may differ.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> accuracy([0, 0, 1, 1], [5, 5, 5, 2])
    0.75
    """
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    table = _contingency(labels_true, labels_pred)
    total = table.sum()
    if table.shape[0] > table.shape[1]:
        table = table.T.tocsr()
    # A sparse matching must cover every row, so each row gets a private column for "unmatched".
    # A zero is no edge, so every weight is raised by one.
    n_rows = table.shape[0]
    table.data += 1
    padded = sparse.csr_matrix(sparse.hstack([table, sparse.eye_array(n_rows)]))
    rows, columns = min_weight_full_bipartite_matching(padded, maximize=True)
    return float((padded[rows, columns].sum() - n_rows) / total)


def nmi(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """Mutual information over the geometric mean of the two entropies.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        The reference classes and the clusters.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> round(nmi([0, 0, 1, 1], [0, 0, 1, 2]), 3)
    0.816
    """
    from sklearn.metrics import normalized_mutual_info_score

    true, pred = _code_pair(labels_true, labels_pred)
    return float(normalized_mutual_info_score(true, pred, average_method="geometric"))


def purity(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """Share of rows that belong to the commonest class of their cluster.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        The reference classes and the clusters.

    Returns
    -------
    float
        From 0 to 1, and never under `accuracy`.

    Examples
    --------
    >>> purity([0, 0, 1, 1], [0, 0, 1, 2])
    1.0
    """
    table = _contingency(labels_true, labels_pred)
    return float(table.max(axis=0).sum() / table.sum())


def rand_index(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """Share of pairs of rows that both labellings put together, or both apart.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        The reference classes and the clusters.

    Returns
    -------
    float
        From 0 to 1. It is not adjusted for chance.

    Examples
    --------
    >>> rand_index([0, 0, 1, 1], [0, 0, 0, 1])
    0.5
    """
    from sklearn.metrics import rand_score

    return float(rand_score(*_code_pair(labels_true, labels_pred)))


def pair_f1(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """Harmonic mean of precision and recall over the pairs of rows that are put together.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        The reference classes and the clusters.

    Returns
    -------
    float
        From 0 to 1; 1 where neither labelling puts any two rows together.

    Examples
    --------
    >>> pair_f1([0, 0, 1, 1], [0, 0, 0, 1])
    0.4
    """
    from sklearn.metrics import pair_confusion_matrix

    pairs = pair_confusion_matrix(*_code_pair(labels_true, labels_pred)).astype(np.float64)
    shared, disputed = 2 * pairs[1, 1], pairs[0, 1] + pairs[1, 0]
    return float(shared / (shared + disputed)) if disputed else 1.0


def mc_modularity(graph: Any, labels: ArrayLike) -> float:
    """One minus the mean coupling over all pairs of clusters.

    These are equations 4 to 9 of "Chameleon algorithm based on mutual k-nearest neighbors".

    Parameters
    ----------
    graph : array-like or sparse matrix of shape (n_samples, n_samples)
        Two rows are linked where either of their entries is not zero. Weights and the diagonal
        play no part.
    labels : array-like of shape (n_samples,)
        The clusters. One that holds a single row has density 0.

    Returns
    -------
    float
        From 0 to 1; 1 for a single cluster, and where no edge joins two clusters.

    Examples
    --------
    >>> path = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]
    >>> round(mc_modularity(path, [0, 0, 1, 1]), 4)
    0.9167
    """
    codes, graph = _codes(labels, "labels"), on_host(graph)
    linked = sparse.csr_array(graph if sparse.issparse(graph) else np.asarray(graph))
    if linked.shape != (len(codes), len(codes)):
        raise ValueError(f"graph has shape {linked.shape}, and labels has {len(codes)} rows.")
    if not np.isfinite(linked.data).all():
        raise ValueError("graph holds NaN or infinity.")
    sizes = np.bincount(codes).astype(np.float64)
    n_clusters = len(sizes)
    if n_clusters == 1:
        return 1.0
    linked = linked != 0
    edges = sparse.triu(linked + linked.T, k=1, format="coo")
    first, second = codes[edges.row], codes[edges.col]
    inside = first == second
    inner_edges = np.bincount(first[inside], minlength=n_clusters)
    density = 2 * inner_edges / np.maximum(sizes * (sizes - 1), 1)  # equation 6
    first, second = first[~inside], second[~inside]
    # Equations 7 and 8, one crossing edge at a time.
    coupling = 1 / (sizes[first] * sizes[second] * (density[first] + density[second] + 1))
    return float(1 - 2 * coupling.sum() / (n_clusters * (n_clusters - 1)))
