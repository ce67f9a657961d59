"""Exact greedy merging of linked groups, on the host.

Leaves are nodes 0 to m - 1, and merge t makes node m + t. A node's edges form a linked list, so a
merge splices two lists; their far ends are brought up to date only when the list is walked. Each
node is ranked by the best edge that it had at its last walk. A pair's similarity changes only when
one side is replaced by a newer node, which is then walked, so no pair is better than the top rank.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backends.base import Contraction
from gpuclust.jit import helper, kernel

CONDUCTANCE, RELATIVE, BISECTION = range(3)
"""The lesser group's conductance to the greater, over the greater's size to the power alpha;
equations 10 to 12 of MChameleon's paper; equations 1 to 3.
"""

SIZE, MASS, VOLUME, INNER_WEIGHT, INNER_EDGES, CUT_WEIGHT, CUT_EDGES, HEAVIEST, TILT = range(9)
"""Columns of a node's totals. The inner ones count both directions; the cut is its bisection's.

The last two are a leaf's heaviest edge, and the size to the power of minus alpha.
"""

_SLICE_EDGES = 1 << 21  # edges walked between chances for Ctrl-C


class Similarity(NamedTuple):
    """What ranks the pairs."""

    kind: int
    alpha: float
    least: float = 0.0  # of a vertex's degree: under CONDUCTANCE, a lighter link is none


class Merges(NamedTuple):
    """The merges of linked groups, in order. Those of separate components are not among them."""

    children: np.ndarray  # int64 (merges, 2)
    similarities: np.ndarray
    crossing: np.ndarray  # the weight between the two children
    coupling: np.ndarray  # equation 8, summed over all pairs, just before the merge
    totals: np.ndarray  # (nodes, columns), with room for every node of the whole tree


class _Lists(NamedTuple):
    head: np.ndarray  # per node: its first edge, or -1
    tail: np.ndarray
    parent: np.ndarray  # union-find
    slot: np.ndarray  # per node: the edge that leads to it in the list being walked, or -1
    best: np.ndarray  # per node: its best edge
    following: np.ndarray  # per edge
    target: np.ndarray
    weight: np.ndarray
    n_edges: np.ndarray  # the fine edges behind it


@helper
def _similarity(
    rule: Similarity, totals: np.ndarray, a: int, b: int, weight: float, count: float
) -> float:
    kind, alpha, least = rule
    if kind == CONDUCTANCE:
        if least and weight < least * min(
            totals[a, VOLUME] / totals[a, SIZE], totals[b, VOLUME] / totals[b, SIZE]
        ):
            return -1.0
        lesser = min(totals[a, VOLUME], totals[b, VOLUME])
        return weight / lesser * min(totals[a, TILT], totals[b, TILT])
    column = INNER_WEIGHT if kind == RELATIVE else CUT_WEIGHT
    weight_a, count_a = totals[a, column], totals[a, column + 1]
    weight_b, count_b = totals[b, column], totals[b, column + 1]
    if count_a == 0:  # a single vertex has no inside: its heaviest edge stands in
        weight_a, count_a = totals[a, HEAVIEST], 1.0
    if count_b == 0:
        weight_b, count_b = totals[b, HEAVIEST], 1.0
    between, inside_a, inside_b = weight / count, weight_a / count_a, weight_b / count_b
    size_a, size_b = totals[a, SIZE], totals[b, SIZE]
    closeness = between * (size_a + size_b) / (size_a * inside_a + size_b * inside_b)  # 2 and 11
    if kind == RELATIVE:
        return 2 * between / (inside_a + inside_b) * closeness**alpha
    return 2 * weight / (weight_a + weight_b) * closeness**alpha


@helper
def _coupling(totals: np.ndarray, a: int, b: int, count: float) -> float:
    """Equations 6 to 8."""
    size_a, size_b = totals[a, SIZE], totals[b, SIZE]
    density_a = totals[a, INNER_EDGES] / max(size_a * (size_a - 1), 1.0)
    density_b = totals[b, INNER_EDGES] / max(size_b * (size_b - 1), 1.0)
    return count / (size_a * size_b * (density_a + density_b + 1))


@helper
def _walk(
    lists: _Lists, totals: np.ndarray, node: int, rule: Similarity
) -> tuple[float, float, int]:
    """Leave one edge per live neighbour. Gives the best similarity, the coupling and the work."""
    head, tail, parent, slot, best, following, target, weight, count = lists
    edge, last, work = head[node], -1, 1
    head[node] = -1
    while edge >= 0:
        other = target[edge]
        while parent[other] != other:
            parent[other] = parent[parent[other]]
            other = parent[other]
        if slot[other] >= 0:
            weight[slot[other]] += weight[edge]
            count[slot[other]] += count[edge]
        elif other != node:
            slot[other], target[edge] = edge, other
            if last < 0:
                head[node] = edge
            else:
                following[last] = edge
            last = edge
        edge = following[edge]
        work += 1
    if last >= 0:
        following[last] = -1
    tail[node] = last
    edge, greatest, coupling = head[node], -1.0, 0.0
    while edge >= 0:
        other = target[edge]
        slot[other] = -1
        coupling += _coupling(totals, node, other, count[edge])
        value = _similarity(rule, totals, node, other, weight[edge], count[edge])
        if value > greatest:
            greatest, best[node] = value, edge
        edge = following[edge]
    return greatest, coupling, work


@helper
def _rank(keys: np.ndarray, winners: np.ndarray, node: int, key: float) -> None:
    """Set a node's key in a tournament tree, whose place 1 holds the greatest."""
    place = node + len(keys) // 2
    keys[place], winners[place] = key, node
    while place > 1:
        place //= 2
        child = 2 * place + (keys[2 * place + 1] > keys[2 * place])
        keys[place], winners[place] = keys[child], winners[child]


@kernel
def _advance(
    lists: _Lists,
    merges: Merges,
    keys: np.ndarray,
    winners: np.ndarray,
    rule: Similarity,
    n_ranked: int,
    n_nodes: int,
    coupling: float,
    most_work: int,
) -> tuple[int, int, float]:
    """Work for one slice. Under `BISECTION`, stop after a merge, before its node is ranked."""
    totals = merges.totals
    n_leaves, work = (len(totals) + 1) // 2, 0
    while work < most_work and (n_ranked < n_nodes or keys[1] >= 0):
        node = n_ranked if n_ranked < n_nodes else winners[1]
        promised = keys[1]
        value, own, walked = _walk(lists, totals, node, rule)
        work += walked
        if node == n_ranked or value < promised:  # new, or its best neighbour is gone
            if node == n_ranked:
                coupling += own / 2 if node < n_leaves else own
                n_ranked += 1
            _rank(keys, winners, node, value)
            continue
        edge, step = lists.best[node], n_nodes - n_leaves
        other, weight, count = lists.target[edge], lists.weight[edge], lists.n_edges[edge]
        merges.children[step, 0], merges.children[step, 1] = min(node, other), max(node, other)
        merges.similarities[step], merges.crossing[step] = value, weight
        merges.coupling[step] = coupling
        coupling -= own + _walk(lists, totals, other, rule)[1]
        coupling += _coupling(totals, node, other, count)  # it was taken off twice
        for column in range(CUT_WEIGHT):
            totals[n_nodes, column] = totals[node, column] + totals[other, column]
        totals[n_nodes, INNER_WEIGHT] += 2 * weight
        totals[n_nodes, INNER_EDGES] += 2 * count
        totals[n_nodes, TILT] = totals[n_nodes, SIZE] ** -rule.alpha
        lists.parent[node] = lists.parent[other] = n_nodes
        lists.head[n_nodes] = lists.head[node]
        lists.following[lists.tail[node]] = lists.head[other]
        _rank(keys, winners, node, -1.0)
        _rank(keys, winners, other, -1.0)
        n_nodes += 1
        if rule.kind == BISECTION:
            break
    return n_ranked, n_nodes, coupling


def _make_lists(edges: Contraction) -> _Lists:
    indptr, indices, weights = edges.graph
    n_leaves = len(indptr) - 1
    head, tail, slot, best = np.full((4, 2 * n_leaves - 1), -1, np.int64)
    linked = np.flatnonzero(np.diff(indptr))
    head[linked], tail[linked] = indptr[linked], indptr[linked + 1] - 1
    following = np.arange(1, len(indices) + 1, dtype=np.int64)
    following[tail[linked]] = -1
    per_edge = following, indices.astype(np.int64), weights.astype(np.float64), edges.counts.copy()
    return _Lists(head, tail, np.arange(len(head), dtype=np.int64), slot, best, *per_edge)


Bisector = Callable[[int, np.ndarray], tuple[float, float]]
"""From a node and the children of all merges so far, the weight and edges of its least cut."""


def merge_exactly(
    edges: Contraction, leaves: np.ndarray, rule: Similarity, bisect: Bisector | None = None
) -> Merges:
    """Merge the most similar linked pair while there is one.

    ``edges`` is on the host. ``leaves`` holds the columns `SIZE`, `MASS` and `VOLUME`.
    """
    n_leaves = len(leaves)
    totals = np.zeros((2 * n_leaves - 1, TILT + 1))
    totals[:n_leaves, :CUT_WEIGHT] = np.column_stack(
        [leaves, edges.inner_weights, edges.inner_counts]
    )
    children, values = np.zeros((n_leaves - 1, 2), np.int64), np.zeros((3, n_leaves - 1))
    merges, lists = Merges(children, values[0], values[1], values[2], totals), _make_lists(edges)
    linked = np.flatnonzero(lists.head >= 0)
    totals[linked, HEAVIEST] = np.maximum.reduceat(lists.weight, lists.head[linked])
    if rule.kind == CONDUCTANCE:
        totals[linked, TILT] = totals[linked, SIZE] ** -rule.alpha
    keys, winners = np.full(4 * n_leaves, -1.0), np.zeros(4 * n_leaves, np.int64)
    rule = Similarity(rule.kind, float(rule.alpha), float(rule.least))
    n_ranked, n_nodes, coupling = 0, n_leaves, 0.0
    n_bisected = 0
    while n_ranked < n_nodes or keys[1] >= 0:
        while bisect is not None and n_bisected < min(n_nodes, len(totals) - 1):
            totals[n_bisected, CUT_WEIGHT:HEAVIEST] = bisect(n_bisected, children)
            n_bisected += 1
        n_ranked, n_nodes, coupling = _advance(
            lists,
            merges,
            keys,
            winners,
            rule,
            n_ranked,
            n_nodes,
            coupling,
            _SLICE_EDGES,
        )
        progress.advance(n_nodes / n_leaves - 1)
    n_merges = n_nodes - n_leaves
    return Merges(children[:n_merges], *values[:, :n_merges], totals)  # type: ignore[call-arg]
