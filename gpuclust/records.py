"""What the stages of a fit hand to one another.

``Input -> Prepared -> Lists -> Model -> Cut``, and `Fitted` is what an estimator keeps. Arrays
are on the vertices' backend unless they are typed as NumPy's. `gpuclust.storage` names the fields
that a pickle holds.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.neighbors.vertices import Vertices
from gpuclust.partition.dendrogram import Tree


class Prepared(NamedTuple):
    """The distinct rows, ready to be searched."""

    vertices: Vertices
    seed: int  # drawn once, so that every later cut of this fit repeats
    matrix: Array | None = None  # the user's precomputed similarities or distances


class Lists(NamedTuple):
    """Each vertex's nearest others. A precomputed graph has lists of no columns."""

    neighbors: Neighbors
    recall: float = 1.0

    @property
    def width(self) -> int:
        return int(self.neighbors.indices.shape[1])


class NoiseCutting(NamedTuple):
    """What NCNNSC found before it built its graph. Distances are in the user's units."""

    core: Array  # bool per vertex; the others have no edges
    sup: int
    reverse_density: Array
    threshold: float
    uncut_indices: Array  # the lists of all vertices, noise included
    uncut_weights: Array


class Model(NamedTuple):
    """All that is needed to cut with no new search. None of it depends on the count."""

    vertices: Vertices
    graph: Graph
    seed: int
    recall: float = 1.0
    dimension: float = 2.0  # the data's intrinsic one
    weight_unit: float = 1.0  # the user's weight per stored weight
    cutting: NoiseCutting | None = None
    spacing: Array | None = None  # per vertex: how far its neighbours are, in any unit
    tree: Tree | None = None  # Chameleon's
    subclusters: Array | None = None  # MChameleon's groups of mutual neighbours, int32 per vertex


class Embedding(NamedTuple):
    """Eigenpairs of the graph's Laplacian, in the user's units."""

    vectors: Array  # float32 (embedded vertices, components)
    places: Array  # int32 per vertex: its row of ``vectors``, or -1 if it was set aside
    eigenvalues: np.ndarray
    residuals: np.ndarray


class Cut(NamedTuple):
    """One division of the vertices."""

    labels: Array  # int32 per vertex; -1 is noise
    scores: dict[int, float]  # of the candidate counts, where one was chosen
    levels: tuple[int, ...] = ()  # counts worth a look, the best first
    embedding: Embedding | None = None
    tree: Tree | None = None  # the one that was cut, unless that is the model's


class Fitted(NamedTuple):
    """A model and its cut, whose labels are numbered by falling size."""

    model: Model
    cut: Cut
    parameters: dict[str, Any]  # as they were during the fit
    home: Backend  # where results go
