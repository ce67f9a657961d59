import numpy as np
import pytest
import scipy.sparse

from tests.helpers import graph_of


def reference(weights, labels, volumes, penalty, sweeps, fences, awake):
    """The contract of `Backend.move_vertices`, on a dense float64 matrix."""
    n, labels = len(labels), labels.copy()
    for step in range(4 * sweeps):
        if step % 4 == 0:
            woken = np.zeros(n, bool)
        before = labels.copy()
        for run in range(-(-n // 4)):
            scrambled = 2654435761 * (run + 40503 * (step // 4)) % 2**32 // 2**16
            i = 4 * run + (scrambled + step) % 4
            if i >= n or (awake is not None and not awake[i]):
                continue
            near = (weights[i] > 0) & (True if fences is None else fences == fences[i])
            others = np.arange(n) != i
            gains = {
                c: weights[i, before == c].sum()
                - penalty * volumes[i] * volumes[(before == c) & others].sum()
                for c in [before[i], *sorted(set(before[near]))]
            }
            labels[i] = max(gains, key=gains.get)
            if labels[i] != before[i]:
                woken |= (weights[i] > 0) | ~others
        if step % 4 == 3 and awake is not None:
            awake = woken
    return labels


@pytest.mark.parametrize("seed", range(8))
def test_moves_follow_their_contract(backend, seed):
    rng, n = np.random.default_rng(seed), [1, 6, 41, 170][seed % 4]
    chances = np.where(np.arange(n) < 2, 0.95, 0.06)[:, None]  # hubs outgrow a warp's table
    values = rng.integers(1, 3, (n, n)) if seed < 4 else rng.uniform(0.1, 1, (n, n))
    weights = np.triu((rng.random((n, n)) < chances) * values, 1).astype(np.float32).astype(float)
    weights += weights.T
    volumes = rng.integers(1, 50, n)
    labels = (rng.permutation(n) if seed % 2 else rng.integers(0, min(n, 7), n)).astype(np.int32)
    fences = labels % 2 if seed % 3 == 0 else None
    awake = rng.random(n) < 0.5 if seed in (2, 5, 7) else None
    penalty = np.pi * 1e-5
    on = [a if a is None else backend.to_device(a) for a in (labels, volumes, fences, awake)]
    graph = graph_of(backend, scipy.sparse.csr_matrix(weights))
    found = backend.move_vertices(graph, on[0], n, on[1], penalty, 3, *on[2:])
    expected = reference(weights, labels, volumes, penalty, 3, fences, awake)
    np.testing.assert_array_equal(backend.to_host(found), expected)
    np.testing.assert_array_equal(backend.to_host(on[0]), labels)
    assert n < 40 or (expected != labels).any()
