"""The tuned constants of this package, and a way to vary them for the ablation benchmark."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Settings:
    """Each constant, under its reason. They are the same at every size."""

    # Enough groups to show a few dozen shapes, and few enough to merge in milliseconds.
    leaves: int = 800
    # Groups grow about this many times a level: more blurs borders, and less costs levels.
    shrink: float = 6.0
    # Sweeps that settle a border at one level. Later ones move almost nothing.
    sweeps: int = 6
    # Coarsenings at most. The second and third start from refined communities.
    passes: int = 3
    # The power of the greater size in the similarity. At 0 one cluster swallows the others crumb
    # by crumb, and at 1 large clusters are halved before small ones part.
    balance: float = 0.6
    # A cut counts this much of a vertex's degree more, since a sample can miss an edge by chance.
    prior: float = 0.03
    # Fewer vertices than this are never a cluster that "auto" counts.
    least_size: int = 4
    # A component of two neighbour lists' length is no outlier, however small its share.
    separate_size: int = 30
    # No cluster is clearer than this gap, so that of two clear levels the finer can win.
    clear_gap: float = 12.0
    # Nor clearer than its size over this: chance makes tight clumps of half a list.
    crowding: float = 7.0
    # Seams are averaged with the power of minus this, so that a weak one spoils its level.
    weakest: float = 0.5
    # The log of the chance gap grows by this from a plane to a curve, which any hole cuts.
    thin: float = 0.3
    # By how much the best modularity of small samples of noise can exceed its estimate.
    margin: float = 0.07
    # The modularity's weight, reached where it exceeds chance by as much as real embeddings' does.
    modularity_weight: float = 2.0
    # The modularity's scores of like counts differ by about this much from sample to sample.
    jitter: float = 0.05
    # Links between centres weigh this many times the cut, so they leave a clear cut alone.
    centre_links: float = 12.0
    # Up to this count, eigenvectors propose clusters. Beyond it they cost more than all else.
    eigenvectors: int = 256
    # Up to this many vertices x clusters, walks smooth the borders of communities. Larger sets
    # have the rows to place them, and the array would grow with the count.
    walks: int = 2**21
    # Pieces thinner than this share of the gaps between them are a grain, not the clusters.
    flatness: float = 0.1


ABLATIONS: dict[str, dict[str, Any]] = {
    "refinement": {"sweeps": 0},
    "repeated coarsening": {"passes": 1},
    "modularity in the count": {"modularity_weight": 0.0},
    "the prior on cuts": {"prior": 1e-9},
    "the middle of a plateau": {"jitter": 1e-9},
    "crowding": {"crowding": 0.0},
    "weakest seam": {"weakest": 0.01},
    "links between centres": {"centre_links": 0.0},
    "walks": {"walks": 0},
    "eigenvectors": {"eigenvectors": 0},
    "the view above the grain": {"flatness": 0.0},
}
"""For each mechanism, the changes that switch it off."""

_settings: ContextVar[Settings] = ContextVar("settings", default=Settings())  # noqa: B039


def current() -> Settings:
    """The settings in force."""
    return _settings.get()


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Fit with other settings inside this scope."""
    token = _settings.set(replace(current(), **changes))
    try:
        yield
    finally:
        _settings.reset(token)
