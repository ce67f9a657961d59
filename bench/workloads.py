"""Generated and stored data sets, each as points and their reference labels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

Labelled = tuple[Any, np.ndarray]
"""Points (an array, a sparse matrix or a graph), and a label for each: from 1, with 0 for noise."""

_CHUNK_ROWS = 20_000


def _on_grid(rows: int, columns: int, clusters: int, seed: int, sd: float) -> Labelled:
    rng = np.random.default_rng(seed)
    labels = rng.integers(clusters, size=rows, dtype=np.int32)
    points = rng.normal(scale=sd, size=(rows, columns))
    side = clusters if columns == 1 else int(np.ceil(np.sqrt(clusters)))
    points[:, 0] += labels % side
    if columns > 1:
        points[:, 1] += labels // side
    return points, labels + 1


def grid(rows: int, columns: int = 2, clusters: int = 16, seed: int = 0) -> Labelled:
    """Gaussians of sd 0.19 on a unit grid in the first two columns: 4 x 4 by default."""
    return _on_grid(rows, columns, clusters, seed, 0.19)


def many(rows: int, columns: int = 2, clusters: int = 1000, seed: int = 0) -> Labelled:
    """Many Gaussians of sd 0.17 on a unit grid."""
    return _on_grid(rows, columns, clusters, seed, 0.17)


def moons(rows: int, columns: int = 2, clusters: int = 2, seed: int = 0) -> Labelled:
    """Two half circles with noise of sd 0.11."""
    from sklearn.datasets import make_moons

    points, labels = make_moons(rows, noise=0.11, random_state=seed)
    return points, labels + 1


def manifold(rows: int, columns: int = 64, clusters: int = 20, seed: int = 0) -> Labelled:
    """Unit Gaussians in 8 dimensions, bent into many float32 columns, with noise of sd 0.02."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(scale=2.2, size=(clusters, 8))
    mixing = rng.normal(size=(8, columns)) / (2 * np.sqrt(8))
    labels = rng.integers(clusters, size=rows, dtype=np.int32)
    points = np.empty((rows, columns), np.float32)
    # In chunks, so that making the data does not set the peak memory.
    for start in range(0, rows, _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        latent = rng.normal(centres[labels[chunk]])
        points[chunk] = rng.normal(np.tanh(latent @ mixing), 0.02)
    return points, labels + 1


def blank(rows: int, columns: int = 64, clusters: int = 1, seed: int = 0) -> Labelled:
    """Standard normal float32 columns: nothing to prune."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, columns), np.float32), np.ones(rows, np.int32)


def uniform(rows: int, columns: int = 3, clusters: int = 1, seed: int = 0) -> Labelled:
    """The unit cube, in float32."""
    rng = np.random.default_rng(seed)
    return rng.random((rows, columns), np.float32), np.ones(rows, np.int32)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


def topics(rows: int, columns: int = 384, clusters: int = 200, seed: int = 0) -> Labelled:
    """Unit float32 rows like sentence embeddings: uneven topics, in families of ten."""
    rng = np.random.default_rng(seed)

    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    families = normal(-(-clusters // 10), columns)
    centres = 0.7 * (families[np.arange(clusters) // 10] + normal(clusters, columns))
    spans = normal(clusters, 16, columns) / 4
    decay = np.arange(1, columns + 1)[:, None] ** -0.3
    mixing = (decay * np.linalg.qr(rng.normal(size=(columns, columns)))[0]).astype(np.float32)
    shares = np.arange(1, clusters + 1) ** -0.5
    labels = rng.choice(clusters, rows, p=shares / shares.sum()).astype(np.int32)
    points = np.empty((rows, columns), np.float32)
    for topic in range(clusters):
        members = np.flatnonzero(labels == topic)
        for chunk in np.array_split(members, 1 + len(members) // _CHUNK_ROWS):
            block = 0.8 * normal(len(chunk), columns) + normal(len(chunk), 16) @ spans[topic]
            block += rng.uniform(0.3, 1, (len(chunk), 1)).astype(np.float32) * centres[topic]
            points[chunk] = _unit(block @ mixing)
    return points, labels + 1


def faces(rows: int, columns: int = 128, clusters: int = 0, seed: int = 0) -> Labelled:
    """Groups of ten unit float32 rows, however many that makes: a centre, and noise of sd 0.8."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((-(-rows // 10), columns), np.float32)
    labels = rng.permutation(rows).astype(np.int32) // 10
    points = np.empty((rows, columns), np.float32)
    for start in range(0, rows, _CHUNK_ROWS):
        block = centres[labels[start : start + _CHUNK_ROWS]]
        block += 0.8 * rng.standard_normal(block.shape, np.float32)
        points[start : start + _CHUNK_ROWS] = _unit(block)
    return points, labels + 1


def adjacency(ends: np.ndarray, weights: np.ndarray, n: int) -> scipy.sparse.csr_matrix:
    """The symmetric matrix of a graph whose edges are the rows of ``ends``."""
    half = scipy.sparse.csr_matrix((weights, tuple(ends.T)), shape=(n, n))
    return half.maximum(half.T)


def network(rows: int, columns: int = 0, clusters: int = 1000, seed: int = 0) -> Labelled:
    """A graph of planted communities, with log-normal sizes of a mean of at least 200.

    Degrees have a mean near 20 and a power-law tail, and a fifth of the edges cross.
    """
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(sigma=0.6, size=max(2, min(clusters, rows // 200)))
    sizes = rng.multinomial(rows, shares / shares.sum())
    community = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    pull = np.minimum(1 + rng.pareto(1.8, rows), 30)
    # Each vertex starts half of its edges, and is picked as an end in proportion to them.
    starts = np.repeat(np.arange(rows, dtype=np.int32), rng.poisson(10.3 * pull / pull.mean()))
    edges = np.bincount(community[starts], minlength=len(sizes))
    within = np.repeat(np.cumsum(edges) - edges, edges) + rng.integers(np.repeat(edges, edges))
    crossing = rng.random(len(starts), np.float32) < 0.195
    within[crossing] = rng.integers(len(starts), size=int(crossing.sum()))
    names = rng.permutation(rows).astype(np.int32)
    ends = names[np.column_stack([starts, starts[within]])]
    ends = ends[ends[:, 0] != ends[:, 1]]
    graph = adjacency(ends, np.ones(len(ends), bool), rows).astype(np.float32)
    return graph, community[np.argsort(names)] + 1


def tfidf(rows: int, columns: int = 50_000, clusters: int = 100, seed: int = 0) -> Labelled:
    """Unit CSR rows of 40 words by Zipf's law: half from all words, half from a topic's own."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(seed)
    vocabularies = rng.integers(columns, size=(clusters, max(1, columns // 25)))
    labels = rng.integers(clusters, size=rows, dtype=np.int32)

    def ranks(size: int) -> np.ndarray:
        return ((size + 1) ** rng.random((rows, 20))).astype(np.int32) - 1

    own = vocabularies[labels[:, None], ranks(vocabularies.shape[1])]
    words = np.hstack([ranks(columns), own], dtype=np.int32).ravel()
    parts = np.ones(len(words), np.float32), words, np.arange(rows + 1) * 40
    counts = scipy.sparse.csr_matrix(parts, shape=(rows, columns))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), labels + 1


GENERATORS: dict[str, Callable[[int, int, int, int], Labelled]] = {
    generator.__name__: generator
    for generator in (grid, many, moons, manifold, blank, uniform, topics, faces, network, tfidf)
}


def stored_sets(folder: Path) -> dict[str, Path]:
    """The sets of a folder of ``GROUP/NAME.data.gz`` and ``NAME.labels0.gz``, in name order."""
    stems = (
        path.with_name(path.name.removesuffix(".data.gz")) for path in folder.glob("*/*.data.gz")
    )
    found = {f"{stem.parent.name}/{stem.name}": stem for stem in stems}
    if not found:
        raise SystemExit(f"{folder} holds no GROUP/NAME.data.gz files.")
    return dict(sorted(found.items()))


def stored_labels(stem: Path) -> np.ndarray:
    """A stored set's reference labels, which are far quicker to read than its points."""
    return np.loadtxt(f"{stem}.labels0.gz", dtype=np.int32)


def stored(stem: Path) -> Labelled:
    """A set that `stored_sets` found."""
    return np.loadtxt(f"{stem}.data.gz", ndmin=2), stored_labels(stem)


def archived(path: Path) -> Labelled:
    """An ``.npz`` of labels ``y``, with rows ``X * scale + offset`` or weighted ``edges``."""
    with np.load(path) as stored:
        labels = np.unique(stored["y"], return_inverse=True)[1].astype(np.int32) + 1
        if "edges" in stored:
            return adjacency(stored["edges"], stored["weights"], len(labels)), labels
        return (stored["X"] * stored["scale"] + stored["offset"]).astype(np.float32), labels


def text(folder: Path) -> Labelled:
    """The sentence embeddings ``embeddings/*_minilm.npz`` of a folder, stacked."""
    sets = [archived(path) for path in sorted(folder.glob("embeddings/*_minilm.npz"))]
    if not sets:
        raise SystemExit(f"{folder} holds no embeddings/*_minilm.npz files.")
    before = np.cumsum([0, *(labels.max() for _, labels in sets[:-1])])
    labels = [labels + offset for (_, labels), offset in zip(sets, before, strict=True)]
    return np.vstack([points for points, _ in sets]), np.concatenate(labels)


def count_classes(labels: np.ndarray) -> int:
    """The number of reference clusters, noise aside."""
    return len(np.unique(labels[labels > 0]))
