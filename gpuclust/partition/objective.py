"""The score of each level of the dendrogram, which chooses the count.

    score = log(gap / chance gap) + weight x modularity

The gap is how much harder the clusters are to split than to part from one another. It finds
shapes, and says little where there are clusters at every size. The weight grows with how far the
best modularity exceeds that of data with no clusters, so it is 0 for shapes and for noise.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.graph.small_groups import SMALL_SHARE
from gpuclust.partition import settings
from gpuclust.partition.dendrogram import Tree, hand_down, least_below
from gpuclust.partition.levels import CLIQUE

MOST_LEVELS = 6

_LEVEL_RATIO = 2**0.5  # so the count at least doubles from any level to the next but one
_FULL_EXCESS = 0.15  # real embeddings exceed the margin by about this much


class Path(NamedTuple):
    """Entry c - 1 describes the c clusters that undoing the last c - 1 valid merges leaves."""

    gap: np.ndarray
    leak: np.ndarray  # the share of the weight that runs between clusters
    squares: np.ndarray  # the share that would stay inside them if edges paired up at random
    parted: np.ndarray  # the share of pairs of vertices that lie in different clusters

    @property
    def modularity(self) -> np.ndarray:
        return 1 - self.leak - self.squares

    @property
    def peak(self) -> int:
        """The count with the highest modularity."""
        return int(self.modularity.argmax()) + 1

    @property
    def peak_leak(self) -> float:
        """The leak at the peak, as a share of what random labels of those sizes would leak."""
        return float(self.leak[self.peak - 1] / max(1 - self.squares[self.peak - 1], 1e-12))


def merge_resolutions(tree: Tree, prior: np.ndarray | float = 0.0) -> np.ndarray:
    """Per merge, the resolution at which it leaves the modularity unchanged.

    ``prior`` times a mean degree of the lesser side is added to the weight between the sides.
    """
    volumes, sizes = np.maximum(tree.volumes[tree.children], 1e-150), tree.sizes[tree.children]
    unseen = prior * (volumes / sizes)[np.arange(len(sizes)), volumes.argmin(axis=1)]
    return (tree.crossing + unseen) * tree.volumes[-1] / volumes.prod(axis=1)


def conductances(
    tree: Tree,
    cohesion: np.ndarray | None,
    crowding: np.ndarray | float,
    valid: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Per node, the conductance of its weakest seam, and an upper bound on that of its border.

    ``cohesion`` is the first of these for the leaves, if it is known. No node is clearer than its
    size over ``crowding``, unless next to nothing leaves it.
    """
    tuned, n_leaves, total = settings.current(), tree.n_leaves, tree.volumes[-1] or 1.0
    shares = np.clip(tree.volumes / total, 1e-150, 1 - 1e-12)
    prior = np.full(len(shares), tuned.prior)
    if tree.nearness is not None:  # no edge was missed by chance across a wide gap
        prior[tree.children] *= tree.nearness[:, None]
    seams = np.append(
        np.full(n_leaves, np.inf), merge_resolutions(tree, prior[tree.children[:, 0]])
    )
    if valid is not None:  # a crumb that is set aside weakens no cluster that it hangs from
        lesser, greater = np.sort(tree.sizes[tree.children], axis=1).T
        crumb = (lesser < SMALL_SHARE * greater) | (tree.crossing == 0)
        seams[n_leaves:][crumb & ~valid] = np.inf
    inner = least_below(tree.children, seams) * shares / 2
    if cohesion is not None:
        inner[:n_leaves] = np.maximum(cohesion, tuned.prior / tree.sizes[:n_leaves])
    inner = np.clip(inner, 1e-12, CLIQUE)
    seen = tree.boundaries / total / (shares * (1 - shares))
    unseen = prior * (1 / tree.sizes + 1 / np.maximum(tree.sizes[-1] - tree.sizes, 1))
    outer = (np.sqrt(seen) + np.sqrt(unseen)) ** 2  # as for a Poisson count
    return inner, outer + np.minimum(inner * crowding / tree.sizes, tuned.clear_gap * outer)


def trace(tree: Tree, cohesion: np.ndarray | None, crowding: float, valid: np.ndarray) -> Path:
    """The `Path` of the ``valid`` merges. At each step two clusters' terms replace one's."""
    undone, root = np.flatnonzero(valid)[::-1], len(tree.sizes) - 1
    sides, parents = tree.children[undone], np.full(root + 1, -1)
    parents[sides], parents[root] = sides, root
    parents = hand_down(tree.children, parents)[tree.n_leaves + undone]

    def sums(terms: np.ndarray) -> np.ndarray:
        return terms[root] + np.append(0.0, np.cumsum(terms[sides].sum(axis=1) - terms[parents]))

    total, power = tree.volumes[-1] or 1.0, settings.current().weakest
    inner, outer = conductances(tree, cohesion, crowding, valid)
    outer += inner / settings.current().clear_gap
    shares, own = tree.sizes / tree.sizes[-1], 1 / max(tree.sizes[-1], 2)  # none pairs with itself
    counted = sums(shares)  # all but the branches that are set aside
    mean_inner = np.maximum(sums(shares * inner**-power) / counted, 1.0) ** (-1 / power)
    return Path(
        mean_inner / np.exp(sums(shares * np.log(outer)) / counted),
        np.maximum(1 - sums((tree.volumes - tree.boundaries) / total), 0.0),
        (sums((tree.volumes / total) ** 2) - own) / (1 - own),
        1 - sums(shares * shares),
    )


def modularity_weight(path: Path, chance_leak: float) -> float:
    """The weight of the modularity, from the `Path.peak_leak` that chance would give."""
    tuned, best = settings.current(), path.modularity[path.peak - 1]
    if path.peak == 1 or best < 1e-9 or path.peak_leak >= 1:
        return 0.0
    excess = 1 - (1 - chance_leak) / (1 - path.peak_leak) - tuned.margin
    # The more the best partition leaks, the less its gap says, and the smaller its modularity is.
    scale = best * np.sqrt(1 - path.peak_leak)
    return tuned.modularity_weight * float(np.clip(excess / _FULL_EXCESS, 0, 1) / scale)


def _log_chance_gap(path: Path, dimension: float) -> float:
    """It is 0 on a plane, and rises as 1 / dimension does: of the lists, and of the whole shape."""
    fine = min(max(path.peak, 8), len(path.leak)) - 1
    # In d dimensions, the leak grows as the count to the power 1 / d.
    power = np.log((path.leak[fine] + 1e-9) / (path.leak[fine // 4] + 1e-9)) / np.log(4)
    return (
        1 / np.clip(dimension, 1, 4) - 0.5 + settings.current().thin * np.clip(2 * power - 1, 0, 1)
    )


def score_path(path: Path, weight: float, dimension: float) -> np.ndarray:
    """The score of each count from 1. Chance scores 0, and so does one cluster."""
    scores = np.log(path.gap) - _log_chance_gap(path, dimension)
    scores *= np.where(
        scores > 0, np.sqrt(abs(path.parted)), 1
    )  # shaving off a small group says little
    scores += weight * path.modularity
    scores[0] = 0.0
    return scores


def at_resolution(scores: np.ndarray, resolution: float) -> np.ndarray:
    """Scores that favour about ``resolution`` times the best count. A clear gap holds longer."""
    if resolution == 1:
        return scores
    offsets = np.log(np.arange(1, len(scores) + 1) / (scores.argmax() + 1))
    return scores - (2 * (offsets - np.log(resolution))) ** 2


def steadied(scores: np.ndarray, weight: float) -> np.ndarray:
    """Scores that favour the middle of a plateau, along which chance would pick the highest."""
    if weight == 0 or scores.argmax() == 0:
        return scores
    jitter, logs = settings.current().jitter, np.log(np.arange(1, len(scores) + 1))
    middle = np.average(logs, weights=np.exp((scores - scores.max()) / jitter - logs))
    pulled = scores - np.minimum(min(weight / 2, 1) * (logs - middle) ** 2, 4 * jitter)
    return np.append(scores[0], pulled[1:] + scores.max() - pulled[1:].max())


def notable_counts(scores: np.ndarray) -> tuple[int, ...]:
    """The best count, and the next best ones above 1 that are well apart."""
    splits, left = np.arange(len(scores)), scores.copy()
    found: list[int] = []
    while len(found) < MOST_LEVELS and left.max() > -np.inf:
        found.append((best := int(left.argmax())) + 1)
        left[(splits <= best * _LEVEL_RATIO) & (splits >= best / _LEVEL_RATIO)] = left[0] = -np.inf
    return tuple(found)
