"""Vertices in a form that travels to the workers, which each index them once."""

import threading
from typing import Any

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.neighbors.vertices import Vertices


class Locator:
    """The points and metric of some `Vertices`, and one value for each, on the host."""

    def __init__(self, vertices: Vertices, values: np.ndarray, skips_empty: bool = False) -> None:
        to_host = vertices.backend.to_host
        self.points, self.rank = to_host(vertices.points), to_host(vertices.rank)
        self.metric, self.search, self.values = vertices.metric, vertices.search, values
        self.skips_empty = skips_empty  # whether rows of zeros belong to no vertex
        self.__setstate__({})

    def on(self, backend: Backend) -> Vertices:
        """Vertices that can `locate` rows. Their cells are built at the first call."""
        with self._lock:
            if backend.name not in self._indexed:
                rank, points = backend.to_device(self.rank), backend.to_device(self.points)
                mass = backend.xp.ones(len(rank))
                vertices = Vertices(backend, mass, rank, rank, len(rank), points, self.metric)
                vertices.search = self.search
                vertices.closest(points[:1])
                backend.synchronize()  # other threads may use other streams
                self._indexed[backend.name] = vertices
            return self._indexed[backend.name]

    def __sizeof__(self) -> int:
        return self.points.nbytes + self.rank.nbytes + self.values.nbytes

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.Lock()
        self._indexed: dict[str, Vertices] = {}
