"""Chameleon's two uses of METIS: the first partition, and each cluster's least bisection."""

from types import ModuleType

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

_LEVELS = 100  # METIS takes whole weights: the median edge gets this many units
_FEWEST_PER_PART = 4  # with fewer, METIS meets empty subgraphs and prints to the terminal
_IMBALANCE = 100  # in thousandths; more slack lets a bisection shave off a thin end


def require_pymetis() -> ModuleType:
    """The optional partitioner, or an error that says how to install it."""
    try:
        import pymetis
    except ImportError as error:
        raise ImportError(
            'Chameleon needs pymetis. Install it with: pip install "gpuclust[metis]". '
            "MChameleon needs no partitioner."
        ) from error
    return pymetis


def split(matrix: scipy.sparse.csr_array, n_parts: int, seed: int) -> np.ndarray:
    """Each vertex's part under recursive least bisection."""
    pymetis = require_pymetis()
    median = np.sort(matrix.data[:: 1 + matrix.nnz // 1000])
    scale = _LEVELS / median[len(median) // 2]
    whole = pymetis.zero_copy_dtype()
    weights = np.clip(np.rint(matrix.data * scale), 1, _LEVELS**2).astype(whole)
    adjacency = pymetis.CSRAdjacency(matrix.indptr.astype(whole), matrix.indices.astype(whole))
    options = pymetis.Options(seed=seed, ufactor=_IMBALANCE)
    result = pymetis.part_graph(
        n_parts, adjacency, eweights=weights, recursive=True, options=options
    )
    return np.asarray(result.vertex_part)


def count_parts(n: int, n_parts: int) -> int:
    """The parts to make of n vertices: one each, if those asked for would be tiny."""
    return n if n < _FEWEST_PER_PART * n_parts else n_parts


def partition(matrix: scipy.sparse.csr_array, n_parts: int, seed: int) -> tuple[np.ndarray, int]:
    """Connected sub-clusters and their count; single vertices, if the parts would be tiny."""
    n = matrix.shape[0]
    if count_parts(n, n_parts) == n:
        return np.arange(n, dtype=np.int32), n
    parts = split(matrix, n_parts, seed)
    inside = matrix.copy()
    inside.data *= np.repeat(parts, np.diff(matrix.indptr)) == parts[matrix.indices]
    inside.eliminate_zeros()
    count, labels = connected_components(inside, directed=False)
    return labels.astype(np.int32), count


class Bisections:
    """A `gpuclust.partition.merging.Bisector`, to be called on each node in turn."""

    def __init__(self, matrix: scipy.sparse.csr_array, subclusters: np.ndarray, seed: int) -> None:
        self.matrix, self.seed = matrix, seed
        ends = np.cumsum(np.bincount(subclusters))
        self.members = dict(enumerate(np.split(np.argsort(subclusters, kind="stable"), ends[:-1])))
        self.n_leaves = len(ends)

    def __call__(self, node: int, children: np.ndarray) -> tuple[float, float]:
        if node >= self.n_leaves:
            halves = [self.members.pop(child) for child in children[node - self.n_leaves]]
            self.members[node] = np.sort(np.concatenate(halves), kind="stable")
        members = self.members[node]
        inside = self.matrix[members][:, members]
        if inside.nnz == 0:
            return 0.0, 0.0
        side = bisect(inside, self.seed)
        cut = np.repeat(side, np.diff(inside.indptr)) & ~side[inside.indices]
        return float(inside.data[cut].sum()), float(cut.sum())


def bisect(matrix: scipy.sparse.csr_array, seed: int) -> np.ndarray:
    """Which side each vertex of a connected graph is on. Neither side is empty."""
    side = split(matrix, 2, seed) == 1
    if side.all() or not side.any():  # the slack in balance allows this in a tiny graph
        side = np.arange(len(side)) == np.argmin(matrix.sum(axis=1))
    return side
