"""How the host's part in a whole fit grows with the rows, by the emulator's counters."""

import traceback
from collections import Counter

import numpy as np
import pytest

from bench.workloads import grid
from gpuclust import MChameleon, SpectralClustering
from gpuclust.partition import levels, settings
from tests.emulator import emulate

SIZES, LEAVES = (2_000, 16_000), 60

# Callers that copy a sample, and the most bytes that one copy may have
SAMPLES = {
    "adaptive_weights": 20_000 * 8,
    "intrinsic_dimension": 2_000 * 15 * 8,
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
    with pytest.MonkeyPatch.context() as patch, settings.using(leaves=LEAVES):
        patch.setitem(vars(card), "download", noting)
        patch.setattr(levels, "_HOST_EDGES", 0)  # as in a large fit, whose levels stay on the card
        SpectralClustering(4, random_state=0).fit(points)
    counts.update(launches=card.launches, operations=card.operations, syncs=card.syncs)
    return counts


@pytest.fixture(scope="module")
def fits():
    with emulate() as card:
        return [count_fit(card, n) for n in SIZES]


@pytest.mark.parametrize("kind", ["launches", "operations", "syncs"])
def test_calls_grow_as_the_logarithm(fits, kind):
    small, large = np.array([counts[kind] for counts in fits]) / np.log(np.array(SIZES) / LEAVES)
    assert large <= 1.2 * small


def test_only_bounded_samples_reach_the_host(fits):
    """The rest is the dendrogram's leaves. One more int32 a row would fail this."""
    assert fits[1]["bytes"] - fits[0]["bytes"] < 2 * (SIZES[1] - SIZES[0])


@pytest.mark.parametrize("estimator", [SpectralClustering, MChameleon])
def test_wide_rows_get_the_same_labels_when_the_leaves_stay_on_the_card(
    cuda_device, monkeypatch, estimator
):
    rng = np.random.default_rng(0)
    X = rng.normal(rng.normal(size=(4, 16))[np.arange(400) % 4]).astype(np.float32)
    with settings.using(leaves=LEAVES):
        expected = estimator(4, device=cuda_device).fit_predict(X)
        monkeypatch.setattr(levels, "_HOST_EDGES", 0)
        found = estimator(4, device=cuda_device).fit_predict(X)
    assert (found == expected).mean() > 0.98
