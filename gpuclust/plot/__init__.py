"""Pictures of clusters and of how they were chosen. Needs the extra ``plot``."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("gpuclust.plot needs matplotlib. Run: pip install matplotlib") from error

from gpuclust.plot.layout import MAX_POINTS
from gpuclust.plot.methods import dendrogram, mc_modularity, noise_threshold, spectrum
from gpuclust.plot.scatter import clusters, eigenvectors
from gpuclust.plot.summaries import levels, profiles

__all__ = [
    "MAX_POINTS",
    "clusters",
    "dendrogram",
    "eigenvectors",
    "levels",
    "mc_modularity",
    "noise_threshold",
    "profiles",
    "spectrum",
]
