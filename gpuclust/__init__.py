"""Clustering on a neighbour graph, on CUDA or the CPU."""

from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuclust import metrics
    from gpuclust.backends import DeviceError
    from gpuclust.description import describe
    from gpuclust.estimators.chameleon import Chameleon
    from gpuclust.estimators.mchameleon import MChameleon
    from gpuclust.estimators.mdlsc import MDLSC
    from gpuclust.estimators.ncnnsc import NCNNSC
    from gpuclust.estimators.spectral import SpectralClustering
    from gpuclust.estimators.transformer import KNeighborsTransformer
    from gpuclust.limits import LimitError
    from gpuclust.neighbors.natural import natural_neighbors
    from gpuclust.neighbors.queries import nearest_neighbors, pairwise_distances
    from gpuclust.spectral.laplacian import ConvergenceError

__version__ = "0.1.0"

__all__ = [
    "MDLSC",
    "NCNNSC",
    "Chameleon",
    "ConvergenceError",
    "DeviceError",
    "KNeighborsTransformer",
    "LimitError",
    "MChameleon",
    "SpectralClustering",
    "describe",
    "metrics",
    "natural_neighbors",
    "nearest_neighbors",
    "pairwise_distances",
]

# Names load on first use, so that `gpuclust --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "Chameleon": "estimators.chameleon",
    "ConvergenceError": "spectral.laplacian",
    "DeviceError": "backends",
    "KNeighborsTransformer": "estimators.transformer",
    "LimitError": "limits",
    "MChameleon": "estimators.mchameleon",
    "MDLSC": "estimators.mdlsc",
    "NCNNSC": "estimators.ncnnsc",
    "SpectralClustering": "estimators.spectral",
    "describe": "description",
    "natural_neighbors": "neighbors.natural",
    "nearest_neighbors": "neighbors.queries",
    "pairwise_distances": "neighbors.queries",
}


def blank_estimator(name: str) -> Any:
    """An estimator for a pickle to fill in. Stored models name this function, so it must stay.

    Parameters
    ----------
    name : str
        The class within this package, such as "MChameleon" or "dask.DistributedClustering".
    """
    kind = attrgetter(name)(import_module(__name__))
    return kind.__new__(kind)


def __getattr__(name: str) -> Any:
    if name in ("dask", "metrics", "plot"):
        return import_module(f"gpuclust.{name}")
    if name in _HOMES:
        return getattr(import_module(f"gpuclust.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
