"""How the host's part in a whole fit grows with the rows, by the emulator's counters."""

import traceback
from collections import Counter

import numpy as np
import pytest

from bench.workloads import grid
from gpuclust import SpectralClustering
from gpuclust.spectral.solve import DENSE_UP_TO
from tests.emulator import emulate

SIZES = (1_030, 4_120, 16_480)

# Callers that copy a sample or a coarse graph, and the most bytes that one copy may have
SAMPLES = {
    "sample_median": 20_000 * 8,
    "intrinsic_dimension": 2_000 * 15 * 8,
    "_finish_best": 2 * 4_096 * 4 * 4,
    "_solve_coarsest": 160 * 160 * 4,
}


def count_fit(card, n):
    from gpuclust.backends import cuda

    points, counts = cuda.to_device(grid(n, clusters=4)[0].astype(np.float32)), Counter()
    download = card.download

    def noting(size):
        callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
        if samplers := callers & SAMPLES.keys():
            assert size <= max(SAMPLES[name] for name in samplers)
        else:
            counts["bytes"] += size
        download(size)

    card.reset()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(card), "download", noting)
        SpectralClustering(4, random_state=0).fit(points)
    counts.update(launches=card.launches, operations=card.operations, syncs=card.syncs)
    return counts


@pytest.fixture(scope="module")
def fits():
    with emulate() as card:
        return [count_fit(card, n) for n in SIZES]


@pytest.mark.parametrize("kind", ["launches", "operations", "syncs"])
def test_calls_grow_as_the_logarithm(fits, kind):
    """Calls per doubling of the rows, beyond those that are solved densely, must not rise."""
    rates = np.array([counts[kind] for counts in fits]) / np.log2(np.array(SIZES) / DENSE_UP_TO)
    assert rates[1:].max() <= 1.2 * rates[0]


def test_only_bounded_samples_reach_the_host(fits):
    """The rest is small matrices and the outline. One more int32 a row would fail this."""
    assert fits[2]["bytes"] - fits[1]["bytes"] < 3 * (SIZES[2] - SIZES[1])
